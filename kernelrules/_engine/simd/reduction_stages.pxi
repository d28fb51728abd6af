# Third stage: weighted sums over a tile's rows.

cdef enum:
    COLUMNS = 4  # summed together, so that each kernel value is loaded once for all of them
    LONE_COLUMNS = 64


cdef inline void add_lanes(const vec* part, int n_lanes, double* sums) noexcept nogil:
    cdef int lane
    for lane in range(n_lanes):
        sums[lane] += (<const real*> part)[lane]


cdef inline void add_lone(
    const real* tile, const Py_ssize_t* rows, Py_ssize_t n, const real* values,
    Py_ssize_t n_columns, double* sums,
) noexcept nogil:
    """`add_run` for one query, with the columns in the lanes."""
    cdef real block[LONE_COLUMNS]
    cdef const real* line
    cdef real value
    cdef Py_ssize_t i, j, count, first = 0
    while first < n_columns:
        count = min(LONE_COLUMNS, n_columns - first)
        for i in range(count):
            block[i] = 0
        for j in range(n):
            line, value = values + rows[j] * n_columns + first, tile[j * WIDTH]
            for i in range(count):
                block[i] += value * line[i]
        for i in range(count):
            sums[(first + i) * WIDTH] += block[i]
        first += count


cdef inline void add_run(
    const vec* tile, const Py_ssize_t* rows, Py_ssize_t n, const real* values,
    Py_ssize_t n_columns, Py_ssize_t n_lanes, double* sums,
) noexcept nogil:
    cdef vec block[2 * COLUMNS]
    cdef vec single[ACROSS]
    cdef vec value
    cdef Py_ssize_t j, column = 0
    cdef int i, pair
    if n_lanes == 1 and n_columns >= 2 * COLUMNS:
        add_lone(<const real*> tile, rows, n, values, n_columns, sums)
        return
    while column + COLUMNS <= n_columns:
        for pair in range((n_lanes + 2 * LANES - 1) // (2 * LANES)):
            for i in range(2 * COLUMNS):
                block[i] = splat(0)
            for j in range(n):
                for i in range(COLUMNS):
                    value = splat(values[rows[j] * n_columns + column + i])
                    block[2 * i] += tile[j * ACROSS + 2 * pair] * value
                    block[2 * i + 1] += tile[j * ACROSS + 2 * pair + 1] * value
            for i in range(COLUMNS):
                add_lanes(block + 2 * i, 2 * LANES, sums + (column + i) * WIDTH + 2 * pair * LANES)
        column += COLUMNS
    while column < n_columns:
        for i in range(ACROSS):
            single[i] = splat(0)
        for j in range(n):
            value = splat(values[rows[j] * n_columns + column])
            for i in range(ACROSS):
                single[i] += tile[j * ACROSS + i] * value
        add_lanes(single, WIDTH, sums + column * WIDTH)
        column += 1


cdef void add_columns(
    const void* tile, const Py_ssize_t* rows, Py_ssize_t n, const int32_t* groups,
    const void* values, Py_ssize_t n_columns, Py_ssize_t n_lanes, double* sums,
) noexcept nogil:
    """sums[groups[row], column, lane] += values[row, column] * tile. NULL is one group.

    Neighbouring rows of one group are summed in registers, so sorted groups are quickest. Lanes
    from `n_lanes` on may be left out.
    """
    cdef Py_ssize_t start = 0, stop = n, group = 0
    while start < n:
        if groups != NULL:
            group = groups[rows[start]]
            stop = start + 1
            while stop < n and groups[rows[stop]] == group:
                stop += 1
        add_run(
            <const vec*> tile + start * ACROSS, rows + start, stop - start, <const real*> values,
            n_columns, n_lanes, sums + group * n_columns * WIDTH,
        )
        start = stop


cdef void add_squares(
    const void* weights, const void* queries, const void* row, const void* scales, Py_ssize_t d,
    void* sums,
) noexcept nogil:
    """sums[k, lane] += weights[lane] * ((queries[k, lane] - row[k]) * scales[k])^2"""
    cdef vec weight[ACROSS]
    cdef vec u, value, scale
    cdef Py_ssize_t k
    cdef int v
    for v in range(ACROSS):
        weight[v] = (<const vec*> weights)[v]
    for k in range(d):
        value = splat((<const real*> row)[k])
        scale = splat((<const real*> scales)[k])
        for v in range(ACROSS):
            u = ((<const vec*> queries)[k * ACROSS + v] - value) * scale
            (<vec*> sums)[k * ACROSS + v] += (weight[v] * u) * u


cdef void add_outer(
    const void* weights, const void* terms, Py_ssize_t n, Py_ssize_t n_left, Py_ssize_t n_terms,
    void* sums,
) noexcept nogil:
    """Add weights[j] * terms[j, a] * terms[j, b] over j, for a < n_left and b >= a, in turn."""
    cdef const vec* term = <const vec*> terms
    cdef vec* out = <vec*> sums
    cdef vec total[ACROSS]
    cdef Py_ssize_t a, b, j
    cdef int v
    for a in range(n_left):
        for b in range(a, n_terms):
            for v in range(ACROSS):
                total[v] = out[v]
            for j in range(n):
                for v in range(ACROSS):
                    total[v] += (
                        (<const vec*> weights)[j * ACROSS + v]
                        * term[(j * n_terms + a) * ACROSS + v]
                        * term[(j * n_terms + b) * ACROSS + v]
                    )
            for v in range(ACROSS):
                out[v] = total[v]
            out += ACROSS
