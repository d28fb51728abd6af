"""A kernel bound to rows: the one way from a model to the tiles."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.memory_guard import check_fits_in_memory
from .._data.typing import Floats, Indices, Matrix
from .._engine.gram.matrix import Gram
from .._engine.pruning.index import Index
from .._engine.tiles.layout import Layout, check_range
from .._engine.tiles.reduction import Reduction, Store, Sums
from .._engine.tiles.row_view import RowView
from .._engine.tiles.sweep import Sweep
from .._parallel.threads import checkpoint, progress_bar, run_blocks, single_threaded_blas
from ..kernels import Linear
from ..kernels._base import Kernel, Pairing, count_rows
from ..kernels._program import describe
from .gram import called, given, of_distances, of_products
from .reducing import Accuracy, Advance, BoundedSums, Count, Tally
from .routes import HandWritten, Route, choose_route

#: A pairwise kernel is called on about this many rows each way. A call may cost a millisecond,
#: whatever its size. On objects each value is dear instead, and Ctrl-C must wait for a block.
_BLOCK_ROWS, _BLOCK_OBJECTS = 1024, 256


class KernelOperator:
    """The values of any kernel, as it is now, against fixed rows.

    Rows are validated: dense, CSR or, for a pairwise kernel, any sequence of objects. `reduce`
    keeps rows of one of the ``groups`` together. An operator on the same rows, ``like`` this one,
    lends whatever it has prepared for the same widths. With ``nearest``, the nearest rows take the
    kernel's place. Unless ``tabulated``, a plugin's values are its own to the last digit.
    """

    def __init__(
        self,
        kernel: Kernel,
        rows: Any,
        bandwidth: float | Floats = 1.0,
        *,
        groups: NDArray[np.int32] | None = None,
        like: "KernelOperator | None" = None,
        nearest: bool = False,
        tabulated: bool = True,
    ) -> None:
        self.program, self.rows, self.bandwidth = describe(kernel), rows, bandwidth
        self.n_rows, self._groups, self._nearest = count_rows(rows), groups, nearest
        self._tabulated = tabulated
        self.widths: Any = bandwidth * self.program.width
        lends = like is not None and np.array_equal(like.widths, self.widths)
        self._prepared: dict[Any, Any] = like._prepared if like and lends else {}

    @cached_property
    def route(self) -> Route:
        return (
            HandWritten(self.program, "nearest")
            if self._nearest
            else choose_route(self.program, self._tabulated)
        )

    @property
    def serves_all_widths(self) -> bool:
        """Whether a value costs so little, given its distance, that a grid keeps distances."""
        split = self.program.radial_and_linear()
        return (KernelOperator(split[0], ()) if split else self).route.has_float32

    @property
    def description(self) -> str:
        """Which way the kernel runs, and why."""
        parts = [f"{part.program.kernel!r} {part.description}" for part in self._parts]
        return f"runs by its parts: {'; '.join(parts)}" if parts else self.route.description

    @cached_property
    def _parts(self) -> list["KernelOperator"]:
        """Those of a sum or product that is not all of one distance or offset."""
        return [
            KernelOperator(part, self.rows, self.widths, tabulated=self._tabulated)
            for part in self.program.parts()
        ]

    def block(self, X: Any, *, n_threads: int = 1) -> Floats:
        """K(X, rows)."""
        out = np.empty((count_rows(X), self.n_rows))
        if not self.program.is_window:
            self._call(X, lambda i, j, values: out.__setitem__((i, j), values), n_threads, None)
        elif out.size:
            self._sweep(X, Store(out), n_threads, None)
            if self.program.height != 1:
                out *= self.program.height
        return out

    def dot(
        self,
        X: Any,
        coefficients: Floats,
        *,
        groups: Indices | None = None,
        n_threads: int = 1,
        progress: str | None = None,
    ) -> Floats:
        """K(X, rows) @ coefficients, in float64.

        With ``groups``, one small integer for each row, there is a product for each group of
        rows, on a second axis. It costs no more than one, if the groups are sorted.
        """
        values = np.ascontiguousarray(coefficients, dtype=np.float64)
        values = values if values.ndim == 2 else values[:, None]
        n_groups = 1 if groups is None else int(groups.max(initial=0)) + 1
        labels = None if groups is None else np.ascontiguousarray(groups, dtype=np.int32)
        sums = np.zeros((count_rows(X), n_groups, values.shape[1]))
        if split := self.program.radial_and_linear():
            radial = KernelOperator(split[0], self.rows, self.bandwidth, tabulated=self._tabulated)
            sums = radial.dot(X, values, groups=groups, n_threads=n_threads, progress=progress)
            sums = sums.reshape(len(sums), n_groups, values.shape[1])
            with single_threaded_blas():
                for group in range(n_groups):
                    members = slice(None) if labels is None else np.flatnonzero(labels == group)
                    sums[:, group] += X @ (self.rows[members].T @ (split[1] * values[members]))
        elif not self.program.is_window:

            def add(asked: slice, taken: slice, block: Floats) -> None:
                for group in [0] if labels is None else np.unique(labels[taken]):
                    members = slice(None) if labels is None else labels[taken] == group
                    sums[asked, group] += block[:, members] @ values[taken][members]

            self._call(X, add, n_threads, progress)
        elif self.n_rows and sums.size:
            reduction = Sums(values * self.program.height, labels, n_groups)
            found = self._sweep(X, reduction, n_threads, progress)
            sums = found.reshape(sums.shape)
        sums = sums if np.ndim(coefficients) == 2 else sums[..., 0]
        return sums[:, 0] if groups is None else sums

    def reduce(
        self,
        X: Matrix,
        tally: Tally,
        accuracy: Accuracy,
        n_threads: int,
        *,
        multiples: Sequence[float] = (1.0,),
        keys: Any = None,
        advance: Advance = None,
    ) -> BoundedSums:
        """A tally's sums of ``inner`` for each query, at ``multiples`` of the bandwidth.

        ``keys`` are numbers for the rows and the queries, equal where a row is to be left out.
        """
        check_range(X, self.widths)
        index = self.index(n_threads)
        return Count(
            self.route, index, X, tally, accuracy, multiples, keys, n_threads, advance
        ).run()

    def relative_block(self, X: Matrix, n_threads: int) -> Floats:
        """K(X, rows), with each query's values in a scale of its own, so that none underflows."""
        check_range(X, self.widths)
        index, out = self.index(n_threads), np.zeros((X.shape[0], self.n_rows))
        route, exact = self.route.last, index.layout.exact
        profile = route.profile(False, exact.view.matrix, X, self.widths)
        index.sweep(exact, X, Store(out), [profile], [1], n_threads, repair_edge=True)
        return index.restore(out)

    def gram(self, cache_size: float, n_threads: int) -> Gram:
        """K(rows, rows) as the dual solver reads it, with ``cache_size`` megabytes of cache."""
        program, X = self.program, self.rows
        if program.pairing is Pairing.DISTANCE:
            return of_distances(self.route, self._layout(False), cache_size, n_threads)
        if program.pairing is Pairing.DOT:
            return of_products(self.route, X, cache_size, n_threads)
        if split := program.radial_and_linear():
            gram = KernelOperator(split[0], X, self.bandwidth).gram(cache_size, n_threads)
            gram.term = KernelOperator(split[1] * Linear(), X).gram(0, n_threads)
            return gram
        if program.is_window or 8 * self.n_rows**2 > cache_size * 2**20:
            return called(lambda i, j: self._values(X[i], X[j]), X, cache_size)
        return given(self._symmetric(n_threads), cache_size, made=True)

    def index(self, n_threads: int) -> Index:
        """The rows in the order in which `reduce` takes them."""
        if "index" not in self._prepared:
            self._prepared["index"] = Index(self.rows, self.widths, self._groups, n_threads)
        return self._prepared["index"]

    def _layout(self, as_sparse: bool) -> Layout:
        if as_sparse not in self._prepared:
            layout = Layout(sparse.csr_array(self.rows) if as_sparse else self.rows, self.widths)
            check_range(self.rows, layout.bandwidth)
            self._prepared[as_sparse] = layout
        return self._prepared[as_sparse]

    def _sweep(self, X: Matrix, into: Reduction, n_threads: int, progress: str | None) -> Floats:
        either_sparse = sparse.issparse(X) or sparse.issparse(self.rows)
        X = sparse.csr_array(X) if either_sparse else X
        layout = self._layout(either_sparse)
        check_range(X, layout.bandwidth)
        source = layout.source(False, n_threads)
        profile = self.route.profile(False, layout.view.matrix, X, layout.bandwidth)
        sweep = Sweep(
            source, RowView(X), into, [profile], repair_edge=True, repair_close=not source.exact
        )
        with progress_bar(progress, X.shape[0], unit="row") as bar:
            return sweep.run(None, n_threads, bar.update if progress else None).sums

    def _call(
        self, X: Any, take: Callable[..., None], n_threads: int, progress: str | None
    ) -> None:
        """Give ``take`` each block of a pairwise kernel: its queries, its rows and its values."""

        queries = self._blocks(X)

        def work(block: int) -> None:
            for taken in self._blocks(self.rows):
                checkpoint()
                take(queries[block], taken, self._values(X[queries[block]], self.rows[taken]))

        with single_threaded_blas():
            run_blocks(work, len(queries), n_threads, progress)

    def _symmetric(self, n_threads: int) -> Floats:
        """K(rows, rows), from the blocks on and above its diagonal."""
        check_fits_in_memory("The Gram matrix", 8 * self.n_rows**2, "Lower cache_size.")
        out = np.empty((self.n_rows, self.n_rows))
        pairs = list(combinations_with_replacement(self._blocks(self.rows), 2))

        def work(block: int) -> None:
            i, j = pairs[block]
            values = self._values(self.rows[i], self.rows[j])
            out[j, i] = values.T
            out[i, j] = values

        with single_threaded_blas():
            run_blocks(work, len(pairs), n_threads)
        return out

    @staticmethod
    def _blocks(X: Any) -> list[slice]:
        """An even number of equal ones, if there are several, so that threads end together."""
        n, size = count_rows(X), _BLOCK_ROWS if getattr(X, "ndim", 1) == 2 else _BLOCK_OBJECTS
        count = 2 * -(-n // (2 * size)) if n > size // 2 else min(n, 1)
        return [slice(n * block // count, n * (block + 1) // count) for block in range(count)]

    def _values(self, X: Any, Y: Any) -> Floats:
        """One block. The radial parts of a sum or product come from the engine."""
        program = self.program
        if program.pairing is Pairing.DISTANCE:
            bound = KernelOperator(program.kernel, Y, self.bandwidth)
            bound.route = self.route
            return bound.block(X)
        if not self._parts:
            return program.kernel._evaluate(X, Y, self.bandwidth)
        with np.errstate(all="ignore"):
            values = program.inner._join(*(part._values(X, Y) for part in self._parts))
            return program.kernel._require_finite("it", program.height * values)


def announce(estimator: Any, kernel: Kernel) -> None:
    """If the estimator is verbose, say which way its kernel runs, where the progress bars go."""
    if estimator.verbose:
        way = KernelOperator(kernel, ()).description
        print(f"{type(estimator).__name__}: the kernel {kernel._label()} {way}.", file=sys.stderr)
