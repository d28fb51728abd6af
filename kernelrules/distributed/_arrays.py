"""Dask collections as arrays whose chunks are whole rows, and line up with each other."""

from typing import Any

import dask.array as da
import numpy as np


def row_chunks(X: Any) -> da.Array:
    """A Dask array or data frame as an array that is split only between rows."""
    if hasattr(X, "to_dask_array"):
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


def line_up(values: Any, X: da.Array, name: str) -> da.Array:
    """Something with an entry for each row of X, in chunks like X's."""
    if hasattr(values, "to_dask_array"):
        if values.ndim == 1 and not isinstance(values.dtype, np.dtype):
            # Dask would turn pandas' own types into objects, even if they are numbers.
            kind = getattr(values.dtype, "categories", values).dtype.kind
            values = values.astype({"b": bool, "i": int, "u": int, "f": float}.get(kind, object))
        values = values.to_dask_array()
    values = with_sizes(values) if isinstance(values, da.Array) else np.asarray(values)
    if values.ndim not in (1, 2) or len(values) != len(X):
        raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows.")
    chunks = (X.chunks[0], *values.shape[1:])
    if isinstance(values, da.Array):
        return values.rechunk(chunks, method="tasks")
    return da.from_array(values, chunks, name=False)
