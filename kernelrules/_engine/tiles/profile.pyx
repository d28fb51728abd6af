"""Profiles: from a tile of squared distances to kernel values, by formula or by plugin."""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uintptr_t

from kernelrules._engine.simd.stages cimport (
    BIWEIGHT, EPANECHNIKOV, EXPONENTIAL, GAUSSIAN, MATERN32, MATERN52, NEAREST, TRIANGULAR,
    TRICUBE, UNIFORM, WIDTH,
)

FORMULAS = {
    "uniform": UNIFORM,
    "epanechnikov": EPANECHNIKOV,
    "triangular": TRIANGULAR,
    "biweight": BIWEIGHT,
    "tricube": TRICUBE,
    "gaussian": GAUSSIAN,
    "exponential": EXPONENTIAL,
    "matern32": MATERN32,
    "matern52": MATERN52,
    "nearest": NEAREST,
}

cdef enum:
    PLUGIN_ROWS = 16  # of a tile, in one call of a compiled plugin


cdef class Profile:
    """A kernel of unit width, as the engine sees it.

    `edge` is the squared radius beyond which it is zero. A `relative` profile can give its
    values times exp(shift), so that they do not underflow. `envelope` is a pair of rising
    arrays, squared radii and depths, with K <= exp(-depth) from each radius on.
    """

    def __init__(self, double edge, bint relative, envelope=None):
        self.edge, self.relative = edge, relative
        self.radii, self.depths = (np.empty(0), np.empty(0)) if envelope is None else envelope

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        """out = K(tile * factor) * exp(shift). `out` may be the tile's own values.

        `shift` has a value for each lane, which a relative profile lowers to suit the tile.
        NULL asks for plain values.
        """
        with gil:
            raise NotImplementedError

    cdef double reach(self, double depth) noexcept nogil:
        """A squared radius beyond which K <= exp(-depth)."""
        cdef Py_ssize_t middle, low = 0, high = self.depths.shape[0]
        while low < high:
            middle = (low + high) // 2
            if self.depths[middle] >= depth:
                high = middle
            else:
                low = middle + 1
        return self.edge if low == self.depths.shape[0] else min(self.edge, self.radii[low])


cdef class BuiltIn(Profile):
    """One of `FORMULAS`, in vector code. Only these take float32 tiles."""

    def __init__(self, str name):
        self.formula, self.compiled = FORMULAS[name], True
        self.nearest_only = self.formula == NEAREST
        super().__init__(1 if self.formula < GAUSSIAN else INFINITY, self.formula >= GAUSSIAN)

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef const double* nearest = tile.nearest if self.relative and shift != NULL else NULL
        cdef double rate = 3 if self.formula == MATERN32 else 5 if self.formula == MATERN52 else 1
        cdef Py_ssize_t lane
        tile.stages.profile(self.formula, tile.values, tile.n, factor, nearest, out)
        if nearest != NULL:
            for lane in range(WIDTH):
                shift[lane] = nearest[lane] * (factor * rate)
            if GAUSSIAN < self.formula < NEAREST:
                for lane in range(WIDTH):
                    shift[lane] = sqrt(shift[lane])
        return 0

    cdef double reach(self, double depth) noexcept nogil:
        depth = max(depth, 0)
        if not self.relative:
            return self.edge
        if self.formula == GAUSSIAN or self.formula == NEAREST:
            return depth
        if self.formula == EXPONENTIAL:
            return depth * depth
        # 1 + t + t^2/3 < exp(1.5 + t/4), so both Materns lie under exp(1.5 - 3t/4).
        return ((depth + 1.5) / 0.75) ** 2 / (3 if self.formula == MATERN32 else 5)


cdef class Compiled(Profile):
    """A plugin's C function and its data, by their `addresses`, which `owner` keeps alive.

    ``fail(reason)`` raises the error that names the kernel.
    """

    def __init__(self, owner, addresses, fail, double edge, envelope):
        super().__init__(edge, False, envelope)
        self.function = <Plugin> <uintptr_t> addresses[0]
        self.user_data = <void*> <uintptr_t> addresses[1]
        self.owner, self.fail, self.compiled = owner, fail, True

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef double scaled[PLUGIN_ROWS * WIDTH]
        cdef double spoiled[WIDTH]
        cdef const double* r2
        cdef double* values
        cdef Py_ssize_t start = 0, n, i, lane
        cdef int status = 0
        for lane in range(WIDTH):
            spoiled[lane] = 0
        while start < tile.n and status == 0:
            n = min(<Py_ssize_t> PLUGIN_ROWS, tile.n - start)
            r2, values = <double*> tile.values + start * WIDTH, <double*> out + start * WIDTH
            if factor != 1 or r2 == values:
                for i in range(n * WIDTH):
                    scaled[i] = r2[i] * factor
                r2 = scaled
            status = tile.stages.call_plugin(
                self.function, self.user_data, r2, n, self.edge, values, spoiled
            )
            start += n
        if status != 0:
            with gil:
                self.fail(f"compiled_profile returned the status {status}")
        for lane in range(WIDTH):
            if spoiled[lane] != 0:
                with gil:
                    self.fail("compiled_profile gave NaN or infinity")
        return 0


cdef class InNumPy(Profile):
    """A plugin's profile on large tiles: ``function(method, r)``, for a flat array of radii.

    It sees only radii within its support. All else is done here without the GIL, which the
    threads would otherwise spend their time passing around. ``fail(reason)`` raises the error
    that names the kernel.
    """

    def __init__(self, function, fail, double edge, bint relative, envelope):
        super().__init__(edge, relative, envelope)
        self.function, self.fail = function, fail

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef double least[WIDTH]
        cdef Py_ssize_t lane
        cdef bint logarithms = self.relative and shift != NULL
        with gil:
            self.evaluate(tile, factor, logarithms, <double*> out)
        if logarithms:
            tile.stages.minima(out, tile.n, least)
            for lane in range(WIDTH):
                shift[lane] = min(shift[lane], least[lane])
                least[lane] = min(shift[lane], DBL_MAX)
            tile.stages.profile(GAUSSIAN, out, tile.n, 1, least, out)
        return 0

    cdef int evaluate(self, const Tile* tile, double factor, bint logs, double* out) except -1:
        """out = K, or with `logs` -log K."""
        cdef Py_ssize_t n = tile.n, size = tile.n * WIDTH
        cdef bint sound, whole = self.edge == INFINITY and tile.n_queries == WIDTH
        radii = np.empty(size + WIDTH)  # A new array each time, since a plugin may keep it.
        cdef double[::1] r = radii
        with nogil:
            whole = whole and tile.stages.roots(tile.values, n, factor, &r[0])
            if not whole:
                size = self.pack(tile, factor, &r[0])
                n = (size + WIDTH - 1) // WIDTH
                tile.stages.roots(&r[0], n, 1, &r[0])
        method = "log_profile" if logs else "profile"
        found = self.function(method, radii[:size]) if size else radii[:0]
        if not whole:  # Whole rows again, and a spare value for `unpack` to read.
            found = np.concatenate([found, np.zeros(n * WIDTH + 1 - size)])
        cdef double[::1] values = found
        with nogil:
            sound = tile.stages.accept(&values[0], n, logs, out if whole else &values[0])
            if not whole:
                self.unpack(tile, factor, &values[0], INFINITY if logs else 0, out)
        if not sound:
            self.fail(f"{method} returned {'NaN' if np.isnan(found).any() else 'infinity'}")
        return 0

    cdef Py_ssize_t pack(self, const Tile* tile, double factor, double* r2) noexcept nogil:
        """Gather the squared radii within the support, pad them with zeros, and count them."""
        cdef const double* given = <const double*> tile.values
        cdef double value, edge = min(self.edge, DBL_MAX)
        cdef Py_ssize_t j, lane, size = 0, count = tile.n_queries
        for j in range(tile.n):
            for lane in range(count):
                r2[size] = value = given[j * WIDTH + lane] * factor
                size += value <= edge
        for lane in range(WIDTH):
            r2[size + lane] = 0
        return size

    cdef void unpack(
        self, const Tile* tile, double factor, const double* packed, double rest, double* out
    ) noexcept nogil:
        """Undo `pack`, with `rest` for what it left out."""
        cdef const double* given = <const double*> tile.values
        cdef double edge = min(self.edge, DBL_MAX)
        cdef double choices[2]  # Indexing them avoids a branch that cannot be predicted.
        cdef Py_ssize_t j, lane, inside, count = tile.n_queries
        choices[0] = rest
        for j in range(tile.n):
            for lane in range(count):
                inside, choices[1] = given[j * WIDTH + lane] * factor <= edge, packed[0]
                out[j * WIDTH + lane] = choices[inside]
                packed += inside
            for lane in range(count, WIDTH):
                out[j * WIDTH + lane] = rest


cdef class Callback(Profile):
    """Python, on large tiles: ``function(r2, factor, rows, queries)`` gives the values.

    `r2` is (rows, queries).
    """

    def __init__(self, function):
        super().__init__(INFINITY, False)
        self.function = function

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef Py_ssize_t n = tile.n, count = tile.n_queries
        with gil:
            values = self.function(
                np.asarray(<double[:n, :WIDTH]> <double*> tile.values)[:, :count],
                factor,
                np.asarray(<Py_ssize_t[:n]> <Py_ssize_t*> tile.rows),
                np.asarray(<Py_ssize_t[:count]> <Py_ssize_t*> tile.queries),
            )
            result = np.asarray(<double[:n, :WIDTH]> <double*> out)
            result[:, :count] = values
            result[:, count:] = 0
        return 0
