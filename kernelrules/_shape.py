"""A radial or window kernel at a bandwidth, in the terms of the engine."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from . import kernels
from ._engine.profile import BuiltIn, Callback, Compiled, InNumPy, Profile
from ._typing import Floats, Indices, Matrix
from ._validation import LARGEST_VALUE
from .kernels import Kernel, RadialKernel
from .kernels._compiled import addresses

# By exact type: a subclass may compute something else.
_FORMULAS = {
    kernels.Uniform: "uniform",
    kernels.Epanechnikov: "epanechnikov",
    kernels.Triangular: "triangular",
    kernels.Biweight: "biweight",
    kernels.Tricube: "tricube",
    kernels.Gaussian: "gaussian",
    kernels.Exponential: "exponential",
    kernels.Matern32: "matern32",
    kernels.Matern52: "matern52",
}
#: Where a plugin is sampled for its envelope and its width: 24 radii to each doubling.
_RADII = np.exp2(np.arange(-40 * 24, 40 * 24 + 1) / 24)


def check_bandwidth(bandwidth: ArrayLike, n_features: int, name: str = "bandwidth") -> Floats:
    """A number, or one for each feature, as an array with one for each feature."""
    wanted = f"{name} must be a positive number, or one for each of the {n_features} features"
    try:
        if np.asarray(bandwidth).dtype.kind in "bUS":
            raise TypeError
        widths = check_array(np.atleast_1d(bandwidth), ensure_2d=False, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{wanted}, got {bandwidth!r}.") from error
    if np.ndim(bandwidth) and widths.shape != (n_features,):
        raise ValueError(f"{wanted}, got an array of shape {widths.shape}.")
    if widths.min() <= 0:
        raise ValueError(f"{wanted}, got {widths.min():g}.")
    if widths.min() < 1 / LARGEST_VALUE or widths.max() > LARGEST_VALUE:
        raise ValueError(f"{name} must lie between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}.")
    return np.array(np.broadcast_to(widths, n_features))


class Shape:
    """A kernel, peeled: K(u) = ``height`` * ``inner``(u / ``width``)."""

    def __init__(self, kernel: Kernel) -> None:
        self.inner: Any
        self.inner, self.width, self.height = kernel._unscaled()
        self.formula = _FORMULAS.get(type(self.inner))
        self.radial = isinstance(self.inner, RadialKernel)
        #: The NumPy log-profile of a compiled plugin, for queries at which that underflows.
        self.without_underflow: Profile | None = None

    def profile(self, rows: Matrix, queries: Matrix, bandwidth: Floats) -> Profile:
        """The engine's form of ``inner``. Only a window looks at the arguments."""
        if self.radial:
            return self._radial_profile

        def window(r2: Floats, factor: float, taken: Indices, asked: Indices) -> Floats:
            widths = bandwidth / np.sqrt(factor)
            values: Floats = self.inner._evaluate(queries[asked], rows[taken], widths).T
            return np.where(r2 < np.inf, values, 0)

        return Callback(window)

    def natural_width(self, n_features: int) -> float:
        """Where the kernel falls to 1/e of its height: 1 for the built-in kernels."""
        if self.formula:
            return self.width
        if self.radial:
            values = self._sample("profile")
        else:
            radii = _RADII[::8, None]
            origin = np.zeros((1, n_features))
            values = self.inner._matrix(radii * np.eye(1, n_features), origin, 1.0).repeat(8)
        values = np.where(np.isfinite(values), values, 0)[: len(_RADII)]
        return self.width * float(_RADII[values >= values.max() / np.e][-1:].sum() or 1)

    def at_zero(self, n_features: int) -> float:
        """The value of ``inner`` at the origin."""
        origin = np.zeros((1, n_features))
        return 1.0 if self.formula else float(self.inner._evaluate(origin, origin)[0, 0])

    @cached_property
    def _radial_profile(self) -> Profile:
        if self.formula:
            return BuiltIn(self.formula)
        edge = self.inner._support() ** 2
        logarithmic = self.inner._log_profile() is not None
        envelope = self._envelope(logarithmic) if self.inner.decreasing else None
        in_python = InNumPy(self._from_python, self._fail, edge, logarithmic, envelope)
        compiled = self.inner._compiled()
        if compiled is None:
            return in_python
        self.without_underflow = in_python if logarithmic else None
        return Compiled(compiled, addresses(compiled), self._fail, edge, envelope)

    def _fail(self, reason: str) -> NoReturn:
        raise self.inner._failure(f"{reason}.")

    def _sample(self, method: str) -> Floats:
        values: Floats = self.inner._call(method, _RADII.copy(), shape=_RADII.shape, finite=False)
        return np.where(
            self.inner._support() >= _RADII, values, 0 if method == "profile" else -np.inf
        )

    def _envelope(self, logarithmic: bool) -> tuple[Floats, Floats]:
        """Squared radii, and -log of the most that a decreasing profile can be beyond each."""
        with np.errstate(divide="ignore"):
            logs = (
                self._sample("log_profile") if logarithmic else np.log(abs(self._sample("profile")))
            )
        # A NaN far out, from inf * 0, is covered by the last value before it.
        return _RADII**2, np.maximum.accumulate(np.where(np.isnan(logs), -np.inf, -logs))

    def _from_python(self, method: str, r: Floats) -> Floats:
        values: Floats = self.inner._call(method, r, shape=r.shape, finite=False)
        return values
