"""The kernels for histograms, fingerprints and directions, in every model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.metrics import pairwise

import kernelrules
from kernelrules import SVC, SVR, LandmarkSVC, OneClassSVM, check_mercer, gram, kernels


def ratio(top, bottom):
    return np.where(bottom == 0, 1, top / np.where(bottom == 0, 1, bottom))


def least(A, B):
    return np.minimum(A[:, None], B).sum(axis=2)


GAMMA = 0.07
FORMULAS = {
    "laplacian": lambda A, B: pairwise.laplacian_kernel(A, B, gamma=GAMMA),
    "chi2": lambda A, B: pairwise.chi2_kernel(A.copy(), B.copy(), gamma=GAMMA),
    "cosine": pairwise.cosine_similarity,
    "tanimoto": lambda A, B: ratio(A @ B.T, (A * A).sum(1)[:, None] + (B * B).sum(1) - A @ B.T),
    "intersection": least,
    "minmax": lambda A, B: ratio(least(A, B), np.maximum(A[:, None], B).sum(axis=2)),
}
OBJECTS = {
    "laplacian": kernels.Laplacian(GAMMA),
    "chi2": kernels.Chi2(GAMMA),
    "cosine": kernels.Cosine(),
    "tanimoto": kernels.Tanimoto(),
    "intersection": kernels.Intersection(),
    "minmax": kernels.MinMax(),
}
each_kernel = pytest.mark.parametrize("name", FORMULAS)


def counts(rng, n, d, kind):
    """With a zero row and a repeated row."""
    present = rng.random((n, d)) < (0.05 if kind == "rare" else 0.4)
    X = present * (rng.uniform(0.1, 3, (n, d)) if kind == "real" else 1.0)
    X[0], X[2] = 0, X[1]
    return X


def by_name(name):
    return {"kernel": name, "gamma": GAMMA}


@each_kernel
@pytest.mark.parametrize("kind", ["real", "bits", "rare"])
@pytest.mark.parametrize("d", [1, 7, 64, 131])
def test_gram_is_the_formula(name, kind, d, build, rng):
    X, Y = counts(rng, 75, d, kind), counts(rng, 290, d, kind)
    Y[5] = X[5]
    expected, kernel = FORMULAS[name](X, Y), OBJECTS[name]
    forms = [np.asarray, sparse.csr_array] + [lambda A: A != 0] * (kind != "real")
    for first in forms:
        for second in forms:
            assert_allclose(
                gram(first(X), second(Y), kernel=kernel), expected, rtol=1e-11, atol=1e-13
            )
    assert_allclose(kernel.pairwise(X, Y), expected, rtol=1e-11, atol=1e-13)


@each_kernel
def test_real_queries_against_rows_of_bits(name, rng):
    X, Y = counts(rng, 20, 40, "real"), counts(rng, 50, 40, "bits")
    assert_allclose(gram(X, Y, kernel=OBJECTS[name]), FORMULAS[name](X, Y), rtol=1e-11, atol=1e-13)


@each_kernel
@pytest.mark.parametrize("kind", ["real", "bits", "rare"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_svm_is_that_of_the_precomputed_matrix(name, kind, form, build, rng):
    X, Q = counts(rng, 240, 30, kind), counts(rng, 40, 30, kind)
    y = rng.integers(3, size=240)
    K, across = FORMULAS[name](X, X), FORMULAS[name](Q, X)
    options = {"tol": 1e-7, "decision_function_shape": "ovo"}
    expected = svm.SVC(kernel="precomputed", **options).fit(K, y).decision_function(across)
    model = SVC(**by_name(name), cache_size=0.05 if kind == "real" else 200, **options)
    assert_allclose(model.fit(form(X), y).decision_function(form(Q)), expected, atol=2e-3)


@each_kernel
@pytest.mark.parametrize("ours", [SVR, OneClassSVM])
def test_the_other_svms(name, ours, rng):
    X, y = counts(rng, 150, 20, "real"), rng.normal(size=150)
    K, method = FORMULAS[name](X, X), "predict" if ours is SVR else "decision_function"
    theirs = getattr(svm, ours.__name__)(kernel="precomputed", tol=1e-7).fit(K, y)
    model = pickle.loads(pickle.dumps(ours(kernel=OBJECTS[name], tol=1e-7).fit(X, y)))
    assert_allclose(getattr(model, method)(X), getattr(theirs, method)(K), atol=2e-3)


@each_kernel
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda A: A != 0])
def test_landmark_features_are_the_formula(name, form, rng):
    X, Q = counts(rng, 60, 20, "bits"), counts(rng, 10, 20, "bits")
    features = kernelrules.LandmarkFeatures(kernel=name, sigma=(2 * GAMMA) ** -0.5).fit(form(X))
    landmarks = 1.0 * sparse.csr_array(features.landmarks_).toarray()
    assert_allclose(features.transform(form(Q)), FORMULAS[name](Q, landmarks), atol=1e-12)
    assert LandmarkSVC(kernel=name, C=100).fit(form(X), X[:, 0]).score(form(X), X[:, 0]) > 0.9


@pytest.mark.parametrize("name", ["cosine", "tanimoto", "minmax"])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_ratio_has_no_units(name, unit, rng):
    X = counts(rng, 40, 9, "real")
    assert_allclose(gram(X * unit, kernel=name), FORMULAS[name](X, X), atol=1e-13)


@pytest.mark.parametrize("name", ["chi2", "intersection", "minmax"])
@pytest.mark.parametrize("make", [SVC, LandmarkSVC])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_negative_values_are_refused(name, make, form, rng):
    X, y = counts(rng, 30, 4, "real"), np.arange(30) % 2
    for attempt in [
        lambda: make(kernel=name).fit(form(X - 1), y),
        lambda: make(kernel=name).fit(form(X), y).predict(form(X - 1)),
        lambda: gram(form(X), form(X - 1), kernel=name),
    ]:
        with pytest.raises(ValueError, match="negative"):
            attempt()


@each_kernel
def test_each_is_proved_mercer(name):
    report = check_mercer(name)
    assert report.verdict == "proved"


def test_a_gamma_that_the_object_will_not_use_gets_a_warning(rng):
    X, y = counts(rng, 30, 4, "real"), np.arange(30) % 2
    for kernel in [kernels.Laplacian(), kernels.Tanimoto(), kernels.Polynomial()]:
        with pytest.warns(UserWarning, match="gamma"):
            SVC(kernel=kernel, gamma=0.3).fit(X, y)
