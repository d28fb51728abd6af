"""What the tables and arrays of pandas, polars, Arrow and pydata/sparse hold.

None of these libraries is imported. Whoever passes one of their objects has imported it.
"""

import sys
from typing import Any

import numpy as np


def _is_from(library: str, class_name: str, thing: Any) -> bool:
    return isinstance(thing, getattr(sys.modules.get(library), class_name, ()))


def is_pandas_frame(X: Any) -> bool:
    return _is_from("pandas", "DataFrame", X)


def is_sparse_frame(X: Any) -> bool:
    """Whether a pandas frame may stand for a sparse matrix, to judge by its first column."""
    return bool(len(X.columns)) and _is_from("pandas", "SparseDtype", X.dtypes.values[0])


def column_names(X: Any) -> list[Any] | None:
    """The names of a table's columns, or None for anything else."""
    if is_pandas_frame(X):
        return list(X.columns.tolist())
    # Arrow's ``columns`` are the values.
    names = X.column_names if _is_arrow_table(X) else getattr(X, "columns", None)
    return None if names is None else list(names)


def _is_arrow_table(X: Any) -> bool:
    return _is_from("pyarrow", "Table", X) or _is_from("pyarrow", "RecordBatch", X)


def column_types(X: Any) -> list[tuple[Any, Any]] | None:
    """The name and type of each of a table's columns, or None for anything else."""
    if _is_arrow_table(X):
        return [(field.name, field.type) for field in X.schema]
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        columns = enumerate(zip(X.columns, X.dtypes, strict=True))
        return [(name, _column_type(X, place, dtype)) for place, (name, dtype) in columns]
    return None


def _column_type(X: Any, place: int, dtype: Any) -> Any:
    """For pandas' objects, its word for what they are. It keeps a plain date as an object."""
    if isinstance(dtype, np.dtype) and dtype.kind == "O" and is_pandas_frame(X):
        return sys.modules["pandas"].api.types.infer_dtype(X.iloc[:, place])
    return dtype


def value_type(values: Any) -> Any:
    """The type of the entries of an array or a series, or None."""
    return values.type if _is_arrow_array(values) else getattr(values, "dtype", None)


def _is_arrow_array(values: Any) -> bool:
    return _is_from("pyarrow", "Array", values) or _is_from("pyarrow", "ChunkedArray", values)


def is_time(dtype: Any) -> bool:
    """Whether it is a type of dates, times or durations, or of categories that are."""
    if isinstance(dtype, str):
        return dtype.startswith(("date", "time", "period"))
    if _is_from("pyarrow", "DictionaryType", dtype):
        return is_time(dtype.value_type)
    if _is_from("pyarrow", "DataType", dtype):
        return bool(sys.modules["pyarrow"].types.is_temporal(dtype))
    if _is_from("polars", "DataType", dtype):
        return bool(dtype.is_temporal())
    if _is_from("pandas", "CategoricalDtype", dtype):
        return is_time(value_type(dtype.categories))
    return getattr(dtype, "kind", None) in ("M", "m")


def has_missing(values: Any) -> bool:
    """Whether labels, targets or weights lack an entry, in a way that conversion could hide."""
    if isinstance(values, np.ndarray):
        return is_time(values.dtype) and bool(np.isnat(values).any())
    if hasattr(values, "isna"):
        return bool(np.asarray(values.isna()).any())
    if _is_from("polars", "Series", values):
        return bool(values.null_count())
    if _is_arrow_array(values):
        return bool(values.null_count)
    # Among strings, NumPy would turn a NaN into the label "nan".
    return isinstance(values, list | tuple) and any(
        isinstance(value, float | np.datetime64 | np.timedelta64) and value != value
        for value in values
    )


def in_scipy_form(X: Any, name: str) -> Any:
    """An array of pydata/sparse as SciPy's CSR. Anything else is left as it is."""
    if not _is_from("sparse", "SparseArray", X):
        return X
    if X.ndim != 2 or X.fill_value != 0:
        raise ValueError(
            f"A sparse {name} must have 2 dimensions and a fill value of 0, but has {X.ndim} and "
            f"{X.fill_value}."
        )
    return X.asformat("coo").tocsr()


def by_rows(X: Any) -> Any:
    """``X`` in a form whose items are its rows. A table's own items are its columns."""
    return np.asarray(X) if hasattr(X, "ndim") or hasattr(X, "__array__") else X
