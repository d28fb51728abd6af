# The vector code, as a table of functions: one table for each precision and instruction set.
#
# A tile is n x WIDTH values, row-major. Its lanes are queries and its rows are training rows:
#
#                      panel: d x WIDTH          source: tile = squared distances, or dot products
#                    +------------------+       profile: tile = K(tile)
#     rows: n x d    | q0 q1    ...  q31|     reduction: sums[column, lane] += value * tile
#   +-------------+  +------------------+
#   | x[rows[0]]  |  |                  |     Training rows are broadcast where they lie, so any
#   | ...         |  |       tile       |     list of them will do, and a sum over rows never
#   +-------------+  +------------------+     crosses lanes.
#
# A `void*` points to float or double, as the table says. Per-lane state is always double.

from libc.stdint cimport int32_t, uint32_t

cdef enum:
    WIDTH = 32
    # Terms that a dot product adds in sequence. Longer ones are cut up, to bound their rounding.
    DEPTH = 64

cdef enum Formula:
    UNIFORM
    EPANECHNIKOV
    TRIANGULAR
    BIWEIGHT
    TRICUBE
    # The rest can be taken relative to their value at each lane's nearest row.
    GAUSSIAN
    EXPONENTIAL
    MATERN32
    MATERN52
    NEAREST  # 1 at the nearest rows, else 0: the limit of a narrow Gaussian

# What is added up over the features, and what is then made of that total, s. N is the two rows'
# own totals from the origin, added.
cdef enum Measure:
    SQUARES
    ABSOLUTE
    LARGEST     # not added: the largest absolute difference
    CHI2        # (q - x)^2 / (q + x)
    BITS        # each value holds 52 features of 0 and 1

cdef enum Finish:
    PLAIN
    SQUARED     # s^2
    COSINE      # (scale * s / 2)^2, between unit rows
    ARC         # (scale * angle)^2, between unit rows
    # These need N.
    JACCARD     # (scale * 2s / (N + s))^2
    RATIO       # (N - s) / (N + s): a similarity
    OVERLAP     # (N - s) / 2: a similarity

ctypedef struct Rows:
    Measure measure
    Finish finish
    double scale
    Py_ssize_t d
    const void* values
    const void* norms           # from the origin; NULL asks for plain dot products
    const Py_ssize_t* starts    # sparse rows, as in CSR
    const int32_t* features
    const void* scales          # differences only: one for each feature, or NULL
    double factor               # differences only: multiplies the total

ctypedef struct Lanes:
    void* values                # d x WIDTH; with sparse rows, one row for each slot
    int32_t* slots              # sparse rows: feature -> slot. Slot 0 holds zeros.
    double norms[WIDTH]
    Py_ssize_t unused           # the last lanes, which a dense source fills with copies of others

ctypedef int (*Plugin)(const double*, double*, Py_ssize_t, void*) noexcept nogil

ctypedef void (*Fill)(
    const Lanes* lanes, const Rows* X, const Py_ssize_t* rows, Py_ssize_t n, void* tile
) noexcept nogil

ctypedef struct Stages:
    Fill differences
    Fill products
    Fill sparse_products
    void (*box_distances)(
        const Lanes* lanes, const Rows* X, const void* box, double* out
    ) noexcept nogil
    Py_ssize_t (*sift)(
        void* tile, Py_ssize_t* rows, Py_ssize_t n, const double* limits
    ) noexcept nogil
    void (*minima)(const void* tile, Py_ssize_t n, double* out) noexcept nogil
    bint (*any_between)(
        const void* tile, Py_ssize_t n, const double* low, const double* high
    ) noexcept nogil
    void (*profile)(
        Formula formula, const void* tile, Py_ssize_t n, double factor, const double* nearest,
        void* out,
    ) noexcept nogil
    uint32_t (*look_up)(
        const void* grid, double low, double high, const void* r2, int n, double factor, void* s,
        void* out,
    ) noexcept nogil
    int (*call_plugin)(
        Plugin function, void* user_data, const void* r2, Py_ssize_t n, double edge, void* out,
        double* spoiled,
    ) noexcept nogil
    bint (*roots)(const void* r2, Py_ssize_t n, double factor, void* out) noexcept nogil
    bint (*accept)(const void* values, Py_ssize_t n, bint logarithms, void* out) noexcept nogil
    void (*add_columns)(
        const void* tile, const Py_ssize_t* rows, Py_ssize_t n, const int32_t* groups,
        const void* values, Py_ssize_t n_columns, Py_ssize_t n_lanes, double* sums,
    ) noexcept nogil
    void (*add_squares)(
        const void* weights, const void* queries, const void* row, const void* scales,
        Py_ssize_t d, void* sums,
    ) noexcept nogil
    void (*add_outer)(
        const void* weights, const void* terms, Py_ssize_t n, Py_ssize_t n_left,
        Py_ssize_t n_terms, void* sums,
    ) noexcept nogil
