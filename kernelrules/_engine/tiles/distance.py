"""What a tile holds for each pair of rows. ``stages.pxd`` has the formulas."""

from typing import NamedTuple

import numpy as np

from ..._data.sparsity import dense
from ..._data.typing import Floats, Matrix

#: Features of 0 and 1 are held as the low bits of 2^52, which keeps each word an ordinary number.
_WORD = 52
_BLOCK_VALUES = 1 << 20


class Distance(NamedTuple):
    """A ``measure`` over the features, at their bandwidths, and a ``finish`` for its total."""

    measure: str = "squares"
    finish: str | None = None
    #: The bandwidth of a finish that needs the rows in their own units.
    width: float = 1.0

    @property
    def needs_origin(self) -> bool:
        """Whether moving all rows together would change it."""
        return self.measure in ("chi2", "bits") or self.finish in ("jaccard", "ratio", "overlap")

    @property
    def is_similarity(self) -> bool:
        """Whether a tile holds kernel values already."""
        return self.finish in ("ratio", "overlap")


EUCLIDEAN = Distance()


def as_bits(X: Matrix) -> Floats:
    """The rows for the measure "bits": which of their values are not zero."""
    n, d = X.shape
    n_words, step = -(-d // _WORD), 1 + _BLOCK_VALUES // d
    words = np.empty((n, n_words))
    for start in range(0, n, step):
        block = dense(X[start : start + step])
        flags = np.zeros((len(block), n_words, 64), dtype=bool)
        padded = np.pad(block != 0, ((0, 0), (0, n_words * _WORD - d)))
        flags[:, :, :_WORD] = padded.reshape(len(block), n_words, _WORD)
        words[start : start + step] = np.packbits(flags, 2, "little").view("<u8")[..., 0]
    return words + 2.0**_WORD
