"""A model's predictions over a plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .._data.sparsity import dense
from .._data.typing import Floats
from .._data.validation import check_number, check_rows
from ._axes import given_or_new, literal

_TWO_COLOURS = ListedColormap(["tab:blue", "tab:orange"])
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
    corners: Any = np.array([shown.min(axis=0) - margin, shown.max(axis=0) + margin])
    if hasattr(X, "iloc"):
        corners = type(X)(corners, columns=X.columns)

    classes = list(model.classes_) if is_classifier(model) else []
    colours: dict[str, Any] = {"vmin": -0.5, "vmax": len(classes) - 0.5} if classes else {}
    if len(classes) <= 2 and not is_regressor(model):
        colours["cmap"] = _TWO_COLOURS
    ax = given_or_new(ax)
    surface = DecisionBoundaryDisplay.from_estimator(
        model,
        corners,
        eps=0,
        grid_resolution=resolution,
        response_method="predict",
        plot_method="pcolormesh",
        alpha=0.8 if is_regressor(model) else 0.25,
        ax=ax,
        **colours,
    ).surface_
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
            dots(rows[labels == label], color=surface.to_rgba(code), label=name)
        dots(rows[~np.isin(labels, classes)], color="dimgrey")
    else:
        dots(rows, c=surface.to_rgba(labels.astype(float)), ec="black", lw=0.3)
    if kind:
        dots(marked, s=2 * size + 20, fc="none", ec="black", lw=0.8, label=kind)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper right", fontsize="small")
    return ax
