"""Dask collections as arrays whose chunks are whole rows, and line up with each other."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from .._validation import complete, refuse_disguised


def is_frame(values: Any) -> bool:
    """Whether it is a Dask data frame or series."""
    return hasattr(values, "to_dask_array")


def in_one_order(*parts: Any) -> list[Any]:
    """The parts, with the Dask data frames and series among them computed together.

    Apart, each would repeat a shuffle or a merge that they come from, and might get its rows in
    another order.
    """
    frames = [part for part in parts if is_frame(part)]
    computed = iter(dask.persist(*frames) if len(frames) > 1 else frames)
    return [next(computed) if is_frame(part) else part for part in parts]


def row_chunks(X: Any) -> da.Array:
    """A Dask array or data frame as an array that is split only between rows."""
    if is_frame(X):
        refuse_disguised(X, "X")
        X = X.astype(np.float64).to_dask_array()
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError(
            "X must be a Dask array or data frame of shape (n_rows, n_features), got "
            f"{type(X).__name__} of shape {getattr(X, 'shape', None)}."
        )
    X = with_sizes(X) if np.isnan(X.shape[1]) else X
    return X if X.numblocks[1] == 1 else with_sizes(X).rechunk({1: -1}, method="tasks")


def with_sizes(array: da.Array) -> da.Array:
    """The array with known chunk sizes, which a filter or a data frame does not give."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def as_array(values: Any, name: str) -> Any:
    """Labels, targets or weights as a Dask array, or as a NumPy array if they are in memory."""
    if not is_frame(values):
        return values if isinstance(values, da.Array) else np.asarray(complete(values, name))
    values = values.map_partitions(complete, name, meta=values)
    if values.ndim == 1 and not isinstance(values.dtype, np.dtype):
        # Dask would turn pandas' own types into objects, even if they are numbers.
        values = values.cat.as_known() if values.dtype == "category" else values
        kind = getattr(values.dtype, "categories", values).dtype.kind
        values = values.astype({"b": bool, "i": int, "u": int, "f": float}.get(kind, object))
    return values.to_dask_array()


def line_up(values: Any, X: da.Array, name: str) -> da.Array:
    """Something with an entry for each row of X, in chunks like X's."""
    values = as_array(values, name)
    values = with_sizes(values) if isinstance(values, da.Array) else values
    if values.ndim not in (1, 2) or len(values) != len(X):
        raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows.")
    chunks = (X.chunks[0], *values.shape[1:])
    if isinstance(values, da.Array):
        return values.rechunk(chunks, method="tasks")
    return da.from_array(values, chunks, name=False)
