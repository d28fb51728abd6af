# simd.h, as Cython sees it. Both types are declared as double; the header says what they are.

cdef extern from "simd.h" nogil:
    ctypedef double real "kr_real"
    ctypedef double vec "kr_vec"
    enum:
        LANES "KR_LANES"
        ACROSS "KR_ACROSS"
    vec splat "kr_splat"(real x)
    vec vmin "kr_min"(vec a, vec b)
    vec vmax "kr_max"(vec a, vec b)
    vec vsqrt "kr_sqrt"(vec a)
    vec where_le "kr_where_le"(vec a, vec b, vec x)
    int any_le "kr_any_le"(vec a, vec b)
    vec count_differences "kr_count_differences"(vec a, vec b)
    void prefetch "kr_prefetch"(const void* address)
    vec scale2 "kr_scale2"(vec x, vec counter)

cdef extern from "lookup.h" nogil:
    uint32_t kr_look_up(
        const real* grid, real low, real high, const real* r2, int n, real factor, real* s,
        real* out,
    )


cdef inline vec size(vec x) noexcept nogil:
    return vmax(x, splat(0) - x)


cdef inline vec tiny() noexcept nogil:
    """A floor for a divisor, which makes 0 / 0 zero."""
    return splat(FLT_MIN if sizeof(real) == 4 else DBL_MIN)


cdef inline vec exp_minus(vec t) noexcept nogil:
    """exp(-t) for t >= 0, to a few roundings; 0 well before it would be subnormal."""
    cdef bint float32 = sizeof(real) == 4
    cdef vec limit = splat(60.0 if float32 else 700.0)
    # Adding 1.5 * 2^mantissa rounds to an integer, and leaves it in the low bits.
    cdef vec rounder = splat(12582912.0 if float32 else 6755399441055744.0)
    cdef vec u = vmin(t, limit)
    cdef vec counter = rounder - u * splat(1.4426950408889634)
    cdef vec n = rounder - counter
    cdef vec f, p
    # f = n ln 2 - t lies within ln 2 / 2 of zero. The first part of ln 2 multiplies exactly.
    if float32:
        f = (n * splat(0.693359375) - u) - n * splat(2.12194440e-4)
        p = splat(1.0 / 720)
    else:
        f = (n * splat(0.693145751953125) - u) + n * splat(1.4286068203094173e-06)
        p = splat(1.0 / 479001600) * f + splat(1.0 / 39916800)
        p = p * f + splat(1.0 / 3628800)
        p = p * f + splat(1.0 / 362880)
        p = p * f + splat(1.0 / 40320)
        p = p * f + splat(1.0 / 5040)
        p = p * f + splat(1.0 / 720)
    p = p * f + splat(1.0 / 120)
    p = p * f + splat(1.0 / 24)
    p = p * f + splat(1.0 / 6)
    p = p * f + splat(0.5)
    p = p * f + splat(1.0)
    p = p * f + splat(1.0)
    return where_le(t, limit, scale2(p, counter))


cdef inline void narrow(const double* lanes, vec* out) noexcept nogil:
    """One value for each of a tile's lanes, in the working precision."""
    cdef int lane
    for lane in range(LANES * ACROSS):
        (<real*> out)[lane] = <real> lanes[lane]


cdef inline void widen(const vec* lanes, double* out) noexcept nogil:
    cdef int lane
    for lane in range(LANES * ACROSS):
        out[lane] = (<const real*> lanes)[lane]
