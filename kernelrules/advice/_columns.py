"""What each column of a raw table holds."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from numbers import Number, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data import cells
from .._data.containers import column_names, column_types
from .._data.typing import Floats
from .._data.validation import check_rows

Kind = Literal["number", "flag", "category", "text", "date", "useless"]

#: Text is numbers or dates if this share of it reads as such. The rest is then taken for gaps.
_READABLE = 0.95
#: A way to read text is first tried on so many cells.
_TRIAL_CELLS = 200
#: Values identify rows if this share of the cells have a value of their own.
_UNIQUE = 0.9
#: With fewer rows, that can be chance.
_FEWEST_FOR_ID = 20
#: Text of at least two words is free text if it has more values than this, or seldom repeats.
_MOST_PHRASES = 100
#: The standard deviation over that of the bulk is 1 for a normal distribution, and 2.4 and 7 for
#: lognormals with σ = 1 and 1.5. Beyond this, scaling leaves most rows in a clump ...
_HEAVY = 4
#: ... unless the cause is a second cluster, which leaves no value so many deviations out.
_FAR = 4
#: A normal distribution's standard deviation, in median absolute deviations.
_NORMAL_MAD = 1.4826
#: The last word in the name of whole numbers that are labels, and of those that may count rows.
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode"}
_ID_WORDS = _CODE_WORDS | {"index", "idx", "key", "row", "rowid", "no", "nr", "uid", "phone"}
_DAYS = ["%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"]
_DAYS += ["%Y/%m/%d", "%Y-%m", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_LAYOUTS = [None, *(day + clock for clock in _CLOCKS for day in _DAYS)]
#: Thai, kana and Chinese characters, which have no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
#: So many of them make a phrase.
_PHRASE_CHARACTERS = 5


class Notation(NamedTuple):
    """How numbers are written."""

    decimal: str = "."
    unit: str = ""


@dataclass(frozen=True)
class Column:
    place: int
    name: Any
    kind: Kind
    #: Floats with NaN for a gap, or for a category or text, strings with "".
    values: NDArray[Any] = field(repr=False)
    #: Why it is useless, or else what was doubtful in reading it.
    remark: str = ""
    #: The `Notation` of numbers that need converting, the layout of dates, "untidy" for categories
    #: with several spellings, or "unspaced" for such text.
    form: Any = None
    #: Whether its cells are numbers that a model takes as they are.
    is_numeric: bool = False

    @property
    def has_gaps(self) -> bool:
        return self.values.dtype.kind == "f" and bool(np.isnan(self.values).any())

    @property
    def is_skewed(self) -> bool:
        return self.kind == "number" and (is_heavy_tailed(self.values) or has_far_tie(self.values))

    @property
    def words(self) -> list[str]:
        return name_words(self.name)


def name_words(name: Any) -> list[str]:
    """The words of snake_case, camelCase or a phrase."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name))]


def is_heavy_tailed(values: Floats) -> bool:
    """Whether a few values rule the spread. Ties at the median, often zeros, are not the bulk."""
    values = values[~np.isnan(values)]
    offsets = abs(values - np.median(values))
    if not offsets.any():
        return False
    deviation, bulk = values.std(), _NORMAL_MAD * np.median(offsets[offsets > 0])
    return bool(deviation > _HEAVY * bulk and offsets.max() > _FAR * deviation)


def has_far_tie(values: Floats) -> bool:
    """Whether the lowest or highest value, such as -999 for a gap, alone rules the spread."""
    values = values[~np.isnan(values)]
    rests = (values[values != end] for end in (values.min(), values.max()))
    return any(values.std() > _HEAVY * r.std() and len(np.unique(r)) > 2 for r in rests)


def read_columns(X: Any) -> list[Column]:
    columns = cells.columns_of(X)
    names = column_names(X) or range(len(columns))
    types = [str(dtype).lower() for _, dtype in column_types(X) or []] or [""] * len(columns)
    found = []
    for place, (name, dtype, column) in enumerate(zip(names, types, columns, strict=True)):
        declared = dtype.startswith(("categor", "enum", "dictionary"))
        read = Column(place, name, *_read(column, name, declared))
        if dtype.startswith("sparse") and read.kind in ("number", "flag"):
            read = replace(read, form=Notation())  # Scalers would take it for a sparse matrix.
        numeric = read.values.dtype.kind == "f" and all(
            isinstance(cell, Real | np.bool_) and not isinstance(cell, np.timedelta64)
            for cell in (column if column.dtype == object else column[:1])
        )
        found.append(replace(read, is_numeric=numeric))
    return found


def _read(column: NDArray[Any], name: Any, declared: bool) -> tuple[Any, ...]:
    """A `Column`'s fields from its kind on."""
    if column.dtype.kind == "c":
        raise ValueError(f"Column {name!r} of X is complex. Complex data is not supported.")
    if column.dtype.kind in "biuf" and column.ndim == 1 and not declared:
        return _numbers(cells.numbers(column), name)
    types = {type(cell) for cell in column if not cells.is_missing(cell)}

    def hold(*kinds: type) -> bool:
        return bool(types) and all(issubclass(each, kinds) for each in types)

    if any(issubclass(each, list | tuple | set | dict | np.ndarray) for each in types):
        return "useless", column, "holds collections, which need a column for each entry"
    if hold(date, np.datetime64) or any(hasattr(each, "start_time") for each in types):
        return _dates(cells.days(column))
    if hold(timedelta, np.timedelta64, time):
        return _numbers(
            cells.numbers(column), name, "holds times, which are counted in days", Notation()
        )
    if hold(Number, np.bool_) and not declared:
        return _numbers(cells.numbers(column), name, "", Notation())
    strings = cells.text(column)
    return (None if declared else _parsed(strings, name)) or _labels(strings)


def _numbers(values: Floats, name: Any, remark: str = "", form: Any = None) -> tuple[Any, ...]:
    known = values[~np.isnan(values)]
    if not len(known):
        return "useless", values, "is empty"
    if len(known) == 1 < len(values):
        return "useless", values, "is NaN in all rows but one"
    check_rows(known[:, None], name=f"X, in column {name!r},")
    distinct, words = np.unique(known), name_words(name) or [""]
    if len(distinct) == 1 and len(known) == len(values):
        return "useless", values, "is constant"
    if len(distinct) == 1:
        return "category", cells.text(values), "has one value, so only its gaps can tell anything"
    if distinct.tolist() == [0, 1]:
        return "flag", values, remark, form
    if not (distinct % 1).any():
        unique = len(distinct) >= max(_UNIQUE * len(known), _FEWEST_FOR_ID)
        # Measurements that filled half their range would repeat.
        counts_rows = unique and len(distinct) == len(known) and np.ptp(distinct) < 2 * len(known)
        is_named_id = words[-1] in _ID_WORDS or words[0] in ("id", "unnamed")
        if words[-1] == "index":  # A price index is a measurement.
            is_named_id = bool(counts_rows) or _ID_WORDS.issuperset(words)
        if unique and is_named_id:
            return "useless", values, "is an ID, by its name and its distinct whole numbers"
        if words[-1] in _CODE_WORDS:
            return "category", cells.text(values), "is taken for codes, by its name"
        if counts_rows:
            remark = "counts like a row number: drop it if it is an ID"
    return "number", values, remark, form


def _dates(values: Floats, remark: str = "", layout: str | None = None) -> tuple[Any, ...]:
    if len(np.unique(values[~np.isnan(values)])) < 2:
        return "useless", values, "has only one date"
    return "date", values, remark, layout


def _parsed(strings: NDArray[Any], name: Any) -> tuple[Any, ...] | None:
    """Numbers or dates that are stored as text."""
    filled = strings[[cell.strip().lower() not in cells.BLANKS for cell in strings]]
    trial = filled[:: 1 + len(filled) // _TRIAL_CELLS]
    if not len(filled) or np.mean([bool(re.search(r"\d", cell)) for cell in trial]) < 0.5:
        return None

    def best(read: Callable[..., Floats], forms: list[Any]) -> tuple[list[Any], str]:
        """The forms that read most cells, if that is enough, and what the first of them leaves."""
        forms = [form for form in forms if np.isnan(read(trial, form)).mean() < 0.5]
        failures = [filled[np.isnan(read(filled, form))] for form in forms]
        fewest = min(failures, key=len, default=filled)
        if len(fewest) > (1 - _READABLE) * len(filled):
            return [], ""
        forms = [form for form, bad in zip(forms, failures, strict=True) if len(bad) == len(fewest)]
        left = (
            f", and {len(fewest):,} unreadable, such as {fewest[0]!r}, as gaps"
            if len(fewest)
            else ""
        )
        return forms, left

    endings = Counter(re.split(r"\d", cell)[-1].strip() for cell in trial)
    units = dict.fromkeys(["", endings.most_common(1)[0][0]])
    notations = [Notation(decimal, unit) for unit in units for decimal in ".,"]
    marks, left = best(lambda part, notation: cells.numbers(part, *notation), notations)
    if marks and any(re.fullmatch(r"0\d+", cell) for cell in filled):
        return _labels(strings, "is taken for codes, by its leading zeros")
    if marks:
        # "1.200" beside "950" is 1200, and beside "2" it is 1.2.
        mark = min(marks, key=lambda notation: _spread_of_sizes(cells.numbers(filled, *notation)))
        decimal, unit = mark
        remark = f"holds {'times' if ':' in trial[0] else 'numbers'} as text, which are read"
        remark += " with a decimal comma" * (decimal == ",") + f" without {unit!r}" * bool(unit)
        found = _numbers(cells.numbers(strings, decimal, unit), name, remark + left, mark)
        return ("category", strings, found[2]) if found[0] == "category" else found
    layouts, left = best(cells.days, _LAYOUTS)
    if layouts:
        remark = f"holds dates as text, which are read as {layouts[0] or 'ISO 8601'}{left}"
        if len(layouts) > 1:
            remark += f", though {layouts[1]} fits too: if that is meant, convert it first"
        return _dates(cells.days(strings, layouts[0]), remark, layouts[0])
    share = np.mean(~np.isnan(cells.numbers(filled)))
    if share > 0.5:
        return _labels(strings, f"is only {share:.0%} numbers: clean it if it is a quantity")
    return None


def _spread_of_sizes(values: Floats) -> float:
    """Rounded, so that a common factor leaves it exactly as it was."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    return round(np.log(sizes).std(), 6) if len(sizes) else 0.0


def _labels(strings: NDArray[Any], remark: str = "") -> tuple[Any, ...]:
    filled = strings[strings != ""]
    distinct = set(filled)
    if len(set(strings)) == 1:
        return "useless", strings, "is constant" if distinct else "is empty"
    share = len(distinct) / len(filled)
    if len(distinct) > _MOST_PHRASES or share > 0.5:
        if np.mean([len(_UNSPACED.findall(cell)) for cell in distinct]) >= _PHRASE_CHARACTERS:
            return "text", strings, "", "unspaced"
        parts = (re.split(r"[\s,;|]", cell) for cell in distinct)
        if np.mean([sum(bool(re.search(r"\w\w", part)) for part in each) for each in parts]) >= 2:
            return "text", strings, remark
    if share >= _UNIQUE and len(distinct) >= _FEWEST_FOR_ID:
        return "useless", strings, remark or "seldom repeats a value, like an ID"
    if len(set(tidied := cells.tidy(strings))) < len(set(strings)):
        merged = "has values that differ only in case or spacing, which are taken for the same"
        return "category", tidied, f"{remark}. It {merged}" if remark else merged, "untidy"
    return "category", strings, remark
