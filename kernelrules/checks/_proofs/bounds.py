"""Intervals that hold a form's real values. Decimals round outwards, and do not overflow."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any

from scipy import special

from . import numbers
from .attempts import require, spend
from .forms import COSINE, SINC, Atom, Form

Interval = tuple[Decimal, Decimal]

_DOWN, _UP = (Context(20, way, traps=[]) for way in (ROUND_FLOOR, ROUND_CEILING))
_ZERO, _ONE, _ENDLESS = Decimal(0), Decimal(1), Decimal("Infinity")
#: A bound on the error of SciPy's functions, with that of rounding their argument to a float.
_SCIPY_ERROR = 2e-13
#: Where each falling function is still far from underflow, and within `_SCIPY_ERROR`.
_FARTHEST = {"matern": 200.0, "erfc": 15.0, "erfcx": 1e100}
#: Nearer zero a float loses digits, where Matérn's function may still be far from its limit.
_TINY = 1e-300
#: The first zeros of cos z and sin(z)/z. A formula's π may be a few ulp too large.
_FIRST_ZERO = {order: (order + 3 / 2) * math.pi / 2 * (1 + 2**-50) for order in (COSINE, SINC)}


def special_value(name: str, order: Fraction, z: float) -> float:
    """An atom's function in float64, which may overflow or underflow."""
    nu = float(order)
    if name == "matern":
        return float(special.kv(nu, z)) * math.pow(z, nu) if z else 2 ** (nu - 1) * math.gamma(nu)
    if name == "overlap":
        return float(special.betainc(nu, 0.5, z))
    if name == "wave" and order == COSINE:
        return math.cos(z)
    if name == "wave":
        near = z * z < 1e-20
        return 1.0 if near else math.gamma(nu + 1) * (2 / abs(z)) ** nu * special.jv(nu, abs(z))
    return float(getattr(special, name)(z))


def bounds(form: Form, low: Fraction, high: Fraction | None) -> Interval:
    """For r from ``low`` to ``high``, where the form is defined. None is no end."""
    r = _exactly(low)[0], _ENDLESS if high is None else _exactly(high)[1]
    found = _of_form(form, r)
    require(not any(end.is_nan() for end in found))
    return found


def _exactly(value: Fraction) -> Interval:
    return numbers.decimal(value, _DOWN), numbers.decimal(value, _UP)


def _of_form(form: Form, r: Interval) -> Interval:
    low = high = _ZERO
    for product, c in form.items():
        value = _exactly(c)
        for atom, exponent in product.items():
            value = _multiply(value, _of_factor(atom, exponent, r))
        low, high = _DOWN.add(low, value[0]), _UP.add(high, value[1])
    return low, high


def _multiply(a: Interval, b: Interval) -> Interval:
    spend(2)
    low, high = (
        [way.multiply(x, y) if x and y else _ZERO for x in a for y in b] for way in (_DOWN, _UP)
    )
    return min(low), max(high)


def _around(values: list[Decimal]) -> Interval:
    """For the results of exp, ln and power, whose last digit may be off either way."""
    spend(5 * len(values))
    return _DOWN.next_minus(min(values)), _UP.next_plus(max(values))


def _of_factor(atom: Atom, exponent: Fraction, r: Interval) -> Interval:
    z = r if atom.name == "r" else _of_form(atom.argument, r)
    if atom.name == "exp":
        z = _multiply(z, _exactly(exponent))
        low, high = _around([_UP.exp(end) for end in z])
        return max(low, _ZERO if z[0] < 0 else _ONE), high if z[1] > 0 else min(high, _ONE)
    low, high = _FUNCTIONS[atom.name](atom, *z) if atom.name in _FUNCTIONS else z
    if exponent == 1:
        return low, high
    require(abs(exponent) < 10**_UP.prec)  # Or rounding could make an odd one even.
    if not numbers.is_natural(exponent):
        low, high = max(_ZERO, low), max(_ZERO, high)
    elif exponent % 2 == 0:
        low, high = max(_ZERO, low, high.copy_negate()), max(high, low.copy_negate())
    spend(0 if exponent.denominator == 1 else 40)
    least, most = _around([_UP.power(x, p) for x in (low, high) for p in set(_exactly(exponent))])
    return least if low < 0 else max(_ZERO, least), most


def _log(atom: Atom, low: Decimal, high: Decimal) -> Interval:
    least, most = _around([_UP.ln(max(_ZERO, end)) for end in (low, high)])
    return least if low < 1 else max(_ZERO, least), most if high > 1 else min(_ZERO, most)


def _falling(atom: Atom, low: Decimal, high: Decimal) -> Interval:
    """For a positive function that falls."""
    spend(10)
    far, start = _FARTHEST[atom.name], 0.0 if atom.name == "matern" else -math.inf
    least, most, top = (
        special_value(atom.name, atom.order, max(min(float(z), far), start))
        for z in (high if abs(float(high)) > _TINY else _TINY, low, start)
    )
    least = least * (1 - _SCIPY_ERROR) if high <= far and least < math.inf else 0.0
    if atom.name == "matern" and atom.order > 1 and high < far:  # Near zero, kv overflows.
        least = max(least, top * (1 - float(high) ** 2 / float(4 * atom.order - 4) - _SCIPY_ERROR))
    most = (most if most < top else top) * (1 + _SCIPY_ERROR)
    return Decimal.from_float(least), Decimal.from_float(most)


def _overlap(atom: Atom, low: Decimal, high: Decimal) -> Interval:
    """It rises from 0 to 1, where it is so steep that z must be rounded outwards too."""
    spend(10)
    ends = math.nextafter(float(low), -1), math.nextafter(float(high), 2)
    least, most = (special_value("overlap", atom.order, min(max(z, 0), 1)) for z in ends)
    return Decimal.from_float(max(least - _SCIPY_ERROR, 0)), Decimal.from_float(most + _SCIPY_ERROR)


def _wave(atom: Atom, low: Decimal, high: Decimal) -> Interval:
    """A wave is a mean of cosines, so its size and its slope are at most 1."""
    spend(10)
    a, b = float(low), float(high)
    size, least, most = max(b, -a), -1.0, 1.0
    if size < 1 / _SCIPY_ERROR:
        middle = special_value("wave", atom.order, (a + b) / 2)
        require(math.isfinite(middle))
        reach = (b - a) / 2 + _SCIPY_ERROR * (1 + size)
        parabola = 1 - size**2 / (4 * float(atom.order) + 4) - _SCIPY_ERROR
        floor = 0.0 if size <= _FIRST_ZERO.get(atom.order, 0) else least
        least, most = max(floor, middle - reach, parabola), min(most, middle + reach)
    return Decimal.from_float(least), Decimal.from_float(most)


_FUNCTIONS: dict[str, Callable[[Atom, Any, Any], Interval]] = {
    **dict.fromkeys(_FARTHEST, _falling),
    "log": _log,
    "overlap": _overlap,
    "wave": _wave,
    "ramp": lambda atom, low, high: (max(_ZERO, low), max(_ZERO, high)),
}
