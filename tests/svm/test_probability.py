"""A probability never falls as the decision value rises."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from kernelrules import SVC, NuSVC


def assert_rising(model, X):
    order = np.argsort(model.decision_function(X))
    assert np.diff(model.predict_proba(X)[order, 1]).min() >= 0


@pytest.mark.parametrize("rows, C", [(np.r_[0:12, 50:62], 0.01), ([0, 50], 1.0)])
def test_a_weak_model_on_few_rows(rows, C):
    X, y = load_iris(return_X_y=True)
    assert_rising(SVC(C=C, probability=True, random_state=0).fit(X[rows], y[rows]), X)


@pytest.mark.filterwarnings("ignore:.*no margin")
@pytest.mark.parametrize("seed", range(20))
def test_every_pair_on_noise(seed):
    rng = np.random.default_rng(seed)
    n_classes = 2 + seed % 3
    y = np.arange(n_classes * rng.integers(1, 8)) % n_classes
    model = NuSVC() if seed % 2 else SVC(C=10 ** rng.uniform(-3, 1))
    model.set_params(probability=True, random_state=0).fit(rng.normal(size=(len(y), 2)), y)
    assert model._sigmoids[:, 0].min() >= 0
    if n_classes == 2:
        assert_rising(model, rng.normal(size=(50, 2)))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_each", [4, 12])
def test_a_weak_model_that_is_right_has_probabilities_that_are(n_classes, n_each):
    X, y = load_iris(return_X_y=True)
    X, y = X[y < n_classes], y[y < n_classes]
    few = np.arange(len(y)) % 50 < n_each
    model = SVC(C=0.01, probability=True, random_state=0).fit(X[few], y[few])
    assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.8


def test_folds_of_uneven_classes_do_not_flatten_a_weak_models_probabilities(rng):
    y = np.arange(500) % 2
    X = rng.normal(size=(500, 2)) + 3 * y[:, None]
    model = SVC(C=0.01, probability=True, random_state=0).fit(X[:102], y[:102])
    assert model.predict_proba(X)[np.arange(500), y].mean() > 0.85
