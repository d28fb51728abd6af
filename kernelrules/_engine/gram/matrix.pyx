"""A Gram matrix that is never formed: sums of its rows and small blocks, through the cache.

    Gram        what all threads share: the cache, and readers in float32 and float64
    Columns     a list of columns, cut into stripes and packed. Problems may share them.
    GramView    one solver's access: ``add`` a weighted sum of rows, or get a square ``block``

Every choice here follows from sizes and estimated costs, never from a clock or from what the
cache holds, so results do not depend on the threads. Only the choice of which thread computes a
page may look at the cache.
"""

import numpy as np

from ..._parallel.threads import run_blocks

from cython cimport floating
from libc.string cimport memset

from kernelrules._engine.simd.stages cimport WIDTH
from kernelrules._engine.tiles.row_view cimport aligned

cdef extern from "simd.h" nogil:
    void prefetch "kr_prefetch"(const void* address)

# Times are in nanoseconds, as measured on a server core with AVX-512.
cdef double HIT_COST = 0.25  # to read a value back from memory
# A cheaper value is computed again: writing it to new memory and reading it would take longer.
cdef double DEAR = 0.9
cdef double SHORTEST_TASK = 1.5e5  # that repays waking a thread
cdef double LONGEST_TASK = 3e7  # so that Ctrl-C is noticed
cdef enum:
    # Rows as short as this are kept however cheap, since they stay in the processor's caches.
    SHORT_ROW = 512
    # Up to here a dear block is cut from whole rows, most of which are about to be added anyway.
    WHOLE_ROW = 4096
    # A stripe that is not kept need not fill a page, and narrow ones divide evenly among threads.
    NARROW_STRIPE = 256
    TASK_ROWS = 18  # of a block that threads share: a multiple of the source's 6


cdef struct Pick:
    int in_block, in_page


cdef class Columns:
    """Made by `Gram.columns`. ``a + b`` are those of both, and share their pages."""

    def __add__(self, Columns other):
        cdef Columns both = new_columns(
            np.concatenate([self.indices, other.indices]),
            self.n_stripes + other.n_stripes,
            self.float32,
        )
        cdef Py_ssize_t s
        both.memory += [self, other]
        both.kept = self.kept or other.kept
        both.whole_rows = self.whole_rows and other.whole_rows and both.n <= WHOLE_ROW
        for s in range(self.n_stripes):
            both.stripes[s] = self.stripes[s]
        for s in range(other.n_stripes):
            both.stripes[self.n_stripes + s] = other.stripes[s]
        return both


cdef Columns new_columns(indices, Py_ssize_t n_stripes, bint float32):
    cdef Columns columns = Columns()
    cdef const Py_ssize_t[::1] rows = indices
    columns.indices, columns.rows, columns.n = indices, &rows[0], rows.shape[0]
    columns.float32, columns.n_stripes, columns.memory = float32, n_stripes, []
    columns.stripes = <Stripe*> aligned(columns.memory, n_stripes * sizeof(Stripe))
    return columns


cdef class Gram:
    """``make_reader(float32)`` makes a `Reader` on ``cache``. A value takes about ``cost`` ns.

    The matrix is ``height`` times what the readers give. With ``errors`` there are float32 values
    too: column j's are within errors[j], and typically within ``rounding`` times the height.
    ``linear`` holds the rows when the values are their dot products. Unless ``threaded``, values
    are only ever asked for by the calling thread. ``n_made`` values were computed in advance.

    A linear ``term`` may be added to the matrix. Its sums cost no pass over pairs of rows. Nor do
    those of a matrix that has a ``series``.
    """

    def __init__(
        self, GramCache cache, make_reader, double cost, *, height=1, errors=None, rounding=0,
        linear=None, threaded=True, n_made=0,
    ):
        self.cache, self.make_reader, self.threaded = cache, make_reader, threaded
        self.has_float32, self.errors, self.rounding = errors is not None, errors, rounding
        self.cost, self.height, self.linear = cost, height, linear
        self.readers, self.idle, self.n_made = [], [[], []], n_made

    @property
    def evaluations(self):
        """The kernel values computed so far."""
        return self.n_made or sum([reader.evaluations for reader in self.readers])

    @property
    def peak_bytes(self):
        """The most memory that kept values have taken."""
        return self.cache.peak_bytes + 8 * self.n_made

    @property
    def misses(self):
        """The pages computed so far, whether they were then kept or not."""
        return self.cache.misses + sum([reader.bypasses for reader in self.readers])

    def diagonal(self, const Py_ssize_t[::1] rows):
        """Each of these rows' value with itself, in float64."""
        cdef double[:, ::1] block = np.empty((WIDTH, WIDTH))
        cdef double[::1] values = np.empty(rows.shape[0])
        cdef Reader reader = self.take_reader(False, 1)
        cdef Py_ssize_t start, n, r
        cdef Stripe stripe
        for start in range(0, rows.shape[0], WIDTH):
            n = min(WIDTH, rows.shape[0] - start)
            stripe = Stripe(&rows[start], n, NULL, 0, False, False)
            gather(reader, &stripe, NULL, 0, 0, &rows[start], n, &block[0, 0], WIDTH)
            for r in range(n):
                values[start + r] = self.height * block[r, r]
        self.put_back(reader)
        return values.base if self.term is None else values.base + self.term.diagonal(rows)

    cdef Reader take_reader(self, bint float32, double factor):
        cdef Reader reader
        try:
            reader = self.idle[float32].pop()
        except IndexError:
            reader = self.make_reader(float32)
            self.readers.append(reader)
        reader.factor = factor
        return reader

    cdef put_back(self, Reader reader):
        self.idle[reader.float32].append(reader)

    cpdef Columns columns(self, indices, bint float32, bint kept=True, bint raw=False):
        """Columns whose rows are ``kept`` if that pays; as squared distances if ``raw``."""
        cdef Reader reader = self.take_reader(float32, 1)
        cdef Py_ssize_t n = len(indices), start = 0, stop, s
        cdef Py_ssize_t n_panels = (n + WIDTH - 1) // WIDTH
        cdef bint dear = reader.cost >= DEAR
        kept &= dear or (n <= SHORT_ROW and not raw)
        cdef Py_ssize_t width = reader.page_width if kept or dear else NARROW_STRIPE
        cdef Py_ssize_t n_stripes = (n - 1) // min(width, reader.page_width) + 1
        cdef Columns columns = new_columns(indices, n_stripes, float32)
        cdef int64_t first = self.cache.new_stripes(n_stripes)
        columns.kept = kept
        columns.whole_rows = kept and n <= (WHOLE_ROW if dear else SHORT_ROW)
        for s in range(n_stripes):
            stop = min(n_panels * (s + 1) // n_stripes * WIDTH, n)
            columns.stripes[s] = Stripe(
                columns.rows + start, stop - start, NULL, first + s, kept, raw and kept
            )
            reader.pack(columns.stripes + s, columns.memory)
            start = stop
        self.put_back(reader)
        return columns


cdef class GramView:
    """The matrix with its squared distances times ``factor``, on up to ``n_threads`` threads."""

    def __init__(self, Gram gram, double factor, int n_threads):
        self.gram, self.factor, self.n_threads = gram, factor, n_threads if gram.threaded else 1
        if gram.linear is not None:
            self.direction = np.empty(gram.linear.d)
        if gram.term is not None:
            self.term, self.spare = GramView(gram.term, 1, 1), np.empty(0)

    def sums(self, Columns columns, const Py_ssize_t[::1] rows, const double[::1] weights):
        """weights @ K[rows, columns], in the columns' precision."""
        cdef double[::1] sums = np.zeros(columns.n)
        if not rows.shape[0]:
            return sums.base
        self.use(columns.float32)
        try:
            with nogil:
                self.add(columns, &rows[0], &weights[0], rows.shape[0], &sums[0])
        finally:
            self.release()
        return sums.base

    cdef use(self, bint float32):
        """Work in this precision, until `release` or the next call."""
        self.release()
        self.reader = self.gram.take_reader(float32, self.factor)
        if self.term is not None:
            self.term.use(False)

    cdef release(self):
        if self.reader is not None:
            self.gram.put_back(self.reader)
            self.reader = None
        if self.term is not None:
            self.term.release()

    cdef double row_cost(self, Columns columns, Py_ssize_t n_in_play) noexcept nogil:
        """The expected time to add a row, when ``n_in_play`` different rows are being added."""
        cdef double n_bytes = <double> n_in_play * columns.n * self.reader.value_bytes
        if self.gram.linear is not None and not columns.whole_rows:
            return columns.n * self.reader.cost / WIDTH
        if columns.kept and n_bytes <= self.gram.cache.max_bytes:
            return columns.n * HIT_COST
        return columns.n * self.reader.cost

    cdef int add(
        self, Columns columns, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) except -1 nogil:
        """sums = weights @ K[rows, columns]"""
        cdef double cost = self.reader.cost * columns.n
        # Whole batches, so that the order of the additions is the same however they are split.
        cdef Py_ssize_t batch = self.reader.batch, start = 0, c
        cdef Py_ssize_t step = <Py_ssize_t> (LONGEST_TASK * columns.n_stripes / cost / batch + 1)
        cdef double height = self.gram.height
        memset(sums, 0, columns.n * sizeof(double))
        if self.gram.linear is not None and not columns.whole_rows:
            self.add_linear(columns, rows, weights, n, sums)
            height = 1
        elif n * cost < (2 * SHORTEST_TASK if self.n_threads > 1 else LONGEST_TASK):
            add_stripes(self.reader, columns, 0, columns.n_stripes, rows, weights, n, sums)
        else:
            while start < n:
                with gil:
                    add_in_tasks(
                        self, columns, rows + start, weights + start,
                        min(step * batch, n - start), sums,
                    )
                start += step * batch
        for c in range(columns.n if height != 1 else 0):
            sums[c] *= height
        if self.term is not None:
            self.term.add_linear(columns, rows, weights, n, sums)
        return 0

    cdef int block(
        self, Columns columns, const Py_ssize_t* places, const Py_ssize_t* rows, Py_ssize_t n,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        """out = K[rows, rows]. ``places`` says where each of the rows is among ``columns``."""
        cdef int64_t misses = self.gram.cache.misses if self.n_threads > 1 else 0
        cdef double page_cost = self.reader.cost * columns.n / columns.n_stripes
        if not columns.whole_rows:
            compute_block(self.reader, rows, n, out, stride)
        elif self.n_threads == 1:
            cut_block(self.reader, columns, places, rows, n, 0, n, out, stride)
        else:  # About as many rows are new as in the last block.
            if (n * columns.n_stripes - self.last_hits) * page_cost < 2 * SHORTEST_TASK:
                cut_block(self.reader, columns, places, rows, n, 0, n, out, stride)
            else:
                with gil:
                    cut_in_tasks(self, columns, places, rows, n, out, stride)
            self.last_hits = n * columns.n_stripes - (self.gram.cache.misses - misses)
        return self.complete(rows, n, out, stride)

    cdef int square(
        self, const Stripe* stripes, const Py_ssize_t* rows, Py_ssize_t n, double* out,
        Py_ssize_t stride,
    ) except -1 nogil:
        """out = K[rows, rows], where the rows are all the columns of these stripes, in order."""
        cdef Py_ssize_t offset = 0
        while offset < n:
            gather(self.reader, stripes, NULL, 0, offset, rows, n, out, stride)
            offset += stripes.width
            stripes += 1
        return self.complete(rows, n, out, stride)

    cdef int complete(
        self, const Py_ssize_t* rows, Py_ssize_t n, double* out, Py_ssize_t stride
    ) except -1 nogil:
        """Multiply a block by the kernel's height, and add the term's."""
        cdef Py_ssize_t r, c
        cdef double height = self.gram.height
        for r in range(n if height != 1 else 0):
            for c in range(n):
                out[r * stride + c] *= height
        if self.term is None or not n:
            return 0
        if self.spare.shape[0] < n * n:
            with gil:
                self.spare = np.empty(n * n)
        cdef double* values = &self.spare[0]
        compute_block(self.term.reader, rows, n, values, n)
        height = self.term.gram.height
        for r in range(n):
            for c in range(n):
                out[r * stride + c] += height * values[r * n + c]
        return 0

    cdef void add_linear(
        self, Columns columns, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) noexcept nogil:
        """A sum of dot products is the dot product with a sum."""
        cdef double* direction = &self.direction[0]
        cdef Py_ssize_t r
        memset(direction, 0, self.gram.linear.d * sizeof(double))
        for r in range(n):
            add_row(self.gram.linear, rows[r], self.gram.height * weights[r], direction)
        for r in range(columns.n):
            sums[r] += dot_row(self.gram.linear, columns.rows[r], direction)

    cdef void forget(self, Columns columns) noexcept nogil:
        """Free the pages of columns that were made for this view alone."""
        if columns.kept:
            self.gram.cache.forget(columns.stripes[0].number, columns.n_stripes)


cdef int add_stripes(
    Reader reader, Columns columns, Py_ssize_t first, Py_ssize_t end, const Py_ssize_t* rows,
    const double* weights, Py_ssize_t n, double* sums,
) except -1 nogil:
    cdef Py_ssize_t s, start
    for s in range(end):
        start = 0
        while s >= first and start < n:
            reader.add(
                columns.stripes + s, rows + start, weights + start, min(reader.batch, n - start),
                sums,
            )
            start += reader.batch
        sums += columns.stripes[s].width
    return 0


cdef add_in_tasks(
    GramView view, Columns columns, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
    double* sums,
):
    cdef double cost = view.reader.cost * columns.n * n
    cdef Py_ssize_t n_stripes = columns.n_stripes
    cdef Py_ssize_t n_tasks = <Py_ssize_t> min(
        n_stripes, max(cost / LONGEST_TASK, min(cost / SHORTEST_TASK, 4 * view.n_threads), 1)
    )

    def work(Py_ssize_t task):
        cdef Reader reader = view.gram.take_reader(columns.float32, view.factor)
        with nogil:
            add_stripes(
                reader, columns, n_stripes * task // n_tasks, n_stripes * (task + 1) // n_tasks,
                rows, weights, n, sums,
            )
        view.gram.put_back(reader)

    run_blocks(work, n_tasks, view.n_threads)


cdef int cut_block(
    Reader reader, Columns columns, const Py_ssize_t* places, const Py_ssize_t* rows, Py_ssize_t n,
    Py_ssize_t first, Py_ssize_t end, double* out, Py_ssize_t stride,
) except -1 nogil:
    """Some lines of a block of n rows, from whole rows."""
    cdef Py_ssize_t s, offset = 0
    for s in range(columns.n_stripes):
        gather(
            reader, columns.stripes + s, places, n, offset, rows + first, end - first,
            out + first * stride, stride,
        )
        offset += columns.stripes[s].width
    return 0


cdef cut_in_tasks(
    GramView view, Columns columns, const Py_ssize_t* places, const Py_ssize_t* rows, Py_ssize_t n,
    double* out, Py_ssize_t stride,
):
    def work(Py_ssize_t task):
        cdef Reader reader = view.gram.take_reader(columns.float32, view.factor)
        cdef Py_ssize_t first = task * TASK_ROWS, end = min(first + TASK_ROWS, n)
        with nogil:
            cut_block(reader, columns, places, rows, n, first, end, out, stride)
        view.gram.put_back(reader)

    run_blocks(work, (n + TASK_ROWS - 1) // TASK_ROWS, view.n_threads)


cdef int compute_block(
    Reader reader, const Py_ssize_t* rows, Py_ssize_t n, double* out, Py_ssize_t stride
) except -1 nogil:
    """out = K[rows, rows], past the cache."""
    cdef Py_ssize_t offset = 0
    cdef Stripe stripe
    while offset < n:
        stripe = Stripe(rows + offset, min(reader.page_width, n - offset), NULL, 0, False, False)
        gather(reader, &stripe, NULL, 0, offset, rows, n, out, stride)
        offset += stripe.width
    return 0


cdef int gather(
    Reader reader, const Stripe* stripe, const Py_ssize_t* places, Py_ssize_t n_places,
    Py_ssize_t offset, const Py_ssize_t* rows, Py_ssize_t n, double* out, Py_ssize_t stride,
) except -1 nogil:
    """Copy the part of a block that a stripe holds, whose first column is at ``offset``.

    NULL ``places`` are 0, 1, 2, ...
    """
    cdef Py_ssize_t start = 0, count, r, c, n_picks = 0
    cdef Pick picks[LARGEST_BLOCK]
    cdef const Pick* listed = picks if places else NULL
    cdef double* line = out if places else out + offset
    for c in range(n_places):
        picks[n_picks] = Pick(<int> c, <int> (places[c] - offset))
        n_picks += offset <= places[c] < offset + stripe.width
    if not places:
        n_picks = stripe.width
    while start < n and n_picks:
        count = min(reader.batch, n - start)
        reader.open(stripe, rows + start, count)
        for r in range(count):
            page, ahead = reader.pages[r], reader.pages[min(r + 2, count - 1)]
            if reader.float32:
                copy_values(<float*> page, <float*> ahead, listed, n_picks, line)
            else:
                copy_values(<double*> page, <double*> ahead, listed, n_picks, line)
            line += stride
        reader.close(stripe, count)
        start += count
    return 0


cdef inline void copy_values(
    const floating* page, const floating* ahead, const Pick* picks, Py_ssize_t n, double* line
) noexcept nogil:
    """The picked values of a page or, without ``picks``, its first n.

    Pages lie far apart in memory, so the same values of the one ``ahead`` are sent for.
    """
    cdef Py_ssize_t c
    if picks:
        for c in range(n):
            prefetch(ahead + picks[c].in_page)
            line[picks[c].in_block] = page[picks[c].in_page]
    else:
        for c in range(n):
            line[c] = page[c]


cdef inline void add_row(RowView X, Py_ssize_t i, double weight, double* to) noexcept nogil:
    cdef Py_ssize_t k
    if X.is_sparse:
        for k in range(X.starts[i], X.starts[i + 1]):
            to[X.features[k]] += weight * X.values[k]
    else:
        for k in range(X.d):
            to[k] += weight * X.dense[i, k]


cdef inline double dot_row(RowView X, Py_ssize_t i, const double* w) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef const double* row
    cdef Py_ssize_t k, part
    if X.is_sparse:
        for k in range(X.starts[i], X.starts[i + 1]):
            sums[0] += w[X.features[k]] * X.values[k]
        return sums[0]
    row = &X.dense[i, 0]
    for k in range(X.d // 4):
        for part in range(4):
            sums[part] += w[4 * k + part] * row[4 * k + part]
    for k in range(X.d - X.d % 4, X.d):
        sums[0] += w[k] * row[k]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])
