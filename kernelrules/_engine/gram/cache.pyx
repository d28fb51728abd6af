"""The Gram cache: pages of kernel values, evicted by least recent use.

The matrix is cut into stripes of columns, and a page holds one row of one stripe. The cache
knows neither the kernel nor the type of its values. All threads share it: a thread borrows the
pages of a batch of rows, reads or writes them outside the lock, and gives them back.

Slots are numbered from 1, so that zeroed memory is an empty table. Slot 0 closes the ring of
pages that may be evicted, which are the filled ones that nobody holds.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    ROW_BITS = 31  # A key is a stripe and a row.
    ALIGNMENT = 64
    MOST_PAGES = 1 << 30

cdef int64_t NO_KEY = -1
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15ULL  # Fibonacci hashing

SLOT = np.dtype(
    [
        ("key", np.int64),
        ("same_bucket", np.intc),
        ("older", np.intc),
        ("newer", np.intc),
        ("holders", np.short),
        ("filled", np.short),
    ]
)


@cython.final
cdef class GramCache:
    """At most ``max_bytes`` of pages and their bookkeeping.

    The address space is reserved at once. The system gives memory only to the pages in use.
    """

    def __init__(self, int64_t max_bytes, Py_ssize_t page_bytes):
        self.max_bytes = max_bytes
        self.page_bytes = page_bytes
        self.capacity = min(max_bytes // slot_bytes(page_bytes), MOST_PAGES)
        space = np.empty(<int64_t>self.capacity * page_bytes + ALIGNMENT, np.uint8)
        start = -space.ctypes.data % ALIGNMENT
        self.pages = space[start:start - ALIGNMENT].reshape(self.capacity, page_bytes)
        self.slots = np.zeros(self.capacity + 1, SLOT)
        bits = max(int(self.capacity).bit_length(), 1)
        self.buckets = np.zeros(1 << bits, np.intc)
        self.shift = 64 - bits

    @property
    def peak_bytes(self):
        """The most memory that has been in use."""
        return self.n_used * slot_bytes(self.page_bytes)

    def fetch(self, int64_t stripe, const Py_ssize_t[::1] rows, compute):
        """The pages of ``rows``, as an array of bytes. ``compute(row)`` gives a missing one."""
        cdef Py_ssize_t r, n = rows.shape[0]
        cdef uint8_t[:, ::1] found = np.empty((n, self.page_bytes), np.uint8)
        cdef uint8_t[::1] space = np.empty(n * sizeof(Lease), np.uint8)
        cdef Lease* leases = <Lease*>&space[0]
        cdef bint filled = False
        self.borrow(stripe, &rows[0], n, leases)
        try:
            for r in range(n):
                if leases[r].hit:
                    memcpy(&found[r, 0], leases[r].page, self.page_bytes)
                    continue
                found.base[r] = compute(rows[r])
                if leases[r].page:
                    memcpy(leases[r].page, &found[r, 0], self.page_bytes)
            filled = True
        finally:
            self.give_back(leases, n, filled)
        return found.base

    cdef int64_t new_stripes(self, Py_ssize_t count) noexcept nogil:
        """The first of ``count`` stripe numbers that nobody else has."""
        with self.lock:
            self.n_stripes += count
            return self.n_stripes - count

    cdef void borrow(
        self, int64_t stripe, const Py_ssize_t* rows, Py_ssize_t n, Lease* leases
    ) noexcept nogil:
        """Lend each row's page. A missing row gets a page to fill, if one is free.

        Hits are served first, so that a batch never evicts a page that it needs.
        """
        cdef Py_ssize_t r
        cdef int slot
        cdef int64_t key
        with self.lock:
            for r in range(n):
                slot = self.link_to(stripe << ROW_BITS | rows[r])[0]
                if slot and self.slots[slot].filled:
                    if not self.slots[slot].holders:
                        self.unlist(slot)
                    self.slots[slot].holders += 1
                    leases[r] = Lease(<char*>&self.pages[slot - 1, 0], slot, True)
                    self.hits += 1
                else:
                    leases[r] = Lease(NULL, 0, False)
                    self.misses += 1
            for r in range(n):
                key = stripe << ROW_BITS | rows[r]
                if leases[r].hit or self.link_to(key)[0]:  # or someone is filling it now
                    continue
                slot = self.take_slot()
                if not slot:
                    break
                self.slots[slot] = Slot(key, 0, 0, 0, 1, False)
                self.link_to(key)[0] = slot
                leases[r] = Lease(<char*>&self.pages[slot - 1, 0], slot, False)

    cdef void give_back(self, const Lease* leases, Py_ssize_t n, bint filled) noexcept nogil:
        """End the leases. Unless ``filled``, the pages that were to be written are dropped."""
        cdef Py_ssize_t r
        cdef int slot
        with self.lock:
            for r in range(n):
                slot = leases[r].slot
                if not slot:
                    continue
                self.slots[slot].holders -= 1
                if not (filled or leases[r].hit):
                    self.vacate(slot)
                elif not self.slots[slot].holders:
                    self.slots[slot].filled = True
                    self.slots[slot].older = self.slots[0].older
                    self.slots[slot].newer = 0
                    self.slots[self.slots[0].older].newer = slot
                    self.slots[0].older = slot

    cdef void forget(self, int64_t first_stripe, Py_ssize_t count) noexcept nogil:
        """Free the pages of stripes that will not be asked for again, and that nobody holds."""
        cdef int slot
        cdef int64_t first = first_stripe << ROW_BITS, end = (first_stripe + count) << ROW_BITS
        with self.lock:
            for slot in range(1, self.n_used + 1):
                if first <= self.slots[slot].key < end:
                    self.unlist(slot)
                    self.vacate(slot)

    cdef int* link_to(self, int64_t key) noexcept nogil:
        """The link that holds the key's slot, or the empty link where it would go."""
        cdef int* link = &self.buckets[(<uint64_t>key * GOLDEN_RATIO) >> self.shift]
        while link[0] and self.slots[link[0]].key != key:
            link = &self.slots[link[0]].same_bucket
        return link

    cdef void unlist(self, int slot) noexcept nogil:
        self.slots[self.slots[slot].older].newer = self.slots[slot].newer
        self.slots[self.slots[slot].newer].older = self.slots[slot].older

    cdef void vacate(self, int slot) noexcept nogil:
        self.link_to(self.slots[slot].key)[0] = self.slots[slot].same_bucket
        self.slots[slot].key = NO_KEY
        self.slots[slot].same_bucket = self.vacant
        self.vacant = slot

    cdef int take_slot(self) noexcept nogil:
        """A vacant slot, else a new one, else the least recently used; 0 if all are held."""
        cdef int slot
        if not self.vacant:
            if self.n_used < self.capacity:
                self.n_used += 1
                return self.n_used
            slot = self.slots[0].newer
            if not slot:
                return 0
            self.unlist(slot)
            self.vacate(slot)
        slot = self.vacant
        self.vacant = self.slots[slot].same_bucket
        return slot


cpdef int64_t slot_bytes(Py_ssize_t page_bytes):
    """The memory that one page takes, with its slot and its share of the buckets."""
    return page_bytes + sizeof(Slot) + 2 * sizeof(int)
