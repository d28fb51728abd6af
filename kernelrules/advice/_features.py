"""The features that a model will see, and the kinds of matrix whose rows are one whole."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import Binarizer, Normalizer, StandardScaler, normalize

from .._data.sparsity import dense
from .._data.spread import spread
from .._data.typing import Floats, Matrix

#: A feature whose spread is this many times another's outweighs it 100-fold in a squared distance.
_UNEVEN_SPREADS = 10
#: Lengths and sums are equal within this share, which allows for rounding in a file.
_EQUAL = 2e-3
#: Fewer bits are the flags of an ordinary table, fewer bins a pair of shares, and fewer rows may
#: agree by chance.
_FEWEST_BITS, _FEWEST_BINS, _FEWEST_ROWS = 32, 3, 10
#: A few wild values aside, a bin of a histogram does not hold nearly all of every row.
_FULLEST_BIN = 0.9
#: Rows that show the mean χ² distance.
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Features:
    steps: list[Any]
    #: The reasons for the steps.
    lines: list[str]
    n_features: int
    kernel: Literal["rbf", "tanimoto", "chi2", "haversine"] = "rbf"
    #: About 1 over the mean distance. None for complete numbers under a Gaussian: they get an SVM
    #: or landmark features even for a quantity, since programs tune those steps by name.
    gamma: float | None = None
    has_text: bool = False


def whole_rows(X: Matrix) -> Features | None:
    """For fingerprints, rows of unit length and histograms, whose columns must not be rescaled."""
    (n, d), values = X.shape, X.data if sparse.issparse(X) else X
    if n < _FEWEST_ROWS or d < 2 or not values.any():
        return None
    if ((values == 0) | (values == 1)).all():
        # One-hot categories set as many bits in every row.
        if d < _FEWEST_BITS or values.sum() >= n * d / 2 or not np.ptp(X.sum(axis=1)):
            return None
        line = (
            "The rows are 0/1 fingerprints, where shared bits are what counts. So they stay "
            "unscaled, and the binarizer only holds new rows to 0 and 1."
        )
        return Features([Binarizer()], [line], d, "tanimoto", 1.0)
    if not spread(X, np.ones(n)).any():
        return None
    if _all_near(np.sqrt((X * X).sum(axis=1)), 1):
        line = (
            "The rows have unit length, as TF-IDF and embeddings do, so they stay unscaled: "
            "standardising would blow up rare features, and distances already follow the cosine. "
            "The normalizer only holds new rows to that length."
        )
        return Features([Normalizer()], [line], d)
    sums = X.sum(axis=1)
    if d < _FEWEST_BINS or values.min() < 0 or not _all_near(sums, np.median(sums[sums > 0])):
        return None
    if X.sum(axis=0).max() > _FULLEST_BIN * sums.sum():
        return None
    sample = dense(normalize(X[np.random.default_rng(0).permutation(n)[:_SAMPLE_ROWS]], "l1"))
    distance = -additive_chi2_kernel(sample[:, sample.any(axis=0)]).mean()
    line = (
        "The rows are histograms, since none has a negative value and all have one sum. The "
        "normalizer makes that sum 1, and the bins are not scaled apart."
    )
    return Features([Normalizer("l1")], [line], d, "chi2", float(f"{1 / (distance or 1):.3g}"))


def _all_near(sizes: Floats, size: float) -> bool:
    """Empty rows, such as documents without a known word, do not count."""
    return bool((abs(sizes[sizes > 0] - size) <= _EQUAL * size).all())


def plain_numbers(X: Matrix, names: Any, remarks: list[str]) -> Features:
    spreads = spread(X, np.ones(X.shape[0]))
    widest, narrowest = spreads.argmax(), np.where(spreads > 0, spreads, np.inf).argmin()
    line = "The pipeline standardises the features first."
    if spreads[widest] > _UNEVEN_SPREADS * spreads[narrowest]:
        names = names or range(len(spreads))
        line = (
            f"The features are on very different scales: feature {names[widest]!r} spreads "
            f"{spreads[widest] / spreads[narrowest]:,.0f} times as widely as feature "
            f"{names[narrowest]!r} and would drown it, so the pipeline standardises them first."
        )
    return Features(
        [StandardScaler(with_mean=not sparse.issparse(X))], [line, *remarks], X.shape[1]
    )
