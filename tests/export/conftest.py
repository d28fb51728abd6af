import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import kernelrules as kr
from kernelrules.export import to_onnx

MODELS = [
    kr.SVC(),
    kr.SVC(decision_function_shape="ovo"),
    kr.SVC(break_ties=True),
    kr.SVC(probability=True, random_state=0),
    kr.SVC(kernel="linear"),
    kr.NuSVC(nu=0.2),
    kr.SVCCV(Cs=[1, 10], gammas=[0.5], cv=2),
    kr.SVR(),
    kr.NuSVR(),
    kr.SVRCV(Cs=[1], gammas=[0.5], epsilons=[0.1], cv=2),
    kr.OneClassSVM(),
    kr.KernelRuleClassifier(bandwidth=0.7, class_weight="balanced"),
    kr.KernelRuleRegressor(bandwidth=[0.5, 1, 2]),
    kr.LandmarkSVC(landmarks=15, random_state=0),
    kr.KernelLogisticRegression(landmarks=15, random_state=0),
    kr.KernelRidge(),
    kr.KernelRidge(kernel="rbf", gamma=[0.5, 1, 2], fit_intercept=True),
    kr.KernelRidgeCV(alphas=[0.1, 1], gammas=[0.5]),
    kr.LandmarkRidge(landmarks=15, random_state=0),
    kr.KernelDensity(bandwidth=[0.4, 0.3, 0.8]),
]


@pytest.fixture
def models():
    return MODELS


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return request.param


@pytest.fixture
def table(rng):
    def make(n=80, d=3, n_classes=4):
        """Rows, labels, targets, and queries: new, among the rows, and ever farther out."""
        X = abs(rng.normal(size=(n, d)))
        y = np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=n)
        labels = np.array(["ant", "bee", "cöw", "dog"])[np.argsort(np.argsort(y)) * n_classes // n]
        far = abs(rng.normal(size=(4, d))) * np.array([[8], [30], [100], [2000]])
        return X, labels, y, np.vstack([abs(rng.normal(size=(40, d))), X[:5], far])

    return make


@pytest.fixture
def load():
    def session(graph):
        onnx.checker.check_model(graph, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(graph.SerializeToString(), options)

    return session


@pytest.fixture
def agree(load):
    """Hold each output against the method of its name, and return the outputs."""

    def check(model, queries):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            session = load(to_onnx(model))
        found = session.run(None, {"X": np.asarray(queries, dtype=np.float64)})
        for output, values in zip(session.get_outputs(), found, strict=True):
            expected = getattr(model, output.name)(queries)
            assert values.shape == expected.shape
            if expected.dtype.kind == "f":
                # A float64 above 1e5 has too few digits left for 1e-7.
                assert_allclose(values, expected, rtol=1e-12, atol=1e-7, err_msg=output.name)
            else:
                assert values.tolist() == expected.tolist()
        return found

    return check
