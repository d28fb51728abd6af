"""Traced plugins in every model, against the direct sum of their own profile."""

import pickle
import re

import numpy as np
import pytest
from known_kernels import Profile, gauss, matern, plus
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from kernelrules import (
    SVC,
    SVCCV,
    KernelLogisticRegression,
    KernelRuleClassifier,
    KernelRuleRegressor,
    LandmarkFeatures,
    RadialKernel,
    gram,
)
from kernelrules._formulas.table import tabulate
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import Epanechnikov, Gaussian, Matern32

SPIKE = 1.2345678
#: Each hides something from a table of samples, or from a bound on the tail.
TRICKY = {
    "thin spike": lambda r: gauss(r) + 50 * gauss((r - SPIKE) * 1e7),
    "thin box": lambda r: gauss(r) + 50.0 * (abs(r - SPIKE) < 1e-11),
    "far bump": lambda r: gauss(r) + 1e-3 * gauss((r - 30) * 2),
    "steps": lambda r: plus(1 - np.floor(3 * r) / 5),
    "open box": lambda r: 1.0 * (r < 1.5),
    "closed box": lambda r: 1.0 * (r <= 1),
    "fast wave": lambda r: gauss(r) * (1.5 + np.cos(300 * r)),
    "faster wave": lambda r: gauss(r) * (1.5 + np.cos(1e6 * r)),
    "negative lobe": lambda r: gauss(r) * (1 - r * r / 9),
    "root at zero": lambda r: np.exp(-(r**0.2)),
    "root at the edge": lambda r: np.sqrt(plus(1 - r * r)),
    "nugget": lambda r: gauss(r) + 3.0 * (r == 0),
    "cancelling": lambda r: np.where(r > 0, (1 - np.exp(-r)) / r, 1) ** 6,
}
USUAL = {
    "gaussian": gauss,
    "epanechnikov": lambda r: plus(1 - r * r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "exponential": lambda r: np.exp(-r),
    "cauchy": lambda r: (1 + r * r) ** -3.0,
    "bessel": matern(0.8),
    "narrow and low": lambda r: 1e-30 * gauss(r * 8),
}
BOTH = USUAL | TRICKY


def route(kernel):
    return KernelOperator(kernel, np.zeros((1, 1))).route


def values(function, Q, X):
    with np.errstate(all="ignore"):
        return function(np.sqrt(((Q[:, None] - X) ** 2).sum(axis=2)))


def awkward_rows(rng, d):
    """Clusters 30 apart, lattice points, and queries on rows, on the spike and far away."""
    X = rng.normal(size=(1200, d)) * 1.5 / d**0.5
    X[:300, 0] += 30
    X[300:500] = np.round(2 * X[300:500] * d**0.5) / 2 * (np.arange(d) < 2)
    Q = np.r_[X[280:330], X[300:320] + SPIKE * np.eye(1, d), rng.normal(size=(60, d)) / d**0.5]
    Q[-25:, 0] -= np.geomspace(2, 40, 25)
    return X, Q


@pytest.mark.parametrize("d", [2, 10, 30])
@pytest.mark.parametrize("name", BOTH)
def test_shares_are_those_of_the_profile_itself(build, rng, name, d):
    (X, Q), y, w = awkward_rows(rng, d), rng.integers(0, 3, 1200), rng.uniform(0.5, 2, 1200)
    sums = values(BOTH[name], Q, X) * w @ np.eye(3)[y]
    sums[sums.sum(axis=1) == 0, 0] = 1
    shares, sound = sums / sums.sum(axis=1, keepdims=True), abs(sums.sum(axis=1)) > 1e-290
    rule = KernelRuleClassifier(
        kernel=Profile(BOTH[name]), bandwidth=1, kernel_check="off", empty_window="first"
    ).fit(X, y, w)
    # The faster wave turns the last bit of a distance into 1e-10 of a value.
    for atol in [1e-8 if name == "faster wave" else 1e-10, 1e-3]:
        found = rule.set_params(atol=atol).predict_proba(Q)
        assert_allclose(found[sound], shares[sound], rtol=0, atol=atol)
    assert_array_equal(rule.predict(Q)[sound], shares.argmax(axis=1)[sound])


@pytest.mark.parametrize("name", BOTH)
def test_the_engines_values_are_within_the_tables_errors(build, rng, name):
    X = np.r_[0, 1, 1.5, SPIKE, 1e-20, 1e100, np.exp(rng.normal(0, 2, 4000))][:, None]
    kernel, origin = Profile(BOTH[name]), np.zeros((1, 1))
    expected = values(BOTH[name], X, origin)
    found = LandmarkFeatures(landmarks=origin, kernel=kernel, sigma=0.5**0.5).fit_transform(X)
    slack = 1e-7 if name in ("thin spike", "faster wave") else 1e-12  # sigma·√2 is not quite 1
    keep = slice(3 if "box" in name or name == "steps" or "edge" in name else 0, None)
    assert_allclose(found[keep], expected[keep], rtol=0, atol=slack * expected[0, 0])
    assert_allclose(gram(X, origin, kernel=kernel), expected, rtol=1e-15)


@pytest.mark.parametrize(
    "kernel",
    [
        *map(Profile, USUAL.values()),
        Profile(TRICKY["thin spike"]),
        Profile(TRICKY["steps"]),
        0.5 * Gaussian() + 0.5 * Matern32().scaled(3),
        2 * (Profile(gauss) * Epanechnikov().scaled(4)).scaled(0.1),
    ],
)
def test_these_run_from_a_table(kernel):
    assert "runs from a table" in route(kernel).description


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("name", [*USUAL, "thin spike", "steps", "nugget", "fast wave"])
def test_tol_holds_for_the_profile_itself(build, rng, name, d):
    X = (rng.normal(size=(800, d)) / d**0.5)[np.arange(900) % 800]
    X[1::50] = X[::50] + SPIKE * np.eye(1, d)
    X[0], signs = 40, np.sign(X[:, 0] + 0.3 * rng.normal(size=900))
    K, tol = values(BOTH[name], X, X) if d < 9 else None, 1e-6
    with np.errstate(all="ignore"):
        K = BOTH[name](cdist(X, X)) if K is None else K
    C = 10 / K[0, 0]
    model = SVC(kernel=Profile(BOTH[name]), gamma=1, C=C, tol=tol, kernel_check="off").fit(X, signs)
    beta = np.zeros(len(X))
    beta[model.support_] = model.dual_coef_[0]
    score, low, high = signs - K @ beta, np.minimum(C * signs, 0), np.maximum(C * signs, 0)
    assert score[beta < high].max() - score[beta > low].min() < tol
    assert_allclose(model.decision_function(X), K @ beta + model.intercept_, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
def test_a_small_svm_makes_no_table_until_its_queries_repay_one(rng, n_classes):
    X, y = rng.normal(size=(100, 3)), np.arange(100) % n_classes
    tabulate.cache_clear()
    model = SVC(kernel=Profile(gauss), kernel_check="off", tol=1e-9, decision_function_shape="ovo")
    few = model.fit(X, y).decision_function(X)
    assert tabulate.cache_info().currsize == 0
    assert_allclose(model.decision_function(np.tile(X, (10, 1)))[:100], few, atol=1e-10)
    assert tabulate.cache_info().currsize == 1
    assert_allclose(model.set_params(kernel="rbf").fit(X, y).decision_function(X), few, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_small_svm_settles_close_calls_with_the_values_of_the_whole_batch(rng, n_classes):
    X, y = rng.normal(size=(200, 3)), np.arange(200) % n_classes
    model = SVC(kernel=Profile(gauss), kernel_check="off", break_ties=True).fit(X, y)
    inside, outside = (X[(model.predict(X) == 0) == side][:20] for side in (True, False))
    for _ in range(55):
        middle = (inside + outside) / 2
        is_in = model.predict(middle)[:, None] == 0
        inside, outside = np.where(is_in, middle, inside), np.where(is_in, outside, middle)
    queries = np.vstack([inside, outside, np.tile(X, (10, 1))])
    values = model.decision_function(queries)
    expected = values >= 0 if n_classes == 2 else values.argmax(axis=1)
    np.testing.assert_array_equal(model.predict(queries), expected)


def test_a_branch_on_the_whole_block_is_not_frozen(rng):
    def profile(r):
        return gauss(r) if r.max() < 1e5 else np.exp(-r)

    X, y = rng.normal(size=(300, 2)), rng.integers(0, 2, 300)
    rule = KernelRuleClassifier(kernel=Profile(profile), bandwidth=1, kernel_check="off").fit(X, y)
    expected = KernelRuleClassifier(bandwidth=1).fit(X, y).predict_proba(X)
    assert_allclose(rule.predict_proba(X), expected, rtol=0, atol=1e-10)
    assert "since it uses the block's max" in route(rule.kernel_).description


RATE = 1.0


class Powered(RadialKernel):
    def __init__(self, power=2.0):
        self.power = power

    def profile(self, r):
        return np.exp(-RATE * r**self.power)


MODELS = [
    (KernelRuleRegressor(bandwidth=1), "predict"),
    (SVC(gamma=1), "decision_function"),
    (KernelLogisticRegression(landmarks=20, sigma=1, random_state=0), "decision_function"),
]


@pytest.mark.parametrize(("model", "method"), MODELS)
def test_no_table_outlives_a_parameter(rng, monkeypatch, model, method):
    X, y, kernel = rng.normal(size=(200, 2)), rng.integers(0, 2, 200), Powered()

    def answer():
        return getattr(model, method)(X)

    def by_the_profile_itself():
        twin = pickle.loads(pickle.dumps(model))
        twin.kernel_ = Profile(lambda r: model.kernel_.profile(r + 0 * r.size))
        return getattr(twin, method)(X)

    model.set_params(kernel=kernel).fit(X, y)
    first, kernel.power = answer(), 1.0
    assert_array_equal(answer(), first)
    assert b"Table" not in pickle.dumps(model)
    seen = [first]
    for change in [
        lambda: model.fit(X, y),
        lambda: model.kernel_.set_params(power=1.5),
        lambda: monkeypatch.setitem(globals(), "RATE", 2.0),
    ]:
        change()
        seen.append(answer())
        assert abs(seen[-1] - seen[-2]).max() > 1e-3
        assert_allclose(seen[-1], by_the_profile_itself(), rtol=1e-9, atol=1e-9)


def test_a_profile_that_fails_far_out_is_named_and_not_skipped(rng):
    kernel = Profile(lambda r: np.where(r > 40, np.nan, gauss(r)))
    X, y = np.r_[rng.normal(size=(500, 2)), [[99, 99]]], rng.integers(0, 2, 501)
    with pytest.raises(ValueError, match="Profile.*NaN"):
        KernelRuleClassifier(kernel=kernel, bandwidth=1, kernel_check="off").fit(X, y).predict(
            X[:5]
        )
    with pytest.raises(ValueError, match="Profile.*NaN"):
        SVC(kernel=kernel, gamma=1, kernel_check="off").fit(X, y)


@pytest.mark.parametrize("policy", ["nearest", "prior"])
@pytest.mark.parametrize("name", ["gaussian", "epanechnikov", "matern32"])
def test_leave_one_out_is_that_of_the_profile_itself(rng, name, policy):
    X = rng.normal(size=(700, 3))
    y = X[:, 0] + rng.normal(size=700) > 0
    traced, plain = (
        KernelRuleClassifier(kernel=Profile(f), empty_window=policy, kernel_check="off").fit(X, y)
        for f in [USUAL[name], lambda r: USUAL[name](r + 0 * r.size)]
    )
    assert_allclose(traced.loo_results_["loss"], plain.loo_results_["loss"], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The best point")
def test_a_grid_shares_distances_as_with_a_built_in(rng):
    X = rng.normal(size=(900, 60))
    y, grid = X[:, 0] + rng.normal(size=900) > 0, {"Cs": [1, 9], "gammas": [0.003, 0.01], "cv": 2}
    plugin, built_in = (SVCCV(kernel=k, **grid).fit(X, y) for k in (Profile(gauss), "rbf"))
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (plugin, built_in)), atol=0.003)
    assert plugin.cache_info_.evaluations < 1.3 * built_in.cache_info_.evaluations


@pytest.mark.parametrize(("model", "_"), MODELS)
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (Gaussian(), "hand-written formula"),
        (Powered(), "from a table of its traced formula"),
        (
            Profile(lambda r: gauss(r + 0 * r.size)),
            "called in NumPy.* since it uses the block's size",
        ),
    ],
)
def test_a_verbose_fit_says_which_way_its_kernel_ran(rng, capsys, model, _, kernel, words):
    X, y = rng.normal(size=(50, 2)), rng.integers(0, 2, 50)
    model.set_params(kernel=kernel, verbose=False).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y)
    assert (
        len(re.findall(f"{type(model).__name__}: the kernel .*{words}", capsys.readouterr().err))
        == 1
    )
