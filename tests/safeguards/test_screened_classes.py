"""An SVM's `predict` settles most queries in float32, and must agree with its float64 values."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import kernelrules as kr
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import Gaussian, Matern52
from kernelrules.svm import _voting


class Cauchy(kr.RadialKernel):
    def profile(self, r):
        return 1 / (1 + r * r)


@pytest.fixture
def screened(monkeypatch):
    """Screen small problems too. Collects each block's winners."""
    found, sure_winners = [], _voting.sure_winners
    monkeypatch.setattr(_voting, "_SCREENED_PAIRS", 0)
    monkeypatch.setattr(_voting, "_SCREENED_VECTORS", 0)
    monkeypatch.setattr(
        _voting, "sure_winners", lambda *given: found.append(sure_winners(*given)) or found[-1]
    )
    return found


@pytest.mark.parametrize("kernel", [Gaussian(), 7 * Matern52(), Cauchy()], ids=str)
@pytest.mark.parametrize(("d", "offset"), [(2, 0), (2, 300), (12, 3), (60, 0), (60, 4)])
def test_the_bound_covers_the_error_of_each_sum(build, rng, kernel, d, offset):
    """Half the rows lie far from the centre, and there are queries beyond float32's range."""
    X, Q = (rng.normal(size=(n, d)) / d**0.5 for n in (300, 100))
    X[:140, 0] += offset
    Q[:40, 0] += offset
    Q[40:45] *= [[10], [30], [1e3], [1e20], [1e60]]
    coefficients, groups = 50 * rng.normal(size=(300, 2)) ** 3, np.arange(300) // 100
    sums, unit, bounds = KernelOperator(kernel, X).rough_dot(Q, coefficients, groups, 3, 1)
    K = kr.gram(Q, X, kernel=kernel)
    exact = np.stack([K[:, groups == g] @ coefficients[groups == g] for g in range(3)], axis=1)
    errors = abs(unit * sums[..., 1:] - exact).max(axis=2).sum(axis=1)
    assert (errors <= bounds).all()
    assert np.median(bounds / (K @ abs(coefficients).max(axis=1) + 1e-300)) < 1e-2


@pytest.mark.parametrize("kernel", ["rbf", Cauchy()], ids=str)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_queries_on_the_boundary_get_the_class_of_their_values(
    build, rng, screened, kernel, form, n_classes
):
    X = rng.normal(size=(300, 9))
    y = cdist(X + rng.normal(size=X.shape) / 2, np.eye(n_classes, 9)).argmin(axis=1)
    model = kr.SVC(kernel=kernel, C=10, break_ties=True).fit(form(X), y)

    def by_values(Q):
        values = model.decision_function(Q)
        return values >= 0 if n_classes == 2 else values.argmax(axis=1)

    near, far = rng.normal(size=(2, 60, 9))
    for _ in range(36):  # Pairs of two classes close in on the boundary between them.
        middle = (near + far) / 2
        same = (by_values(middle) == by_values(near))[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    Q = np.vstack([near, far, rng.normal(size=(200, 9)), 1e4 * near])
    np.testing.assert_array_equal(model.predict(form(Q)), by_values(form(Q)))
    assert (screened[0][120:320] >= 0).mean() > 0.8


def test_rows_too_far_apart_for_float32_are_counted_in_float64(rng, screened):
    X = rng.normal(size=(200, 3)) + 1e7 * rng.integers(0, 5, (200, 1))
    model = kr.SVC(gamma=1).fit(X, rng.integers(0, 2, 200))
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) >= 0)
    assert not screened
