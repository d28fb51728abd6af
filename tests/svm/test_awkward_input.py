import multiprocessing
import os
import pickle
import signal
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning

from kernelrules import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ALL = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


@pytest.fixture
def table(rng):
    X = rng.integers(0, 12, (600, 4)).astype(float)
    return X, (X[:, 0] + X[:, 1] + rng.integers(0, 6, len(X))).astype(int) // 10


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def feasible(cls, **parameters):
    return cls(**({"nu": 0.3} if cls is NuSVC else {}), **parameters)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def scrambled(X):
    """CSR with 64-bit indices, in reverse order within each row."""
    flipped = sparse.csr_array(X[:, ::-1])
    matrix = sparse.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = [
    lambda X: pd.DataFrame(X).astype("Int64"),
    np.ndarray.tolist,
    lambda X: X.astype(np.uint8),
    lambda X: X.astype(">f4"),
    np.asfortranarray,
    lambda X: X.repeat(2, axis=1)[:, ::2],
    read_only,
]


@pytest.mark.parametrize("kernel", ["rbf", "linear", lambda X, Y: X @ Y.T / 100])
def test_any_form_of_the_same_numbers(table, kernel):
    X, y = table
    expected = SVC(kernel=kernel).fit(X, y).decision_function(X)
    for form in FORMS:
        model = SVC(kernel=kernel).fit(form(X), np.array(["a", "b", "c"])[y])
        np.testing.assert_array_equal(model.decision_function(form(X)), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "exponential"])
@pytest.mark.parametrize("cls", [SVC, SVR])
def test_sparse_rows_give_the_dense_result(table, cls, kernel):
    X, y = table[0] / 6, table[1]
    dense, thin = (cls(kernel=kernel, tol=1e-8).fit(rows, y) for rows in (X, scrambled(X)))
    for model, rows in (dense, scrambled(X)), (thin, scrambled(X)), (thin, X):
        np.testing.assert_allclose(values(model, rows), values(dense, X), atol=1e-5)


@pytest.mark.parametrize("cls", ALL)
def test_weights_are_counts(rng, table, cls):
    X, y = table
    counts = rng.integers(0, 4, len(X))
    extra = {"class_weight": "balanced"} if cls is SVC else {}
    weighted = feasible(cls, tol=1e-9, **extra).fit(X, y, counts)
    repeated = feasible(cls, tol=1e-9, **extra).fit(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(values(weighted, X), values(repeated, X), atol=1e-5)
    assert counts[weighted.support_].all()
    np.testing.assert_array_equal(weighted.support_vectors_, X[weighted.support_])


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_is_absent(table, absent):
    X, y = table
    kept = y != absent
    expected = SVC(tol=1e-9, probability=True, random_state=0).fit(X[kept], y[kept])
    for class_weight, weights in (None, kept), ({absent: 0}, None):
        model = SVC(tol=1e-9, probability=True, random_state=0, class_weight=class_weight)
        model.fit(X, y, weights)
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [1, 10])
def test_timestamps_and_far_clusters(table, form, copies):
    X, y = np.tile(table[0], copies), table[1]
    apart = (np.arange(len(X)) % 2)[:, None]
    for near, far in (X, X + 1.7e9), (X + 500 * apart, X + 1e9 * apart):
        expected = values(SVC(gamma=0.02 / copies, tol=1e-7).fit(near, y == 1), near)
        model = SVC(gamma=0.02 / copies, tol=1e-7).fit(form(far), y == 1)
        np.testing.assert_allclose(values(model, form(far)), expected, atol=1e-5)


@pytest.mark.parametrize("cls", [SVC, SVR, NuSVR])
def test_a_linear_model_ignores_a_shift(rng, table, cls):
    X, y = table[0] + rng.integers(0, 64, table[0].shape) / 64, table[1]
    near, far = (cls(kernel="linear", tol=1e-8).fit(X + shift, y) for shift in (0, 1e6))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-7)
    np.testing.assert_allclose(values(far, X + 1e6), values(near, X), atol=1e-5)


def test_regression_targets_far_from_zero(table):
    X, y = table
    near, far = (SVR(tol=1e-7).fit(X, y + shift) for shift in (0, 1e10))
    np.testing.assert_allclose(far.predict(X) - 1e10, near.predict(X), atol=1e-5)


def test_a_badly_scaled_linear_problem_reaches_its_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=100).fit(X, y)
    hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    assert (model.coef_**2).sum() / 2 + 100 * hinge.sum() == pytest.approx(2892.09, rel=1e-3)
    assert model.fit_status_ == 0


@pytest.mark.parametrize("cls", ALL)
def test_every_linear_machine_survives_bad_scaling(rng, cls):
    X = rng.normal(size=(1500, 8))
    y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
    parameters = {"nu": 0.3} if cls is NuSVC else {}
    model = cls(kernel="linear", **parameters).fit(X * np.logspace(-1, 3.5, 8), y)
    assert model.fit_status_ == 0
    rare = sparse.csr_array(X * np.logspace(-1, 3.5, 8) * (rng.random(X.shape) < 0.09))
    assert cls(kernel="linear").fit(rare, y).fit_status_ == 0


def test_the_duality_gap_is_primal_less_dual(table):
    X, y = table[0], table[1] == 1
    model = SVC(C=5, tol=0.3).fit(X, y)
    beta = model.dual_coef_[0]
    norm = beta @ (model.decision_function(model.support_vectors_) - model.intercept_)
    primal = norm / 2 + 5 * np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
    assert model.duality_gap_ > 1e-5
    assert model.duality_gap_ == pytest.approx(1 - (abs(beta).sum() - norm / 2) / primal, rel=1e-3)


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize(
    "parameters, cause", [({"max_iter": 5}, "max_iter=5"), ({"tol": 1e-300}, "stalled")]
)
def test_an_unfinished_fit_says_so(table, cls, parameters, cause):
    with pytest.warns(ConvergenceWarning, match=f"{cause}.*duality gap.*Scale") as caught:
        model = feasible(cls, **parameters).fit(*table)
    assert len(caught) == model.fit_status_ == 1
    assert np.isfinite(values(model, table[0])).all()
    assert "max_iter" not in parameters or np.all(model.n_iter_ == 5)


def test_a_hard_margin(rng):
    X = rng.normal(size=(200, 2))
    y = X[:, 0] > 0
    model = SVC(C=np.inf, tol=1e-7).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-6)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        SVC(C=np.inf).fit(np.r_[X, X], np.r_[y, ~y])


def test_a_hard_margin_on_noise_ends(rng):
    with pytest.warns(ConvergenceWarning, match="stalled.*can be separated"):
        model = SVC(C=np.inf).fit(rng.normal(size=(1000, 2)), rng.integers(0, 2, 1000))
    assert model.n_iter_ < 100_000


def test_a_nu_that_leaves_no_margin_warns():
    with pytest.warns(ConvergenceWarning, match="no margin"):
        NuSVC(nu=0.05).fit(*make_moons(1500, noise=0.35, random_state=0))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "exponential"])
@pytest.mark.parametrize("cls", [SVC, SVR])
def test_hashed_features_cost_only_what_they_store(rng, cls, kernel):
    """Queries also hold values in columns that no training row has."""
    dense = rng.random((260, 700)) * (rng.random((260, 700)) < 0.005)
    y, thin, width = rng.integers(0, 3, 200), sparse.csr_array(dense), 2**27
    wide = sparse.csr_array((thin.data, thin.indices * 190_001, thin.indptr), (260, width))
    tracemalloc.start()
    model = pickle.loads(pickle.dumps(cls(kernel=kernel, tol=1e-9).fit(wide[:200], y)))
    found, peak = values(model, wide), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < width
    gamma = 1 / ((dense[:200] ** 2).sum() / 200 - dense[:200].sum() ** 2 / 200**2 / width)
    expected = cls(kernel=kernel, gamma=gamma, tol=1e-9).fit(dense[:200], y)
    np.testing.assert_allclose(found, values(expected, dense), atol=1e-6)
    if kernel == "linear":
        coef, columns = model.coef_.tocoo(), np.zeros_like(expected.coef_)
        assert coef.shape[1] == width
        columns[coef.row, coef.col // 190_001] = coef.data
        np.testing.assert_allclose(columns, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("cls", [SVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_degenerate_rows(rng, cls, kernel):
    for X in np.ones((6, 2)), np.zeros((6, 1)), rng.normal(size=(6, 500)):
        for rows in X, sparse.csr_array(X):
            model = cls(kernel=kernel).fit(rows, [0, 1, 0, 1, 2, 2])
            assert np.isfinite(values(model, rows)).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_tube_that_holds_every_row(table, kernel):
    model = SVR(kernel=kernel, epsilon=50).fit(*table)
    assert model.dual_coef_.shape == (1, 0)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(table[0]), 1)


def test_lopsided_features_get_one_warning(rng, table):
    X, y = table
    with pytest.warns(UserWarning, match="Feature 'c' .*StandardScaler") as caught:
        SVC().fit(pd.DataFrame(X * [1, 1, 1000, 1], columns=list("abcd")), y)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        SVC().fit(X * [1, 0, 30, 1e-6], y)


@pytest.mark.parametrize(
    "model, cause",
    [
        (SVC(C=0), "C must"),
        (SVC(gamma=-1), "gamma must"),
        (SVC(gamma="wide"), "gamma must"),
        (SVC(tol=0), "tol must"),
        (SVC(cache_size=0), "cache_size must"),
        (SVC(degree=2.5), "degree must"),
        (SVC(max_iter=-2), "max_iter must"),
        (SVC(shrinking="no"), "shrinking must"),
        (SVC(probability="yes"), "probability must"),
        (SVC(decision_function_shape="ova"), "decision_function_shape must"),
        (SVC(kernel="rfb"), "Did you mean 'rbf'"),
        (SVC(kernel="precomputed"), "square"),
        (SVC(kernel="poly", degree=400, gamma=9), "too large|infinity"),
        (SVC(kernel="poly", degree=400, gamma=9, kernel_check="off"), "too large"),
        (SVC(class_weight={0: 0, 1: 0}), "1 class with a positive weight"),
        (NuSVC(nu=0.9), "infeasible.*at most 0"),
        (NuSVR(nu=0), "nu must"),
        (SVR(epsilon=-1), "epsilon must"),
        (OneClassSVM(nu=2), "nu must"),
    ],
)
@pytest.mark.filterwarnings("ignore::kernelrules.KernelCheckWarning")
def test_a_refusal_names_its_cause_and_leaves_no_model(table, model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*table)
    assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.parametrize("n_classes, d", [(2, 5), (2, 90), (5, 90)])
def test_threads_and_the_cache_do_not_change_a_bit(n_classes, d):
    X, y = make_classification(
        2500, d, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )
    for cache_size in 0.5, 100000:
        one, two = (SVC(cache_size=cache_size, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
        np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
        expected = one.decision_function(X[:300])
        with ThreadPoolExecutor(3) as pool:
            for found in pool.map(two.decision_function, [X[:300]] * 3):
                np.testing.assert_array_equal(found, expected)


def test_a_larger_cache_saves_evaluations_and_takes_only_what_it_needs():
    X, y = make_classification(1500, 200, random_state=0)
    tiny, huge = (SVC(C=10, cache_size=size, tol=1e-6).fit(X, y) for size in (0.001, 100000))
    np.testing.assert_allclose(values(tiny, X), values(huge, X), atol=1e-5)
    assert tiny.cache_info_.hits == tiny.cache_info_.peak_bytes == 0
    assert huge.cache_info_.hits > huge.cache_info_.misses / 2 > 0
    assert huge.cache_info_.evaluations < tiny.cache_info_.evaluations / 2
    assert 0 < huge.cache_info_.peak_bytes < 3 * 8 * len(X) ** 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_fits_and_predicts(table):
    expected = SVC().fit(*table).predict(table[0])

    def child():
        assert np.array_equal(SVC().fit(*table).predict(table[0]), expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


@pytest.mark.parametrize("n_classes", [2, 6])
def test_ctrl_c_ends_a_fit_and_its_threads(rng, n_classes):
    X, y = rng.normal(size=(100_000, 10)), rng.integers(0, n_classes, 100_000)
    model = SVC(C=100)
    threading.Timer(0.4, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    before = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - before < 0.05
    assert not hasattr(model, "support_")
