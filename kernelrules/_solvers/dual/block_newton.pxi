# Newton steps on the free variables of a working set.
#
# In each group one variable, the pivot, takes up what the others gain, so the sums stay as they
# are. The others' Hessian is factored once as UᵀU. A step goes to the minimum along Newton's
# direction, or to the first bound, and then that variable is taken out of U. Steps are measured
# on the block itself, so an inexact factor can slow them but never raise the objective.

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from kernelrules._solvers.dual.block cimport Block

# The Hessian's ridge starts at this multiple of the block's rounding, and grows until it factors.
cdef double FIRST_RIDGE = 16
cdef double RIDGE_GROWTH = 64
cdef double LARGEST_RIDGE = 1e-3  # A kernel that needs more is not Mercer, and is left to SMO.
cdef double LONGEST_DESCENT = 5e8  # multiply-adds, so that Ctrl-C is noticed


cdef inline void add_multiple(
    double* to, const double* row, double factor, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(start, stop):
        to[t] += factor * row[t]


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t t, lane
    for t in range(n // 8):
        for lane in range(8):
            sums[lane] += a[8 * t + lane] * b[8 * t + lane]
    for t in range(n - n % 8, n):
        sums[0] += a[t] * b[t]
    return (sums[0] + sums[1] + (sums[2] + sums[3])) + (sums[4] + sums[5] + (sums[6] + sums[7]))


cdef inline double factor_cost(double n_free) noexcept nogil:
    """In multiply-adds, with the gathering of the Hessian."""
    return n_free * n_free * (n_free / 3 + 16)


cdef Py_ssize_t list_free(Block* block) noexcept nogil:
    cdef Py_ssize_t t, n_free = 0
    for t in range(block.n):
        block.free[n_free] = t
        n_free += block.low[t] < block.beta[t] < block.high[t]
    return n_free


cdef Py_ssize_t take_pivots(Block* block, Py_ssize_t n_free, Py_ssize_t* pivots) noexcept nogil:
    """Take each group's variable with most room off the free list. Returns how many are left."""
    cdef double[2] most = [0, 0]
    cdef double room
    cdef Py_ssize_t a, t, left = 0
    pivots[0] = pivots[1] = -1
    for a in range(n_free):
        t = block.free[a]
        room = min(block.high[t] - block.beta[t], block.beta[t] - block.low[t])
        if room > most[t >= block.split]:
            most[t >= block.split], pivots[t >= block.split] = room, t
    for a in range(n_free):
        t = block.free[left] = block.free[a]
        left += t != pivots[t >= block.split]
    return left


cdef bint factorise(
    Block* block, Py_ssize_t m, const Py_ssize_t* pivots, double ridge
) noexcept nogil:
    """Cholesky's method, a row at a time. False if the Hessian is not positive definite."""
    cdef Py_ssize_t a, b, s, t, p, q, stride = block.stride
    cdef const double* K = block.gram
    cdef double* U = block.factor
    cdef double* row
    cdef double scale
    for a in range(m):
        row = U + a * stride
        s = block.free[a]
        p = pivots[s >= block.split]
        for b in range(a, m):
            t = block.free[b]
            q = pivots[t >= block.split]
            row[b] = K[s * stride + t] - K[s * stride + q] - (K[p * stride + t] - K[p * stride + q])
        row[a] += ridge * (K[s * stride + s] + K[p * stride + p])
        for b in range(a):
            add_multiple(row, U + b * stride, -U[b * stride + a], a, m)
        if not row[a] > 0:
            return False
        scale = 1 / sqrt(row[a])
        for b in range(a, m):
            row[b] *= scale
    return True


cdef void solve_factored(
    const double* U, Py_ssize_t stride, Py_ssize_t m, double* x
) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(m):
        if x[a]:
            x[a] /= U[a * stride + a]
            add_multiple(x, U + a * stride, -x[a], a + 1, m)
    for a in range(m - 1, -1, -1):
        if x[a]:
            x[a] = (x[a] - dot(U + a * stride + a + 1, x + a + 1, m - a - 1)) / U[a * stride + a]


cdef void take_out(double* U, Py_ssize_t stride, Py_ssize_t m, Py_ssize_t k) noexcept nogil:
    """Rotate row k into the rows below it, and leave the identity's row and column there."""
    cdef Py_ssize_t a, b
    cdef double* spare = U + k * stride
    cdef double* row
    cdef double cosine, sine, length, old
    for a in range(k + 1, m):
        if spare[a]:
            row = U + a * stride
            length = sqrt(row[a] * row[a] + spare[a] * spare[a])
            cosine, sine = row[a] / length, spare[a] / length
            for b in range(a, m):
                old = row[b]
                row[b] = cosine * old + sine * spare[b]
                spare[b] = cosine * spare[b] - sine * old
            spare[a] = 0
    for a in range(k):
        U[a * stride + k] = 0
    spare[k] = 1


cdef Py_ssize_t descend(
    Block* block, Py_ssize_t n_free, Py_ssize_t max_steps, double* cost
) noexcept nogil:
    """Minimise over the listed free variables. Returns the steps taken, and adds their cost."""
    cdef Py_ssize_t[2] pivots
    cdef Py_ssize_t n = block.n, stride = block.stride, m = take_pivots(block, n_free, pivots)
    cdef Py_ssize_t a, t, p, blocking, steps = 0
    cdef double* solved = block.work + 3 * stride
    cdef double* direction = block.work + 4 * stride
    cdef double* response = block.work + 5 * stride
    cdef double* beta = block.beta
    cdef double slope, bend, length, limit, ridge = FIRST_RIDGE * block.rounding
    while not factorise(block, m, pivots, ridge):
        cost[0] += factor_cost(m)
        ridge *= RIDGE_GROWTH
        if ridge > LARGEST_RIDGE:
            return 0

    while steps < max_steps and cost[0] < LONGEST_DESCENT:
        for a in range(m):
            t = block.free[a]
            solved[a] = 0
            if block.low[t] < beta[t] < block.high[t]:
                solved[a] = block.score[t] - block.score[pivots[t >= block.split]]
        solve_factored(block.factor, stride, m, solved)
        memset(direction, 0, n * sizeof(double))
        memset(response, 0, n * sizeof(double))
        slope = 0
        for a in range(m):
            t = block.free[a]
            if block.low[t] < beta[t] < block.high[t]:
                p = pivots[t >= block.split]
                direction[t] = solved[a]
                direction[p] -= solved[a]
                slope += solved[a] * (block.score[t] - block.score[p])
        length, blocking = INFINITY, -1
        for t in range(n):
            if direction[t]:
                add_multiple(response, block.gram + t * stride, direction[t], 0, n)
                limit = block.high[t] if direction[t] > 0 else block.low[t]
                limit = (limit - beta[t]) / direction[t]
                if limit < length:
                    length, blocking = limit, t
        cost[0] += m * (n + 3 * m) + 16 * n
        bend = dot(direction, response, n)
        if not 0 < slope < INFINITY or blocking < 0:
            break
        if bend * length > slope:
            length, blocking = slope / bend, -1
        add_multiple(block.score, response, -length, 0, n)
        for t in range(n):
            beta[t] = min(max(beta[t] + length * direction[t], block.low[t]), block.high[t])
        steps += 1
        if blocking < 0:
            break
        beta[blocking] = block.high[blocking] if direction[blocking] > 0 else block.low[blocking]
        if blocking == pivots[blocking >= block.split]:
            break
        for a in range(m):
            if block.free[a] == blocking:
                take_out(block.factor, stride, m, a)
    return steps
