"""The distances that a radial kernel can take, each as scikit-learn defines it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from .._data.sparsity import dense, unit_rows
from .._data.spread import extent
from .._data.typing import Floats, Matrix
from ..kernels._program import Program

#: The largest difference has no sum over stored values, so sparse rows up to this size go dense.
_DENSE_VALUES, _DENSE_FEATURES = 1 << 24, 4096
#: Room for a pole or a meridian that was stored in float32.
_ANGLE_ROUNDING = 1e-6
_CENTRE_SAMPLE = 127


def _as_given(X: Matrix, rows: Matrix, are_queries: bool) -> Matrix:
    return X


def _dense_if_small(X: Matrix, rows: Matrix, are_queries: bool) -> Matrix:
    n, d = rows.shape
    return dense(X) if n * d <= _DENSE_VALUES and d <= _DENSE_FEATURES else X


def _directions(X: Matrix, rows: Matrix, are_queries: bool) -> Matrix:
    """Zero rows and zero queries get an axis each, at right angles to everything else."""
    units, is_zero = unit_rows(X)
    axes = np.outer(is_zero, [1.0 * are_queries, 1.0 - are_queries])
    if sparse.issparse(X):
        return sparse.hstack([units, sparse.csr_array(axes)], format="csr")
    return np.hstack([units, axes])


def _on_the_sphere(X: Matrix, rows: Matrix, are_queries: bool) -> Floats:
    """East, north and down from the rows' middle, so that a town's distances keep their digits."""
    sample = np.sort(dense(rows[:: 1 + rows.shape[0] // _CENTRE_SAMPLE]), axis=0)
    middle, places = sample[len(sample) // 2], dense(X)
    rise, turn = (places - middle).T
    across = np.cos(places[:, 0])
    bend = 2 * across * np.sin(turn / 2) ** 2
    north = np.sin(rise) + np.sin(middle[0]) * bend
    down = 2 * np.sin(rise / 2) ** 2 + np.cos(middle[0]) * bend
    return np.stack([across * np.sin(turn), north, down], axis=1)


class Metric(NamedTuple):
    """The engine's ``measure`` and ``finish``, on ``mapped(X, rows, are_queries)``."""

    name: str
    measure: str
    finish: str | None
    mapped: Callable[[Matrix, Matrix, bool], Matrix] = _as_given
    #: The largest distance, if there is one. Such a metric has one bandwidth, in its own units.
    diameter: float | None = None

    @property
    def one_width(self) -> bool:
        return self.diameter is not None

    def check(self, X: Matrix) -> None:
        """Refuse rows that the metric cannot mean."""
        if self.finish != "arc":
            return
        if X.shape[1] != 2:
            raise ValueError(
                "metric='haversine' needs two features, latitude and longitude in radians, but X "
                f"has {X.shape[1]}."
            )
        sizes = np.abs(extent(X)).max(axis=0)
        for name, size, limit in zip(["latitude", "longitude"], sizes, [0.5, 2], strict=True):
            if size > limit * np.pi + _ANGLE_ROUNDING:
                raise ValueError(
                    "metric='haversine' takes latitude and then longitude, in radians, but X has "
                    f"a {name} of size {size:.6g}, above {limit * np.pi:.4g}. Convert degrees "
                    "with numpy.radians."
                )

    def check_widths(self, widths: Any) -> None:
        """Refuse a width for each feature where there can be only one."""
        if self.one_width and np.size(widths) > 1:
            raise ValueError(
                f"metric={self.name!r} takes one bandwidth, in the units of its distance, and not "
                "a width for each feature. From a fitted rule, pass bandwidth_[0]."
            )

    def check_kernel(self, program: Program) -> None:
        """Refuse a window kernel that cannot be a function of this distance."""
        if (
            self.finish is None
            or program.is_radial
            or (program.is_stretched and not self.one_width)
        ):
            return
        raise ValueError(
            f"metric={self.name!r} needs a radial kernel of one width, such as 'gaussian', but "
            f"{program.kernel._label()} tells the features apart, by their offsets, their columns "
            "or a width for each feature."
        )

    def spread(self, X: Matrix) -> float:
        """The root-mean-square distance between a few rows over √2, as a standard deviation is."""
        has_spare_columns = sparse.issparse(X) and self.finish != "arc"
        X = dense(X[:, np.union1d(X.indices, [0])] if has_spare_columns else X)
        distances = pairwise_distances(X != 0 if self.name == "jaccard" else X, metric=self.name)
        return float(np.sqrt(np.mean(distances**2) / 2)) or 1.0


METRICS = {
    metric.name: metric
    for metric in [
        Metric("euclidean", "squares", None),
        Metric("manhattan", "absolute", "squared"),
        Metric("chebyshev", "largest", "squared", _dense_if_small),
        Metric("cosine", "squares", "cosine", _directions, 2.0),
        Metric("jaccard", "squares", "jaccard", diameter=1.0),
        Metric("haversine", "squares", "arc", _on_the_sphere, np.pi),
    ]
}
