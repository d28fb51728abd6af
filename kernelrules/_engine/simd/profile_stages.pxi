# Second stage: the built-in profiles, as functions of the squared distance.


cdef inline vec formula_at(Formula formula, vec r2, vec nearest, vec factor) noexcept nogil:
    """K at r2 * factor. An exponential tail is divided by its value at `nearest`."""
    cdef vec one = splat(1)
    cdef vec t, tail
    if formula == GAUSSIAN:
        return exp_minus((r2 - nearest) * factor)
    if formula == NEAREST:
        return where_le(r2, nearest, one)
    if formula > GAUSSIAN:
        factor = factor * splat(1 if formula == EXPONENTIAL else 3 if formula == MATERN32 else 5)
        t = vsqrt(r2 * factor)
        tail = exp_minus(t - vsqrt(nearest * factor))
        if formula == EXPONENTIAL:
            return tail
        t = where_le(splat(1e-305 if sizeof(real) == 8 else 1e-30), tail, t)  # not inf * 0
        if formula == MATERN32:
            return tail * (one + t)
        return tail * (one + t * (one + t * splat(1.0 / 3)))
    r2 = r2 * factor
    if formula == UNIFORM:
        return where_le(r2, one, one)
    if formula == TRIANGULAR:
        r2 = vsqrt(r2)
    elif formula == TRICUBE:
        r2 = r2 * vsqrt(r2)
    t = vmax(one - r2, splat(0))
    if formula == BIWEIGHT:
        return t * t
    if formula == TRICUBE:
        return t * t * t
    return t


cdef inline void apply_formula(
    Formula formula, const vec* tile, Py_ssize_t n, vec factor, const vec* nearest, vec* out
) noexcept nogil:
    # Four vectors a step: one exponential alone would wait on its own chain of products.
    cdef vec values[4]
    cdef Py_ssize_t start = 0, size = n * ACROSS
    cdef int i
    while start + 4 <= size:
        for i in range(4):
            values[i] = formula_at(formula, tile[start + i], nearest[(start + i) % ACROSS], factor)
        for i in range(4):
            out[start + i] = values[i]
        start += 4
    while start < size:
        out[start] = formula_at(formula, tile[start], nearest[start % ACROSS], factor)
        start += 1


cdef void profile(
    Formula formula, const void* tile, Py_ssize_t n, double factor, const double* nearest,
    void* out,
) noexcept nogil:
    """out = K(tile * factor), relative to each lane's `nearest` unless that is NULL."""
    cdef vec least[ACROSS]
    cdef const vec* r2 = <const vec*> tile
    cdef vec scale = splat(factor)
    cdef int v
    for v in range(ACROSS):
        least[v] = splat(0)
    if nearest != NULL:
        narrow(nearest, least)
    # A constant first argument gives the most used formulas a loop without branches.
    if formula == GAUSSIAN:
        apply_formula(GAUSSIAN, r2, n, scale, least, <vec*> out)
    elif formula == UNIFORM:
        apply_formula(UNIFORM, r2, n, scale, least, <vec*> out)
    elif formula == EPANECHNIKOV:
        apply_formula(EPANECHNIKOV, r2, n, scale, least, <vec*> out)
    else:
        apply_formula(formula, r2, n, scale, least, <vec*> out)


cdef uint32_t look_up(
    const void* grid, double low, double high, const void* r2, int n, double factor, void* s,
    void* out,
) noexcept nogil:
    return kr_look_up(
        <const real*> grid, low, high, <const real*> r2, n, factor, <real*> s, <real*> out
    )


cdef int call_plugin(
    Plugin function, void* user_data, const void* r2, Py_ssize_t n, double edge, void* out,
    double* spoiled,
) noexcept nogil:
    """A compiled plugin on n float64 rows, made zero past `edge` and where a row is left out.

    A value that is not finite makes its lane of `spoiled` NaN.
    """
    cdef int v, status = function(<const double*> r2, <double*> out, n * WIDTH, user_data)
    cdef vec limit = splat(min(edge, DBL_MAX))
    cdef vec zeros[ACROSS]
    cdef vec value
    cdef Py_ssize_t j
    narrow(spoiled, zeros)
    for j in range(n):
        for v in range(ACROSS):
            value = (<vec*> out)[j * ACROSS + v]
            value = where_le((<const vec*> r2)[j * ACROSS + v], limit, value)
            (<vec*> out)[j * ACROSS + v] = value
            zeros[v] += value * splat(0)
    widen(zeros, spoiled)
    return status


cdef inline bint all_zero(const vec* lanes) noexcept nogil:
    cdef int lane
    for lane in range(LANES * ACROSS):
        if (<const real*> lanes)[lane] != 0:
            return False
    return True


cdef bint roots(const void* r2, Py_ssize_t n, double factor, void* out) noexcept nogil:
    """out = sqrt(r2 * factor) on n rows, and whether all are finite."""
    cdef vec zeros[ACROSS]
    cdef vec value
    cdef Py_ssize_t j
    cdef int v
    for v in range(ACROSS):
        zeros[v] = splat(0)
    for j in range(n):
        for v in range(ACROSS):
            value = (<const vec*> r2)[j * ACROSS + v] * splat(factor)
            zeros[v] += value * splat(0)
            (<vec*> out)[j * ACROSS + v] = vsqrt(value)
    return all_zero(zeros)


cdef bint accept(const void* values, Py_ssize_t n, bint logarithms, void* out) noexcept nogil:
    """Copy n rows of a plugin's values, and say whether all are finite.

    Logarithms are negated, and may be minus infinity.
    """
    cdef vec zeros[ACROSS]
    cdef vec value, sign = splat(-1 if logarithms else 1)
    cdef vec cap = splat(0 if logarithms else INFINITY)
    cdef Py_ssize_t j
    cdef int v
    for v in range(ACROSS):
        zeros[v] = splat(0)
    for j in range(n):
        for v in range(ACROSS):
            value = (<const vec*> values)[j * ACROSS + v] * sign
            zeros[v] += vmin(cap, value) * splat(0)  # vmin gives its second argument for NaN
            (<vec*> out)[j * ACROSS + v] = value
    return all_zero(zeros)
