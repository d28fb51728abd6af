"""The small fitted models that are kept as pickles, and what is recorded of each."""

import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from released import own_kernels
from scipy import sparse

import kernelrules as kr
from kernelrules import kernels

METHODS = ["predict", "predict_proba", "decision_function", "transform", "score_samples"]


def outputs(model, X):
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def attributes(model):
    """The fitted attributes that are plain arrays or numbers."""
    values = {name: value for name, value in vars(model).items() if name[0] != "_"}
    values = {name: value for name, value in values.items() if name.endswith("_")}
    return {k: np.asarray(v) for k, v in values.items() if isinstance(v, np.ndarray | int | float)}


def from_an_entry_point():
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.path", [folder, *sys.path]):
        (info := Path(folder, "own_kernels-1.dist-info")).mkdir()
        (info / "METADATA").write_text("Name: own-kernels\nVersion: 1\n")
        entry = "[kernelrules.kernels]\ncauchy = released.own_kernels:Cauchy\n"
        (info / "entry_points.txt").write_text(entry)
        return kr.get_kernel("cauchy", power=3.0)


def private_kernels():
    """A kernel for each private name in `kernelrules.kernels` that a pickle can hold."""
    yield "plugin", from_an_entry_point()
    yield "function", own_kernels.cubic
    for kind, part in [
        ("radial", own_kernels.Cauchy()),
        ("window", own_kernels.Laplace()),
        ("pairwise", own_kernels.Quadratic()),
    ]:
        yield f"{kind}-scaled", 0.5 * part.scaled(2)
        yield f"{kind}-sum", part + kernels.Matern52()
        yield f"{kind}-product", part * kernels.Gaussian()
        yield f"{kind}-on", part.on([0, 2])
    yield "widths", kernels.Gaussian().scaled([1.0, 2.0, 3.0])
    yield "similarities", kernels.Laplacian(0.3) + kernels.Cosine() * kernels.Tanimoto()


def fitted():
    """Each model's name, the model, and its queries."""
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(40, 3)), rng.normal(size=(8, 3))
    labels = np.array(["a", "b", "c"])[X.argmax(axis=1)]
    target, weights = X[:, 0] + X[:, 1] ** 2, rng.integers(0, 3, 40)
    mixed = kernels.Gaussian() * kernels.Matern32().scaled(3) + 0.1 * kernels.Linear()
    few = {"landmarks": 8, "random_state": 0}
    problems = {
        "rule": (kr.KernelRuleClassifier(class_weight="balanced"), X, labels),
        "rule-sparse": (kr.KernelRuleClassifier(kernel="uniform"), sparse.csr_array(X), labels),
        "rule-regressor": (kr.KernelRuleRegressor(degree=1), X, np.c_[target, X[:, 2]]),
        "rule-metric": (kr.KernelRuleClassifier(metric="cosine", outlier_label="?"), X, labels),
        "density": (kr.KernelDensity(bandwidth="loo"), X, None),
        "density-cosine": (kr.KernelDensity(kernel="cosine", bandwidth=3, metric="l1"), X, None),
        "rule-ridge": (kr.KernelRuleRegressor(degree=1, ridge="auto"), X, target),
        "svc": (kr.SVC(probability=True, random_state=0), X, labels),
        "svc-linear": (kr.SVC(kernel="linear"), X, target > 1),
        "svc-composite": (kr.SVC(kernel=mixed), X, labels),
        "svc-sparse": (kr.SVC(kernel="poly"), sparse.csr_array(X), labels),
        "nusvc": (kr.NuSVC(nu=0.3), X, labels),
        "svr": (kr.SVR(), X, target),
        "nusvr": (kr.NuSVR(kernel="matern52"), X, target),
        "one-class": (kr.OneClassSVM(), X, None),
        "svccv": (kr.SVCCV(Cs=2, gammas=2, cv=2), X, labels),
        "svrcv": (kr.SVRCV(Cs=2, gammas=2, epsilons=2, cv=2), X, target),
        "ridge": (kr.KernelRidge(kernel="rbf", fit_intercept=True), X, np.c_[target, X[:, 2]]),
        "ridge-linear": (kr.KernelRidge(), X, target),
        "ridge-cv": (kr.KernelRidgeCV(per_feature=True), X, target),
        "landmark-ridge": (kr.LandmarkRidge(**few), X, target),
        "landmark-features": (kr.LandmarkFeatures(**few), X, None),
        "landmark-svc": (kr.LandmarkSVC(**few), X, labels),
        "kernel-logistic": (kr.KernelLogisticRegression(**few), X, labels),
    }
    for name, kernel in private_kernels():
        problems[f"svr-{name}"] = kr.SVR(kernel=kernel), X, target
    for name, (model, rows, y) in problems.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*edge of the grid")
            yield name, model.fit(rows, y, sample_weight=weights), queries
