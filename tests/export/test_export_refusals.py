"""What has no graph is refused with the reason, and a graph refuses what its model does."""

import sys
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
from scipy import sparse, special
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import kernelrules as kr
from kernelrules import distributed
from kernelrules.export import _graph, register_converters, to_onnx
from kernelrules.kernels import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OFF = {"kernel_check": "off"}


class Steps(kr.RadialKernel):
    def profile(self, r):
        return np.array([1, 0.2, 0])[np.searchsorted([1, 3], r)]


class OpaqueLogarithm(kr.RadialKernel):
    def profile(self, r):
        return np.exp(-r)

    def log_profile(self, r):
        return -r.ravel().reshape(r.shape)


class Struve(kr.RadialKernel):
    def profile(self, r):
        return np.exp(-r) * (1 - special.struve(0, r) / 2)


class Box(kr.WindowKernel):
    def window(self, U):
        return 1.0 * (abs(U).max(axis=-1) <= 1)


class Dot(kr.PairwiseKernel):
    def pairwise(self, X, Y):
        return X @ Y.T


class Doubled(kr.SVR):
    def predict(self, X):
        return 2 * super().predict(X)


class Shifted(kr.LandmarkSVC):
    def decision_function(self, X):
        return super().decision_function(X) + 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (kr.SVC(kernel=lambda A, B: A @ B.T), "function"),
        (kr.KernelRidge(kernel=lambda a, b: a @ b, **OFF), "function"),
        (kr.SVC(kernel=Dot()), "Dot.* no formula"),
        (kr.LandmarkSVC(kernel=Gaussian() + Dot(), landmarks=9), "Dot.* no formula"),
        (kr.KernelRuleClassifier(kernel=Box(), bandwidth=1, **OFF), "Box.* no formula"),
        (kr.SVC(kernel=Steps(), **OFF), "Steps.* cannot be traced"),
        (kr.KernelDensity(kernel=Steps() * Gaussian(), **OFF), "cannot be traced"),
        (kr.KernelRuleRegressor(kernel=OpaqueLogarithm(), bandwidth=1), "log_profile"),
        (kr.SVC(kernel=Struve(), **OFF), "struve"),
        (kr.KernelRuleClassifier(bandwidth=1, outlier_label="none"), "not all strings"),
        (kr.KernelRuleClassifier(bandwidth=1, outlier_label=9, empty_window="raise"), "outlier"),
        (Doubled(), "Doubled has its own predict"),
        (Shifted(landmarks=9), "Shifted has its own decision_function"),
        (svm.SVC(), "takes a model of kernelrules"),
        (make_pipeline(kr.SVC()), "register_converters"),
    ],
)
def test_a_model_without_a_graph(table, model, reason):
    X, _, y, _ = table()
    model.fit(X, 1 * (y > 1))
    with pytest.raises(ValueError, match=reason):
        to_onnx(model)


@pytest.mark.parametrize("Model", [kr.SVC, kr.KernelRidge])
def test_a_precomputed_kernel(table, Model):
    X, _, y, _ = table()
    with pytest.raises(ValueError, match="precomputed"):
        to_onnx(Model(kernel="precomputed").fit(X @ X.T, 1 * (y > 1)))


def test_a_model_that_is_not_fitted(model):
    with pytest.raises(NotFittedError):
        to_onnx(model)


def test_a_distributed_model_exports_unless_it_needs_its_rows(agree, table):
    X, _, y, queries = table()
    rows, targets = da.from_array(X, chunks=(40, 3)), da.from_array(y, chunks=40)
    agree(distributed.LandmarkRidge(landmarks=9, random_state=0).fit(rows, targets), queries)
    with pytest.raises(ValueError, match="Dask"):
        to_onnx(distributed.KernelRuleRegressor(bandwidth=1).fit(rows, targets))


def test_a_model_too_large_for_a_file(table, monkeypatch):
    model = kr.KernelDensity().fit(sparse.eye_array(20_000, format="csr"))
    with pytest.raises(ValueError, match="3.0 GiB"):
        to_onnx(model)
    monkeypatch.setattr(_graph, "MOST_BYTES", 2000)
    with pytest.raises(ValueError, match="holds 2 GiB"):
        to_onnx(kr.KernelDensity().fit(table()[0]))


@pytest.mark.parametrize(
    ("model", "query", "reason"),
    [
        (kr.SVC(), [np.nan, 0], "NaN"),
        (kr.SVC(kernel="linear"), [np.inf, 0], "infinity"),
        (kr.KernelRuleClassifier(bandwidth=1), [1e300, 0], "above"),
        (kr.SVC(kernel="chi2"), [-1, 0], "negative"),
        (kr.KernelDensity(metric="haversine"), [52, 13], "radians"),
        (
            kr.KernelRuleRegressor(kernel="uniform", bandwidth=1, empty_window="raise"),
            [9, 0],
            "empty window",
        ),
    ],
)
def test_a_query_that_the_model_refuses(load, rng, model, query, reason):
    model.fit(rng.random((20, 2)), np.arange(20) % 2)
    session, queries = load(to_onnx(model)), np.array([[0.5, 0.5], query])
    session.run(None, {"X": queries[:1]})
    with pytest.raises(ValueError):
        getattr(model, session.get_outputs()[0].name)(queries)
    with pytest.raises(Exception, match=reason):
        session.run(None, {"X": queries})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match="needs skl2onnx.*'onnx' extra"):
        register_converters()
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "kernelrules.export")
    with pytest.raises(ImportError, match="needs onnx.*'onnx' extra"):
        import_module("kernelrules.export")
