"""What y is: classes or a quantity, even or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from .._data import cells
from .._data.containers import is_time, value_type
from .._data.validation import check_class_count, check_rows, complete, encode_classes
from ._columns import is_heavy_tailed

_FEW_VALUES, _ROWS_PER_CLASS = 20, 5
#: Classes are uneven if one has over this many times the rows of another.
_UNEVEN_CLASSES = 2


@dataclass(frozen=True)
class Target:
    #: What y is, in words.
    words: str
    #: The rows of each class, or None for a quantity.
    counts: dict[Any, int] | None = None
    heavy_tailed: bool = False

    @property
    def is_uneven(self) -> bool:
        counts = list((self.counts or {0: 1}).values())
        return max(counts) > _UNEVEN_CLASSES * min(counts)


def read_target(given: Any, task: str) -> Target:
    if given is None:
        raise ValueError("advise needs y, but it is None. Without a target, see KernelDensity.")
    y = column_or_1d(given, warn=True)
    if y.dtype.kind in "Mm" or is_time(value_type(given)):
        raise ValueError(f"y holds dates or durations ({y.dtype}). Convert them to numbers.")
    _refuse_gaps(given)
    boxed = y.dtype.kind == "O" and not any(isinstance(value, str) for value in y)
    if task == "regression" or boxed or y.dtype.kind == "f":
        y = check_rows(y[:, None], name="y")[:, 0]
    declared = str(value_type(given)).lower().startswith(("categor", "enum", "dictionary"))
    guess = task == "auto" and y.dtype.kind in "iuf"
    if task == "regression" or (guess and (y % 1).any()):
        return Target("y is a quantity to predict", None, is_heavy_tailed(y))
    if guess and not declared and not _are_codes(y):
        words = f"y has {len(np.unique(y)):,} different numbers, so it is taken for a quantity"
        return Target(words, None, is_heavy_tailed(y.astype(float)))
    classes, labels = encode_classes(y)
    if len(classes) < 2:
        raise ValueError(f"y holds only the value {y.tolist()[0]!r}, so there is nothing to learn.")
    caveat = ""
    if boxed:
        caveat = " (as Python objects, which fit refuses: pass y.astype(int))"
    elif y.dtype.kind in "OU" and np.isfinite(cells.numbers(classes)).sum() > _FEW_VALUES:
        caveat = " (numbers stored as text: for a quantity, convert them first)"
    check_class_count(len(classes))
    counts = dict(zip(classes.tolist(), np.bincount(labels).tolist(), strict=True))
    return Target(f"y has {len(classes):,} classes{caveat}", counts)


def _refuse_gaps(y: Any) -> None:
    column = cells.columns_of(y)[0]
    if n_missing := sum(map(cells.is_missing, column)):
        raise ValueError(
            f"Input y contains NaN or another missing value, in {n_missing:,} of {len(column):,} "
            "rows. A pipeline cannot drop rows, so drop those from X and y first."
        )
    complete(y, "y")


def _are_codes(y: NDArray[Any]) -> bool:
    """Whether whole numbers name classes. A quantity has many values, with gaps and rare ones."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= _FEW_VALUES or counts.min() >= _ROWS_PER_CLASS:
        return True
    return bool(counts.mean() >= _ROWS_PER_CLASS and (np.diff(values) == 1).all())
