"""Read a radial kernel as a sum of Gaussians, however its profile is spelled."""

import math
from contextlib import suppress
from functools import lru_cache, reduce

import numpy as np

from .._formulas.expression import Expression, Step, evaluate
from .._formulas.tracing import Untraceable
from ..kernels._base import Pairing
from ..kernels._program import Program

#: Σ c · r^power · exp(-rate · r²), as {(power, rate): c}.
_Terms = dict[tuple[float, float], float]
#: Each Gaussian's width and height, the widest first.
Gaussians = tuple[tuple[float, float], ...]

_CONSTANT, _SQUARE = (0.0, 0.0), (2.0, 0.0)
_POWERS = {"positive": 1, "square": 2, "sqrt": 0.5, "cbrt": 1 / 3, "reciprocal": -1}
_LOG_BASES = {"exp": 1.0, "exp2": math.log(2), "exp10": math.log(10)}
#: Each Gaussian is a pass of its own, so many more would never pay.
_MOST_TERMS = 64
#: At this rate, the widest range that rows may have still squares without overflow.
_STEEPEST = 1e24
#: The terms are held against the formula this many widths out. They may differ by roundings.
_RADII, _AGREEMENT = np.linspace(0, 5, 41), 1e-13


def gaussians(program: Program) -> Gaussians:
    """Those that add up to the program's ``inner``. There are none if it is anything else."""
    if program.pairing is not Pairing.DISTANCE:
        return ()
    if program.facts.formula:
        return ((1.0, 1.0),) if program.facts.formula == "gaussian" else ()
    with suppress(Untraceable):
        return _read(program.expression())
    return ()


@lru_cache(maxsize=32)
def _read(expression: Expression) -> Gaussians:
    try:
        terms = expression.fold(_apply)
    except (ArithmeticError, ValueError):
        return ()
    if not terms or not all(p == 0 and 1 / _STEEPEST < rate < _STEEPEST for p, rate in terms):
        return ()
    found = tuple((rate**-0.5, height) for (_, rate), height in sorted(terms.items()))
    # What is equal on paper may cancel or overflow in the profile's own arithmetic.
    widths, heights = np.transpose(found)
    r = np.outer(widths, _RADII).ravel()
    with np.errstate(all="ignore"):
        values = heights * np.exp(-((r[:, None] / widths) ** 2))
        close = abs(values.sum(axis=1) - expression(r)) <= _AGREEMENT * abs(values).sum(axis=1)
    return found if close.all() and np.isfinite(heights).all() else ()


def _apply(step: Step, operands: list[_Terms]) -> _Terms:
    """Raises a ValueError if the result has no such terms."""
    name = step.name
    if not operands:
        return {(1.0, 0.0): 1.0} if name == "r" else {_CONSTANT: step.constant}
    numbers = [x.get(_CONSTANT, 0.0) if x.keys() <= {_CONSTANT} else None for x in operands]
    first, last = operands[0], operands[-1]
    if None not in numbers:
        with np.errstate(all="ignore"):
            return {_CONSTANT: float(evaluate(name, *numbers))}
    if name in ("add", "subtract"):
        return _add(first, last if name == "add" else _times(last, {_CONSTANT: -1.0}))
    if name in ("multiply", "divide"):
        return _times(first, last if name == "multiply" else _power(last, -1))
    if name == "negative":
        return _times(first, {_CONSTANT: -1.0})
    if name == "absolute" and (len(first) == 1 or min(first.values()) > 0):
        return {key: abs(c) for key, c in first.items()}
    if name == "maximum" and 0 in numbers and min(_add(first, last).values()) > 0:
        return _add(first, last)
    if name in _POWERS:
        return _power(first, _POWERS[name])
    if name == "power" and numbers[1] is not None:
        return _power(first, numbers[1])
    if name == "power" and numbers[0] is not None:
        return _exp(last, math.log(numbers[0]))
    if name in _LOG_BASES:
        return _exp(first, _LOG_BASES[name])
    raise ValueError(name)


def _add(a: _Terms, b: _Terms) -> _Terms:
    if len(keys := a | b) > _MOST_TERMS:
        raise ValueError("too many terms")
    return {key: c for key in keys if (c := a.get(key, 0.0) + b.get(key, 0.0))}


def _times(a: _Terms, b: _Terms) -> _Terms:
    products = ({(p + q, s + t): c * e for (q, t), e in b.items()} for (p, s), c in a.items())
    return reduce(_add, products, {})


def _power(base: _Terms, exponent: float) -> _Terms:
    if len(base) > 1 and exponent in range(1, _MOST_TERMS):
        return reduce(_times, [base] * int(exponent))
    (((power, rate), c),) = base.items()
    return {(power * exponent, rate * exponent): math.pow(c, exponent)}


def _exp(exponent: _Terms, log_base: float) -> _Terms:
    if not exponent.keys() <= {_CONSTANT, _SQUARE}:
        raise ValueError("not a Gaussian")
    rate, log_height = -exponent.get(_SQUARE, 0.0), exponent.get(_CONSTANT, 0.0)
    return {(0.0, rate * log_base): math.exp(log_height * log_base)}
