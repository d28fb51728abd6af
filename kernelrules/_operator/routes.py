"""The ways in which the engine can get a kernel's values, each with the bounds that it offers."""

from functools import cached_property
from typing import NoReturn

import numpy as np

from .._data.typing import Floats, Indices, Mask, Matrix
from .._engine.gram.readers import Power
from .._engine.tiles.profile import BuiltIn, Callback, Compiled, InNumPy, Profile
from .._engine.tiles.tabulated import Tabulated
from .._formulas.table import ProfileTable, tabulate
from .._formulas.tracing import Untraceable
from ..kernels._base import Pairing
from ..kernels._compiled import addresses
from ..kernels._program import RADII, Program
from .rounding import Bounds, StatedBounds
from .table_bounds import TableBounds, bounds_of

#: Votes below this, from a profile that is not relative, may have lost digits to underflow.
_UNDERFLOW = 1e-200


class Route:
    """How the values of a program's ``inner`` are computed."""

    #: The name of the engine's hand-written formula, if it is one.
    formula: str | None = None
    #: What an inexact distance can do to the values.
    bounds: Bounds | None = None
    has_float32 = False
    #: A slower route, for the votes that this one cannot count.
    fallback: "Route | None" = None
    #: For a user who asks which way the kernel ran.
    description = "is called in Python, on blocks of rows"

    def __init__(self, program: Program) -> None:
        self.program = program

    def profile(self, float32: bool, rows: Matrix, queries: Matrix, widths: Floats) -> Profile:
        """For tiles of one precision, between these rows and queries."""
        raise NotImplementedError

    @property
    def last(self) -> "Route":
        """The slowest route, which loses nothing that the kernel itself does not."""
        return self.fallback.last if self.fallback else self

    def yields(self, distance_error: float, bounded: bool) -> bool:
        """Whether a count should go to the ``fallback`` from the start."""
        return not bounded

    def loses(self, bounded: bool) -> bool:
        """Whether small votes can be wrong without an error bound that says so."""
        return self.fallback is not None

    def are_lost(self, votes: Floats, total_weight: float, share: float) -> Mask:
        """Which votes those are, if they may err by this share."""
        return votes < _UNDERFLOW


class HandWritten(Route):
    has_float32 = True
    description = "runs from its hand-written formula"

    def __init__(self, program: Program, formula: str) -> None:
        super().__init__(program)
        self.formula, self._profile = formula, BuiltIn(formula)
        if formula not in ("uniform", "nearest"):  # whose one jump is repaired
            self.bounds = StatedBounds(program.facts, self._profile.relative)

    def profile(self, *_: object) -> Profile:
        return self._profile


class _OfDots(Route):
    description = "runs on tiles of dot products"

    def profile(self, *_: object) -> Profile:
        power, inner = self.program.power, self.program.inner
        return Power(*power[1:], power[0]) if power else Callback(lambda t, *_: inner._of_dots(t))


class _OfMeasure(Route):
    description = "runs on tiles of its own distance"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.bounds = None if program.facts.finish else StatedBounds(program.facts, True)

    def profile(self, *_: object) -> Profile:
        """A finished tile holds the values already."""
        return Power(1, 0, 1) if self.program.facts.finish else BuiltIn("gaussian")


class _Window(Route):
    description = "is called in Python, on tiles of offsets, since it is a window"

    def profile(self, float32: bool, rows: Matrix, queries: Matrix, widths: Floats) -> Profile:
        def window(r2: Floats, factor: float, taken: Indices, asked: Indices) -> Floats:
            scaled = widths / np.sqrt(factor)
            values: Floats = self.program.inner._evaluate(queries[asked], rows[taken], scaled).T
            return np.where(r2 < np.inf, values, 0)

        return Callback(window)


class _Plugin(Route):
    """A radial kernel's own code, with what it declares, or what its ``table`` shows."""

    def __init__(
        self, program: Program, why: str, table: ProfileTable | None, may_compile: bool = True
    ) -> None:
        super().__init__(program)
        self._inner, self._why, self._table = program.inner, why, table
        self._has_logs = self._inner.log_profile is not None
        self.compiled = self._inner._compiled() if may_compile else None
        if self.compiled is not None and self._has_logs:
            self.fallback = _Plugin(program, why, table, may_compile=False)

    @property
    def description(self) -> str:  # type: ignore[override]
        way = "is called in NumPy" if self.compiled is None else "runs from its compiled profile"
        return f"{way}, and not from a table, since {self._why}"

    def profile(self, *_: object) -> Profile:
        edge, logs = self._inner._support() ** 2, self._has_logs and self.compiled is None
        # The table knows nothing of a tail past its underflow, which a logarithm goes on to show.
        if self._table is None or logs:
            envelope = self._envelope
        else:
            edge, envelope = min(edge, self._table.edge), self._table.envelope
        if self.compiled is None:
            return InNumPy(self._call, self._fail, edge, logs, envelope)
        return Compiled(self.compiled, addresses(self.compiled), self._fail, edge, envelope)

    @cached_property
    def _envelope(self) -> tuple[Floats, Floats] | None:
        """Squared radii, and -log of the most that a decreasing profile can be beyond each."""
        if not self._inner.decreasing:
            return None
        logs = self.program.sample("log_profile" if self._has_logs else "profile")
        if not self._has_logs:
            if (logs < 0).any():  # A profile that falls below zero grows in size from there on.
                return None
            with np.errstate(divide="ignore"):
                logs = np.log(logs)
        # A NaN far out, from inf * 0, is covered by the last value before it.
        return RADII**2, np.maximum.accumulate(np.where(np.isnan(logs), -np.inf, -logs))

    def _call(self, method: str, r: Floats) -> Floats:
        values: Floats = self._inner._call(method, r, shape=r.shape, finite=False)
        return values

    def _fail(self, reason: str) -> NoReturn:
        raise self._inner._failure(f"{reason}.")


class _Tabulated(Route):
    """A traced profile's table. The profile itself settles whatever that leaves in doubt."""

    description = "runs from a table of its traced formula"
    bounds: TableBounds
    fallback: _Plugin

    def __init__(self, program: Program, table: ProfileTable) -> None:
        super().__init__(program)
        self._table, self.bounds, self.has_float32 = table, bounds_of(table), table.has_float32
        self.fallback = _Plugin(program, "", table)

    def profile(self, float32: bool, *_: object) -> Profile:
        return Tabulated(self._table, float32, self._in_holes)

    def _in_holes(self, r: Floats) -> Floats:
        inner = self.program.inner
        if inner.log_profile is None:
            return inner._call("profile", r, shape=r.shape)
        return np.exp(inner._call("log_profile", r, shape=r.shape))

    def yields(self, distance_error: float, bounded: bool) -> bool:
        return distance_error == 0 or self.bounds.is_signed

    def loses(self, bounded: bool) -> bool:
        return not bounded and self.bounds.has_tail

    def are_lost(self, votes: Floats, total_weight: float, share: float) -> Mask:
        return self.bounds.of_table(votes, total_weight) > share / 10 * votes


def choose_route(program: Program, tabulated: bool = True) -> Route:
    """The quickest route. A pairwise kernel's has no profile: it is called on blocks of rows."""
    if program.pairing is not Pairing.DISTANCE:
        routes = {Pairing.OFFSET: _Window, Pairing.DOT: _OfDots, Pairing.MEASURE: _OfMeasure}
        return routes.get(program.pairing, Route)(program)
    if program.facts.formula:
        return HandWritten(program, program.facts.formula)
    if not tabulated:
        return _Plugin(program, "its own values were asked for", None)
    try:
        table = tabulate(program.expression())
    except Untraceable as reason:
        return _Plugin(program, str(reason), None)
    if not table.is_dense:
        return _Plugin(program, "it has too many breaks, or too few sound digits", table)
    return _Tabulated(program, table)
