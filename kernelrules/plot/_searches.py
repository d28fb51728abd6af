"""Pictures of a search for a bandwidth, or for C and gamma."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._axes import given_or_new

#: Colours cover the scores from this quantile up, so that hopeless points hide no detail.
_LOWEST_QUANTILE = 0.25
#: A density's loss is shown this far above its least. At narrow bandwidths it has no bound.
_NATS_SHOWN = 1.0


def _results(model: Any, attribute: str, needs: str) -> dict[str, Any]:
    model = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise ValueError(f"{model!r} has no {attribute}: pass {needs}.")
    return dict(getattr(model, attribute))


def plot_loo(rule: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a model's leave-one-out loss against the bandwidth, and mark the least.

    Parameters
    ----------
    rule : a kernel rule or KernelDensity, or a pipeline that ends in one
        Fitted with ``bandwidth="loo"`` or ``"loo-per-feature"``, which starts from this curve.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from kernelrules import KernelRuleClassifier
    >>> from kernelrules.plot import plot_loo
    >>> plot_loo(KernelRuleClassifier().fit(*load_wine(return_X_y=True))).get_xscale()
    'log'
    """
    results = _results(rule, "loo_results_", "a model with bandwidth='loo' or 'loo-per-feature'")
    h, scaled, loss = results["bandwidth"], results["scaled"], results["loss"]
    ax = given_or_new(ax)
    for part, label in (~scaled, "features as given"), (scaled, "features over their spreads"):
        if part.any():
            ax.semilogx(h[part], loss[part], ".-", label=label)
    best = len(loss) - 1 - np.argmin(loss[::-1])
    ax.plot(h[best], loss[best], "k*", ms=13, label=f"least loss, at {h[best]:.3g}")
    ax.set(xlabel="bandwidth", ylabel="leave-one-out squared error")
    if hasattr(rule, "score_samples"):
        ax.set_ylabel("minus the leave-one-out log density")
        ax.set_ylim(loss[best] - _NATS_SHOWN / 20, loss[best] + _NATS_SHOWN)
    ax.legend()
    return ax


def plot_grid(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the mean score at each C and gamma as a heat map, and mark the best.

    Parameters
    ----------
    search : SVCCV or SVRCV, or a pipeline that ends in one, or a GridSearchCV over C and gamma
        Fitted. Where other parameters vary too, each cell has the best score among them.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kernelrules import SVCCV
    >>> from kernelrules.plot import plot_grid
    >>> plot_grid(SVCCV().fit(*make_moons(300, noise=0.3, random_state=0))).get_ylabel()
    'C'
    """
    results = _results(search, "cv_results_", "an SVCCV")
    points = [
        {name.rpartition("__")[2]: value for name, value in point.items() if "kernel__" not in name}
        for point in results["params"]
    ]
    if "mean_test_score" not in results or not all("C" in point for point in points):
        raise ValueError("search must have one scorer, and vary C.")
    ticks, places = [], []
    for name in ["C", "gamma"]:
        values = [point.get(name) for point in points]
        order = sorted(set(values), key=lambda v: (str(v), 0) if _is_word(v) else ("", v))
        ticks.append([str(v or "") if _is_word(v) else f"{v:.4g}" for v in order])
        places.append(np.array([order.index(value) for value in values]))
    scores = np.asarray(results["mean_test_score"], dtype=float)
    table = np.full((len(ticks[0]), len(ticks[1])), np.nan)
    np.fmax.at(table, tuple(places), scores)
    ax = given_or_new(ax)
    floor = np.nanquantile(table, _LOWEST_QUANTILE)
    floor = floor if floor < np.nanmax(scores) else np.nanmin(table)
    image = ax.imshow(table, origin="lower", aspect="auto", vmin=floor)
    ax.figure.colorbar(image, ax=ax, label="mean score over the folds", extend="min")
    best = np.nanargmax(scores)
    ax.plot(places[1][best], places[0][best], "*", ms=15, color="white", mec="black")
    ax.set_yticks(range(len(ticks[0])), ticks[0])
    ax.set_xticks(range(len(ticks[1])), ticks[1], rotation=45, ha="right")
    ax.set(xlabel="gamma", ylabel="C", title=f"best score {scores[best]:.4g}")
    return ax


def _is_word(value: object) -> bool:
    return value is None or isinstance(value, str)
