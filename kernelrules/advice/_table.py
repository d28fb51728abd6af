"""The transformers that turn a raw table's columns into features of comparable spread."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)

from .._data import cells
from .._data.containers import column_names
from ._columns import Column, Notation
from ._features import Features

#: A gap is filled with this, near float32's largest number, and then found by a threshold.
#: `MissingIndicator` would be plainer, but skl2onnx cannot convert it.
_GAP = 3e38
#: Ranks are interpolated between so many quantiles, or a third of the rows, as a fold may have.
_QUANTILES = 200
#: The output is sparse if less than this share of it is nonzero.
_SPARSE = 0.1
_MOST_NAMED = 12
_LATITUDES, _LONGITUDES = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


class _Part(NamedTuple):
    name: str
    columns: Sequence[Column]
    steps: list[Any]
    why: str
    #: The sum of its features' variances.
    variance: float


def _calling(function: Callable[..., Any], **arguments: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=arguments or None)


def _imputer(strategy: str, **options: Any) -> SimpleImputer:
    """It keeps a column that is empty in some fold, so that every fold has the same features."""
    return SimpleImputer(strategy=strategy, keep_empty_features=True, **options)


def _named(columns: Sequence[Column]) -> str:
    more = len(columns) - _MOST_NAMED
    names = ", ".join(repr(column.name) for column in columns[:_MOST_NAMED])
    return f"{names} and {more:,} more" if more > 0 else names


def find_places(columns: list[Column]) -> list[tuple[Column, Column]]:
    """Latitudes and longitudes: in range, and with names that differ only in those words."""

    def by_name(words: set[str], limit: float) -> dict[tuple[str, ...], Column]:
        return {
            tuple(word for word in column.words if word not in words): column
            for column in columns
            if column.kind == "number" and column.form in (None, Notation())
            if words & set(column.words)
            if np.nanmax(abs(column.values)) <= limit
        }

    latitudes, longitudes = by_name(_LATITUDES, 90), by_name(_LONGITUDES, 360)
    pairs = [(column, longitudes[key]) for key, column in latitudes.items() if key in longitudes]
    return [pair for pair in pairs if not np.isnan(pair[0].values + pair[1].values).all()]


def prepare_table(X: Any, columns: list[Column], rule_allowed: bool, plain: bool) -> Features:
    """A ``plain`` table, of numbers without gaps, may be fitted as an array: it needs no names."""
    used = [column for column in columns if column.kind != "useless"]
    lines = [
        f"Column {c.name!r} is dropped: it {c.remark}." for c in columns if c.kind == "useless"
    ]
    if not used:
        raise ValueError(f"X has no column to learn from. {' '.join(lines[:_MOST_NAMED])}")
    lines += [f"Column {column.name!r} {column.remark}." for column in used if column.remark]
    places = find_places(used)
    on_sphere = rule_allowed and len(places) == 1 and len(used) == 2
    placed = {column.place for pair in places for column in pair}
    rest = [column for column in used if column.place not in placed]
    parts = [*_numbers(rest), *_categories(rest), *_dates(rest), *_texts(rest)]
    parts += [_place(pair, on_sphere) for pair in places]

    names, first, obstacle = column_names(X), [], ""
    by_name = names is not None and len({n for n in names if isinstance(n, str)}) == len(names)
    by_place = len(set(names or ())) == len(names or ()) and str not in map(type, names or ())
    if not (by_name or by_place and (names or getattr(X, "ndim", 0) == 2)):
        obstacle = "they lack distinct names of one type"
    elif names and by_name and not _can_pick(X, names[0]):
        obstacle, by_name = "this scikit-learn cannot pick them from such a table", False
    if obstacle:
        # Frozen, since `fit` would refuse such names.
        first = [FrozenEstimator(_calling(cells.as_cells))]
        lines += [f"as_cells: the columns go by position, since {obstacle}."]
    transformers: list[tuple[str, Any, list[Any]]] = []
    for part in parts:
        taken = sum(name.partition("_")[0] == part.name for name, _, _ in transformers)
        name = f"{part.name}_{taken + 1}" if taken else part.name
        keys = [column.name if by_name and not plain else column.place for column in part.columns]
        transformers.append((name, make_pipeline(*part.steps), keys))
        lines.append(f"{name} ({_named(part.columns)}): {part.why}")
    return Features(
        [*first, ColumnTransformer(transformers, sparse_threshold=_SPARSE)],
        lines,
        n_features=len(used),
        kernel="haversine" if on_sphere else "rbf",
        gamma=None if plain else 1 / sum(part.variance for part in parts),
        has_text=any(column.kind == "text" for column in used),
    )


def _can_pick(X: Any, name: str) -> bool:
    """Older versions of scikit-learn do not know Arrow's tables, or those of polars 2."""
    try:
        ColumnTransformer([("trial", _calling(cells.as_text), [name])]).fit(X[:1])
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def _numbers(columns: list[Column]) -> Iterator[_Part]:
    groups: dict[tuple[str, Notation | None], list[Column]] = {}
    for column in columns:
        if column.kind in ("number", "flag"):
            role = "skewed" if column.is_skewed else f"{column.kind}s"
            for name in [role] + ["gaps"] * column.has_gaps:
                groups.setdefault((name, column.form), []).append(column)
    for (name, form), group in sorted(groups.items(), key=lambda item: item[0][0] == "gaps"):
        steps = [] if form is None else [_calling(cells.as_numbers, **form._asdict())]
        variance = float(len(group))
        if name == "gaps":
            # This scaler only makes floats, without which the imputer would miss a None.
            steps += [StandardScaler(with_mean=False, with_std=False)]
            steps += [_imputer("constant", fill_value=_GAP), Binarizer(threshold=_GAP / 2)]
            why = "a flag marks each missing value, since that a value is missing may tell much."
            variance = sum(np.isnan(column.values).var() for column in group)
        elif name == "flags":
            steps += [_imputer("mean")]
            why = "0 and 1 stay unscaled, or a rare 1 would rule distances. A gap gets the mean."
            variance = sum(np.nanvar(column.values) for column in group)
        elif name == "skewed":
            n_quantiles = int(np.clip(len(group[0].values) // 3, 2, _QUANTILES))
            ranks = QuantileTransformer(n_quantiles=n_quantiles, subsample=None)
            steps += [_imputer("median"), ranks, StandardScaler()]
            why = (
                "a long tail or wild values, such as -999 for a gap, would squeeze the other rows "
                "together, so values become standardised ranks. A missing value gets the median."
            )
        else:
            steps += [_imputer("median"), StandardScaler()]
            why = (
                "standardised, or the widest would rule distances. A missing value gets the median."
            )
        yield _Part(name, group, steps, why, variance)


def _categories(columns: list[Column]) -> Iterator[_Part]:
    for form, read in (None, cells.as_text), ("untidy", cells.as_tidy_text):
        if not (group := [c for c in columns if c.kind == "category" and c.form == form]):
            continue
        shares = [np.unique(c.values, return_counts=True)[1] / len(c.values) for c in group]
        why = (
            f"one-hot encoded, into {sum(map(len, shares)):,} unscaled features, since categories "
            "have no order. A missing value is a category, and one unseen in fit gets all zeros."
        )
        steps = [_calling(read), OneHotEncoder(handle_unknown="ignore")]
        yield _Part("categories", group, steps, why, sum(1 - float(p @ p) for p in shares))


def _dates(columns: list[Column]) -> Iterator[_Part]:
    for column in columns:
        if column.kind == "date":
            known = np.unique(column.values[~np.isnan(column.values)])
            # A cycle shows if it comes round again, and is sampled more than twice a turn.
            step, span = np.quantile(np.diff(known), 0.1), np.ptp(known)
            cycles = [name for name, days in cells.CYCLES.items() if 2 * step < days < span]
            steps = [_calling(cells.as_times, layout=column.form, cycles=cycles), _imputer("mean")]
            why = "a date becomes the time elapsed, held to the range seen in fit"
            why += f", and its place in the {' and the '.join(cycles)}." if cycles else "."
            # Within [-1, 1], each half of a circle has a variance of 1/2, and an even trend 1/3.
            steps += [MinMaxScaler((-1, 1), clip=True)]
            yield _Part("date", [column], steps, why, 1 / 3 + len(cycles))


def _texts(columns: list[Column]) -> Iterator[_Part]:
    for column in columns:
        if column.kind == "text":
            terms, weights = "words", TfidfVectorizer()
            if column.form == "unspaced":
                terms = "characters and their pairs"
                weights.set_params(analyzer="char", ngram_range=(1, 2))
            steps = [_calling(cells.as_documents), weights]
            why = f"free text becomes TF-IDF weights of its {terms}, which have unit length."
            yield _Part("text", [column], steps, why, 1.0)


def _place(pair: tuple[Column, Column], on_sphere: bool) -> _Part:
    angles = np.column_stack([column.values for column in pair])
    degrees = bool((np.nanmax(abs(angles), axis=0) > [np.pi / 2, 2 * np.pi]).any())
    why = "latitude and longitude, by their names, in "
    why += "degrees" if degrees else "radians (they are so small: convert them if they are degrees)"
    if on_sphere:
        steps = [_calling(cells.as_radians, degrees=degrees), _imputer("median")]
        return _Part("place", pair, steps, f"{why}. The metric takes radians.", 2.0)
    points = cells.as_points(angles, degrees, 1.0)
    radius = float(np.sqrt(2 / (np.nanvar(points, axis=0).sum() or 2)))
    steps = [_calling(cells.as_points, degrees=degrees, radius=radius), _imputer("mean")]
    why += ". They become points on a sphere, so that distances hold across the date line."
    return _Part("place", pair, [*steps, StandardScaler(with_std=False)], why, 2.0)
