"""The scale of the features: the default gamma, and the warning when they are not comparable."""

import warnings
from typing import Any

import numpy as np

from .._spread import mean_and_variance, spread
from .._typing import Floats, Matrix
from ..checks.gate import _callers_level

#: A feature this many times narrower than another hardly counts in a distance.
_LOPSIDED = 200
#: Values that are enough to see it.
_SAMPLE_VALUES, _FEWEST_ROWS = 1 << 17, 256


def scale_gamma(X: Matrix, weights: Floats) -> float:
    """``gamma="scale"``: 1 / (n_features * X.var()), with each row counted by its weight."""
    means, variances = mean_and_variance(X, weights)
    variance = variances.mean() + (means - means[0]).var()
    return float(1 / (X.shape[1] * variance)) if variance > 1e-300 else 1.0


def warn_if_lopsided(estimator: Any, X: Matrix, weights: Floats) -> None:
    """Warn when most features are too narrow to count beside the widest."""
    rows = np.flatnonzero(weights)
    rows = rows[:: 1 + len(rows) // max(_FEWEST_ROWS, _SAMPLE_VALUES // X.shape[1])]
    spreads = spread(X[rows], weights[rows])
    widest = int(np.argmax(spreads))
    shares = spreads[spreads > 0] / spreads[widest]
    narrow = shares[shares * _LOPSIDED <= 1]
    # Thousands of rare words are each narrow, and together they count.
    if 2 * len(narrow) >= len(shares) > 1 and narrow @ narrow < 0.01:
        names = getattr(estimator, "feature_names_in_", range(X.shape[1]))
        warnings.warn(
            f"Feature {names[widest]!r} has a spread {1 / np.median(narrow):,.0f} times that of "
            f"{len(narrow)} of the other {len(shares) - 1}, which a kernel of distances then all "
            "but ignores. Unless that is meant, scale the features: "
            f"make_pipeline(StandardScaler(), {type(estimator).__name__}()). Scaling usually "
            "gives a much better model.",
            UserWarning,
            stacklevel=_callers_level(),
        )
