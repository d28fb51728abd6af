"""A model does not depend on the units of y, the weights or the kernel, at the default tol."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelrules import (
    SVC,
    SVR,
    KernelLogisticRegression,
    LandmarkSVC,
    NuSVC,
    NuSVR,
    OneClassSVM,
)
from kernelrules.kernels import Gaussian, Linear, Matern32, Polynomial

pytestmark = pytest.mark.filterwarnings("error")
MODELS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, LandmarkSVC, KernelLogisticRegression]


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=0, atol=0.01 * np.ptp(expected))


def values_in_units(cls, kernel, X, y, weights, of_y=1.0, of_weights=1.0, height=1.0):
    """The decision values of the problem restated in other units, brought back to the first."""
    model = cls(kernel=kernel if height == 1 else height * kernel)
    regression = cls in (SVR, NuSVR)
    wanted = {
        "C": (of_y if regression else 1) / of_weights / height,
        "epsilon": 0.1 * of_y,
        "landmarks": X[:20],
        "nu": 0.6 if cls is NuSVC else 0.2,
    }
    model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})
    model.fit(X, y * of_y if regression else y > np.median(y), weights * of_weights)
    if regression:
        return model.predict(X) / of_y
    return model.decision_function(X) / (of_weights * height if cls is OneClassSVM else 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cls", MODELS)
def test_any_units_give_the_same_model(cls, seed):
    rng = np.random.default_rng(seed)
    kernel = [Gaussian(), Linear(), Polynomial(2), Matern32()][seed]
    X = rng.normal(size=([700, 150, 60, 100][seed], 3)) + 2
    y = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.2 * rng.normal(size=len(X))
    data = cls, kernel, X, y, rng.uniform(0.5, 2, len(X))
    expected = values_in_units(*data)
    ends = [10.0 ** (power * unit) for power in (-8, 8) for unit in np.eye(3)]
    for units in [*ends, [1e-8] * 3, [1e8] * 3, *10 ** rng.uniform(-8, 8, (2, 3))]:
        assert_same(values_in_units(*data, *units), expected)


def test_below_one_row_nu_only_rescales():
    X = np.random.default_rng(0).random((2000, 4))
    one_row = OneClassSVM(nu=1 / 2000).fit(X)
    for nu in 1e-6, 1e-11:
        model = OneClassSVM(nu=nu).fit(X)
        assert_same(model.decision_function(X) / (2000 * nu), one_row.decision_function(X))
        np.testing.assert_array_equal(model.predict(X), one_row.predict(X))
        assert model.duality_gap_ < 0.01
    X, y = X[:200] + (np.arange(200) % 2)[:, None], np.arange(200) % 2
    assert_same(*(NuSVC(nu=nu).fit(X, y).decision_function(X) for nu in (1e-9, 1 / 200)))


def test_weights_that_add_up_to_one():
    X = np.random.default_rng(0).random((2000, 4))
    plain, shares = (OneClassSVM(nu=0.01).fit(X, None, weight) for weight in (1.0, 1 / 2000))
    assert_same(2000 * shares.decision_function(X), plain.decision_function(X))


@pytest.mark.parametrize("wild", [0, 1e9])
def test_small_targets_even_beside_a_wild_one(wild):
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.sin(X[:, 0]) + wild * (np.arange(500) == 0)
    small = SVR(C=1e-4, epsilon=1e-5).fit(X, 1e-4 * y)
    assert_same(1e4 * small.predict(X), SVR().fit(X, y).predict(X))


def test_large_targets_do_not_loosen_tol(rng):
    X = rng.normal(size=(300, 2))
    y = 1e4 * np.sin(X[:, 0])
    model = SVR(C=1e4, epsilon=1e3).fit(X, y)
    free = model.support_[abs(model.dual_coef_[0]) < 1e4]
    assert_allclose(abs(model.predict(X) - y)[free], 1e3, rtol=0, atol=1e-3)
