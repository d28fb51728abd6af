"""Landmark models on features whose sums float64 cannot hold beside the penalty."""

import pytest

from kernelrules import KernelLogisticRegression, LandmarkSVC


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [KernelLogisticRegression, LandmarkSVC])
def test_a_hessian_that_rounding_leaves_indefinite_is_still_solved(rng, cls):
    """Thirty landmarks span two directions, with values so large that the penalty rounds away."""
    X = 1e4 * rng.normal(size=(200, 2))
    y = X[:, 0] + 3e3 * rng.normal(size=200) > 0
    model = cls(kernel="linear", landmarks=X[:30], penalty="identity").fit(X, y)
    assert model.score(X, y) > 0.85
