"""Scaled kernels, sums and products. Each has a class for each kind of kernel."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .._data.saving import public_in
from .._data.sparsity import divide_columns
from .._data.typing import Floats
from .._data.validation import check_bandwidth, check_number, check_same_names
from ._base import COMPOSITES, Kernel, PairwiseKernel, RadialKernel, WindowKernel, generality

_KINDS = (RadialKernel, WindowKernel, PairwiseKernel)
#: A radius for each doubling, up to the last whose square is finite.
_FAR_RADII = np.exp2(np.arange(512))


class Composite(Kernel):
    """A kernel made from others."""

    _operation: ClassVar[str]
    _sees_features = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "_operation") and hasattr(cls, "_pairing"):
            COMPOSITES[cls._operation, generality(cls)] = cls

    def _parts(self) -> list[Any]:
        return [value for value in self.get_params(False).values() if isinstance(value, Kernel)]

    def _require_parts(self, *parts: Any) -> None:
        kind = generality(self)
        for part in parts:
            if not isinstance(part, Kernel) or generality(part) > kind:
                raise ValueError(
                    f"{part!r} cannot be a part of a {_KINDS[kind].__name__}. Build a new kernel "
                    "from kernel objects, with +, * and scaled."
                )

    def _leaves(self) -> Iterator[Kernel]:
        for part in self._parts():
            yield from part._leaves()

    def _bound(self, n_features: int, names: Sequence[str] | None) -> Kernel:
        if not self._tells_features_apart():
            return self
        own = self.get_params(deep=False)
        parts = {k: v._bound(n_features, names) for k, v in own.items() if isinstance(v, Kernel)}
        return type(self)(**own | parts)

    def _tells_features_apart(self) -> bool:
        return self._sees_features or any(part._tells_features_apart() for part in self._parts())

    def _stretch(self, n_features: int) -> Floats:
        return np.min([part._stretch(n_features) for part in self._parts()], axis=0)

    def _through(self, inner: Kernel, width: float, height: float) -> tuple[Kernel, float, float]:
        """`_unscaled`, for one that tells features apart. Only a distance takes that as widths."""
        return (inner, width, height) if generality(inner) == 0 else (self, 1.0, 1.0)

    def _handed_down(self, X: Any, Y: Any, bandwidth: Any) -> tuple[Any, Any, Any]:
        """The rows and the bandwidth that its parts get."""
        return X, Y, bandwidth

    def _joined(self, *values: Floats) -> Floats:
        """Its values, from those of its parts."""
        return values[0]

    def _inner_text(self) -> str:
        (part,) = self._parts()
        bare = not isinstance(part, Pair) and (not isinstance(part, Scaled) or part.height == 1)
        return repr(part) if bare else f"({part!r})"

    def _values(self, method: str, at: Floats) -> Floats:
        """The composite's ``profile`` or ``window``, from its parts' at these arguments."""
        return self._joined(*(part._at(method, at) for part in self._parts()))

    def _matrix(self, X: Any, Y: Any, bandwidth: float | Floats) -> Floats:
        handed = self._handed_down(X, Y, bandwidth)
        with np.errstate(all="ignore"):
            return self._joined(*(part._matrix(*handed) for part in self._parts()))


class Scaled(Composite):
    """``height * kernel.scaled(width)``."""

    _operation = "scaled"

    def __init__(self, kernel: Kernel, width: Any, height: float) -> None:
        self._require_parts(kernel)
        if np.ndim(width) and generality(self):
            check_bandwidth(width, len(width), "The width of a scaled kernel")
        else:
            check_number("The width of a scaled kernel", width, 0, above=True)
        check_number("The factor that multiplies a kernel", height, 0, above=True)
        self.kernel: Any = kernel
        self.width = width
        self.height = height

    @property
    def _sees_features(self) -> bool:  # type: ignore[override]
        return not isinstance(self.width, Real)

    def _widths(self, n_features: int) -> Floats:
        return check_bandwidth(self.width, n_features, f"The width of {self.kernel!r}.scaled")

    def _bound(self, n_features: int, names: Sequence[str] | None) -> Kernel:
        if self._sees_features:
            check_same_names("The width of a scaled kernel", self.width, names)
            self._widths(n_features)
        return super()._bound(n_features, names)

    def _unscaled(self) -> tuple[Kernel, float, float]:
        inner, width, height = self.kernel._unscaled()
        if self._sees_features:
            return self._through(inner, width, height * float(self.height))
        return inner, width * float(self.width), height * float(self.height)

    def _stretch(self, n_features: int) -> Floats:
        own = self._widths(n_features) if self._sees_features else 1.0
        return own * super()._stretch(n_features)

    def _terms(self) -> list[Kernel]:
        return [term._rescaled(self.width, self.height) for term in self.kernel._terms()]

    def _values(self, method: str, at: Floats) -> Floats:
        return super()._values(method, at / np.asarray(self.width))

    def _handed_down(self, X: Any, Y: Any, bandwidth: Any) -> tuple[Any, Any, Any]:
        return X, Y, bandwidth * np.asarray(self.width, dtype=np.float64)

    def _joined(self, *values: Floats) -> Floats:
        return self.height * values[0]

    def __repr__(self) -> str:
        width = np.asarray(self.width).tolist()
        text = self._inner_text() + ("" if width == 1 else f".scaled({width})")
        return text if self.height == 1 else f"{self.height} * {text}"


class Pair(Composite):
    """Two kernels, joined value by value."""

    _join: ClassVar[np.ufunc]

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self._require_parts(k1, k2)
        self.k1: Any = k1
        self.k2: Any = k2

    def _joined(self, *values: Floats) -> Floats:
        return self._join(*values)


class Sum(Pair):
    """``k1 + k2``."""

    _operation, _join = "sum", np.add

    def _terms(self) -> list[Kernel]:
        return [*self.k1._terms(), *self.k2._terms()]

    def __repr__(self) -> str:
        return f"{self.k1!r} + {self.k2!r}"


class Product(Pair):
    """``k1 * k2``."""

    _operation, _join = "product", np.multiply

    def __repr__(self) -> str:
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in self._parts())


class _Radial(Composite, RadialKernel):
    def profile(self, r: Floats) -> Floats:
        return self._values("profile", r)

    def _log_values(self, r: Floats) -> Floats:
        raise NotImplementedError

    @property
    def decreasing(self) -> bool:  # type: ignore[override]
        return all(part.decreasing for part in self._parts())

    @property
    def log_profile(self) -> Callable[[Floats], Floats] | None:
        return self._log_values if all(part.log_profile for part in self._parts()) else None


class _Window(Composite, WindowKernel):
    def window(self, U: Floats) -> Floats:
        return self._values("window", U)


class _Pairwise(Composite, PairwiseKernel):
    def pairwise(self, X: Any, Y: Any) -> Floats:
        return self._matrix(X, Y, 1.0)


@public_in("kernelrules.kernels")
class _RadialScaled(Scaled, _Radial):
    @property
    def support(self) -> float:  # type: ignore[override]
        return float(self.kernel._support() * self.width)

    def _log_values(self, r: Floats) -> Floats:
        return np.log(self.height) + self.kernel._at("log_profile", np.divide(r, self.width))


@public_in("kernelrules.kernels")
class _RadialSum(Sum, _Radial):
    @property
    def support(self) -> float:  # type: ignore[override]
        return float(max(self.k1._support(), self.k2._support()))

    def _log_values(self, r: Floats) -> Floats:
        return np.logaddexp(*(part._at("log_profile", r) for part in self._parts()))


@public_in("kernelrules.kernels")
class _RadialProduct(Product, _Radial):
    @property
    def support(self) -> float:  # type: ignore[override]
        return float(min(self.k1._support(), self.k2._support()))

    @property
    def decreasing(self) -> bool:  # type: ignore[override]
        """Only if no part is negative. One that never rises would stay so, and show it far out."""
        return all(
            part.decreasing and not (part._at("profile", _FAR_RADII) < 0).any()
            for part in self._parts()
        )

    def _log_values(self, r: Floats) -> Floats:
        return self.k1._at("log_profile", r) + self.k2._at("log_profile", r)


@public_in("kernelrules.kernels")
class _WindowScaled(Scaled, _Window):
    pass


@public_in("kernelrules.kernels")
class _WindowSum(Sum, _Window):
    pass


@public_in("kernelrules.kernels")
class _WindowProduct(Product, _Window):
    pass


@public_in("kernelrules.kernels")
class _PairwiseScaled(Scaled, _Pairwise):
    def _handed_down(self, X: Any, Y: Any, bandwidth: Any) -> tuple[Any, Any, Any]:
        """A pairwise part takes no bandwidth, so each feature's width divides the rows."""
        if not self._sees_features:
            return super()._handed_down(X, Y, bandwidth)
        widths = self._widths(np.shape(X)[1])
        return divide_columns(X, widths), divide_columns(Y, widths), bandwidth


@public_in("kernelrules.kernels")
class _PairwiseSum(Sum, _Pairwise):
    pass


@public_in("kernelrules.kernels")
class _PairwiseProduct(Product, _Pairwise):
    pass
