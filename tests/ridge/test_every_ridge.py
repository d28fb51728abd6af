"""What holds for every estimator, at the ridge models' other settings."""

import numpy as np
import pandas as pd
import pytest
import test_every_estimator as every
from numpy.testing import assert_allclose
from ridge.plain import waves
from sklearn.utils.estimator_checks import check_estimator
from test_every_estimator import data, posix_only, run_script  # noqa: F401

from kernelrules import KernelRidge, LandmarkRidge
from kernelrules.kernels import Gaussian, Laplacian, Linear

VARIANTS = [
    ("KernelRidge", {"kernel": "rbf", "gamma": "scale", "fit_intercept": True}),
    ("KernelRidgeCV", {"per_feature": True, "gammas": 3}),
    ("LandmarkRidge", {"penalty": "identity"}),
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: variant[0])
def name(request, monkeypatch):
    monkeypatch.setitem(every.SETTINGS, *request.param)
    return request.param[0]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(name):
    check_estimator(every.make(name))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_on_a_precomputed_matrix():
    check_estimator(KernelRidge(kernel="precomputed"))


def test_data_in_any_form_or_bad(name, data, rng, tmp_path):  # noqa: F811
    every.test_data_in_any_form(name, data, tmp_path)
    every.test_bad_data_is_named(name, data)
    every.test_weights_are_repeats(name, data, rng)
    every.test_a_pickle_is_plain_and_versioned(name, data)
    every.test_a_constant_column_and_more_features_than_rows(name, rng)
    every.test_sparse_rows_in_any_form(name, data)


def test_a_kernel_on_named_columns(name, rng):
    X, y = waves(rng, 80)
    frame = pd.DataFrame(X * [1, 1e6, 1], columns=list("abc"))
    grid = {"per_feature": False} if name == "KernelRidgeCV" else {}
    model = every.make(name, kernel=Gaussian().on(["a", "c"]), **grid).fit(frame, y)
    if name == "LandmarkRidge":
        narrow = every.make(name, landmarks=model.landmarks_[:, ::2])
    else:
        narrow = every.make(name, **grid)
    expected = narrow.fit(X[:, ::2], y).predict(X[:, ::2], True)
    assert_allclose(model.predict(frame, True), expected, atol=1e-7)
    mixed = Gaussian().on(["a", "c"]) + Linear().on(["a"])
    assert every.make(name, kernel=mixed).fit(frame, y).score(frame, y) > 0.6


def test_rows_outside_a_kernels_domain(name, rng):
    X, y = waves(rng, 40)
    model = every.make(name, kernel="chi2")
    model = model.set_params(per_feature=False) if name == "KernelRidgeCV" else model
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="negative"):
        model.fit(abs(X), y).predict(X)
    if name == "LandmarkRidge":
        with pytest.raises(ValueError, match="negative"):
            model.partial_fit(X, y)


def test_a_gamma_that_is_not_used(rng):
    with pytest.warns(UserWarning, match="gamma=2 is not used"):
        KernelRidge(kernel=Laplacian(), gamma=2).fit(*waves(rng, 9))


def test_too_many_landmarks_are_refused_at_once():
    X = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="1,000,000 landmarks would need"):
        LandmarkRidge(landmarks=X).fit(X[:9], X[:9, 0])


@posix_only
def test_ctrl_c_ends_each_kind_of_work_and_each_shows_progress(tmp_path):
    run_script(
        tmp_path,
        """
        import contextlib, io, os, signal, sys, threading, time, numpy as np
        from kernelrules import KernelRidge, KernelRidgeCV, LandmarkRidge

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(400_000, 10))
        y, exact = X[:, 0], KernelRidge(kernel="rbf", verbose=True)
        jobs = {
            "KernelRidge: standard": lambda: exact.fit(X[:2000], y[:2000]).predict(X, True),
            "KernelRidge: fit": lambda: exact.fit(X[:100_000], y[:100_000]),
            "KernelRidgeCV: ": lambda: KernelRidgeCV(verbose=True).fit(X[:9000], y[:9000]),
            "LandmarkRidge: fit": lambda: LandmarkRidge(verbose=True).fit(X, y),
        }

        def press():
            while label not in shown.getvalue():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        for label, job in jobs.items():
            shown, thread = io.StringIO(), threading.Thread(target=press, daemon=True)
            try:
                thread.start()
                with contextlib.redirect_stderr(shown):
                    job()
                sys.exit(f"{label} was not interrupted")
            except KeyboardInterrupt:
                thread.join()
                for frame in sys._current_frames().values():
                    assert frame.f_code.co_name in ("<module>", "_worker", "wait", "run"), frame
        """,
    )
