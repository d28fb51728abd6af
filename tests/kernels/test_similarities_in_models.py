"""The kernels for histograms and fingerprints, and kernels on columns, in each model."""

import tracemalloc
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GridSearchCV

import kernelrules
from kernelrules import SVC, SVCCV, LandmarkSVC, check_mercer, gram
from kernelrules.checks import _cache
from kernelrules.kernels import Gaussian, Intersection, Laplacian, Linear, MinMax, Tanimoto

MODELS = {
    **{name: {} for name in ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]},
    **{
        name: {"landmarks": 10, "random_state": 0}
        for name in ["LandmarkSVC", "KernelLogisticRegression", "LandmarkFeatures"]
    },
}
each_model = pytest.mark.parametrize("name", MODELS)
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@pytest.fixture
def data(rng):
    X = rng.random((60, 4))
    return X, 1 * (X[:, 0] + X[:, 1] > 1)


def make(name, kernel):
    return getattr(kernelrules, name)(kernel=kernel, **MODELS[name])


def output(model, X):
    methods = (getattr(model, name, None) for name in ["decision_function", "predict", "transform"])
    return next(filter(None, methods))(X)


@each_model
@pytest.mark.parametrize("kernel", ["chi2", "minmax", Gaussian() + 2 * Intersection().on([1, 2])])
def test_negative_values_are_refused(name, kernel, data):
    X, y = data
    bad = X.copy()
    bad[5, 1] = -1
    with pytest.raises(ValueError, match=r"negative values, but X\[5, 1\]"):
        make(name, kernel).fit(bad, y)
    model = make(name, kernel).fit(X, y)
    with pytest.raises(ValueError, match=r"negative values, but X\[5, 1\]"):
        output(model, bad)


@each_model
def test_a_function_is_as_good_as_a_name(name, data):
    function, named = (
        make(name, kernel).fit(*data) for kernel in [Tanimoto().pairwise, "tanimoto"]
    )
    assert_allclose(output(function, data[0]), output(named, data[0]), atol=5e-3)


@each_form
@pytest.mark.parametrize("density", [0.002, 0.02, 0.4])
def test_wide_fingerprints(form, density, rng):
    X = rng.random((50, 2048)) < density
    X[[3, 7]] = False
    both, either = (X[:, None] & X).sum(axis=2), (X[:, None] | X).sum(axis=2)
    expected = np.where(either > 0, both / np.maximum(either, 1), 1)
    for kernel in ["tanimoto", "minmax"]:
        assert_allclose(gram(form(X), kernel=kernel), expected, atol=1e-14)


@each_form
@pytest.mark.parametrize("kernel", [Tanimoto(), MinMax()])
@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e145])
def test_a_ratio_has_no_unit(form, kernel, unit, data):
    X, y = data
    expected, rows = gram(X, kernel=kernel), form(X * unit)
    assert_allclose(gram(rows, kernel=kernel), expected, atol=1e-12)
    assert_allclose(kernel.pairwise(rows, rows), expected, atol=1e-12)
    plain, scaled = (SVC(kernel=kernel, tol=1e-8).fit(Z, y).decision_function(Z) for Z in (X, rows))
    assert_allclose(scaled, plain, atol=1e-5)


@pytest.mark.parametrize("kernel", ["tanimoto", Gaussian().on([0]) * Tanimoto().on([1, 2])])
def test_memory_does_not_grow_with_the_square_of_the_rows(kernel, rng):
    X = rng.random((6000, 3)) + np.arange(6000)[:, None] % 2
    tracemalloc.start()
    try:
        model = SVC(kernel=kernel, cache_size=5, n_jobs=1).fit(X, np.arange(6000) % 2)
        assert model.score(X, np.arange(6000) % 2) > 0.99
        assert tracemalloc.get_traced_memory()[1] < 8 * 6000**2 / 6
    finally:
        tracemalloc.stop()


def test_landmarks_say_that_a_kernels_own_gamma_wins(data):
    with pytest.warns(UserWarning, match="sigma=3 is not used"):
        LandmarkSVC(kernel=Laplacian(), sigma=3, landmarks=5).fit(*data)


@pytest.mark.filterwarnings("ignore:The best point")
def test_searches_reach_into_a_kernel_on_columns(data):
    X, y = pd.DataFrame(data[0], columns=list("abcd")), data[1]
    kernel, columns = Laplacian().on(["a", "c"]) + Linear().on(["d"]), [["c", "d"], ["a", "b"]]
    grid = {"k1__columns": columns, "k1__kernel__gamma": [1e-6, 1.0]}
    named = {f"kernel__{name}": values for name, values in grid.items()}
    ours = SVCCV(kernel=kernel, kernel_grid=grid, Cs=[1], cv=3).fit(X, y)
    theirs = GridSearchCV(SVC(kernel=kernel), named, cv=3).fit(X, y)
    assert theirs.best_params_ == {name: values[1] for name, values in named.items()}
    assert theirs.best_params_.items() <= ours.best_params_.items()
    assert_allclose(ours.best_score_, theirs.best_score_)


def test_widths_may_be_a_series(data, monkeypatch):
    def read_own_code(code):
        assert not code.__module__.startswith("pandas"), "Reading all of pandas takes minutes."
        return []

    monkeypatch.setattr(_cache, "_readers", read_own_code)
    X, y = pd.DataFrame(data[0], columns=list("abcd")), data[1]
    labelled, plain = (SVC(kernel=Gaussian().scaled(w)).fit(X, y) for w in (X.std(), [*X.std()]))
    assert_allclose(labelled.decision_function(X), plain.decision_function(X))


def test_an_object_of_an_unknown_library_is_not_followed_to_the_end(data, monkeypatch):
    def counted(reader, read=_cache._read):
        assert next(calls) < 10 * _cache._MOST_NOTED
        return read(reader)

    calls = count()
    monkeypatch.setattr(_cache, "_LIBRARIES", _cache._LIBRARIES - {"pandas"})
    monkeypatch.setattr(_cache, "_read", counted)
    assert check_mercer(Gaussian().scaled(pd.Series([1.0, 2.5])), 2).verdict == "proved"
