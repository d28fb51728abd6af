"""The votes of the rows that a query leaves out, for a sum that has taken them in."""

import numpy as np
from numpy.typing import NDArray

from .._data.typing import Floats
from .._engine.series.transform import Columns


def own_sums(
    rows: Floats,
    queries: Floats,
    columns: Columns,
    row_keys: NDArray[np.int32],
    query_keys: NDArray[np.int32],
) -> tuple[Floats, Floats]:
    """Each query's sums over the rows with its key, at K = 1, and a bound on their rounding.

    The bound is infinite unless those rows are the query's copies.
    """
    keys, first, key_of_query = np.unique(query_keys, return_index=True, return_inverse=True)
    matched = np.flatnonzero(np.isin(row_keys, keys))
    key_of_row = np.searchsorted(keys, row_keys[matched])
    groups = np.zeros_like(matched) if columns.groups is None else columns.groups[matched]
    sums = np.zeros((len(keys), columns.n_groups, columns.values.shape[1]))
    np.add.at(sums, (key_of_row, groups), columns.values[matched])
    counts = np.bincount(key_of_row, minlength=len(keys))
    bounds = (counts + 1) * np.finfo(float).eps * sums[..., 0].sum(axis=1)
    bounds[key_of_row[(rows[matched] != queries[first[key_of_row]]).any(axis=1)]] = np.inf
    bounds[key_of_query[(queries != queries[first[key_of_query]]).any(axis=1)]] = np.inf
    bounds[counts == 0] = 0
    return sums.reshape(len(keys), -1)[key_of_query], bounds[key_of_query]
