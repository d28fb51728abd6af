from kernelrules._engine.simd.stages cimport Formula, Plugin, Stages

ctypedef struct Tile:
    const Stages* stages
    void* values                # squared distances; infinite where a row is left out
    Py_ssize_t n
    const Py_ssize_t* rows
    const Py_ssize_t* queries   # one for each lane
    Py_ssize_t n_queries        # lanes in use
    const double* nearest       # each lane's least squared distance so far; read with `shift`


cdef class Profile:
    cdef readonly double edge
    cdef readonly bint relative, compiled, nearest_only
    cdef const double[::1] radii, depths

    cdef int weigh(self, const Tile* tile, double factor, double* shift, void* out) except -1 nogil
    cdef double reach(self, double depth) noexcept nogil


cdef class BuiltIn(Profile):
    cdef Formula formula


cdef class Compiled(Profile):
    cdef Plugin function
    cdef void* user_data
    cdef object owner, fail


cdef class InNumPy(Profile):
    cdef object function, fail

    cdef int evaluate(self, const Tile* tile, double factor, bint logs, double* out) except -1
    cdef Py_ssize_t pack(self, const Tile* tile, double factor, double* r2) noexcept nogil
    cdef void unpack(
        self, const Tile* tile, double factor, const double* packed, double rest, double* out
    ) noexcept nogil


cdef class Callback(Profile):
    cdef object function
