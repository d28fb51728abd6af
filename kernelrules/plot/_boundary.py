"""A model's predictions over a plane."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS, ListedColormap
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .._data.sparsity import dense
from .._data.typing import Floats
from .._data.validation import check_number, check_rows
from ._axes import given_or_new, literal

_COLOURS = list(TABLEAU_COLORS)
#: Room around the points, as a share of their range.
_MARGIN = 0.08
_MOST_IN_LEGEND = 12


def _marked(model: Any) -> tuple[str, Floats]:
    """The model's support vectors or landmarks, in the features that it is given."""
    if hasattr(model, "best_estimator_"):
        return _marked(model.best_estimator_)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    for place, step in enumerate(steps):
        for attribute in ["support_vectors_", "landmarks_"]:
            before = model[:place] if place else None
            if hasattr(step, attribute) and (not place or hasattr(before, "inverse_transform")):
                points = dense(getattr(step, attribute))
                points = points if before is None else dense(before.inverse_transform(points))
                return attribute.replace("_", " ").strip(), points
    return "", np.empty((0, 2))


def _predict(model: Any, points: Floats, like: Any) -> Any:
    """At points, which get the column names of a data frame."""
    frame = type(like)(points, columns=like.columns) if hasattr(like, "iloc") else points
    return np.asarray(model.predict(frame))


def plot_boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by a model's predictions, with the rows, support vectors or landmarks.

    Parameters
    ----------
    model : estimator or pipeline
        Fitted on two features.
    X : array-like of shape (n_rows, 2)
        The rows to show. They set the picture's range.
    y : array-like of shape (n_rows,), default=None
        Their labels or targets, which colour them.
    resolution : int, default=300
        Predictions along each side.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kernelrules import LandmarkSVC
    >>> from kernelrules.plot import plot_boundary
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> ax = plot_boundary(LandmarkSVC(landmarks=10).fit(X, y), X, y)
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['0', '1', 'landmarks']
    """
    check_is_fitted(model)
    check_number("resolution", resolution, 2, 5000, integer=True)
    rows = check_rows(X, name="X")
    if rows.shape[1] != 2:
        raise ValueError(f"plot_boundary draws two features, but X has {rows.shape[1]}.")
    rows, labels = dense(rows), None if y is None else column_or_1d(y)
    check_consistent_length(rows, labels)
    kind, marked = _marked(model)
    shown = np.vstack([rows, marked])
    margin = _MARGIN * np.where(np.ptp(shown, axis=0) > 0, np.ptp(shown, axis=0), 1)
    corners = np.array([shown.min(axis=0), shown.max(axis=0)])
    with suppress(ValueError):  # The margin may lie beyond a pole, or outside a kernel's domain.
        _predict(model, corners + [-margin, margin], X)
        corners += [-margin, margin]
    across, up = np.meshgrid(*np.linspace(corners[0], corners[1], resolution).T)
    predicted = _predict(model, np.column_stack([across.ravel(), up.ravel()]), X)
    if predicted.size != across.size:
        raise ValueError(f"plot_boundary draws one target, but the model has {predicted.shape[1]}.")

    classes = list(model.classes_) if is_classifier(model) else []
    colours: dict[str, Any] = {"vmin": -0.5, "vmax": len(classes) - 0.5} if classes else {}
    if classes:  # An outlier's label is no class, and is left blank.
        predicted = np.select(
            [predicted == label for label in classes], range(len(classes)), np.nan
        )
    if not is_regressor(model):
        few = len(classes) <= len(_COLOURS)
        colours["cmap"] = (
            ListedColormap(_COLOURS[: max(len(classes), 2)]) if few else "gist_rainbow"
        )
    ax = given_or_new(ax)
    alpha = 0.8 if is_regressor(model) else 0.25
    surface: Any = ax.pcolormesh(
        across, up, predicted.reshape(across.shape), alpha=alpha, **colours
    )
    names = getattr(X, "columns", ["feature 0", "feature 1"])
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))

    size = float(np.clip(4000 / len(rows), 2, 20))

    def dots(points: Floats, s: float = size, **style: Any) -> None:
        ax.scatter(points[:, 0], points[:, 1], s=s, **style)

    if labels is None:
        dots(rows, color="dimgrey")
    elif classes:
        for code, label in enumerate(classes):
            name = literal(label) if len(classes) <= _MOST_IN_LEGEND else None
            dots(rows[labels == label], color=surface.cmap(surface.norm(code)), label=name)
        dots(rows[~np.isin(labels, classes)], color="dimgrey")
    else:
        dots(rows, c=surface.to_rgba(labels.astype(float)), ec="black", lw=0.3)
    if kind:
        dots(marked, s=2 * size + 20, fc="none", ec="black", lw=0.8, label=kind)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper right", fontsize="small")
    return ax
