"""Reductions: what is done with a tile of kernel values while it is in the cache.

`sums` is n_sums x WIDTH. A reduction holds no state of a thread's, so all threads share one.
"""

import numpy as np

from libc.stdint cimport int32_t, uintptr_t

from kernelrules._engine.tiles.profile cimport Tile
from kernelrules._engine.tiles.packed_rows cimport Panel, current_stages, get
from kernelrules._engine.simd.stages cimport WIDTH, Stages

cdef enum:
    MOMENT_ROWS = 8  # rows whose products are added in registers


cdef class Reduction:
    cdef void begin(self, Panel panel, double* scratch) noexcept nogil:
        """Get ready for a new panel."""

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        """Take in `kernel`, the values for a tile, in the source's precision."""

    cdef void rescale(self, Panel panel, const double* factors, double* sums) noexcept nogil:
        """Multiply all that each lane has so far by its factor."""
        cdef Py_ssize_t i, lane
        for i in range(self.n_sums):
            for lane in range(WIDTH):
                sums[i * WIDTH + lane] *= factors[lane]

    cdef double total(self, const double* sums) noexcept nogil:
        """The votes of the lane that `sums` points to."""
        return sums[0]


cdef class Sums(Reduction):
    """sums[group, column] = sum of K * values[row, column] over the rows of each group.

    `values` has the source's precision. Where tiles are skipped, its first column must be the
    rows' weights.
    """

    cdef object values
    cdef const void* first
    cdef const int32_t[::1] groups
    cdef Py_ssize_t n_columns

    def __init__(self, values, groups=None, Py_ssize_t n_groups=1):
        self.values, self.groups = np.ascontiguousarray(values), groups
        self.first = <void*> <uintptr_t> self.values.ctypes.data
        self.n_columns = self.cost = values.shape[1]
        self.n_sums = n_groups * self.n_columns

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        cdef const int32_t* groups = NULL
        if self.groups is not None:
            groups = &self.groups[0]
        tile.stages.add_columns(
            kernel, tile.rows, tile.n, groups, self.first, self.n_columns, tile.n_queries, sums
        )

    cdef double total(self, const double* sums) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t group
        for group in range(self.n_sums // self.n_columns):
            total += sums[group * self.n_columns * WIDTH]
        return total


cdef class CompensatedSums(Sums):
    """`Sums` of one float64 column, whose error does not grow with the rows (Kahan's method).

    The groups' sums are followed by as many more, which hold what each has gained by rounding.
    """

    def __init__(self, values, groups, Py_ssize_t n_groups):
        super().__init__(values, groups, 2 * n_groups)

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        cdef double* totals
        cdef double* gains
        cdef double weight, vote, total
        cdef Py_ssize_t j, lane
        for j in range(tile.n):
            weight = (<const double*> self.first)[tile.rows[j]]
            totals = sums + self.groups[tile.rows[j]] * WIDTH
            gains = totals + self.n_sums // 2 * WIDTH
            for lane in range(WIDTH):
                vote = weight * (<const double*> kernel)[j * WIDTH + lane] - gains[lane]
                total = totals[lane] + vote
                gains[lane] = (total - totals[lane]) - vote
                totals[lane] = total


cdef class Store(Reduction):
    """out[query, row] = K, from float64 tiles."""

    cdef double[:, ::1] out

    def __init__(self, out):
        self.out, self.cost = out, 4

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t j, lane
        cdef double* line
        for lane in range(panel.count):
            line = &self.out[panel.ids[lane], 0]
            for j in range(tile.n):
                line[tile.rows[j]] = (<const double*> kernel)[j * WIDTH + lane]

    cdef void rescale(self, Panel panel, const double* factors, double* sums) noexcept nogil:
        cdef Py_ssize_t j, lane
        for lane in range(panel.count):
            for j in range(self.out.shape[1] if factors[lane] != 1 else 0):
                self.out[panel.ids[lane], j] *= factors[lane]

    cdef double total(self, const double* sums) noexcept nogil:
        return 0


cdef class OverOffsets(Reduction):
    """A reduction that needs u = (x - q) / h itself, in float64 whatever the source.

    Its scratch starts with the queries, d x WIDTH, and room for one row.
    """

    cdef const Stages* stages
    cdef const double[:, ::1] values
    cdef Py_ssize_t d, own_scratch

    def __init__(self, values, Py_ssize_t d):
        self.stages, self.values, self.d = current_stages(False), values, d
        self.own_scratch = (d + d // WIDTH + 1) * WIDTH

    cdef void begin(self, Panel panel, double* scratch) noexcept nogil:
        cdef const double* query
        cdef Py_ssize_t k, lane
        for lane in range(WIDTH):
            query = panel.queries.row(panel.ids[lane], scratch + self.d * WIDTH)
            for k in range(self.d):
                scratch[k * WIDTH + lane] = query[k]


cdef class Moments(OverOffsets):
    """The weighted sums of a local linear fit. `values` holds each row's weight, then targets.

    With z = (1, u, y), they are the sums of w K z[a] z[b] for a <= d and b >= a.
    """

    cdef Py_ssize_t n_terms

    def __init__(self, values, Py_ssize_t d):
        super().__init__(values, d)
        self.n_terms = d + values.shape[1]
        self.n_sums = self.cost = (d + 1) * self.n_terms - d * (d + 1) // 2
        self.n_scratch = self.own_scratch + MOMENT_ROWS * (1 + self.n_terms) * WIDTH

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        cdef double* weights = scratch + self.own_scratch
        cdef double* terms = weights + MOMENT_ROWS * WIDTH
        cdef double* z
        cdef const double* x
        cdef Py_ssize_t j, k, lane, row, held = 0, d = self.d
        cdef double value, scale
        cdef bint float32 = panel.source.float32, reached
        for j in range(tile.n):
            row, z = tile.rows[j], terms + held * self.n_terms * WIDTH
            value, reached = self.values[row, 0], False
            for lane in range(WIDTH):
                weights[held * WIDTH + lane] = value * get(kernel, j * WIDTH + lane, float32)
                reached |= weights[held * WIDTH + lane] != 0
                z[lane] = 1
            if reached:
                x = panel.source.view.row(row, scratch + d * WIDTH)
                for k in range(d):
                    value, scale = x[k], panel.source.scales[k]
                    for lane in range(WIDTH):
                        z[(1 + k) * WIDTH + lane] = (value - scratch[k * WIDTH + lane]) * scale
                for k in range(1, self.values.shape[1]):
                    value = self.values[row, k]
                    for lane in range(WIDTH):
                        z[(d + k) * WIDTH + lane] = value
                held += 1
            if held == MOMENT_ROWS or (held and j == tile.n - 1):
                self.stages.add_outer(weights, terms, held, d + 1, self.n_terms, sums)
                held = 0


cdef class WidthGradient(OverOffsets):
    """The votes, and then for each feature the sum of g K u^2.

    g is the derivative of a loss by K: `loss_gradient[query]`, its derivatives by the query's
    `Sums`, times the row's `values`. For a Gaussian, twice this is the derivative by log h.
    """

    cdef const int32_t[::1] groups
    cdef const double[:, ::1] loss_gradient
    cdef const double[::1] origin

    def __init__(self, values, groups, loss_gradient, Py_ssize_t d):
        super().__init__(values, d)
        self.groups, self.loss_gradient = groups, loss_gradient
        self.n_sums, self.cost = 1 + d, 2 * d
        self.n_scratch = self.own_scratch + (1 + loss_gradient.shape[1]) * WIDTH
        self.origin = np.zeros(d)

    cdef void begin(self, Panel panel, double* scratch) noexcept nogil:
        cdef double* gradients = scratch + self.own_scratch + WIDTH
        cdef Py_ssize_t i, lane
        OverOffsets.begin(self, panel, scratch)
        for i in range(self.loss_gradient.shape[1]):
            for lane in range(WIDTH):
                gradients[i * WIDTH + lane] = self.loss_gradient[panel.ids[lane], i]

    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil:
        cdef double* weights = scratch + self.own_scratch
        cdef const double* loss_gradient
        cdef Py_ssize_t j, column, lane, row, n_columns = self.values.shape[1]
        cdef double value
        cdef double total[WIDTH]
        cdef bint float32 = panel.source.float32
        for lane in range(WIDTH):
            total[lane] = 0
        for j in range(tile.n):
            row, loss_gradient = tile.rows[j], weights + WIDTH
            if self.groups is not None:
                loss_gradient += self.groups[row] * n_columns * WIDTH
            value = self.values[row, 0]
            for lane in range(WIDTH):
                sums[lane] += value * get(kernel, j * WIDTH + lane, float32)
                weights[lane] = value * loss_gradient[lane]
            for column in range(1, n_columns):
                value = self.values[row, column]
                for lane in range(WIDTH):
                    weights[lane] += value * loss_gradient[column * WIDTH + lane]
            for lane in range(WIDTH):
                weights[lane] *= get(kernel, j * WIDTH + lane, float32)
                total[lane] += weights[lane]
            if panel.source.view.is_sparse:
                self.add_stored(panel, row, weights, scratch, sums + WIDTH)
            else:
                self.add_row(panel, &panel.source.view.dense[row, 0], weights, scratch, sums)
        if panel.source.view.is_sparse:
            self.add_row(panel, &self.origin[0], total, scratch, sums)

    cdef inline void add_row(
        self, Panel panel, const double* x, const double* weights, const double* queries,
        double* sums,
    ) noexcept nogil:
        self.stages.add_squares(weights, queries, x, &panel.source.scales[0], self.d, sums + WIDTH)

    cdef void add_stored(
        self, Panel panel, Py_ssize_t row, const double* weights, const double* queries,
        double* sums,
    ) noexcept nogil:
        """What a sparse row adds beyond a row of zeros: (x - q)^2 - q^2 = x (x - 2q)."""
        cdef Py_ssize_t i, k, lane
        cdef double x, scale
        for i in range(panel.source.view.starts[row], panel.source.view.starts[row + 1]):
            k = panel.source.view.features[i]
            scale = panel.source.scales[k]
            x = panel.source.view.values[i] * scale
            for lane in range(WIDTH):
                sums[k * WIDTH + lane] += (
                    weights[lane] * x * (x - 2 * scale * queries[k * WIDTH + lane])
                )
