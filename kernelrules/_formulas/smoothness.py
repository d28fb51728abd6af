"""How steep a formula in s = r² can be on discs in the complex plane, around real intervals.

Where each comparison comes out one way on the whole interval, the formula is one analytic function
there. By Cauchy's estimate, its slope on a disc then bounds all its higher derivatives inside, and
so what it can do between the points at which it was sampled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data.typing import Floats
from .expression import Expression, Step, evaluate, times
from .intervals import Interval, accuracy, enclose

#: The discs' radii, in half-widths of the interval. The first disc just holds the interval.
DISCS = np.array([1.0, 2, 4, 8, 16, 32, 64])[:, None]


class Local(NamedTuple):
    """A value on each interval."""

    range: Interval
    centre: Any
    #: For each disc, a bound on the derivative by s. Not finite where the value is not analytic.
    slopes: Any
    #: A bound on how far rounding takes the computed value from the analytic one.
    noise: Any


def _outside(gap: Floats) -> Floats:
    """The distance from a disc to a singular point, or NaN if the disc holds it."""
    return np.where(gap > 0, gap, np.nan)


def _power(p: Any, c: Floats, reach: Floats) -> Floats:
    nearest = np.where((p >= 1) & (p % 1 == 0), abs(c), _outside(abs(c) - reach))
    return abs(p) * np.maximum((abs(c) + reach) ** (p - 1), nearest ** (p - 1))


def _sech_squared(c: Floats, reach: Floats) -> Floats:
    return _outside(np.maximum(np.cosh(c) * (2 - np.exp(reach)), np.sinh(abs(c) - reach))) ** -2


def _bell(c: Floats, reach: Floats) -> Floats:
    return 1.13 * np.exp(reach**2 - np.maximum(abs(c) - reach, 0) ** 2)


def _bessel_k(order: Any, c: Floats, reach: Floats) -> Floats:
    """It is a mixture of falling exponentials, so it is steepest at the disc's left end."""
    return -special.kvp(order, _outside(c - reach))


#: For each function, a bound on its derivative within ``reach`` of the real number c.
_STEEPEST: dict[str, Callable[..., Floats]] = {
    name: rule
    for names, rule in {
        "negative positive": lambda c, reach: 1 + 0 * reach,
        "exp expm1": lambda c, reach: np.exp(c + reach),
        "exp2": lambda c, reach: np.exp2(c + reach),
        "log log2 log10": lambda c, reach: 1.45 / _outside(c - reach),
        "log1p": lambda c, reach: 1 / _outside(1 + c - reach),
        "square": lambda c, reach: 2 * (abs(c) + reach),
        "sqrt": lambda c, reach: 0.5 / np.sqrt(_outside(c - reach)),
        "cbrt": lambda c, reach: _power(1 / 3, c, reach),
        "reciprocal": lambda c, reach: _outside(abs(c) - reach) ** -2,
        "sin cos j0 j1": lambda c, reach: np.cosh(reach),
        "sinh cosh": lambda c, reach: np.cosh(abs(c) + reach),
        "tanh": _sech_squared,
        "expit": lambda c, reach: _sech_squared(c / 2, reach / 2) / 4,
        "arctan": lambda c, reach: _outside(np.hypot(1, c) - reach) ** -2,
        "arcsinh": lambda c, reach: 1 / _outside(np.hypot(1, c) - reach),
        "arcsin arccos": lambda c, reach: _outside(1 - (abs(c) + reach) ** 2) ** -0.5,
        "erf erfc": _bell,
        "ndtr": lambda c, reach: _bell(c / np.sqrt(2), reach / np.sqrt(2)),
        "k0": lambda c, reach: _bessel_k(0, c, reach),
        "k1": lambda c, reach: _bessel_k(1, c, reach),
    }.items()
    for name in names.split()
}


def _partials(name: str, operands: list[Local], radii: Floats) -> list[Any]:
    """Bounds on a step's derivative by each operand, on the discs. Infinite for a break."""
    x, y = operands[0], operands[-1]
    x_reach, y_reach = radii * x.slopes + x.noise, radii * y.slopes + y.noise
    if name in _STEEPEST:
        return [_STEEPEST[name](x.centre, x_reach)]
    if name in ("add", "subtract"):
        return [1.0, 1.0]
    if name == "multiply":
        return [abs(y.centre) + y_reach, abs(x.centre) + x_reach]
    if name == "divide":
        least = _outside(abs(y.centre) - y_reach)
        return [1 / least, (abs(x.centre) + x_reach) / least / least]
    if name == "kv":
        return [np.inf, _bessel_k(x.centre, y.centre, y_reach)]
    if name == "power" and not np.any(y.slopes):
        return [_power(y.centre, x.centre, x_reach), np.inf]
    if name == "power":
        rate = abs(np.log(x.centre))
        return [np.inf, rate * x.centre**y.centre * np.exp(rate * y_reach)]
    if name == "absolute":
        return [np.where((x.range.low >= 0) | (x.range.high <= 0), 1, np.inf)]
    if name == "where":
        true, false = x.range.truth()
        return [np.where(true | false, 0, np.inf), 1.0 * ~false, 1.0 * ~true]
    if name in ("maximum", "minimum", "fmax", "fmin"):
        above, below = x.range.low >= y.range.high, x.range.high <= y.range.low
        decided = (above | below) & np.logical_not(x.range.nan | y.range.nan)
        first = above if "max" in name else below
        return [np.where(decided, first, np.inf), np.where(decided, ~first, np.inf)]
    return [np.inf] * len(operands)


def examine(expression: Expression, first: Floats, last: Floats, half: Floats) -> Local:
    """The formula for s from ``first`` to ``last``, all within ``half`` of ``first + half``."""
    r, radii = Interval(np.sqrt(first), np.sqrt(last)), DISCS * half

    def apply(step: Step, operands: list[Local]) -> Local:
        values = enclose(r, step, [operand.range for operand in operands])
        if step.name == "constant":
            return Local(values, np.float64(step.constant), 0.0, 0.0)
        if step.name == "r":  # s is rounded once as a sample, and once more by its root.
            steepest = _STEEPEST["sqrt"](first + half, radii)
            return Local(values, np.sqrt(first + half), steepest, 2 * accuracy("sqrt") * r.high)
        partials = _partials(step.name, operands, radii)
        pairs = list(zip(partials, operands, strict=True))
        slopes = sum(times(partial, operand.slopes) for partial, operand in pairs)
        noise = sum(times(np.atleast_2d(partial)[0], operand.noise) for partial, operand in pairs)
        noise = noise + accuracy(step.name) * values.size
        centre = evaluate(step.name, *(operand.centre for operand in operands))
        fixed = (values.low == values.high) & np.logical_not(values.nan)
        centre = np.where(fixed, values.low, centre)
        return Local(values, centre, np.where(fixed, 0, slopes), np.where(fixed, 0, noise))

    return expression.fold(apply)
