"""What all the support vector machines share: input, the kernel, and the fitted expansion."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils import Tags

from .._data.nonempty import NonemptyColumns
from .._data.sparsity import compressed, dense
from .._data.typing import Floats, Indices, Matrix
from .._data.validation import (
    check_flag,
    check_number,
    check_objects,
    check_option,
    check_sample_weight,
    validate_rows,
    validate_rows_and_target,
)
from .._operator.gram import given
from .._operator.operator import KernelOperator
from .._parallel.threads import single_threaded_blas, thread_count, threads_for
from .._solvers.dual.primal import ExplicitKernel, centre
from .._solvers.dual.solver import Solver
from ..checks._gate import POLICIES
from ..kernels import Kernel, _CallableKernel
from ..kernels._base import count_rows
from ..kernels._binding import fitted_kernel
from ..kernels._program import describe
from ..registry import is_function, resolve_kernel
from ._any_kernel import AnyKernel, bandwidth_of, warn_if_gamma_is_unused
from ._explicit import ExplicitModel, expansion_of
from ._function import read_if_needed_whole
from ._scale import Scale
from ._training import LARGEST_COEFFICIENT, Outcome, cache_info, warn_if_unfinished

#: Rows of a precomputed matrix that are copied at a time.
_PRECOMPUTED_ROWS = 1024
#: A profile gives this many values in a tenth of the time that it takes to make its table.
_UNTABULATED_VALUES = 1 << 16
_TOO_LARGE = (
    f"The dual coefficients are too large: the limit is {LARGEST_COEFFICIENT:g}. Scale the "
    "features, or lower C or the weights."
)


def check_C(value: Any, name: str = "C") -> float:
    """A positive number. Infinity asks for a hard margin."""
    if isinstance(value, float | np.floating) and value == np.inf:
        return np.inf
    return check_number(name, value, 0, above=True)


def _as_attribute(values: Any) -> Any:
    """Sparse values in the class that scikit-learn would give, on which ``*`` depends."""
    if sparse.issparse(values) and get_config().get("sparse_interface") != "sparray":
        return sparse.csr_matrix(values)
    return values


class Frame(NamedTuple):
    """The origin that the Gram matrix's rows were moved to, their columns, and their features."""

    origin: Floats | None
    columns: Indices | None
    explicit: ExplicitKernel | None


class BaseSVM(AnyKernel):
    """A fitted model is Σ dual_coef_·K(support_vectors_, x) + intercept_, for each problem."""

    degree: int
    gamma: Any
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    n_jobs: int | None

    _normals: Any
    #: The fields of an `ExplicitModel`. Most models have none, and older pickles lack the name.
    _explicit: dict[str, Any] | None = None

    _rebuilt = ("_coefficients", "_operator", "_normals", "_nonempty")
    #: The dual coefficients add up to zero, so a linear model is the same on shifted rows.
    _shiftable = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._is_precomputed()
        return tags

    @property
    def coef_(self) -> Matrix:
        """With the linear kernel, each problem's weights for the features."""
        if getattr(self, "_normals", None) is None:
            raise AttributeError("coef_ is only available after a fit with a linear kernel.")
        coef = self._nonempty.widen(self._normals)
        if self._explicit is not None:
            coef = ExplicitModel(**self._explicit).put_into(coef)
        return _as_attribute(coef)

    def _check_parameters(self) -> None:
        check_number("degree", self.degree, 0, 2**31, integer=True)
        check_number("coef0", self.coef0)
        check_number("tol", self.tol, 0, above=True)
        check_number("cache_size", self.cache_size, 0, above=True)
        check_number("max_iter", self.max_iter, -1, 2**62, integer=True)
        check_flag("shrinking", self.shrinking)
        check_option("kernel_check", self.kernel_check, POLICIES)
        if self.n_jobs is not None:
            thread_count(self.n_jobs)

    def _check_matrix(self, X: Any) -> None:
        if sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported: pass X.toarray().")

    def _resolve_kernel(self, gamma: float) -> Kernel | str:
        if self._is_precomputed() or self._whole is not None:
            return "precomputed"
        if is_function(self.kernel):
            return _CallableKernel(self.kernel)
        kernel = resolve_kernel(self.kernel)
        given = {"gamma": gamma, "coef0": self.coef0, "degree": self.degree}
        taken = describe(kernel).facts.takes if isinstance(self.kernel, str) else ()
        return kernel.set_params(**{name: given[name] for name in taken})

    def _read(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, **target: Any
    ) -> tuple[Any, Any, Floats]:
        """The training rows, targets and weights, validated. Objects become a 1-d array."""
        self._check_parameters()
        self._whole = None
        if is_function(self.kernel) and (whole := read_if_needed_whole(self.kernel, X)):
            self._whole, X = (self.kernel, whole[0]), whole[1]
        kernel = self._resolve_kernel(1.0)
        has_target = self.__sklearn_tags__().target_tags.required
        objects = None
        if not isinstance(kernel, str) and describe(kernel).takes_objects:
            objects = check_objects(X)
        if objects is not None and objects.ndim == 1:
            # The targets are checked as they would be beside numbers.
            X = np.zeros((len(objects), 1))
        if has_target:
            X, y = validate_rows_and_target(self, X, y, **target)
        else:
            X = validate_rows(self, X, reset=True)
        if objects is not None and objects.ndim == 1:
            X = objects
        if X.ndim == 1 or self._whole is not None:
            del self.n_features_in_
        if self._is_precomputed():
            self._check_square(X)
        self.shape_fit_ = X.shape
        return X, y, check_sample_weight(sample_weight, count_rows(X))

    def _uses_gamma(self) -> bool:
        program = self._program
        return program.has_width or (
            isinstance(self.kernel, str) and "gamma" in program.facts.takes
        )

    def _set_kernel(self, gamma: Any, scale: Scale) -> None:
        """Set ``kernel_``, and the number that ``gamma`` stands for."""
        kernel = self._resolve_kernel(1.0)
        self.kernel_ = kernel if isinstance(kernel, str) else fitted_kernel(self, kernel, scale.X)
        if not isinstance(gamma, str):
            gamma = check_number("gamma", gamma, 0)
        elif gamma not in ("scale", "auto"):
            raise ValueError(f"gamma must be 'scale', 'auto' or a number, got {gamma!r}.")
        elif not self._uses_gamma():
            gamma = 1.0
        else:
            scale = scale.seen_by(self._program.kernel)
            gamma = scale.gamma() if gamma == "scale" else 1 / scale.X.shape[1]
        self._set_gamma(gamma)

    def _set_gamma(self, gamma: float) -> None:
        self._gamma = gamma
        if self._uses_gamma() and not self._program.has_width:
            self.kernel_ = self._resolve_kernel(gamma)

    def _set_checked_kernel(self, gamma: Any, scale: Scale) -> None:
        """`_set_kernel`, then pass the Mercer gate, and warn of features that need scaling."""
        self._set_kernel(gamma, scale)
        program = self._program
        warn_if_gamma_is_unused(self.kernel, program, getattr(self, "gamma", None))
        self._check_kernel(scale.X, scale.weights)
        if program.has_width:
            scale.seen_by(program.kernel).warn_if_lopsided(self)

    def _solver(self, X: Any, weights: Floats, searching: bool = False) -> tuple[Solver, Frame]:
        """A solver on the training rows' Gram matrix, and how it sees those rows."""
        program, n_threads = self._program, thread_count(self.n_jobs)
        nonempty = NonemptyColumns(X, program.sees_only_geometry)
        X, origin, explicit = nonempty.narrow(X), None, None
        if (expansion := expansion_of(program)) is not None:
            explicit = ExplicitKernel(expansion, X, weights, centred=self._shiftable)
        if program.formula == "linear" and self._shiftable and not sparse.issparse(X):
            origin = centre(X, np.flatnonzero(weights))
            X = X - origin
        if isinstance(self.kernel_, str):
            gram = given(X, self.cache_size)
        else:
            gram = self._bind(X, n_queries=np.inf if searching else 0).gram(
                self.cache_size, n_threads
            )
        solver = Solver(
            gram, self.tol, self.max_iter, bool(self.shrinking), n_threads, explicit=explicit
        )
        return solver, Frame(origin, nonempty.columns, explicit)

    def _bind(
        self, rows: Any, like: KernelOperator | None = None, n_queries: float = np.inf
    ) -> KernelOperator:
        """A plugin gets no table for a small fit, or for a few queries of such a fit."""
        kernel = self._program.kernel if isinstance(self.kernel_, str) else self.kernel_
        n = self.shape_fit_[0]
        pays = n * max(n, n_queries) > _UNTABULATED_VALUES
        return KernelOperator(kernel, rows, bandwidth_of(self._gamma), like=like, tabulated=pays)

    def _set_expansion(
        self,
        X: Any,
        support: Indices,
        n_support: ArrayLike,
        dual_coef: Floats,
        intercept: Floats,
        weights: Mapping[int, Floats],
        frame: Frame,
    ) -> None:
        """``weights`` are of the problems that were solved by their explicit features."""
        if not (np.isfinite(dual_coef).all() and np.isfinite(intercept).all()):
            raise ValueError(_TOO_LARGE)
        self.support_ = support.astype(np.int32)
        vectors = np.empty((0, 0)) if isinstance(self.kernel_, str) else X[support]
        self.support_vectors_ = _as_attribute(vectors)
        self.n_support_ = np.asarray(n_support, dtype=np.int32)
        self.dual_coef_ = _as_attribute(compressed(dual_coef) if sparse.issparse(X) else dual_coef)
        self._rebuild()
        self.intercept_, self._explicit = intercept.copy(), None
        if frame.origin is not None:
            self.intercept_ -= self._normals @ frame.origin
        if weights and frame.explicit is not None:
            problems = np.array(sorted(weights))
            model = ExplicitModel(
                problems,
                np.array([weights[problem] for problem in problems]),
                intercept[problems],
                frame.explicit.monomials.origin,
                frame.columns,
            )
            self.intercept_[problems] = model.plain_intercepts(self._program, X.shape[1])
            self._explicit = model._asdict()

    def _set_report(
        self, solver: Solver, outcomes: list[Outcome], trials: Sequence[Outcome] = ()
    ) -> None:
        """``trials`` are the problems that were solved only for their held-out values."""
        self.cache_info_ = cache_info(solver.gram)
        self.duality_gap_ = max(outcome.gap for outcome in outcomes)
        self.fit_status_ = int(warn_if_unfinished(self, [*outcomes, *trials]))
        if not self.fit_status_ and abs(self._coefficients).max(initial=0) > LARGEST_COEFFICIENT:
            raise ValueError(_TOO_LARGE)

    def _rebuild(self) -> None:
        coefficients = dense(self.dual_coef_)
        self._coefficients = np.ascontiguousarray(coefficients.T)
        self._operator = self._normals = None
        vectors = self.support_vectors_
        vectors = sparse.csr_array(vectors) if sparse.issparse(vectors) else vectors
        program = self._program
        self._nonempty = NonemptyColumns(vectors, program.sees_only_geometry)
        vectors = self._nonempty.narrow(vectors)
        if program.formula == "linear":
            if self._shiftable and not sparse.issparse(vectors) and len(vectors):
                vectors = vectors - vectors.mean(axis=0)  # or a far origin would cancel digits
            if len(coefficients) == 1 and not sparse.issparse(vectors):
                normals = np.einsum("ij,jk->ik", coefficients, vectors)
            else:
                normals = self._by_problem() @ vectors
            self._normals = normals
            (normals.data if sparse.issparse(normals) else normals).flags.writeable = False
        elif not isinstance(self.kernel_, str):
            self._operator = self._bind(vectors)

    def _by_problem(self) -> sparse.csr_array:
        """The coefficients, with a row for each problem and a column for each support vector."""
        return compressed(self._coefficients.T)

    def _linear_values(self, X: Matrix) -> Floats:
        with single_threaded_blas():
            values = self._nonempty.narrow(X) @ self._normals.T
        return dense(values)

    def _expansion(self, X: Any, groups: Indices | None = None, n_batch: int = 0) -> Floats:
        """K(X, support vectors) @ coefficients; with ``groups``, apart for each group of them.

        If X is part of a batch of ``n_batch`` queries, it gets the values that the batch would.
        """
        if self._operator is not None:
            return self._bind(self._operator.rows, self._operator, n_batch or count_rows(X)).dot(
                self._nonempty.narrow(X),
                self._coefficients,
                groups=groups,
                n_threads=threads_for(count_rows(X), self.n_jobs),
                progress=self._label(),
            )
        edges = np.cumsum([0, len(self.support_)] if groups is None else [0, *self.n_support_])
        parts = [slice(*ends) for ends in zip(edges[:-1], edges[1:], strict=True)]
        sums = np.empty((len(X), len(parts), self._coefficients.shape[1]))
        with single_threaded_blas():
            for start in range(0, len(X), _PRECOMPUTED_ROWS):
                rows = slice(start, start + _PRECOMPUTED_ROWS)
                for group, part in enumerate(parts):
                    sums[rows, group] = X[rows, self.support_[part]] @ self._coefficients[part]
        return sums[:, 0] if groups is None else sums

    def _decide(self, X: Any, by_support: Callable[[Any], Floats]) -> Floats:
        """A column for each problem: from its explicit weights, if it has them."""
        if self._explicit is None:
            return by_support(X) + self.intercept_
        model = ExplicitModel(**self._explicit)
        if len(model.problems) == len(self.intercept_):
            return model.values(self._program, X)
        values = by_support(X) + self.intercept_
        values[:, model.problems] = model.values(self._program, X)
        return values

    def _values(self, X: Any, n_batch: int = 0) -> NDArray[np.float64]:
        """The function of a model with one problem, on validated rows."""
        if self._normals is not None:
            return self._decide(X, self._linear_values)[:, 0]
        return self._decide(X, lambda X: self._expansion(X, n_batch=n_batch))[:, 0]
