"""The source of tiles: training rows laid out for one method, and panels of queries.

========================  ============================================================
method                    a tile holds
========================  ============================================================
``"exact"``               squared distances from float64 differences of the given rows
``"differences"``         the same from centred, scaled rows
``"products"``            the same as |q|^2 - 2 q.x + |x|^2, by a matrix product
``"sparse products"``     the same over the non-zero values of the centred rows
========================  ============================================================

All but the first lose digits far from the centre. Each query comes with a bound on that loss.

A `Distance` puts another measure in place of the squares, and may finish the totals as another
metric's squared distances. Such dense rows take the exact method, and sparse ones the last.
"""

import numpy as np
from scipy import sparse

from .. import isa
from .distance import EUCLIDEAN
from ..._parallel.threads import run_blocks

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, asin, fabs, sqrt
from libc.stdint cimport int32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from kernelrules._engine.simd.stages cimport (
    ABSOLUTE, ARC, BITS, CHI2, COSINE, DEPTH, JACCARD, LARGEST, OVERLAP, PLAIN, RATIO, SQUARED,
    SQUARES, WIDTH, Measure, Rows, Stages,
)
from kernelrules._engine.tiles.row_view cimport RowView, aligned, sum_of_squares

# Float32 coordinates are cut off here, so that their squares stay finite.
cdef double LARGEST_FLOAT32 = 1e15
# A float64 distance is recomputed when its error bound is more than this share of it.
cdef double CLOSE = 2.0 ** -36
cdef Py_ssize_t VALUES_PER_BLOCK = 1 << 16

MEASURES = {
    "squares": SQUARES, "absolute": ABSOLUTE, "largest": LARGEST, "chi2": CHI2, "bits": BITS
}
FINISHES = {
    None: PLAIN, "squared": SQUARED, "cosine": COSINE, "arc": ARC, "jaccard": JACCARD,
    "ratio": RATIO, "overlap": OVERLAP,
}


cdef const Stages* current_stages(bint float32) except NULL:
    return <const Stages*> PyCapsule_GetPointer(isa.stages(float32), "stages")


cdef void* address(array):
    return <void*> <uintptr_t> array.ctypes.data


cdef double from_origin(Measure measure, const double* x, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    if measure == SQUARES:
        return sum_of_squares(x, n)
    for k in range(n):
        if measure == BITS:
            total += different_bits(x[k], 2.0 ** 52)
        else:
            total = max(total, fabs(x[k])) if measure == LARGEST else total + fabs(x[k])
    return total


cdef inline int different_bits(double a, double b) noexcept nogil:
    cdef uint64_t x, y
    cdef int count = 0
    memcpy(&x, &a, sizeof(x))
    memcpy(&y, &b, sizeof(y))
    x ^= y
    while x:
        x, count = x & (x - 1), count + 1
    return count


cdef class PackedRows:
    """Rows of `view`, as (x - centre) / bandwidth in float32 or float64.

    With `dot`, the two product methods give q.x in place of a distance.
    """

    def __init__(
        self, RowView view, str method, bandwidth, centre=None, *, bint float32=False,
        bint dot=False, n_threads=1, distance=EUCLIDEAN,
    ):
        cdef double unit = 2.0 ** -24 if float32 else 2.0 ** -53
        cdef Py_ssize_t d = view.d, depth = min(d, DEPTH) + d // DEPTH
        self.view, self.method, self.float32 = view, method, float32
        self.exact, self.packs_sparse = method == "exact", method == "sparse products"
        self.stages = current_stages(float32)
        bandwidth = np.full(d, bandwidth, dtype=np.float64)
        self.bandwidth, self.scales = bandwidth, 1 / bandwidth
        self.one_bandwidth = bandwidth.min() == bandwidth.max()
        self.rows.d, self.rows.factor = d, 1
        self.fill = self.stages.differences
        self.rounding = (depth + 32) * unit
        self.rows.measure, self.rows.finish = MEASURES[distance.measure], FINISHES[distance.finish]
        self.width, self.rows.scale = distance.width, 1 / distance.width
        if self.exact:
            self._use_in_place()
            return

        centre = np.zeros((1, d)) if centre is None else np.reshape(centre, (1, d))
        self.centre = RowView(sparse.csr_array(centre) if view.is_sparse else centre)
        size = view.n * d
        self.arrays = {"norms": np.empty(view.n, np.float32 if float32 else np.float64)}
        if self.packs_sparse:
            counts = self._scan(view, n_threads, counts=True)
            self.arrays["starts"] = np.concatenate([[0], np.cumsum(counts)]).astype(np.intp)
            size, depth = counts.sum(), counts.max()
            self.arrays["features"] = np.empty(size, np.int32)
            self.rows.starts = <Py_ssize_t*> address(self.arrays["starts"])
            self.rows.features = <int32_t*> address(self.arrays["features"])
        self.arrays["values"] = np.empty(size, self.arrays["norms"].dtype)
        self.rows.values = address(self.arrays["values"])
        self.rows.norms = address(self.arrays["norms"])
        self._scan(view, n_threads, prepare=True)
        if dot:
            self.rows.norms = NULL

        # Coordinates are rounded by `unit` in float32, and by three times that in float64.
        # Both bounds use |x| <= |q| + r, so they hold whatever outliers the rows have.
        if method == "differences":
            self.by_norm, self.by_square = (3 if float32 else 7) * unit, 40 * unit * unit
        else:
            self.fill = self.stages.sparse_products if self.packs_sparse else self.stages.products
            # The product errs by depth * 2|q||x| <= depth * (2.5 |q|^2 + 2 r2) units, and the
            # coordinates, norms and last two sums by `rest` * (|q| + |x|)^2.
            rest = 6 if float32 else 48
            self.rounding = 2 * (depth + rest) * unit
            self.by_square = (2.5 * depth + 8 * rest) * unit

    def _use_in_place(self):
        cdef double[::1] norms
        cdef double h = self.bandwidth[0]
        cdef Py_ssize_t i
        self.arrays = {}
        if not self.view.is_sparse:
            self.rows.values = &self.view.dense[0, 0]
        if not self.one_bandwidth:
            self.rows.scales = &self.scales[0]
        elif self.rows.measure == SQUARES:
            self.rows.factor = 1 / (h * h)
        else:
            self.arrays["ones"] = np.ones(self.view.d)
            self.rows.scales, self.rows.factor = address(self.arrays["ones"]), 1 / h
        if self.rows.finish >= JACCARD:
            norms = self.arrays["norms"] = np.empty(self.view.n)
            self.rows.norms = &norms[0]
            with nogil:
                for i in range(self.view.n):
                    norms[i] = self.norm(self.view, i)

    cdef double norm(self, RowView X, Py_ssize_t i) noexcept nogil:
        """A row's total from the origin, as it was given."""
        if not X.is_sparse:
            return from_origin(self.rows.measure, &X.dense[i, 0], X.d)
        cdef Py_ssize_t n = X.starts[i + 1] - X.starts[i]
        return from_origin(self.rows.measure, &X.values[X.starts[i]], n) if n else 0

    cdef (double, double) error_bounds(self, double norm) noexcept nogil:
        """(fixed, relative), for a query with this total from the centre."""
        cdef double linear = self.by_norm * sqrt(norm)
        cdef double fixed = linear + self.by_square * norm, relative = linear + self.rounding
        if self.rows.finish == PLAIN:
            return fixed, relative
        # A distance r errs by at most this, so its square by that times 2r <= 1 + r^2. The floor
        # keeps a scale that float32 cannot hold away from it.
        fixed = (fixed + 1e-20 * self.float32) * self.rows.scale
        fixed *= 0.5 if self.rows.finish == COSINE else 2 if self.rows.finish == JACCARD else 1
        return fixed * (1 + fixed), 2.1 * relative + 6 * self.rounding + 1.1 * fixed

    def errors(self, RowView queries, n_threads=1):
        """(fixed, relative): a query's squared distances are within fixed + relative * r2."""
        found = np.zeros(queries.n) if self.exact else self._scan(queries, n_threads)
        cdef const double[::1] norms = found
        cdef double[::1] fixed = np.empty(queries.n), relative = np.empty(queries.n)
        cdef Py_ssize_t i
        for i in range(queries.n):
            fixed[i], relative[i] = self.error_bounds(norms[i])
        return fixed.base, relative.base

    def _scan(self, RowView X, n_threads, bint counts=False, bint prepare=False):
        """Each row's total from the centre or count of non-zeros, or else store the rows."""
        cdef Py_ssize_t room = X.longest + self.centre.longest + 1
        cdef Py_ssize_t step = VALUES_PER_BLOCK // room + 1
        cdef double[::1] found = np.empty(X.n)

        def scan(Py_ssize_t block):
            cdef double[::1] buffer = np.empty(room)
            cdef int32_t[::1] features = np.empty(room, np.int32)
            cdef Py_ssize_t i, count, start = block * step, stop = min(start + step, X.n)
            with nogil:
                if prepare:
                    self.prepare(start, stop, &features[0], &buffer[0])
                else:
                    for i in range(start, stop):
                        count = self.transform(X, i, &features[0], &buffer[0])
                        found[i] = count if counts else min(
                            from_origin(self.rows.measure, &buffer[0], count), 1e300
                        )

        run_blocks(scan, (X.n + step - 1) // step, n_threads)
        return np.asarray(found, dtype=np.intp if counts else np.float64)

    cdef Py_ssize_t transform(
        self, RowView X, Py_ssize_t i, int32_t* features, double* out
    ) noexcept nogil:
        """A row centred and scaled: all d values, or the non-zero ones for sparse products."""
        cdef Py_ssize_t k, kept = 0, count
        cdef const double* scales = &self.scales[0]
        cdef const double* row
        cdef const double* centre
        cdef double value, limit = LARGEST_FLOAT32 if self.float32 else INFINITY
        cdef bint listed = X.is_sparse
        if not self.packs_sparse:
            row, centre, count = &X.dense[i, 0], &self.centre.dense[0, 0], X.d
            for k in range(count):
                out[k] = max(-limit, min(limit, (row[k] - centre[k]) * scales[k]))
            return count
        for k in range(X.combine(i, -1, self.centre, 0, features, out)):
            features[kept] = features[k] if listed else <int32_t> k
            out[kept] = value = out[k]
            kept += value != 0
        for k in range(kept):
            out[k] = max(-limit, min(limit, out[k] * scales[features[k]]))
        return kept

    cdef void prepare(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t* features, double* buffer
    ) noexcept nogil:
        cdef Py_ssize_t i, k, first, count
        cdef void* values = <void*> self.rows.values
        cdef bint float32 = self.float32
        for i in range(start, stop):
            count = self.transform(self.view, i, features, buffer)
            first = self.rows.starts[i] if self.packs_sparse else i * count
            put(<void*> self.rows.norms, i, from_origin(self.rows.measure, buffer, count), float32)
            for k in range(count):
                put(values, first + k, buffer[k], float32)
            if self.packs_sparse:
                for k in range(count):
                    (<int32_t*> self.rows.features)[first + k] = features[k]


cdef class Panel:
    """Up to WIDTH queries, laid out for a source. Each thread has its own.

    The queries must be sparse if the source's table is, and dense if not.
    """

    def __init__(self, PackedRows source, RowView queries):
        cdef Py_ssize_t d = queries.d, n_rows = 0 if queries.is_sparse else d
        cdef Py_ssize_t extra = 0 if source.exact else source.centre.longest
        cdef Py_ssize_t room = queries.longest + max(source.view.longest, extra) + 1
        self.source, self.queries, self.memory = source, queries, []
        self.buffer = <double*> aligned(self.memory, room * sizeof(double))
        self.sums = <double*> aligned(self.memory, room * sizeof(double))
        self.features = <int32_t*> aligned(self.memory, room * sizeof(int32_t))
        if source.packs_sparse:
            n_rows = 1 + min(d, WIDTH * queries.longest + extra)
            self.lanes.slots = <int32_t*> aligned(self.memory, d * sizeof(int32_t))
            self.slot_features = <int32_t*> aligned(self.memory, n_rows * sizeof(int32_t))
        self.lanes.values = aligned(self.memory, n_rows * WIDTH * (4 if source.float32 else 8))

    cdef void load(self, const Py_ssize_t* ids, Py_ssize_t count) noexcept nogil:
        """Pack these queries. Spare lanes repeat the last one."""
        cdef Py_ssize_t lane, k, slot, size = 0
        cdef const double* row = self.buffer
        cdef bint float32 = self.source.float32, slotted = self.source.packs_sparse
        cdef double norm = 0
        self.count = count
        self.lanes.unused = WIDTH - count
        if slotted:
            for slot in range(1, self.n_slots + 1):
                self.lanes.slots[self.slot_features[slot]] = 0
            memset(self.lanes.values, 0, (self.n_slots + 1) * WIDTH * (4 if float32 else 8))
            self.n_slots = 0
        for lane in range(WIDTH):
            self.ids[lane] = ids[min(lane, count - 1)]
            if lane < count and not self.source.exact:
                size = self.source.transform(self.queries, ids[lane], self.features, self.buffer)
                norm = from_origin(self.source.rows.measure, self.buffer, size)
            elif lane < count and not self.queries.is_sparse:
                size, row = self.queries.d, &self.queries.dense[ids[lane], 0]
            if lane < count and self.source.exact and self.source.rows.finish >= JACCARD:
                norm = self.source.norm(self.queries, ids[lane])
            self.lanes.norms[lane] = norm
            self.fixed_error[lane], self.relative_error[lane] = self.source.error_bounds(norm)
            for k in range(size):
                slot = k
                if slotted:
                    slot = self.lanes.slots[self.features[k]]
                    if slot == 0:
                        self.n_slots += 1
                        slot = self.n_slots
                        self.lanes.slots[self.features[k]] = <int32_t> slot
                        self.slot_features[slot] = self.features[k]
                put(self.lanes.values, slot * WIDTH + lane, row[k], float32)

    cdef void fill(self, const Py_ssize_t* rows, Py_ssize_t n, void* tile) noexcept nogil:
        cdef Py_ssize_t j, lane
        cdef double* out = <double*> tile
        if not (self.source.exact and self.queries.is_sparse):
            self.source.fill(&self.lanes, &self.source.rows, rows, n, tile)
            return
        for j in range(n):
            for lane in range(WIDTH):
                out[lane] = self.distance(lane, rows[j]) if lane < self.count else out[lane - 1]
            out += WIDTH

    cdef double distance(self, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
        """The squared distance that defines the rule, such as sum((q - x)^2) / h^2, in float64."""
        cdef const Rows* X = &self.source.rows
        cdef double both, s = self.total(lane, row)
        cdef Py_ssize_t size
        if X.finish == PLAIN:
            return s
        if X.finish >= JACCARD:
            both = self.lanes.norms[lane] + get(X.norms, row, self.source.float32)
            if X.finish == OVERLAP:
                return max(both - s, 0.0) / 2
            s = 2 * s / (both + s) if s else 0
            if X.finish == RATIO:
                return 1 - s
        elif X.finish == ARC:
            s = 2 * asin(min(sqrt(s) / 2, 1.0))
        elif X.finish == COSINE and s > 1:  # From q.x, so that rows at right angles are exactly 1.
            size = self.queries.combine(
                self.ids[lane], 1, self.source.view, row, self.features, self.sums
            )
            s = 1 - (sum_of_squares(self.sums, size) - s) / 4
        elif X.finish == COSINE:
            s /= 2
        s = s / self.source.width
        return s * s

    cdef double total(self, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
        """The measure between a query and a row, in their bandwidths."""
        cdef const double* h = &self.source.bandwidth[0]
        cdef Measure measure = self.source.rows.measure
        cdef Py_ssize_t k, size, query = self.ids[lane]
        cdef double total = 0
        if measure == BITS:
            for k in range(self.queries.d):
                total += different_bits(
                    self.queries.dense[query, k], self.source.view.dense[row, k]
                )
            return total / h[0]
        size = self.queries.combine(query, -1, self.source.view, row, self.features, self.buffer)
        if measure == CHI2:
            self.queries.combine(query, 1, self.source.view, row, self.features, self.sums)
            for k in range(size):
                self.buffer[k] *= self.buffer[k] / self.sums[k] if self.sums[k] else 0
        if self.source.one_bandwidth:
            total = from_origin(measure, self.buffer, size)
            return total / (h[0] * h[0] if measure == SQUARES else h[0])
        for k in range(size):
            self.buffer[k] /= h[self.features[k] if self.queries.is_sparse else k]
        return from_origin(measure, self.buffer, size)

    cdef void repair_edge(
        self, const Py_ssize_t* rows, Py_ssize_t n, void* tile, double edge
    ) noexcept nogil:
        """Put every squared distance on the right side of `edge`, where a window ends."""
        cdef double low[WIDTH]
        cdef double high[WIDTH]
        cdef double error
        cdef Py_ssize_t lane
        for lane in range(WIDTH):
            error = self.fixed_error[lane] + self.relative_error[lane] * edge
            low[lane], high[lane] = edge - error, edge + error
        self.repair(rows, n, tile, low, high, edge)

    cdef void repair_close(self, const Py_ssize_t* rows, Py_ssize_t n, void* tile) noexcept nogil:
        """Recompute the squared distances that cancellation has left with too few digits."""
        cdef double low[WIDTH]
        cdef double high[WIDTH]
        cdef Py_ssize_t lane
        for lane in range(WIDTH):
            low[lane], high[lane] = 0, self.fixed_error[lane] / CLOSE
        self.repair(rows, n, tile, low, high, INFINITY)

    cdef void repair(
        self, const Py_ssize_t* rows, Py_ssize_t n, void* tile, const double* low,
        const double* high, double edge,
    ) noexcept nogil:
        cdef bint float32 = self.source.float32
        # Far enough from the edge that neither float32 nor a square root rounds it back.
        cdef double outside = edge * (1 + (2.0 ** -21 if float32 else 2.0 ** -50)), r2
        cdef double inside = edge * (1 - 2.0 ** -21) if float32 else edge
        cdef Py_ssize_t j, lane
        cdef char* line
        if not self.source.stages.any_between(tile, n, low, high):
            return
        for j in range(n):
            line = <char*> tile + j * WIDTH * (4 if float32 else 8)
            if n > 1 and not self.source.stages.any_between(line, 1, low, high):
                continue
            for lane in range(self.count):
                if low[lane] <= get(line, lane, float32) <= high[lane]:
                    r2 = self.distance(lane, rows[j])
                    put(line, lane, min(r2, inside) if r2 <= edge else max(r2, outside), float32)
