"""The kernel rules, with each worker counting the votes of its own rows."""

from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import rules
from .._data.saving import public_in
from .._data.typing import Floats, Indices, Matrix
from .._data.validation import class_weights
from .._operator.metrics import METRICS
from .._operator.reducing import Advance, BoundedSums
from .._parallel.shards import Shards
from ..rules._base import power_of_two
from ..rules._holdout import Holdout
from ..rules._training import TrainingSet
from ..rules._votes import Request, Summary, TrainingRows, merge_votes
from ._chunks import Chunk, Chunks, Place
from ._queries import DaskQueries

#: A worker's rows, and the threads that it counts with.
_Shard = tuple[TrainingSet, int]


class _ClusterRows:
    """`TrainingRows` that ask every shard, and merge the answers."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._summary = Summary.merge(shards.collect(_summary))

    def summary(self) -> Summary:
        return self._summary

    def holdout(self, whole: Summary, quotas: Indices) -> Holdout:
        # A row among the lowest hashes of all is among each shard's lowest, so no copy is missed.
        return Holdout.merge(self._shards.collect(_holdout, whole, quotas), quotas)

    def votes(
        self, queries: Matrix, request: Request, n_threads: int, advance: Advance = None
    ) -> BoundedSums:
        votes = merge_votes(self._shards.collect(_votes, queries, request), request)
        if advance is not None:
            advance(queries.shape[0])
        return votes


def _summary(shard: _Shard) -> Summary:
    return shard[0].summary()


def _holdout(shard: _Shard, whole: Summary, quotas: Indices) -> Holdout:
    return shard[0].holdout(whole, quotas)


def _votes(shard: _Shard, queries: Matrix, request: Request) -> BoundedSums:
    rows, n_threads = shard
    return rows.votes(queries, request, n_threads)


def _shard(chunk: Chunk, place: Place, y: NDArray[Any], weights: Floats, n_classes: int) -> _Shard:
    parts = chunk.X, y, weights, np.minimum(chunk.weights, 1e18)
    X, y, weights, copies = parts if weights.all() else (part[weights > 0] for part in parts)
    return TrainingSet(X, y, weights, copies, n_classes), place.n_threads


def _labelled_shard(
    chunk: Chunk, place: Place, classes: NDArray[Any], unit: float, factors: Floats
) -> _Shard:
    labels = np.searchsorted(classes, chunk.y).astype(np.int32)
    return _shard(chunk, place, labels, chunk.weights / unit * factors[labels], len(classes))


def _target_shard(
    chunk: Chunk, place: Place, unit: float, centre: Floats, target_unit: float
) -> _Shard:
    targets = np.where(chunk.weights[:, None] > 0, chunk.y - centre, 0) / target_unit
    return _shard(chunk, place, targets, chunk.weights / unit, 0)


class _ClusterRule(DaskQueries):
    _local: ClassVar[type]
    _rows: TrainingRows
    metric: str

    def _take_rows(self, X: Any, y: Any, sample_weight: Any) -> None:
        if not dask.is_dask_collection(X):
            return super()._take_rows(X, y, sample_weight)  # type: ignore[misc]
        self._check_settings()  # type: ignore[attr-defined]
        self._rows = _ClusterRows(self._take_chunks(Chunks(self, X, y, sample_weight)))
        vars(self).pop("_training", None)
        vars(self).pop("_nonempty", None)
        summary = self._rows.summary()
        METRICS[self.metric].check(np.array([summary.low, summary.high]))

    def total_votes(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a Dask array."""
        return self._answer("total_votes", X)

    def _take_chunks(self, chunks: Chunks) -> Shards:
        """Set what the local ``_take_rows`` sets, and return the shards."""
        raise NotImplementedError

    def _answer_chunks(self, method: str, queries: da.Array) -> da.Array:
        answer = getattr(self._copy_into(self._local), method)
        chunks = (block.compute() for block in queries.to_delayed().ravel())
        answers = [answer(chunk) for chunk in chunks if chunk.shape[0]]
        answers = answers or [answer(np.empty((0, self.n_features_in_)))]
        return da.concatenate([da.from_array(part, part.shape, name=False) for part in answers])

    def __getstate__(self) -> Any:
        if hasattr(self, "_rows"):
            self._rows_in_memory("Saving a rule")  # type: ignore[attr-defined]
        return super().__getstate__()


@public_in("kernelrules.distributed")
class KernelRuleClassifier(_ClusterRule, rules.KernelRuleClassifier):
    """`kernelrules.KernelRuleClassifier` for training rows in a Dask array or data frame.

    The parameters and attributes are the local rule's. The rows stay on the workers, so the rule
    predicts only while the cluster runs, and has no pickle, `vote_weights` or `diagnose`.

    Examples
    --------
    >>> import dask.array as da
    >>> from kernelrules.distributed import KernelRuleClassifier
    >>> X = da.arange(3, chunks=2)[:, None]
    >>> KernelRuleClassifier(bandwidth=1).fit(X, X[:, 0] > 0).predict_proba([[0.5]]).round(6)
    array([[0.468311, 0.531689]])
    """

    _local = rules.KernelRuleClassifier

    def predict_proba(self, X: Any) -> Any:
        """As the local estimator's. A Dask collection gets a Dask array."""
        return self._answer("predict_proba", X)

    def _take_chunks(self, chunks: Chunks) -> Shards:
        self.classes_ = classes = chunks.classes
        totals = chunks.totals().sum(axis=0)
        factors = class_weights(self.class_weight, classes, np.arange(len(classes)), totals)
        self._check_kernel()
        unit = power_of_two(chunks.heaviest)
        largest = chunks.largest_weights() / unit
        heaviest = power_of_two(factors.max())
        heaviest *= power_of_two((largest * (factors / heaviest)).max())
        factors, self._vote_unit = factors / heaviest, unit * heaviest
        return chunks.shards(largest * factors, _labelled_shard, classes, unit, factors)


@public_in("kernelrules.distributed")
class KernelRuleRegressor(_ClusterRule, rules.KernelRuleRegressor):
    """`kernelrules.KernelRuleRegressor` for training rows in a Dask array or data frame.

    The parameters and attributes are the local rule's. The rows stay on the workers, so the rule
    predicts only while the cluster runs, and has no pickle, `vote_weights` or `diagnose`, and
    no `predict_interval`, `predict_gradient` or ``return_std``.

    Examples
    --------
    >>> import dask.array as da
    >>> from kernelrules.distributed import KernelRuleRegressor
    >>> X = da.arange(4, chunks=2)[:, None]
    >>> KernelRuleRegressor(bandwidth=1).fit(X, 2 * X[:, 0]).predict([[3]]).round(2)
    array([5.42])
    """

    _local = rules.KernelRuleRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """As the local estimator's. Without ``return_std``, a Dask collection gets a Dask array."""
        return (
            rules.KernelRuleRegressor.predict(self, X, True) if return_std else super().predict(X)
        )

    def _take_chunks(self, chunks: Chunks) -> Shards:
        self._check_degree()
        self._check_kernel()
        weighted = [facts.targets is not None for facts in chunks.facts]
        targets = np.array([facts.targets for facts in chunks.facts if facts.targets is not None])
        means, lows, highs = targets.swapaxes(0, 1)
        mean = np.average(means, axis=0, weights=chunks.totals()[weighted, 0])
        self._hold_targets(chunks.target_ndim, mean, lows.min(axis=0), highs.max(axis=0))
        unit = self._vote_unit = power_of_two(chunks.heaviest)
        largest = chunks.largest_weights() / unit
        return chunks.shards(largest, _target_shard, unit, self._centre, self._unit)
