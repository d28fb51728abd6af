# First stage: a tile of squared distances, dot products or similarities.

cdef enum:
    # A block of 6 rows x 2 vectors of sums, with its operands, fills AVX2's 16 registers.
    BLOCK = 6
    # Sums in flight that keep two multiply-add units, four cycles deep, busy.
    CHAINS = 8
    # A sparse product of one vector waits for its loads instead.
    NARROW_CHAINS = 4

cdef enum Term:
    PRODUCT
    SQUARE
    SCALED_SQUARE
    SCALED_SIZE
    SCALED_LARGEST
    CHI_SQUARE
    DIFFERENT_BITS


cdef inline vec accumulate(Term term, vec total, vec q, vec x, vec scale) noexcept nogil:
    cdef vec difference = q - x
    if term == PRODUCT:
        return total + q * x
    if term == DIFFERENT_BITS:
        return total + count_differences(q, x)
    if term == CHI_SQUARE:
        return total + difference * (difference / vmax(q + x, tiny()))
    if term == SCALED_SIZE:
        return total + size(difference) * scale
    if term == SCALED_LARGEST:
        return vmax(total, size(difference) * scale)
    if term == SCALED_SQUARE:
        difference = difference * scale
    return total + difference * difference


cdef inline void add_block(
    Term term, const vec* queries, const real** x, const real* scales, Py_ssize_t start,
    Py_ssize_t stop, vec* sums,
) noexcept nogil:
    cdef vec block[2 * BLOCK]
    cdef vec left, right, value, scale = splat(1)
    cdef Py_ssize_t k
    cdef int i
    for i in range(2 * BLOCK):
        block[i] = splat(0)
    for k in range(start, stop):
        left = queries[k * ACROSS]
        right = queries[k * ACROSS + 1]
        if SCALED_SQUARE <= term <= SCALED_LARGEST:
            scale = splat(scales[k])
        for i in range(BLOCK):
            value = splat(x[i][k])
            block[2 * i] = accumulate(term, block[2 * i], left, value, scale)
            block[2 * i + 1] = accumulate(term, block[2 * i + 1], right, value, scale)
    for i in range(2 * BLOCK):
        if start == 0:
            sums[i] = block[i]
        else:
            sums[i] = vmax(sums[i], block[i]) if term == SCALED_LARGEST else sums[i] + block[i]


cdef inline vec from_product(vec product, vec query_norms, real row_norm) noexcept nogil:
    return vmax((query_norms + splat(row_norm)) - splat(2) * product, splat(0))


cdef inline vec from_sum(
    Term term, vec total, const Rows* X, vec query_norms, Py_ssize_t row
) noexcept nogil:
    if term != PRODUCT:
        return total * splat(X.factor)
    if X.norms == NULL:
        return total
    return from_product(total, query_norms, (<const real*> X.norms)[row])


cdef inline void fill_unused(vec* tile, Py_ssize_t n, int n_filled) noexcept nogil:
    """Later stages look at whole rows of a tile, so the other vectors get copies of the last."""
    cdef Py_ssize_t j
    cdef int v
    for v in range(n_filled, ACROSS):
        for j in range(n):
            tile[j * ACROSS + v] = tile[j * ACROSS + n_filled - 1]


cdef inline void fill_narrow(
    Term term, const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, vec* tile
) noexcept nogil:
    """`fill_dense` for queries that fit in one vector. It adds in the same order."""
    cdef const real* x[CHAINS]
    cdef vec block[CHAINS]
    cdef vec sums[CHAINS]
    cdef vec query_norms[ACROSS]
    cdef vec query, scale = splat(1)
    cdef Py_ssize_t first = 0, start, k
    cdef int i
    narrow(lanes.norms, query_norms)
    while first < n:
        for i in range(CHAINS):
            x[i], sums[i] = <const real*> X.values + rows[min(first + i, n - 1)] * X.d, splat(0)
        start = 0
        while start < X.d:
            for i in range(CHAINS):
                block[i] = splat(0)
            for k in range(start, min(start + DEPTH, X.d)):
                query = (<const vec*> lanes.values)[k * ACROSS]
                if SCALED_SQUARE <= term <= SCALED_LARGEST:
                    scale = splat((<const real*> X.scales)[k])
                for i in range(CHAINS):
                    block[i] = accumulate(term, block[i], query, splat(x[i][k]), scale)
            for i in range(CHAINS):
                sums[i] = vmax(sums[i], block[i]) if term == SCALED_LARGEST else sums[i] + block[i]
            start += DEPTH
        for i in range(CHAINS):
            if first + i < n:
                tile[(first + i) * ACROSS] = from_sum(
                    term, sums[i], X, query_norms[0], rows[first + i]
                )
        first += CHAINS
    fill_unused(tile, n, 1)


cdef inline void put_block(
    Term term, const vec* sums, const Rows* X, const vec* query_norms, const Py_ssize_t* rows,
    Py_ssize_t count, vec* out,
) noexcept nogil:
    cdef int i, half
    for i in range(BLOCK):
        for half in range(2 if i < count else 0):
            out[i * ACROSS + half] = from_sum(
                term, sums[2 * i + half], X, query_norms[half], rows[i]
            )


cdef inline void fill_dense(
    Term term, const Lanes* lanes, const Rows* given, const Py_ssize_t* rows, Py_ssize_t n,
    vec* tile,
) noexcept nogil:
    cdef Rows copy = given[0]  # which no store to the tile can change
    cdef const Rows* X = &copy
    cdef const real* x[BLOCK]
    cdef const real* ahead
    cdef vec sums[2 * BLOCK]
    cdef vec short_sums[2 * BLOCK]
    cdef vec query_norms[ACROSS]
    cdef const vec* queries
    cdef vec* out
    cdef Py_ssize_t first = 0, count, start, d = X.d
    cdef int i, pair, line, n_pairs = ACROSS // 2 - lanes.unused // (2 * LANES)
    if lanes.unused >= WIDTH - LANES:
        fill_narrow(term, lanes, X, rows, n, tile)
        return
    narrow(lanes.norms, query_norms)
    while first < n:
        count = min(BLOCK, n - first)
        for i in range(BLOCK):  # the last block repeats its last row
            x[i] = <const real*> X.values + rows[min(first + i, n - 1)] * d
        for pair in range(n_pairs):
            queries = <const vec*> lanes.values + 2 * pair
            out, start = tile + first * ACROSS + 2 * pair, 0
            if d <= DEPTH and count == BLOCK:  # With no loop over depths, sums stay in registers.
                add_block(term, queries, x, <const real*> X.scales, 0, d, short_sums)
                put_block(term, short_sums, X, query_norms + 2 * pair, rows + first, BLOCK, out)
                continue
            while True:
                # Long rows come from far apart, and from beyond the cache.
                if pair == 0 and start + DEPTH <= d and first + BLOCK < n:
                    for i in range(BLOCK):
                        ahead = <const real*> X.values + rows[min(first + BLOCK + i, n - 1)] * d
                        for line in range(DEPTH * <int> sizeof(real) // 64):
                            prefetch(<const char*> (ahead + start) + 64 * line)
                add_block(
                    term, queries, x, <const real*> X.scales, start, min(start + DEPTH, d), sums
                )
                start += DEPTH
                if start >= d:
                    break
            put_block(term, sums, X, query_norms + 2 * pair, rows + first, count, out)
        first += BLOCK
    fill_unused(tile, n, 2 * n_pairs)


cdef void differences(
    const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, void* tile
) noexcept nogil:
    if X.measure == SQUARES and X.scales == NULL:
        fill_dense(SQUARE, lanes, X, rows, n, <vec*> tile)
    elif X.measure == SQUARES:
        fill_dense(SCALED_SQUARE, lanes, X, rows, n, <vec*> tile)
    elif sizeof(real) == 4:  # The other measures' dense rows are never packed in float32.
        return
    elif X.measure == ABSOLUTE:
        fill_dense(SCALED_SIZE, lanes, X, rows, n, <vec*> tile)
    elif X.measure == LARGEST:
        fill_dense(SCALED_LARGEST, lanes, X, rows, n, <vec*> tile)
    elif X.measure == CHI2:
        fill_dense(CHI_SQUARE, lanes, X, rows, n, <vec*> tile)
    else:
        fill_dense(DIFFERENT_BITS, lanes, X, rows, n, <vec*> tile)
    finish(lanes, X, rows, n, <vec*> tile)


cdef void products(
    const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, void* tile
) noexcept nogil:
    fill_dense(PRODUCT, lanes, X, rows, n, <vec*> tile)
    finish(lanes, X, rows, n, <vec*> tile)


cdef inline void add_entry(
    int across, const Lanes* lanes, const Rows* X, Py_ssize_t entry, vec* sums
) noexcept nogil:
    cdef Py_ssize_t slot = lanes.slots[X.features[entry]]
    cdef vec value = splat((<const real*> X.values)[entry])
    cdef int v
    for v in range(across):
        sums[v] += (<const vec*> lanes.values)[slot * ACROSS + v] * value


cdef inline void fill_sparse(
    int height, int across, const Lanes* lanes, const Rows* X, const Py_ssize_t* rows,
    const vec* query_norms, vec* out,
) noexcept nogil:
    """`height` rows side by side, as far as the shortest goes, and then the rest of each.

    The queries lie in the first `across` vectors, and the others get copies of the last.
    """
    cdef vec sums[CHAINS + ACROSS]
    cdef Py_ssize_t starts[CHAINS]
    cdef Py_ssize_t p, shortest = PY_SSIZE_T_MAX
    cdef int i, v, own
    for i in range(height):
        starts[i] = X.starts[rows[i]]
        shortest = min(shortest, X.starts[rows[i] + 1] - starts[i])
        for v in range(across):
            sums[i * across + v] = splat(0)
    for p in range(shortest):
        for i in range(height):
            add_entry(across, lanes, X, starts[i] + p, sums + i * across)
    for i in range(height):
        for p in range(starts[i] + shortest, X.starts[rows[i] + 1]):
            add_entry(across, lanes, X, p, sums + i * across)
        for v in range(ACROSS):
            own = min(v, across - 1)
            out[i * ACROSS + v] = from_sum(
                PRODUCT, sums[i * across + own], X, query_norms[own], rows[i]
            )


cdef inline void fill_from_origin(
    Term term, const Lanes* lanes, const Rows* X, Py_ssize_t row, const vec* query_norms, vec* out
) noexcept nogil:
    """A query's distance from the origin, put right in each feature that a sparse row stores."""
    cdef vec sums[ACROSS]
    cdef const vec* q
    cdef vec x
    cdef Py_ssize_t p
    cdef int v
    for v in range(ACROSS):
        sums[v] = query_norms[v]
    for p in range(X.starts[row], X.starts[row + 1]):
        q = <const vec*> lanes.values + <Py_ssize_t> lanes.slots[X.features[p]] * ACROSS
        x = splat((<const real*> X.values)[p])
        for v in range(ACROSS):
            sums[v] += accumulate(term, splat(0) - size(q[v]), q[v], x, splat(1))
    for v in range(ACROSS):
        out[v] = vmax(sums[v], splat(0))


cdef void sparse_products(
    const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, void* tile
) noexcept nogil:
    cdef vec query_norms[ACROSS]
    cdef Py_ssize_t ahead, j = 0
    cdef int i, height = CHAINS // ACROSS
    narrow(lanes.norms, query_norms)
    while X.measure == ABSOLUTE and j < n:
        fill_from_origin(SCALED_SIZE, lanes, X, rows[j], query_norms, <vec*> tile + j * ACROSS)
        j += 1
    while X.measure == CHI2 and j < n:
        fill_from_origin(CHI_SQUARE, lanes, X, rows[j], query_norms, <vec*> tile + j * ACROSS)
        j += 1
    while lanes.unused >= WIDTH - LANES and j + NARROW_CHAINS <= n:
        fill_sparse(NARROW_CHAINS, 1, lanes, X, rows + j, query_norms, <vec*> tile + j * ACROSS)
        j += NARROW_CHAINS
    while height > 1 and j + height <= n:
        for i in range(height):
            ahead = X.starts[rows[min(j + 4 * height + i, n - 1)]]
            prefetch(X.features + ahead)
            prefetch(<const real*> X.values + ahead)
        fill_sparse(height, ACROSS, lanes, X, rows + j, query_norms, <vec*> tile + j * ACROSS)
        j += height
    while j < n:
        fill_sparse(1, ACROSS, lanes, X, rows + j, query_norms, <vec*> tile + j * ACROSS)
        j += 1
    finish(lanes, X, rows, n, <vec*> tile)


cdef void box_distances(
    const Lanes* lanes, const Rows* X, const void* box, double* out
) noexcept nogil:
    """Each lane's squared distance to a box, given as d lows and then d highs."""
    cdef const real* corner = <const real*> box
    cdef vec sums[ACROSS]
    cdef vec query, gap, scale
    cdef Py_ssize_t k
    cdef int v
    for v in range(ACROSS):
        sums[v] = splat(0)
    for k in range(X.d):
        scale = splat(1 if X.scales == NULL else (<const real*> X.scales)[k])
        for v in range(ACROSS):
            query = (<const vec*> lanes.values)[k * ACROSS + v]
            gap = (query - vmin(vmax(query, splat(corner[k])), splat(corner[X.d + k]))) * scale
            if X.measure == SQUARES:
                sums[v] += gap * gap
            else:
                sums[v] = vmax(sums[v], size(gap)) if X.measure == LARGEST else sums[v] + size(gap)
    for v in range(ACROSS):
        sums[v] = sums[v] * splat(X.factor)
    finish(lanes, X, NULL, 1, sums)
    widen(sums, out)


cdef Py_ssize_t sift(
    void* tile, Py_ssize_t* rows, Py_ssize_t n, const double* limits
) noexcept nogil:
    """Keep, in order, the rows that are within some lane's limit, and return their number."""
    cdef vec limit[ACROSS]
    cdef vec line[ACROSS]
    cdef vec gap
    cdef Py_ssize_t j, kept = 0
    cdef int v
    narrow(limits, limit)
    for v in range(ACROSS):  # finite, so that no gap is NaN
        limit[v] = vmin(limit[v], splat(FLT_MAX if sizeof(real) == 4 else DBL_MAX))
    for j in range(n):
        for v in range(ACROSS):
            line[v] = (<vec*> tile)[j * ACROSS + v]
        gap = line[0] - limit[0]
        for v in range(1, ACROSS):
            gap = vmin(gap, line[v] - limit[v])
        for v in range(ACROSS):
            (<vec*> tile)[kept * ACROSS + v] = line[v]
        rows[kept] = rows[j]
        kept += any_le(gap, splat(0))
    return kept


cdef void minima(const void* tile, Py_ssize_t n, double* out) noexcept nogil:
    cdef vec least[ACROSS]
    cdef Py_ssize_t j
    cdef int v
    for v in range(ACROSS):
        least[v] = (<const vec*> tile)[v]
    for j in range(1, n):
        for v in range(ACROSS):
            least[v] = vmin(least[v], (<const vec*> tile)[j * ACROSS + v])
    widen(least, out)


cdef bint any_between(
    const void* tile, Py_ssize_t n, const double* low, const double* high
) noexcept nogil:
    """Whether any value lies in its lane's closed interval."""
    cdef vec lows[ACROSS]
    cdef vec highs[ACROSS]
    cdef vec outside[ACROSS]
    cdef vec value
    cdef Py_ssize_t j
    cdef int v
    cdef bint found = False
    narrow(low, lows)
    narrow(high, highs)
    for v in range(ACROSS):
        outside[v] = splat(1)
    for j in range(n):
        for v in range(ACROSS):
            value = (<const vec*> tile)[j * ACROSS + v]
            outside[v] = vmin(outside[v], vmax(lows[v] - value, value - highs[v]))
    for v in range(WIDTH):
        found |= (<real*> outside)[v] <= 0
    return found
