"""Seeded random problems, each judged by a few lines of NumPy."""

import numpy as np
import pytest
from scipy import linalg
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import softmax

from kernelrules import KernelLogisticRegression, LandmarkFeatures, LandmarkSVC
from kernelrules._solvers.features import hinge, lagrangian, matrix, newton
from kernelrules._solvers.features.matrix import score_rows, sum_rows
from kernelrules.kernels import Gaussian
from kernelrules.landmarks import _rows
from kernelrules.landmarks._basis import make_basis, make_features

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
seeds = pytest.mark.parametrize("seed", range(24))

PROFILES = {
    "gaussian": lambda r: np.exp(-(r**2)),
    "exponential": lambda r: np.exp(-r),
    "epanechnikov": lambda r: np.maximum(1 - r**2, 0),
}


def similarities(X, params):
    distances = cdist(X, params["landmarks"]) / (params["sigma"] * np.sqrt(2))
    return PROFILES[params["kernel"]](distances)


def awkward_rows(rng):
    """Rows of an odd shape and any scale, with copies and an outlier; and landmarks among them."""
    n, d = rng.choice([3, 5, 31, 33, 64, 129, 257]), rng.choice([1, 2, 7, 33, 70])
    scale = 10.0 ** rng.choice([-60, -7, 0, 9, 60])
    X = scale * rng.normal(size=(n, d))
    X[rng.random(n) < 0.2] = X[0]
    X[-1] *= rng.choice([1, 1e3, 1e9])
    return X, {
        "landmarks": X[rng.integers(0, n, rng.choice([1, 2, 9, 33]))],
        "sigma": scale * np.sqrt(d) * rng.choice([0.3, 1, 3]),
        "kernel": str(rng.choice(list(PROFILES))),
    }


def awkward_fit(cls, seed, monkeypatch, tol):
    """A fitted model, its features, penalty matrix and one-hot labels, and C times the weights."""
    rng = np.random.default_rng(seed)
    X, params = awkward_rows(rng)
    classes = np.arange(rng.choice([2, 3]))
    y = np.r_[classes, rng.choice(classes, len(X) - len(classes))]
    unit = 10.0 ** rng.choice([-60, 0, 60])
    weights = 10.0 ** rng.uniform(-rng.choice([0, 3, 12]), 0, len(X))
    weights[len(classes) :] *= rng.random(len(X) - len(classes)) < 0.9
    C = rng.choice([0.01, 1, 1000])
    identity = params["kernel"] == "epanechnikov" or rng.random() < 0.5
    monkeypatch.setattr(_rows, "KEPT_BYTES", rng.choice([0, 2**30]))
    model = cls(**params, C=C / unit, penalty="identity" if identity else "kernel", tol=tol)
    model.fit(X, y, unit * weights)
    F = similarities(X, params)
    M = np.eye(F.shape[1]) if identity else similarities(params["landmarks"], params)
    scores = F @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X).reshape(scores.shape), scores, atol=1e-7)
    return model, F, M, y[:, None] == classes, C * weights


@pytest.mark.parametrize("n_rows", [1, 332, 333, 334, 666, 700])
@pytest.mark.parametrize("columns", [(), (0,), (1,), (3,), (40,)])
def test_products_by_strips(rng, n_rows, columns):
    values = rng.normal(size=(n_rows, 1000))
    coef, weights = rng.normal(size=(1000, *columns)), rng.normal(size=(*columns, n_rows)).T
    np.testing.assert_allclose(score_rows(values, coef), values @ coef, atol=1e-11)
    np.testing.assert_allclose(sum_rows(values, weights), weights.T @ values, atol=1e-11)


@seeds
def test_features(build, seed):
    X, params = awkward_rows(np.random.default_rng(seed))
    found = LandmarkFeatures(**params).fit_transform(X)
    np.testing.assert_allclose(found, similarities(X, params), atol=1e-12)


@seeds
@pytest.mark.parametrize("selection", ["random", "kmeans"])
def test_the_unit_of_length_changes_no_feature(seed, selection):
    X, _ = awkward_rows(np.random.default_rng(seed))
    features = LandmarkFeatures(landmarks=4, selection=selection, random_state=0).fit(X)
    assert len(np.unique(features.landmarks_, axis=0)) == min(4, len(np.unique(X, axis=0)))
    unit = abs(X).max()
    rescaled = LandmarkFeatures(landmarks=features.landmarks_ / unit).fit_transform(X / unit)
    np.testing.assert_allclose(features.transform(X), rescaled, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_multipliers_and_the_interior_point_reach_one_hinge_objective(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, size=(3000, rng.choice([2, 6])))
    y = X[:, 0] * X[:, 1] + rng.choice([0, 3]) * rng.normal(size=3000) > rng.choice([0, 5])
    weights = 10.0 ** rng.uniform(-rng.choice([0, 8]), 0, 3000)
    penalty, C = rng.choice(["kernel", "identity"]), rng.choice([0.01, 1, 1e4])
    params = {"landmarks": X[:140], "sigma": 1.0, "kernel": "exponential"}
    F, M = similarities(X, params), similarities(X[:140], params)
    objectives = []
    monkeypatch.setattr(_rows, "KEPT_BYTES", rng.choice([0, 2**30]))
    for alone in [(hinge, "follow_path", None), (lagrangian, "_PATIENCE", 0)]:
        with monkeypatch.context() as patch:
            patch.setattr(*alone)
            model = LandmarkSVC(**params, penalty=penalty, C=C).fit(X, y, weights)
        theta = model.coef_[0]
        loss = weights @ np.maximum(1 - (2 * y - 1) * (F @ theta + model.intercept_), 0)
        objectives.append(C * loss + theta @ (M @ theta if penalty == "kernel" else theta) / 2)
    assert objectives[0] == pytest.approx(objectives[1], rel=2e-8)


@pytest.mark.parametrize("kept_part", [0, 0.6, 2])
def test_features_are_the_same_however_many_are_kept(rng, kept_part):
    X, weights, coef = rng.normal(size=(20_000, 2)), rng.random(20_000), rng.normal(size=(13, 2))
    basis = make_basis(Gaussian(), 1.0, X[:12], "kernel", 1)
    Z = np.c_[np.exp(-cdist(X, basis.points, "sqeuclidean")) @ basis.inverse_root, np.ones(len(X))]
    features = make_features(X, basis, 2, kept_part * Z.nbytes).kept()
    assert len(features._kept) == {0: 0, 0.6: 8192, 2: len(X)}[kept_part]
    rows = np.arange(0, len(X), 7)
    for found, expected in [
        (features.take(rows), Z[rows]),
        (features.subset(rows).take(rows[:9]), Z[rows[rows[:9]]]),
        (features.combine(rows, weights[rows]), weights[rows] @ Z[rows]),
        (features.sweep(coef, lambda _, scores: scores), Z.T @ (Z @ coef)),
        (features.gram(weights), Z.T * weights @ Z),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e-50, np.float64), (1, np.float32), (1e6, np.float64)]
)
def test_a_rough_gram_matrix_changes_no_curvature_by_much(rng, unit, dtype):
    """The landmarks are nearly redundant, so R⁻¹ would magnify float32's roundings."""
    X, weights = rng.normal(size=(8000, 2)), unit * 50 * rng.random(8000)
    features = make_features(X, make_basis(Gaussian(), 1.5, X[:400], "kernel", 1), 1, 0)
    rough, exact = features.gram(weights, rough=True), features.gram(weights)
    assert rough.dtype == dtype
    errors = linalg.eigvalsh(rough - exact, exact + np.eye(len(exact)))
    assert abs(errors).max() < 0.1


@seeds
@pytest.mark.parametrize("rough", [False, True])
def test_the_logistic_gradient_vanishes(seed, rough, monkeypatch):
    if rough:  # Small problems then take the float32 paths of large ones.
        monkeypatch.setattr(newton, "FREE_OPERATIONS", 0)
        monkeypatch.setattr(matrix, "FREE_OPERATIONS", 0)
    model, F, M, own, costs = awkward_fit(KernelLogisticRegression, seed, monkeypatch, 1e-7)
    scores = F @ model.coef_.T + model.intercept_
    chances = softmax(scores if own.shape[1] > 2 else np.c_[0 * scores, scores], axis=1)
    slopes = (costs[:, None] * (chances - own))[:, -scores.shape[1] :]
    gradient = np.vstack([F.T @ slopes + M @ model.coef_.T, slopes.sum(axis=0)])
    assert abs(gradient).max() <= 1e-6 * abs(slopes).sum() + 1e-15 * costs.sum()


@seeds
def test_no_coefficients_nearby_have_a_lower_hinge_objective(seed, monkeypatch):
    """The penalty's tangent lies below it, so a linear program bounds what a move can gain."""
    model, F, M, own, costs = awkward_fit(LandmarkSVC, seed, monkeypatch, 1e-10)
    sides = np.where(own, 1, -1).T[-len(model.coef_) :]
    for signs, theta, intercept in zip(sides, model.coef_, model.intercept_, strict=True):
        shortfalls = 1 - signs * (F @ theta + intercept)
        loss = costs @ np.maximum(shortfalls, 0)
        objective = loss + theta @ M @ theta / 2
        best = linprog(
            np.r_[M @ theta, 0, costs] / objective,
            -np.c_[signs[:, None] * F, signs, np.eye(len(F))],
            -shortfalls,
            bounds=[(-0.01, 0.01)] * (len(theta) + 1) + [(0, None)] * len(F),
        )
        assert loss / objective - best.fun < 1e-5
