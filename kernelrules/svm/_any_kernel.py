"""What the SVMs and exact ridge share: a kernel that may also be a function, or its matrix."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._data.estimator import Estimator
from .._data.typing import Floats
from .._data.validation import as_objects, callers_level, check_fitted, check_rows, validate_rows
from .._operator.operator import LEAST_GAMMA, announce
from ..checks._gate import check_before_use
from ..kernels import Kernel, PairwiseKernel
from ..kernels._domain import check_domain
from ..kernels._program import Program, describe
from ._function import whole_matrix


def warn_if_gamma_is_unused(kernel: Any, program: Program, gamma: Any) -> None:
    """``kernel`` and ``gamma`` are an estimator's parameters. None and "scale" are defaults."""
    is_given = not (gamma is None or (isinstance(gamma, str) and gamma == "scale"))
    if is_given and isinstance(kernel, Kernel) and not program.has_width:
        warnings.warn(
            f"gamma={gamma!r} is not used: the kernel object {kernel!r} has no width, and keeps "
            "its own parameters. Set them on the kernel, or give the kernel by name.",
            UserWarning,
            stacklevel=callers_level(),
        )


def bandwidth_of(gamma: float) -> float:
    """The h for which exp(-gamma·r²) is exp(-r²/h²)."""
    return float(max(gamma, LEAST_GAMMA) ** -0.5)


class Precomputed(PairwiseKernel):
    """A precomputed matrix as a kernel of row numbers. A copy of it shares the matrix."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __deepcopy__(self, memo: dict[int, Any]) -> "Precomputed":
        return Precomputed(self.matrix)

    def pairwise(self, X: Any, Y: Any) -> Any:
        return self.matrix[np.ix_(np.asarray(X, dtype=np.intp), np.asarray(Y, dtype=np.intp))]

    def __repr__(self) -> str:
        return "'precomputed'"


class AnyKernel(Estimator):
    """A model whose ``kernel_`` is a kernel object, or "precomputed"."""

    kernel: Any
    kernel_: Any
    kernel_check: str
    #: A function that cannot be called on blocks, and the training rows as they were given.
    _whole: tuple[Any, Any] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed()
        return tags

    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def _program(self) -> Program:
        return describe(Precomputed(None) if isinstance(self.kernel_, str) else self.kernel_)

    def _check_matrix(self, X: Any) -> None:
        """Refuse valid kernel values, for a fit or for queries, in a form that the model lacks."""

    def _check_square(self, X: Any) -> None:
        self._check_matrix(X)
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                "A precomputed kernel must be the square matrix of its values between the "
                f"training rows, but X is {X.shape[0]} x {X.shape[1]}."
            )

    def _check_kernel(self, X: Any, weights: Floats) -> None:
        """Pass the Mercer gate on the rows that have weight, and say how the kernel runs."""
        given, kept = isinstance(self.kernel_, str), weights.nonzero()[0]
        rows: Any = kept.astype(object) if given else X
        is_window = self._program.is_window
        check_before_use(
            Precomputed(X) if given else self.kernel_,
            "mercer",
            dim=rows.shape[1] if rows.ndim == 2 else None,
            policy=self.kernel_check,
            use=type(self).__name__,
            X=None if is_window else rows if given or weights.all() else rows[kept],
            positions=kept,
            matrix=X if given else None,
            lenient=given,
        )
        if not given:
            announce(self, self.kernel_)

    def _read_queries(self, X: Any) -> Any:
        check_fitted(self)
        if self._whole is not None:
            return whole_matrix(self._whole[0], X, self._whole[1])
        if isinstance(self.kernel_, str):
            # Bad values are named before a wrong shape, as scikit-learn asks.
            self._check_matrix(check_rows(X))
            return validate_rows(self, X, reset=False)
        if not hasattr(self, "n_features_in_"):
            return as_objects(X, "X")
        X = validate_rows(self, X, reset=False)
        check_domain(self.kernel_, X)
        return X
