"""Landmark ridge, fitted from one round of sums over the workers' rows."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from .. import ridge
from .._data.saving import public_in
from .._parallel.shards import Shards
from ..ridge._landmarks import TargetRows, hold_targets
from ._arrays import row_chunks
from ._chunks import Chunk, Chunks, Place
from ._landmarks import ClusterLandmarks


def _rows(chunk: Chunk, place: Place) -> TargetRows:
    return hold_targets(*chunk, place.n_threads)


@public_in("kernelrules.distributed")
class LandmarkRidge(ClusterLandmarks, ridge.LandmarkRidge):
    """`kernelrules.LandmarkRidge` for training rows in a Dask array or data frame.

    The parameters and attributes are the local model's. Once fitted it needs no cluster, and it
    pickles as a `kernelrules.LandmarkRidge`.

    Examples
    --------
    >>> import dask.array as da
    >>> from kernelrules.distributed import LandmarkRidge
    >>> X = da.linspace(-2, 2, 400, chunks=100)[:, None]
    >>> LandmarkRidge(1e-3, landmarks=30).fit(X, X[:, 0] ** 2).predict([[1]]).round(1)
    array([1.])
    """

    _local = ridge.LandmarkRidge

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """As the local estimator's. A Dask collection gets lazy Dask arrays."""
        if not return_std:
            return self._answer("predict", X)
        return self._answer_pair(lambda model, X: ridge.LandmarkRidge.predict(model, X, True), X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """As the local estimator's. A Dask collection gets lazy Dask arrays."""
        local = ridge.LandmarkRidge.predict_interval
        return self._answer_pair(lambda model, X: local(model, X, level), X)

    def predict_gradient(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a lazy Dask array."""
        return self._answer("predict_gradient", X)

    def _answer_pair(self, answer: Callable[[Any, Any], Any], X: Any) -> Any:
        if not dask.is_dask_collection(X):
            return answer(self, X)
        queries = row_chunks(X)
        self._check_features(X, queries.shape[1])
        both = self._map_chunks(lambda model, X: np.stack(answer(model, X), axis=1), queries)
        return both[:, 0], both[:, 1]

    def _hold_targets(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Shards, bool]:
        if not dask.is_dask_collection(X):
            return super()._hold_targets(X, y, sample_weight, reset)
        if not reset:
            self._check_features(X, row_chunks(X).shape[1])
        # `Chunks` records the features on what it is given, and a later batch must not.
        chunks = Chunks(self if reset else self._copy_into(self._local), X, y, sample_weight)
        shards = chunks.shards(chunks.largest_weights(), _rows)
        return self._bind_kernel(shards), chunks.target_ndim == 1
