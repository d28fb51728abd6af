from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernelrules._engine.gram.cache import GramCache, slot_bytes

PAGE = 128


def page_of(stripe, row):
    return np.resize(np.array([stripe, row], np.int64).view(np.uint8), PAGE)


def fetch(cache, stripe, rows):
    """Check the pages that come back, and return the rows that had to be computed."""
    computed = []
    pages = cache.fetch(
        stripe, np.array(rows, np.intp), lambda row: computed.append(row) or page_of(stripe, row)
    )
    np.testing.assert_array_equal(pages, [page_of(stripe, row) for row in rows])
    return computed


def model_fetch(pages, capacity, stripe, rows):
    """A batch holds its pages until it ends, and they are then the most recent."""
    missing = [row for row in rows if (stripe, row) not in pages]
    held = [row for row in rows if pages.pop((stripe, row), False)]
    held += missing[: capacity - len(held)]
    while len(pages) + len(held) > capacity:
        pages.popitem(last=False)
    pages.update({(stripe, row): True for row in rows if row in held})
    return missing


@pytest.mark.parametrize("capacity", [0, 1, 2, 7, 40, 1000])
def test_behaves_as_a_plain_model(capacity):
    rng = np.random.default_rng(capacity)
    cache, model = GramCache(capacity * slot_bytes(PAGE) + 5, PAGE), OrderedDict()
    asked = missed = 0
    for _ in range(600):
        stripe = int(rng.choice([0, 1, 2**31]))
        rows = rng.choice([*range(25), 2**31 - 1], rng.integers(1, 10), replace=False).tolist()
        missing = model_fetch(model, capacity, stripe, rows)
        assert fetch(cache, stripe, rows) == missing
        asked, missed = asked + len(rows), missed + len(missing)
    assert (cache.hits, cache.misses) == (asked - missed, missed)
    assert cache.peak_bytes == len(model) * slot_bytes(PAGE) <= cache.max_bytes


def test_a_failed_batch_leaves_no_half_written_page():
    cache = GramCache(4 * slot_bytes(PAGE), PAGE)
    fetch(cache, 0, [1])
    with pytest.raises(ZeroDivisionError):
        cache.fetch(0, np.array([1, 2, 3, 4], np.intp), lambda row: 1 / 0)
    assert fetch(cache, 0, [1, 2, 3, 4]) == [2, 3, 4]
    assert fetch(cache, 0, [1, 2, 3, 4]) == []


def test_a_row_asked_for_twice_in_a_batch_takes_one_page():
    cache = GramCache(4 * slot_bytes(PAGE), PAGE)
    fetch(cache, 0, [5, 5])
    assert fetch(cache, 0, [5, 5]) == []
    assert cache.peak_bytes == slot_bytes(PAGE)


def test_threads_share_one_budget():
    cache = GramCache(12 * slot_bytes(PAGE), PAGE)

    def use(seed):
        rng = np.random.default_rng(seed)
        for _ in range(200):
            fetch(cache, 0, rng.choice(20, 5, replace=False).tolist())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))
    assert cache.hits + cache.misses == 4 * 200 * 5
    assert cache.peak_bytes == cache.max_bytes
