"""A Gaussian as a series of products, each of one factor for the row and one for the query.

Along one feature, in bandwidths, and over nodes z that lie δ apart,

    exp(-(x - y)²) ≈ 2δ/√π · Σ exp(-2(x - z)²) · exp(-2(y - z)²).

So rows are spread onto the nodes once, and each query gathers from the nodes around it. No term is
negative, so nothing cancels. With D = |x - y|, the terms are exp(-D²) times the trapezoid rule for
a normal density about the midpoint, which gives both parts of the remainder:

- By Poisson's summation formula the whole series errs by a share of 2·exp(-π²/4δ²), whatever D is.
- A point takes only the nodes within R. Those dropped are R - D/2 or more from the midpoint, and
  add up to at most 2·exp(-2R² - 2(D - R)²) while D < 2R. From there on the pair is below exp(-4R²).

Points are handled by the cell, where they share their nodes and the sums are matrix products.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from ..._data.typing import Floats
from .factors import node_factors

Cells = NDArray[np.int64]

#: A cell's side has so few bits, and its number is so small, that its centre is an exact float.
_SIDE_BITS, FARTHEST_CELL = 8, 2**40
#: The first reach serves queries whose votes are at least this share of the weight around them.
_THINNEST = 1e-4
_ROUNDING = float(np.finfo(float).eps) / 2
#: More than all the terms that underflow can add up to, for each unit of weight.
_UNDERFLOW = 1e-290


class Lattice:
    """Nodes for a relative ``error``. A ``stretch`` above 1 reaches further into the tails.

    A cell has ``size`` nodes each way, and its points also take a ``halo`` of nodes on each side.
    """

    def __init__(self, widths: Floats, error: float, stretch: float = 1) -> None:
        self.d = d = len(widths)
        step = np.pi / 2 / np.sqrt(np.log(8 * d / error))
        reach = stretch * np.sqrt(np.log(4 * d / (error * _THINNEST)) / 2)
        self.halo = int(np.ceil(reach / step - 0.5))
        self.size = self.halo // 2 | 1  # odd, so that a node is at the centre
        self.window = self.size + 2 * self.halo
        mantissas, exponents = np.frexp(self.size * step * widths)
        self.sides = np.ldexp(np.floor(np.ldexp(mantissas, _SIDE_BITS)), exponents - _SIDE_BITS)
        self.steps = self.sides / widths / self.size
        # Half a step to the first node dropped, less what rounding can put a point outside a cell.
        self.reach = float((self.halo + 0.49) * self.steps.min())
        #: Cells further apart than this share no node.
        self.span = (self.window - 1) // self.size
        self._scale = np.prod(2 / np.sqrt(np.pi) * self.steps)
        self._rates = 2 * self.steps**2
        self._falls = np.exp(-np.outer(self._rates, np.arange(1, self.window - 1, 2)))

    def cells(self, points: Floats) -> Cells:
        """The cell of each point. Those beyond the farthest are put in it."""
        places = points / self.sides
        places.clip(-FARTHEST_CELL, FARTHEST_CELL, out=places)
        return np.floor(places, out=places).astype(np.int64)

    def _factors(self, points: Floats, cell: Cells) -> Floats:
        """(feature, node, point)"""
        places = (points - (cell + 0.5) * self.sides) / (self.sides / self.size)
        return node_factors(places, self._rates, self._falls)

    def spread(self, rows: Floats, values: Floats, cell: Cells, nodes: Sequence[slice]) -> Floats:
        """What rows of one cell add to some of its ``nodes``, for each column of ``values``."""
        factors = [part[at] for part, at in zip(self._factors(rows, cell), nodes, strict=True)]
        left = np.ascontiguousarray(values.T)
        for factor in factors[:-1]:
            left = (left[:, None] * factor).reshape(-1, len(rows))
        return (left @ factors[-1].T).reshape(-1, *map(len, factors))

    def gather(self, queries: Floats, cell: Cells, patch: Floats) -> Floats:
        """(query, sum) for queries of one cell, from a ``patch`` of its nodes for each sum."""
        *others, last = self._factors(queries, cell)
        sums = patch.reshape(-1, self.window) @ last
        for factor in reversed(others):
            sums = np.einsum("snq,nq->sq", sums.reshape(-1, *factor.shape), factor)
        scaled: Floats = sums.T * self._scale
        return scaled

    def dropped(self, weights: Floats, total_weight: float) -> Floats:
        """For each cell of a box, with these weights, the most that a query's dropped terms weigh.

        Past D = R, exp(-2(D - R)²) also bounds the Gaussian along each of the other features.
        """
        apart = np.maximum(abs(np.arange(-self.span, self.span + 1)) - 1.01, 0)
        for axis, step in enumerate(self.steps):
            beyond = (apart * self.size * step - self.reach).clip(0, self.reach)
            weights = correlate1d(weights, np.exp(-2 * beyond**2), axis, mode="constant")
        # Rows outside the span are two halos away, which is a little less than 2R.
        far = 2 * np.exp(-(((2 * self.halo - 0.01) * self.steps.min()) ** 2)) + _UNDERFLOW
        bound: Floats = 2 * self.d * np.exp(-2 * self.reach**2) * weights + far * total_weight
        return bound

    def share(self, depth: Floats | float, n_additions: int) -> Floats:
        """The relative error of the whole series and of rounding, at votes of weight·exp(-depth).

        An exponent errs by a few roundings of itself, and of a squared offset within a cell. By
        Gibbs' inequality the exponents' mean, weighted by their terms, is below depth + d.
        """
        series = 2.01 * np.exp(-((np.pi / 2 / self.steps) ** 2)).sum()
        roundings = 32 * (depth + self.d) + self.d * (4 * self.reach**2 + 9 * self.window + 32)
        share: Floats = series + 1.01 * _ROUNDING * (roundings + n_additions)
        return share
