"""The Dask estimators against the local ones, on two worker processes."""

import os
import pickle
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV

import kernelrules
from kernelrules import distributed
from kernelrules._data import memory_guard as _memory_guard
from kernelrules.distributed._shards import ClusterShards
from kernelrules.landmarks import _rows

RULES = ["KernelRuleClassifier", "KernelRuleRegressor"]
LANDMARKS = ["KernelLogisticRegression", "LandmarkSVC"]
SIZES = (0, 70, 1, 0, 129, 100, 100)


@contextmanager
def two_workers():
    # Without an address, older versions of Dask serve their status pages on every interface.
    options = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    options |= {"host": "127.0.0.1", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        yield client


@pytest.fixture(scope="module")
def cluster():
    with two_workers() as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture
def own_client():
    """A cluster that a test may damage."""
    with two_workers() as client, client.as_current():
        yield client


@pytest.fixture
def data(rng):
    """Sorted by class, so that chunks hold one class; and the chunk of one row has no weight."""
    X = rng.normal(size=(400, 3)) * [1, 2, 1]
    signal = X[:, 0] + np.sin(X[:, 1]) + 0.3 * rng.normal(size=400)
    weights = rng.integers(0, 4, 400) * (np.arange(400) != 70)
    return X[np.argsort(signal)], np.sort(signal), weights


def spread(client, array, sizes=SIZES):
    """A Dask array whose chunks go to the two workers in turn."""
    workers, ends = sorted(client.nthreads()), np.cumsum(sizes)
    name, graph = f"spread-{uuid.uuid4().hex}", {}
    for i, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        key, part = (name, i, *[0] * (array.ndim - 1)), pickle.dumps(array[end - size : end])
        place = {"workers": [workers[i % 2]], "allow_other_workers": True}
        graph[key] = client.submit(pickle.loads, part, key=key, **place)
    wait(list(graph.values()))
    return da.Array(graph, name, (sizes, *array.shape[1:]), array.dtype, shape=array.shape)


def twins(name, **params):
    if name in LANDMARKS:
        tol = 1e-10 if name == "LandmarkSVC" else 1e-8
        params = {"landmarks": 25, "random_state": 0, "tol": tol, **params}
    return getattr(kernelrules, name)(**params), getattr(distributed, name)(**params)


def target(name, signal, n_classes=3):
    if name == "KernelRuleRegressor":
        return signal
    return np.array(["low", "middle", "high"])[np.digitize(signal, [-0.5, 0.8][: n_classes - 1])]


def output(model, X):
    methods = (getattr(model, name, None) for name in ["decision_function", "predict_proba"])
    return next(filter(None, methods), model.predict)(X)


def assert_same(local, remote, queries, atol=1e-8):
    assert_allclose(output(remote, queries), output(local, queries), atol=atol)
    if is_classifier(local):
        assert_array_equal(remote.predict(queries), local.predict(queries))


def fit_both(client, name, arrays, sizes=SIZES, **params):
    local, remote = twins(name, **params)
    return local.fit(*arrays), remote.fit(*(spread(client, array, sizes) for array in arrays))


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(
    "params",
    [
        {"bandwidth": "loo"},
        {"bandwidth": "loo", "kernel": "epanechnikov"},
        {"bandwidth": "loo-per-feature"},
        {"bandwidth": "rate", "kernel": "uniform"},
        {"bandwidth": lambda n, d: 500 / n, "kernel": "tricube", "empty_window": "prior"},
        {"bandwidth": 0.001},
    ],
)
def test_a_rule_is_the_local_one(client, data, rng, name, params):
    X, signal, weights = data
    local, remote = fit_both(client, name, (X, target(name, signal), weights), **params)
    assert_allclose(remote.bandwidth_, local.bandwidth_, rtol=1e-7)
    assert_same(local, remote, 3 * rng.normal(size=(200, 3)), atol=1e-6)


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 0, "high": 1e-3}])
@pytest.mark.parametrize("name", ["KernelRuleClassifier", "KernelLogisticRegression"])
def test_class_weights_count_every_chunk(client, data, name, class_weight):
    X, signal, weights = data
    arrays = X, target(name, signal).astype(object), weights
    local, remote = fit_both(client, name, arrays, class_weight=class_weight)
    assert_array_equal(remote.classes_, local.classes_)
    assert_same(local, remote, X, atol=1e-6)


def test_local_planes_of_several_distant_targets(client, data):
    X, signal, weights = data
    arrays = X + 1e6, np.c_[signal + 1e4, signal**2], weights
    local, remote = fit_both(client, "KernelRuleRegressor", arrays, degree=1)
    assert_allclose(remote.loo_results_["loss"].min(), local.loo_results_["loss"].min(), rtol=1e-7)
    assert_same(local, remote, X + 1e6, atol=1e-7)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("n_distinct", [20, 200, 4000])
def test_copies_on_different_workers_are_left_out_together(client, rng, name, n_distinct):
    distinct = rng.normal(size=(n_distinct, 2))
    rows = rng.integers(0, n_distinct, 3 * n_distinct + 400)
    signal = (np.sin(2 * distinct[:, 0]) + 0.5 * rng.normal(size=n_distinct))[rows]
    arrays = distinct[rows], target(name, signal)
    local, remote = fit_both(client, name, arrays, (300, len(rows) - 300))
    assert_allclose(remote.loo_results_["loss"], local.loo_results_["loss"], rtol=1e-4, atol=1e-12)
    assert_allclose(remote.bandwidth_, local.bandwidth_, rtol=1e-9)


@pytest.mark.parametrize("name", RULES + LANDMARKS[:1])
def test_a_worker_whose_rows_have_no_weight(client, data, name):
    X, signal, weights = data
    arrays = X, target(name, signal), weights * (np.arange(400) >= 100)
    assert_same(*fit_both(client, name, arrays, (100, 300)), X, atol=1e-6)


def test_ties_between_workers(client):
    arrays = np.array([[0.0], [2.0]]), np.array([1, 0])
    for kernel in ["gaussian", "uniform"]:
        _, rule = fit_both(client, RULES[0], arrays, (1, 1), kernel=kernel, bandwidth=0.01)
        assert_array_equal(rule.predict_proba([[1], [-50]]), [[0.5, 0.5], [0, 1]])
        assert_array_equal(rule.predict([[1], [-50]]), [0, 1])


@pytest.mark.parametrize(
    ("name", "n_classes", "params"),
    [
        ("KernelLogisticRegression", 3, {"selection": "kmeans"}),
        ("KernelLogisticRegression", 2, {"landmarks": "all", "penalty": "identity"}),
        ("LandmarkSVC", 3, {"C": 0.1}),
        ("LandmarkSVC", 2, {"kernel": "epanechnikov", "penalty": "identity"}),
    ],
)
def test_a_landmark_model_is_the_local_one(client, data, name, n_classes, params):
    X, signal, weights = data
    X[300:330] = X[:30]
    arrays = X, target(name, signal, n_classes), weights
    local, remote = fit_both(client, name, arrays, **params)
    assert_allclose(remote.landmarks_, local.landmarks_, atol=1e-12)
    assert_same(local, remote, X, atol=1e-6)
    saved = pickle.dumps(remote)
    assert b"distributed" not in saved and type(pickle.loads(saved)) is type(local)
    assert_array_equal(output(pickle.loads(saved), X), output(remote, X))
    assert type(pickle.loads(pickle.dumps(clone(remote)))) is type(remote)
    assert type(deepcopy(remote)) is type(remote)
    assert_array_equal(output(deepcopy(remote), X), output(remote, X))


@pytest.mark.parametrize("name", ["KernelRuleClassifier", *LANDMARKS])
def test_a_worker_killed_in_the_middle_of_a_fit(own_client, data, monkeypatch, name):
    client, (X, signal, weights) = own_client, data
    doomed, pid = min(client.run(os.getpid).items())
    # psutil knows a process by its start time too, so it never signals a later owner of the pid.
    (process,) = (child for child in psutil.Process().children() if child.pid == pid)
    submit, rounds = ClusterShards._submit, []

    def submit_and_kill(self, function, args):
        futures = submit(self, function, args)
        rounds.append(self._workers)
        if len(rounds) == (6 if name in RULES else 20):
            process.kill()
        return futures

    monkeypatch.setattr(ClusterShards, "_submit", submit_and_kill)
    local, remote = fit_both(client, name, (X, target(name, signal, 2), weights))
    assert doomed in rounds[-1] and doomed not in client.nthreads()
    assert_same(local, remote, X, atol=1e-6)


@pytest.mark.parametrize("name", RULES + LANDMARKS)
def test_the_rows_stay_on_their_workers(client, rng, monkeypatch, name):
    X = rng.normal(size=(120_000, 8))
    arrays = [spread(client, a, (20_000,) * 6) for a in (X, target(name, X[:, 0], 2))]
    gather, received = client.gather, []

    def counting_gather(*args, **options):
        results = gather(*args, **options)
        received.append(len(pickle.dumps(results)))
        return results

    def moved():
        return sum(
            client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values()
        )

    monkeypatch.setattr(client, "gather", counting_gather)
    before = moved()
    model = twins(name, **({"bandwidth": "rate"} if name in RULES else {"tol": 0.1}))[1]
    model.fit(*arrays)
    model.predict(X[:100])
    assert 0 < sum(received) < X.nbytes / 20
    assert moved() == before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_documented_bytes_per_round(client, rng, monkeypatch):
    m, d, k, q = 150, 40, 3, 500
    X = rng.normal(size=(3000, d))
    arrays = [spread(client, array, (1500, 1500)) for array in (X, X[:, :k].argmax(axis=1))]
    submit, most = ClusterShards._submit, Counter()
    collect = ClusterShards.collect

    def size(thing):
        return len(pickle.dumps(thing))

    def counting_submit(self, function, args):
        name = getattr(function, "__name__", "sums")
        most[name, "out"] = max(most[name, "out"], size(args))
        return submit(self, function, args)

    def counting_collect(self, function, *args):
        replies, name = collect(self, function, *args), getattr(function, "__name__", "sums")
        most[name, "in"] = max(most[name, "in"], *map(size, replies))
        return replies

    monkeypatch.setattr(ClusterShards, "_submit", counting_submit)
    monkeypatch.setattr(ClusterShards, "collect", counting_collect)
    distributed.KernelLogisticRegression(
        C=1000, landmarks=m, selection="kmeans", random_state=0
    ).fit(*arrays)
    distributed.LandmarkSVC(landmarks=m, max_iter=1).fit(*arrays)
    distributed.KernelRuleClassifier(bandwidth=5).fit(*arrays).predict_proba(X[:q])
    for name, numbers in {
        "_cluster_sums": (1 + 5 * (m // 2 + 1)) * (2 * d + 1),
        "_label": m * (d + m),
        "_loss": 2 * k * (m + 1),
        "_grams": k * (m + 1) * (m + 2),
        "_gram": (m + 1) ** 2,
        "_votes": q * (d + k + 2),
    }.items():
        assert most[name, "out"] + most[name, "in"] == pytest.approx(8 * numbers, abs=2500), name


@pytest.mark.parametrize("name", ["KernelRuleClassifier", *LANDMARKS])
def test_shards_survive_being_spilled(data, monkeypatch, name):
    def map_through_disk(self, function, *args):
        return type(self)(pickle.loads(pickle.dumps(self.collect(function, *args))))

    def collect_twice(self, function, *args):
        [function(shard, *args) for shard in self._shards]
        return [function(pickle.loads(pickle.dumps(shard)), *args) for shard in self._shards]

    X, y = data[0], target(name, data[1], 2)
    local, remote = twins(name)
    local.fit(X, y)
    monkeypatch.setattr(_rows, "KEPT_BYTES", 0)
    monkeypatch.setattr("kernelrules._parallel.shards.LocalShards.map", map_through_disk)
    monkeypatch.setattr("kernelrules._parallel.shards.LocalShards.collect", collect_twice)
    assert_same(local, remote.fit(da.from_array(X), y), X, atol=1e-6)


@pytest.mark.parametrize("name", RULES + LANDMARKS)
def test_arrays_in_any_chunks_without_a_cluster(data, name):
    X, y = data[0], target(name, data[1])
    local, remote = twins(name, **({"bandwidth": 0.7} if name in RULES else {}))
    kept = da.from_array(np.arange(400) >= 120, 50)
    local.fit(X[120:], y[120:])
    for rows, labels in [
        (da.from_array(X[120:], (90, 2)), da.from_array(y[120:], 33)),
        (da.from_array(X, (50, 3))[kept], da.from_array(y, 50)[kept]),
        (da.from_array(X[120:], ((0, 200, 0, 80), 3)), y[120:].tolist()),
        (da.from_array(X[120:], (90, 3)).map_blocks(sparse.csr_matrix), y[120:]),
        (X[120:], y[120:]),
    ]:
        assert_same(local, remote.fit(rows, labels), X, atol=1e-6)


@pytest.mark.parametrize("name", RULES + LANDMARKS[:1])
def test_dask_queries_get_dask_answers(client, data, name):
    X, y = data[0], target(name, data[1])
    local, remote = fit_both(client, name, (X, y))
    queries = da.from_array(X, (150, 2))[da.arange(400, chunks=150) >= 150]
    assert_allclose(output(remote, queries).compute(), output(local, X[150:]), atol=1e-6)
    assert remote.score(queries, da.from_array(y[150:])) == pytest.approx(
        local.score(X[150:], y[150:])
    )
    remote.fit(queries, y[150:])
    assert_same(local.fit(X[150:], y[150:]), remote, X, atol=1e-6)
    with pytest.raises(ValueError, match="2 features"):
        remote.predict(da.from_array(X[:, :2]))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["KernelRuleClassifier", "KernelLogisticRegression"])
def test_data_frames(data, name):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame(data[0], columns=list("abc")).astype({"b": "Float64"})
    y = target(name, data[1])
    frame = dd.from_pandas(table.assign(y=y), npartitions=3)
    local, remote = twins(name)
    remote.fit(frame[list("abc")], frame.y)
    assert_array_equal(remote.predict(frame[list("abc")]), local.fit(table, y).predict(table))
    with pytest.raises(ValueError, match="same order"):
        remote.predict(frame[list("bac")])


@pytest.mark.parametrize("name", ["KernelRuleRegressor", "LandmarkSVC"])
def test_bad_data_is_named(client, data, name):
    X, y, weights = data[0], 1.0 * (data[1] > 0), data[2]
    for arrays, message in [
        ((np.where(X > 5, np.nan, X), y), "X contains NaN"),
        ((X, np.where(y, np.nan, y)), "y contains NaN"),
        ((X.astype(int).astype("M8[D]"), y), "X holds dates"),
        ((X[:0], y[:0]), "0 samples"),
        ((X[:, 0], y), "shape"),
        ((X, y[1:]), "400 rows"),
        ((X, y, weights - 1), "negative"),
        ((X, y, 0 * weights), "all zero"),
    ]:
        model = twins(name)[1]
        with pytest.raises(ValueError, match=message):
            model.fit(*(da.from_array(array, 200) for array in arrays))
        assert not hasattr(model, "n_features_in_")


def test_a_ridge_is_chosen_as_on_one_machine(client, data):
    X, signal, _ = data
    local, rule = fit_both(client, "KernelRuleRegressor", (X, signal), degree=1, ridge="auto")
    assert rule.ridge_ == local.ridge_ > 0
    assert_allclose(rule.predict(2 * X), local.predict(2 * X), atol=1e-8)


def test_a_rule_says_what_needs_its_rows(client, data):
    X, signal, _ = data
    _, rule = fit_both(client, "KernelRuleRegressor", (X, signal), bandwidth=1)
    for work in [
        lambda: pickle.dumps(rule),
        lambda: rule.vote_weights(X),
        lambda: rule.diagnose(X),
        lambda: rule.predict(X, return_std=True),
        lambda: rule.predict_interval(X),
        lambda: rule.predict_gradient(X),
    ]:
        with pytest.raises(TypeError, match="only refers to Dask arrays"):
            work()
    assert pickle.loads(pickle.dumps(clone(rule))).bandwidth == 1


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_columns_of_a_shuffled_frame_stay_in_their_rows(request, data, on_cluster):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    if on_cluster:
        request.getfixturevalue("client")
    table = pd.DataFrame(data[0], columns=list("abc")).assign(y=data[1], w=data[2], key=0)
    frame = dd.from_pandas(table, npartitions=8).shuffle("key", shuffle_method="disk")
    local, remote = twins("KernelRuleRegressor", bandwidth=0.5)
    here, there = ((rows[list("abc")], rows.y, rows.w) for rows in (table, frame))
    assert_same(local.fit(*here), remote.fit(*there), here[0])
    assert remote.score(*there) == pytest.approx(local.score(*here))


def test_missing_labels_and_weights_are_refused(data):
    X, y = da.from_array(data[0], 200), data[1] > 0
    masked = np.ma.masked_array(y, np.arange(400) == 300)
    for arrays, message in [
        ((masked,), "y has masked"),
        ((da.from_array(masked, 150),), "y has masked"),
        ((y, da.from_array(masked, 150)), "sample_weight has masked"),
        ((pd.Series([None, *y[1:]], dtype="string"),), "y contains NaN or another missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            distributed.KernelRuleClassifier().fit(X, *arrays)


def test_columns_of_pandas_own_types(data):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame({"x": data[1], "y": 7 * (data[1] > 0), "day": pd.Timestamp(0)})
    frame = dd.from_pandas(table.assign(gap=pd.array([None, *table.y[1:]], "Int64")), npartitions=2)
    rule = distributed.KernelRuleClassifier(bandwidth=1)
    assert rule.fit(frame[["x"]], frame.y.astype("category")).classes_.tolist() == [0, 7]
    with pytest.raises(ValueError, match="y contains NaN or another missing"):
        rule.fit(frame[["x"]], frame.gap)
    with pytest.raises(ValueError, match="'day' of X holds dates"):
        rule.fit(frame[["x", "day"]], frame.y)


def test_too_many_landmarks_are_refused_before_their_codes_travel(monkeypatch):
    for name in ["every_code", "draw_codes"]:
        monkeypatch.delattr(f"kernelrules.landmarks._base.{name}")
    X = da.arange(500_000, chunks=100_000)[:, None]
    for landmarks in ["all", 10**9]:
        with pytest.raises(ValueError, match="500,000 landmarks"):
            distributed.LandmarkSVC(landmarks=landmarks).fit(X, X[:, 0] % 2)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("name", ["KernelRuleClassifier", "KernelLogisticRegression"])
def test_columns_of_small_parquet_files(request, data, tmp_path, name, on_cluster):
    """Dask joins such files into fewer partitions, once it knows how few columns are wanted."""
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    if on_cluster:
        request.getfixturevalue("client")
    table = pd.DataFrame(np.tile(data[0], 4), columns=list("abcdefghijkl"))
    table = table.assign(y=target(name, data[1], 2), w=data[2])
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    local, remote = twins(name, **({"bandwidth": 0.7} if name in RULES else {}))
    here, there = ((rows[["a", "b"]], rows.y, rows.w) for rows in (table, frame))
    assert_same(local.fit(*here), remote.fit(*there), here[0], atol=1e-6)
    assert_array_equal(remote.predict(there[0]), local.predict(here[0]))
    assert remote.score(*there) == pytest.approx(local.score(*here))
    apart = dd.from_pandas(table, npartitions=3).y.astype("category")
    assert_same(local, remote.fit(there[0], apart, here[2]), here[0], atol=1e-6)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("form", ["array", "filtered array", "frame", "frame and labels in memory"])
def test_a_fit_reads_each_partition_once(request, data, tmp_path, form, on_cluster):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    if on_cluster:
        request.getfixturevalue("client")
    table = pd.DataFrame(data[0], columns=list("abc")).assign(y=data[1] > 0, w=data[2]) * 1.0

    def read(i):
        (tmp_path / f"{i}-{uuid.uuid4().hex}").touch()
        return table[100 * i : 100 * i + 100]

    parts = [dask.delayed(read)(i) for i in range(4)]
    if "frame" in form:
        frame = dd.from_delayed(parts, meta=table[:0])
        labels = frame.y.astype("category") if form == "frame" else table.y
        arrays = frame[list("abc")], labels, frame.w
    else:
        whole = da.concatenate([da.from_delayed(part.values, (100, 5), float) for part in parts])
        whole = whole[whole[:, 4] > 0] if form == "filtered array" else whole
        arrays = whole[:, :3], whole[:, 3], whole[:, 4]
    local, remote = twins("KernelRuleClassifier", bandwidth=0.7)
    remote.fit(*arrays)
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == list("0123")
    queries = table[list("abc")] if "frame" in form else data[0]
    assert_same(local.fit(queries, table.y, table.w), remote, queries)


@pytest.mark.parametrize("form", ["array", "filtered array", "frame"])
def test_rows_too_many_for_this_process_are_not_all_read(monkeypatch, form):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    monkeypatch.setattr(_memory_guard, "_limits", lambda: [(3 * 10**7, 0, "there is {}")])
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    X = da.ones((10**7, 4), chunks=(10**5, 4)).map_blocks(read, meta=np.empty((0, 4)))
    X = {"array": X, "filtered array": X[X[:, 0] > 0], "frame": dd.from_dask_array(X)}[form]
    with pytest.raises(ValueError, match="Start a Dask Client"), dask.config.set(num_workers=2):
        distributed.KernelRuleClassifier().fit(X, np.zeros(10**7, bool))
    assert sum(reads) <= (0 if form == "array" else 3 * 10**6)


def test_chunks_of_pydata_sparse(data):
    pydata = pytest.importorskip("sparse")
    X, y = np.where(data[0] > 0, data[0], 0), data[1] > 0
    chunks = da.from_array(X, (150, 3)).map_blocks(pydata.COO)
    local, remote = twins("KernelLogisticRegression")
    assert_same(local.fit(X, y), remote.fit(chunks, y), X, atol=1e-6)
    assert_allclose(output(remote, chunks).compute(), output(local, X), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "grid"),
    [("KernelRuleClassifier", {"bandwidth": [0.5, 5]}), (LANDMARKS[0], {"C": [0.01, 1]})],
)
def test_a_grid_search_whose_fits_are_tasks_too(data, name, grid):
    X, y = data[0], data[1] > 0
    local, remote = (GridSearchCV(m, grid, cv=2, error_score="raise") for m in twins(name))

    def search(client):
        with client.as_current(), joblib.parallel_config("dask", n_jobs=2):
            return remote.fit(da.from_array(X, (100, 3)), da.from_array(y, 100))

    # A hang ends when the cluster closes.
    with ThreadPoolExecutor(1) as pool, two_workers() as client:
        found = pool.submit(search, client).result(timeout=120).cv_results_
    assert_allclose(found["mean_test_score"], local.fit(X, y).cv_results_["mean_test_score"])


def test_the_rows_are_read_on_the_cluster_whatever_scheduler_is_set(client):
    here = os.getpid()
    X = da.ones((8, 1), chunks=4).map_blocks(lambda x: x * (os.getpid() != here), dtype=float)
    with dask.config.set(scheduler="threads"):
        rule = distributed.KernelRuleRegressor(bandwidth=1).fit(X, X[:, 0])
    assert rule.predict([[1]]) == 1


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine"])
def test_other_distances(name, metric, client, data):
    X, y = np.tanh(data[0][:, :2]), target(name, data[1])
    local, remote = twins(name, metric=metric, bandwidth=0.3)
    local.fit(X, y, data[2])
    remote.fit(*(spread(client, part) for part in (X, y, data[2])))
    method = "predict_proba" if is_classifier(local) else "predict"
    assert_allclose(getattr(remote, method)(X[:20]), getattr(local, method)(X[:20]), atol=1e-9)
    assert_allclose(remote.total_votes(X[:20]), local.total_votes(X[:20]), rtol=1e-9)
    if metric == "haversine":
        with pytest.raises(ValueError, match="radians"):
            remote.fit(spread(client, np.degrees(X)), spread(client, y))


@pytest.mark.parametrize("name", LANDMARKS)
def test_a_kernels_domain_is_checked_on_every_shard(name, client, data):
    X, y = abs(data[0]), target(name, data[1])
    X[350, 1] = -1
    remote = twins(name, kernel="chi2", landmarks=X[:10])[1]
    with pytest.raises(ValueError, match="negative"):
        remote.fit(spread(client, X), spread(client, y))


@pytest.mark.parametrize("kind", ["name", "columns", "function"])
def test_landmarks_with_other_kernels(kind, client, data):
    dd, kernels = pytest.importorskip("dask.dataframe"), kernelrules.kernels
    kernel = {
        "name": "chi2",
        "columns": kernels.Gaussian().on(["c"]) * kernels.MinMax().on(["a", "b"]),
        "function": kernels.Laplacian().pairwise,
    }[kind]
    X, y = pd.DataFrame(abs(data[0]), columns=list("abc")), pd.Series(data[1] > 0)
    local, remote = twins("KernelLogisticRegression", kernel=kernel)
    remote.fit(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3))
    assert_allclose(remote.predict_proba(X), local.fit(X, y).predict_proba(X), atol=1e-5)
