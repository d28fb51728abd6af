"""Warm starts meet the constraints, and move as little as they can."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelrules._solvers.dual.feasible import feasible


def plain(beta, low, high, start):
    beta = np.clip(beta, low, high)
    bound = high if start.sum() > beta.sum() else low
    for movable in (low < beta) & (beta < high), bound == 0, True:
        room = (bound - beta) * movable
        if room.any():
            beta = beta + room * np.clip((start.sum() - beta.sum()) / room.sum(), 0, 1)
    return beta


@pytest.mark.parametrize("seed", range(60))
def test_any_point_is_brought_to_the_constraints(seed):
    rng = np.random.default_rng(seed)
    n, scale = rng.choice([1, 2, 7, 300]), 10.0 ** rng.integers(-60, 60)
    ends = scale * rng.normal(size=n) * (rng.random(n) < 0.9)
    low, high, split = np.minimum(ends, 0), np.maximum(ends, 0), rng.integers(n + 1)
    start = ends * rng.choice([0, 1, rng.random()])
    point = scale * rng.normal(size=n) * rng.choice([0, 0.1, 1, 1e6])
    given = point.copy()
    beta = feasible(point, low, high, start, split)
    assert_array_equal(point, given)
    assert ((low <= beta) & (beta <= high)).all()
    for part in slice(split), slice(split, None):
        assert abs(beta[part].sum() - start[part].sum()) <= 1e-15 * n * scale
        expected = plain(point[part], low[part], high[part], start[part])
        assert_allclose(beta[part], expected, rtol=0, atol=1e-12 * scale)
    assert_array_equal(feasible(start, low, high, start, split), start)
