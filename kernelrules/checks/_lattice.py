"""The search over Gram matrices of evenly spaced points.

On a lattice the Gram matrix is a convolution. So one evaluation of K on the differences and one
FFT give cᵀGc for every tapered wave c, exactly: a negative value is a witness as it stands.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, linalg

from .._data.typing import Floats

#: K at each row of lattice coordinates. NaN means unknown, and such a lattice is left out.
Slice = Callable[[Floats], Floats]

#: A real violation survives these changes of scale. One fitted to rounding errors does not.
_JITTER = 1 + 1e-4 * np.array([-4.3, 3.7, -2.9, 2.3, -1.7, 1.3, -0.7, 0.3])
#: The least violation that counts, as a share of the height.
_FAINTEST = 1e-9


class Violation(NamedTuple):
    """Points and a unit vector c with cᵀGc = ``value`` < 0."""

    value: float
    points: Floats
    coefficients: Floats


class Lattices:
    """Searches in one subspace.

    ``noise(spacing)`` is the error of a value on such a lattice, as a share of ``height``.
    """

    def __init__(
        self, values: Slice, dim: int, height: float, noise: Callable[[float], float]
    ) -> None:
        self._values = values
        self.dim = dim
        self.height = height
        self._noise = noise

    def eigenvectors(self, side: int, spacings: Iterable[float]) -> Violation | None:
        """The best violation among all coefficients on ``side`` points of a line."""
        steps = np.arange(side, dtype=np.float64)[:, None]
        trials = []
        for spacing in spacings:
            G = linalg.toeplitz(self._at(spacing * steps))
            if np.isfinite(G).all():
                trials.append((np.linalg.eigvalsh(G)[0], spacing, G))
        for lowest, spacing, G in self._promising(trials, side):
            # Few points make the best witness, so give up some of the violation for them.
            for count in (3, 4, 6, 8, 12, 16, 24, 32, side):
                values, vectors = np.linalg.eigh(G[:count, :count])
                if count == side or values[0] < min(0.1 * lowest, -1e-3):
                    break
            if found := self._confirm(vectors[:, 0], spacing):
                return found
        return None

    def across(self, place: float, spacing: float) -> Violation | None:
        """The best violation on two short runs of points, ``place`` apart.

        A Mercer kernel is nowhere rougher than at the origin, and this compares the two.
        """
        steps = np.arange(24.0)

        def gram(step: float) -> tuple[Floats, Floats]:
            points = np.append(step * steps, place + step * (steps + 0.37))[:, None]
            return points, self._at((points - points.T).reshape(-1, 1)).reshape(48, 48)

        points, G = gram(spacing)
        if not np.isfinite(G).all():
            return None
        values, vectors = np.linalg.eigh(G)
        value, c = values[0], vectors[:, 0]
        if not self._is_clear(value, len(c), 0.37 * spacing):
            return None
        if any(not c @ gram(factor * spacing)[1] @ c < 0.5 * value for factor in _JITTER):
            return None
        return Violation(float(value * self.height), points, c)

    def waves(self, side: int, spacings: Iterable[float]) -> Violation | None:
        """The best violation among tapered waves on a lattice of ``side`` points each way."""
        size = fft.next_fast_len(4 * side) if self.dim <= 2 and side**self.dim <= 4096 else 2 * side
        # A steep taper leaks less from the large values of the spectrum, and blurs it more.
        tapers = [np.sin(np.pi * np.arange(1, side + 1) / (side + 1))]
        tapers += [np.kaiser(side, beta) for beta in (6, 11) if side >= 2 * beta]
        tapers = [taper / np.linalg.norm(taper) for taper in tapers]
        overlaps = [self._outer(np.correlate(taper, taper, "full")) for taper in tapers]
        offsets = self._offsets(side)
        places = np.ix_(*[np.arange(1 - side, side) % size] * self.dim)
        padded = np.zeros((size,) * self.dim)
        trials = []
        for spacing in spacings:
            values = self._at_offsets(spacing * offsets).reshape(overlaps[0].shape)
            for taper, overlap in zip(tapers, overlaps, strict=True):
                padded[places] = values * overlap
                spectrum = fft.rfftn(padded).real
                at = np.unravel_index(spectrum.argmin(), spectrum.shape)
                trials.append((spectrum[at], spacing, taper, 2 * np.pi * np.array(at) / size))
        for _, spacing, taper, angles in self._promising(trials, side**self.dim):
            phase = np.tensordot(angles, np.indices((side,) * self.dim), 1)
            # The complex wave's value is the sum of those of its two parts.
            parts = [self._outer(taper) * wave(phase) for wave in (np.cos, np.sin)]
            for c in parts:
                norm = np.linalg.norm(c)
                if norm > 0.1 and (found := self._confirm(c / norm, spacing)):
                    return found
        return None

    def _at(self, coordinates: Floats) -> Floats:
        return self._values(coordinates) / self.height

    def _at_offsets(self, offsets: Floats) -> Floats:
        """`_at` a lattice's offsets, whose second half mirrors the first."""
        half = self._at(offsets[: len(offsets) // 2 + 1])
        return np.append(half, half[-2::-1])

    def _outer(self, factor: Floats) -> Floats:
        return reduce(np.multiply.outer, [factor] * self.dim)

    def _offsets(self, side: int) -> Any:
        return np.indices((2 * side - 1,) * self.dim).reshape(self.dim, -1).T - (side - 1.0)

    def _is_clear(self, value: float, count: int, spacing: float) -> bool:
        """Whether cᵀGc on this many points is negative beyond their rounding."""
        if not -np.inf < value < -_FAINTEST:
            return False
        return value < -_FAINTEST - 3 * count * self._noise(spacing)

    def _promising(self, trials: list[tuple], count: int) -> list[tuple]:
        """The lowest few trials beyond rounding, and the finest few: far out, noise can win."""
        below = [trial for trial in trials if self._is_clear(trial[0], count, trial[1])]
        lowest = sorted(below, key=lambda trial: trial[0])
        return lowest[:4] + sorted(lowest[4:], key=lambda trial: trial[1])[:: len(below) // 6 + 1]

    def _confirm(self, c: Floats, spacing: float) -> Violation | None:
        """The violation, if it is far beyond rounding and holds at nearby spacings."""
        side = len(c)
        shape = (2 * side - 1,) * self.dim
        overlap = fft.fftshift(fft.irfftn(np.abs(fft.rfftn(c, shape)) ** 2, shape)).ravel()
        offsets = spacing * self._offsets(side)
        value = overlap @ self._at_offsets(offsets)
        if not self._is_clear(value, c.size, spacing):
            return None
        if any(
            not overlap @ self._at_offsets(factor * offsets) < 0.5 * value for factor in _JITTER
        ):
            return None
        points = spacing * np.indices(c.shape, dtype=np.float64).reshape(self.dim, -1).T
        return Violation(float(value * self.height), points, c.ravel())
