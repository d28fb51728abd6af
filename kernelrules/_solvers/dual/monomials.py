"""The explicit features of a polynomial kernel, of which the linear kernel is one.

On years, prices or timestamps such a kernel's values are so large that float64 drops what tells
the rows apart. The features, less those of a central row, keep it.
"""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from ..._data.sparsity import dense
from ..._data.typing import Floats, Indices, Matrix

#: At a higher degree a feature's values leave float64's range unless they all are near 1.
_HIGHEST_DEGREE = 100


class Expansion(NamedTuple):
    """The kernel height·(gamma·x·y + coef0)^degree, with ``coef0`` not negative."""

    degree: int = 1
    gamma: float = 1.0
    coef0: float = 0.0
    height: float = 1.0

    def width(self, n_features: int) -> float:
        """The number of monomials."""
        if not 0 < self.degree <= _HIGHEST_DEGREE:
            return np.inf
        return min(comb(n_features + bool(self.coef0) + self.degree - 1, self.degree), 2**62)


@dataclass(frozen=True)
class Monomials:
    """φ(x) − φ(origin), where φ(x)·φ(y) is the kernel. Without an ``origin``, φ(x) itself."""

    expansion: Expansion
    n_features: int
    origin: Floats | None

    @property
    def width(self) -> int:
        return int(self.expansion.width(self.n_features))

    def at_origin(self) -> Floats:
        """What `of` takes off."""
        if self.origin is None:
            return np.zeros(self.width)
        return Monomials(self.expansion, self.n_features, None).of(self.origin[None])[0]

    def of(self, X: Matrix) -> Floats:
        """The features of these rows, in a new array."""
        _, gamma, coef0, height = self.expansion
        origin = np.zeros(self.n_features) if self.origin is None else self.origin
        offsets, origin = (dense(X) - origin) * gamma**0.5, origin * gamma**0.5
        if coef0:  # It is one more feature, which is constant.
            on_rows, at_origin = (coef0**0.5, 0) if self.origin is None else (0, coef0**0.5)
            offsets = np.column_stack([offsets, np.full(len(offsets), on_rows)])
            origin = np.append(origin, at_origin)
        values, base = offsets, origin
        for parents, last, factors in self._products:
            # m(x)·x − m(o)·o, in terms that do not cancel.
            values = values[:, parents] * (offsets + origin)[:, last]
            values += base[parents] * offsets[:, last]
            values *= factors
            base = base[parents] * origin[last] * factors
        return values if height == 1 else values * height**0.5

    @cached_property
    def _products(self) -> list[tuple[Indices, Indices, Floats]]:
        """For each degree from 2: every monomial's parent, its last feature, and their factor."""
        d = self.n_features + bool(self.expansion.coef0)
        last, powers, products = np.arange(d), np.ones(d), []
        for degree in range(2, self.expansion.degree + 1):
            counts = d - last
            parents = np.repeat(np.arange(len(last)), counts)
            steps = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
            last, powers = last[parents] + steps, np.where(steps, 1, powers[parents] + 1)
            products.append((parents, last, np.sqrt(degree / powers)))
        return products
