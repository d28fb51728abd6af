"""Along C, a search carries its scores over, and reads its test rows' classes from them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import StratifiedKFold

from kernelrules import SVCCV, SVRCV
from kernelrules._solvers.dual.trail import Trail
from kernelrules.kernels import Linear, Matern32

pytestmark = pytest.mark.filterwarnings("ignore:The best (point|model)")


def noisy(rng, n=900):
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n)


@pytest.mark.parametrize("kernel", ["rbf", Matern32(), Matern32() + 0.1 * Linear()])
def test_the_solvers_scores_classify_as_the_models_do(rng, kernel):
    """At the least gamma and the largest C, float32 alone gets some rows wrong."""
    X, y = noisy(rng)
    y, weights = np.where(y > 0.3, "a", "b"), rng.integers(0, 8, len(y))
    grid = {"Cs": [1e-4, 0.7, 30], "gammas": [1], "cv": 2, "kernel": kernel}
    if kernel == "rbf":
        grid |= {"Cs": [1e-4, 0.7, 1e6], "gammas": [1e-6, 0.01]}
    quick, asked = (
        SVCCV(scoring=scoring, **grid).fit(X, y, weights).cv_results_["mean_test_score"]
        for scoring in (None, "accuracy")
    )
    np.testing.assert_allclose(quick, asked, rtol=1e-12)


def test_a_test_row_on_the_boundary_gets_the_models_class():
    X = np.concatenate([np.linspace(-2, -1, 400), np.linspace(1, 2, 400), [1e3] * 5])[:, None]
    y = (X[:, 0] > 0).astype(int)
    grid = {"Cs": [1e-4], "gammas": [1], "cv": [(np.arange(800), np.arange(800, 805))]}
    quick, asked = (SVCCV(scoring=each, **grid).fit(X, y) for each in (None, "accuracy"))
    assert quick.best_score_ == asked.best_score_


@pytest.mark.parametrize("cls", [SVCCV, SVRCV])
def test_carried_scores_are_those_of_the_plain_matrix(rng, monkeypatch, cls):
    X, y = noisy(rng)
    K, recall, moved = np.exp(-0.3 * cdist(X, X, "sqeuclidean")), Trail.recall, []

    def checked(trail, problem):
        if (known := recall(trail, problem)) is not None:
            beta, score = known
            rows = np.resize(problem.columns.indices, len(beta))
            expected = problem.target - K[np.ix_(rows, rows)] @ beta
            np.testing.assert_allclose(score, expected, atol=1e-6 * abs(beta).sum())
            moved.append(np.count_nonzero(beta != problem.start) / np.count_nonzero(beta))
        return known

    monkeypatch.setattr(Trail, "recall", checked)
    grid = {"Cs": [0.01, 0.13, 0.9], "gammas": [0.3]}
    if cls is SVCCV:
        cls(cv=StratifiedKFold(2), **grid).fit(X, y > 0, rng.uniform(1, 2, len(y)))
    else:
        cls(cv=2, epsilons=[0.1], **grid).fit(X, y)
    assert len(moved) == 4 and max(moved) < 0.2
