"""A formula's derivative by r, by the chain rule on its steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._data.typing import Floats
from .expression import Expression, Step, evaluate, times
from .table import tabulate

#: A square root that ends at an edge falls by 1e-8 of its height in the last bit. A jump is more.
_JUMP = 1e-7
#: Radii this close, as a share, lie on the two sides of a kink however it was rounded.
_SIDE = 2.0**-49

#: For each function, its derivative by its last operand, from the operands and the result.
_DERIVATIVES: dict[str, Callable[..., Any]] = {
    "negative": lambda x, f: -1.0,
    "positive": lambda x, f: 1.0,
    "absolute": lambda x, f: np.sign(x),
    "square": lambda x, f: 2 * x,
    "sqrt": lambda x, f: 0.5 / f,
    "cbrt": lambda x, f: 1 / (3 * f * f),
    "reciprocal": lambda x, f: -f * f,
    "exp": lambda x, f: f,
    "exp2": lambda x, f: f * np.log(2),
    "expm1": lambda x, f: np.exp(x),
    "log": lambda x, f: 1 / x,
    "log2": lambda x, f: 1 / (x * np.log(2)),
    "log10": lambda x, f: 1 / (x * np.log(10)),
    "log1p": lambda x, f: 1 / (1 + x),
    "sin": lambda x, f: np.cos(x),
    "cos": lambda x, f: -np.sin(x),
    "sinh": lambda x, f: np.cosh(x),
    "cosh": lambda x, f: np.sinh(x),
    "tanh": lambda x, f: np.cosh(x) ** -2,
    "arctan": lambda x, f: 1 / (1 + x * x),
    "arcsin": lambda x, f: 1 / np.sqrt(1 - x * x),
    "arccos": lambda x, f: -1 / np.sqrt(1 - x * x),
    "arcsinh": lambda x, f: 1 / np.hypot(1, x),
    "erf": lambda x, f: 2 / np.sqrt(np.pi) * np.exp(-x * x),
    "erfc": lambda x, f: -2 / np.sqrt(np.pi) * np.exp(-x * x),
    "ndtr": lambda x, f: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
    "expit": lambda x, f: f * special.expit(-x),
    "j0": lambda x, f: -special.j1(x),
    "j1": lambda x, f: special.jvp(1, x),
    "k0": lambda x, f: -special.k1(x),
    "k1": lambda x, f: special.kvp(1, x),
    "kv": lambda order, x, f: special.kvp(order, x),
    "add": lambda x, y, f: 1.0,
    "subtract": lambda x, y, f: -1.0,
    "multiply": lambda x, y, f: x,
    "divide": lambda x, y, f: -f / y,
    "power": lambda x, y, f: special.xlogy(f, x),
}
_BY_FIRST_OPERAND: dict[str, Callable[..., Any]] = {
    "add": lambda x, y, f: 1.0,
    "subtract": lambda x, y, f: 1.0,
    "multiply": lambda x, y, f: y,
    "divide": lambda x, y, f: 1 / y,
    "power": lambda x, y, f: y * x ** (y - 1),
    "kv": lambda order, x, f: np.nan,
}
_EXTREMES = {"maximum", "minimum", "fmax", "fmin"}
#: Every other step that can be tabulated is level between its jumps.
_SMOOTH = {"r", "constant", *_DERIVATIVES} - {"absolute"}


def first_jump(expression: Expression) -> float | None:
    """The least r at which the formula jumps, or `Untraceable`. Its table's pieces end there."""
    table = tabulate(expression)
    starts = table.pieces.start[1:]
    before, after = expression(np.sqrt(np.nextafter(starts, 0))), expression(np.sqrt(starts))
    with np.errstate(all="ignore"):
        jumps = abs(after - before) > _JUMP * np.maximum(table.height, abs(after))
    return float(np.sqrt(np.nextafter(starts[jumps][0], 0))) if jumps.any() else None


def with_derivative(expression: Expression, r: Floats) -> tuple[Floats, Floats]:
    """The values and derivatives of a formula without jumps. At a kink, the two sides' mean."""
    with np.errstate(all="ignore"):
        if all(step.name in _SMOOTH for step in expression.steps):
            return _forward(expression, r)
        inner, outer = (_forward(expression, r * (1 + side))[1] for side in (-_SIDE, _SIDE))
        return expression(r), (inner + outer) / 2


def _forward(expression: Expression, r: Floats) -> tuple[Floats, Floats]:
    def apply(step: Step, operands: list[tuple[Any, Any]]) -> tuple[Any, Any]:
        """A value and its derivative, which is None if it does not move."""
        if not operands:
            return (r, 1.0) if step.name == "r" else (np.float64(step.constant), None)
        values, slopes = zip(*operands, strict=True)
        result = evaluate(step.name, *values)
        if step.name == "where" or step.name in _EXTREMES:
            first = values[0] if step.name == "where" else result == values[0]
            return result, np.where(first, *(0.0 if s is None else s for s in slopes[-2:]))
        rules = _DERIVATIVES.get(step.name), _BY_FIRST_OPERAND.get(step.name)
        terms = [
            times(rule(*values, result), slope)
            for rule, slope in zip(rules, slopes[::-1], strict=False)
            if rule and slope is not None
        ]
        return result, sum(terms[1:], terms[0]) if terms else None

    values, slopes = expression.fold(apply)
    slopes = 0.0 if slopes is None else slopes
    return np.broadcast_to(values, r.shape), np.broadcast_to(slopes, r.shape)
