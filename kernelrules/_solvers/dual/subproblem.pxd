from kernelrules._engine.gram.matrix cimport Columns

cdef enum:
    # A group's variables are dealt into this many piles, each of which offers its worst violator.
    PILES = 1024


# Where a level stands, for each group.
cdef struct Extremes:
    double top[2]  # the highest score of a variable that can rise
    double bottom[2]  # the lowest of one that can fall
    double violation  # the larger top - bottom
    Py_ssize_t n_free


cdef struct Candidate:
    double key
    Py_ssize_t variable


cdef class Subproblem:
    cdef Columns columns
    cdef Py_ssize_t n, split
    cdef list memory
    cdef double* beta
    cdef double* low
    cdef double* high
    cdef double* score
    cdef double* change  # for each column: what its coefficient moved since the scores were right
    cdef double* sums
    cdef Py_ssize_t* members  # the variables picked for a smaller level
    cdef char* marks
    # By group, side and pile: the highest score that can rise, and minus the lowest that can fall.
    cdef double leaders[2][2][PILES]

    cdef Extremes extremes(self) noexcept nogil
    cdef double summarise(self, const double* target, double* levels) noexcept nogil
    cdef Py_ssize_t best(
        self, int group, bint rising, Py_ssize_t count, Candidate* found
    ) noexcept nogil
    cdef Py_ssize_t pick_near(
        self, const double* floor, const double* ceiling, Py_ssize_t step
    ) noexcept nogil
    cdef Py_ssize_t pick_uncertified(self, const double* errors, double margin) noexcept nogil
    cdef bint is_certified(self, Subproblem part, const double* errors) noexcept nogil
    cdef double total_weight(self) noexcept nogil
    cdef Subproblem part(self, Py_ssize_t count, Columns columns)
    cdef member_rows(self, Py_ssize_t count)
    cdef void take_back(self, Subproblem part) noexcept nogil

    cdef inline Py_ssize_t column_of(self, Py_ssize_t variable) noexcept nogil:
        return variable if variable < self.columns.n else variable - self.columns.n

    cdef inline bint is_free(self, Py_ssize_t variable) noexcept nogil:
        return self.low[variable] < self.beta[variable] < self.high[variable]
