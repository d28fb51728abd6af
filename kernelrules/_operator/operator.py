"""A kernel bound to rows: the one way from a model to the tiles."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.memory_guard import check_fits_in_memory
from .._data.sparsity import take_columns, take_rows
from .._data.typing import Floats, Indices, Matrix
from .._engine.gram.matrix import Gram
from .._engine.pruning.index import Index
from .._engine.tiles.packed_rows import PackedRows
from .._engine.tiles.reduction import Reduction, Store, Sums
from .._engine.tiles.row_view import RowView
from .._engine.tiles.sweep import Sweep
from .._parallel.threads import checkpoint, progress_bar, run_blocks, single_threaded_blas
from ..kernels import Linear
from ..kernels._base import Kernel, Pairing, count_rows
from ..kernels._program import describe
from .gram import called, given, of_distances, of_products
from .metrics import METRICS, Metric
from .prepared import PreparedRows
from .reducing import Accuracy, Advance, BoundedSums, Count, Tally
from .rough import RoughSums, has_rough_sums, rough_sums
from .routes import HandWritten, Route, choose_route

#: A pairwise kernel is called on about this many rows each way. A call may cost a millisecond,
#: whatever its size. On objects each value is dear instead, and Ctrl-C must wait for a block.
_BLOCK_ROWS, _BLOCK_OBJECTS = 1024, 256
#: Tiles of sparse dot products pay from this share of stored values, and from this many products.
_LEAST_FILLED, _LEAST_PRODUCTS = 0.02, 1e6
#: Stands for gamma = 0, whose width would be infinite.
LEAST_GAMMA = 1e-300


class KernelOperator:
    """The values of any kernel, as it is now, against fixed rows.

    Rows are validated: dense, CSR or, for a pairwise kernel, any sequence of objects. `reduce`
    keeps rows of one of the ``groups`` together. An operator on the same rows, ``like`` this one,
    lends whatever it has prepared for the same widths. With ``nearest``, the nearest rows take the
    kernel's place, by its columns and its proportions. Unless ``tabulated``, a plugin's values
    are its own to the last digit. Hashed rows lose their empty columns, unless a sum for each
    feature needs ``all_columns``.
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
        metric: str = "euclidean",
        all_columns: bool = False,
    ) -> None:
        self.program, self.rows, self.bandwidth = describe(kernel), rows, bandwidth
        self.n_rows, self._nearest, self._tabulated = count_rows(rows), nearest, tabulated
        program, distance = self.program, METRICS[metric]
        if isinstance(bandwidth, np.ndarray) and bandwidth.strides == (0,):
            bandwidth = float(bandwidth[0])  # One width, broadcast over however many columns.
        self.widths: Any = bandwidth * (1.0 if nearest else program.width)
        if program.is_stretched and self.n_rows:
            self.widths = self.widths * program.stretch(rows.shape[1])
        if program.pairing is Pairing.MEASURE:
            distance = Metric("similarity", program.facts.measure, program.facts.finish)
            self.widths = 1 / max(getattr(program.inner, "gamma", 1), LEAST_GAMMA)
        # A window may tell the offsets of two empty columns apart, but a distance cannot.
        by_distance = program.pairing in (Pairing.DISTANCE, Pairing.MEASURE)
        may_narrow = by_distance and not all_columns and getattr(rows, "format", None) == "csr"
        if like is not None and like.prepared.serves(distance, self.widths, may_narrow):
            self.prepared: PreparedRows = like.prepared
        else:
            self.prepared = PreparedRows(rows, distance, self.widths, groups, may_narrow)

    @cached_property
    def route(self) -> Route:
        return (
            HandWritten(self.program, "nearest")
            if self._nearest
            else choose_route(self.program, self._tabulated)
        )

    @property
    def _has_tiles(self) -> bool:
        """Whether one sweep of the engine gives the values."""
        program = self.program
        return program.pairing is Pairing.MEASURE or (program.is_window and not self._parts)

    @property
    def serves_all_widths(self) -> bool:
        """Whether a value costs so little, given its distance, that a grid keeps distances."""
        return (split[0] if (split := self._radial_and_linear) else self).route.has_float32

    @cached_property
    def _radial_and_linear(self) -> "tuple[KernelOperator, float] | None":
        """The radial part on these rows and c, if the kernel is ``radial + c * Linear()``."""
        if not (split := self.program.radial_and_linear()):
            return None
        like = self.prepared.radial_part
        radial = KernelOperator(
            split[0], self.rows, self.bandwidth, like=like, tabulated=self._tabulated
        )
        self.prepared.radial_part = radial
        return radial, split[1]

    @property
    def description(self) -> str:
        """Which way the kernel runs, and why."""
        parts = [f"{part.program.kernel!r} {part.description}" for part in self._parts]
        return f"runs by its parts: {'; '.join(parts)}" if parts else self.route.description

    @cached_property
    def _parts(self) -> list["KernelOperator"]:
        """For their routes. They are bound to rows one block at a time."""
        return [
            KernelOperator(part, (), tabulated=self._tabulated) for part in self.program.parts()
        ]

    def block(self, X: Any, *, n_threads: int = 1) -> Floats:
        """K(X, rows)."""
        out = np.empty((count_rows(X), self.n_rows))
        if not self._has_tiles:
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
        n_groups = 1 if groups is None or not len(groups) else int(groups[groups.argmax()]) + 1
        labels = None if groups is None else np.ascontiguousarray(groups, dtype=np.int32)
        shape = count_rows(X), n_groups, values.shape[1]
        is_power = self.program.power and type(X) is type(self.rows) is np.ndarray
        if (self._has_tiles or is_power) and self.n_rows and all(shape):
            sums = self._sweep(X, Sums(values, labels, n_groups), n_threads, progress)
            sums = sums.reshape(shape)
            if self.program.height != 1:
                sums *= self.program.height
            if is_power:
                self.program.kernel._require_finite("it", sums)
        elif split := self._radial_and_linear:
            sums = split[0].dot(X, values, groups=groups, n_threads=n_threads, progress=progress)
            sums = sums.reshape(shape)
            with single_threaded_blas():
                for group, run in _runs(labels):
                    sums[:, group] += X @ (self.rows[run].T @ (split[1] * values[run]))
        else:
            sums = np.zeros(shape)

            def add(asked: slice, taken: slice, block: Floats) -> None:
                for group, run in _runs(None if labels is None else labels[taken]):
                    sums[asked, group] += block[:, run] @ values[taken][run]

            self._call(X, add, n_threads, progress)
        sums = sums if np.ndim(coefficients) == 2 else sums[..., 0]
        return sums[:, 0] if groups is None else sums

    def rough_dot(
        self, X: Matrix, coefficients: Floats, groups: Indices, n_groups: int, n_threads: int
    ) -> RoughSums | None:
        """`dot` in float32 with an error bound, if the kernel and the queries allow it."""
        if self.program.pairing is not Pairing.DISTANCE or not has_rough_sums(self.route):
            return None
        (layout, X), labels = self.prepared.layout(X), groups.astype(np.int32)
        return rough_sums(self.route, layout, X, coefficients, labels, n_groups, n_threads)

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
        index, X = self.prepared.index(X, n_threads)
        return Count(
            self.route, index, X, tally, accuracy, multiples, keys, n_threads, advance
        ).run()

    def relative_block(self, X: Matrix, n_threads: int) -> Floats:
        """K(X, rows), with each query's values in a scale of its own, so that none underflows."""
        (index, X), out = self.prepared.index(X, n_threads), np.zeros((X.shape[0], self.n_rows))
        route, exact = self.route.last, index.layout.exact
        profile = route.profile(False, exact.view.matrix, X, index.bandwidth)
        index.sweep(exact, X, Store(out), [profile], [1], n_threads, repair_edge=True)
        return index.restore(out)

    def gram(self, cache_size: float, n_threads: int) -> Gram:
        """K(rows, rows) as the dual solver reads it, with ``cache_size`` megabytes of cache."""
        program, X = self.program, self.rows
        if program.pairing in (Pairing.DISTANCE, Pairing.MEASURE):
            return of_distances(self.route, self.prepared.layout()[0], cache_size, n_threads)
        if program.pairing is Pairing.DOT:
            return of_products(self.route, X, cache_size, n_threads)
        if split := self._radial_and_linear:
            gram = split[0].gram(cache_size, n_threads)
            gram.term = KernelOperator(split[1] * Linear(), X).gram(0, n_threads)
            return gram
        if self._has_tiles or 8 * self.n_rows**2 > cache_size * 2**20:
            return called(lambda i, j: self._values(X[i], X[j]), X, cache_size)
        return given(self._symmetric(n_threads), cache_size, made=True)

    def index(self, n_threads: int) -> Index:
        """The rows in the order in which `reduce` takes them."""
        return self.prepared.index(None, n_threads)[0]

    def _sweep(self, X: Matrix, into: Reduction, n_threads: int, progress: str | None) -> Floats:
        if self.program.pairing is Pairing.DOT:
            source, repairs = self.prepared.for_dot_products, False
            profile = self.route.profile(False, self.rows, X, np.ones(1))
        else:
            layout, X = self.prepared.layout(X)
            source = layout.source(False, n_threads)
            profile = self.route.profile(False, layout.view.matrix, X, layout.bandwidth)
            repairs = not (source.exact or layout.distance.is_similarity)
        sweep = Sweep(source, RowView(X), into, [profile], repair_edge=True, repair_close=repairs)
        if progress is None:
            return sweep.run(None, n_threads).sums
        with progress_bar(progress, X.shape[0], unit="row") as bar:
            return sweep.run(None, n_threads, bar.update).sums

    def _call(
        self, X: Any, take: Callable[..., None], n_threads: int, progress: str | None
    ) -> None:
        """Give ``take`` each block of a pairwise kernel: its queries, its rows and its values."""

        queries = self._blocks(X)
        rows = self._blocks(self.rows, count_rows(X))

        def work(block: int) -> None:
            asked = take_rows(X, queries[block])
            for taken in rows:
                checkpoint()
                take(queries[block], taken, self._values(asked, take_rows(self.rows, taken)))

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
    def _blocks(X: Any, n_others: float = np.inf) -> list[slice]:
        """An even number of equal ones, if there are several, so that threads end together.

        Against few others they are longer, and hold as many pairs.
        """
        n, size = count_rows(X), _BLOCK_ROWS if getattr(X, "ndim", 1) == 2 else _BLOCK_OBJECTS
        size *= max(1, int(size / 2 / max(n_others, 1)))
        count = 2 * -(-n // (2 * size)) if n > size // 2 else min(n, 1)
        return [slice(n * block // count, n * (block + 1) // count) for block in range(count)]

    def _values(self, X: Any, Y: Any, bandwidth: Any = None) -> Floats:
        """One block. The parts of a composite that the engine can run come from it."""
        program, bandwidth = self.program, self.bandwidth if bandwidth is None else bandwidth
        if program.pairing in (Pairing.DISTANCE, Pairing.MEASURE):
            if program.is_stretched:  # Unused columns would cost as much as the others.
                widths = bandwidth * program.width * program.stretch(X.shape[1])
                used = np.flatnonzero(widths < np.inf)
                X, Y, bandwidth = take_columns(X, used), take_columns(Y, used), widths[used]
            kernel = program.height * program.inner if program.is_stretched else program.kernel
            bound = KernelOperator(kernel, Y, bandwidth)
            bound.route = self.route
            return bound.block(X)
        if program.power and _suit_tiles(X, Y):
            source = PackedRows(RowView(Y), "sparse products", 1.0, dot=True)
            profile = self.route.profile(False, Y, X, np.ones(1))
            out = np.empty((X.shape[0], Y.shape[0]))
            Sweep(source, RowView(X), Store(out), [profile]).run()
            with np.errstate(all="ignore"):
                out *= program.height
            return program.kernel._require_finite("it", out)
        if not self._parts:
            return program.kernel._evaluate(X, Y, bandwidth)
        handed = program.inner._handed_down(X, Y, bandwidth * program.width)
        with np.errstate(all="ignore"):
            values = program.inner._joined(*(part._values(*handed) for part in self._parts))
            return program.kernel._require_finite("it", program.height * values)


def _suit_tiles(X: Any, Y: Any) -> bool:
    """Whether the engine multiplies these rows sooner than SciPy, which skips the zeros of both."""
    if not (sparse.issparse(X) and sparse.issparse(Y)):
        return False
    n, d = X.shape
    return bool(X.nnz > _LEAST_FILLED * max(n, 32) * d and n * Y.nnz > _LEAST_PRODUCTS)


def _runs(labels: NDArray[np.int32] | None) -> list[tuple[int, slice]]:
    """Each run of one label, and where it lies."""
    if labels is None or not len(labels):
        return [(0, slice(None))]
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]
    return [(labels[start], slice(start, stop)) for start, stop in pairwise(edges)]


def announce(estimator: Any, kernel: Kernel) -> None:
    """If the estimator is verbose, say which way its kernel runs, where the progress bars go."""
    if estimator.verbose:
        way = KernelOperator(kernel, ()).description
        print(f"{type(estimator).__name__}: the kernel {kernel._label()} {way}.", file=sys.stderr)
