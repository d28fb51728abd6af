"""A report on how local a fitted rule really is."""

from dataclasses import dataclass

from .._data.typing import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What ``diagnose`` found. Print it.

    Attributes
    ----------
    n_queries : int
    empty_share : float
        The share of queries that no row reaches.
    effective_neighbours : float
        The median of 1 / sum(W ** 2) over the other queries, or 0 if there are none.
    alpha : float
        That, as a share of the training rows.
    span_per_feature : ndarray of shape (n_features,)
        A window's diameter as a share of each feature's range, at most 1. A window ends where
        the kernel falls to 1/e of its height or, for the compact built-in kernels, to zero.
    span : float
        Their geometric mean over the features that vary.
    n_varying : int
        How many features vary.
    uniform_span : float
        ``alpha ** (1 / n_varying)``: the edge of a cube with that share of uniform data.
    """

    n_queries: int
    empty_share: float
    effective_neighbours: float
    alpha: float
    span_per_feature: Floats
    span: float
    n_varying: int

    @property
    def uniform_span(self) -> float:
        return float(self.alpha ** (1 / max(1, self.n_varying)))

    def __repr__(self) -> str:
        lines = [
            f"Empty windows:         {self.empty_share:.1%} of {self.n_queries:,} queries",
            f"Effective neighbours:  {self.effective_neighbours:,.1f} (median), "
            f"alpha = {self.alpha:.2g} of the rows",
            f"A window spans:        {self.span:.0%} of a typical feature's range",
            f"alpha^(1/d), d = {self.n_varying:<4}  {self.uniform_span:.0%}, "
            "which uniform data would need for as many neighbours",
        ]
        if self.empty_share > 0.1:
            lines.append("Many windows are empty: widen the bandwidth, or use the Gaussian kernel.")
        if self.span > 0.5:
            lines.append(
                "The windows are not local. Try fewer features, or bandwidth='loo-per-feature'."
            )
        return "\n".join(lines)
