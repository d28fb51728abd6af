"""A traced profile as the engine's lookup table, with all that its pieces show of it."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from .._data.typing import Floats
from .expression import Expression
from .intervals import can_enclose
from .pieces import N_TERMS, TOLERANCE, cover
from .tracing import Untraceable

#: A float32 piece has this many coefficients, and may err by this share of the profile's height.
_FLOAT32_TERMS, _FLOAT32_TOLERANCE = 4, 2.0**-20
#: Smaller float32 coefficients are dropped, since their products would be subnormal and slow.
_FLOAT32_LEAST = 1e-29
#: A table serves if its holes cover less than this share of a doubling, not counting those ...
_MOST_HOLES = 0.01
#: ... below this share of the profile's squared width, where distances seldom fall.
_SELDOM = 1e-6
#: A profile that is above this share of its height just before it ends has an edge, not a tail.
_UNDERFLOW = 1e-100
#: Row k holds the powers of t in the k-th Chebyshev polynomial.
_TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly(row), (0, N_TERMS))[:N_TERMS] for row in np.eye(N_TERMS)]
)


class ProfileTable:
    """Polynomials for a formula in r, on pieces of s = r². It does not change once it is made.

    Attributes
    ----------
    pieces : Pieces
        For every s. The engine searches these where the ``grid`` has NaN.
    height : float
        The size of the profile at 0 or, if that is 0, its largest.
    edge : float
        The last s at which the profile is not zero, or infinity if it only underflows.
    """

    def __init__(self, expression: Expression) -> None:
        pieces, run, self.height = cover(expression)
        self.pieces, self.powers = pieces, pieces.terms @ _TO_POWERS
        #: A bound on the size of the profile, and of the table, from each piece on.
        self.ceiling = np.maximum.accumulate((pieces.size + pieces.error)[::-1])[::-1]
        last = float(np.nextafter(pieces.stop[np.flatnonzero(self.ceiling).max(initial=0)], 0))
        abrupt = self.ceiling[self.piece_at(0.99 * last)] > _UNDERFLOW * self.height
        self.edge = last if abrupt and not self.ceiling[-1] else np.inf
        #: The powers of two between which the ``grid`` has equal pieces.
        self.span = float(run.start[0]), float(run.stop[-1])
        (below, above), (below_error, above_error) = self._ends()
        self._starts = np.r_[0, run.start, self.span[1]]
        self._terms = np.vstack([below, run.terms, above])
        self._errors = np.r_[below_error, run.error, above_error]
        self._float64 = self._terms @ _TO_POWERS

    def piece_at(self, s: Any) -> Any:
        return np.maximum(np.searchsorted(self.pieces.start, s, side="right") - 1, 0)

    @cached_property
    def envelope(self) -> tuple[Floats, Floats]:
        """Squared radii, and -log of the most that the profile's size can be from each on."""
        with np.errstate(divide="ignore"):
            return self.pieces.start[::4].copy(), -np.log(self.ceiling[::4])

    @cached_property
    def is_dense(self) -> bool:
        """Whether the holes are so few that the table is quicker than the profile itself."""
        pieces = self.pieces
        width = pieces.start[np.argmax(self.ceiling < self.height / 2)] or 1.0
        holes = pieces[pieces.holes & (pieces.size > 0) & (pieces.stop > _SELDOM * width)]
        return bool((1 - holes.start / holes.stop).sum() < _MOST_HOLES)

    @cached_property
    def has_float32(self) -> bool:
        """Whether float32 has the range for the profile, and a cubic will do on most pieces."""
        rejected = np.isnan(self._float32[0][:, 0]) & ~np.isnan(self._terms[:, 0])
        return bool(1e-12 < self.height < 1e12 > self.ceiling[1] and rejected.mean() < _MOST_HOLES)

    def grid(self, float32: bool) -> NDArray[Any]:
        """Coefficients by rising power of t: below the ``span``, for its pieces, and above it."""
        return self._float32[0] if float32 else self._float64

    def errors(self, float32: bool) -> Floats:
        """For each of the ``pieces``, how far the engine's value may be from the profile's."""
        pieces, place = self.pieces, np.searchsorted(self._starts, self.pieces.start, "right")
        errors = np.where(np.isnan(self._terms[place - 1, 0]), 0, self._errors[place - 1])
        errors = np.maximum(errors, pieces.error)
        if float32:
            errors += self._float32[1][place - 1] + 2.0**-22 * pieces.size
        return np.where(pieces.size > 0, errors, 0)

    def _ends(self) -> tuple[Floats, Floats]:
        """The constant series for all s below the span and above it, and their errors."""
        below = self.pieces[self.pieces.stop <= self.span[0]]
        above = self.pieces[self.pieces.start >= self.span[1]]
        # Above, it must be 0, which is also the value for a row that is left out.
        values = np.array([below.terms[0, 0], 0])
        errors = np.array([below.high.max() - below.low.min(), above.size.max()])
        sound = (errors <= TOLERANCE * self.height) & ~np.array([below.holes.any(), False])
        return np.where(sound, values, np.nan)[:, None] * np.eye(1, N_TERMS), errors

    @cached_property
    def _float32(self) -> tuple[NDArray[np.float32], Floats]:
        """The grid with its series cut short, and the error that this adds."""
        kept, size = self._terms[:, :_FLOAT32_TERMS], abs(self._terms).sum(axis=1)
        powers = kept @ _TO_POWERS[:_FLOAT32_TERMS, :_FLOAT32_TERMS]
        dropped = np.where(abs(powers) < _FLOAT32_LEAST, powers, 0)
        errors = abs(self._terms[:, _FLOAT32_TERMS:]).sum(axis=1) + abs(dropped).sum(axis=1)
        errors += 2.0**-21 * abs(powers[:, 1:]).sum(axis=1)
        sound = errors <= _FLOAT32_TOLERANCE * np.maximum(size, self.height)
        powers = np.where(sound[:, None], powers - dropped, np.nan)
        return powers.astype(np.float32), np.where(sound, errors, 0)


@lru_cache(maxsize=32)
def tabulate(expression: Expression) -> ProfileTable:
    """The formula's table. It raises `Untraceable` if nothing is known of one of its steps."""
    for step in expression.steps:
        if not can_enclose(step.name):
            raise Untraceable(f"it calls {step.name}, for which there are no bounds")
    with np.errstate(all="ignore"):
        return ProfileTable(expression)
