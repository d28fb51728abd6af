"""A traced profile, from its table: the grid in vector code, and the other pieces one by one."""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint32_t, uintptr_t

from kernelrules._engine.tiles.profile cimport Profile, Tile
from kernelrules._engine.tiles.packed_rows cimport get, put
from kernelrules._engine.simd.stages cimport WIDTH

cdef enum:  # as in lookup.h
    GROUP = 8
    BATCH = 256


cdef class Tabulated(Profile):
    """A `ProfileTable`, for tiles of one precision.

    ``function(r)`` is the profile itself, which is asked for the values in the table's holes.
    """

    cdef const void* grid
    cdef double low, high
    cdef bint float32
    cdef const double[::1] starts, stops
    cdef const double[:, ::1] powers
    cdef object coefficients, function

    def __init__(self, table, bint float32, function):
        super().__init__(table.edge, False, table.envelope)
        self.float32, self.function, self.compiled = float32, function, True
        # Kept here, since another thread may put an equal array in its place in the table.
        self.coefficients = table.grid(float32)
        self.grid = <void*> <uintptr_t> self.coefficients.ctypes.data
        self.low, self.high = table.span
        self.starts, self.stops, self.powers = table.pieces.start, table.pieces.stop, table.powers

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil:
        cdef double s[BATCH]
        cdef Py_ssize_t start = 0, size = 4 if self.float32 else 8
        cdef uint32_t missing
        while start < tile.n * WIDTH:
            missing = tile.stages.look_up(
                self.grid, self.low, self.high, <char*> tile.values + start * size,
                min(tile.n * WIDTH - start, <Py_ssize_t> BATCH), factor, s,
                <char*> out + start * size,
            )
            if missing:
                self.mend(missing, s, tile.n_queries, <char*> out + start * size)
            start += BATCH
        return 0

    cdef int mend(
        self, uint32_t groups, const void* s, Py_ssize_t n_queries, void* out
    ) except -1 nogil:
        """Fill in the values that the grid left as NaN, in the groups whose bits are set."""
        cdef Py_ssize_t holes[BATCH]
        cdef Py_ssize_t i, first = 0, n_holes = 0
        cdef double value
        while groups:
            for i in range(first, first + GROUP * (groups & 1)):
                if isnan(get(out, i, self.float32)):
                    value = self.search(get(s, i, self.float32)) if i % WIDTH < n_queries else 0
                    put(out, i, value, self.float32)
                    holes[n_holes] = i
                    n_holes += isnan(value) != 0
            groups, first = groups >> 1, first + GROUP
        if n_holes:
            with gil:
                values = self.function(
                    np.sqrt([get(s, holes[i], self.float32) for i in range(n_holes)])
                )
                for i in range(n_holes):
                    put(out, holes[i], values[i], self.float32)
        return 0

    cdef double search(self, double s) noexcept nogil:
        cdef Py_ssize_t k, half, piece = 0, count = self.starts.shape[0]
        cdef double t, value = 0
        if s > self.edge or s == INFINITY:
            return 0
        while count > 1:
            half = count // 2
            piece += half * (self.starts[piece + half] <= s)
            count -= half
        t = (s - self.starts[piece]) / (self.stops[piece] - self.starts[piece]) * 2 - 1
        for k in range(self.powers.shape[1] - 1, -1, -1):
            value = value * t + self.powers[piece, k]
        return value
