"""Where the package meets Python's own tools, NumPy's settings and other libraries' tables."""

import datetime
import inspect
import io
import pickle
import pickletools
import subprocess
import sys
from importlib import import_module

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released.interface import public_names
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

import kernelrules
from kernelrules import kernels

PUBLIC = [(module, getattr(import_module(module), name)) for module, name in public_names()]
CLASSES = [thing for _, thing in PUBLIC if isinstance(thing, type)]
ESTIMATORS = [
    cls for cls in CLASSES if issubclass(cls, BaseEstimator) and cls.__module__ == "kernelrules"
]
QUICK = {"Cs": [1], "gammas": [1], "cv": 2, "landmarks": 20, "random_state": 0}
METHODS = [
    *["predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"],
    *["transform", "vote_weights", "diagnose"],
]

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS)


def make(cls, **params):
    known = cls().get_params()
    return cls(**{key: value for key, value in (QUICK | params).items() if key in known})


def output(model, X):
    names = ["decision_function", "predict_proba", "transform", "predict", "score_samples"]
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(60, 3))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def table(request):
    """Makes that library's table from a dict of columns."""
    library = pytest.importorskip(request.param)
    return getattr(library, "DataFrame", None) or library.table


def named(X):
    return dict(zip("abc", X.T, strict=True))


@pytest.mark.parametrize("cls", CLASSES)
def test_the_source_of_a_class(cls):
    assert f"\nclass {cls.__name__}" in "\n" + inspect.getsource(cls)


def joblib_dumps(thing):
    joblib.dump(thing, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "dumps", [pickle.dumps, lambda thing: pickle.dumps(thing, 2), cloudpickle.dumps, joblib_dumps]
)
def test_pickles_hold_public_paths(dumps):
    kernel = kernels.Gaussian() + 2 * kernels.Matern32() * kernels.Linear()
    held = [cls for cls in CLASSES if not issubclass(cls, Warning)]  # No model holds a warning.
    saved = dumps([held, kernel, [cls() for cls in ESTIMATORS]])
    texts = {text.split(" ")[0] for _, text, _ in pickletools.genops(saved) if type(text) is str}
    assert {text for text in texts if "kernelrules" in text} <= {module for module, _ in PUBLIC}
    classes, loaded, models = pickle.loads(saved)
    assert classes == held and repr(loaded) == repr(kernel)
    assert list(map(type, models)) == ESTIMATORS


def test_a_subclass_keeps_its_own_module_and_metaclass():
    class Meta(type):
        pass

    class Mine(kernelrules.SVC, metaclass=Meta):
        pass

    assert Mine.__module__ == __name__
    assert repr(kernelrules.SVC) == "<class 'kernelrules.SVC'>"


class Peak(kernels.RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2))


@every_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["gaussian", 1e-3 * Peak()], ids=["built-in", "plugin"])
def test_numpy_set_to_raise(cls, kernel, data):
    X, y = data
    X[:3] += 40
    queries = np.linspace(0, 60, 200)[:, None] * [1, -1, 1]
    weights = np.where(np.arange(60) == 7, 1e-300, 1)

    def results():
        model = make(cls, kernel=kernel, probability=True).fit(X, y, sample_weight=weights)
        model = pickle.loads(pickle.dumps(model))
        return [getattr(model, name)(queries) for name in METHODS if hasattr(model, name)]

    expected = results()
    with np.errstate(all="raise"):
        found = results()
        assert set(np.geterr().values()) == {"raise"}
    for one, other in zip(found, expected, strict=True):
        assert pickle.dumps(one) == pickle.dumps(other)


@pytest.mark.parametrize("cls", CLASSES)
def test_every_public_method_is_tolerant(cls):
    members = {name: inspect.getattr_static(cls, name) for name in dir(cls) if name[0] != "_"}
    for name, member in members.items():
        function = member.fget if isinstance(member, property) else getattr(cls, name)
        if inspect.isfunction(function) and function.__module__.startswith("kernelrules"):
            assert function._tolerates_float_errors, name


def test_kernels_and_advice_with_numpy_set_to_raise(data):
    X, y = data
    with np.errstate(all="raise"):
        assert kernels.Gaussian().profile(np.array([100.0])) == 0
        assert kernels.Matern52().window(np.array([[1e-200, 0]])) == 1
        assert "60 rows" in kernelrules.advise(np.where(X > 0, X, 1e-200), y).reason


AFTER_THE_MAIN_THREAD = """
import atexit, threading, numpy as np, kernelrules

X = np.random.default_rng(0).normal(size=(2000, 3))

def answers(n_jobs):
    models = [
        kernelrules.SVC(),
        kernelrules.KernelRuleClassifier(bandwidth=1),
        kernelrules.KernelLogisticRegression(landmarks=50, random_state=0),
    ]
    models = [m.set_params(n_jobs=n_jobs, verbose=0).fit(X, X[:, 0] > 0) for m in models]
    return [model.predict(X) for model in models]

expected = answers(1)
print(threading.active_count())

def late():
    threading.main_thread().join()
    print(np.array_equal(answers(2), expected))

threading.Thread(target=late).start()
atexit.register(lambda: print(np.array_equal(answers(2), expected)))
"""


def test_no_thread_for_hidden_bars_and_work_after_the_main_thread():
    command = [sys.executable, "-c", AFTER_THE_MAIN_THREAD]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["1", "True", "True"], done.stderr


class Dots(kernels.PairwiseKernel):
    def pairwise(self, X, Y):
        return np.exp(0.1 * (X @ Y.T))


class Matches(kernels.PairwiseKernel):
    def pairwise(self, X, Y):
        return np.array([[sum(a == b for a, b in zip(x, y, strict=True)) for y in Y] for x in X])


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if "metric" not in cls().get_params()])
def test_a_table_under_a_pairwise_kernel(cls, table, data):
    X, y = data
    for rows in X, X > 0:
        expected = output(make(cls, kernel=Dots()).fit(rows, y), rows)
        frame = table(named(rows))
        assert_array_equal(output(make(cls, kernel=Dots()).fit(frame, y), frame), expected)


def test_a_table_of_text_gives_its_rows(table):
    frame = table({"a": ["x", "y", "x"], "b": [1, 1, 2]})
    assert_array_equal(kernelrules.gram(frame, kernel=Matches()), [[2, 1, 1], [1, 2, 0], [1, 0, 2]])


@every_estimator
@pytest.mark.parametrize(
    "time",
    [datetime.datetime(2020, 1, 1), datetime.timedelta(1), datetime.date(2020, 1, 1)],
    ids=["time", "duration", "date"],
)
def test_a_column_of_dates_is_named(cls, table, data, time):
    X, y = data
    frame = table({**named(X), "day": [time] * 60})
    frames = [frame]
    if table is pd.DataFrame and type(time) is datetime.date:
        frames.append(frame.assign(day=pd.to_datetime(frame["day"]).astype("category")))
    for each in frames:
        with pytest.raises(ValueError, match="'day' of X holds dates"):
            make(cls).fit(each, y)
    if table is not pd.DataFrame:  # pandas alone can hand a pairwise kernel rows with dates.
        with pytest.raises(ValueError, match="'day' of X holds dates"):
            kernelrules.gram(frame, kernel=Dots())


@every_estimator
def test_dates_and_gaps_among_targets_and_weights(cls, table, data):
    X, y = data
    days = [datetime.datetime(2020, 1, 1 + int(label)) for label in y]
    frame = table({"y": y, "day": days, "gap": [None, *days[1:]]})
    expected = output(make(cls).fit(X, y), X)
    assert_array_equal(output(make(cls).fit(X, frame["y"]), X), expected)
    with pytest.raises(ValueError, match="sample_weight holds dates"):
        make(cls).fit(X, y, sample_weight=frame["day"])
    if is_regressor(make(cls)):
        with pytest.raises(ValueError, match="y holds dates"):
            make(cls).fit(X, frame["day"])
    if is_classifier(make(cls)):
        with pytest.raises(ValueError, match="missing"):
            make(cls).fit(X, frame["gap"])


def test_the_names_of_a_tables_columns(table, data):
    X, y = data
    assert "feature 'c' spreads" in kernelrules.advise(table(named(X * [1, 1, 1e3])), y).reason
    landmarks = table(dict(reversed(named(X[:5]).items())))
    with pytest.raises(ValueError, match="in that order"):
        kernelrules.LandmarkFeatures(landmarks=landmarks).fit(pd.DataFrame(named(X)))


@every_estimator
def test_pydata_sparse(cls, data):
    pydata = pytest.importorskip("sparse")
    X, y = np.where(data[0] > 0, data[0], 0), data[1]
    rows = sparse.csr_array(X)
    expected = output(make(cls).fit(rows, y), rows)
    for form in pydata.COO(X), pydata.DOK.from_numpy(X):
        assert_array_equal(output(make(cls).fit(form, y), form), expected)
    assert_allclose(kernelrules.gram(pydata.COO(X), kernel="linear"), X @ X.T)
    with pytest.raises(ValueError, match="fill value"):
        make(cls).fit(pydata.COO.from_numpy(X, fill_value=1.0), y)


@pytest.mark.parametrize("cls", [cls for cls in CLASSES if issubclass(cls, Warning)])
def test_a_warning_can_be_sent_between_the_workers_of_a_test_run(cls):
    execnet = pytest.importorskip("execnet")
    assert execnet.loads(execnet.dumps(cls.__module__)) == cls.__module__
