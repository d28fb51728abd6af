"""Training data, checked where it lies and joined into one chunk for each worker."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import futures_of, get_worker, wait
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_array, column_or_1d

from .._data.sparsity import stack_rows
from .._data.typing import Floats, Matrix
from .._data.validation import check_rows, check_sample_weight, complete, encode_classes
from .._parallel.shards import LocalShards, Shards
from .._parallel.threads import thread_count
from ..rules._votes import class_totals
from ._arrays import current_client, line_up, read_once, row_chunks, with_sizes
from ._shards import ClusterShards, waiting


class Chunk(NamedTuple):
    """Valid rows. ``y`` is labels, or a matrix of targets."""

    X: Matrix
    y: NDArray[Any]
    weights: Floats
    #: Each row's number in the whole array.
    positions: NDArray[np.int64]


class Facts(NamedTuple):
    """What the client learns of a chunk. Regression has the one class 0."""

    classes: NDArray[Any]
    #: Each class's largest weight.
    heaviest: Floats
    #: Each class's total weight, in units of the chunk's largest.
    totals: Floats
    #: The mean, lowest and highest targets of the rows with any weight, or None.
    targets: tuple[Floats, Floats, Floats] | None


class Place(NamedTuple):
    """What a shard may use of the process that holds it."""

    n_threads: int
    memory: float


class Chunks:
    """An estimator's training data. Making it checks the data, and records the features."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        if y is None:
            raise ValueError(f"{type(estimator).__name__} requires y, but y is None.")
        names = list(getattr(X, "columns", []))
        X, y, sample_weight = read_once(X, y, sample_weight)
        X = with_sizes(row_chunks(X))
        if not X.size:
            raise ValueError(f"X has {X.shape[0]} samples and {X.shape[1]} features: it is empty.")
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        arrays = [X, line_up(y, X, "y")]
        weight = 1 if sample_weight is None else sample_weight
        if not isinstance(weight, Real):
            arrays.append(line_up(weight, X, "sample_weight"))
            weight = None
        self.target_ndim: int = arrays[1].ndim
        self._n_jobs, classify = estimator.n_jobs, is_classifier(estimator)
        self._chunks = _group_by_worker(arrays).map(_join, weight, classify)
        self.facts: list[Facts] = self._chunks.collect(_facts, classify)
        self.heaviest = float(max(facts.heaviest.max() for facts in self.facts))
        check_sample_weight([self.heaviest], 1)
        # Twice over, since labels that are all different would be taken for a regression target.
        self.classes = encode_classes(np.concatenate(2 * [f.classes for f in self.facts]))[0]

    def totals(self) -> Floats:
        """The weight of each class in each chunk, in units of ``heaviest``."""
        return self._by_class(f.totals * (f.heaviest.max() / self.heaviest) for f in self.facts)

    def largest_weights(self) -> Floats:
        """The largest weight of each class in each chunk."""
        return self._by_class(facts.heaviest for facts in self.facts)

    def shards(self, weights: Floats, build: Callable[..., Any], *args: Any) -> Shards:
        """``build(chunk, place, *args)`` for each chunk whose row of ``weights`` is not all 0."""
        chunks, wanted = self._chunks, np.count_nonzero(weights, axis=1) > 0
        chunks = chunks.select(wanted) if isinstance(chunks, ClusterShards) else chunks
        return chunks.map(_build, self._n_jobs, build, args)

    def _by_class(self, rows: Iterable[Floats]) -> Floats:
        table = np.zeros((len(self.facts), len(self.classes)))
        for line, facts, values in zip(table, self.facts, rows, strict=True):
            line[np.searchsorted(self.classes, facts.classes)] = values
        return table


def _group_by_worker(arrays: list[da.Array]) -> Shards:
    """Each worker's list of (first row, last row + 1, blocks of the arrays), found by X's."""
    X = arrays[0]
    bounds = np.cumsum([0, *X.chunks[0]]).tolist()
    filled = np.flatnonzero(X.chunks[0])
    if (client := current_client()) is None:
        blocks = dask.compute(*(list(array.to_delayed().ravel()) for array in arrays))
        return LocalShards([[[*bounds[i : i + 2], *(b[i] for b in blocks)] for i in filled]])
    blocks = [{f.key[1]: f for f in futures_of(array)} for array in client.persist(arrays)]
    with waiting():
        wait(list(blocks[0].values()))
    holders = client.who_has(list(blocks[0].values()))
    groups: dict[str, list[Any]] = {}
    for i in filled:
        # A block has no holder if it failed, or while it is made again after the loss of a worker.
        workers = holders.get(blocks[0][i].key) or list(groups) or list(client.nthreads())
        worker = min(workers, key=lambda worker: len(groups.get(worker, ())))
        groups.setdefault(worker, []).append([*bounds[i : i + 2], *(b[i] for b in blocks)])
    return ClusterShards(client, list(groups.values()), list(groups))


def _join(blocks: list[Any], weight: float | None, classify: bool) -> Chunk:
    checked = [_check(classify, weight, *block) for block in blocks]
    return checked[0] if len(checked) == 1 else Chunk(*map(stack_rows, zip(*checked, strict=True)))


def _check(
    classify: bool, weight: float | None, start: int, end: int, X: Any, y: Any, weights: Any = None
) -> Chunk:
    weights = complete(weights, "sample_weight") if weight is None else np.full(end - start, weight)
    X, y = check_rows(X), complete(y, "y")
    if not X.shape[0] == len(y) == len(weights) == end - start:
        raise ValueError(
            f"A chunk that should have {end - start} rows has {X.shape[0]} in X, {len(y)} in y "
            f"and {len(weights)} in sample_weight. Persist arrays that change between computations."
        )
    if classify:
        y = check_array(column_or_1d(y), ensure_2d=False, dtype=None, input_name="y")
    else:
        y = check_rows(y.reshape(len(y), -1), name="y")
    # Only the whole array needs a positive weight.
    weights = check_sample_weight(weights, len(y)) if np.any(weights) else np.zeros(len(y))
    return Chunk(X, y, weights, np.arange(start, end))


def _facts(chunk: Chunk, classify: bool) -> Facts:
    y, weights = chunk.y, chunk.weights
    classes, labels = encode_classes(y if classify else np.zeros(len(y), np.intp))
    heaviest = np.zeros(len(classes))
    np.maximum.at(heaviest, labels, weights)
    shares, targets = weights / (heaviest.max() or 1), None
    if not classify and weights.any():
        voting = y[weights > 0]
        targets = np.average(y, axis=0, weights=shares), voting.min(axis=0), voting.max(axis=0)
    return Facts(classes, heaviest, class_totals(labels, shares, len(classes)), targets)


def _build(chunk: Chunk, n_jobs: int | None, build: Callable[..., Any], args: Any) -> Any:
    try:
        worker = get_worker()
    except ValueError:
        place = Place(thread_count(n_jobs), np.inf)
    else:
        # Dask sets OMP_NUM_THREADS to 1 on its workers, so "all cores" is the worker's threads.
        asked = n_jobs or -1
        n_threads = asked if asked > 0 else max(1, worker.state.nthreads + 1 + asked)
        place = Place(thread_count(n_threads), worker.memory_manager.memory_limit or np.inf)
    return build(chunk, place, *args)
