import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from kernelrules import (
    SVC,
    SVR,
    KernelCheckError,
    KernelCheckWarning,
    OneClassSVM,
    PairwiseKernel,
    RadialKernel,
    WindowKernel,
    gram,
)
from kernelrules.kernels import Gaussian, Linear, Matern32, Polynomial


class Askey(RadialKernel):
    support = 1.0

    def __init__(self, power=3.0):
        self.power = power

    def profile(self, r):
        return np.maximum(1 - r, 0) ** self.power


class Laplace(WindowKernel):
    def window(self, U):
        return np.exp(-abs(U).sum(axis=-1))


class Letters(PairwiseKernel):
    def pairwise(self, X, Y):
        X, Y = (np.array([[word.count(c) for c in "abcd"] for word in Z]) for Z in (X, Y))
        return (X @ Y.T / 20 + 1) ** 2


@pytest.mark.parametrize(
    "kernel",
    [
        "exponential",
        "matern52",
        Askey(),
        Laplace(),
        3 * Gaussian().scaled(0.5),
        Gaussian() + 0.5 * Matern32().scaled(2),
        Gaussian() * Polynomial(2) + Linear(),
    ],
    ids=repr,
)
def test_any_kernel_is_its_precomputed_matrix(kernel):
    X, y = make_moons(700, noise=0.3, random_state=0)
    K = gram(X, kernel=kernel, bandwidth=2)
    model = SVC(kernel=kernel, gamma=0.25, tol=1e-8, cache_size=1).fit(X, y)
    expected = svm.SVC(kernel="precomputed", tol=1e-8).fit(K, y).decision_function(K)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-3)
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert 0 < model.cache_info_.peak_bytes <= 2**20


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series])
@pytest.mark.parametrize("cls", [SVC, SVR, OneClassSVM])
def test_strings(rng, cls, container):
    words = ["".join(rng.choice(list("abcd"), rng.integers(3, 12))) for _ in range(200)]
    y = np.sign([word.count("a") - word.count("b") for word in words])
    model = cls(kernel=Letters(), tol=1e-8).fit(container(words), y)
    assert list(model.support_vectors_) == [words[i] for i in model.support_]
    assert len(model.support_) < len(words)
    K = Letters().pairwise(words, words)
    peer = getattr(svm, cls.__name__)(kernel="precomputed", tol=1e-8).fit(K, y)
    method = "predict" if cls is SVR else "decision_function"
    found = getattr(pickle.loads(pickle.dumps(model)), method)(container(words))
    np.testing.assert_allclose(found, getattr(peer, method)(K), atol=1e-3)


def test_a_callable_never_makes_the_whole_matrix():
    X, y = make_moons(5000, noise=0.1, random_state=0)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return (A @ B.T + 1) ** 3

    assert SVC(kernel=kernel).fit(X, y).score(X, y) > 0.99
    assert max(sizes) < len(X) ** 2 / 20


def test_the_gate():
    X, y = make_moons(100, noise=0.2, random_state=0)
    with pytest.raises(KernelCheckError) as refusal:
        SVC(kernel="epanechnikov").fit(X, y)
    assert refusal.value.report.witness.points is not None
    indefinite = gram(X, kernel="uniform")
    for model, rows in [
        (SVC(kernel="epanechnikov", kernel_check="warn"), X),
        (SVC(kernel="sigmoid"), X),
        (SVC(kernel="precomputed"), indefinite),
        (SVC(kernel=lambda A, B: gram(A, B, kernel="uniform")), X),
    ]:
        with pytest.warns(KernelCheckWarning):
            assert model.fit(rows, y).fit_status_ == 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        SVC(kernel="precomputed").fit(gram(X), y)
        SVC(kernel="precomputed").fit(gram(X).astype(np.float32), y)


class Brittle(RadialKernel):
    calls = 0

    def __init__(self, fault):
        self.fault = fault

    def profile(self, r):
        Brittle.calls += 1
        return self.fault(r) if Brittle.calls > 12 else np.exp(-r)


@pytest.mark.parametrize("fault", [lambda r: 1 / 0, lambda r: r * np.nan, lambda r: r[:-1]])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_plugin_that_fails_in_the_middle_is_named(rng, fault, n_classes):
    Brittle.calls = 0
    X, y = rng.normal(size=(5000, 2)), rng.integers(0, n_classes, 5000)
    with pytest.raises(ValueError, match="kernel Brittle"):
        SVC(kernel=Brittle(fault), kernel_check="off").fit(X, y)


def test_a_kernels_parameters_can_be_searched():
    X, y = make_moons(100, noise=0.2, random_state=0)
    search = GridSearchCV(SVC(kernel=Askey()), {"kernel__power": [2.0, 400.0]}, cv=2).fit(X, y)
    assert search.best_estimator_.kernel_.power == 2
