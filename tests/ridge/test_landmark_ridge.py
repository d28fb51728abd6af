"""LandmarkRidge against plain least squares, in batches and on a cluster."""

import os
import pickle
import tracemalloc

import dask
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from ridge.plain import SharedLetters, gaussian, waves
from test_distributed import spread, two_workers

from kernelrules import KernelCheckError, distributed
from kernelrules.distributed._shards import ClusterShards
from kernelrules.ridge import LandmarkRidge, _landmarks


def everything(model, X):
    parts = *model.predict(X, True), *model.predict_interval(X), model.predict_gradient(X)
    return np.concatenate([part.ravel() for part in dask.compute(*parts)])


@pytest.mark.parametrize(
    ("penalty", "gamma", "alpha"),
    [("kernel", 1, 0.1), ("identity", 1, 0.1), ("kernel", 0.03, 1e-7)],
)
def test_plain_least_squares(build, rng, penalty, gamma, alpha):
    (X, y), weights = waves(rng, 5000), rng.uniform(0, 2, 5000)
    model = LandmarkRidge(alpha, landmarks=X[:60], sigma=(2 * gamma) ** -0.5, penalty=penalty)
    root = np.linalg.cholesky(gaussian(X[:60], X[:60], gamma)).T
    root = np.c_[root if penalty == "kernel" else np.eye(60), np.zeros(60)]
    Z, s = np.c_[gaussian(X, X[:60], gamma), np.ones(5000)], np.sqrt(weights)[:, None]
    theta = np.linalg.lstsq(np.r_[s * Z, alpha**0.5 * root], np.r_[s * y, 0 * y[:60]], rcond=0)[0]
    assert_allclose(model.fit(X, y + 1e6, weights).predict(X) - 1e6, Z @ theta, atol=1e-4)
    assert model.coef_.shape == (2, 60) and model.fit(X, y[:, 0]).coef_.shape == (60,)


def test_batches_give_the_whole_fit(rng, monkeypatch):
    monkeypatch.setattr(_landmarks, "_SAMPLE_ROWS", 100)
    (X, y), weights = waves(rng, 900), rng.integers(1, 4, 900)
    X[-50:], y[-50:] = X[:50], y[:50]
    model = LandmarkRidge([0.1, 1], landmarks=30, random_state=0)
    for rows in np.split(np.arange(900), [200, 201, 700]):
        model.partial_fit(X[rows], y[rows], weights[rows]).predict_interval(X)
        model = pickle.loads(pickle.dumps(model))
    whole = LandmarkRidge([0.1, 1], landmarks=model.landmarks_, sigma=model.sigma_)
    assert_allclose(everything(model, X), everything(whole.fit(X, y, weights), X), atol=1e-8)
    for rows, targets, message in [(X[:, :2], y, "2 features"), (X, y[:, 0], "1 targets")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, targets)
    assert_allclose(everything(model, X), everything(whole, X), atol=1e-8)


def test_batches_of_objects():
    words, y = ["kernel", "ridge", "rule", "box", "grid"], np.arange(5.0)
    model = LandmarkRidge(kernel=SharedLetters()).partial_fit(words[:3], y[:3])
    whole = LandmarkRidge(kernel=SharedLetters(), landmarks=words[:3]).fit(words, y)
    assert_allclose(model.partial_fit(words[3:], y[3:]).predict(words), whole.predict(words))


def test_neither_the_features_nor_the_rows_are_kept(rng):
    X, y = waves(rng, 60_000)
    model = LandmarkRidge(landmarks=X[:200], n_jobs=1)
    small = len(pickle.dumps(model.fit(X[:3000], y[:3000])))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60_000 * 200 / 3 and len(pickle.dumps(model)) < 1.05 * small


def test_only_the_kernel_penalty_needs_mercer(rng):
    X, y = waves(rng, 200)
    with pytest.raises(KernelCheckError, match="penalty='identity'"):
        LandmarkRidge(kernel="epanechnikov").fit(X, y)
    model = LandmarkRidge(kernel="epanechnikov", penalty="identity").fit(X, y)
    assert model.score(X, y) > 0.5 and (model.predict(X, return_std=True)[1] > 0).all()


def test_a_cluster_gives_the_local_model_and_may_lose_a_worker(rng, monkeypatch):
    (X, y), weights = waves(rng, 400), rng.integers(0, 4, 400)
    params = {"alpha": 0.1, "landmarks": 25, "random_state": 0}
    with two_workers() as client, client.as_current():
        for targets, penalty in (y[:, 0], "identity"), (y, "kernel"):
            arrays = [spread(client, array) for array in (X, targets, weights)]
            local = LandmarkRidge(penalty=penalty, **params).fit(X, targets, weights)
            remote = distributed.LandmarkRidge(penalty=penalty, **params).fit(*arrays)
            assert_allclose(
                everything(remote, arrays[0]), expected := everything(local, X), atol=1e-8
            )
        assert type(pickle.loads(pickle.dumps(remote))) is LandmarkRidge
        local.partial_fit(X, y, weights)
        assert_allclose(everything(remote.partial_fit(*arrays), X), everything(local, X), atol=1e-8)
        with pytest.raises(ValueError, match="2 features"):
            remote.partial_fit(arrays[0][:, :2], arrays[1])

        doomed, pid = min(client.run(os.getpid).items())
        (process,) = (child for child in psutil.Process().children() if child.pid == pid)
        submit = ClusterShards._submit

        def submit_and_kill(self, function, args):
            futures = submit(self, function, args)
            if function is _landmarks._moments:
                process.kill()
            return futures

        monkeypatch.setattr(ClusterShards, "_submit", submit_and_kill)
        assert_allclose(everything(remote.fit(*arrays), X), expected, atol=1e-8)
        assert doomed not in client.nthreads()
