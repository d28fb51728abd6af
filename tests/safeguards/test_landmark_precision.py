"""Landmark models on features whose sums float64 cannot hold beside the penalty."""

import numpy as np
import pytest

from kernelrules import KernelLogisticRegression, LandmarkSVC
from kernelrules._solvers.features import hinge, matrix, newton


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [KernelLogisticRegression, LandmarkSVC])
def test_a_hessian_that_rounding_leaves_indefinite_is_still_solved(rng, cls):
    """Thirty landmarks span two directions, with values so large that the penalty rounds away."""
    X = 1e4 * rng.normal(size=(200, 2))
    y = X[:, 0] + 3e3 * rng.normal(size=200) > 0
    model = cls(kernel="linear", landmarks=X[:30], penalty="identity").fit(X, y)
    assert model.score(X, y) > 0.85


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_features_beyond_float32_are_not_rounded_to_it(rng, monkeypatch):
    X = rng.normal(size=(300, 2))
    y = np.digitize(X[:, 0] + rng.normal(size=300), [-0.5, 0.5])
    model = KernelLogisticRegression(kernel="linear", landmarks=np.eye(2), tol=1e-6)
    expected = model.fit(1e40 * X, y).predict_proba(1e40 * X)
    monkeypatch.setattr(newton, "FREE_OPERATIONS", 0)
    monkeypatch.setattr(matrix, "FREE_OPERATIONS", 0)
    np.testing.assert_allclose(model.fit(1e40 * X, y).predict_proba(1e40 * X), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_interior_point_takes_over_on_features_of_unlike_sizes(rng, monkeypatch):
    paths, follow_path = [], hinge.follow_path
    monkeypatch.setattr(
        hinge, "follow_path", lambda *a, **k: paths.append(1) or follow_path(*a, **k)
    )
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=300) > 0
    X *= [100, 10, 100, 100]
    model = LandmarkSVC(kernel="poly", landmarks=X[:30], penalty="identity")
    assert model.fit(X, y).score(X, y) > 0.8
    assert len(paths) == 1


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_rows_are_whitened_where_sums_would_be_too_noisy(rng, monkeypatch):
    """Nearly redundant landmarks magnify the rounding of a pass, unless it is the same in each."""
    X = rng.normal(size=(2000, 2))
    y = X[:, 0] * X[:, 1] + rng.normal(size=2000) > 0
    monkeypatch.setattr(newton, "FREE_OPERATIONS", 0)
    model = KernelLogisticRegression(landmarks=X[:150], C=1e4, tol=1e-7)
    assert model.fit(X, y).n_iter_ < 60  # A sample that did not grow would take 190.
