import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes

from kernelrules import advise


@pytest.mark.parametrize(
    ("shape", "classifier", "regressor"),
    [
        ((20, 200), "LogisticRegression", "Ridge"),
        ((20, 199), "SVC", "SVR"),
        ((200, 1000), "SVC", "SVR"),
        ((200, 1001), "LogisticRegression", "Ridge"),
        ((9, 2), "LogisticRegression", "Ridge"),
        ((10, 2), "SVC", "SVR"),
        ((70_000, 2), "SVC", "SVR"),
        ((70_001, 2), "KernelLogisticRegression", "LandmarkFeatures"),
    ],
)
def test_the_shape_decides(rng, shape, classifier, regressor):
    X = rng.normal(size=shape)
    for y, name in [(np.arange(len(X)) % 2, classifier), (X[:, 0], regressor)]:
        advice = advise(X, y)
        model = advice.estimator[1]
        assert type(getattr(model, "regressor", model)).__name__ == name
        assert f"{len(X):,} rows" in advice.reason and str(advice) == advice.reason


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_uneven_scales_are_named_and_cured(rng, form):
    X = np.c_[rng.normal(size=(400, 2)), np.ones(400)]
    y = np.where(X[:, 1] > 0, "up", "down")
    assert "different scales" not in advise(form(X), y).reason
    X[:, 0] *= 1e6
    advice = advise(form(X), y)
    assert "different scales: feature 0" in advice.reason and "as feature 1" in advice.reason
    assert advice.estimator.fit(form(X), y).score(form(X), y) > 0.95


def test_whole_numbers_that_seldom_repeat_are_a_quantity():
    X, y = load_diabetes(return_X_y=True)
    for form in [y, y.astype(int)]:
        advice = advise(X, form)
        assert "quantity" in advice.reason and advice.estimator.fit(X, form).score(X, form) > 0.4
    assert "26 classes" in advise(X, np.arange(len(X)) % 26).reason


def test_the_task_can_be_given():
    X, y = load_diabetes(return_X_y=True)
    assert "214 classes" in advise(X, y, task="classification").reason
    assert "quantity" in advise(X, y // 100, task="regression").reason
    for task, labels, message in [
        ("ranking", y, "task must be"),
        ("classification", y / 7, "continuous"),
        ("regression", np.full(len(y), "a"), "string"),
    ]:
        with pytest.raises(ValueError, match=message):
            advise(X, labels, task=task)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.nan]], [0, 1], "NaN"),
        ([[0], [1]], [0, np.nan], "NaN"),
        ([[0], [1]], [0], "inconsistent"),
        ([[0], [1]], [3, 3], "only the value 3"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        advise(X, y)


def test_whole_numbers_with_gaps_and_rare_values_are_a_quantity(rng):
    X = rng.normal(size=(5000, 2))
    minutes = np.exp(3 + X[:, 0]).round()
    assert len(np.unique(minutes)) < 500 and "quantity" in advise(X, minutes).reason
    assert "30 classes" in advise(X, np.arange(5000).clip(max=29)).reason
    assert "30 classes" in advise(X, np.arange(5000) % 30 * 100).reason


def test_targets_that_the_pipeline_cannot_take_are_named():
    X = np.arange(12)[:, None]
    assert "astype(int)" in advise(X, (X[:, 0] % 2).astype(object)).reason
    with pytest.raises(ValueError, match="dates"):
        advise(X, X[:, 0].astype("datetime64[D]"))
