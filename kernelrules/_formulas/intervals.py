"""Intervals that hold whatever NumPy computes for a formula, for any r in an interval.

Arithmetic rounds monotonically, so the ends' own results enclose those between them, and an
interval of one number stays one number. Other functions are widened by their accuracy.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .expression import Step, evaluate

#: Bounds on the relative error of NumPy's functions, and of SciPy's. Measured ones are far less.
_NUMPY_ERROR, _SCIPY_ERROR = 2.0**-51, 2.0**-46
_EXACT = {"sqrt", "square", "negative", "positive", "absolute", "sign"}
_EXACT |= {"floor", "ceil", "rint", "trunc", "add", "subtract", "multiply", "divide", "reciprocal"}


class Interval(NamedTuple):
    """Holds each result that is a number. ``nan`` says that others may be NaN.

    A NaN from overflow, as in ∞·0, leaves the ends as they are. One from outside a function's
    domain makes them infinite, so that nothing is concluded about it.
    """

    low: Any
    high: Any
    nan: Any = False

    @property
    def size(self) -> Any:
        return np.maximum(self.high, -self.low)

    def truth(self) -> tuple[Any, Any]:
        """Where it is surely true, and where surely false."""
        return (self.low > 0) | (self.high < 0), (self.size == 0) & np.logical_not(self.nan)


def accuracy(name: str) -> float:
    """A bound on the relative error of an operation."""
    return 2.0**-53 if name in _EXACT else _NUMPY_ERROR if name in vars(np) else _SCIPY_ERROR


def _hull(name: str, *values: Any, nan: Any, invalid: Any = False) -> Interval:
    """The interval of some results, of which any may be NaN."""
    low, high = reduce(np.fmin, values), reduce(np.fmax, values)
    invalid = invalid | np.isnan(low)
    if name not in _EXACT:
        down, up = 1 - accuracy(name), 1 + accuracy(name)
        low, high = np.minimum(low * down, low * up), np.maximum(high * down, high * up)
    return Interval(np.where(invalid, -np.inf, low), np.where(invalid, np.inf, high), nan | invalid)


def _monotone(name: str, *operands: Interval) -> Interval:
    """For a function of its last operand, with any others fixed."""
    *fixed, x = operands
    first, last = (evaluate(name, *(p.low for p in fixed), end) for end in x[:2])
    invalid = reduce(np.logical_or, (p.low != p.high for p in fixed), np.isnan(first))
    return _hull(name, first, last, nan=x.nan, invalid=invalid | np.isnan(last))


def _even(name: str, x: Interval) -> Interval:
    nearest = np.maximum(np.maximum(x.low, -x.high), 0)
    return _monotone(name, Interval(nearest, x.size, x.nan))


def _wave(name: str, x: Interval) -> Interval:
    """For a function whose size and slope are at most 1."""
    middle = evaluate(name, x.low / 2 + x.high / 2)
    reach = (x.high - x.low) + accuracy(name)
    low, high = np.fmax(middle - reach, -1), np.fmin(middle + reach, 1)
    return Interval(low, high, x.nan | (x.size == np.inf))


def _add(name: str, a: Interval, b: Interval) -> Interval:
    b = b if name == "add" else Interval(-b.high, -b.low, b.nan)
    clash = np.isnan(a.high + b.low) | np.isnan(a.low + b.high)
    low, high = np.fmax(a.low + b.low, -np.inf), np.fmin(a.high + b.high, np.inf)
    return Interval(low, high, a.nan | b.nan | clash)


def _multiply(name: str, a: Interval, b: Interval) -> Interval:
    corners = [evaluate(name, x, y) for x in a[:2] for y in b[:2]]
    pole = (b.low <= 0) & (b.high >= 0) & (name == "divide")
    nan = a.nan | b.nan | pole | np.isnan(sum(map(abs, corners)))
    nan = nan | ((a.size + b.size == np.inf) & ((a.low * a.high < 0) | (b.low * b.high < 0)))
    # Beside a corner of ∞·0 or ∞/∞, the results that are numbers reach from 0 to another corner.
    corners = [np.where(np.isnan(corner), 0, corner) for corner in corners]
    return _hull(name, *corners, nan=nan, invalid=pole & (np.signbit(b.low) | (b.high == 0)))


def _power(name: str, x: Interval, p: Interval) -> Interval:
    corners = [evaluate(name, base, power) for base in x[:2] for power in p[:2]]
    whole = (p.low == p.high) & (p.low % 1 == 0)
    crosses = (x.low < 0) & (x.high >= 0)
    invalid = ((x.low < 0) & ~whole) | (np.signbit(x.low) & (x.high >= 0) & (p.low < 0))
    at_zero = np.where(crosses, evaluate(name, 0.0, p.low), np.nan)
    return _hull(name, *corners, at_zero, nan=x.nan | p.nan, invalid=invalid)


def _extreme(name: str, a: Interval, b: Interval) -> Interval:
    """``fmax`` and ``fmin`` give one operand where the other is NaN."""
    low, high = evaluate(name, a.low, b.low), evaluate(name, a.high, b.high)
    if name.startswith("f"):
        for one, other in (a, b), (b, a):
            low = np.where(one.nan, np.minimum(low, other.low), low)
            high = np.where(one.nan, np.maximum(high, other.high), high)
        return Interval(low, high, a.nan & b.nan)
    return Interval(low, high, a.nan | b.nan)


def _decided(surely: Any, surely_not: Any) -> Interval:
    return Interval(1.0 * surely, 1.0 - surely_not)


def _compare(name: str, a: Interval, b: Interval) -> Interval:
    sound = np.logical_not(a.nan | b.nan)
    if name in ("equal", "not_equal"):
        same = sound & (a.low == b.high) & (a.high == b.low)
        apart = (a.high < b.low) | (b.high < a.low)
        return _decided(same, apart) if name == "equal" else _decided(apart, same)
    one, other = evaluate(name, a.low, b.high) > 0, evaluate(name, a.high, b.low) > 0
    return _decided(sound & one & other, ~(one | other))


def _logic(name: str, *operands: Interval) -> Interval:
    (a, not_a), (b, not_b) = operands[0].truth(), operands[-1].truth()
    if name == "logical_and":
        return _decided(a & b, not_a | not_b)
    if name == "logical_or":
        return _decided(a | b, not_a & not_b)
    return _decided(not_a, a)


def _classify(name: str, x: Interval) -> Interval:
    usual = np.logical_not(x.nan) & ((x.size < np.inf) | (name == "isnan"))
    return _decided(usual, False) if name == "isfinite" else _decided(False, usual)


def _where(name: str, condition: Interval, a: Interval, b: Interval) -> Interval:
    true, false = condition.truth()
    return Interval(
        np.minimum(np.where(false, np.inf, a.low), np.where(true, np.inf, b.low)),
        np.maximum(np.where(false, -np.inf, a.high), np.where(true, -np.inf, b.high)),
        (a.nan & ~false) | (b.nan & ~true),
    )


def _heaviside(name: str, x: Interval, at_zero: Interval) -> Interval:
    zero = Interval(np.float64(0), np.float64(0))
    step = _where(name, _compare("equal", x, zero), at_zero, _compare("greater", x, zero))
    return step._replace(nan=step.nan | x.nan)


_RULES: dict[str, Any] = {
    name: rule
    for rule, names in [
        (_monotone, "negative positive sign floor ceil rint trunc sqrt cbrt exp exp2 expm1 log"),
        (_monotone, "log2 log10 log1p sinh tanh arctan arcsin arccos arcsinh"),
        (_monotone, "erf erfc expit ndtr kv k0 k1"),
        (_even, "square absolute cosh"),
        (_wave, "sin cos j0 j1"),
        (_add, "add subtract"),
        (_multiply, "multiply divide"),
        (lambda _, x: _multiply("divide", Interval(*np.ones(2)), x), "reciprocal"),
        (_power, "power"),
        (_extreme, "maximum minimum fmax fmin"),
        (_compare, "less less_equal greater greater_equal equal not_equal"),
        (_logic, "logical_and logical_or logical_not"),
        (_classify, "isnan isfinite isinf"),
        (_where, "where"),
        (_heaviside, "heaviside"),
    ]
    for name in names.split()
}


def can_enclose(name: str) -> bool:
    """Whether `enclose` knows this step."""
    return name in _RULES or name in ("r", "constant")


def enclose(r: Interval, step: Step, operands: list[Interval]) -> Interval:
    """One step of `Expression.fold`. Call it with NumPy's warnings off."""
    if step.name == "r":
        return r
    if step.name == "constant":
        return _hull("positive", np.float64(step.constant), nan=np.False_)
    return _RULES[step.name](step.name, *operands)
