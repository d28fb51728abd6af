"""A kernel as the rest of the package sees it. Nothing above this module tests a kernel's type."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .._data.typing import Floats
from .._formulas.expression import Expression
from ._base import Facts, Kernel, Pairing
from ._reading import read_profile

#: Where a plugin is sampled: 24 radii to each doubling.
RADII = np.exp2(np.arange(-40 * 24, 40 * 24 + 1) / 24)
_NO_FACTS = Facts()


class Program(NamedTuple):
    """``kernel`` is ``height * inner.scaled(width)``."""

    kernel: Kernel
    inner: Any
    width: float
    height: float
    #: What ``inner`` is a function of, and what each of the kernels that it is made from is.
    pairing: Pairing
    inputs: frozenset[Pairing]
    #: What is known of ``inner``, if it is a built-in.
    facts: Facts

    @property
    def is_window(self) -> bool:
        """Whether it depends on the offset between two rows alone, as a kernel rule needs."""
        return self.pairing in (Pairing.DISTANCE, Pairing.OFFSET)

    @property
    def has_width(self) -> bool:
        return bool(self.inputs & {Pairing.DISTANCE, Pairing.OFFSET})

    @property
    def takes_objects(self) -> bool:
        """Whether rows may be something other than vectors of numbers."""
        return self.inputs == {Pairing.OBJECTS}

    @property
    def sees_only_geometry(self) -> bool:
        """Whether it depends on distances and dot products alone."""
        return self.inputs <= {Pairing.DISTANCE, Pairing.DOT}

    @property
    def formula(self) -> str | None:
        """The engine's name for the kernel, if it is a built-in as it stands."""
        return self.facts.formula if self.inner is self.kernel else None

    @property
    def power(self) -> tuple[int, float, float] | None:
        """(degree, gamma, coef0), if ``inner`` is the polynomial or the linear kernel."""
        if self.facts.formula == "power":
            return int(self.inner.degree), float(self.inner.gamma), float(self.inner.coef0)
        return (1, 1.0, 0.0) if self.facts.formula == "linear" else None

    def parts(self) -> list[Kernel]:
        """Those of a composite that the engine cannot run whole, if it can run some of them."""
        runs_whole = self.pairing in (Pairing.DISTANCE, Pairing.MEASURE, Pairing.DOT)
        mixed = self.inputs & {Pairing.DISTANCE, Pairing.MEASURE} and not runs_whole
        return self.inner._parts() if mixed else []

    def stretch(self, n_features: int) -> Floats | float:
        """Each feature's own factor on a radial ``inner``'s width; infinite if it is not used."""
        return self.kernel._stretch(n_features) if self.is_stretched else 1.0

    def window_units(self, n_features: int) -> Floats | None:
        """`stretch`, for all the windows in it together. None if they take X as it is."""
        apart = self.has_width and self.kernel._tells_features_apart()
        return self.kernel._stretch(n_features) if apart else None

    @property
    def is_stretched(self) -> bool:
        return self.pairing is Pairing.DISTANCE and Pairing.VECTORS in self.inputs

    @property
    def is_radial(self) -> bool:
        """Whether it is a function of the distance, in which all features count alike."""
        return self.pairing is Pairing.DISTANCE and not self.is_stretched

    def radial_and_linear(self) -> tuple[Kernel, float] | None:
        """(radial, c), if the kernel is a sum that comes to ``radial + c * Linear()``."""
        terms = [describe(term) for term in self.kernel._terms()]
        radial = [term.kernel for term in terms if term.is_radial]
        factors = [term.height for term in terms if term.facts.formula == "linear"]
        whole = radial and factors and len(radial) + len(factors) == len(terms)
        return (reduce(add, radial), sum(factors)) if whole else None

    def expression(self) -> Expression:
        """A radial ``inner``'s formula, which is zero beyond its support; or `Untraceable`."""
        return read_profile(self.inner, cut=True)

    def sample(self, method: str) -> Floats:
        """A radial ``inner``'s ``profile`` or ``log_profile`` at `RADII`."""
        values = self.inner._at(method, RADII)
        return np.where(self.inner._support() >= RADII, values, -np.inf if "log" in method else 0)

    def natural_width(self, n_features: int) -> float:
        """Where the kernel falls to 1/e of its height: 1 for the hand-written formulas."""
        if self.facts.formula or not self.is_window:
            return self.width
        if self.pairing is Pairing.DISTANCE:
            values = self.sample("profile")
        else:
            points = RADII[::8, None] * np.eye(1, n_features)
            values = self.inner._matrix(points, np.zeros((1, n_features)), 1.0).repeat(8)
        values = np.where(np.isfinite(values), values, 0)[: len(RADII)]
        return self.width * float(RADII[values >= values.max() / np.e][-1:].sum() or 1)

    def reaches(self, distance: float, n_features: int) -> bool:
        """Whether a window is positive this far out, and declares no end."""
        if self.pairing is Pairing.DISTANCE and self.inner._support() < np.inf:
            return False
        far = distance * np.eye(1, n_features)
        return bool(self.kernel._matrix(far, 0 * far, 1.0)[0, 0] > 0)

    def at_zero(self, n_features: int) -> float:
        """The value of ``inner`` at the origin."""
        origin = np.zeros((1, n_features))
        return 1.0 if self.facts.formula else float(self.inner._evaluate(origin, origin)[0, 0])


def describe(kernel: Kernel) -> Program:
    """The kernel as it is now. A program is never stored on its kernel, which is pickled."""
    inner, width, height = kernel._unscaled()
    inputs = frozenset(map(_pairing, inner._leaves()))
    inputs |= {Pairing.VECTORS} if kernel._tells_features_apart() else set()
    return Program(kernel, inner, width, height, _pairing(inner), inputs, _facts(inner))


def _facts(kernel: Kernel) -> Facts:
    """Not those of a base class: a subclass may compute something else."""
    facts: Facts = vars(type(kernel)).get("_facts", _NO_FACTS)
    return facts


def _pairing(kernel: Kernel) -> Pairing:
    return _facts(kernel).pairing or kernel._pairing
