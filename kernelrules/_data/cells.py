"""Read a raw table's cells as text, numbers, times or places.

An advised pipeline calls the ``as_`` functions through `FunctionTransformer`, so pickles hold
their paths and their arguments' names: those must not move.
"""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .containers import column_names
from .typing import Floats

#: What exports and people write for a number or a date that they lack.
BLANKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown"}
#: Each cycle's length in days.
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}
_ORNAMENTS = re.compile(r"^\s*([-+]?)\s*[$€£¥]?\s*|\s*[%$€£¥]?\s*$")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*([ap]m)?", re.IGNORECASE)
#: By the decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d?\d?([{group}\s']\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)


def columns_of(X: Any) -> list[NDArray[Any]]:
    """Each column in its own type, by position, since names may repeat."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return [np.asarray(column) for _, column in X.items()]
    if column_names(X) is not None:  # The columns of polars' frames and of Arrow's tables.
        return [
            np.asarray(c) for c in (X.get_columns() if hasattr(X, "get_columns") else X.columns)
        ]
    cells = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    return list(cells.reshape(len(cells), -1).T)


def is_missing(cell: Any) -> bool:
    """None, pandas' NA, or any NaN or NaT."""
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(cell, np.ndarray) and bool(cell != cell)


def _each(read: Callable[[Any], Any], column: NDArray[Any], dtype: type) -> NDArray[Any]:
    """``read`` of every cell. Text repeats, and is dear to parse, so each string is read once."""
    known = {cell: read(cell) for cell in {cell for cell in column if isinstance(cell, str)}}
    values = (known[cell] if isinstance(cell, str) else read(cell) for cell in column)
    return np.fromiter(values, dtype, len(column))


def text(column: NDArray[Any]) -> NDArray[Any]:
    """Strings, with "" for a gap. 1 and 1.0 agree, since a gap turns integers into floats."""

    def read(cell: Any) -> str:
        if is_missing(cell):
            return ""
        return str(int(cell) if isinstance(cell, float | np.floating) and cell % 1 == 0 else cell)

    return _each(read, column, object)


def tidy(strings: NDArray[Any]) -> NDArray[Any]:
    """Without the differences in case and spacing that come from typing."""
    return _each(lambda cell: " ".join(cell.casefold().split()), strings, object)


def _number(cell: str, decimal: str) -> float:
    """Accountants put a negative number in brackets."""
    cell = re.sub(r"^\((.*)\)$", r"-\1", cell.replace("\N{MINUS SIGN}", "-"))
    if _NUMBERS[decimal].fullmatch(bare := _ORNAMENTS.sub(r"\1", cell)):
        return float(re.sub(rf"[^-+\deE{decimal}]", "", bare).replace(",", "."))
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups()[:3])
        hours = hours % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else hours
        return (hours + minutes / 60 + seconds / 3600) / 24
    return np.nan


def numbers(column: NDArray[Any], decimal: str = ".", unit: str = "") -> Floats:
    """NaN for what is no number. Durations and times of day are in days."""
    if column.dtype.kind in "biuf":
        return column.astype(float)

    def read(cell: Any) -> float:
        if isinstance(cell, str):
            return _number(cell.strip().removesuffix(unit).strip(), decimal)
        if isinstance(cell, time):
            return (datetime.combine(_EPOCH, cell, None) - _EPOCH) / _DAY
        if isinstance(cell, timedelta | np.timedelta64):
            return float(cell / (_DAY if isinstance(cell, timedelta) else np.timedelta64(1, "D")))
        with suppress(TypeError, ValueError):
            return float(cell)
        return np.nan

    return _each(read, column, float)


def days(column: NDArray[Any], layout: str | None = None) -> Floats:
    """Days since 1970, or NaN. Text has the `strptime` ``layout``, or else that of ISO 8601."""
    if column.dtype.kind == "M":
        return np.asarray((column - np.datetime64(0, "D")) / np.timedelta64(1, "D"))

    def read(cell: Any) -> float:
        if isinstance(cell, str):
            try:
                if layout is None:  # Before Python 3.11, "Z" and most fractions are refused.
                    cell = datetime.fromisoformat(re.sub(r"(\.\d+)?Z?$", "", cell.strip()))
                else:
                    cell = datetime.strptime(cell.strip(), layout)
            except ValueError:
                return np.nan
        cell = cell.astype("M8[us]").item() if isinstance(cell, np.datetime64) else cell
        cell = getattr(cell, "start_time", cell)  # of a pandas period
        if is_missing(cell) or not isinstance(cell, date):
            return np.nan
        clock = cell.time() if isinstance(cell, datetime) else time()
        return (datetime.combine(cell, clock) - _EPOCH) / _DAY

    return _each(read, column, float)


def _noting_losses(column: NDArray[Any], values: Floats) -> Floats:
    """A stray cell is a gap. If most are, the column has changed its unit or its layout."""
    unread = text(column[np.isnan(values)])
    lost = [cell for cell in unread if cell.strip().lower() not in BLANKS]
    if len(lost) > len(column) - len(unread):
        warnings.warn(
            f"{len(lost):,} of a column's {len(column):,} cells, such as {lost[0]!r}, cannot be "
            "read and are taken for gaps. Write them as in the table that advise was given.",
            stacklevel=2,
        )
    return values


def as_cells(X: Any) -> NDArray[Any]:
    """An array of objects, without the names that scikit-learn would refuse."""
    return np.column_stack([np.fromiter(column, object, len(column)) for column in columns_of(X)])


def as_text(X: Any) -> NDArray[Any]:
    return np.column_stack([text(column) for column in columns_of(X)])


def as_tidy_text(X: Any) -> NDArray[Any]:
    return np.column_stack([tidy(text(column)) for column in columns_of(X)])


def as_documents(X: Any) -> NDArray[Any]:
    return text(columns_of(X)[0])


def as_numbers(X: Any, decimal: str = ".", unit: str = "") -> Floats:
    read = [_noting_losses(column, numbers(column, decimal, unit)) for column in columns_of(X)]
    return np.column_stack(read)


def on_circles(elapsed: Any, cycles: Sequence[str]) -> list[Any]:
    """The days, and a point on a circle for each of the ``cycles``."""
    angles = [2 * np.pi * (elapsed / CYCLES[cycle] % 1) for cycle in cycles]
    return [elapsed, *(f(angle) for angle in angles for f in (np.cos, np.sin))]


def on_sphere(latitude: Any, longitude: Any) -> list[Any]:
    ring = np.cos(latitude)
    return [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]


def as_times(X: Any, layout: str | None, cycles: Sequence[str]) -> Floats:
    column = columns_of(X)[0]
    return np.column_stack(on_circles(_noting_losses(column, days(column, layout)), cycles))


def as_radians(X: Any, degrees: bool) -> Floats:
    return np.radians(as_numbers(X)) if degrees else as_numbers(X)


def as_points(X: Any, degrees: bool, radius: float) -> Floats:
    """Latitudes and longitudes as points on a sphere."""
    return radius * np.column_stack(on_sphere(*as_radians(X, degrees).T))
