"""Turn what users pass into clean arrays, or say what is wrong with it."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .containers import (
    by_rows,
    column_names,
    column_types,
    has_missing,
    in_scipy_form,
    is_pandas_frame,
    is_sparse_frame,
    is_time,
    value_type,
)
from .size import largest_size
from .typing import Floats, Indices, Matrix

#: Squares of values up to this size, and their sums, fit in a float64.
LARGEST_VALUE = 1e150
#: Large sets have 1,000 classes (ImageNet) to about 4,000 (Chinese characters). At the limit an SVM
#: has 50 million pairs to solve, and 80 kB of coefficients for each row.
MOST_CLASSES = 10_000

#: Up to these sizes, a list or a frame is simply converted, and again if that shows a doubt.
_FEW_ROWS, _FEW_VALUES = 256, 1 << 18
_ROW_FORMAT: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def all_or_nothing(fit: _Fit) -> _Fit:
    """Leave an estimator as it was when its ``fit`` fails or is interrupted."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_Fit, guarded)


def check_rows(X: Any, *, name: str = "X") -> Matrix:
    """``X`` as finite float64 rows: a C-ordered array, or CSR in canonical form."""
    if (rows := _plain_rows(X)) is None:
        refuse_disguised(X, name)
        X = in_scipy_form(X, name)
        rows = check_array(X, input_name=name, ensure_all_finite=False, **_ROW_FORMAT)
    return _tidy(rows, name)


def check_objects(X: Any, *, name: str = "X") -> Any:
    """`check_rows` for a table of numbers. Anything else becomes a 1-d array of objects."""
    X = in_scipy_form(X, name)
    if sparse.issparse(X):
        return check_rows(X, name=name)
    try:
        rows = by_rows(X)
    except TypeError:  # Arrow makes no array of both numbers and dates.
        refuse_disguised(X, name)
        raise
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf":
        return check_rows(X, name=name)
    if isinstance(X, str | bytes) or not hasattr(X, "__len__") or not len(X):
        raise ValueError(f"{name} must be a sequence of one or more rows, got {X!r}.")
    items = list(rows)
    if all(_is_vector(item) and len(item) == len(items[0]) for item in items):
        return check_rows(X, name=name)
    return np.fromiter(items, dtype=object, count=len(items))


def as_objects(X: Any, name: str) -> Any:
    """A 1-d array of objects, even where they happen to be vectors of one length."""
    rows = check_objects(X, name=name)
    return rows if rows.ndim == 1 else np.fromiter(by_rows(X), dtype=object, count=rows.shape[0])


def _is_vector(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and all(isinstance(x, Real) for x in item)


def validate_rows(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """`check_rows`, which also records (``reset``) or checks an estimator's features."""
    if (rows := _plain_rows(X)) is None:
        refuse_disguised(X, "X")
        X = in_scipy_form(X, "X")
        rows = validate_data(estimator, X, reset=reset, ensure_all_finite=False, **_ROW_FORMAT)
    elif reset and not is_pandas_frame(X):
        estimator.n_features_in_ = rows.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    elif reset or not _has_features_of(estimator, X, rows.shape[1]):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return _tidy(rows, "X")


def _plain_rows(X: Any) -> Matrix | None:
    """X in float64, if it is plainly numbers. scikit-learn's checks cost more than a query does."""
    if type(X) in (sparse.csr_array, sparse.csr_matrix):
        return X if X.dtype == np.float64 and X.ndim == 2 and min(X.shape) else None
    if type(X) is list and len(X) <= _FEW_ROWS:
        with suppress(ValueError, TypeError):
            X = np.array(X)
    elif is_pandas_frame(X) and len(X) <= _FEW_ROWS and X.size <= _FEW_VALUES:
        X = X if is_sparse_frame(X) else X.to_numpy()
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    return np.asarray(X, np.float64, "C") if is_plain else None


def _has_features_of(estimator: Any, X: Any, n_features: int) -> bool:
    fitted = vars(estimator)
    names = fitted["feature_names_in_"].tolist() if "feature_names_in_" in fitted else None
    return fitted.get("n_features_in_") == n_features and names == column_names(X)


def validate_rows_and_target(estimator: Any, X: Any, y: Any, **target: Any) -> tuple[Matrix, Any]:
    """`validate_rows` for ``fit``. ``target`` takes ``multi_output`` and ``y_numeric``."""
    if _is_plain_target(X, y):
        return validate_rows(estimator, X, reset=target.get("reset", True)), np.ascontiguousarray(y)
    refuse_disguised(X, "X")
    X = in_scipy_form(X, "X")
    if target.get("y_numeric"):
        refuse_disguised(y, "y")
    # pandas' nullable booleans and integers would otherwise become floats.
    plain = getattr(getattr(complete(y, "y"), "dtype", None), "numpy_dtype", None)
    y = y.to_numpy(plain) if plain is not None and plain.kind in "biu" else y
    X, y = validate_data(estimator, X, y, ensure_all_finite=False, **_ROW_FORMAT, **target)
    return _tidy(X, "X"), y


def _is_plain_target(X: Any, y: Any) -> bool:
    """Whether y is an array of X's length that needs no check, which is much of a small fit."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.shape == getattr(X, "shape", ())[:1]):
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


def check_fitted(estimator: Any) -> None:
    """scikit-learn's check, which is only asked once a quicker one has failed."""
    if "kernel_" not in vars(estimator):
        check_is_fitted(estimator)


def complete(values: Any, name: str) -> Any:
    """Labels, targets or weights, unless some are masked or missing."""
    _refuse_masked(values, name)
    if has_missing(values):
        raise ValueError(
            f"Input {name} contains NaN or another missing value. Drop those rows first."
        )
    return values


def refuse_disguised(X: Any, name: str) -> None:
    """Refuse what a conversion to numbers would misread, or fail on without naming the cause.

    Dates would become counts of whatever unit they are stored in, and a missing one a huge number.
    """
    _refuse_masked(X, name)
    if (columns := column_types(X)) is not None:
        times = [(f"Column {key!r} of {name}", dtype) for key, dtype in columns if is_time(dtype)]
    else:
        times = [(f"Input {name}", dtype) for dtype in _dtypes(X) if is_time(dtype)]
    if times:
        place, dtype = times[0]
        raise ValueError(
            f"{place} holds dates or durations ({dtype}). Convert them to numbers, in a unit of "
            "your choice."
        )


def _refuse_masked(X: Any, name: str) -> None:
    if np.ma.is_masked(X):
        raise ValueError(f"Input {name} has masked values. Impute or drop them first.")


def _is_loose(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype == object and X.ndim > 0
    return isinstance(X, list | tuple)


def _dtypes(X: Any) -> list[Any]:
    """An array's dtype or, for lists and arrays of objects, those of the first row's entries."""
    if not (_is_loose(X) and len(X)):
        return [value_type(X)]
    first = X[0]
    return [getattr(item, "dtype", None) for item in (first if _is_loose(first) else [first])]


def check_same_names(name: str, labelled: Any, columns: Any) -> None:
    """Refuse a data frame or a series whose labels are not ``columns``: position decides."""
    labels = column_names(labelled) or getattr(labelled, "index", None)
    if columns is None or labels is None or callable(labels):
        return
    labels, columns = list(labels), list(columns)
    named = any(isinstance(label, str) for label in labels)
    if named and labels != columns and all(isinstance(column, str) for column in columns):
        raise ValueError(
            f"{name} is labelled {labels}, but the features are {columns}. Put them in that order."
        )


def _tidy(X: Matrix, name: str) -> Matrix:
    if is_sparse := sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif not X.flags.aligned:
        X = X.copy()
    largest = largest_size(X.data if is_sparse else X)
    if largest != largest:
        raise ValueError(f"Input {name} contains NaN. Impute or drop the missing values first.")
    if largest == np.inf:
        raise ValueError(f"Input {name} contains infinity. Clip or drop those values first.")
    if largest > LARGEST_VALUE:
        raise ValueError(
            f"Input {name} holds a value of size {largest:.3g}, above the limit of "
            f"{LARGEST_VALUE:g}. Rescale the features."
        )
    return X


def encode_classes(y: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, and each row's index into them."""
    # Counting beats sorting.
    if y.dtype.kind in "iu" and y.min(initial=0) == 0 and y.max(initial=0) <= len(y):
        is_used = np.bincount(numbers := y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_used).astype(y.dtype), (is_used.cumsum() - 1)[numbers]
    try:
        classes = np.unique(y)
        labels = np.searchsorted(classes, y)
    except TypeError as error:
        raise ValueError(
            "The labels in y cannot be sorted: they mix types, or some are missing."
        ) from error
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    return classes, labels.astype(np.intp, copy=False)


def check_class_count(n_classes: int) -> None:
    """Raise a ValueError if a model for each class, or each pair of them, is out of reach."""
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MOST_CLASSES:,}. If y is an ID or a "
            "quantity, pass the column of labels or use a regressor. Otherwise merge rare classes, "
            "or use KernelRuleClassifier."
        )


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """One finite, non-negative weight for each row, not all zero, in a new array."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    refuse_disguised(complete(sample_weight, "sample_weight"), "sample_weight")
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {weights.min():g}.")
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    return weights


def class_weights(
    class_weight: Mapping[Any, float] | str | None,
    classes: NDArray[Any],
    labels: Indices,
    sample_weight: Floats,
) -> Floats:
    """One factor for each class. ``"balanced"`` counts rows by their sample weight."""
    if class_weight is None:
        return np.ones(len(classes))
    totals = np.bincount(labels, sample_weight / sample_weight.max(), len(classes))
    present = totals > 0
    if isinstance(class_weight, str) and class_weight == "balanced":
        share = totals.sum() / present.sum()
        return np.divide(share, totals, out=np.ones(len(classes)), where=present)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict of weights, got {class_weight!r}."
        )
    names = classes.tolist()
    # A fold may lack a class, so a spare key is an error only when some class has no key.
    unknown = [key for key in class_weight if key not in names]
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes in y are {names}.")
    factors = np.array(
        [check_number(f"class_weight[{name!r}]", class_weight.get(name, 1), 0) for name in names]
    )
    if not factors[present].any():
        raise ValueError("class_weight is zero for every class: at least one must be non-zero.")
    return factors


def check_number(
    name: str,
    value: Any,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    above: bool = False,
    integer: bool = False,
) -> float:
    """A finite number from ``low`` to ``high``; ``above`` leaves ``low`` itself out."""
    kinds = (int, Integral) if integer else (float, int, Real)  # The abstract ones are slow.
    if isinstance(value, kinds) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (above and number == low):
            return number
    wanted = "an integer" if integer else "a finite number"
    limits = [f"{'above' if above else 'at least'} {low:g}"] if low > -np.inf else []
    limits += [f"at most {high:g}"] if high < np.inf else []
    raise ValueError(
        f"{name} must be {wanted} {' and '.join(limits)}".strip() + f", got {value!r}."
    )


def check_flag(name: str, value: Any) -> bool:
    """True or False, which 1 and 0 may stand for."""
    if not isinstance(value, bool | np.bool_ | Integral) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_option(name: str, value: Any, options: Collection[str]) -> str:
    """One of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")
    return value


def callers_level() -> int:
    """The ``stacklevel`` of the first frame outside this package."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "kernelrules":
        level, frame = level + 1, frame.f_back
    return level


def check_bandwidth(bandwidth: ArrayLike, n_features: int, name: str = "bandwidth") -> Floats:
    """A number, or one for each feature, as an array with one for each feature."""
    wanted = f"{name} must be a positive number, or one for each of the {n_features} features"
    try:
        if (widths := np.atleast_1d(bandwidth)).dtype.kind in "bUS":
            raise TypeError
        if widths.dtype != np.float64 or not (widths.size and np.isfinite(widths).all()):
            widths = check_array(widths, ensure_2d=False, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{wanted}, got {bandwidth!r}.") from error
    if np.ndim(bandwidth) and widths.shape != (n_features,):
        raise ValueError(f"{wanted}, got an array of shape {widths.shape}.")
    if widths.min() <= 0:
        raise ValueError(f"{wanted}, got {widths.min():g}.")
    if widths.min() < 1 / LARGEST_VALUE or widths.max() > LARGEST_VALUE:
        raise ValueError(f"{name} must lie between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}.")
    return np.full(n_features, widths)
