"""Many threads on shared models and plugins. Without a GIL they truly run at once."""

import gc
import itertools
import pickle
import subprocess
import sys
import sysconfig
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kernelrules
from kernelrules import PairwiseKernel, RadialKernel, get_kernel, list_kernels, registry
from kernelrules._data.sparsity import dense
from kernelrules._engine.gram.cache import GramCache, slot_bytes
from kernelrules._engine.tiles.tabulated import Tabulated
from kernelrules._formulas.table import tabulate
from kernelrules._formulas.tracing import trace
from kernelrules.checks import _cache
from kernelrules.kernels._reading import _state

N_THREADS = 6
ESTIMATORS = [name for name in kernelrules.__all__ if hasattr(getattr(kernelrules, name), "fit")]
METHODS = ["decision_function", "transform", "predict", "predict_interval", "score_samples"]
METHODS += ["predict_proba", "vote_weights"]
QUICK = {"Cs": [1, 10], "gammas": [0.5], "epsilons": [0.1], "alphas": [1], "cv": 2}
QUICK |= {"landmarks": 30, "random_state": 0, "n_jobs": 2}

IMPORT_ALL = """
import importlib, pathlib, sys, kernelrules
from kernelrules._engine import isa

root = pathlib.Path(kernelrules.__file__).parent
for path in [*root.rglob("*.so"), *root.rglob("*.pyd")]:
    name = ".".join(path.relative_to(root.parent).parent.parts + (path.name.split(".")[0],))
    if path.parent.name != "builds" or name.endswith(tuple(isa.AVAILABLE)):
        importlib.import_module(name)
        assert not sys._is_gil_enabled(), name
assert not sys._is_gil_enabled()
"""


class Traced(RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2)) * (1 + np.exp(-(r**2))) / 2


class Untraced(RadialKernel):
    def profile(self, r):
        return np.exp(-(np.asarray(r) ** 2))


class Pairwise(PairwiseKernel):
    def pairwise(self, X, Y):
        return (1 + X @ Y.T / 3) ** 2


@pytest.fixture(autouse=True)
def restless():
    """Where there is a GIL, have it change hands often."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def at_once(work):
    """``work(0)``, ``work(1)``, ..., each on a thread of its own, from one starting gun."""
    gun = threading.Barrier(N_THREADS)
    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(lambda i: (gun.wait(), work(i))[1], range(N_THREADS)))


def outputs(model, X):
    methods = METHODS + ["predict_gradient"] * (model.kernel == "rbf")
    return np.hstack([dense(getattr(model, m)(X)).ravel() for m in methods if hasattr(model, m)])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_no_compiled_module_turns_the_gil_on(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.filterwarnings("ignore:The best point is on the edge")
@pytest.mark.parametrize(
    ("name", "kernel"),
    [(name, "rbf") for name in ESTIMATORS]
    + [
        *itertools.product(["SVC", "KernelRuleRegressor"], [Traced(), Untraced()]),
        *itertools.product(["SVC", "LandmarkRidge"], [Pairwise()]),
        ("KernelDensity", Traced()),
    ],
    ids=str,
)
def test_threads_that_fit_predict_and_save_at_once(name, kernel, rng):
    X = rng.normal(size=(400, 3))
    y = np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3])
    model = getattr(kernelrules, name)(kernel=kernel)
    model.set_params(**{key: QUICK[key] for key in QUICK.keys() & model.get_params()})
    expected = outputs(clone(model).fit(X, y), X)
    shared = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    # What is made on first use is now made by all threads together.
    tabulate.cache_clear()
    _cache._slot.cache_clear()
    jobs = [lambda: shared, lambda: pickle.loads(pickle.dumps(shared))]
    jobs += [lambda: clone(model).fit(X, y)]
    for found in at_once(lambda i: outputs(jobs[i % 3](), X)):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def test_a_crowded_gram_cache_gives_each_row_its_own_page():
    cache = GramCache(12 * slot_bytes(64), 64)

    def read(seed):
        for rows in np.random.default_rng(seed).integers(0, 30, (300, 5), dtype=np.intp):
            assert_array_equal(cache.fetch(0, rows, lambda row: row), np.tile(rows[:, None], 64))

    at_once(read)
    assert cache.hits + cache.misses == N_THREADS * 300 * 5


def test_names_are_registered_and_read_at_once(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    def register(i):
        for name in (f"shared-{i}-{j}" for j in range(3)):
            kernelrules.register_kernel(name, Traced)
            assert isinstance(get_kernel(name), Traced) and name in list_kernels()

    at_once(register)
    assert len(registry._registered) == 3 * N_THREADS


@pytest.mark.parametrize("float32", [False, True])
def test_a_grid_in_use_outlives_its_place_in_the_table(float32):
    """From Python 3.12 two threads can both compute a cached property, and the later one wins."""
    table = tabulate.__wrapped__(trace(Traced().profile))
    profile, grid = Tabulated(table, float32, None), weakref.ref(table.grid(float32))
    del vars(table)["_float32" if float32 else "_float64"]
    gc.collect()
    assert grid() is not None
    del profile
    assert grid() is None


def while_growing(box, work):
    """``work()``, with an item added to ``box`` wherever another thread could get a turn."""

    def grow(*event):
        box[f"_kept{len(box)}"] = 1.0
        return grow

    before = sys.gettrace()
    sys.settrace(grow)
    try:
        return work()
    finally:
        sys.settrace(before)


def test_a_plugins_state_is_read_while_it_grows():
    kernel = Traced()
    kernel.memo = {}
    assert 1.0 in while_growing(kernel.memo, lambda: _state(kernel))


def test_a_model_is_saved_while_it_grows():
    """A model keeps some things from the first prediction that needs them."""
    model = kernelrules.KernelRuleRegressor()
    assert while_growing(vars(model), model.__getstate__)["degree"] == 0
