"""A radial kernel's values, or their logarithms, from squared distances in its own widths."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._formulas.expression import Expression, Step, operation
from .._formulas.tracing import Untraceable, trace
from ..density import _logarithm
from ..kernels._program import RADII, Program
from ._graph import FLOAT, Value

#: A trace does the operations of its function, so only their last digits may differ.
_REPLAY_ERROR = 1e-13


def apply(expression: Expression, r: Value, squared: Value | None = None) -> Value:
    """The formula at ``r``, whose square may be known."""

    def step(step: Step, operands: list[Any]) -> Any:
        if not operands:
            return r if step.name == "r" else np.float64(step.constant)
        if step.name == "square" and operands[0] is r and squared is not None:
            return squared
        return operation(step.name)(*operands)

    values = expression.fold(step)
    return values.astype(FLOAT) if isinstance(values, Value) else 0 * r + values


def profile(program: Program, s: Value) -> Value:
    """The values of ``inner``. As in the engine, r² decides on which side of the edge a row is."""
    try:
        expression = program.expression()
    except Untraceable as reason:
        raise ValueError(
            f"the profile of the kernel {program.inner._label()} cannot be traced as a formula, "
            f"since {reason}."
        ) from None
    # The engine's hand-written formulas are in r², and a plugin is given r.
    squared = s if program.facts.formula else None
    return _within(program.inner, s, lambda r: apply(expression, r, squared), 0)


def log_profile(program: Program, s: Value) -> Value:
    """For an ``inner`` that has a ``log_profile``."""

    def read(kernel: Any, r: Value, squared: Value | None = None) -> Any:
        way = getattr(kernel, "_operation", None)
        if way == "scaled":
            return np.log(kernel.height) + read(kernel.kernel, r / kernel.width)
        if way in ("sum", "product"):
            join = np.logaddexp if way == "sum" else np.add
            return reduce(join, [read(part, r) for part in kernel._parts()])
        logs: Any = apply(_traced_logarithm(kernel), r, squared)
        support = kernel._support()
        return logs if support == np.inf else np.where(r <= support, logs, -np.inf)

    squared = s if program.facts.formula else None
    return _within(program.inner, s, lambda r: read(program.inner, r, squared), -np.inf)


def _within(kernel: Any, s: Any, function: Callable[[Any], Any], outside: float) -> Any:
    if (support := kernel._support()) == np.inf:
        return function(np.sqrt(s))
    return np.where(s <= support**2, function(np.minimum(np.sqrt(s), support)), outside)


def _traced_logarithm(kernel: Any) -> Expression:
    r = np.r_[0, RADII[kernel._support() >= RADII]]
    try:
        expression = trace(kernel.log_profile)
        expected = kernel._at("log_profile", r)
        if not np.allclose(expression(r), expected, _REPLAY_ERROR, _REPLAY_ERROR, equal_nan=True):
            raise Untraceable("its trace gives other values than it does")
    except Untraceable as reason:
        raise ValueError(
            f"the log_profile of the kernel {kernel._label()} cannot be traced as a formula, "
            f"since {reason}."
        ) from None
    return expression


def log_of(expression: Expression, r: Value) -> Any:
    """The density's `log_of`, by its rules: the formula's logarithm, past its underflow."""
    Number, limit = _logarithm._Number, _logarithm.LOG_RANGE

    def step(step: Step, operands: list[Any]) -> Any:
        if operands:
            value = 1.0 * operation(step.name)(*(operand.value for operand in operands))
        else:
            value = r if step.name == "r" else np.float64(step.constant)
        plain = Number(value, np.sign(value), np.log(abs(value)))
        if step.name not in _logarithm._RULES:
            return plain
        lost = ~(abs(plain.log) < limit)
        for operand in operands:
            lost = lost | (np.isfinite(operand.log) & (abs(operand.log) >= limit))
        sign, log = _logarithm._RULES[step.name](*operands)
        ruled = sign * np.exp(log), sign, log
        return Number(*(np.where(lost, *pair) for pair in zip(ruled, plain, strict=True)))

    result = expression.fold(step)
    return np.where(result.sign < 0, -np.inf, result.log) + 0 * r
