"""Predictions for queries that are themselves in a Dask collection."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from ._arrays import as_array, check_table, frames_as_arrays, is_frame, row_chunks


class DaskQueries:
    """Makes an estimator's methods answer a Dask collection with a Dask array."""

    n_features_in_: int

    def predict(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a Dask array."""
        return self._answer("predict", X)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or R² in regression. It brings the predictions and y to this process."""
        if is_frame(X) and (is_frame(y) or is_frame(sample_weight)):
            check_table(X)
            self._check_features(X, len(X.columns))
            X, y, weights = frames_as_arrays(X, y, sample_weight)
            predicted = self._answer_chunks("predict", X)
        else:
            predicted = self.predict(X)
            _, y, weights = frames_as_arrays(None, y, sample_weight)
        weights = None if weights is None else as_array(weights, "sample_weight")
        y, predicted, weights = dask.compute(as_array(y, "y"), predicted, weights)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predicted, sample_weight=weights))

    def _answer(self, method: str, X: Any) -> Any:
        if not dask.is_dask_collection(X):
            return getattr(super(), method)(X)
        queries = row_chunks(X)
        self._check_features(X, queries.shape[1])
        return self._answer_chunks(method, queries)

    def _check_features(self, X: Any, n_features: int) -> None:
        # An ordinary table of one row has the features' count and names checked in the usual way.
        sample = np.zeros((1, n_features))
        if hasattr(X, "columns"):
            from pandas import DataFrame

            sample = DataFrame(sample, columns=X.columns)
        self._queries(sample)  # type: ignore[attr-defined]

    def _answer_chunks(self, method: str, queries: da.Array) -> da.Array:
        raise NotImplementedError

    def _copy_into(self, cls: type) -> Any:
        """This model as a ``cls``, for chunks, which have no column names."""
        model: Any = object.__new__(cls)
        vars(model).update(vars(self))
        vars(model).pop("feature_names_in_", None)
        return model
