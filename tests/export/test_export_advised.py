"""From a raw table, through advise, to a graph."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx import checker
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    QuantileTransformer,
    StandardScaler,
    normalize,
)

import kernelrules as kr
from kernelrules.export import pipeline_to_onnx


def loans(seed, n=150):
    """As pandas reads them from a file."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "loan_id": np.arange(n),
            "age": rng.integers(18, 70, n),
            "home": rng.choice(["rent", "own", "château", f"only in {seed}"], n),
            "net pay": rng.normal(2000, 300, n).round(2),
            "assets": rng.choice([0.1, 0.1, 0.7, 0.7, 1.3, 2.9, 3.1], n) * (1 + seed % 2 / 1e9),
            "debt": rng.lognormal(0, 2.5, n).round(1),
            "zip": rng.choice([1010, 2020, 3030], n),
            "insured": rng.random(n) < 0.3,
        }
    )
    frame.loc[:2, "assets"] = 1e4 * (1 + seed)
    y = frame["age"] / 20 + (frame["home"] == "own") + rng.normal(0, 0.3, n)
    for name in ["home", "net pay", "assets", "zip", "insured"]:
        frame[name] = frame[name].where(rng.random(n) > 0.1)
    return pd.read_csv(io.StringIO(frame.to_csv(index=False))), y.to_numpy()


def feed(session, frame):
    return {
        x.name: frame[x.name].to_numpy(object if x.type == "tensor(string)" else float)
        for x in session.get_inputs()
    }


@pytest.fixture
def agree(load):
    def agree(pipeline, queries, given=None):
        checker.check_model(graph := pipeline_to_onnx(pipeline))
        session = load(graph)
        if given is None:
            given = feed(session, queries) if hasattr(queries, "iloc") else {"X": queries}
        for output, found in zip(session.get_outputs(), session.run(None, given), strict=True):
            expected = getattr(pipeline, output.name)(queries)
            assert found.shape == expected.shape
            if expected.dtype.kind == "f":
                assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
            else:
                assert found.tolist() == expected.tolist()
        return session

    return agree


TARGETS = {
    "uneven": lambda y: np.where(y > 3.5, "bad", "good"),
    "three": lambda y: np.digitize(y, [2, 3]),
    "quantity": lambda y: y,
    "long tail": lambda y: np.exp(3 * y),
}


@pytest.mark.parametrize("n", [8, 150])
@pytest.mark.parametrize("target", TARGETS)
def test_a_raw_table(agree, target, n):
    X, y = loans(0)
    rows = np.argsort(y)[np.linspace(0, len(y) - 1, n).astype(int)]
    X, y = X.iloc[rows], TARGETS[target](y[rows])
    pipeline = kr.advise(X, y).estimator.fit(X, y)
    session = agree(pipeline, pd.concat([X, loans(1)[0], loans(2)[0]]))
    assert [x.name for x in session.get_inputs()] == list(X)[n > 20 :]
    assert len(session.run(None, feed(session, X[:0]))[0]) == 0


def test_every_way_to_write_a_gap_or_a_code(agree, load):
    X, y = loans(0)
    pipeline = kr.advise(X, y).estimator.fit(X, y)
    given = feed(load(pipeline_to_onnx(pipeline)), X)
    for gap in ["", None, pd.NA]:
        given["home"] = np.array([gap if pd.isna(x) else x for x in X["home"]], object)
        given["zip"] = np.array([gap if pd.isna(x) else f"{x:.0f}" for x in X["zip"]], object)
        agree(pipeline, X, given)
    X["home"] = X["home"].replace("rent", "None").fillna("")
    agree(kr.advise(X, y).estimator.fit(X, y), X)


def test_dates_prices_and_places(agree):
    rng = np.random.default_rng(0)
    days = rng.uniform(-400, 900, 120).round() + rng.choice([0, 0.25, 0.5], 120)
    days[::17] = np.nan
    given = {"day": days, "price": rng.integers(900, 3000, 120) / 2}
    given |= {"lat": rng.uniform(-80, 80, 120), "lon": rng.uniform(-180, 180, 120)}
    X, y = pd.DataFrame(given), np.sin(given["lat"] / 30) + given["price"] / 1000
    X["day"], X["price"] = pd.to_datetime(days, unit="D"), X["price"].map("${:,.2f}".format)
    session = agree(kr.advise(X[:60], y[:60]).estimator.fit(X[:60], y[:60]), X, given)
    with pytest.raises(Exception, match="days since 1970"):
        session.run(None, given | {"day": days * 86400})
    with pytest.raises(Exception, match="holds infinity"):
        session.run(None, given | {"day": days + np.inf})
    X = X[["lon", "lat"]]
    agree(kr.advise(X[:60], y[:60]).estimator.fit(X[:60], y[:60]), X)


@pytest.mark.parametrize("kind", ["plain", "unit", "bits", "histograms", "wide"])
def test_matrices(agree, kind):
    rng = np.random.default_rng(0)
    X = rng.random((60, 1100 if kind == "wide" else 40))
    X = {"unit": normalize(X), "bits": 1.0 * (X > 0.8), "histograms": normalize(X, "l1")}.get(
        kind, X
    )
    X[::7, 3] = np.nan if kind == "wide" else X[::7, 3]
    y, queries = rng.normal(size=60), np.vstack([2 * X, 0 * X[:1]])
    for target in y, y > 0:
        session = agree(kr.advise(X, target).estimator.fit(X, target), queries)
    if kind != "wide":
        with pytest.raises(Exception, match="NaN"):
            session.run(None, {"X": np.nan * X})


def test_columns_without_names(agree):
    X, y = loans(0)
    X = X[["home", "net pay"]].set_axis([0, "0"], axis=1)
    given = {"x0": X[0].to_numpy(object), "x1": X["0"].to_numpy()}
    agree(kr.advise(X, y).estimator.fit(X, y), X, given)


def test_a_pipeline_that_was_tuned_or_altered(agree):
    X, y = loans(0)
    pipeline = kr.advise(X, y > 3).estimator
    agree(GridSearchCV(pipeline, {"svc__C": [1, 5]}, cv=2).fit(X, y > 3), X)
    table = pipeline[0].set_params(transformer_weights={"categories": 3})
    for last in [
        [kr.LandmarkFeatures(landmarks=9, random_state=0), Ridge()],
        [TransformedTargetRegressor(kr.SVR(), func=np.log1p, inverse_func=np.expm1)],
        [TransformedTargetRegressor(kr.SVR())],
    ]:
        agree(make_pipeline(table, *last).fit(X, y), X)
    table = make_column_transformer((MinMaxScaler(), ["debt"]), remainder="passthrough")
    X = X[["age", "debt"]]
    agree(make_pipeline(table, Ridge()).fit(X, np.c_[y, -y]), X)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("note", [f"paid late in week {j}0" for j in range(150)], r"\['note'\], .* free text"),
        ("town", ["Oslo", "oslo ", "Rome"] * 50, "'town'.* one spelling"),
        ("predict", [1.5, 2.5, 4] * 50, "cannot be named 'predict'"),
    ],
)
def test_columns_that_are_refused(name, cells, reason):
    X, y = loans(0)
    X[name] = cells
    pipeline = kr.advise(X, y).estimator
    with pytest.raises(NotFittedError):
        pipeline_to_onnx(pipeline)
    with pytest.raises(ValueError, match=reason):
        pipeline_to_onnx(pipeline.fit(X, y))


@pytest.mark.parametrize(
    "steps",
    [
        [PCA(), kr.SVC()],
        [StandardScaler(), Lasso()],
        [StandardScaler(), LogisticRegression(solver="liblinear")],
        [SimpleImputer(add_indicator=True), kr.SVC()],
        [SimpleImputer(missing_values=0), kr.SVC()],
        [Normalizer("max"), kr.SVC()],
        [QuantileTransformer(n_quantiles=9, output_distribution="normal"), kr.SVC()],
    ],
    ids=str,
)
def test_other_steps_are_refused(table, steps):
    X, _, y, _ = table()
    with pytest.raises(ValueError, match="advise makes no"):
        pipeline_to_onnx(make_pipeline(*steps).fit(X, y > 1))


def test_an_altered_encoder_is_refused():
    X, y = loans(0)
    pipeline = kr.advise(X, y).estimator
    pipeline.set_params(columntransformer__categories__onehotencoder__min_frequency=30)
    with pytest.raises(ValueError, match="min_frequency"):
        pipeline_to_onnx(pipeline.fit(X, y))


def test_a_pipeline_on_documents_is_refused():
    pipeline = make_pipeline(TfidfVectorizer(), kr.SVC()).fit(["so good", "so bad"], [0, 1])
    with pytest.raises(ValueError, match="TfidfVectorizer"):
        pipeline_to_onnx(pipeline)
