import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from kernelrules import LandmarkFeatures, LandmarkRidge, LandmarkSVC, PairwiseKernel, list_kernels
from kernelrules._parallel.shards import LocalShards
from kernelrules.landmarks._drawing import distinct_pools, draw_codes, every_code, fetch_rows
from kernelrules.landmarks._rows import hold_rows, sigma_and_spreads
from kernelrules.registry import BUILT_IN


def chosen(X, count=10, weights=None, seed=0, **params):
    features = LandmarkFeatures(landmarks=count, random_state=seed, **params)
    points = features.fit(X, sample_weight=weights).landmarks_
    return points.toarray() if sparse.issparse(points) else points


@pytest.mark.parametrize("verbose", [False, True])
def test_features_follow_the_formula(rng, verbose):
    X, points = rng.normal(size=(5000, 3)), rng.normal(size=(7, 3))
    found = LandmarkFeatures(landmarks=points, sigma=0.7, verbose=verbose).fit_transform(X)
    np.testing.assert_allclose(found, np.exp(-cdist(X, points, "sqeuclidean") / 0.98), atol=1e-14)


@pytest.mark.parametrize("name", sorted(set(list_kernels()) & set(BUILT_IN)))
def test_every_kernel_gets_the_bandwidth_sigma_root_two(rng, name):
    X = rng.normal(size=(30, 2))
    features = LandmarkFeatures(landmarks=X[:4], kernel=name, sigma=1.5).fit(X)
    expected = features.kernel_._evaluate(X, X[:4], 1.5 * np.sqrt(2))
    np.testing.assert_allclose(features.transform(X), expected, atol=1e-12)


def test_scale_is_the_width_of_gamma_scale(rng):
    X, weights = rng.normal(size=(40, 3)) * [1, 2, 3] + [0, 5, 1], rng.integers(0, 4, 40)
    sigma = LandmarkFeatures().fit(X, sample_weight=weights).sigma_
    assert 2 * sigma**2 == pytest.approx(3 * X.repeat(weights, axis=0).var())
    assert 2 * LandmarkFeatures().fit(np.ones((3, 2))).sigma_ ** 2 == pytest.approx(1)


def test_all_is_the_distinct_weighted_rows_as_they_first_appear():
    X = [[5.0], [2.0], [0.0], [5.0], [1.0], [-0.0], [2.0], [9.0]]
    assert chosen(X, "all", [1, 0, 1, 1, 1, 1, 1, 0]).ravel().tolist() == [5, 0, 1, 2]
    assert sorted(chosen(X, 100).ravel()) == [0, 1, 2, 5, 9]
    assert sorted(chosen(X, 100, selection="kmeans").ravel()) == [0, 1, 2, 5, 9]
    assert len(chosen([[-1e30], [1.0], [2.0]], "all")) == 3


@pytest.mark.parametrize("selection", ["random", "kmeans"])
def test_the_choice_depends_only_on_the_weighted_rows(rng, selection):
    X = rng.integers(-3, 4, (200, 4)).astype(float)
    weights, order = rng.integers(0, 4, 200), rng.permutation(200)
    expected = chosen(X, weights=weights, selection=selection)
    for found in (
        chosen(X[order], weights=weights[order], selection=selection),
        chosen(rng.permutation(X.repeat(weights, axis=0)), selection=selection),
        chosen(sparse.csr_array(X), weights=weights, selection=selection),
        chosen(X + 1.7e9, weights=weights, selection=selection) - 1.7e9,
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert not np.allclose(chosen(X, weights=weights, selection=selection, seed=1), expected)


def test_rows_are_drawn_by_weight():
    X, weights = np.arange(4.0)[:, None], np.array([1.0, 2, 3, 4])
    pools = distinct_pools(LocalShards([hold_rows(X, None, weights, np.arange(4), 1)]))
    draws = [int(fetch_rows(pools, draw_codes(pools, 1, seed))[0, 0]) for seed in range(2000)]
    np.testing.assert_allclose(np.bincount(draws) / 2000, weights / 10, atol=0.035)


@pytest.mark.parametrize("seed", range(10))
def test_shards_draw_what_the_whole_would(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(0, 9, (400, 2)) * 1.0, rng.integers(1, 5, 400) * 1.0
    owner = rng.integers(0, 5, 400)
    whole, parts = (
        LocalShards([hold_rows(X[rows], None, weights[rows], rows, 1) for rows in split])
        for split in ([np.arange(400)], [np.flatnonzero(owner == k) for k in range(5)])
    )
    sigma, spreads, _ = sigma_and_spreads(parts)
    assert sigma == pytest.approx(sigma_and_spreads(whole)[0])
    assert spreads == pytest.approx(X.repeat(weights.astype(int), axis=0).std(axis=0))
    whole, parts = distinct_pools(whole), distinct_pools(parts)
    np.testing.assert_array_equal(every_code(parts), every_code(whole))
    for count in (1, 10, 70, 500):
        np.testing.assert_array_equal(
            *(fetch_rows(pools, draw_codes(pools, count, seed)) for pools in (parts, whole))
        )


def test_kmeans_finds_clusters_as_well_as_scikit_learn():
    X, _, centres = make_blobs(900, centers=6, cluster_std=0.1, random_state=1, return_centers=True)
    assert cdist(centres, chosen(X, 6, selection="kmeans")).min(axis=1).max() < 0.05
    X = np.random.default_rng(0).normal(size=(2000, 3))
    inertia = cdist(X, chosen(X, 40, selection="kmeans"), "sqeuclidean").min(axis=1).sum()
    assert inertia < 1.05 * KMeans(40, random_state=0).fit(X).inertia_


def test_feature_names_and_pandas_output(rng):
    frame = pd.DataFrame(rng.normal(size=(6, 2)), columns=["a", "b"], index=list("uvwxyz"))
    found = (
        LandmarkFeatures(landmarks=frame[:2]).set_output(transform="pandas").fit_transform(frame)
    )
    assert list(found.columns) == ["landmarkfeatures0", "landmarkfeatures1"]
    assert list(found.index) == list("uvwxyz")
    with pytest.raises(ValueError, match=r"labelled \['b', 'a'\]"):
        LandmarkFeatures(landmarks=frame[["b", "a"]]).fit(frame)
    with pytest.raises(ValueError, match=r"labelled \['b', 0\]"):
        LandmarkFeatures(landmarks=frame.set_axis(["b", 0], axis=1)).fit(frame)


def test_given_landmarks_are_copied(rng):
    points = rng.normal(size=(3, 2))
    assert not np.shares_memory(LandmarkFeatures(landmarks=points).fit(points).landmarks_, points)


def test_features_too_large_for_memory_are_refused():
    X = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="8,000.0 GB"):
        LandmarkFeatures(landmarks="all").fit_transform(X)


@pytest.mark.parametrize("size", [1e-155, 1e-200])
def test_a_width_that_would_underflow_is_refused(rng, size):
    with pytest.raises(ValueError, match="Rescale"):
        LandmarkFeatures().fit(size * rng.normal(size=(20, 2)))
    assert LandmarkFeatures().fit(np.full((20, 2), size)).sigma_ == np.sqrt(0.5)


def test_equal_objects_are_one_landmark():
    class Never(PairwiseKernel):
        def pairwise(self, X, Y):
            raise AssertionError

    word, copy = "ab", "".join(["a", "b"])
    rows = [(word, word), (word, copy), {0, 8}, {8, 0}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    rows += [word, np.str_(word), (0, 8), (8, 0)]
    found = LandmarkFeatures(landmarks="all", kernel=Never()).fit(rows).landmarks_
    assert found.tolist() == [*rows[::2], (8, 0)]


@pytest.mark.parametrize("cls", [LandmarkFeatures, LandmarkSVC, LandmarkRidge])
def test_landmarks_are_packed_once_for_each_fit(rng, cls):
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    model = cls(landmarks=5, random_state=0).fit(X, y)
    method = "transform" if cls is LandmarkFeatures else "predict"
    size = len(pickle.dumps(model))
    getattr(model, method)(X[:1])
    assert model._similarities().prepared._layouts
    assert len(pickle.dumps(model)) == size
    expected = getattr(cls(landmarks=5, random_state=0).fit(2 * X + 1, y), method)(X)
    for refitted in model.fit(2 * X + 1, y), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(getattr(refitted, method)(X), expected)
