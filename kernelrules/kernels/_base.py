"""The three kinds of kernel, and the guarded calls through which the package uses them."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable, sparse
from scipy.spatial.distance import cdist

from .._data.saving import public_in
from .._data.sparsity import dense
from .._data.typing import Floats, Matrix
from .._data.validation import callers_level, check_number
from ._compiled import signature_fault
from ._parameters import Parameters

#: A window is called on about this many coordinates at a time.
_WINDOW_BLOCK = 1 << 20


class Pairing(Enum):
    """What a kernel needs to know of two rows."""

    DISTANCE = auto()
    OFFSET = auto()
    DOT = auto()
    MEASURE = auto()  # the engine's ``measure`` and ``finish``, from the kernel's `Facts`
    VECTORS = auto()
    OBJECTS = auto()


class Facts(NamedTuple):
    """What a built-in kernel's class states as ``_facts``."""

    #: Its formula, as a proof quotes it.
    text: str | None = None
    #: Why it is Mercer, in words; or how many evenly spaced points refute that, and their spacing.
    mercer: str | tuple[int, float] | None = None
    #: The engine's name for it, where it has hand-written code.
    formula: str | None = None
    #: That formula's steepest slope against r², or its logarithm's if its support is unbounded.
    #: None if it leaves the origin as steeply as -r does.
    slope: float | None = None
    pairing: Pairing | None = None
    #: The estimator's parameters that it takes when it is given by name.
    takes: tuple[str, ...] = ()
    #: As in the engine's `Distance`. Without a finish the kernel is exp(-gamma·total).
    measure: str = "squares"
    finish: str | None = None


#: The class of each kind of kernel's sums, products and scalings, which ``_composite`` fills in.
COMPOSITES: dict[tuple[str, int], Callable[..., Kernel]] = {}


def generality(*kernels: Kernel | type[Kernel]) -> int:
    """The most general kind among the kernels: 0 for radial, 1 for window, 2 for pairwise."""
    return min(max(kernel._pairing.value for kernel in kernels) - 1, 2)


class KernelFailure(ValueError):
    """A kernel's own code raised, or returned something unusable."""

    def advised(self, advice: str) -> KernelFailure:
        """The same failure, with one more sentence."""
        return KernelFailure(f"{str(self).rstrip('.')}. {advice}")


@public_in("kernelrules.kernels")
class Kernel(Parameters, ABC):
    """What all kernels share: parameters, scaling, sums and products.

    To write a kernel, subclass `RadialKernel`, `WindowKernel` or `PairwiseKernel`. The arguments
    of ``__init__`` are its parameters, and each is stored under its own name.

    Examples
    --------
    >>> from kernelrules.kernels import Gaussian, Matern32
    >>> kernel = Gaussian() + 0.5 * Matern32().scaled(3)
    >>> kernel.set_params(k2__height=0.1)
    Gaussian() + 0.1 * Matern32().scaled(3)
    """

    # NumPy's scalars then leave ``c * kernel`` to ``__rmul__``.
    __array_ufunc__ = None
    _pairing: ClassVar[Pairing]

    def scaled(self, width: ArrayLike) -> Kernel:
        """The kernel made ``width`` times as wide: K(u / width). Each feature may have its own.

        An estimator's own width multiplies it. Like that width, one number leaves pairwise
        kernels, and the pairwise parts of a composite, as they are. With one width for each
        feature they are k(x / width, y / width).
        """
        pairings = {getattr(vars(type(k)).get("_facts"), "pairing", None) for k in self._leaves()}
        if pairings == {Pairing.MEASURE} and not np.ndim(width):
            warnings.warn(
                f"{self!r} is pairwise, so one width changes nothing. Give a width for each "
                "feature, which divides it.",
                UserWarning,
                stacklevel=callers_level(),
            )
        return self._rescaled(width, 1)

    def on(self, columns: Any) -> Kernel:
        """The kernel on these columns alone: by position, or by name where X has names."""
        return COMPOSITES["on", max(generality(self), 1)](self, columns)

    def _rescaled(self, width: Any, height: Any) -> Kernel:
        return COMPOSITES["scaled", max(generality(self), np.ndim(width) > 0)](self, width, height)

    def __add__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        return COMPOSITES["sum", generality(self, other)](self, other)

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Real):
            return self._rescaled(1, other)
        if not isinstance(other, Kernel):
            return NotImplemented
        return COMPOSITES["product", generality(self, other)](self, other)

    __rmul__ = __mul__

    def _leaves(self) -> Iterator[Kernel]:
        """The kernels that this one is built from by sums, products and scaling."""
        yield self

    def _bound(self, n_features: int, names: Sequence[str] | None) -> Kernel:
        """The kernel for rows of these features, with its columns by position; or a ValueError."""
        return self

    def _tells_features_apart(self) -> bool:
        """Whether some part of it has its own columns, or a width for each feature."""
        return False

    def _stretch(self, n_features: int) -> Floats:
        """Each feature's own factor on the width, which is infinite if no window uses it."""
        is_window = self._pairing in (Pairing.DISTANCE, Pairing.OFFSET)
        return np.full(n_features, 1.0 if is_window else np.inf)

    def _terms(self) -> list[Kernel]:
        """Kernels that add up to this one."""
        return [self]

    def _unscaled(self) -> tuple[Kernel, float, float]:
        """(inner, width, height), such that this kernel is ``height * inner.scaled(width)``.

        A radial ``inner`` also has its features widened by `_stretch`.
        """
        return self, 1.0, 1.0

    def _failure(self, what: str) -> KernelFailure:
        return KernelFailure(f"The kernel {self._label()} failed: {what}")

    def _run(self, method: str, *arguments: Any) -> Any:
        """Call one of the kernel's methods. What it raises comes back with the kernel's name."""
        try:
            with np.errstate(all="ignore"):
                return getattr(self, method)(*arguments)
        except (KernelFailure, MemoryError):
            raise
        except Exception as error:
            raise self._failure(f"{method} raised {type(error).__name__}: {error}") from error

    def _call(
        self, method: str, *arrays: Any, shape: tuple[int, ...], finite: bool = True
    ) -> Floats:
        """Call ``profile``, ``log_profile``, ``window`` or ``pairwise``, guarded.

        The result is a writable, C-ordered float64 array of the given shape. It may be one of
        ``arrays``, and the kernel may have overwritten a distance or offset array. An exception,
        another shape, or (with ``finite``) NaN or infinity is a `KernelFailure`, which is a
        ``ValueError`` that names the kernel. ``log_profile`` may return -inf.
        """
        result = self._run(method, *arrays)
        try:
            values = np.asarray(result.toarray() if sparse.issparse(result) else result)
            if result is None or values.dtype.kind not in "biufO":
                raise TypeError
            if values.dtype != np.float64 or not values.flags.carray:
                values = np.array(values, np.float64, order="C")
        except (TypeError, ValueError) as error:
            got = getattr(result, "dtype", type(result).__name__)
            raise self._failure(f"{method} must return real numbers, but gave {got}.") from error
        if values.shape != shape:
            raise self._failure(f"{method} returned shape {values.shape}; expected {shape}.")
        return self._require_finite(method, values) if finite else values

    def _at(self, method: str, at: ArrayLike) -> Floats:
        """`_call` on a copy of these distances or offsets. It lets NaN and infinity through."""
        at = np.array(at, dtype=np.float64)
        shape = at.shape[:-1] if method == "window" else at.shape
        return self._call(method, at, shape=shape, finite=False)

    def _require_finite(self, method: str, values: Floats) -> Floats:
        top = values.max(initial=0)
        if top < np.inf and (method == "log_profile" or values.min(initial=0) > -np.inf):
            return values
        raise self._failure(f"{method} returned {'NaN' if np.isnan(top) else 'infinity'}.")

    def _evaluate(self, X: Any, Y: Any, bandwidth: float | Floats = 1.0) -> Floats:
        """The (len(X), len(Y)) matrix in plain NumPy, guarded as by `_call`. For small blocks.

        Rows are dense or CSR, or any objects that a pairwise kernel takes. ``bandwidth`` is a
        number or one for each feature, and only distance-based kernels and parts use it.
        """
        return self._require_finite("it", self._matrix(X, Y, bandwidth))

    @abstractmethod
    def _matrix(self, X: Any, Y: Any, bandwidth: float | Floats) -> Floats:
        """`_evaluate`, which lets NaN and infinity through."""


def count_rows(X: Any) -> int:
    """The length of an array, a sparse matrix or a sequence of objects."""
    return int(X.shape[0]) if sparse.issparse(X) else len(X)


@public_in("kernelrules.kernels")
class RadialKernel(Kernel):
    """A kernel of the distance alone: K(u) = profile(‖u‖), at unit width.

    A subclass writes `profile`. It may add the members below, for speed and range, and the checks
    hold each against `profile`. A subclass that replaces the profile of another kernel does not
    inherit them.

    Attributes
    ----------
    support : float, default=inf
        The profile is zero beyond this radius.
    decreasing : bool, default=False
        The profile never rises.
    log_profile : method, optional
        ``log_profile(r)`` is the logarithm of the profile, computed without underflow.
    compiled_profile : method, optional
        ``compiled_profile()`` returns a `scipy.LowLevelCallable` of ``int (const double *r2,
        double *out, Py_ssize_t n, void *user_data)``, which takes squared distances.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules.kernels import RadialKernel
    >>> class Askey(RadialKernel):
    ...     support = 1.0
    ...     def __init__(self, power=2.0):
    ...         self.power = power
    ...     def profile(self, r):
    ...         return np.maximum(1 - r, 0) ** self.power
    >>> Askey().scaled(2).profile(np.array([0.0, 1.0, 3.0]))
    array([1.  , 0.25, 0.  ])
    """

    _pairing = Pairing.DISTANCE
    support: float = np.inf
    decreasing: bool = False
    log_profile: Any = None
    compiled_profile: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for member in ("support", "decreasing", "log_profile", "compiled_profile"):
            owner = next(base for base in cls.__mro__ if member in vars(base))
            described = getattr(owner, "profile", RadialKernel.profile)
            if described not in (cls.profile, RadialKernel.profile):
                setattr(cls, member, vars(RadialKernel)[member])

    @abstractmethod
    def profile(self, r: Floats) -> Floats:
        """The kernel's value at each distance in ``r``, an array of any shape."""

    def window(self, U: Floats) -> Floats:
        """The kernel's value at each offset in ``U``, of shape (..., d)."""
        return self._at("profile", np.linalg.norm(U, axis=-1))

    def _compiled(self) -> LowLevelCallable | None:
        """The compiled profile, if there is one, with its signature verified."""
        if self.compiled_profile is None:
            return None
        compiled = self._run("compiled_profile")
        if compiled is not None and (fault := signature_fault(compiled)):
            raise self._failure(fault)
        return compiled

    def _support(self) -> float:
        """``support``, verified to be a positive number."""
        if isinstance(self.support, (float, Real)) and self.support == np.inf:
            return np.inf
        return check_number(f"The support of {self._label()}", self.support, 0, above=True)

    def _matrix(self, X: Matrix, Y: Matrix, bandwidth: float | Floats) -> Floats:
        if sparse.issparse(X) and sparse.issparse(Y):
            X, Y = X.tocsr(), Y.tocsr()
            used = np.union1d(X.indices, Y.indices)
            X, Y = X[:, used], Y[:, used]
            bandwidth = np.asarray(bandwidth)[used] if np.ndim(bandwidth) else bandwidth
        if np.ndim(bandwidth):
            r = cdist(dense(X), dense(Y), "seuclidean", V=np.square(bandwidth, dtype=float))
        else:
            r = cdist(dense(X), dense(Y)) / bandwidth
        return self._call("profile", r, shape=r.shape, finite=False)


@public_in("kernelrules.kernels")
class WindowKernel(Kernel):
    """A kernel of the offset: any K(u), at unit width, with u = (query - row) / width.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules.kernels import WindowKernel
    >>> class Box(WindowKernel):
    ...     def window(self, U):
    ...         return 1.0 * (abs(U).max(axis=-1) <= 1)
    >>> Box().window(np.array([[1.0, -1.0], [0.0, 1.5]]))
    array([1., 0.])
    """

    _pairing = Pairing.OFFSET

    @abstractmethod
    def window(self, U: Floats) -> Floats:
        """The kernel's value at each offset in ``U``, of shape (..., d)."""

    def _matrix(self, X: Matrix, Y: Matrix, bandwidth: float | Floats) -> Floats:
        X, Y = dense(X), dense(Y)
        values = np.empty((len(X), len(Y)))
        step = max(1, _WINDOW_BLOCK // max(1, Y.size))
        for start in range(0, len(X), step):
            U = (X[start : start + step, None] - Y) / bandwidth
            values[start : start + step] = self._call("window", U, shape=U.shape[:2], finite=False)
        return values


@public_in("kernelrules.kernels")
class PairwiseKernel(Kernel):
    """Any k(x, y), of vectors or of other objects. It ignores an estimator's width.

    Attributes
    ----------
    domain : {"nonnegative", "binary"}, optional
        The rows on which the kernel is defined. The checks sample there, and ``fit`` and
        ``predict`` refuse other rows. Any other value declares nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules.kernels import PairwiseKernel
    >>> class SharedLetters(PairwiseKernel):
    ...     def pairwise(self, X, Y):
    ...         return np.array([[len(set(x) & set(y)) for y in Y] for x in X])
    >>> SharedLetters().pairwise(["kernel"], ["rule", "box"])
    array([[3, 0]])
    """

    _pairing = Pairing.OBJECTS

    @abstractmethod
    def pairwise(self, X: Any, Y: Any) -> Floats:
        """The kernel's values, of shape (len(X), len(Y))."""

    def _matrix(self, X: Any, Y: Any, bandwidth: float | Floats) -> Floats:
        return self._call("pairwise", X, Y, shape=(count_rows(X), count_rows(Y)), finite=False)
