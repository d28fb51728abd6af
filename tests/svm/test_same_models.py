"""The models, attributes and conventions are scikit-learn's."""

import inspect

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.utils.estimator_checks import check_estimator

import kernelrules
from kernelrules import SVC, NuSVC, OneClassSVM
from kernelrules._solvers.dual.solver import Solver

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = {
    "rbf": {},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 3, "coef0": 1.0, "gamma": 0.1},
    # It is not Mercer. With a larger gamma or coef0, solvers end at different local optima.
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.01, "coef0": -1.0, "kernel_check": "off"},
    "callable": {"kernel": laplacian_kernel},
    "precomputed": {"kernel": "precomputed"},
}


def data(n_classes, n=300):
    X, y = make_classification(
        n + 100, 6, n_informative=4, n_classes=n_classes, flip_y=0.15, random_state=n_classes
    )
    return X[:n], y[:n], X[n:], y[n:]


def both(name, **parameters):
    theirs = {key: value for key, value in parameters.items() if key != "kernel_check"}
    if "tol" in theirs:  # With its float32 kernel values, LIBSVM may never reach ours.
        theirs.update(tol=1e-6, max_iter=10**7)
    return getattr(kernelrules, name)(**parameters), getattr(svm, name)(**theirs)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults(name):
    ours, theirs = (inspect.signature(type(model)).parameters for model in both(name))
    assert list(ours) == [*theirs, "n_jobs", "kernel_check"]
    assert all(ours[key].default == theirs[key].default for key in theirs if key != "probability")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("small", [False, True], ids=["working sets", "one block"])
def test_the_same_model(rng, monkeypatch, name, kernel, n_classes, small):
    monkeypatch.setattr(Solver, "is_small", lambda *_: small)
    X, y, queries, _ = data(n_classes)
    X, queries = X + 2 * (name == "OneClassSVM"), queries + 2 * (name == "OneClassSVM")
    y = y + X[:, 0] + rng.normal(0, 0.3, len(y)) if "SVR" in name else y
    weights = rng.uniform(0.5, 2, len(X)) if n_classes == 4 else None
    parameters = {"tol": 1e-8, "gamma": 0.15, **KERNELS[kernel]}
    if "SVC" in name:
        parameters["decision_function_shape"] = "ovo"
    if name == "NuSVC":
        parameters["nu"] = 0.8
    if kernel == "precomputed":
        X, queries = laplacian_kernel(X), laplacian_kernel(queries, X)
    ours, theirs = (model.fit(X, y, weights) for model in both(name, **parameters))
    assert theirs.fit_status_ == 0
    expected = values(theirs, queries)
    # LIBSVM rounds its kernel values to float32.
    np.testing.assert_allclose(values(ours, queries), expected, atol=3e-4 * abs(expected).max())
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries), atol=2e-3)
    for attribute in "support_", "n_support_", "dual_coef_", "intercept_", "coef_", "offset_":
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(ours, attribute):
            mine, wanted = getattr(ours, attribute), getattr(theirs, attribute)
            np.testing.assert_allclose(mine, wanted, atol=5e-3 * max(1, abs(wanted).max()))
            assert mine.dtype == wanted.dtype
            assert mine.dtype.kind == "f" or np.array_equal(mine, wanted)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, 0)
    assert 0 <= ours.duality_gap_ < 1e-6
    if kernel != "callable":
        np.testing.assert_array_equal(ours.support_vectors_, theirs.support_vectors_)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.3}])
@pytest.mark.parametrize("break_ties", [False, True])
def test_votes_ties_and_class_weights(rng, class_weight, break_ties):
    X, y, _, _ = data(5)
    queries = rng.normal(size=(2000, 6))
    ours, theirs = both("SVC", tol=1e-9, class_weight=class_weight, break_ties=break_ties)
    ours.fit(X, y), theirs.fit(X, y)
    np.testing.assert_allclose(ours.class_weight_, theirs.class_weight_)
    np.testing.assert_allclose(values(ours, queries), values(theirs, queries), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_with_no_free_support_vector_the_intercept_is_libsvms():
    X, y, queries, _ = data(2, n=900)
    ours, theirs = (model.fit(X, y) for model in both("SVC", C=1e-3, tol=1e-9))
    assert np.isin(abs(ours.dual_coef_), 1e-3).mean() > 0.98
    np.testing.assert_allclose(values(ours, queries), values(theirs, queries), atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", NAMES)
def test_sparse_fits_have_sparse_attributes(name, kernel):
    X, y, queries, _ = data(3)
    X = sparse.csr_matrix(np.maximum(X, 0))
    parameters = {"nu": 0.8} if name == "NuSVC" else {}
    ours, theirs = (m.fit(X, y) for m in both(name, kernel=kernel, tol=1e-9, **parameters))
    for attribute in ["support_vectors_", "dual_coef_"] + ["coef_"] * (kernel == "linear"):
        assert sparse.issparse(getattr(ours, attribute))
        assert type(getattr(ours, attribute)) is type(getattr(theirs, attribute))
    np.testing.assert_allclose(values(ours, queries), values(theirs, queries), atol=1e-3)


def test_nusvc_says_that_it_ignores_class_weight():
    X, y, queries, _ = data(2)
    with pytest.warns(UserWarning, match="ignores class_weight"):
        weighted = NuSVC(class_weight={0: 9}).fit(X, y)
    np.testing.assert_array_equal(values(weighted, queries), values(NuSVC().fit(X, y), queries))


@pytest.mark.parametrize(
    "cls, n_classes, class_weight",
    [(SVC, 2, None), (SVC, 2, {0: 5}), (SVC, 4, None), (NuSVC, 3, None)],
)
def test_probabilities(cls, n_classes, class_weight):
    X, y, queries, truth = data(n_classes, n=600)
    model = cls(probability=True, class_weight=class_weight, random_state=0).fit(X, y)
    plain = cls(class_weight=class_weight).fit(X, y)
    assert not hasattr(plain, "predict_proba")
    assert not hasattr(cls(probability="deprecated").fit(X, y), "predict_proba")
    np.testing.assert_array_equal(values(model, queries), values(plain, queries))
    chances = model.predict_proba(queries)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_log_proba(queries), np.log(chances))
    peer = getattr(svm, cls.__name__)(class_weight=class_weight)
    calibrated = CalibratedClassifierCV(peer, ensemble=False).fit(X, y).predict_proba(queries)
    assert log_loss(truth, chances) < log_loss(truth, calibrated) + 0.02
    ours = CalibratedClassifierCV(plain, ensemble=False).fit(X, y).predict_proba(queries)
    np.testing.assert_allclose(ours, calibrated, atol=0.03)


def test_probabilities_with_a_class_of_one_row():
    X, y = np.arange(7.0)[:, None], [0, 0, 0, 1, 1, 1, 2]
    chances = SVC(probability=True, random_state=0).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert chances.min() > 0


def test_at_most_a_share_nu_of_the_rows_are_outliers():
    X = data(2)[0]
    for nu in 0.01, 0.1, 0.5:
        model = OneClassSVM(nu=nu, gamma=0.5).fit(X)
        assert (model.predict(X) < 0).mean() <= nu <= len(model.support_) / len(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_scikit_learns_checks_with_other_kernels(kernel):
    check_estimator(SVC(kernel=kernel, tol=1e-11))


@pytest.mark.parametrize("cache_size", [0.5, 200])
def test_threads_that_share_a_blocks_new_rows_change_no_digit(rng, cache_size):
    X = rng.normal(size=(1500, 400))
    y = X[:, 0] + X[:, 1] ** 2 > 1
    one, two = (kernelrules.SVC(n_jobs=n, cache_size=cache_size).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
