"""Intervals from left-out residuals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernelrules._data.calibration import residual_quantiles


def test_the_ends_are_order_statistics(rng):
    assert residual_quantiles(rng.permutation(19) + 1.0, None, 0.9) == (1, 19)
    assert residual_quantiles(rng.permutation(99) + 1.0, None, 0.8) == (10, 90)


@pytest.mark.parametrize("noise", ["lognormal", "standard_cauchy"])
def test_each_tail_gets_its_share_even_from_few_rows(rng, noise):
    draws = getattr(rng, noise)(size=(40, 20_000))
    low, high = residual_quantiles(draws[1:], None, 0.9)
    assert np.mean(draws[0] < low) == pytest.approx(0.05, abs=0.006)
    assert np.mean(draws[0] > high) == pytest.approx(0.05, abs=0.006)


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.97])
def test_weights_are_repeats(rng, level):
    residuals, weights = rng.normal(size=(60, 3)), rng.integers(0, 4, 60)
    repeated = residual_quantiles(residuals.repeat(weights, axis=0), None, level)
    assert_array_equal(residual_quantiles(residuals, 1.0 * weights, level), repeated)


def test_small_weights_still_count_each_row(rng):
    residuals = rng.normal(size=50)
    plain = residual_quantiles(residuals, None, 0.9)
    assert residual_quantiles(residuals, np.full(50, 1e-3), 0.9) == plain


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, np.nan, "0.9", None, True])
def test_a_level_is_a_share(level):
    with pytest.raises(ValueError, match="level must be a number between 0 and 1"):
        residual_quantiles(np.arange(100.0), None, level)


def test_too_few_rows():
    with pytest.raises(
        ValueError, match=r"too few rows.* takes 19 rows left out, and there are 18"
    ):
        residual_quantiles(np.arange(18.0), None, 0.9)
