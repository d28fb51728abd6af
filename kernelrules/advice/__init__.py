"""A pipeline to start from, for a table as it comes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import check_consistent_length

from .._data import cells
from .._data.containers import column_names, column_types, in_scipy_form
from .._data.float_errors import tolerant
from .._data.saving import public_in
from .._data.validation import check_option, check_rows
from ._columns import Column, read_columns
from ._features import Features, plain_numbers, whole_rows
from ._models import FEWEST_ROWS, MOST_FEATURES, choose
from ._table import find_places, prepare_table
from ._target import read_target

__all__ = ["Advice", "advise"]


@public_in("kernelrules")
@dataclass(frozen=True, repr=False)
class Advice:
    """What `advise` recommends. It prints as its reason.

    Attributes
    ----------
    estimator : sklearn.pipeline.Pipeline
        Unfitted, from the raw columns to the model.
    reason : str
        Why this model, and why each step before it.

    Examples
    --------
    >>> from kernelrules import advise
    >>> advise([[0, 1], [1, 0]], ["a", "b"]).estimator[-1]
    LogisticRegression(max_iter=1000)
    """

    estimator: Pipeline
    reason: str

    def __repr__(self) -> str:
        return self.reason


@tolerant
def advise(
    X: Any, y: Any, *, task: Literal["auto", "classification", "regression"] = "auto"
) -> Advice:
    """A pipeline to start from, chosen by the data's columns and shape. Nothing is fitted.

    Parameters
    ----------
    X : table, array-like or sparse matrix of shape (n_rows, n_features)
        It may hold numbers, categories, text, dates and missing values.
    y : array-like of shape (n_rows,)
        Without missing values.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes y for a regression target if it is numbers that are not all whole, or whole
        numbers with more than 20 values that do not look like the codes of classes.

    Returns
    -------
    Advice
        ``estimator`` is an unfitted pipeline, and ``reason`` says why each step was chosen.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from kernelrules import advise
    >>> X, y = load_wine(return_X_y=True)
    >>> advice = advise(X, y)
    >>> advice.estimator[-1]
    SVC()
    >>> advice.estimator.fit(X, y).score(X, y)
    1.0
    """
    check_option("task", task, ("auto", "classification", "regression"))
    X = in_scipy_form(X, "X")
    n_rows, n_columns = _shape(X)
    check_consistent_length(np.empty(n_rows), y)
    target = read_target(y, task)
    features = _prepare(X, y, n_rows, n_columns)
    models, lines = choose(n_rows, features, target)
    lines[0] = f"X has {n_rows:,} rows and {n_columns:,} features, and {target.words}. {lines[0]}"
    lines += features.lines
    reason = " ".join(lines) if len(features.lines) == 1 else "\n- ".join(lines)
    return Advice(make_pipeline(*features.steps, *models), reason)


def _shape(X: Any) -> tuple[int, int]:
    """A sequence of strings is one column."""
    table = X if hasattr(X, "shape") else np.array(X, dtype=object)
    shape = tuple(table.shape)
    if len(shape) == 1 and any(isinstance(cell, str) for cell in table):
        shape += (1,)
    if len(shape) != 2 or not all(shape) or np.ma.is_masked(X):
        check_rows(X)  # It names the fault.
    return shape[0], shape[1]


def _prepare(X: Any, y: Any, n_rows: int, n_columns: int) -> Features:
    if _is_sparse(X) or (n_columns > MOST_FEATURES and _has_numeric_types(X)):
        return _prepare_wide(X)
    columns = [_unless_target(column, X, y) for column in read_columns(X)]
    if plain := all(column.is_numeric and not column.has_gaps for column in columns):
        rows = np.column_stack([column.values for column in columns])
        if whole := whole_rows(rows):
            return whole
        if not find_places(columns) and not any(map(_needs_care, columns)):
            remarks = [
                f"Column {column.name!r} {column.remark}."
                for column in columns
                if column.kind == "number" and column.remark
            ]
            return plain_numbers(rows, column_names(X), remarks)
    return prepare_table(X, columns, rule_allowed=n_rows >= FEWEST_ROWS, plain=plain)


def _unless_target(column: Column, X: Any, y: Any) -> Column:
    """It is easy to forget to drop y from the table that it came from."""
    if column_names(X) and column.name in (column_names(y) or [getattr(y, "name", None)]):
        own, target = cells.columns_of(X)[column.place], cells.columns_of(y)[0]
        if (cells.text(own) == cells.text(target)).all():
            return replace(column, kind="useless", remark="is y itself")
    return column


def _is_sparse(X: Any) -> bool:
    """pandas has the accessor only if all columns are sparse."""
    return bool(sparse.issparse(X) or hasattr(getattr(X, "sparse", None), "to_coo"))


def _has_numeric_types(X: Any) -> bool:
    types = [dtype for _, dtype in column_types(X) or []] or [getattr(X, "dtype", None)]
    return all(getattr(dtype, "kind", "O") in "biuf" for dtype in types)


def _needs_care(column: Column) -> bool:
    """A constant column does no harm."""
    if column.kind == "useless":
        return bool(np.ptp(column.values))
    return column.is_skewed


def _prepare_wide(X: Any) -> Features:
    """A matrix whose columns are too many, or too sparse, to be judged one by one."""
    rows = check_array(X, accept_sparse="csr", dtype=float, ensure_all_finite=False, copy=True)
    values = rows.data if sparse.issparse(rows) else rows
    if not (gaps := np.isnan(values)).any():
        rows = check_rows(rows)
        return whole_rows(rows) or plain_numbers(rows, column_names(X), [])
    values[gaps] = 0
    features = plain_numbers(check_rows(rows), None, [])
    lines = ["A missing value gets its feature's mean.", "The features are then standardised."]
    return replace(features, steps=[SimpleImputer(), *features.steps], lines=lines)
