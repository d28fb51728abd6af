"""A model's predictions over a plane."""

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
from ._axes import given_or_new, literal
from ._rows import Rows, corners, grid, one_target

_COLOURS = list(TABLEAU_COLORS)
#: A region's opacity: without probabilities, where all classes are level, and where one is sure.
_FLAT, _UNSURE, _SURE = 0.25, 0.04, 0.45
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

    With ``predict_proba``, a class's colour fades as its probability falls to an even share.
    A regressor gets a colour bar, which spans its predictions and ``y``.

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
    rows, labels = Rows(X, "plot_boundary", (2,)), None if y is None else column_or_1d(y)
    check_consistent_length(rows.values, labels)
    kind, marked = _marked(model)
    box = corners(np.vstack([rows.values, marked]), lambda at: model.predict(rows.alike(at)))
    points = grid(box, resolution)
    queries, sides = rows.alike(points), points.T.reshape(2, resolution, resolution)
    predicted = one_target(model.predict(queries), points, "plot_boundary").reshape(sides[0].shape)

    classes = list(model.classes_) if is_classifier(model) else []
    colours: dict[str, Any] = {"alpha": 0.8 if is_regressor(model) else _FLAT}
    if shaded := len(classes) > 1 and hasattr(model, "predict_proba"):
        chances = np.asarray(model.predict_proba(queries)).T.reshape(-1, *predicted.shape)
    if classes:  # An outlier's label is no class, and is left blank.
        regions = [predicted == label for label in classes]
        predicted = np.select(regions, range(len(classes)), np.nan)
        colours |= {"vmin": -0.5, "vmax": len(classes) - 0.5}
    if shaded:
        chance = np.nan_to_num(np.select(regions, list(chances)))
        colours["alpha"] = np.interp(chance, [1 / len(classes), 1], [_UNSURE, _SURE])
    if not is_regressor(model):
        few = len(classes) <= len(_COLOURS)
        colours["cmap"] = (
            ListedColormap(_COLOURS[: max(len(classes), 2)]) if few else "gist_rainbow"
        )
    elif labels is not None:  # Or rows that the model falls short of would look well fitted.
        both = np.ma.masked_invalid(np.r_[predicted.ravel(), labels.astype(float)])
        colours |= {"vmin": both.min(), "vmax": both.max()}
    ax = given_or_new(ax)
    surface: Any = ax.pcolormesh(*sides, predicted, **colours)
    ax.set(xlabel=rows.names[0], ylabel=rows.names[1])
    if is_regressor(model):
        ax.figure.colorbar(surface, ax=ax, label=literal(getattr(y, "name", None) or "prediction"))

    def dots(points: Floats, s: float = rows.dot_size, **style: Any) -> None:
        ax.scatter(points[:, 0], points[:, 1], s=s, zorder=2, **style)

    if labels is None:
        dots(rows.values, color="dimgrey")
    elif classes:
        for code, label in enumerate(classes):
            name = literal(label) if len(classes) <= _MOST_IN_LEGEND else None
            dots(rows.values[labels == label], color=surface.cmap(surface.norm(code)), label=name)
        dots(rows.values[~np.isin(labels, classes)], color="dimgrey")
    else:
        dots(rows.values, c=surface.to_rgba(labels.astype(float)), ec="black", lw=0.3)
    if kind:
        dots(marked, s=2 * rows.dot_size + 20, fc="none", ec="black", lw=0.8, label=kind)
    if shaded:  # The colours fade just where they meet, so a line marks the place.
        for region in regions:
            if region.any() and not region.all():
                ax.contour(*sides, 1.0 * region, [0.5], colors="grey", linewidths=0.6, zorder=1)
    if ax.get_legend_handles_labels()[0]:
        title = "paler: less probable" if shaded else None
        ax.legend(loc="upper right", fontsize="small", title=title, title_fontsize="x-small")
    return ax
