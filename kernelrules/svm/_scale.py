"""The scale of the features: the default gamma, and the warning when they are not comparable."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.nonempty import NonemptyColumns
from .._data.sparsity import take_columns
from .._data.spread import mean_and_variance, spread, warn_if_lopsided
from .._data.typing import Floats
from ..kernels._base import Kernel
from ..kernels._program import describe

#: Values that are enough to compare the features' spreads.
_SAMPLE_VALUES, _FEWEST_ROWS = 1 << 17, 256


class Scale:
    """The training rows and their weights. Their moments are computed once, if they are needed."""

    def __init__(self, X: Any, weights: Floats) -> None:
        self.X, self.weights = X, weights
        self._nonempty = NonemptyColumns(X)
        self._moments: tuple[Floats, Floats] | None = None
        self._columns = self._nonempty.columns

    def seen_by(self, kernel: Kernel) -> "Scale":
        """That of the columns that the kernel's windows use, each in the unit of its own width."""
        units = describe(kernel).window_units(self.X.shape[-1])
        if units is None:
            return self
        used = np.flatnonzero(units < np.inf)
        X = take_columns(self.X, used) * (1 / units[used])
        seen = Scale(X.tocsr() if sparse.issparse(X) else X, self.weights)
        seen._columns = used if seen._columns is None else used[seen._columns]
        return seen

    def gamma(self) -> float:
        """``gamma="scale"``: 1 / (n_features * X.var()), with each row counted by its weight."""
        if self._moments is None:
            self._moments = mean_and_variance(self._nonempty.narrow(self.X), self.weights)
        means, variances = self._moments
        n_features = self.X.shape[1]
        n_empty, offsets = n_features - len(means), means - means[0]
        level = (offsets.sum() - n_empty * means[0]) / n_features
        total = (variances + (offsets - level) ** 2).sum()
        total += n_empty * (means[0] + level) ** 2
        return float(1 / total) if total > 1e-300 else 1.0

    def _spreads(self) -> Floats:
        if self._moments is not None:
            return np.sqrt(self._moments[1])
        X, weights = self._nonempty.narrow(self.X), self.weights
        step = 1 + np.count_nonzero(weights) // max(_FEWEST_ROWS, _SAMPLE_VALUES // X.shape[1])
        if step == 1:
            return spread(X, weights)
        rows = np.flatnonzero(weights)[::step]
        return spread(X[rows], weights[rows])

    def warn_if_lopsided(self, estimator: Any) -> None:
        warn_if_lopsided(estimator, self._spreads(), self._columns)
