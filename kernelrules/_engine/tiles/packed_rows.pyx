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
"""

import numpy as np
from scipy import sparse

from .. import isa
from ..._parallel.threads import run_blocks

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memset

from kernelrules._engine.simd.stages cimport DEPTH, WIDTH, Stages
from kernelrules._engine.tiles.row_view cimport RowView, aligned, sum_of_squares

# Float32 coordinates are cut off here, so that their squares stay finite.
cdef double LARGEST_FLOAT32 = 1e15
# A float64 distance is recomputed when its error bound is more than this share of it.
cdef double CLOSE = 2.0 ** -36
cdef Py_ssize_t VALUES_PER_BLOCK = 1 << 18


cdef const Stages* current_stages(bint float32) except NULL:
    return <const Stages*> PyCapsule_GetPointer(isa.stages(float32), "stages")


cdef void* address(array):
    return <void*> <uintptr_t> array.ctypes.data


cdef class PackedRows:
    """Rows of `view`, as (x - centre) / bandwidth in float32 (`float32`) or float64.

    With `dot`, the two product methods give q.x in place of a distance.
    """

    def __init__(
        self, RowView view, str method, bandwidth, centre=None, *, bint float32=False,
        bint dot=False, n_threads=1,
    ):
        cdef double unit = 2.0 ** -24 if float32 else 2.0 ** -53
        cdef Py_ssize_t d = view.d, depth = min(d, DEPTH) + d // DEPTH
        self.view, self.method, self.float32 = view, method, float32
        self.exact, self.packs_sparse = method == "exact", method == "sparse products"
        self.stages = current_stages(float32)
        bandwidth = np.ascontiguousarray(np.broadcast_to(bandwidth, d), dtype=np.float64)
        self.bandwidth, self.scales = bandwidth, 1 / bandwidth
        self.one_bandwidth = bandwidth.min() == bandwidth.max()
        self.rows.d, self.rows.factor = d, 1
        self.fill = self.stages.differences
        self.rounding = (depth + 32) * unit
        if self.exact:
            if not view.is_sparse:
                self.rows.values = &view.dense[0, 0]
            if self.one_bandwidth:
                self.rows.factor = 1 / (self.bandwidth[0] * self.bandwidth[0])
            else:
                self.rows.scales = &self.scales[0]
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

    def errors(self, RowView queries, n_threads=1):
        """(fixed, relative): a query's squared distances are within fixed + relative * r2."""
        if self.exact:
            return np.zeros(queries.n), np.full(queries.n, self.rounding)
        squares = self._scan(queries, n_threads)
        linear = self.by_norm * np.sqrt(squares)
        return linear + self.by_square * squares, linear + self.rounding

    def _scan(self, RowView X, n_threads, bint counts=False, bint prepare=False):
        """Each row's squared norm or count of non-zeros, or else store the rows."""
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
                            sum_of_squares(&buffer[0], count), 1e300
                        )

        run_blocks(scan, (X.n + step - 1) // step, n_threads)
        return np.asarray(found, dtype=np.intp if counts else np.float64)

    cdef Py_ssize_t transform(
        self, RowView X, Py_ssize_t i, int32_t* features, double* out
    ) noexcept nogil:
        """A row centred and scaled: all d values, or the non-zero ones for sparse products."""
        cdef Py_ssize_t k, kept = 0, count = X.differences(i, self.centre, 0, features, out)
        cdef const double* scales = &self.scales[0]
        cdef double limit = LARGEST_FLOAT32 if self.float32 else INFINITY
        cdef bint listed = X.is_sparse
        if self.packs_sparse:
            for k in range(count):
                features[kept] = features[k] if listed else <int32_t> k
                out[kept] = out[k]
                kept += out[k] != 0
            for k in range(kept):
                out[k] = max(-limit, min(limit, out[k] * scales[features[k]]))
            return kept
        for k in range(count):
            out[k] = max(-limit, min(limit, out[k] * scales[k]))
        return count

    cdef void prepare(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t* features, double* buffer
    ) noexcept nogil:
        cdef Py_ssize_t i, k, first, count
        cdef void* values = <void*> self.rows.values
        cdef bint float32 = self.float32
        for i in range(start, stop):
            count = self.transform(self.view, i, features, buffer)
            first = self.rows.starts[i] if self.packs_sparse else i * count
            put(<void*> self.rows.norms, i, sum_of_squares(buffer, count), float32)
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
        cdef double square = 0, linear
        self.count = count
        self.lanes.unused = WIDTH - count if self.source.exact else 0
        if slotted:
            for slot in range(1, self.n_slots + 1):
                self.lanes.slots[self.slot_features[slot]] = 0
            memset(self.lanes.values, 0, (self.n_slots + 1) * WIDTH * (4 if float32 else 8))
            self.n_slots = 0
        for lane in range(WIDTH):
            self.ids[lane] = ids[min(lane, count - 1)]
            if lane < count and not self.source.exact:
                size = self.source.transform(self.queries, ids[lane], self.features, self.buffer)
                square = sum_of_squares(self.buffer, size)
            elif lane < count and not self.queries.is_sparse:
                size, row = self.queries.d, &self.queries.dense[ids[lane], 0]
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
            linear = self.source.by_norm * sqrt(square)
            self.lanes.norms[lane] = square
            self.fixed_error[lane] = linear + self.source.by_square * square
            self.relative_error[lane] = linear + self.source.rounding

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
        """The squared distance that defines the rule: sum((q - x)^2) / h^2 in float64."""
        cdef const double* h = &self.source.bandwidth[0]
        cdef Py_ssize_t k, size = self.queries.differences(
            self.ids[lane], self.source.view, row, self.features, self.buffer
        )
        if self.source.one_bandwidth:
            return sum_of_squares(self.buffer, size) / (h[0] * h[0])
        for k in range(size):
            self.buffer[k] /= h[self.features[k] if self.queries.is_sparse else k]
        return sum_of_squares(self.buffer, size)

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
