"""The landmark classifiers, fitted from sums over the workers' rows."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, SupportsIndex

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import landmarks
from .._data.saving import public_in
from .._parallel.shards import Shards
from ..kernels import Kernel
from ..kernels._binding import fitted_kernel
from ..kernels._domain import check_domain, domain_of
from ..landmarks._rows import Rows, hold_rows
from ._chunks import Chunk, Chunks, Place
from ._queries import DaskQueries

#: The part of a worker's memory limit that kept features may take.
_KEPT_SHARE = 0.2


class ClusterLandmarks(DaskQueries):
    """A landmark model, which needs no cluster once it is fitted."""

    _local: ClassVar[type]
    kernel_: Kernel

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Once fitted it is saved as the local class, which loads where there is no Dask."""
        cls = self._local if hasattr(self, "coef_") else type(self)
        return cls, (), self.__getstate__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """A copy keeps its class, since the local one would gather the rows of its next fit."""
        model = memo[id(self)] = object.__new__(type(self))
        model.__setstate__(deepcopy(self.__getstate__(), memo))  # type: ignore[attr-defined]
        return model

    def _bind_kernel(self, shards: Shards) -> Shards:
        """Hold the kernel against the features just recorded, and against the shards' rows."""
        self.kernel_ = fitted_kernel(self, self.kernel_, np.empty((0, self.n_features_in_)))
        if domain_of(self.kernel_):
            shards.collect(_check_domain, self.kernel_)
        return shards

    def _answer_chunks(self, method: str, queries: da.Array) -> da.Array:
        return self._map_chunks(lambda model, X: getattr(model, method)(X), queries)

    def _map_chunks(self, answer: Callable[[Any, Any], Any], queries: da.Array) -> da.Array:
        """``answer(local model, chunk)`` for each chunk, with a row for each query."""
        model = self._copy_into(self._local).set_params(verbose=False)
        nothing = answer(model, np.zeros((1, self.n_features_in_)))[:0]
        return queries.map_blocks(
            partial(_answer_chunk, model, answer, nothing),
            drop_axis=[1] if nothing.ndim == 1 else [],
            new_axis=list(range(2, nothing.ndim)),
            chunks=(queries.chunks[0], *nothing.shape[1:]),
            meta=nothing,
        )


class _ClusterClassifier(ClusterLandmarks):
    def decision_function(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a lazy Dask array."""
        return self._answer("decision_function", X)

    def _hold(self, X: Any, y: Any, sample_weight: Any) -> Shards:
        if not dask.is_dask_collection(X):
            return super()._hold(X, y, sample_weight)  # type: ignore[misc]
        chunks = Chunks(self, X, y, sample_weight)
        return self._bind_kernel(chunks.shards(chunks.largest_weights(), _rows, chunks.classes))


def _rows(chunk: Chunk, place: Place, classes: NDArray[Any]) -> Rows:
    rows = hold_rows(*chunk, place.n_threads)
    return replace(
        rows,
        classes=classes,
        labels=np.searchsorted(classes, rows.classes)[rows.labels],
        kept_bytes=min(rows.kept_bytes, _KEPT_SHARE * place.memory),
    )


def _check_domain(rows: Rows, kernel: Kernel) -> None:
    try:
        check_domain(kernel, rows.X)
    except ValueError as error:
        raise ValueError(f"{error} Rows are counted within one worker's part of X.") from None


def _answer_chunk(model: Any, answer: Callable[[Any, Any], Any], nothing: Any, queries: Any) -> Any:
    return answer(model, queries) if queries.shape[0] else nothing


@public_in("kernelrules.distributed")
class LandmarkSVC(_ClusterClassifier, landmarks.LandmarkSVC):
    """`kernelrules.LandmarkSVC` for training rows in a Dask array or data frame.

    The parameters and attributes are the local model's. Once fitted it needs no cluster, and it
    pickles as a `kernelrules.LandmarkSVC`.

    Examples
    --------
    >>> import dask.array as da
    >>> from kernelrules.distributed import LandmarkSVC
    >>> X = da.linspace(-2, 2, 400, chunks=100)[:, None]
    >>> LandmarkSVC(landmarks=10).fit(X, abs(X[:, 0]) > 1).predict([[0], [2]])
    array([False,  True])
    """

    _local = landmarks.LandmarkSVC


@public_in("kernelrules.distributed")
class KernelLogisticRegression(_ClusterClassifier, landmarks.KernelLogisticRegression):
    """`kernelrules.KernelLogisticRegression` for training rows in a Dask array or data frame.

    The parameters and attributes are the local model's. Once fitted it needs no cluster, and it
    pickles as a `kernelrules.KernelLogisticRegression`.

    Examples
    --------
    >>> import dask.array as da
    >>> from kernelrules.distributed import KernelLogisticRegression
    >>> X = da.linspace(-2, 2, 400, chunks=100)[:, None]
    >>> KernelLogisticRegression(landmarks=10).fit(X, abs(X[:, 0]) > 1).predict([[0], [2]])
    array([False,  True])
    """

    _local = landmarks.KernelLogisticRegression

    def predict_proba(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a lazy Dask array."""
        return self._answer("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a lazy Dask array."""
        return self._answer("predict_log_proba", X)
