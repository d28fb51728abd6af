import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kernelrules._engine.pruning.tree import node_boxes, tree_order
from kernelrules._engine.tiles.distinct import distinct_rows, row_hashes


@pytest.mark.parametrize("n", [1, 8, 9, 100, 9000])
@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_the_tree_orders_and_encloses(rng, n, levels):
    X, groups = rng.integers(0, levels, (n, 2)) * 1.0, rng.integers(0, 3, n).astype(np.int32)
    order = tree_order(X, np.arange(n), np.ones(2), 8, groups, n_threads=2)
    assert_array_equal(np.sort(order), np.arange(n))
    assert_array_equal(order, tree_order(X, np.arange(n), np.ones(2), 8, groups, n_threads=1))
    boxes = iter(node_boxes(X[order], 8))

    def check(a, b):
        rows, box = order[8 * a : 8 * b], next(boxes)
        assert_array_equal(box, [X[rows].min(axis=0), X[rows].max(axis=0)])
        if b - a == 1:
            assert (np.diff(groups[rows]) >= 0).all()
        else:
            assert (check(a, (a + b) // 2)[1] <= check((a + b) // 2, b)[0]).any()
        return box

    check(0, -(-n // 8))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [1, 2, 333])
def test_distinct_rows_equal_numpys(rng, form, n):
    X = rng.integers(-1, 2, (n, 4)) * rng.choice([-1.0, 1.0], (n, 4))  # with both zeros
    _, first, inverse = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    found = distinct_rows(form(X))
    assert_array_equal(found[0], first)
    assert_array_equal(found[1], inverse.ravel())
    hashes = row_hashes(form(X), np.full(4, -1.0), np.full(4, 2.0))
    assert_array_equal(hashes, row_hashes(10 * X + 3, np.full(4, -7.0), np.full(4, 20.0)))
    assert len(set(hashes)) == len(first)
