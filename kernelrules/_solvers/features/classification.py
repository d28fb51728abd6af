"""What the solvers of linear classifiers take and return."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats, Indices
from ..._parallel.shards import Shards
from .matrix import Features


@dataclass(frozen=True)
class LabelledRows:
    """One shard's features, which end in a column of ones. Weights are positive and include C."""

    features: Features
    labels: Indices
    weights: Floats


class LinearProblem(NamedTuple):
    """Shards of `LabelledRows`, and their sizes."""

    shards: Shards
    n_rows: int
    width: int
    #: The total weight of each class. All are positive.
    class_totals: Floats

    @property
    def penalised(self) -> Floats:
        """One for each coefficient, but zero for the intercept."""
        return np.append(np.ones(self.width - 1), 0)

    @property
    def scored_classes(self) -> range:
        """The classes that get a score: of two, only the second."""
        return range(len(self.class_totals) == 2, len(self.class_totals))


class LinearFit(NamedTuple):
    """A column of coefficients for each score, with the intercepts in the last row."""

    coef: Floats
    n_iter: int
    #: The figure that ``tol`` bounds, if the solver converged.
    error: float
