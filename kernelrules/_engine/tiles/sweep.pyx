"""The one loop: for each panel of queries, walk the rows, and reduce each tile as it is made.

    tree -> rows -> sketch -> source -> distances -> sift -+-> profile -> reduction -> sums
      ^               ^                               ^    +-> profile -> reduction -> sums
      +---------------+-------------------------------+---- cutoffs, from the votes so far

A channel is a profile and a factor on the squared distances, so one pass serves many bandwidths.
Each lane of a channel has a cutoff, beyond which K <= tolerance * votes / total weight. Rows
past every lane's cutoff are dropped as early as that is known, and together they weigh at most
tolerance * votes. The tree and the sketch are optional.
"""

import numpy as np

from ..._parallel.threads import checkpoint, run_blocks

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy, memset

from kernelrules._engine.tiles.profile cimport Profile, Tile
from kernelrules._engine.tiles.reduction cimport Reduction
from kernelrules._engine.tiles.packed_rows cimport Panel, PackedRows, get, put
from kernelrules._engine.simd.stages cimport WIDTH
from kernelrules._engine.tiles.row_view cimport RowView, aligned

cdef enum:
    MAX_DEPTH = 64
    TILE_ROWS = 96  # two float64 tiles of this height about fill a first-level cache
    GATHERED_ROWS = 32  # sifted leaves are gathered until the tile has more rows than this
    FEW_LANES = 8  # with more queries, folding a tile costs about what it saves
    PYTHON_TILE_ROWS = 1536  # enough values that a NumPy call's overhead is small

# Work is counted in multiply-adds for each lane; a kernel value costs about this many.
cdef double PROFILE_COST = 16
cdef double WORK_PER_BLOCK = 3e5  # about a millisecond; smaller jobs use one thread
cdef double WORK_PER_CHECKPOINT = 1e7

ctypedef struct Node:
    Py_ssize_t number, a, b
    double distances[WIDTH]


cdef void copy_lanes(
    void* out, Py_ssize_t out_width, const void* tile, Py_ssize_t width, Py_ssize_t n, bint float32
) noexcept nogil:
    """Between tiles of n rows, the lanes that both have."""
    cdef Py_ssize_t j, lane
    for lane in range(min(width, out_width)):
        for j in range(n):
            put(out, j * out_width + lane, get(tile, j * width + lane, float32), float32)


cdef class Sweep:
    """A pass of some queries over all rows of a source.

    Parameters
    ----------
    profiles, factors : one of each for a channel.
    boxes, leaf_size : the tree over the rows of the sketch, or else of the source.
    row_order : the order of the rows in the leaves, if they are not stored in it.
    sketch : a `Sketch`'s source, the queries' places in it, and their margins.
    relative : let profiles scale each query's values by exp(shift), and rows be dropped.
    tolerance, total_weight : what may be skipped, beyond a window's edge.
    row_keys, query_keys : a row is left out for the queries that share its key.
    repair_edge, repair_close : see `Panel`.
    earlier : a finished sweep of the same queries. This one starts at its shifts, so that no sum
        is rescaled on the way, and equal distances give equal values wherever their rows lie.

    Attributes
    ----------
    sums : (query, channel, sum)
    shifts : (query, channel)
    nearest : each query's least squared distance among the rows visited, with `relative`.
    """

    cdef readonly object sums, shifts, nearest
    cdef PackedRows source
    cdef RowView queries
    cdef Reduction reduction
    cdef object profiles, boxes, sketch
    cdef const double[::1] factors, margins, first_nearest
    cdef const double[:, ::1] first_shifts
    cdef const int32_t[::1] row_keys, query_keys
    cdef const Py_ssize_t[::1] row_order
    cdef Py_ssize_t leaf_size
    cdef double depth, pair_cost
    cdef bint relative, repair_edge, repair_close

    def __init__(
        self, PackedRows source, RowView queries, Reduction reduction, profiles, factors=(1.0,), *,
        boxes=None, leaf_size=TILE_ROWS, row_order=None, sketch=None, relative=False,
        tolerance=0.0, total_weight=1.0, row_keys=None, query_keys=None, repair_edge=False,
        repair_close=False, Sweep earlier=None,
    ):
        self.source, self.queries, self.reduction = source, queries, reduction
        self.profiles, self.factors = list(profiles), np.array(factors, dtype=np.float64)
        self.boxes, self.leaf_size, self.relative = boxes, leaf_size, relative
        self.depth = log(total_weight / tolerance) if tolerance > 0 else INFINITY
        self.row_order, self.row_keys, self.query_keys = row_order, row_keys, query_keys
        self.repair_edge, self.repair_close = repair_edge, repair_close
        self.first_nearest = None if earlier is None else earlier.nearest
        self.first_shifts = None if earlier is None else earlier.shifts
        if sketch is not None:
            self.sketch, self.margins = sketch[:2], sketch[2]
        self.pair_cost = source.view.longest + len(factors) * (PROFILE_COST + reduction.cost)
        if source.exact and queries.is_sparse:
            self.pair_cost += PROFILE_COST * (source.view.longest + queries.longest)
        self.sums = np.zeros((queries.n, len(factors), reduction.n_sums))
        self.shifts = np.zeros((queries.n, len(factors)))
        self.nearest = np.zeros(queries.n)

    def run(self, order=None, n_threads=1, advance=None):
        """Sweep the queries in `order`, WIDTH at a time, and tell `advance` how many are done.

        No panel depends on another, so the thread count does not change the result.
        """
        order = np.arange(self.queries.n, dtype=np.intp) if order is None else order
        step = WIDTH * (1 + int(WORK_PER_BLOCK / (self.source.view.n * self.pair_cost + 100)))
        if len(order) <= step:
            Walker(self).run(order)
            if advance is not None:
                advance(len(order))
            return self
        idle = []

        def work(block):
            try:
                walker = idle.pop()
            except IndexError:
                walker = Walker(self)
            ids = order[block * step:(block + 1) * step]
            walker.run(ids)
            idle.append(walker)
            if advance is not None:
                advance(len(ids))

        run_blocks(work, (len(order) + step - 1) // step, n_threads)
        return self


cdef class Walker:
    """One thread's share of a sweep, and its scratch memory."""

    cdef Sweep sweep
    cdef Panel panel
    cdef Panel guide  # the one that the tree is for: the sketch's, if there is one
    cdef list memory
    cdef void** profiles
    cdef const char* boxes
    cdef Py_ssize_t n_channels, channel_size, capacity, line_bytes, box_bytes, n_tiles, next_update
    cdef double work
    cdef bint tracks_nearest, sifts
    cdef Tile tile
    cdef Py_ssize_t* rows
    cdef void* kernel
    cdef void* folded
    cdef double* scratch
    cdef double* sums
    cdef double* shifts
    cdef double* limits  # for each channel, the widest cutoff up to it, as a source's distance
    cdef double nearest[WIDTH]
    cdef double guide_limits[WIDTH]
    cdef Node stack[MAX_DEPTH]
    cdef double[:, :, ::1] out_sums
    cdef double[:, ::1] out_shifts
    cdef double[::1] out_nearest

    def __init__(self, Sweep sweep):
        cdef Py_ssize_t channel, line = WIDTH * sizeof(double)
        self.sweep, self.panel, self.memory = sweep, Panel(sweep.source, sweep.queries), []
        self.n_channels, self.channel_size = len(sweep.profiles), sweep.reduction.n_sums * WIDTH
        self.profiles = <void**> aligned(self.memory, self.n_channels * sizeof(void*))
        for channel in range(self.n_channels):
            self.profiles[channel] = <void*> <Profile?> sweep.profiles[channel]
        self.guide = self.panel if sweep.sketch is None else Panel(*sweep.sketch)
        self.capacity = sweep.leaf_size + GATHERED_ROWS
        if not sweep.profiles[0].compiled:
            self.capacity = max(self.capacity, min(sweep.source.view.n, PYTHON_TILE_ROWS))
        self.line_bytes = WIDTH * (4 if sweep.source.float32 else 8)
        self.tracks_nearest = sweep.relative and (
            sweep.profiles[0].relative or self.n_channels > 1 or not sweep.source.exact
        )
        self.rows = <Py_ssize_t*> aligned(self.memory, self.capacity * sizeof(Py_ssize_t))
        self.kernel = aligned(self.memory, self.capacity * line)
        self.folded = aligned(self.memory, (self.capacity * FEW_LANES // WIDTH + 1) * line)
        self.scratch = <double*> aligned(self.memory, sweep.reduction.n_scratch * sizeof(double))
        self.sums = <double*> aligned(self.memory, self.n_channels * sweep.reduction.n_sums * line)
        self.shifts = <double*> aligned(self.memory, self.n_channels * line)
        self.limits = <double*> aligned(self.memory, self.n_channels * line)
        self.tile.values = aligned(self.memory, self.capacity * line)
        self.tile.stages, self.tile.rows = sweep.source.stages, self.rows
        self.tile.queries, self.tile.nearest = self.panel.ids, self.nearest
        if sweep.boxes is not None:
            self.boxes = <const char*> <uintptr_t> sweep.boxes.ctypes.data
            self.box_bytes = sweep.boxes[0].nbytes
        self.out_sums, self.out_shifts = sweep.sums, sweep.shifts
        self.out_nearest = sweep.nearest

    def run(self, const Py_ssize_t[::1] ids):
        cdef Py_ssize_t start = 0, leaf, leaf_size = self.sweep.leaf_size
        cdef Py_ssize_t n_leaves = (self.sweep.source.view.n + leaf_size - 1) // leaf_size
        with nogil:
            while start < ids.shape[0]:
                self.begin(&ids[start], min(<Py_ssize_t> WIDTH, ids.shape[0] - start))
                if self.boxes == NULL:
                    for leaf in range(n_leaves):
                        self.visit(leaf)
                else:
                    self.descend(n_leaves)
                self.finish()
                start += WIDTH

    cdef void begin(self, const Py_ssize_t* ids, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t channel, lane
        cdef const double* shifts
        cdef bint relative
        self.panel.load(ids, count)
        if self.guide is not self.panel:
            self.guide.load(ids, count)
        self.sweep.reduction.begin(self.panel, self.scratch)
        self.tile.n, self.tile.n_queries, self.n_tiles, self.next_update = 0, count, 0, 1
        memset(self.sums, 0, self.n_channels * self.channel_size * sizeof(double))
        for lane in range(WIDTH):
            # Finite, so that a left-out row's infinite distance less this is not NaN.
            self.nearest[lane] = 1e38 if self.sweep.source.float32 else 1e300
        for channel in range(self.n_channels):
            relative = self.sweep.relative and (<Profile> self.profiles[channel]).relative
            for lane in range(WIDTH):
                self.shifts[channel * WIDTH + lane] = INFINITY if relative else 0
        if self.sweep.first_shifts is not None:
            for lane in range(count):
                self.nearest[lane] = self.sweep.first_nearest[ids[lane]]
                shifts = &self.sweep.first_shifts[ids[lane], 0]
                for channel in range(self.n_channels):
                    self.shifts[channel * WIDTH + lane] = shifts[channel]
        self.update_cutoffs()

    cdef int descend(self, Py_ssize_t n_leaves) except -1 nogil:
        """Visit the leaves that some lane's cutoff reaches, the nearer child first."""
        cdef Node* node
        cdef Node* other
        cdef Node spare
        cdef Py_ssize_t lane, middle, top = 0
        cdef double closer
        self.stack[0].number, self.stack[0].a, self.stack[0].b = 0, 0, n_leaves
        self.measure(self.stack)
        while top >= 0:
            node = self.stack + top
            if not self.reaches(node.distances):
                top -= 1
            elif node.b - node.a == 1:
                self.visit(node.a)
                top -= 1
            else:
                other, middle = node + 1, (node.a + node.b) // 2
                other.number, other.a, other.b = node.number + 1, node.a, middle
                node.number, node.a = node.number + 2 * (middle - node.a), middle
                self.measure(node)
                self.measure(other)
                closer = 0
                for lane in range(0, WIDTH, 4):
                    closer += other.distances[lane] - node.distances[lane]
                if closer > 0:
                    spare = node[0]
                    node[0] = other[0]
                    other[0] = spare
                top += 1
        return 0

    cdef inline void measure(self, Node* node) noexcept nogil:
        self.guide.source.stages.box_distances(
            &self.guide.lanes, &self.guide.source.rows, self.boxes + node.number * self.box_bytes,
            node.distances,
        )

    cdef inline bint reaches(self, const double* distances) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(self.tile.n_queries):
            if distances[lane] <= self.guide_limits[lane]:
                return True
        return False

    cdef int visit(self, Py_ssize_t leaf) except -1 nogil:
        """Add to the tile those of a leaf's rows that matter, and flush it when it is full."""
        cdef Py_ssize_t i, size = self.sweep.leaf_size
        cdef Py_ssize_t count = min(size, self.sweep.source.view.n - leaf * size)
        cdef Py_ssize_t* rows = self.rows + self.tile.n
        cdef void* values = <char*> self.tile.values + self.tile.n * self.line_bytes
        if self.sweep.row_order is None:
            for i in range(count):
                rows[i] = leaf * size + i
        else:
            memcpy(rows, &self.sweep.row_order[leaf * size], count * sizeof(Py_ssize_t))
        self.work += count * self.sweep.pair_cost
        if self.guide is not self.panel and self.sifts:
            self.guide.fill(rows, count, self.kernel)
            count = self.guide.source.stages.sift(self.kernel, rows, count, self.guide_limits)
        self.panel.fill(rows, count, values)
        if self.sifts:
            count = self.tile.stages.sift(values, rows, count, self.limits_of(self.n_channels - 1))
        self.tile.n += count
        if self.tile.n + size > self.capacity:
            self.flush()
        if self.work > WORK_PER_CHECKPOINT:
            self.work = 0
            with gil:
                checkpoint()
        return 0

    cdef inline double* limits_of(self, Py_ssize_t channel) noexcept nogil:
        return self.limits + channel * WIDTH

    cdef int flush(self) except -1 nogil:
        """Reduce the tile in every channel, from the last, with ever fewer rows."""
        cdef double least[WIDTH]
        cdef Py_ssize_t channel, lane, n = self.tile.n
        cdef double edge = (<Profile> self.profiles[0]).edge
        if self.sweep.repair_close:
            self.panel.repair_close(self.rows, n, self.tile.values)
        if self.sweep.repair_edge and edge < INFINITY:
            self.panel.repair_edge(self.rows, n, self.tile.values, edge)
        if self.sweep.row_keys is not None:
            self.leave_out()
        if (<Profile> self.profiles[0]).nearest_only:
            self.repair_nearest()
        if self.tracks_nearest:
            self.tile.stages.minima(self.tile.values, n, least)
            for lane in range(WIDTH):
                self.nearest[lane] = min(self.nearest[lane], least[lane])
        for channel in range(self.n_channels - 1, -1, -1):
            self.reduce(channel)
            if channel and self.sifts:
                self.tile.n = self.tile.stages.sift(
                    self.tile.values, self.rows, self.tile.n, self.limits_of(channel - 1)
                )
                if self.tile.n == 0:
                    break
        self.tile.n = 0
        self.n_tiles += 1
        # Cutoffs take a logarithm each, and soon settle: update them ever more rarely.
        if self.n_tiles == self.next_update and self.sweep.depth < INFINITY:
            self.next_update += 1 + self.next_update // 2
            self.update_cutoffs()
        if not (<Profile> self.profiles[0]).compiled:
            self.work = INFINITY  # Python may take any time
        return 0

    cdef int reduce(self, Py_ssize_t channel) except -1 nogil:
        cdef double before[WIDTH]
        cdef double* shift = self.shifts + channel * WIDTH
        cdef double* sums = self.sums + channel * self.channel_size
        cdef Py_ssize_t lane
        cdef bint moved = False, restart = (<Profile> self.profiles[channel]).nearest_only
        cdef bint relative = self.sweep.relative and (<Profile> self.profiles[channel]).relative
        if relative:
            memcpy(before, shift, sizeof(before))
        self.weigh(channel, shift if relative else NULL)
        if relative:
            for lane in range(WIDTH):
                if shift[lane] < before[lane] < INFINITY:
                    before[lane], moved = 0 if restart else exp(shift[lane] - before[lane]), True
                else:
                    before[lane] = 1
            if moved:
                self.sweep.reduction.rescale(self.panel, before, sums)
        self.sweep.reduction.add(self.panel, &self.tile, self.kernel, sums, self.scratch)
        return 0

    cdef int weigh(self, Py_ssize_t channel, double* shift) except -1 nogil:
        """The tile's kernel values. For a few queries, the profile gets lanes full of rows."""
        cdef Tile dense = self.tile
        cdef double nearest[WIDTH]
        cdef double factor = self.sweep.factors[channel]
        cdef Py_ssize_t i, size, width = 1
        cdef bint float32 = self.sweep.source.float32
        while width < dense.n_queries:
            width *= 2
        if width > FEW_LANES or not (<Profile> self.profiles[channel]).compiled:
            return (<Profile> self.profiles[channel]).weigh(&dense, factor, shift, self.kernel)
        for i in range(WIDTH):
            nearest[i] = self.nearest[i & (width - 1)]
        size = dense.n * width
        dense.values, dense.nearest = self.folded, nearest
        dense.n, dense.n_queries = (size + WIDTH - 1) // WIDTH, WIDTH
        copy_lanes(self.folded, width, self.tile.values, WIDTH, self.tile.n, float32)
        for i in range(size, dense.n * WIDTH):
            put(self.folded, i, get(self.folded, i - width, float32), float32)
        (<Profile> self.profiles[channel]).weigh(&dense, factor, shift, self.folded)
        copy_lanes(self.kernel, WIDTH, self.folded, width, self.tile.n, float32)
        return 0

    cdef void repair_nearest(self) noexcept nogil:
        """Recompute each distance that might be the least, so that ties are true ties."""
        cdef double low[WIDTH]
        cdef double high[WIDTH]
        cdef Py_ssize_t lane
        self.tile.stages.minima(self.tile.values, self.tile.n, high)
        for lane in range(WIDTH):
            low[lane], high[lane] = 0, min(high[lane], self.nearest[lane])
            high[lane] *= 1 + 3 * self.panel.relative_error[lane]
            high[lane] += 3 * self.panel.fixed_error[lane]
        self.panel.repair(self.rows, self.tile.n, self.tile.values, low, high, INFINITY)

    cdef void leave_out(self) noexcept nogil:
        cdef int32_t keys[WIDTH]
        cdef int32_t key, low, high
        cdef Py_ssize_t j, lane
        low = high = self.sweep.query_keys[self.panel.ids[0]]
        for lane in range(WIDTH):
            keys[lane] = self.sweep.query_keys[self.panel.ids[lane]]
            low, high = min(low, keys[lane]), max(high, keys[lane])
        for j in range(self.tile.n):
            key = self.sweep.row_keys[self.rows[j]]
            if low <= key <= high:
                for lane in range(WIDTH):
                    if keys[lane] == key:
                        put(self.tile.values, j * WIDTH + lane, INFINITY, self.sweep.source.float32)

    cdef void update_cutoffs(self) noexcept nogil:
        cdef Py_ssize_t channel, lane
        cdef double votes, depth, cutoff, limit
        for lane in range(WIDTH):
            limit = -1
            for channel in range(self.n_channels):
                if lane < self.tile.n_queries:
                    depth = self.shifts[channel * WIDTH + lane]
                    if not (<Profile> self.profiles[channel]).nearest_only:
                        votes = self.sweep.reduction.total(
                            self.sums + channel * self.channel_size + lane
                        )
                        depth += max(0.0, self.sweep.depth - log(votes)) if votes > 0 else INFINITY
                    cutoff = (<Profile> self.profiles[channel]).reach(depth)
                    cutoff *= 1 + 2 * self.panel.relative_error[lane]
                    cutoff /= self.sweep.factors[channel]
                    limit = max(limit, cutoff + 2 * self.panel.fixed_error[lane])
                self.limits_of(channel)[lane] = limit
            if self.guide is not self.panel and limit >= 0:
                limit += self.sweep.margins[self.panel.ids[lane]]
            self.guide_limits[lane] = limit
        self.sifts = self.sweep.relative
        for lane in range(WIDTH):
            self.sifts &= self.limits[lane] < INFINITY

    cdef int finish(self) except -1 nogil:
        cdef Py_ssize_t channel, lane, i, query
        cdef const double* sums
        if self.tile.n:
            self.flush()
        for lane in range(self.tile.n_queries):
            query = self.panel.ids[lane]
            self.out_nearest[query] = self.nearest[lane]
            for channel in range(self.n_channels):
                self.out_shifts[query, channel] = self.shifts[channel * WIDTH + lane]
                sums = self.sums + channel * self.channel_size + lane
                for i in range(self.out_sums.shape[2]):
                    self.out_sums[query, channel, i] = sums[i * WIDTH]
        return 0
