"""What a density needs of its kernel: the meaning of its name, and its integral."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data.typing import Floats
from .._data.validation import callers_level
from ..checks import KernelCheckError, KernelCheckWarning, check_regularity
from ..kernels import Epanechnikov, Exponential, Gaussian, Kernel, RadialKernel, Triangular, Uniform
from ..kernels._base import Pairing
from ..kernels._program import describe
from ..registry import resolve_kernel
from ._quadrature import NoIntegral
from ._radial import Radial, Traced, log_surface
from ._windows import Window

#: Of the 1e-9 by which a log density may err, the integral gets this much.
_INTEGRAL_ERROR = 4e-10


class CosineArch(RadialKernel):
    """cos(πr/2) within the unit ball."""

    support = 1.0
    decreasing = True

    def profile(self, r: Floats) -> Floats:
        return np.where(r < 1, np.cos(np.pi / 2 * r), 0.0)


#: scikit-learn's names. Its "tophat" is the open ball, and `Uniform` is the closed one.
NAMES: dict[str, Callable[[], Kernel]] = {
    "gaussian": lambda: Gaussian().scaled(2**0.5),
    "tophat": lambda: Uniform().scaled(1 - 2.0**-53),
    "epanechnikov": Epanechnikov,
    "exponential": Exponential,
    "linear": Triangular,
    "cosine": CosineArch,
}


def density_kernel(kernel: Any) -> Kernel:
    return (
        NAMES[kernel]() if isinstance(kernel, str) and kernel in NAMES else resolve_kernel(kernel)
    )


class Normalised:
    """A kernel under a metric, on ``d`` features. Its values are those of its ``inner`` one."""

    def __init__(self, kernel: Kernel, metric: str, d: int) -> None:
        self.kernel, self.metric, self.d = kernel, metric, d
        self.program = describe(kernel)
        self.is_radial = self.program.pairing is Pairing.DISTANCE
        #: The kernel's own factor on the bandwidth: one, or one for each feature.
        self.width: Any = self.program.width * self.program.stretch(d)

    @cached_property
    def at_zero(self) -> float:
        return self.program.at_zero(self.d)

    @cached_property
    def radial(self) -> Radial:
        radial = Radial(self.program)
        if not self.program.facts.formula:
            radial.refuse_negative()
        return radial

    def log_volume(self, bandwidth: Floats) -> float:
        """Of the integral at this bandwidth: what a sum of values is divided by."""
        widths = bandwidth * self.width
        log = self._measure(widths[0])[0] if self.metric == "haversine" else self._flat[0]
        return log + float(np.log(widths, out=widths).sum())

    def require_integral(self) -> None:
        """Raise unless there is one. On a sphere that does not depend on the bandwidth."""
        self.log_volume(np.broadcast_to(1.0, self.d))

    @cached_property
    def _flat(self) -> tuple[float, float]:
        return self._measure(0.0)

    def _measure(self, curvature: float) -> tuple[float, float]:
        """The logarithm of the integral at unit width, and the kernel's reach."""
        label = self.kernel._label()
        try:
            if np.isinf(self.width).any():
                raise NoIntegral("its integral is infinite: it leaves out some columns")
            if self.is_radial:
                log, error, reach = self.radial.log_integral(self.d, curvature)
                log += log_surface(self.metric, self.d)
            else:
                window = Window(partial(self.program.inner._at, "window"), self.d)
                log, error = window.integral()
                reach = np.inf if window.underflows else 0.0
            if log == -np.inf:
                raise NoIntegral("its integral is zero")
        except FloatingPointError as value:
            raise self.kernel._failure(f"it returned {value}.") from None
        except NoIntegral as reason:
            raise KernelCheckError(
                f"The kernel {label} gives no density on {self.d} feature{'s' * (self.d > 1)}, "
                f"since {reason}. Use a regular kernel, such as 'gaussian' or 'epanechnikov'.",
                check_regularity(self.kernel, self.d),
            ) from None
        if not error <= _INTEGRAL_ERROR + 16 * np.spacing(abs(log)):
            warnings.warn(
                f"The integral of the kernel {label} was found only to about {error:.0e} of "
                "itself, so all log densities may be off by one constant of that size. A radial "
                "kernel with a plain tail, or a product over the features, is integrated exactly.",
                KernelCheckWarning,
                stacklevel=callers_level(),
            )
        return float(log), reach

    def reach(self, bandwidth: Floats) -> float:
        """Infinite if the kernel has a tail. A radial one is otherwise zero past this radius."""
        sphere = self.metric == "haversine"
        return (self._measure(bandwidth[0] * self.width) if sphere else self._flat)[1]

    @property
    def has_logs(self) -> bool:
        """Whether its sums never underflow."""
        return self.is_radial and self.radial.has_logs

    @property
    def has_formula(self) -> bool:
        return self.is_radial and self.radial.formula is not None

    def with_logs(self, bandwidth: Floats) -> Kernel | None:
        """The same kernel with a ``log_profile``, if its formula is known."""
        if not self.is_radial or self.radial.formula is None:
            return None
        traced = Traced(self.radial.formula, self.reach(bandwidth), self.program.inner.decreasing)
        return traced.scaled(self.width)
