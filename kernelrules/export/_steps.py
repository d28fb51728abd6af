"""The transformers of an advised pipeline, in float64, on values of shape (query, feature).

skl2onnx imputes only in float32, whose rounding moves a value across a tie among the ranks.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from .._data import cells
from ._graph import FLOAT, INT, ML, Value

#: From 1970 to beyond the year 9999. A timestamp in seconds is larger from February 1970 on.
_MOST_DAYS = 3e6
#: What onnxruntime's Python binding makes of a missing cell among strings.
_GAPS = ["nan", "None", "<NA>"]
#: scikit-learn's Normalizer leaves a shorter row as it is.
_LEAST_NORM = 10 * np.finfo(float).eps
_REASONS = {
    cells.as_documents: "ONNX has no standard operator that splits free text into words.",
    cells.as_tidy_text: "ONNX cannot merge spellings that differ in case or spacing. Give each "
    "category one spelling, and call advise again.",
}


def steps_of(model: Any) -> Iterator[Any]:
    """The fitted steps that do something, out of any pipelines and searches."""
    if type(model) is Pipeline:
        for _, step in model.steps:
            yield from steps_of(step)
    elif type(model) is FrozenEstimator:
        yield from steps_of(model.estimator)
    elif type(model).__module__.startswith("sklearn.") and hasattr(model, "best_estimator_"):
        yield from steps_of(model.best_estimator_)
    elif type(model) is FunctionTransformer:
        if model.func not in (None, cells.as_cells):
            yield model
    elif model not in (None, "passthrough"):
        yield model


def unknown(step: Any) -> ValueError:
    return ValueError(
        _REASONS.get(getattr(step, "func", None))  # type: ignore[arg-type]
        or f"advise makes no {step!r} in this place. Try register_converters() and skl2onnx."
    )


def transform(step: Any, X: Value) -> Value:
    if type(step) not in _TRANSFORMS:
        raise unknown(step)
    return _TRANSFORMS[type(step)](step, X)


def inverse_transform(step: Any, y: Any) -> Any:
    """For the steps that transform a target."""
    if type(step) in (StandardScaler, RobustScaler):
        centre, scale = _centre_and_scale(step)
        return y * scale + centre
    if type(step) is FunctionTransformer and step.inverse_func in (np.sinh, np.exp, np.expm1):
        return step.inverse_func(y)
    raise unknown(step)


def one_hot(step: Any, columns: list[Value]) -> Any:
    """Of columns of strings, as `cells.text` writes them."""
    plain = OneHotEncoder(handle_unknown="ignore", sparse_output=getattr(step, "sparse_output", 0))
    if type(step) is not OneHotEncoder or repr(step) != repr(plain):
        raise unknown(step)
    flags = []
    for column, categories in zip(columns, step.categories_, strict=True):
        own = {name: code for code, name in enumerate(categories)}
        # A gap turns a column of whole numbers into floats.
        codes = {f"{name}.0": code for name, code in own.items() if name.lstrip("-").isdigit()}
        codes |= dict.fromkeys(_GAPS, own.get("", -1)) | own
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        found = column.graph.node("LabelEncoder", INT, column, domain=ML, default_int64=-1, **table)
        flags.append((found[:, None] == np.arange(len(own))).astype(FLOAT))
    return np.concatenate(flags, axis=1)


def _centre_and_scale(step: Any) -> tuple[Any, Any]:
    if type(step) is StandardScaler:
        centre = step.mean_ if step.with_mean else None
    else:
        centre = step.center_
    return 0 if centre is None else centre, 1 if step.scale_ is None else step.scale_


def _scale(step: Any, X: Any) -> Any:
    centre, scale = _centre_and_scale(step)
    return (X - centre) / scale


def _clip(x: Any, low: float, high: float) -> Any:
    """NaN stays."""
    return np.where(x < low, low, np.where(x > high, high, x))


def _to_range(step: Any, X: Any) -> Any:
    X = X * step.scale_ + step.min_
    return _clip(X, *step.feature_range) if step.clip else X


def _impute(step: Any, X: Any) -> Any:
    if step.add_indicator or not cells.is_missing(step.missing_values):
        raise unknown(step)
    fills = step.statistics_.astype(float)
    filled: Any = np.where(np.isnan(X), fills, X)
    return filled.take(np.flatnonzero(~np.isnan(fills)), 1)


def _binarize(step: Any, X: Any) -> Any:
    return (X.unless(np.isnan(X), "X holds NaN") > step.threshold).astype(FLOAT)


def _normalize(step: Any, X: Any) -> Any:
    if step.norm == "max":
        raise unknown(step)
    norms = abs(X).sum(1, True) if step.norm == "l1" else np.sqrt((X * X).sum(1, True))
    return X / np.where(norms < _LEAST_NORM, 1, norms)


def _interpolate(x: Any, knots: Any, values: Any) -> Any:
    """As `numpy.interp`, which takes the last of equal knots. A bisection finds it."""
    strides = 2 ** np.arange(len(knots).bit_length())[::-1]
    padded = np.r_[knots, np.full(2 * strides[0] - len(knots), np.inf)]
    x = _clip(x, knots[0], np.inf)
    place = (x > np.inf).astype(INT)
    for stride in strides:
        place = place + (x >= (place + stride).look_up(padded)).astype(INT) * stride
    slopes = np.r_[np.where(np.diff(knots) > 0, np.diff(values) / np.diff(knots), 0), 0]
    return place.look_up(slopes) * (x - place.look_up(knots)) + place.look_up(values)


def _rank(step: Any, X: Any) -> Any:
    """A tie gets the middle of its ranks, except at either end."""
    if step.output_distribution != "uniform" or step.ignore_implicit_zeros:
        raise unknown(step)
    ranks, shares = [], step.references_
    for j, knots in enumerate(step.quantiles_.T.astype(float)):
        x = X[:, j : j + 1]
        middle = (
            _interpolate(x, knots, shares) - _interpolate(-x, -knots[::-1], -shares[::-1])
        ) / 2
        ranks.append(np.where(x == knots[0], 0, np.where(x == knots[-1], 1, middle)))
    return np.concatenate(ranks, axis=1)


def _read(step: Any, X: Any) -> Any:
    """The functions of `cells`, on cells that are numbers already."""
    options = step.kw_args or {}
    if step.func is cells.as_numbers:
        return X
    if step.func is cells.as_times:
        X = X.unless(abs(X) > _MOST_DAYS, "A date must be given as days since 1970")
        return np.concatenate(cells.on_circles(X, options["cycles"]), axis=1)
    if step.func not in (cells.as_radians, cells.as_points):
        raise unknown(step)
    X = X * (np.pi / 180) if options["degrees"] else X
    if step.func is cells.as_radians:
        return X
    return options["radius"] * np.concatenate(cells.on_sphere(X[:, :1], X[:, 1:]), axis=1)


_TRANSFORMS: dict[type, Callable[[Any, Value], Value]] = {
    StandardScaler: _scale,
    RobustScaler: _scale,
    MinMaxScaler: _to_range,
    SimpleImputer: _impute,
    Binarizer: _binarize,
    Normalizer: _normalize,
    QuantileTransformer: _rank,
    FunctionTransformer: _read,
}
