"""What a check returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.saving import public_in
from .._data.typing import Floats, Indices, Matrix

#: Witness points are padded with zeros up to this many features, and left narrow above it.
_WIDEST_WITNESS = 4096
_CONDITIONS = {
    "i": "(i) K ≥ 0",
    "ii": "(ii) K ≥ β > 0 around the origin",
    "iii": "(iii) an integrable envelope",
    "finite": "finite values",
    "symmetry": "symmetry",
    "positivity": "positivity",
}


def _show(values: Matrix) -> str:
    """A few numbers or objects, on one line."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        text = np.array2string(
            values, separator=", ", threshold=16, edgeitems=2, formatter={"all": "{:.6g}".format}
        )
    else:
        text = repr(values.tolist() if isinstance(values, np.ndarray) else values)
    text = " ".join(text.split())
    return text if len(text) <= 200 else text[:200] + " ..."


@public_in("kernelrules.checks")
@dataclass(frozen=True, eq=False)
class MercerWitness:
    """Evidence that a kernel is not Mercer.

    Attributes
    ----------
    points : array of shape (n, d), array of n objects, or None
        With ``G = gram(points, kernel=kernel)``, ``c @ G @ c`` is negative. For a value that is
        not finite or not symmetric, the offending pair. None when the evidence is a frequency.
    coefficients : array of shape (n,) or None
        The vector c.
    value : float or None
        ``c @ G @ c``, or the value that is not finite, or k(x, y) - k(y, x).
    dim : int or None
        The dimension of the Fourier transform.
    frequency : float or None
        An angular frequency at which the transform of K(u)·exp(-‖u‖² / damping²) is negative.
    damping : float
        Infinite, unless the kernel falls too slowly to have a transform without that factor. The
        factor keeps a Mercer kernel Mercer.
    rows : array of shape (n,) or None
        For a witness found in given data ``X``, its row numbers: ``X[rows]`` is ``points``.

    Examples
    --------
    >>> from kernelrules import check_mercer
    >>> print(check_mercer("uniform", 1).witness)
    points [[0], [0.6], [1.2]] and coefficients c = [0.5, -0.707107, 0.5] give cᵀGc = -0.414
    """

    points: Matrix = None
    coefficients: Floats | None = None
    value: float | None = None
    dim: int | None = None
    frequency: float | None = None
    damping: float = np.inf
    rows: Indices | None = None

    def __str__(self) -> str:
        if self.points is None:
            damped = "" if np.isinf(self.damping) else f" of K(u)·exp(-(‖u‖/{self.damping:.4g})²)"
            return (
                f"the Fourier transform{damped} in dimension {self.dim} is negative at the "
                f"angular frequency {self.frequency:.6g}"
            )
        points = _show(self.points)
        if self.rows is not None:
            points += f" (rows {_show(self.rows)} of the data, counted from 0)"
        if self.coefficients is None:
            return f"the pair {points}"
        return (
            f"points {points} and coefficients c = {_show(self.coefficients)} "
            f"give cᵀGc = {self.value:.3g}"
        )


@public_in("kernelrules.checks")
@dataclass(frozen=True, eq=False)
class RegularityWitness:
    """Evidence that a kernel is not regular.

    Attributes
    ----------
    point : array of shape (d,)
        The offending offset u, or a point far along the offending tail.
    value : float
        K(point).
    decay : float or None
        For a tail, the measured p in K(u) ~ ‖u‖⁻ᵖ.

    Examples
    --------
    >>> from kernelrules import RadialKernel, check_regularity
    >>> class Cauchy(RadialKernel):
    ...     def profile(self, r):
    ...         return 1 / (1 + r**2)
    >>> round(check_regularity(Cauchy(), 2).witness.decay, 3)
    2.0
    """

    point: Floats
    value: float
    decay: float | None = None

    def __str__(self) -> str:
        at = f"K(u) = {self.value:.6g} at u = {_show(self.point)}"
        return at if self.decay is None else f"K falls like ‖u‖^-{self.decay:.4g}, to {at}"


@public_in("kernelrules.checks")
@dataclass(frozen=True, eq=False, repr=False)
class CheckReport:
    """The outcome of `check_mercer` or `check_regularity`. It prints as an explanation.

    Attributes
    ----------
    verdict : {"proved", "passed", "refuted", "undecided"}
        A built-in's theorem; a plugin has a ``proof``, or a search found no violation; there is a
        witness; the search cannot tell.
    ok : bool
        True for "proved" and "passed". It is also the report's truth value.
    reason : str
        Why, in a sentence.
    failed : str or None
        The first condition that fails: "i", "ii" or "iii"; "finite", "symmetry" or "positivity".
    witness : MercerWitness, RegularityWitness or None
    radius, beta : float or None
        For regularity, an r and a β that satisfy (ii).
    searched : str
        What a numerical search covered.
    kernel : str
    condition : {"mercer", "regularity"}
    dim : int or None
    proof : str or None
        The formula as it was read and the theorems that cover it, if any do.

    Examples
    --------
    >>> from kernelrules import check_mercer
    >>> report = check_mercer("triangular", 2)
    >>> report.verdict, report.ok, report.failed
    ('refuted', False, 'positivity')
    """

    verdict: str
    reason: str
    failed: str | None = None
    witness: MercerWitness | RegularityWitness | None = None
    radius: float | None = None
    beta: float | None = None
    searched: str = ""
    kernel: str = ""
    condition: str = ""
    dim: int | None = None
    proof: str | None = None
    #: A copy of a refuted kernel, for plotting its witness. Not every kernel can be pickled.
    _subject: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_subject"}

    @property
    def ok(self) -> bool:
        """Whether the kernel is proved sound or passed the search."""
        return self.verdict in ("proved", "passed")

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        name = "Mercer's condition" if self.condition == "mercer" else "Regularity (Definition 9)"
        where = "" if self.dim is None else f" in dimension {self.dim}"
        lines = [f"{name} of {self.kernel}{where}: {self.verdict}."]
        if self.failed:
            lines.append(f"Failed: {_CONDITIONS[self.failed]}.")
        if self.reason not in (self.proof or ""):
            lines.append(self.reason)
        if self.proof:
            lines.append(f"Proof: {self.proof}")
        if self.witness:
            lines.append(f"Witness: {self.witness}.")
        if self.radius is not None:
            lines.append(f"(ii) holds with r = {self.radius:.4g} and β = {self.beta:.4g}.")
        if self.searched:
            lines.append(f"Searched: {self.searched}.")
        return "\n  ".join(lines)


def not_positive(points: Matrix, coefficients: Floats, value: float) -> CheckReport:
    """The refutation by a Gram matrix."""
    witness = MercerWitness(points, coefficients, float(value))
    reason = f"A Gram matrix G of {len(coefficients)} points is not positive semi-definite."
    return CheckReport("refuted", reason, "positivity", witness)


def not_finite(pair: Matrix, value: float) -> CheckReport:
    """The refutation by NaN or infinity."""
    witness = MercerWitness(pair, value=float(value))
    return CheckReport("refuted", f"k(x, y) is {value} for a pair of points.", "finite", witness)


def not_symmetric(pair: Matrix, forward: float, backward: float) -> CheckReport:
    """The refutation by k(x, y) ≠ k(y, x)."""
    witness = MercerWitness(pair, value=float(forward - backward))
    reason = f"k(x, y) = {forward:.9g} but k(y, x) = {backward:.9g} for a pair of points."
    return CheckReport("refuted", reason, "symmetry", witness)


def with_rows(report: CheckReport, rows: Indices | None) -> CheckReport:
    """The refutation, with these row numbers for its witness's points."""
    assert isinstance(report.witness, MercerWitness)
    return replace(report, witness=replace(report.witness, rows=rows))


def renumbered(report: CheckReport, positions: Indices | None, X: Any = None) -> CheckReport:
    """A report on the rows of some data at ``positions``, with that data's row numbers.

    None stands for rows that are not the user's. With the data ``X``, its rows become the points.
    """
    witness = report.witness
    if not isinstance(witness, MercerWitness) or witness.rows is None:
        return report
    rows = None if positions is None else positions[witness.rows]
    points = witness.points if X is None else X[rows]
    return replace(report, witness=replace(witness, points=points, rows=rows))


def embed(points: Floats, dim: int | None) -> Floats:
    """Points of a coordinate subspace, as points in ``dim`` dimensions."""
    if dim is None or dim > _WIDEST_WITNESS:
        return points
    wide = np.zeros((*points.shape[:-1], dim))
    wide[..., : points.shape[-1]] = points
    return wide
