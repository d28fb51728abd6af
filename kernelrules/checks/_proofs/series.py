"""How a form starts and ends: its leading powers of x → 0, where x is r or 1/r."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

from . import numbers
from .attempts import first, require, spend
from .bounds import bounds, special_value
from .forms import ZERO, Atom, Form, Product, term
from .pieces import FAR

#: One more than 1 - (r/(1 + r))^p needs, whose first terms cancel.
_MOST_TERMS = 3
#: A logarithm grows more slowly than any power, so more slowly than this one.
_LOGARITHM = Fraction(-1, 10**6)
_ZERO, _ONE = Fraction(0), Fraction(1)


class Series(NamedTuple):
    """Σ c·xᵉ + O(x^error), with (e, c) ascending. An infinite ``error`` means every power."""

    terms: list[tuple[Fraction, Fraction]]
    error: Any = math.inf

    @property
    def order(self) -> Any:
        """An e for which the whole is O(xᵉ)."""
        return self.terms[0][0] if self.terms else self.error


def series(form: Form, far: bool) -> Series:
    """In 1/r if ``far``, and else in r."""
    parts = [_multiply(_constant(c), _of_product(product, far)) for product, c in form.items()]
    return _add(*parts)


def limit(form: Form, far: bool = False) -> Fraction:
    """The finite limit as r → 0, or with ``far`` as r → ∞."""
    return _limit(series(form, far))


def _limit(z: Series) -> Fraction:
    require(z.order >= 0 and z.error > 0)
    return z.terms[0][1] if z.order == 0 else _ZERO


def _constant(c: Fraction) -> Series:
    return Series([(_ZERO, c)] if c else [])


def _collect(terms: Iterable[tuple[Fraction, Fraction]], error: Any) -> Series:
    sums: dict[Fraction, Fraction] = {}
    for e, c in terms:
        spend(4 + numbers.bits(c) // 200)
        sums[e] = sums.get(e, 0) + c
    kept = sorted((e, c) for e, c in sums.items() if c and e < error)
    return Series(kept[:_MOST_TERMS], kept[_MOST_TERMS][0] if kept[_MOST_TERMS:] else error)


def _add(*parts: Series) -> Series:
    error = min((part.error for part in parts), default=math.inf)
    return _collect((pair for part in parts for pair in part.terms), error)


def _multiply(a: Series, b: Series) -> Series:
    terms = ((e + f, c * d) for e, c in a.terms for f, d in b.terms)
    return _collect(terms, min(a.order + b.error, b.order + a.error))


def _linearised(value: Fraction, slope: Fraction, small: Series) -> Series:
    """A smooth function of something that tends to 0."""
    rest = Series([], 2 * small.order)
    return _add(_constant(value), _multiply(_constant(slope), small), rest)


def _excess(z: Series) -> Series:
    """The series over its first term, less 1."""
    e, c = z.terms[0]
    return Series([(f - e, d / c) for f, d in z.terms[1:]], z.error - e)


def _power(z: Series, p: Fraction) -> Series:
    if p == 1:
        return z
    if not z.terms:
        require(p > 0)
        return Series([], z.error * p)
    e, c = z.terms[0]
    return _multiply(Series([(e * p, numbers.power(c, p))]), _linearised(_ONE, p, _excess(z)))


def _of_product(product: Product, far: bool) -> Series:
    # Exponentials are taken together, since one may outweigh another.
    exponentials = Product(factor for factor in product.items() if factor[0].name == "exp")
    attempts = [(partial(_exp, exponentials, far), exponentials)] if exponentials else []
    for factor in product.items():
        if factor[0] not in exponentials:
            attempts.append((partial(_of_factor, *factor, far), Product([factor])))
    parts = [first(attempt, partial(_bounded, part, far)) for attempt, part in attempts]
    return reduce(_multiply, parts) if parts else _constant(_ONE)


def _bounded(product: Product, far: bool) -> Series:
    ends = bounds(term(1, product), *((FAR, None) if far else (_ZERO, 1 / FAR)))
    require(all(end.is_finite() for end in ends))
    return Series([], _ZERO)


def _exp(product: Product, far: bool) -> Series:
    z = series(sum((atom.argument.times(c) for atom, c in product.items()), ZERO), far)
    if z.terms and z.order < 0:
        require(z.terms[0][1] < 0)
        return Series([])
    value = numbers.exp(at := _limit(z))
    return _linearised(value, value, _add(z, _constant(-at)))


def _of_factor(atom: Atom, exponent: Fraction, far: bool) -> Series:
    if atom.name == "r":
        return Series([(-exponent if far else exponent, _ONE)])
    z = series(atom.argument, far)
    return _power(z if atom.name == "sum" else _of_function(atom, z), exponent)


def _of_function(atom: Atom, z: Series) -> Series:
    if atom.name == "ramp":
        return Series([]) if z.terms and z.terms[0][1] < 0 else z
    if atom.name == "log":
        require(z.terms)
        if z.order:
            return Series([], _LOGARITHM)
        return _linearised(numbers.log(z.terms[0][1]), _ONE, _excess(z))
    if z.terms and z.order < 0:
        require(z.terms[0][1] > 0)
        decay = {"wave": atom.order + _ONE / 2, "erfcx": _ONE}.get(atom.name)
        return Series([], math.inf if decay is None else -z.order * decay)
    at = _limit(z)
    require(abs(at) < 10)  # Further out a wave's float has too few digits.
    value = special_value(atom.name, atom.order, float(at))
    require(0 < value < math.inf)
    # Two functions are not smooth at the ends of their domains, but move by at most this power.
    smoothness = min(atom.order, _ONE / 2) if atom.name in ("matern", "overlap") else 1
    return _add(_constant(Fraction(value)), Series([], _add(z, _constant(-at)).order * smoothness))
