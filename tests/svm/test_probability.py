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
