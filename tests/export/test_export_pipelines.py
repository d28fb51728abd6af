"""Pipelines, through skl2onnx."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import kernelrules as kr
from kernelrules.export import register_converters, to_onnx


@pytest.fixture(autouse=True)
def registered():
    register_converters()


def test_every_model_at_the_end_of_a_pipeline(load, table, model):
    X, labels, y, queries = table()
    pipeline = make_pipeline(StandardScaler(), clone(model))
    pipeline.fit(X, labels if is_classifier(model) else y)
    options = {"zipmap": False} if is_classifier(model) else None
    found = load(skl2onnx.to_onnx(pipeline, X[:1], options=options)).run(None, {"X": queries})
    for output, values in zip(to_onnx(pipeline[-1]).graph.output, found, strict=True):
        expected = getattr(pipeline, output.name)(queries)
        if expected.dtype.kind == "f":
            assert_allclose(values.reshape(expected.shape), expected, rtol=1e-12, atol=1e-7)
        else:
            assert values.ravel().tolist() == expected.tolist()


@pytest.mark.parametrize("classes", [["b", "a"], [7, -3], [True, False], [2.0, 5.0]], ids=str)
def test_probabilities_are_dictionaries_by_default(load, table, classes):
    X, _, y, queries = table()
    model = kr.KernelRuleClassifier(bandwidth=0.5).fit(X, np.array(classes)[1 * (y > 1)])
    labels, maps = load(skl2onnx.to_onnx(model, X[:1])).run(None, {"X": queries})
    assert labels.tolist() == model.predict(queries).tolist()
    shares = [[row[label] for label in model.classes_.tolist()] for row in maps]
    assert_allclose(shares, model.predict_proba(queries), rtol=0, atol=1e-7)


def test_a_table_with_a_text_column(load, table):
    X, labels, _, _ = table()
    frame = pd.DataFrame(
        {"age": X[:, 0], "pay": X[:, 1], "town": np.roll(labels, 1).astype(object)}
    )
    columns = make_column_transformer(
        (StandardScaler(), ["age", "pay"]), (OneHotEncoder(sparse_output=False), ["town"])
    )
    pipeline = make_pipeline(columns, kr.SVC()).fit(frame, labels)
    graph = skl2onnx.to_onnx(pipeline, frame[:1].astype({"town": object}))
    found = load(graph).run(None, {name: frame[[name]].to_numpy() for name in frame})
    assert found[0].tolist() == pipeline.predict(frame).tolist()
    assert_allclose(found[1], pipeline.decision_function(frame), rtol=0, atol=1e-7)


@pytest.mark.parametrize("last", [Ridge(), kr.SVR()], ids=str)
def test_landmark_features_before_another_model(load, table, last):
    X, _, y, queries = table()
    pipeline = make_pipeline(kr.LandmarkFeatures(landmarks=9, random_state=0), last).fit(X, y)
    (found,) = load(skl2onnx.to_onnx(pipeline, X[:1])).run(None, {"X": queries})
    assert_allclose(found[:, 0], pipeline.predict(queries), rtol=0, atol=1e-7)


@pytest.mark.parametrize("probability", [False, True])
def test_a_search_around_a_model(load, table, probability):
    X, labels, _, queries = table()
    model = GridSearchCV(kr.SVC(probability=probability, random_state=0), {"C": [1, 9]}, cv=2)
    graph = skl2onnx.to_onnx(model.fit(X, labels), X[:1])
    found = load(graph).run(None, {"X": queries})
    scores = pd.DataFrame(found[1])[model.classes_] if probability else found[1]
    method = model.predict_proba if probability else model.decision_function
    assert found[0].tolist() == model.predict(queries).tolist()
    assert_allclose(scores, method(queries), rtol=0, atol=1e-7)


@pytest.mark.parametrize("opset", [13, 17, 18, None])
def test_float32_is_rounded_only_at_the_end(load, table, opset):
    X, _, y, queries = table()
    model, queries = kr.KernelRuleRegressor(bandwidth=0.5).fit(X, y), queries.astype(np.float32)
    graph = skl2onnx.to_onnx(model, queries[:1], target_opset=opset)
    (found,) = load(graph).run(None, {"X": queries})
    assert found.dtype == np.float32
    assert_allclose(found[:, 0], model.predict(queries), rtol=1e-7)


def test_what_a_pipeline_cannot_hold_is_refused(table):
    X, _, y, _ = table()
    model = kr.SVR().fit(X, y)
    with pytest.raises(ValueError, match="target_opset of 13"):
        skl2onnx.to_onnx(model, X[:1], target_opset=12)
    with pytest.raises(ValueError, match="fitted on 3 features, and is given 2"):
        skl2onnx.to_onnx(model, X[:1, :2])
    for outer in [VotingRegressor([("svr", model)]), CalibratedClassifierCV(kr.SVC(), cv=2)]:
        with pytest.raises(ValueError, match="not from within"):
            skl2onnx.to_onnx(outer.fit(X, 1 * (y > 1)), X[:1])
    pipeline = make_pipeline(StandardScaler(), kr.SVR(kernel=lambda A, B: A @ B.T)).fit(X, y)
    with pytest.raises(ValueError, match="SVR cannot be exported"):
        skl2onnx.to_onnx(pipeline, X[:1])


@pytest.mark.parametrize("whole_table", [True, False])
def test_floats_are_not_cut_to_the_type_of_an_integer_column(load, table, whole_table):
    X, _, y, _ = table()
    frame = pd.DataFrame({"age": (10 * X[:, 0]).astype(np.int64), "pay": X[:, 1]})
    scaler = StandardScaler()
    first = scaler if whole_table else make_column_transformer((scaler, ["age", "pay"]))
    with pytest.raises(ValueError, match="integer column 'age'"):
        skl2onnx.to_onnx(make_pipeline(first, kr.SVR()).fit(frame, y), frame[:1])
    model = kr.SVR().fit(frame, y)  # The models join their own columns.
    given = {name: frame[[name]].to_numpy() for name in frame}
    (found,) = load(skl2onnx.to_onnx(model, frame[:1])).run(None, given)
    assert_allclose(found[:, 0], model.predict(frame), rtol=0, atol=1e-7)


def test_labels_beyond_int64_are_refused(table):
    X, _, y, _ = table()
    model = kr.SVC().fit(X, np.array([2, 2**63 + 1], np.uint64)[1 * (y > 1)])
    with pytest.raises(ValueError, match="do not fit"):
        skl2onnx.to_onnx(model, X[:1])
