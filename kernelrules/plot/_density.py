"""A density over one feature or two."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data.typing import Floats
from ._axes import given_or_new
from ._rows import MARGIN, Rows, corners, grid

#: The margin doubles, at most so many times, until the density at the picture's edge is below
#: this share of its peak. A grid of so many points each way shows that.
_DOUBLINGS, _FADED, _TRIAL_RESOLUTION = 5, 0.02, 20


def plot_density(model: Any, X: Any, *, resolution: int = 200, ax: Axes | None = None) -> Axes:
    """Draw a density with the rows: a curve over one feature, or shaded contours over two.

    Parameters
    ----------
    model : KernelDensity, or a pipeline or search that ends in one
        Fitted. With the haversine metric, longitude runs across and latitude up. In a pipeline,
        the density is per unit of the transformed features.
    X : array-like of shape (n_rows, 2), (n_rows, 1) or (n_rows,)
        The rows to show. They set the picture's range.
    resolution : int, default=200
        Evenly spaced queries along each side.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from kernelrules import KernelDensity
    >>> from kernelrules.plot import plot_density
    >>> X = [[0], [1], [5]]
    >>> plot_density(KernelDensity().fit(X), X).get_ylabel()
    'density'
    """
    check_is_fitted(model)
    if not hasattr(model, "score_samples") or hasattr(model, "offset_"):
        raise ValueError(f"plot_density draws a density, such as KernelDensity, but got {model!r}.")
    rows = Rows(X, "plot_density", (1, 2))

    def density(points: Floats) -> Floats:
        return np.asarray(np.exp(model.score_samples(rows.alike(points))))

    # Peaks that are narrower than the grid's step lie at rows.
    some = rows.values[:: 1 + len(rows.values) // 1000]
    points = grid(_box(rows.values, density, density(some).max()), resolution)
    last, label = getattr(model, "best_estimator_", model), "density"
    if isinstance(last, Pipeline):
        last, label = last[-1], label + " of the transformed features" * (len(last) > 1)

    if points.shape[1] == 1:
        points = np.unique(np.vstack([points, some]), axis=0)
        heights, ax = density(points), given_or_new(ax)
        (line,) = ax.plot(points[:, 0], heights)
        ax.fill_between(points[:, 0], heights, fc=line.get_color(), alpha=0.2)
        rows.draw_ticks(ax)
        ax.set(xlabel=rows.names[0], ylabel=label)
        return ax
    across, up = (1, 0) if getattr(last, "metric", None) == "haversine" else (0, 1)
    sides = points.T.reshape(2, resolution, resolution)
    heights, ax = density(points).reshape(sides[0].shape), given_or_new(ax)
    shades = ax.contourf(sides[across], sides[up], heights, levels=12, cmap="Blues")
    ax.figure.colorbar(shades, ax=ax, label=label)
    dots = rows.values[:, across], rows.values[:, up]
    ax.scatter(*dots, s=rows.dot_size / 3, color="black", alpha=0.5, lw=0)
    ax.set(xlabel=rows.names[across], ylabel=rows.names[up])
    return ax


def _box(values: Floats, density: Callable[[Floats], Floats], peak: float) -> Floats:
    """A box that holds the tails, as far as the model is defined."""
    box = corners(values, density, 0)
    for margin in MARGIN * 2.0 ** np.arange(_DOUBLINGS + 1):
        wider = corners(values, density, margin)
        if (wider[0] >= box[0]).all():
            break
        box, trial = wider, grid(wider, _TRIAL_RESOLUTION)
        edge = trial[((trial == box[0]) | (trial == box[1])).any(axis=1)]
        if density(edge).max() <= _FADED * peak:
            break
    return box
