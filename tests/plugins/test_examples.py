"""The two example packages, installed by pip and used by name."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kernelrules import SVC, KernelRuleClassifier, check_mercer, get_kernel, gram
from kernelrules.kernels._compiled import call_compiled
from kernelrules.testing import check_kernel

EXAMPLES = Path(__file__).parents[2] / "examples"
PROFILES = {
    "askey": lambda r: np.maximum(1 - r, 0) ** 2,
    "compiled-epanechnikov": lambda r: np.maximum(1 - r * r, 0),
    "compiled-gaussian": lambda r: np.exp(-r * r),
}


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    litter = shutil.ignore_patterns("build", "*.egg-info")
    sources = [
        shutil.copytree(EXAMPLES / name, folder / name, ignore=litter)
        for name in ["numpy_plugin", "cython_plugin"]
    ]
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"]
    command = [*pip, "--no-build-isolation", "--target", folder / "site", *sources]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        patch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep)
        yield


@pytest.mark.parametrize("name", [*PROFILES, "box"])
def test_each_conforms_and_is_regular(name):
    assert check_kernel(name, dims=[2])[1].verdict == "passed"


def test_the_string_kernel():
    words = ["kernel", "colonel", "rule", "ruler", "", "banana"]
    assert gram(words, kernel="spectrum")[-1, -1] == 1 + 4 + 4
    assert check_kernel("spectrum", X=words)[0].verdict == "passed"


def test_askeys_threshold():
    assert check_mercer(get_kernel("askey", power=2), 3).verdict == "passed"
    assert check_mercer(get_kernel("askey", power=1.5), 3).verdict == "refuted"


@pytest.mark.parametrize("name", PROFILES)
def test_a_rule_by_name(name, build, rng):
    X, y = rng.normal(size=(700, 3)), rng.integers(0, 3, 700)
    queries = X[:90] + 0.1
    votes = PROFILES[name](cdist(queries, X) / 0.8) @ np.eye(3)[y]
    rule = KernelRuleClassifier(kernel=name, bandwidth=0.8).fit(X, y)
    shares = rule.predict_proba(queries)
    assert_allclose(shares, votes / votes.sum(axis=1, keepdims=True), rtol=0, atol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(rule)).predict_proba(queries), shares)
    assert_array_equal(clone(rule).fit(X, y).predict_proba(queries), shares)


@pytest.mark.parametrize("name", ["askey", "compiled-gaussian"])
def test_an_svm_by_name(name, rng):
    X = rng.normal(size=(200, 3))
    G, y = PROFILES[name](cdist(X, X) / 2), X[:, 0] * X[:, 1] > 0
    model = pickle.loads(pickle.dumps(SVC(kernel=name, gamma=0.25, tol=1e-8).fit(X, y)))
    expected = SVC(kernel="precomputed", tol=1e-8).fit(G, y).decision_function(G)
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_the_callable_keeps_its_parameters_alive():
    compiled = [get_kernel("compiled-gaussian", rate=rate).compiled_profile() for rate in range(9)]
    gc.collect()
    values = [call_compiled(function, np.ones(1))[1][0] for function in compiled]
    assert_allclose(values, np.exp(-np.arange(9)))


def test_a_grid_search_in_worker_processes():
    script = """if True:
        import numpy as np
        from sklearn.model_selection import GridSearchCV
        from kernelrules import KernelRuleClassifier, get_kernel

        X = np.random.default_rng(0).normal(size=(90, 2))
        grid = [
            {"kernel": ["askey", "box", "compiled-epanechnikov"]},
            {"kernel": [get_kernel("compiled-gaussian")], "kernel__rate": [0.01, 30]},
        ]
        one, two = (
            GridSearchCV(KernelRuleClassifier(bandwidth=1), grid, n_jobs=n, error_score="raise")
            .fit(X, X[:, 0] > 0.5).cv_results_["mean_test_score"]
            for n in (1, 2)
        )
        assert (one == two).all() and two[-1] > two[-2] + 0.1, (one, two)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
