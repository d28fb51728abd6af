"""Platt's sigmoid is where the gradient of its loss vanishes, or pushes its slope against 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from kernelrules._solvers.dual.sigmoid import fit_sigmoid


@pytest.mark.parametrize("seed", range(60))
def test_the_gradient_vanishes(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([2, 5, 40, 3000])
    signs = np.where(np.arange(n) < rng.integers(1, n), 1.0, -1.0)
    values = signs * rng.choice([-1, 0, 1, 50]) + rng.normal(rng.choice([0, 1e3]), 1, n)
    values *= 10.0 ** rng.integers(-60, 60)
    weights = 1 + rng.exponential(size=n) * rng.choice([0, 1, 100])
    a, b = fit_sigmoid(values, signs, weights)
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    errors = (expit(a * values + b) - targets) * weights / weights.sum()
    by_slope = errors @ (values - values.mean()) / values.std()
    assert a >= 0
    assert_allclose([errors.sum(), by_slope if a else min(by_slope, 0)], 0, atol=1e-6)


@pytest.mark.parametrize("value", [0.0, 0.1, -3e80])
def test_equal_values_give_the_mean_target(value):
    a, b = fit_sigmoid(np.full(4, value), np.array([1.0, 1, 1, -1]), np.ones(4))
    assert a == 0
    assert_allclose(expit(b), (3 * 4 / 5 + 1 / 3) / 4, rtol=1e-6)


def test_tiny_weights_count_as_whole_rows(rng):
    signs = rng.choice([-1.0, 1.0], 50)
    values = signs + rng.normal(size=50)
    tiny, whole = (fit_sigmoid(values, signs, np.full(50, weight)) for weight in (1e-200, 1.0))
    assert_allclose(tiny, whole, rtol=1e-9)
