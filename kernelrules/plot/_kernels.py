"""Pictures of a kernel's shape, and of the evidence against a kernel."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from .._data.typing import Floats
from .._data.validation import check_number
from ..checks import CheckReport, KernelCheckError, MercerWitness, RegularityWitness
from ..checks._fourier import mean_wave
from ..checks._verdicts import require_window
from ..kernels import Kernel
from ..kernels._names import WindowLike
from ..kernels._program import describe
from ..registry import resolve_kernel
from ._axes import given_or_new, literal

_POINTS = 1201
_POSITIVE, _NEGATIVE = "tab:blue", "tab:red"


def _along(kernel: Kernel, steps: Floats, direction: Floats) -> Floats:
    """K on a line through the origin, with gaps where it is not finite."""
    values = kernel._matrix(steps[:, None] * direction, np.zeros((1, len(direction))), 1.0)[:, 0]
    return np.where(np.isfinite(values), values, np.nan)


def plot_kernel(
    kernel: WindowLike | Sequence[WindowLike] = ("uniform", "gaussian", "epanechnikov"),
    *,
    dim: int = 1,
    radius: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the shape K(u) of one kernel, or of several.

    Parameters
    ----------
    kernel : str, Kernel or a sequence of them, default=the three textbook kernels
        Radial or window kernels.
    dim : int, default=1
        How many features a window kernel is given. It is drawn along the first.
    radius : float, default=None
        How far to draw. None means two and a half times the widest kernel's width.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from kernelrules.plot import plot_kernel
    >>> len(plot_kernel(["gaussian", "tricube"]).lines)
    2
    """
    given = (
        list(kernel) if isinstance(kernel, Sequence) and not isinstance(kernel, str) else [kernel]
    )
    if not given:
        raise ValueError("kernel is empty: pass a name, a kernel, or a sequence of them.")
    check_number("dim", dim, 1, integer=True)
    kernels = [resolve_kernel(one)._bound(dim, None) for one in given]
    for one in kernels:
        require_window(one, "plot_kernel")
    if radius is None:
        radius = 2.5 * max(describe(one).natural_width(dim) for one in kernels)
    steps = np.linspace(-1, 1, _POINTS) * check_number("radius", radius, 0, above=True)
    curves = [_along(one, steps, np.eye(1, dim)[0]) for one in kernels]
    ax = given_or_new(ax)
    for name, curve in zip(given, curves, strict=True):
        ax.plot(steps, curve, label=literal(name))
    ax.set(xlabel="u", ylabel="K(u)")
    ax.legend()
    return ax


def plot_witness(report: CheckReport | KernelCheckError, *, ax: Axes | None = None) -> Axes:
    """Draw the evidence in a refuted report.

    That is the points and coefficients of a negative quadratic form, the wave at which the
    Fourier transform is negative, or the kernel at the point or along the tail that offends.

    Parameters
    ----------
    report : CheckReport or KernelCheckError
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from kernelrules import check_mercer
    >>> from kernelrules.plot import plot_witness
    >>> plot_witness(check_mercer("uniform", 1)).get_title()
    'Uniform() is not Mercer\\ncᵀGc = -0.414'
    """
    if isinstance(report, KernelCheckError) and report.report is not None:
        report = report.report
    if not isinstance(report, CheckReport):
        raise ValueError(f"report must come from check_mercer or check_regularity, got {report!r}.")
    witness = report.witness
    if witness is None:
        raise ValueError(
            f"The verdict on {report.kernel} is {report.verdict!r}, and only a refuted report "
            "has a witness to draw."
        )
    ax = given_or_new(ax)
    if isinstance(witness, RegularityWitness):
        fault, evidence = f"regular: ({report.failed}) fails", _offset(ax, witness, report._subject)
    elif witness.points is None:
        fault, evidence = "Mercer", _wave(ax, witness, report._subject)
    else:
        fault, evidence = "Mercer", _points(ax, witness, report.failed)
    ax.set_title(f"{literal(report.kernel)} is not {fault}\n{evidence}")
    return ax


def _points(ax: Axes, witness: MercerWitness, failed: str | None) -> str:
    points, c = witness.points, witness.coefficients
    vectors = isinstance(points, np.ndarray) and points.ndim == 2 and points.dtype.kind == "f"
    used = np.flatnonzero(np.ptp(points, axis=0)) if vectors else np.arange(0)
    heights = np.ones(np.shape(points)[0] if vectors else len(points)) if c is None else c
    colours = np.where(heights > 0, _POSITIVE, _NEGATIVE)
    if len(used) == 2:
        sizes = min(200, 30_000 / len(heights)) * abs(heights) / abs(heights).max()
        for colour, label in [(_POSITIVE, "c > 0"), (_NEGATIVE, "c < 0")]:
            x, y = points[colours == colour][:, used].T
            ax.scatter(x, y, s=sizes[colours == colour], c=colour, lw=0, label=label)
        ax.set(xlabel=f"feature {used[0]}", ylabel=f"feature {used[1]}", aspect="equal")
        if c is not None:
            ax.legend(title="area is |c|", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        places = points[:, used[0]] if len(used) == 1 else np.arange(len(heights))
        ax.vlines(places, 0, heights, colors=colours.tolist())
        ax.scatter(places, heights, c=colours, s=min(40, 2000 / len(heights)))
        ax.axhline(0, color="grey", lw=0.8)
        ax.set_xlabel("the point" if len(used) == 1 else "the point's number")
        ax.set_ylabel("" if c is None else "its coefficient in c")
    term = {"finite": "k(x, y)", "symmetry": "k(x, y) − k(y, x)"}.get(failed or "", "cᵀGc")
    return f"{term} = {witness.value:.3g}"


def _wave(ax: Axes, witness: MercerWitness, kernel: Kernel | None) -> str:
    """The transform is the integral of K(r) times this wave times r^(d - 1)."""
    assert witness.frequency is not None and witness.dim is not None
    reach = 2.5 * describe(kernel).natural_width(1) if kernel else 0
    # A low frequency's wave turns only long after the kernel has ended.
    turns = min(max(12, witness.dim) / witness.frequency, max(8, witness.dim) * reach or np.inf)
    r = np.linspace(0, max(reach, turns), _POINTS)
    wave = mean_wave(witness.dim, witness.frequency * r)
    ax.plot(r, wave, color="grey", label="the wave, averaged over directions")
    if kernel:
        values = _along(kernel, r, np.ones(1)) * np.exp(-((r / witness.damping) ** 2))
        terms = np.nan_to_num(values) * wave * (r / r[-1]) ** (witness.dim - 1)
        terms /= abs(terms).max() or 1
        ax.plot(r, values / np.nanmax(abs(values)), color="black", label="the kernel")
        ax.fill_between(r, terms, where=terms > 0, color=_POSITIVE, alpha=0.4, lw=0)
        ax.fill_between(
            r, terms, where=terms < 0, color=_NEGATIVE, alpha=0.4, lw=0, label="the larger area"
        )
    ax.set(xlabel="‖u‖", ylabel="share of the largest value")
    ax.legend(fontsize="x-small")
    return f"its transform in dimension {witness.dim} is negative at {witness.frequency:.4g}"


def _offset(ax: Axes, witness: RegularityWitness, kernel: Kernel | None) -> str:
    d, distance = len(witness.point), float(np.hypot.reduce(abs(witness.point)))
    direction = witness.point / distance if distance else np.eye(1, d)[0]
    width = describe(kernel).natural_width(d) if kernel else distance or 1
    if witness.decay is None:
        steps = np.linspace(-1, 1, _POINTS) * max(2.5 * width, 1.5 * distance)
        ax.axhline(0, color="grey", lw=0.8)
        evidence = f"K(u) = {witness.value:.3g} at ‖u‖ = {distance:.3g}"
    else:
        steps = np.geomspace(min(width, distance) / 10, distance, _POINTS)
        far = steps[steps >= min(width, distance / 10)]
        start = witness.value * (distance / far[0]) ** witness.decay
        needed = np.maximum(start * (far[0] / far) ** d, 1e-6 * witness.value)
        ax.loglog(far, np.where(needed > needed.min(), needed, np.nan), "--", color="grey")
        ax.lines[-1].set_label(f"‖u‖^−{d}, which K must fall faster than")
        evidence = f"its tail falls like ‖u‖^−{witness.decay:.3g}"
    if kernel:
        ax.plot(steps, _along(kernel, steps, direction), color=_POSITIVE, label="the kernel")
    if np.isfinite(witness.value):
        ax.plot(distance, witness.value, "o", color=_NEGATIVE, label="the witness")
    else:
        ax.axvline(distance, color=_NEGATIVE, label="the witness")
    ax.set(xlabel="u, towards the witness", ylabel="K(u)")
    ax.legend(fontsize="x-small")
    return evidence
