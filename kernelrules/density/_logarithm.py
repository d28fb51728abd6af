"""The logarithm of a traced profile, where the profile itself underflows.

The formula is run on numbers that carry their sign and the logarithm of their size. A step that
stays within the range of float64 is done as it is written, and any other on the logarithms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data.typing import Floats
from .._formulas.expression import Expression, Step, evaluate, operation

#: A number whose logarithm is smaller in size than this is a float64 with all its digits.
LOG_RANGE = 660.0
#: A step that gets this far from 1, in its logarithm, is taken to be on its way out of that range.
_LEAVING = LOG_RANGE / 3


class _Number(NamedTuple):
    value: Any
    sign: Any
    log: Any


def _add(a: _Number, b: _Number) -> tuple[Any, Any]:
    top = np.maximum(a.log, b.log)
    top = np.where(np.isfinite(top), top, 0)
    total = a.sign * np.exp(a.log - top) + b.sign * np.exp(b.log - top)
    return np.sign(total), top + np.log(abs(total))


def _subtract(a: _Number, b: _Number) -> tuple[Any, Any]:
    return _add(a, b._replace(sign=-b.sign))


def _either(first: Any, a: _Number, b: _Number) -> tuple[Any, Any]:
    return np.where(first, a.sign, b.sign), np.where(first, a.log, b.log)


def _power(a: _Number, b: _Number) -> tuple[Any, Any]:
    return np.where(a.sign < 0, np.power(-1.0, b.value), 1), np.where(b.value, b.value * a.log, 0)


def _bessel_k(order: Any, x: Any) -> tuple[Any, Any]:
    # SciPy gives up at about 1e9. From 1e8 on, two terms of the expansion are all that shows.
    far = np.sqrt(np.pi / (2 * x)) * (1 + (4 * order**2 - 1) / (8 * x))
    return 1, np.log(np.where(x > 1e8, far, special.kve(order, x))) - x


def _log_sinh(a: _Number) -> Any:
    size = abs(a.value)
    return np.where(a.log < -_LEAVING, a.log, size + np.log(-np.expm1(-2 * size) / 2))


def _linear_at_zero(
    name: str, slope: float = 1.0, log_of_huge: Callable[[_Number], Any] | None = None
) -> Callable[[_Number], tuple[Any, Any]]:
    """The rule of a function through the origin, which may also have one for overflow."""

    def rule(a: _Number) -> tuple[Any, Any]:
        value, tiny = operation(name)(a.value), a.log < -_LEAVING
        log = np.where(tiny, a.log + np.log(slope), np.log(abs(value)))
        if log_of_huge is not None:
            log = np.where(value == np.inf, log_of_huge(a), log)
        return np.where(tiny, a.sign, np.sign(value)), log

    return rule


#: The sign and the logarithm of each operation's result.
_RULES: dict[str, Callable[..., tuple[Any, Any]]] = {
    **{name: _linear_at_zero(name) for name in ("sin", "tan", "tanh", "arcsin", "arctan")},
    "erf": _linear_at_zero("erf", 2 / np.sqrt(np.pi)),
    "log1p": _linear_at_zero("log1p", log_of_huge=lambda a: np.log(a.log)),
    "expm1": _linear_at_zero("expm1", log_of_huge=lambda a: a.value),
    "add": _add,
    "subtract": _subtract,
    "multiply": lambda a, b: (a.sign * b.sign, a.log + b.log),
    "divide": lambda a, b: (a.sign * b.sign, a.log - b.log),
    "negative": lambda a: (-a.sign, a.log),
    "absolute": lambda a: (1, a.log),
    "reciprocal": lambda a: (a.sign, -a.log),
    "square": lambda a: (1, 2 * a.log),
    "sqrt": lambda a: (np.sqrt(a.sign), a.log / 2),
    "power": _power,
    "where": lambda test, a, b: _either(test.value != 0, a, b),
    "maximum": lambda a, b: _either(_subtract(a, b)[0] >= 0, a, b),
    "minimum": lambda a, b: _either(_subtract(a, b)[0] <= 0, a, b),
    "exp": lambda a: (1, a.value),
    "exp2": lambda a: (1, a.value * np.log(2)),
    "log": lambda a: (np.sign(a.log) * np.sqrt(a.sign), np.log(abs(a.log))),
    "cosh": lambda a: (1, np.logaddexp(a.value, -a.value) - np.log(2)),
    "sinh": lambda a: (a.sign, _log_sinh(a)),
    "expit": lambda a: (1, special.log_expit(a.value)),
    "ndtr": lambda a: (1, special.log_ndtr(a.value)),
    "erfc": lambda a: (1, np.log(2) + special.log_ndtr(-np.sqrt(2) * a.value)),
    "kv": lambda order, a: _bessel_k(order.value, a.value),
    "k0": lambda a: _bessel_k(0, a.value),
    "k1": lambda a: _bessel_k(1, a.value),
}


def keeps_its_tail(expression: Expression, r: Floats) -> bool:
    """Whether `log_of` has a rule for each step that underflows or overflows along ``r``."""
    for step, value in zip(expression.steps, expression.values(r), strict=True):
        if step.operands and step.name not in _RULES:
            size = abs(np.log(abs(value[value != 0])))
            if ((size > _LEAVING) & (size < np.inf)).any():
                return False
    return True


def log_of(expression: Expression, r: Floats) -> Floats:
    """The logarithm of the formula at ``r``; -inf where it is not positive."""

    def apply(step: Step, operands: list[_Number]) -> _Number:
        if operands:
            value = evaluate(step.name, *(operand.value for operand in operands))
        else:
            value = r if step.name == "r" else np.asarray(step.constant)
        plain = _Number(value, np.sign(value), np.log(abs(value)))
        lost = ~(abs(plain.log) < LOG_RANGE)
        for operand in operands:
            lost = lost | (np.isfinite(operand.log) & (abs(operand.log) >= LOG_RANGE))
        if step.name not in _RULES or not lost.any():
            return plain
        sign, log = _RULES[step.name](*operands)
        ruled = _Number(sign * np.exp(log), sign, log)
        return _Number(*(np.where(lost, *pair) for pair in zip(ruled, plain, strict=True)))

    with np.errstate(all="ignore"):
        result = expression.fold(apply)
    return np.array(np.broadcast_to(np.where(result.sign < 0, -np.inf, result.log), r.shape))
