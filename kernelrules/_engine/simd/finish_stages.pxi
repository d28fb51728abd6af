# From a tile of totals over the features to a metric's squared distances, or to similarities.

# Nine terms of the series for a squared angle are exact up to this squared chord.
cdef double SHORT_CHORD = 1.0 / 16


cdef inline void square_angles(vec* tile, Py_ssize_t count, double scale) noexcept nogil:
    """From squared chords s of the unit sphere. The angle squared is Σ 2 s^k / (k² C(2k, k))."""
    cdef vec s, total, top = splat(0)
    cdef double longest = 0, times = scale * scale
    cdef Py_ssize_t i
    for i in range(count):
        tile[i] = vmin(tile[i], splat(4))
        top = vmax(top, tile[i])
    for i in range(LANES):
        longest = max(longest, <double> (<real*> &top)[i])
    while longest > SHORT_CHORD:  # Halve every angle.
        for i in range(count):
            tile[i] = tile[i] / (splat(2) + vsqrt(splat(4) - tile[i]))
        longest, times = longest / (2 + sqrt(4 - longest)), 4 * times
    for i in range(count):
        s = tile[i]
        total = splat(1.0 / 1969110) * s + splat(1.0 / 411840)
        total = (total * s + splat(1.0 / 84084)) * s + splat(1.0 / 16632)
        total = (total * s + splat(1.0 / 3150)) * s + splat(1.0 / 560)
        total = (total * s + splat(1.0 / 90)) * s + splat(1.0 / 12)
        tile[i] = (total * s + splat(1)) * s * splat(times)


cdef void finish(
    const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, vec* tile
) noexcept nogil:
    """``rows`` are read only by the finishes that need the rows' norms."""
    cdef vec query_norms[ACROSS]
    cdef vec s, both, scale = splat(X.scale / 2 if X.finish == COSINE else X.scale)
    cdef Py_ssize_t j
    cdef int v
    if X.finish == ARC:
        square_angles(tile, n * ACROSS, X.scale)
    elif X.finish == SQUARED or X.finish == COSINE:
        for j in range(n * ACROSS):
            s = tile[j] * scale
            tile[j] = s * s
    elif X.finish != PLAIN:
        narrow(lanes.norms, query_norms)
        for j in range(n):
            for v in range(ACROSS):
                s = tile[j * ACROSS + v]
                both = query_norms[v] + splat((<const real*> X.norms)[rows[j]])
                if X.finish == OVERLAP:
                    s = vmax(both - s, splat(0)) * splat(0.5)
                else:
                    s = (s + s) / vmax(both + s, tiny())
                    s = splat(1) - s if X.finish == RATIO else (s * scale) * (s * scale)
                tile[j * ACROSS + v] = s
