"""Readers: one thread's means of getting rows of a Gram matrix, from the cache or afresh.

A value is the same number whether it was kept or is computed again, so results never depend on
what the cache holds.
"""

from importlib import import_module

import numpy as np

from .. import isa

from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from kernelrules._engine.tiles.profile cimport Tile
from kernelrules._engine.simd.row_sums cimport row_sums_in
from kernelrules._engine.tiles.packed_rows cimport get
from kernelrules._engine.simd.stages cimport WIDTH, Rows
from kernelrules._engine.tiles.row_view cimport aligned

cdef enum:
    # A batch of rows stays in the second-level cache while the panels stream past it.
    BATCH_BYTES = 1 << 18
    FEWEST_ROWS = 24
    MOST_ROWS = 96
    # Calling Python, or packing panels on the way, is paid once for a batch.
    LARGE_BATCH = 256
    VALUES_PER_CALL = 1 << 15  # of a NumPy profile, whose temporaries then stay in cache
    # A packed sparse panel has an entry for each feature, so it must not be mostly zeros.
    SPARSEST_PACKED = 16


cdef class Reader:
    """``cost`` is the time of one value, in nanoseconds."""

    def __init__(self, GramCache cache, bint float32, double cost, Py_ssize_t batch):
        self.cache, self.float32, self.cost, self.batch = cache, float32, cost, batch
        self.value_bytes = 4 if float32 else 8
        self.page_width = cache.page_bytes // self.value_bytes
        build = import_module(f"kernelrules._engine.simd.builds.row_sums_{isa.current()}")
        self.sums = row_sums_in(build, float32)
        self.memory = []
        self.leases = <Lease*> aligned(self.memory, batch * sizeof(Lease))
        self.pages = <char**> aligned(self.memory, 2 * batch * sizeof(char*))
        self.missing_pages = self.pages + batch
        self.missing_rows = <Py_ssize_t*> aligned(self.memory, batch * sizeof(Py_ssize_t))
        self.spare_pages = <char*> aligned(self.memory, batch * cache.page_bytes)

    cdef int pack(self, Stripe* stripe, list owner) except -1:
        """Prepare a stripe for many uses, in memory that ``owner`` keeps."""
        return 0

    cdef int compute(
        self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages
    ) except -1 nogil:
        """Write each row's values in its page."""
        with gil:
            raise NotImplementedError

    cdef int weigh(self, void* r2, Py_ssize_t n_rows, void* out) except -1 nogil:
        """Turn a tile of squared distances into kernel values."""
        with gil:
            raise NotImplementedError

    cdef int open(self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n) except -1 nogil:
        """Point ``pages`` at the values of up to ``batch`` rows, until `close`."""
        cdef Py_ssize_t r, n_missing = 0
        cdef char* spare
        cdef bint filled = False
        if stripe.kept:
            self.cache.borrow(stripe.number, rows, n, self.leases)
        else:
            self.bypasses += n
        for r in range(n):
            self.pages[r] = self.leases[r].page if stripe.kept else NULL
            if not self.pages[r]:
                self.pages[r] = self.spare_pages + r * self.cache.page_bytes
            if not (stripe.kept and self.leases[r].hit):
                self.missing_rows[n_missing] = rows[r]
                self.missing_pages[n_missing] = self.pages[r]
                n_missing += 1
        try:
            if n_missing:
                self.compute(stripe, self.missing_rows, n_missing, self.missing_pages)
                self.evaluations += n_missing * stripe.width
            for r in range(n if stripe.raw else 0):
                spare = self.spare_pages + r * self.cache.page_bytes
                self.weigh(self.pages[r], (stripe.width + WIDTH - 1) // WIDTH, spare)
                self.pages[r] = spare
            filled = True
        finally:
            if stripe.kept and not filled:
                self.cache.give_back(self.leases, n, False)
        return 0

    cdef void close(self, const Stripe* stripe, Py_ssize_t n) noexcept nogil:
        if stripe.kept:
            self.cache.give_back(self.leases, n, True)

    cdef int add(
        self, const Stripe* stripe, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) except -1 nogil:
        """sums += weights @ K[rows, stripe], for up to ``batch`` rows."""
        self.open(stripe, rows, n)
        self.sums.add_pages(sums, stripe.width, self.pages, weights, n)
        self.close(stripe, n)
        return 0


cdef class StoredPanel(Panel):
    """A panel of the source's own rows, which are centred and scaled already. It has no bounds."""

    cdef void load(self, const Py_ssize_t* ids, Py_ssize_t count) noexcept nogil:
        cdef const Rows* X = &self.source.rows
        cdef Py_ssize_t lane
        self.count = count
        self.lanes.unused = (WIDTH - count) * (self.source.exact and not X.finish)
        for lane in range(WIDTH):
            self.ids[lane] = ids[min(lane, count - 1)]
        for lane in range(WIDTH if X.norms else 0):
            self.lanes.norms[lane] = get(X.norms, self.ids[lane], self.source.float32)
        if self.source.float32:
            copy_rows(self, <const float*> X.values, <float*> self.lanes.values)
        else:
            copy_rows(self, <const double*> X.values, <double*> self.lanes.values)


cdef void copy_rows(Panel panel, const floating* values, floating* out) noexcept nogil:
    """Put each of the panel's rows in its lane."""
    cdef const Rows* X = &panel.source.rows
    cdef const Py_ssize_t* ids = panel.ids
    cdef int32_t* slots = panel.lanes.slots
    cdef Py_ssize_t lane, k, p, d = X.d, n_slots = 0
    if not panel.source.packs_sparse:
        for k in range(d):
            for lane in range(WIDTH):
                out[k * WIDTH + lane] = values[ids[lane] * d + k]
        return
    for k in range(1, panel.n_slots + 1):
        slots[panel.slot_features[k]] = 0
    memset(out, 0, (panel.n_slots + 1) * WIDTH * sizeof(floating))
    for lane in range(WIDTH):
        for p in range(X.starts[ids[lane]], X.starts[ids[lane] + 1]):
            k = X.features[p]
            if not slots[k]:
                n_slots += 1
                slots[k], panel.slot_features[n_slots] = <int32_t> n_slots, <int32_t> k
            out[slots[k] * WIDTH + lane] = values[p]
    panel.n_slots = n_slots


cdef class TileReader(Reader):
    """Values from the engine's tiles. Without a ``profile`` they are the source's own.

    With ``repairs``, distances that cancellation has spoiled are computed again.
    """

    def __init__(
        self, GramCache cache, PackedRows source, Profile profile, double cost, bint repairs
    ):
        cdef Py_ssize_t d = source.view.d, stored = d, batch = LARGE_BATCH
        self.source, self.profile, self.repairs = source, profile, repairs
        self.packs = not repairs and not (source.exact and source.view.is_sparse)
        self.panel = (StoredPanel if self.packs else Panel)(source, source.view)
        if source.packs_sparse:
            stored = source.rows.starts[source.view.n] // source.view.n + 1
            self.packs &= not source.view.is_sparse or d <= SPARSEST_PACKED * stored
        compiled = profile is None or profile.compiled
        if self.packs and compiled:
            batch = BATCH_BYTES // (stored * (4 if source.float32 else 8)) // 6 * 6
            batch = min(max(batch, FEWEST_ROWS), MOST_ROWS)
        super().__init__(cache, source.float32, cost, batch)
        self.span = batch if compiled else VALUES_PER_CALL // WIDTH
        self.tile = <char*> aligned(self.memory, self.span * WIDTH * self.value_bytes)
        # These profiles do not ask which rows a tile is of.
        self.zeros = <Py_ssize_t*> aligned(self.memory, (self.span + WIDTH) * sizeof(Py_ssize_t))

    cdef int pack(self, Stripe* stripe, list owner) except -1:
        if not self.packs:
            return 0
        cdef Py_ssize_t p, n_panels = (stripe.width + WIDTH - 1) // WIDTH, d = self.source.view.d
        cdef Py_ssize_t line = WIDTH * self.value_bytes, size = d * line
        cdef bint slotted = self.source.packs_sparse
        cdef char* values = <char*> aligned(owner, n_panels * (d + slotted) * line)
        cdef int32_t* slots = NULL
        if slotted:
            slots = <int32_t*> aligned(owner, n_panels * d * sizeof(int32_t))
        stripe.panels = <Lanes*> aligned(owner, n_panels * sizeof(Lanes))
        with nogil:
            for p in range(n_panels):
                self.panel.load(stripe.columns + p * WIDTH, min(stripe.width - p * WIDTH, WIDTH))
                stripe.panels[p] = self.panel.lanes
                if slotted:
                    size = (self.panel.n_slots + 1) * line
                    stripe.panels[p].slots = slots + p * d
                    memcpy(slots + p * d, self.panel.lanes.slots, d * sizeof(int32_t))
                stripe.panels[p].values = memcpy(values, self.panel.lanes.values, size)
                values += size
        return 0

    cdef void fill(
        self, const Stripe* stripe, Py_ssize_t panel, const Py_ssize_t* rows, Py_ssize_t n,
        void* tile,
    ) noexcept nogil:
        if stripe.panels:
            self.source.fill(stripe.panels + panel, &self.source.rows, rows, n, tile)
            return
        self.panel.load(stripe.columns + panel * WIDTH, min(stripe.width - panel * WIDTH, WIDTH))
        self.panel.fill(rows, n, tile)
        if self.repairs:
            self.panel.repair_close(rows, n, tile)

    cdef int weigh(self, void* r2, Py_ssize_t n_rows, void* out) except -1 nogil:
        cdef Tile tile = Tile(self.source.stages, r2, n_rows, self.zeros, self.zeros, WIDTH, NULL)
        if self.profile is not None:
            self.profile.weigh(&tile, self.factor, NULL, out)
        return 0

    cdef int compute(
        self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages
    ) except -1 nogil:
        cdef Py_ssize_t n_panels = (stripe.width + WIDTH - 1) // WIDTH, first = 0, count, p, r
        cdef Py_ssize_t line = WIDTH * self.value_bytes
        while first < n_panels:
            count = min(self.span // n, n_panels - first)
            for p in range(count):
                self.fill(stripe, first + p, rows, n, self.tile + p * n * line)
            if not stripe.raw:
                self.weigh(self.tile, count * n, self.tile)
            for r in range(n):
                for p in range(count):
                    copy_line(pages[r] + (first + p) * line, self.tile + (p * n + r) * line, line)
            first += count
        return 0

    cdef int add(
        self, const Stripe* stripe, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) except -1 nogil:
        if stripe.kept or self.span > self.batch:
            return Reader.add(self, stripe, rows, weights, n, sums)
        cdef Py_ssize_t p, count
        cdef double part[WIDTH]
        self.bypasses += n
        self.evaluations += n * stripe.width
        for p in range((stripe.width + WIDTH - 1) // WIDTH):
            self.fill(stripe, p, rows, n, self.tile)
            self.weigh(self.tile, n, self.tile)
            count = stripe.width - p * WIDTH
            if count >= WIDTH:
                self.sums.add_tile(sums + p * WIDTH, self.tile, weights, n)
            else:
                memset(part, 0, sizeof(part))
                memcpy(part, sums + p * WIDTH, count * sizeof(double))
                self.sums.add_tile(part, self.tile, weights, n)
                memcpy(sums + p * WIDTH, part, count * sizeof(double))
        return 0


cdef inline void copy_line(char* to, const char* line, Py_ssize_t n_bytes) noexcept nogil:
    """One row of a tile. A constant size lets the compiler copy it without a call."""
    memcpy(to, line, WIDTH * 4)
    if n_bytes > WIDTH * 4:
        memcpy(to + WIDTH * 4, line + WIDTH * 4, WIDTH * 4)


cdef class Power(Profile):
    """(gamma * t + coef0) ** degree, on float64 tiles of dot products."""

    cdef double gamma, coef0
    cdef int64_t degree

    def __init__(self, double gamma, double coef0, int64_t degree):
        super().__init__(np.inf, False)
        self.gamma, self.coef0, self.degree, self.compiled = gamma, coef0, degree, True

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef double base[WIDTH]
        cdef double* line
        cdef double gamma = self.gamma, coef0 = self.coef0
        cdef Py_ssize_t r, lane
        cdef int64_t degree
        for r in range(tile.n):
            line, degree = <double*> out + r * WIDTH, self.degree
            for lane in range(WIDTH):
                base[lane] = gamma * (<double*> tile.values)[r * WIDTH + lane] + coef0
            for lane in range(WIDTH):
                line[lane] = base[lane] if degree & 1 else 1
            while degree > 1:
                degree >>= 1
                for lane in range(WIDTH):
                    base[lane] *= base[lane]
                for lane in range(WIDTH if degree & 1 else 0):
                    line[lane] *= base[lane]
        return 0


cdef class LookupReader(Reader):
    """Values from a matrix that is given whole."""

    def __init__(self, GramCache cache, const double[:, ::1] matrix, double cost):
        super().__init__(cache, False, cost, FEWEST_ROWS)
        self.matrix = matrix

    cdef int compute(
        self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages
    ) except -1 nogil:
        cdef Py_ssize_t r, c
        cdef const double* line
        for r in range(n):
            line = &self.matrix[rows[r], 0]
            for c in range(stripe.width):
                (<double*> pages[r])[c] = line[stripe.columns[c]]
        return 0


cdef class CallReader(Reader):
    """Values from Python: ``function(rows, columns)`` takes indices and gives a float64 array."""

    def __init__(self, GramCache cache, function, double cost):
        super().__init__(cache, False, cost, LARGE_BATCH)
        self.function = function

    cdef int compute(
        self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages
    ) except -1 nogil:
        with gil:
            call_for(self.function, stripe, rows, n, pages)
        return 0


cdef call_for(function, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages):
    cdef const double[:, ::1] values = function(
        np.array(<Py_ssize_t[:n]> <Py_ssize_t*> rows),
        np.array(<Py_ssize_t[:stripe.width]> <Py_ssize_t*> stripe.columns),
    )
    cdef Py_ssize_t r
    for r in range(n):
        memcpy(pages[r], &values[r, 0], stripe.width * sizeof(double))
