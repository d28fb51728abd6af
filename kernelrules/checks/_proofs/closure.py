"""Mercer forms, and variograms, from simpler ones. A rule returns its theorems, or declines.

A variogram γ is a continuous function for which exp(-c·γ) is Mercer for every c > 0, such as r².
It is never below γ(0). A Bernstein function of one is another, and a completely monotone function
of one is Mercer. Each rule holds for all r > 0, whatever span the form came from.
"""

import itertools
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce

from . import compact, numbers, polynomials, transforms
from .attempts import NoProof, first, require, spend
from .forms import (
    COSINE,
    EXPONENTIAL,
    GAUSSIAN,
    LINEAR,
    ONE,
    SINC,
    Atom,
    Form,
    Product,
    R,
    alone,
    binomial,
    of,
    slope,
    term,
)
from .numbers import show
from .polynomials import Polynomial
from .series import limit
from .signs import EVERYWHERE, signs
from .text import written

Factors = dict[Atom, Fraction]
#: The rule for one factor times a polynomial.
Host = Callable[[Polynomial], list[str]]

CLOSED = "Sums, products and positive multiples of Mercer kernels are Mercer (Schur)."
_TRANSFORMS = {EXPONENTIAL: transforms.times_exponential, GAUSSIAN: transforms.times_gaussian}
_MONOTONE = {
    "exp": "exp(-γ)",
    "power": "a negative power of a positive γ",
    "matern": "Matérn's z^ν·kv(ν, z) with z² = γ",
    "erfc": "erfc(z) with z² = γ",
    "erfcx": "erfcx(γ)",
    "sech": "a power of 1/(cosh z + b), with 0 ≤ b ≤ 1 and z² a multiple of γ,",
    "mean": "B(γ)/γ for a Bernstein function B with B(0) = 0",
}


def mercer(form: Form, dim: int | None, edge: Fraction | None = None) -> list[str]:
    """Why the form is Mercer; with an ``edge``, when it is cut off there."""

    def by_terms() -> list[str]:
        require(all(c > 0 for c in form.values()))
        return joined([_product(product, [], dim, edge) for product in form])

    def by_groups() -> list[str]:
        groups = polynomials.grouped(form)
        require(len(groups) < len(form))
        return joined([_product(rest, [p], dim, edge) for rest, p in groups.items() if p])

    def by_factors() -> list[str]:
        c, product = form.factored
        require(c > 0 and (edge is not None or len(product) > 1))
        return _product(product, [], dim, edge)

    def by_sill() -> list[str]:
        notes = variogram(-form, None)
        require(limit(form, far=True) >= 0)
        return [*notes, "A variogram of every dimension, taken from its upper bound, is Mercer."]

    if len(form) < 2:
        return by_terms()
    uncut = [partial(transforms.difference, form, dim), by_sill] if edge is None else []
    return first(by_terms, by_groups, by_factors, *uncut)  # type: ignore[arg-type]


def joined(parts: list[list[str]]) -> list[str]:
    return [note for part in parts for note in part] + [CLOSED] * (len(parts) > 1)


def _product(
    product: Product, loose: list[Polynomial], dim: int | None, edge: Fraction | None
) -> list[str]:
    """A product times the ``loose`` polynomials, which need an edge or an exponential."""
    factors, parts = dict(product), []
    hosts: dict[Atom, Host] = {}
    if edge is not None:
        hosts[R] = _take_edge(factors, edge, dim)
    for take in _take_mean, _take_sech, _take_damped_wave:
        parts += take(factors, dim)
    loose = [p for p in loose if len(p) > 1 or p[0] < 0] + [
        polynomials.of_factor(atom, factors.pop(atom))
        for atom in list(factors)
        if polynomials.is_polynomial(atom, factors[atom])
    ]
    for atom in _TRANSFORMS:
        if loose and factors.get(atom, 0) < 0:
            hosts[atom] = partial(_hosted, atom, factors.pop(atom), dim)
    parts += [_factor(atom, exponent, dim) for atom, exponent in factors.items() if exponent]

    for choice in itertools.product(hosts, repeat=len(loose)):
        spend(len(loose))
        shares = {h: [p for p, to in zip(loose, choice, strict=True) if to == h] for h in hosts}
        try:
            return joined(parts + [hosts[h](_multiplied(shares[h])) for h in hosts])
        except NoProof:
            continue
    raise NoProof


def _multiplied(factors: list[Polynomial]) -> Polynomial:
    return reduce(polynomials.multiply, factors, [Fraction(1)])


def _hosted(atom: Atom, exponent: Fraction, dim: int | None, p: Polynomial) -> list[str]:
    if p == [1]:
        return _factor(atom, exponent, dim)
    return _TRANSFORMS[atom](p, -exponent, dim)


def _take_edge(factors: Factors, edge: Fraction, dim: int | None) -> Host:
    """Remove the factor that vanishes at the edge, and give the rule for it times a polynomial."""
    if dim is None:  # Only mixtures of Gaussians are Mercer in every dimension.
        raise NoProof
    for atom in factors:
        if atom.name not in ("sum", "overlap") or not (pair := binomial(atom.argument)):
            continue
        c, p = pair
        known = c < 0 < p and (p <= 1 if atom.name == "sum" else p == 2)
        if known and numbers.is_close(root := numbers.power(-c, -1 / p), edge):
            break
    else:
        return lambda q: compact.truncated(q, Fraction(0), edge, dim)
    exponent = factors.pop(atom)

    def host(q: Polynomial) -> list[str]:
        require(p == 1 or q == [1])
        if p == 1:
            notes = compact.truncated(q, exponent, edge, dim)
        elif atom.name == "sum":
            notes = compact.powered(p, exponent, dim)
        else:
            require(numbers.is_natural(exponent))
            notes = compact.overlap(atom.order, dim) + [CLOSED] * (exponent > 1)
        return notes + [transforms.ROUNDED] * (root != edge)

    return host


def _take_sech(factors: Factors, dim: int | None) -> list[list[str]]:
    """1 + b·exp(-z) + exp(-2z) is exp(-z)·(2·cosh z + b). For 0 ≤ b ≤ 2 the last has only imaginary
    zeros, so it is a product of factors 1 + c·z².
    """
    parts = []
    for atom, exponent in list(factors.items()):
        inner = atom.argument if atom.name == "sum" and exponent < 0 else {}
        for last in (product for product in inner if len(product) == 1):
            ((exponential, rate),) = last.items()
            middle = last ** Fraction(1, 2)
            b = inner.get(middle, 0)
            found = exponential.name == "exp" and rate < 0 <= b <= 2
            if found and inner == ONE + term(b, middle) + term(1, last):
                parts.append(_of_square("sech", exponential.argument, dim))
                factors[exponential] = factors.get(exponential, 0) + rate * factors.pop(atom) / 2
    return parts


def _take_damped_wave(factors: Factors, dim: int | None) -> list[list[str]]:
    """exp(-a·r) with cos(b·r), or with a bracket that adds a multiple of sin(b·r) to that."""
    for atom, exponent in factors.items() if factors.get(EXPONENTIAL, 0) < 0 else ():
        form = of(atom)
        z = next((a.argument for product in form for a in product if a.name == "wave"), ONE)
        sine = LINEAR * alone(Atom("wave", z, SINC))
        rise = form.get(sine, Fraction(0))
        found = exponent == 1 and form == of(Atom("wave", z, COSINE)) + term(rise, sine)
        # On a line a cosine is Mercer by itself.
        if found and (frequency := slope(z)) and (rise or dim != 1):
            del factors[atom]
            return [transforms.damped_wave(-factors.pop(EXPONENTIAL), frequency, rise, dim)]
    return []


def _take_mean(factors: Factors, dim: int | None) -> list[list[str]]:
    """(1 - exp(-c·rᵖ))/rᵖ and log(1 + c·rᵖ)/rᵖ, or a whole power of either."""
    for atom, count in factors.items() if factors.get(R, 0) < 0 else ():
        p = -factors[R] / count
        gamma = term(1, alone(R, p))
        if atom.name == "log":
            found = (pair := binomial(atom.argument)) and pair[0] > 0 and pair[1] == p
        elif atom.name == "sum" and len(rest := atom.argument - ONE) == 1:
            (c, product), exponential = rest.factored, Atom("exp", gamma)
            found = c == -1 and product.keys() == {exponential} and product[exponential] < 0
        else:
            continue
        if found and numbers.is_natural(count):
            del factors[atom], factors[R]
            return [_monotone("mean", gamma, dim)]
    return []


def _factor(atom: Atom, exponent: Fraction, dim: int | None) -> list[str]:
    z = atom.argument
    if atom.name == "exp":
        return _monotone("exp", z.times(-exponent), dim)
    require(atom.name != "r")
    if exponent < 0:
        notes = _monotone("power", of(atom), dim)
        require(limit(of(atom)) > 0)
        return notes
    require(numbers.is_natural(exponent))
    powers = [CLOSED] * (exponent > 1)
    if atom.name == "sum":
        return [*mercer(z, dim), CLOSED]
    if atom.name in ("matern", "erfc"):
        return _of_square(atom.name, z, dim) + powers
    if atom.name == "erfcx":
        require(limit(z) >= 0)
        return _monotone("erfcx", z, dim) + powers
    highest = 2 * atom.order + 2
    require(atom.name == "wave" and slope(z) and dim is not None and dim <= highest)
    return [
        f"{written(of(atom))} is a mean of plane waves, and so Mercer, up to dimension "
        f"{int(highest)} (Bochner, Schoenberg).",
        *powers,
    ]


def _of_square(name: str, z: Form, dim: int | None) -> list[str]:
    notes = _monotone(name, z * z, dim)
    require(signs(z, EVERYWHERE) == {1})
    return notes


def _monotone(name: str, gamma: Form, dim: int | None) -> list[str]:
    return [
        *variogram(gamma, dim),
        f"With the variogram γ = {written(gamma)}, {_MONOTONE[name]} is Mercer, as is any "
        "completely monotone function of a variogram (Bernstein, Schoenberg).",
    ]


def variogram(form: Form, dim: int | None) -> list[str]:
    """Why the form is a variogram. A constant of either sign may be added to one."""
    notes = []
    for product, c in form.items():
        if product and c < 0:
            notes += _product(product, [], dim, None)
            notes.append("A constant less a Mercer kernel is a variogram.")
        elif product:
            notes += first(*(partial(rule, product, dim) for rule in _VARIOGRAMS))
    return notes


def _of_powers(product: Product, dim: int | None) -> list[str]:
    """rᵖ·(1 + c·r^β)^q. As a function of r² it maps the upper half-plane into itself."""
    p, others = product.get(R, Fraction(0)), [atom for atom in product if atom != R]
    require(0 <= p <= 2 and len(others) <= 1)
    if not others:
        return [f"rᵖ is a variogram in every dimension when 0 < p ≤ 2. Here p = {show(p)}."]
    (atom,) = others
    if atom.name != "sum" or not (pair := binomial(atom.argument)):
        raise NoProof
    require(pair[0] > 0 and 0 < pair[1] <= 2 and 0 <= p + pair[1] * product[atom] <= 2)
    return [
        f"{written(term(1, product))} is a variogram in every dimension: rᵖ·(1 + c·r^β)^q is a "
        "Bernstein function of r² when p, β and p + β·q lie between 0 and 2."
    ]


def _of_variogram(product: Product, dim: int | None) -> list[str]:
    require(len(product) == 1)
    ((atom, exponent),) = product.items()
    require(atom.name in ("sum", "log") and 0 < exponent <= 1)
    notes = variogram(atom.argument, dim)
    start = limit(atom.argument)
    require(start >= 0 if atom.name == "sum" else start > 0 if exponent == 1 else start >= 1)
    return [*notes, "The logarithm of a positive variogram is one, as is its power up to 1."]


def _of_sine(product: Product, dim: int | None) -> list[str]:
    require(dim == 1 and len(product) == 2 and set(product.values()) == {2} and R in product)
    atom = next(atom for atom in product if atom != R)
    require((atom.name, atom.order) == ("wave", SINC) and slope(atom.argument))
    return ["On a line, sin(a·r)² = (1 - cos(2a·r))/2 is a variogram."]


_VARIOGRAMS = _of_powers, _of_variogram, _of_sine
