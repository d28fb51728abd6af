"""What holds for every public estimator."""

import pickle
import pickletools
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.estimator_checks import check_estimator

import kernelrules
from kernelrules._data.saving import FORMAT_VERSION
from kernelrules.kernels import RadialKernel

ESTIMATORS = [
    name
    for name in kernelrules.__all__
    if isinstance(cls := getattr(kernelrules, name), type) and issubclass(cls, BaseEstimator)
]
#: Iterative models equal their weighted twins only when solved tightly.
SETTINGS = {
    **{name: {"tol": 1e-11} for name in ["SVC", "SVR", "NuSVR", "OneClassSVM"]},
    "NuSVC": {"tol": 1e-11, "nu": 0.3},
    "SVCCV": {"tol": 1e-11, "Cs": [1, 10], "gammas": 2, "cv": 2},
    "SVRCV": {"tol": 1e-11, "Cs": [1, 10], "gammas": 2, "epsilons": [0.1], "cv": 2},
}
#: scikit-learn's checks that an estimator is expected to fail, and why.
EXPECTED_FAILURES = {
    "NuSVC": {"check_class_weight_classifiers": "class_weight is ignored, as in scikit-learn"},
}
#: From the most detailed.
METHODS = ["decision_function", "predict_proba", "transform", "predict", "score_samples"]

every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def make(name, **params):
    model = getattr(kernelrules, name)(**SETTINGS.get(name, {}))
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.set_params(**params)


def output(model, X):
    """The most detailed thing that a model computes."""
    for method in METHODS:
        if hasattr(model, method):
            return getattr(model, method)(X)


@pytest.fixture
def data(rng):
    X = rng.integers(0, 20, (90, 4)) * 1.0
    return X, (X[:, 0] + X[:, 1] + rng.normal(0, 3, 90) > 19).astype(int)


def run_script(tmp_path, source):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "params"),
    [(name, {}) for name in ESTIMATORS]
    + [
        ("KernelRuleClassifier", {"kernel": "epanechnikov"}),
        ("KernelRuleClassifier", {"bandwidth": "loo-per-feature"}),
        ("KernelRuleRegressor", {"degree": 1}),
        ("KernelDensity", {"bandwidth": "loo"}),
        ("KernelDensity", {"bandwidth": "scott", "kernel": "exponential"}),
        ("KernelRuleRegressor", {"degree": 1, "ridge": "auto"}),
    ],
)
def test_scikit_learns_checks(name, params):
    check_estimator(make(name, **params), expected_failed_checks=EXPECTED_FAILURES.get(name))


@every_estimator
def test_data_in_any_form(name, data, tmp_path):
    X, y = data
    expected = output(make(name).fit(X, y), X)
    np.save(tmp_path / "X.npy", X)
    forms = [
        pd.DataFrame(X, columns=list("abcd")).astype({"a": "Int64", "b": "Float32", "c": "uint8"}),
        X.tolist(),
        X.astype(np.int8),
        X.astype(np.float32),
        X.astype(">f8"),
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    ]
    for form in forms:
        assert_array_equal(output(make(name).fit(form, y), form), expected)
    words = np.array(["no", "yes"])[y]
    labels = [words, y == 1, pd.Series(words, dtype="string"), pd.Categorical(words)]
    for form in labels if is_classifier(make(name)) else [y.tolist(), y.astype(">f4")]:
        assert_array_equal(output(make(name).fit(X, form), X), expected)
    if is_classifier(make(name)):
        assert make(name).fit(X, pd.Series(y, dtype="boolean")).predict(X).dtype == bool


@every_estimator
def test_sparse_rows_in_any_form(name, data):
    X, y = data
    X[X < 8] = 0
    wide = sparse.csr_array(X[:, ::-1])
    unsorted = sparse.csr_matrix((wide.data, 3 - wide.indices, wide.indptr), shape=X.shape)
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    dense = make(name).fit(X, y)
    for form in [unsorted, wide, sparse.coo_array(X)]:
        assert_allclose(output(dense, form), output(dense, X), atol=1e-9)
        assert_allclose(output(make(name).fit(form, y), X), output(dense, X), atol=1e-6)


@every_estimator
def test_bad_data_is_named(name, data):
    X, y = data
    missing = pd.DataFrame(X).astype("Float64")
    missing.iloc[3, 1] = pd.NA
    for rows, message in [
        (np.where(X == 3, np.nan, X), "NaN"),
        (missing, "NaN"),
        (np.where(X == 3, -np.inf, X), "infinity"),
        (X[:0], "0 sample"),
        (np.ma.masked_equal(X, 3), "masked"),
        (pd.DataFrame(X).rename(columns=str).assign(day=pd.Timestamp(0)), "'day' of X holds dates"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(name).fit(rows, y[: len(rows)])
    for weights, message in [
        (y - 0.5, "negative"),
        (0 * y, "all zero"),
        (y[1:], "shape"),
        (np.ma.masked_equal(y + 1, 1), "masked"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(name).fit(X, y, sample_weight=weights)
    if is_classifier(make(name)):
        with pytest.raises(ValueError, match="missing"):
            make(name).fit(X, pd.Series(y, dtype="string").where(X[:, 0] != 3))
        with pytest.raises(ValueError, match="missing"):
            make(name).fit(X, [np.nan, *y[1:].astype(str).tolist()])
    with pytest.raises(ValueError, match="3 features"):
        output(make(name).fit(X, y), X[:, :3])
    with pytest.raises(ValueError, match="get_kernel"):
        make(name, kernel__power=2)


@every_estimator
@pytest.mark.parametrize("unit", ["M8[D]", "M8[ns]", "m8[s]"])
def test_dates_are_labels_and_never_numbers(name, data, unit):
    X, y = data
    times, fitted = X.astype(int).astype(unit), make(name).fit(X, y)
    mixed = [[*row[:3], time] for row, time in zip(X, times[:, 3], strict=True)]
    for rows in times, list(times), mixed, np.array(mixed, dtype=object):
        with pytest.raises(ValueError, match="X holds dates"):
            make(name).fit(rows, y)
        with pytest.raises(ValueError, match="X holds dates"):
            output(fitted, rows)
    with pytest.raises(ValueError, match="sample_weight holds dates"):
        make(name).fit(X, y, sample_weight=times[:, 0])
    days = y.astype(unit)
    if is_regressor(fitted):
        for form in days, list(days), pd.Series(days):
            with pytest.raises(ValueError, match="y holds dates"):
                make(name).fit(X, form)
    elif is_classifier(fitted):
        assert_array_equal(make(name).fit(X, days).predict(X), fitted.predict(X).astype(unit))
        days[3] = "NaT"
        for form in days, list(days), pd.Series(days):
            with pytest.raises(ValueError, match="missing"):
                make(name).fit(X, form)


@pytest.mark.filterwarnings("error:Feature")
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "Rule" not in name])
def test_one_width_for_lopsided_features_warns(name, data):
    X, y = data
    # By default one ridge model has no width, and the other scales the features itself.
    params = {"KernelRidge": {"kernel": "rbf"}, "KernelRidgeCV": {"gammas": [0.01]}}.get(name, {})
    make(name, **params).fit(X, y)
    with pytest.warns(UserWarning, match="Feature 'c' has a spread .* 3 of the other 3"):
        make(name, **params).fit(pd.DataFrame(X * [1, 1, 1e4, 1], columns=list("abcd")), y)


@every_estimator
def test_a_constant_column_and_more_features_than_rows(name, rng):
    y = np.arange(20) % 2
    X = np.c_[rng.normal(size=(20, 300)) + y[:, None], np.full(20, 7)]
    model = make(name).fit(X, y)
    assert np.isfinite(output(model, X)).all()
    if is_classifier(model) or is_regressor(model):
        assert_array_equal(model.predict(X) > 0.5, y)


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if "cv" not in make(name).get_params()]
)
def test_weights_are_repeats(name, data, rng):
    (X, y), weights = data, rng.integers(0, 4, 90)
    balanced = {"class_weight": "balanced"} if is_classifier(make(name)) else {}
    weighted = make(name, **balanced).fit(X, y, sample_weight=weights)
    repeated = make(name, **balanced).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(output(weighted, X), output(repeated, X), atol=1e-6)


@every_estimator
def test_threads_change_nothing(name, rng):
    X = rng.normal(size=(2500, 5))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    quick = {"tol": 1e-3, "alphas": [1, 10], "Cs": [1, 10], "gammas": [0.1, 1], "landmarks": 100}
    quick = {key: value for key, value in quick.items() if key in make(name).get_params()}
    expected = output(make(name, n_jobs=1, **quick).fit(X, y), X)
    model = pickle.loads(pickle.dumps(make(name, n_jobs=2, **quick).fit(X, y)))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: output(model, X), range(4)):
            assert_array_equal(found, expected)


class Turncoat(RadialKernel):
    """Sound for its first calls, and then not."""

    def __init__(self, fault="raise"):
        self.fault = fault
        self.calls = 0

    def profile(self, r):
        self.calls += 1
        if self.calls < 3:
            return np.exp(-(r**2))
        if self.fault == "raise":
            raise KeyError("gone")
        return np.full_like(r, np.nan) if self.fault == "NaN" else np.ones(7)


@every_estimator
@pytest.mark.parametrize(
    ("fault", "message"), [("raise", "KeyError"), ("NaN", "NaN"), ("", "shape")]
)
def test_a_plugin_that_fails_midway_is_named(name, rng, fault, message):
    X = rng.normal(size=(3000, 3))
    model = make(name, kernel=Turncoat(fault), kernel_check="off")
    with pytest.raises(ValueError, match=f"Turncoat.*{message}"):
        output(model.fit(X, X[:, 0] > 0), X)


@every_estimator
def test_a_pickle_is_plain_and_versioned(name, data):
    X, y = data
    model = make(name).fit(X, y)
    saved = pickle.dumps(model)
    assert_array_equal(output(pickle.loads(saved), X), output(model, X))
    texts = {text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)}
    assert {t for t in texts if t.startswith("kernelrules")} <= {
        "kernelrules",
        "kernelrules.kernels",
    }
    with pytest.raises(ValueError, match="Upgrade kernelrules"):
        make(name).__setstate__({**model.__getstate__(), "_format_version": FORMAT_VERSION + 1})


def test_a_kernel_from_main_under_grid_search(tmp_path):
    run_script(
        tmp_path,
        f"""
        import numpy as np, kernelrules
        from sklearn.model_selection import GridSearchCV

        class Stable(kernelrules.RadialKernel):
            def __init__(self, power=2.0):
                self.power = power
            def profile(self, r):
                return np.exp(-r**self.power)

        X = np.random.default_rng(0).normal(size=(60, 2))
        for name in {ESTIMATORS}:
            search = GridSearchCV(
                getattr(kernelrules, name)(kernel=Stable()), {{"kernel__power": [1.0, 2.0]}}, cv=2,
                scoring=lambda model, X, y: -model.kernel_.power, n_jobs=2, error_score="raise",
            )
            assert search.fit(X, X[:, 0] > 0).best_estimator_.kernel_.power == 1
        """,
    )


@posix_only
def test_a_forked_child(tmp_path):
    run_script(
        tmp_path,
        f"""
        import os, signal, numpy as np, kernelrules

        X = np.random.default_rng(0).normal(size=(1500, 3))
        Q = np.tile(X, (4, 1))
        for name in {ESTIMATORS}:
            model = getattr(kernelrules, name)()
            if "Cs" in model.get_params():
                model.set_params(Cs=[1], gammas=[1])
            model.fit(X, X[:, 0] > 0)
            work = next(getattr(model, m) for m in {METHODS[2:]} if hasattr(model, m))
            expected = work(Q)
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(int(not np.array_equal(work(Q), expected)))
            assert os.wait()[1] == 0, name
        """,
    )


@posix_only
def test_ctrl_c_stops_every_thread_and_progress_shows(tmp_path):
    fitted = [name for name in ESTIMATORS if hasattr(make(name), "predict")]
    done = run_script(
        tmp_path,
        f"""
        import contextlib, io, os, signal, sys, threading, time, numpy as np, kernelrules

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(200_000, 40)), rng.integers(0, 2, 200_000)
        rule = kernelrules.KernelRuleClassifier(bandwidth=3, verbose=True).fit(X, y)
        density = kernelrules.KernelDensity(verbose=True).fit(X)
        jobs = [lambda: rule.predict(X), lambda: density.score_samples(X)]
        jobs += [lambda: density.set_params(bandwidth="loo").fit(X)] + [
            lambda name=name: getattr(kernelrules, name)(kernel="rbf", verbose=True).fit(X, y)
            for name in {fitted}
        ]

        def press():  # On a slow machine, the first bar takes longer than the timer.
            while "predict" not in shown.getvalue():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        shown = io.StringIO()
        for job in jobs:
            timer = threading.Timer(0.9, press)
            timer.daemon = True
            timer.start()
            try:
                with contextlib.redirect_stderr(shown):
                    job()
                sys.exit("not interrupted")
            except KeyboardInterrupt:
                timer.join()
                for frame in sys._current_frames().values():
                    assert frame.f_code.co_name in ("<module>", "_worker", "wait", "run"), frame
        sys.stderr.write(shown.getvalue())
        """,
    )
    assert "KernelRuleClassifier: predict" in done.stderr
