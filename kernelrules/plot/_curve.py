"""A regressor's curve over one feature, with its error bars."""

import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .._data.typing import Floats
from .._data.validation import callers_level, check_number, check_rows
from ._axes import given_or_new, literal
from ._rows import Rows, corners, grid, one_target


def plot_curve(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    level: float | None = 0.9,
    resolution: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows, a regressor's curve, and the bands that the model can give.

    The pale band is ``predict_interval``: where new rows fall. The dark one is two standard
    errors each way, from ``return_std``: how well the curve is known.

    Parameters
    ----------
    model : regressor, or a pipeline or search that ends in one
        Fitted on one feature.
    X : array-like of shape (n_rows, 1) or (n_rows,)
        The rows to show. They set the picture's range.
    y : array-like of shape (n_rows,), default=None
        Their targets. Without them the rows are ticks along the axis.
    level : float or None, default=0.9
        The share of new rows in the pale band. None draws neither band.
    resolution : int, default=500
        Predictions along the curve.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import KernelRidgeCV
    >>> from kernelrules.plot import plot_curve
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 50)
    >>> ax = plot_curve(KernelRidgeCV().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['prediction', '90% of new rows', '± 2 standard errors']
    """
    check_is_fitted(model)
    if not is_regressor(model):
        raise ValueError(
            f"plot_curve draws a regressor, but got {model!r}. See plot_boundary and plot_density."
        )
    if level is not None and check_number("level", level, 0, 1, above=True) == 1:
        raise ValueError("level must be below 1, since no interval holds every new row.")
    rows = Rows(X, "plot_curve", (1,))
    targets = None if y is None else check_rows(column_or_1d(y)[:, None], name="y")[:, 0]
    check_consistent_length(rows.values, targets)
    points = grid(corners(rows.values, lambda at: model.predict(rows.alike(at))), resolution)
    curve = one_target(model.predict(rows.alike(points)), points, "plot_curve")
    bands = [] if level is None else list(_bands(model, rows.alike(points), curve, level))

    ax = given_or_new(ax)
    (line,) = ax.plot(points[:, 0], curve, label="prediction")
    for ends, label, alpha in bands:
        low, high = np.reshape(ends, (2, -1))
        ax.fill_between(points[:, 0], low, high, fc=line.get_color(), alpha=alpha, label=label)
    if targets is None:
        rows.draw_ticks(ax)
    else:
        ax.scatter(rows.values[:, 0], targets, s=rows.dot_size / 2, color="dimgrey", lw=0)
    ax.set(xlabel=rows.names[0], ylabel=literal(getattr(y, "name", None) or "y"))
    ax.legend(fontsize="small")
    return ax


def _bands(
    model: Any, queries: Any, curve: Floats, level: float
) -> Iterator[tuple[Any, str, float]]:
    """Each band's two ends, label and opacity. Pipelines and searches do not pass them on."""
    while isinstance(model := getattr(model, "best_estimator_", model), Pipeline):
        queries = model[:-1].transform(queries) if len(model) > 1 else queries
        model = model[-1]
    if hasattr(model, "predict_interval"):
        try:
            yield model.predict_interval(queries, level), f"{100 * level:g}% of new rows", 0.15
        except ValueError as refusal:
            _warn_without("interval", refusal)
    if "return_std" in inspect.signature(model.predict).parameters:
        try:
            errors = 2 * np.ravel(model.predict(queries, return_std=True)[1])
            yield (curve - errors, curve + errors), "± 2 standard errors", 0.35
        except ValueError as refusal:
            _warn_without("standard error", refusal)


def _warn_without(band: str, refusal: ValueError) -> None:
    warnings.warn(f"The {band} is not drawn. {refusal}", UserWarning, stacklevel=callers_level())
