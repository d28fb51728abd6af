"""Dask collections as arrays whose chunks are whole rows, and line up with each other."""

import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, get_client
from numpy.typing import NDArray

from .._data.memory_guard import check_fits_in_memory
from .._data.validation import complete, refuse_disguised


def current_client() -> Client | None:
    """The cluster's client, if there is one."""
    try:
        return get_client()
    except ValueError:
        return None


def _persist(collections: list[Any]) -> list[Any]:
    """On the cluster if there is one, whichever scheduler Dask is set to prefer."""
    client = current_client()
    return list(
        client.persist(collections) if client and collections else dask.persist(*collections)
    )


def is_frame(values: Any) -> bool:
    """Whether it is a Dask data frame or series."""
    return hasattr(values, "to_dask_array")


def check_table(X: Any) -> None:
    """Refuse a collection that is no table of numbers, without computing it."""
    if not (is_frame(X) or isinstance(X, da.Array)) or X.ndim != 2:
        raise ValueError(
            "X must be a Dask array or data frame of shape (n_rows, n_features), got "
            f"{type(X).__name__} of shape {getattr(X, 'shape', None)}."
        )
    refuse_disguised(X, "X")


def read_once(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """The three, with each Dask collection among them computed, kept, and made a Dask array.

    Apart, they would each read the source that they share, and again to count their rows. They
    might also get the rows of a shuffle or a merge in different orders. Without a cluster they
    come into this process, whose memory is then guarded.
    """
    check_table(X)
    watch = None if current_client() else _Tally()
    if watch and isinstance(X, da.Array) and isinstance(da.utils.meta_from_array(X), np.ndarray):
        if np.isnan(X.size):
            X = X.map_blocks(watch, meta=da.utils.meta_from_array(X))
        else:
            _check_local_size(X.size, 0)
    parts = [X, y, sample_weight]
    arrays = iter(_persist([part for part in parts if isinstance(part, da.Array)]))
    X, y, sample_weight = (next(arrays) if isinstance(part, da.Array) else part for part in parts)
    return frames_as_arrays(X, y, sample_weight, watch)


def _check_local_size(n_values: int, held: int) -> None:
    # The chunks, and the shard that joins them.
    check_fits_in_memory("Without a cluster, X", 16 * n_values, "Start a Dask Client.", held=held)


class _Tally:
    """Passes on the chunks of an X of unknown size, until they are too many for this process."""

    def __init__(self) -> None:
        self._sizes: list[tuple[int, int]] = []
        self._name = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._name

    def __call__(self, chunk: NDArray[Any]) -> NDArray[Any]:
        self._sizes.append((chunk.size, chunk.nbytes))
        _check_local_size(*map(sum, zip(*self._sizes.copy(), strict=True)))
        return chunk


def frames_as_arrays(
    X: Any, y: Any, sample_weight: Any, watch: Callable[..., Any] | None = None
) -> list[Any]:
    """The three, with the data frames and series computed together, and kept as Dask arrays.

    ``dask.persist`` cannot do this: it loses partitions where Dask joins small files. So they
    are stacked into one series, each of whose entries is a whole partition.
    """
    parts = {"X": X, "y": y, "sample_weight": sample_weight}
    frames = {name: part for name, part in parts.items() if is_frame(part)}
    if not frames:
        return list(parts.values())
    from dask.dataframe import concat

    options = {"meta": (None, object), "clear_divisions": True, "enforce_metadata": False}
    stack = concat([f.map_partitions(_box, name, watch, **options) for name, f in frames.items()])
    boxes = _persist(stack.to_delayed())
    chunks: dict[str, list[da.Array]] = {name: [] for name in frames}
    labels = dask.compute(*map(dask.delayed(_label), boxes), scheduler=current_client())
    for box, (name, shape, dtype) in zip(boxes, labels, strict=True):
        chunks[name].append(da.from_delayed(dask.delayed(_content)(box), shape, dtype))
    for name, found in chunks.items():
        # The type of an empty partition may be anything.
        parts[name] = da.concatenate([chunk for chunk in found if len(chunk)] or found[:1])
    return list(parts.values())


def _box(partition: Any, name: str, watch: Callable[..., Any] | None) -> Any:
    from pandas import Series

    if name == "X":
        values = partition.astype(np.float64).to_numpy()
        values = watch(values) if watch else values
    else:
        # NumPy would turn pandas' own types into objects, even if they are numbers.
        plain = getattr(getattr(complete(partition, name), "dtype", None), "numpy_dtype", None)
        values = partition.to_numpy(plain if plain is not None and plain.kind in "biuf" else None)
    return Series([(name, values)], dtype=object)


def _label(box: Any) -> tuple[str, tuple[int, ...], Any]:
    name, values = box.iloc[0]
    return name, values.shape, values.dtype


def _content(box: Any) -> Any:
    return box.iloc[0][1]


def row_chunks(X: Any) -> da.Array:
    """A Dask array or data frame as an array that is split only between rows."""
    check_table(X)
    X = X.astype(np.float64).to_dask_array() if is_frame(X) else X
    X = with_sizes(X) if np.isnan(X.shape[1]) else X
    return X if X.numblocks[1] == 1 else with_sizes(X).rechunk({1: -1}, method="tasks")


def with_sizes(array: da.Array) -> da.Array:
    """The array with known chunk sizes, which a filter or a data frame does not give."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def as_array(values: Any, name: str) -> Any:
    """Labels, targets or weights as a NumPy array, unless they are a Dask array."""
    return values if isinstance(values, da.Array) else np.asarray(complete(values, name))


def line_up(values: Any, X: da.Array, name: str) -> da.Array:
    """Something with an entry for each row of X, in chunks like X's."""
    values = with_sizes(as_array(values, name))
    if values.ndim not in (1, 2) or len(values) != len(X):
        raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows.")
    chunks = (X.chunks[0], *values.shape[1:])
    if isinstance(values, da.Array):
        return values.rechunk(chunks, method="tasks")
    return da.from_array(values, chunks, name=False)
