"""A balanced k-d tree that is only an order of the rows, and a box for each node.

Leaf i is rows i * leaf_size onwards, so all but the last are full. A node over leaves [a, b)
splits at m = (a + b) // 2. Nodes are numbered in preorder: the children of node v are v + 1
and v + 2 * (m - a).
"""

import numpy as np

from ..._parallel.threads import run_blocks

from cython cimport floating
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

cdef enum:
    MOST_DRAWN = 63  # keys that choose a pivot
    BUCKETS = 64
    SAMPLE = 24  # rows of a node that choose its feature

cdef Py_ssize_t ROWS_PER_BLOCK = 1 << 12


cdef class Builder:
    cdef const double[:, ::1] X
    cdef const double[::1] scales
    cdef const int32_t[::1] groups
    cdef Py_ssize_t[::1] order
    cdef double[::1] keys
    cdef Py_ssize_t leaf_size

    cdef Py_ssize_t widest(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """The feature in which the middle of a sample is widest; outliers barely count."""
        cdef const double* rows[SAMPLE]
        cdef Py_ssize_t i, k, best = 0
        cdef double gap, width, best_width = -1
        for i in range(SAMPLE):
            rows[i] = &self.X[self.order[start + (stop - start) * i // SAMPLE], 0]
        for k in range(self.X.shape[1]):
            width = gap = 0
            for i in range(SAMPLE // 2):
                gap = max(gap, fabs(rows[i][k] - rows[i + SAMPLE // 2][k]))
                width += fabs(rows[i][k] - rows[i + SAMPLE // 2][k])
            width = (width - 0.9 * gap) * self.scales[k]
            if width > best_width:
                best, best_width = k, width
        return best

    cdef inline Py_ssize_t partition(
        self, Py_ssize_t start, Py_ssize_t stop, double pivot, bint equal_too
    ) noexcept nogil:
        """Move the smaller keys to the front, with no branch for the CPU to guess."""
        cdef double* keys = &self.keys[0]
        cdef Py_ssize_t* order = &self.order[0]
        cdef Py_ssize_t i, row, front = start
        cdef double key
        for i in range(start, stop):
            key, row = keys[i], order[i]
            keys[i], order[i] = keys[front], order[front]
            keys[front], order[front] = key, row
            front += key <= pivot if equal_too else key < pivot
        return front

    cdef void split(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t start = a * self.leaf_size
        cdef Py_ssize_t stop = min(b * self.leaf_size, self.order.shape[0])
        cdef Py_ssize_t i, front, middle = (a + b) // 2 * self.leaf_size
        cdef Py_ssize_t feature = self.widest(start, stop)
        cdef uint64_t state = <uint64_t> middle
        cdef double pivot
        for i in range(start, stop):
            self.keys[i] = self.X[self.order[i], feature]
        while start < middle < stop:
            pivot = self.pivot(start, middle, stop, &state)
            front = self.partition(start, stop, pivot, False)
            if front == start:  # the pivot is the least key, and may be most of them
                start = self.partition(start, stop, pivot, True)
            elif front <= middle:
                start = front
            else:
                stop = front

    cdef double pivot(
        self, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t stop, uint64_t* state
    ) noexcept nogil:
        """A drawn key whose rank is near `middle`, on the side that leaves it the smaller part."""
        cdef double drawn[MOST_DRAWN]
        cdef Py_ssize_t i, j, n = stop - start
        cdef Py_ssize_t size = min(max(3, <Py_ssize_t> sqrt(n) // 2), <Py_ssize_t> MOST_DRAWN)
        cdef Py_ssize_t wanted = size * (middle - start) // n, below, not_above
        wanted += size // 8 if 3 * wanted < size else -size // 8 if 3 * wanted > 2 * size else 0
        for i in range(size):
            state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
            drawn[i] = self.keys[start + <Py_ssize_t> ((state[0] >> 24) % n)]
        for i in range(size):
            below = not_above = 0
            for j in range(size):
                below += drawn[j] < drawn[i]
                not_above += drawn[j] <= drawn[i]
            if below <= wanted < not_above:
                break
        return drawn[i]

    cdef void build(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        if b - a > 1:
            self.split(a, b)
            self.build(a, (a + b) // 2)
            self.build((a + b) // 2, b)
        elif self.groups is not None:
            self.gather_groups(a * self.leaf_size, min(b * self.leaf_size, self.order.shape[0]))

    cdef void gather_groups(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """A counting sort, by way of `keys`. Groups that share a bucket stay mixed."""
        cdef Py_ssize_t places[BUCKETS + 1]
        cdef Py_ssize_t i, row, bucket
        memset(places, 0, sizeof(places))
        for i in range(start, stop):
            self.keys[i] = self.order[i]
            places[self.groups[self.order[i]] % BUCKETS + 1] += 1
        for bucket in range(BUCKETS):
            places[bucket + 1] += places[bucket]
        for i in range(start, stop):
            row = <Py_ssize_t> self.keys[i]
            bucket = self.groups[row] % BUCKETS
            self.order[start + places[bucket]] = row
            places[bucket] += 1


def tree_order(X, rows, bandwidth, Py_ssize_t leaf_size, groups=None, n_threads=1):
    """`rows` of X in the tree's order. Within a leaf they are gathered by their `groups`."""
    cdef Builder builder = Builder()
    order = np.array(rows, dtype=np.intp)
    builder.X, builder.order, builder.keys = X, order, np.empty(len(order))
    builder.scales, builder.groups, builder.leaf_size = 1 / bandwidth, groups, leaf_size

    def work(block):
        cdef Py_ssize_t a = nodes[block][0], b = nodes[block][1]
        cdef bint whole = last
        with nogil:
            if whole:
                builder.build(a, b)
            else:
                builder.split(a, b)

    # Split the top levels one by one, until there are enough subtrees to share out.
    nodes = [(0, (len(order) + leaf_size - 1) // leaf_size)]
    while True:
        last = len(nodes) >= 16 or (nodes[0][1] - 1) * leaf_size <= ROWS_PER_BLOCK
        run_blocks(work, len(nodes), n_threads)
        if last:
            return order
        nodes = [half for a, b in nodes for half in ((a, (a + b) // 2), ((a + b) // 2, b))]


cdef void enclose(
    const floating* X, Py_ssize_t n, Py_ssize_t d, Py_ssize_t leaf_size, Py_ssize_t a,
    Py_ssize_t b, floating* low,
) noexcept nogil:
    cdef Py_ssize_t i, k, middle = (a + b) // 2
    cdef floating* high = low + d
    cdef floating* left
    cdef floating* right
    if b - a == 1:
        for k in range(d):
            low[k] = high[k] = X[a * leaf_size * d + k]
        for i in range(a * leaf_size, min(b * leaf_size, n)):
            for k in range(d):
                low[k] = min(low[k], X[i * d + k])
                high[k] = max(high[k], X[i * d + k])
        return
    left, right = low + 2 * d, low + 4 * d * (middle - a)
    enclose(X, n, d, leaf_size, a, middle, left)
    enclose(X, n, d, leaf_size, middle, b, right)
    for k in range(d):
        low[k] = min(left[k], right[k])
        high[k] = max(left[d + k], right[d + k])


def node_boxes(const floating[:, ::1] X, Py_ssize_t leaf_size):
    """The lowest and highest corner of every node, for rows that are in the tree's order."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], n_leaves = (n + leaf_size - 1) // leaf_size
    boxes = np.empty((2 * n_leaves - 1, 2, d), np.float32 if floating is float else np.float64)
    cdef floating[:, :, ::1] corners = boxes
    with nogil:
        enclose(&X[0, 0], n, d, leaf_size, 0, n_leaves, &corners[0, 0, 0])
    return boxes
