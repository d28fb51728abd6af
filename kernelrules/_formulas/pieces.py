"""A formula in s = r² as polynomials on pieces of the axis, each with a proved error.

    0 | doublings of s | 64 pieces to each doubling, where the formula moves | doublings of s

A piece that is not accurate enough is cut into 16, down to single numbers, which finds each kink
and jump to the last bit. What still fails is a hole, where the profile itself must be asked.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from .._data.typing import Floats, Mask
from .expression import Expression
from .intervals import Interval
from .smoothness import DISCS, examine

#: The leading bits of s that choose a piece within a doubling, and a polynomial's coefficients.
#: The engine's ``lookup.h`` has the same two numbers.
PIECE_BITS, N_TERMS = 6, 8
#: A piece's error may be this share of the profile's height.
TOLERANCE = 2.0**-42
#: Pieces lie between these powers of two, which float32 holds too.
_LOWEST, _HIGHEST = -100, 100
#: Rows are at most 1e140 widths apart in each feature, so s is below this power of two.
_TOP = 964
#: Pieces go on for four doublings after the profile has fallen to this share of its height.
_FAINT = 2.0**-60
#: The most pieces that are cut in one round. A profile with more breaks gets no table.
_MOST_CUTS = 512
_CUT = 16

_NODES = chebyshev.chebpts1(N_TERMS)
_FROM_SAMPLES = np.linalg.inv(chebyshev.chebvander(_NODES, N_TERMS - 1))
#: Interpolating at the nodes magnifies their noise by under 2.3, and the value has its own.
_NOISE_GAIN = 3.5
#: The interpolation error on half-width a is at most a times this, times the slope on a disc.
_REMAINDER = 2.0 ** (1 - N_TERMS) / N_TERMS / (DISCS[1:] - 1) ** (N_TERMS - 1)


@dataclass(frozen=True)
class Pieces:
    """Each piece holds the s from ``start`` up to ``stop``. A hole's ``terms`` are NaN."""

    start: Floats
    stop: Floats
    #: (piece, N_TERMS): a Chebyshev series in t, which goes from -1 at start to 1 at stop.
    terms: Floats
    error: Floats
    #: Bounds on the formula.
    low: Floats
    high: Floats
    #: Whether cutting the piece up could help.
    curable: Mask

    def __getitem__(self, which: Mask | NDArray[np.intp] | slice) -> "Pieces":
        return Pieces(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def size(self) -> Floats:
        return np.maximum(self.high, -self.low)

    @property
    def holes(self) -> Mask:
        return np.isnan(self.terms[:, 0])


def _fit(expression: Expression, start: Floats, stop: Floats, height: float) -> Pieces:
    """The better of an interpolant and a constant on each piece, or a hole."""
    last, half = np.nextafter(stop, 0), (stop - start) / 2
    local = examine(expression, start, last, half)
    values = Interval(*(np.broadcast_to(part, start.shape) for part in local.range))
    at = np.minimum(start + half * (1 + np.r_[-1, 0, 1, _NODES][:, None]), last)
    samples = expression(np.sqrt(at))
    terms = (_FROM_SAMPLES @ (samples[3:] - samples[1])).T
    terms[:, 0] += samples[1]
    slopes = np.broadcast_to(local.slopes, (len(DISCS), len(start)))
    noise = _NOISE_GAIN * local.noise + 2.0**-51 * abs(terms).sum(axis=1)
    error = np.fmin.reduce(half * _REMAINDER * slopes[1:]) + noise
    # The bound takes the accuracy of NumPy's and SciPy's functions on trust. Samples test that.
    seen = chebyshev.chebval((at[:3] - start) / half - 1, terms.T, tensor=False) - samples[:3]
    error = np.maximum(error, 2 * abs(seen).max(axis=0))
    reach = abs(terms[:, 1:]).sum(axis=1) + error
    low, high = np.fmax(values.low, terms[:, 0] - reach), np.fmin(values.high, terms[:, 0] + reach)

    size, tolerance = np.maximum(high, -low), TOLERANCE * np.fmax(height, abs(samples[1]))
    flat = ~(error < high - low)
    terms[flat], error[flat] = 0, (high - low)[flat]
    terms[flat, 0] = samples[1, flat]
    # A value with no sound digit is better left out, and one near underflow is slow.
    faint = ((error > size / 100) | (size < 1e-280)) & (size <= tolerance / 8)
    terms[faint], error[faint] = 0, size[faint]
    failed = ~(error <= tolerance) | values.nan | ~np.isfinite(samples).all(axis=0)
    terms[failed], error[failed] = np.nan, 0
    hopeless = (start == last) | ~np.isfinite(samples).any(axis=0)
    hopeless |= np.isfinite(slopes[-1]) & (noise > tolerance)
    return Pieces(start, stop, terms, error, low, high, failed & ~hopeless)


def _cut(start: Floats, stop: Floats, count: int) -> tuple[Floats, Floats]:
    """Each piece as ``count`` equal ones, or as its single numbers if it has fewer."""
    first, end = start.view(np.int64)[:, None], stop.view(np.int64)[:, None]
    edges = (first + (end - first) * np.arange(count + 1) // count).view(np.float64)
    kept = edges[:, 1:] > edges[:, :-1]
    return edges[:, :-1][kept], edges[:, 1:][kept]


def _joined(parts: list[Pieces]) -> Pieces:
    whole = Pieces(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Pieces)))
    return whole[np.argsort(whole.start)]


def cover(expression: Expression) -> tuple[Pieces, Pieces, float]:
    """Pieces for every s; the run of equal ones, before any was cut; and the profile's height."""
    edges = np.r_[0, np.nextafter(0, 1), np.ldexp(1.0, np.arange(_LOWEST, _TOP))]
    values = abs(expression(np.sqrt(edges)))
    height = float(values[0] if 0 < values[0] < np.inf else values[values < np.inf].max(initial=0))
    rough = _fit(expression, edges[:-1], edges[1:], height)

    # The run starts where the profile leaves its value at 0, and ends after it has faded.
    drift = np.maximum.accumulate(rough.high) - np.minimum.accumulate(rough.low)
    first = max(int(np.argmax(~(drift <= TOLERANCE * height / 8))), 2)
    alive = np.flatnonzero(rough.size > _FAINT * height).max(initial=0)
    end = min(alive + 5, np.flatnonzero(rough.size).max(initial=0) + 1, 2 + _HIGHEST - _LOWEST)
    first = min(first, 1 + _HIGHEST - _LOWEST)
    run = slice(first, max(end, first + 1))
    equal = _cut(rough.start[run], rough.stop[run], 2**PIECE_BITS)
    grid = pending = _fit(expression, *equal, height)

    done = [rough[: run.start], rough[run.stop :]]
    while 0 < np.count_nonzero(pending.curable) <= _MOST_CUTS:
        done.append(pending[~pending.curable])
        failed = pending[pending.curable]
        pending = _fit(expression, *_cut(failed.start, failed.stop, _CUT), height)
    return _joined([*done, pending]), grid, height
