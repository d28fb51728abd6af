"""`SVCCV` says when its best model predicts one class."""

import warnings

import numpy as np
import pytest
from scipy import sparse

from kernelrules import SVCCV, gram

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the edge")
GRID = {"Cs": [0.1, 1], "gammas": [0.1], "cv": 3}


def quiet_fit(model, *data):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*one class")
        return model.fit(*data)


@pytest.mark.parametrize("rare", [["b"], ["b", "c"]])
@pytest.mark.parametrize(
    ("form", "kernel"), [(np.asarray, "rbf"), (sparse.csr_array, "rbf"), (gram, "precomputed")]
)
def test_the_warning_names_the_cure_and_the_cure_works(rng, rare, form, kernel):
    y = np.r_[np.resize(rare, 15), ["a"] * 285]
    X = form(rng.normal(size=(300, 2)) + 0.5 * (y != "a")[:, None])
    with pytest.warns(UserWarning, match="one class, 'a'.*95%.*class_weight.*scoring") as caught:
        assert set(SVCCV(kernel=kernel, **GRID).fit(X, y).predict(X)) == {"a"}
    assert caught[0].filename == __file__
    cured = SVCCV(kernel=kernel, class_weight="balanced", scoring="balanced_accuracy", **GRID)
    assert "b" in quiet_fit(cured, X, y).predict(X)


def test_a_few_rows_of_another_class_are_enough_and_rows_without_weight_do_not_count(rng):
    X, y = rng.normal(size=(900, 2)), np.zeros(900, int)
    X[1:4], y[1:4] = 9, 1
    assert quiet_fit(SVCCV(**GRID), X, y).predict(X).sum() == 3
    y[1:4], y[10:30], weights = 0, 1, np.r_[np.zeros(10), np.ones(890)]
    X[10:30] = 0
    with pytest.warns(UserWarning, match="one class, 0,.*98%"):
        SVCCV(**GRID).fit(X, y, weights)
