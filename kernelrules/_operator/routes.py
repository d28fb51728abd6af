"""The ways in which the engine can get a kernel's values, each with the bounds that it offers."""

from functools import cached_property
from typing import NoReturn

import numpy as np

from .._engine.profile import BuiltIn, Callback, Compiled, InNumPy, Profile
from .._engine.readers import Power
from .._typing import Floats, Indices, Matrix
from ..kernels._base import Pairing
from ..kernels._compiled import addresses
from ..kernels._program import RADII, Program
from .rounding import StatedBounds


class Route:
    """How the values of a program's ``inner`` are computed."""

    #: The name of the engine's hand-written formula, if it is one.
    formula: str | None = None
    #: What an inexact distance can do to the values.
    bounds: StatedBounds | None = None
    has_float32 = False
    #: A slower route, which does not lose the votes that this one does.
    fallback: "Route | None" = None

    def __init__(self, program: Program) -> None:
        self.program = program

    def profile(self, float32: bool, rows: Matrix, queries: Matrix, widths: Floats) -> Profile:
        """For tiles of one precision, between these rows and queries."""
        raise NotImplementedError


class HandWritten(Route):
    has_float32 = True

    def __init__(self, program: Program, formula: str) -> None:
        super().__init__(program)
        self.formula, self._profile = formula, BuiltIn(formula)
        if formula not in ("uniform", "nearest"):  # whose one jump is repaired
            self.bounds = StatedBounds(program.facts, self._profile.relative)

    def profile(self, *_: object) -> Profile:
        return self._profile


class _OfDots(Route):
    def profile(self, *_: object) -> Profile:
        power, inner = self.program.power, self.program.inner
        return Power(*power[1:], power[0]) if power else Callback(lambda t, *_: inner._of_dots(t))


class _Window(Route):
    def profile(self, float32: bool, rows: Matrix, queries: Matrix, widths: Floats) -> Profile:
        def window(r2: Floats, factor: float, taken: Indices, asked: Indices) -> Floats:
            scaled = widths / np.sqrt(factor)
            values: Floats = self.program.inner._evaluate(queries[asked], rows[taken], scaled).T
            return np.where(r2 < np.inf, values, 0)

        return Callback(window)


class _Plugin(Route):
    """A radial kernel's own code, with what it declares."""

    def __init__(self, program: Program, may_compile: bool = True) -> None:
        super().__init__(program)
        inner = self._inner = program.inner
        edge, self._has_logs = inner._support() ** 2, inner._log_profile() is not None
        self._own: Profile = InNumPy(self._call, self._fail, edge, self._has_logs, self._envelope)
        if may_compile and (compiled := inner._compiled()) is not None:
            self.fallback = _Plugin(program, False) if self._has_logs else None
            self._own = Compiled(compiled, addresses(compiled), self._fail, edge, self._envelope)

    def profile(self, *_: object) -> Profile:
        return self._own

    @cached_property
    def _envelope(self) -> tuple[Floats, Floats] | None:
        """Squared radii, and -log of the most that a decreasing profile can be beyond each."""
        if not self._inner.decreasing:
            return None
        logs = self.program.sample("log_profile" if self._has_logs else "profile")
        with np.errstate(divide="ignore"):
            logs = logs if self._has_logs else np.log(abs(logs))
        # A NaN far out, from inf * 0, is covered by the last value before it.
        return RADII**2, np.maximum.accumulate(np.where(np.isnan(logs), -np.inf, -logs))

    def _call(self, method: str, r: Floats) -> Floats:
        values: Floats = self._inner._call(method, r, shape=r.shape, finite=False)
        return values

    def _fail(self, reason: str) -> NoReturn:
        raise self._inner._failure(f"{reason}.")


def choose_route(program: Program) -> Route:
    """The quickest route. A pairwise kernel's has no profile: it is called on blocks of rows."""
    if program.pairing is Pairing.DISTANCE:
        formula = program.facts.formula
        return HandWritten(program, formula) if formula else _Plugin(program)
    return {Pairing.OFFSET: _Window, Pairing.DOT: _OfDots}.get(program.pairing, Route)(program)
