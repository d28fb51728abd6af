"""Definition 9 for a profile: its sign, its level around the origin, its poles and its tail."""

import math
import sys
from fractions import Fraction
from functools import partial

from . import closure, numbers, polynomials
from .attempts import NoProof, first, require
from .bounds import bounds
from .forms import UNIT, R, binomial, number
from .pieces import Piece
from .series import limit, series
from .signs import signs
from .transforms import as_meant

#: How often the radius is halved, for intervals that are wider than the values they hold.
_MOST_HALVINGS = 12
#: A span around a break point: narrow, but far wider than the rounding of an irrational one.
_BESIDE = Fraction(1, 2**40)


def prove(pieces: list[Piece], origin: float, dim: int) -> list[str]:
    """The argument for (i), and then one sentence for (iii)."""
    require(origin > 0)
    tail = _tail(pieces[-1], dim)
    notes = ["(i) K is nowhere negative, by the signs of its terms and factors."]
    for piece in pieces:
        notes += first(*(partial(rule, piece) for rule in _SIGN_RULES))
    _require_bounded(pieces)
    return [*notes, f"(iii) K has no pole, so it is bounded, and {tail}."]


def _by_signs(piece: Piece) -> list[str]:
    require(-1 not in signs(piece.form, piece.span))
    return []


def _as_mixture(piece: Piece) -> list[str]:
    notes = closure.mercer(piece.form, None)
    return [*notes, "What is Mercer in every dimension is a mixture of Gaussians, so not negative."]


def _as_dagum(piece: Piece) -> list[str]:
    """A constant less a multiple of (rᵖ/(1 + c·rᵖ))^q, which rises with r."""
    c, product = (number(piece.form.get(UNIT, 0)) - piece.form).factored
    require(c > 0 and len(product) == 2 and product.get(R, 0) > 0)
    atom = next(atom for atom in product if atom != R)
    pair = atom.name == "sum" and binomial(atom.argument)
    require(pair and pair[0] > 0 and product[R] == -pair[1] * product[atom])
    require(limit(piece.form, far=True) >= 0)
    return ["It falls as r grows, to a limit that is not negative."]


def _as_rounded(piece: Piece) -> list[str]:
    """A polynomial whose rounded coefficients move its root off the edge."""
    low, high = piece.span
    groups = polynomials.grouped(piece.form)
    if high is None or groups.keys() != {UNIT}:
        raise NoProof

    def rule(p: polynomials.Polynomial) -> list[str]:
        require(-1 not in polynomials.signs(p, low / high, Fraction(1)))
        return []

    return as_meant(rule, polynomials.stretched(groups[UNIT], high))


_SIGN_RULES = _by_signs, _as_dagum, _as_mixture, _as_rounded


def _require_bounded(pieces: list[Piece]) -> None:
    """A form is continuous on its span, so it can grow without bound only towards an end."""
    require(series(pieces[0].form, far=False).order >= 0)
    for span, form in pieces[::2]:
        for end in filter(None, span):
            require(bounds(form, end * (1 - _BESIDE), end * (1 + _BESIDE))[1].is_finite())


def ball(pieces: list[Piece], origin: float, radius: float) -> tuple[str, float, float]:
    """Condition (ii): the sentence, a radius no larger than the one given, and a β."""
    for _ in range(_MOST_HALVINGS):
        radius = _rounded_down(radius)
        # A little further, so that a float that rounds across a break point is covered too.
        reach = Fraction(radius) * (1 + _BESIDE)
        inside = [(form, low, min(high or reach, reach)) for (low, high), form in pieces]
        least = min(bounds(*part)[0] for part in inside if part[1] <= reach)
        if (beta := _rounded_down(min(float(least), origin))) >= sys.float_info.min:
            return f"(ii) Intervals give K ≥ {beta:g} for r ≤ {radius:g}.", radius, beta
        radius /= 2
    raise NoProof


def _rounded_down(value: float) -> float:
    """Three digits, and surely less, so that what is printed is true as well."""
    return float(f"{0.99 * value:.3g}")


def _tail(piece: Piece, dim: int) -> str:
    if not piece.form:
        return "its support is compact: so its envelope is integrable"
    order = series(piece.form, far=True).order
    require(order > dim)
    if order == math.inf:
        return "falls faster than any power of r: so its envelope is integrable in every dimension"
    p = numbers.show(order)
    return f"is O(r^-{p}), as its envelope then is: that is integrable, since {p} > {dim}"
