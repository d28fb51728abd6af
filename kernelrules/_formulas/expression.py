"""A formula in one variable, as a list of NumPy operations."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from .._data.typing import Floats

_Value = TypeVar("_Value")


class Step(NamedTuple):
    """One operation, on the results of earlier steps.

    ``name`` is "r" for the variable, "constant", "where", or the name of a ufunc in NumPy or
    ``scipy.special``. True and false are the numbers 1 and 0.
    """

    name: str
    operands: tuple[int, ...] = ()
    constant: float = 0.0


def operation(name: str) -> Any:
    """The function of this name, or None."""
    return vars(np).get(name) or getattr(special, name, None)


class Expression(NamedTuple):
    """The last step is the result. Equal formulas are equal, so results can be filed under one."""

    steps: tuple[Step, ...]

    def fold(self, apply: Callable[[Step, list[_Value]], _Value]) -> _Value:
        """The result in any arithmetic: ``apply`` gets each step, with its operands' values."""
        return self._each(apply)[-1]

    def values(self, r: Floats) -> list[Any]:
        """Every step's value in float64. One that does not depend on r may be a number."""

        def apply(step: Step, operands: list[Any]) -> Any:
            if not operands:
                return r if step.name == "r" else step.constant
            return evaluate(step.name, *operands)

        with np.errstate(all="ignore"):
            return self._each(apply)

    def __call__(self, r: Floats) -> Floats:
        return np.broadcast_to(self.values(r)[-1], r.shape)

    def _each(self, apply: Callable[[Step, list[_Value]], _Value]) -> list[_Value]:
        values: list[_Value] = []
        for step in self.steps:
            values.append(apply(step, [values[place] for place in step.operands]))
        return values


def evaluate(name: str, *operands: Any) -> Floats:
    """One operation in float64."""
    return np.asarray(operation(name)(*operands), dtype=np.float64)


def times(factor: Any, slope: Any) -> Any:
    """A term of the chain rule. A factor of 0 makes it 0, even beside an infinity."""
    product = factor * slope
    if np.isnan(np.sum(product)):
        return np.where((factor == 0) | (slope == 0), 0.0, product)
    return product


class Builder:
    """Collects steps, each once. A value is known by its place among them."""

    def __init__(self) -> None:
        self.places: dict[Step, int] = {Step("r"): 0}

    def add(self, name: str, *operands: int, constant: float = 0.0) -> int:
        return self.places.setdefault(Step(name, operands, constant), len(self.places))

    def number(self, value: float) -> int:
        return self.add("constant", constant=float(value))

    def include(self, expression: Expression, r: int) -> int:
        """Add an expression's steps, with the value at ``r`` as its variable."""
        return expression.fold(
            lambda step, at: r if step.name == "r" else self.add(step[0], *at, constant=step[2])
        )

    def expression(self, result: int) -> Expression:
        """The steps that the result needs, numbered anew."""
        steps, needed = list(self.places), {result}
        for place in range(result, -1, -1):
            needed.update(steps[place].operands if place in needed else ())
        numbers = {place: number for number, place in enumerate(sorted(needed))}
        if len(numbers) == len(steps):
            return Expression(tuple(steps))
        kept = (steps[place] for place in numbers)
        return Expression(
            tuple(step._replace(operands=tuple(numbers[i] for i in step.operands)) for step in kept)
        )
