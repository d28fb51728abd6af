"""An advised pipeline as one graph, from a table's columns to the prediction."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.validation import check_is_fitted

from .._data import cells
from ..landmarks import LandmarkFeatures
from ._graph import FLOAT, Graph, Value
from ._models import OPSET, WRITERS, as_model, labelled, refusing, write
from ._outputs import Output, checked, columns, softmax
from ._steps import inverse_transform, one_hot, steps_of, transform, unknown

#: It keeps the graph's own names apart from those of a table's columns.
_PREFIX = "kernelrules/"


def pipeline_to_onnx(pipeline: Any) -> ModelProto:
    """A fitted pipeline from `advise` as an ONNX graph, which computes in float64 throughout.

    If the pipeline starts with a ``ColumnTransformer``, each column that it uses is an input of
    shape (n_queries,), under its own name, or else ``x0``, ``x1`` and so on. Categories are
    strings, with "" for a gap. All else is float64, with NaN for a gap: dates are days since 1970,
    and durations are days. Otherwise the one input is the matrix ``X``. The outputs are those of
    `to_onnx`.

    Parameters
    ----------
    pipeline : sklearn.pipeline.Pipeline, or a search over one
        It may have been tuned, and may end in any model that `to_onnx` takes.

    Returns
    -------
    onnx.ModelProto

    Raises
    ------
    ValueError
        With the reason, for free text, for categories with several spellings, and for a step that
        `advise` does not use.

    Examples
    --------
    >>> import pandas as pd
    >>> from kernelrules import advise
    >>> from kernelrules.export import pipeline_to_onnx
    >>> X, y = pd.DataFrame({"age": [30, None, 50], "home": ["own", "rent", "own"]}), [0, 1, 0]
    >>> graph = pipeline_to_onnx(advise(X, y).estimator.fit(X, y))
    >>> [given.name for given in graph.graph.input]
    ['age', 'home']
    """
    check_is_fitted(pipeline)
    graph, steps = Graph(_PREFIX, OPSET), list(steps_of(pipeline))
    with refusing(pipeline):
        if type(steps[0]) is ColumnTransformer:
            X, inputs = _table(steps.pop(0), graph)
            shape = []
        elif not hasattr(steps[0], "n_features_in_"):
            raise unknown(steps[0])
        else:
            inputs, shape = [Value(graph, "X", FLOAT)], [steps[0].n_features_in_]
            X = _finite(inputs[0])
        outputs = _predict(steps, X, _PREFIX)
        if taken := {x.name for x in inputs} & {"", *(output.method for output in outputs)}:
            raise ValueError(f"an input cannot be named {taken.pop()!r}. Rename that column.")
    return as_model(graph, type(pipeline).__name__, inputs, shape, outputs)


def _finite(X: Value) -> Value:
    return X.unless(abs(X) == np.inf, "X holds infinity")


def _table(table: Any, graph: Graph) -> tuple[Any, list[Value]]:
    """The features, and the columns that they come from, in the table's order."""
    names = getattr(table, "feature_names_in_", [f"x{j}" for j in range(table.n_features_in_)])
    inputs: dict[int, Value] = {}
    features = []
    for part, transformer, _ in table.transformers_:
        places = table._transformer_to_input_indices[part]
        if transformer == "drop" or not len(places):
            continue
        steps = list(steps_of(transformer))
        is_text = len(steps) > 1 and getattr(steps[0], "func", None) is cells.as_text
        kind = TensorProto.STRING if is_text else FLOAT
        given = [inputs.setdefault(j, Value(graph, str(names[j]), kind)) for j in places]
        try:
            if any(column.kind != kind for column in given):
                raise ValueError("an input cannot be both strings and numbers.")
            if is_text:
                X, steps = one_hot(steps[1], given), steps[2:]
            else:
                X = _finite(graph.node("Concat", FLOAT, *(x[:, None] for x in given), axis=1))
            for step in steps:
                X = transform(step, X)
        except ValueError as reason:
            raise ValueError(f"in {[column.name for column in given]}, {reason}") from None
        features.append(X * (table.transformer_weights or {}).get(part, 1))
    return np.concatenate(features, axis=1), [inputs[j] for j in sorted(inputs)]


def _predict(steps: list[Any], X: Value, prefix: str) -> list[Output]:
    *before, model = steps
    for place, step in enumerate(before):
        if isinstance(step, LandmarkFeatures):
            X = write(step, X, f"{prefix}{place}/")[0].values
        else:
            X = transform(step, X)
    if isinstance(model, tuple(WRITERS)):
        return write(model, X, prefix)
    if type(model) is TransformedTargetRegressor:
        width = model.transformer_.n_features_in_
        inner = _predict(list(steps_of(model.regressor_)), X, f"{prefix}target/")
        y = inner[0].values.reshape(-1, width)
        for step in reversed(list(steps_of(model.transformer_))):
            y = inverse_transform(step, y)
        outputs = [columns("predict", y, width, model._training_dim == 1)]
    else:
        outputs = _linear(model, X)
    return [labelled(x._replace(values=x.values.reshape(-1, *x.shape))) for x in outputs]


def _linear(model: Any, X: Value) -> list[Output]:
    # Older versions of scikit-learn have other ways to turn scores into probabilities.
    is_logistic = type(model) is LogisticRegression
    is_logistic &= getattr(model, "multi_class", "auto") in ("auto", "deprecated")
    if not (type(model) is Ridge or is_logistic and model.solver != "liblinear"):
        raise unknown(model)
    coef = np.atleast_2d(model.coef_)
    scores = checked(X @ coef.T + model.intercept_)
    if not is_logistic:
        return [columns("predict", scores, len(coef), model.coef_.ndim == 1)]
    winners = scores > 0 if len(coef) == 1 else scores.argmax(1)
    return [Output("predict", winners, labels=model.classes_), softmax(scores, len(model.classes_))]
