"""The density estimator: its parameters, and what it does with them."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._data.estimator import Estimator
from .._data.memory_guard import check_fits_in_memory
from .._data.nonempty import NonemptyColumns
from .._data.options import KernelCheck
from .._data.saving import public_in
from .._data.sparsity import dense
from .._data.spread import spread, warn_if_lopsided
from .._data.typing import Floats
from .._data.validation import (
    all_or_nothing,
    check_bandwidth,
    check_fitted,
    check_number,
    check_option,
    check_same_names,
    check_sample_weight,
    validate_rows,
)
from .._operator.metrics import METRICS
from .._operator.operator import announce
from .._parallel.progress import Forecast
from .._parallel.threads import progress_bar, single_threaded_blas, threads_for
from ..checks._gate import POLICIES, check_before_use
from ..checks._verdicts import require_window
from ..kernels import Kernel
from ..kernels._names import WindowLike
from ..kernels._program import describe
from ..rules._base import power_of_two
from ..rules._training import TrainingSet
from ._bandwidth import rule_of_thumb, search
from ._normalising import CosineArch, Normalised, density_kernel
from ._radial import draw_around
from ._sums import LogSums

_Algorithm = Literal["auto", "kd_tree", "ball_tree"]
_Rule = Literal["scott", "silverman"]
_Search = Literal["loo", "loo-per-feature"]
_Metric = Literal["euclidean", "manhattan", "chebyshev", "haversine"]
_Synonym = Literal["l2", "l1", "cityblock", "infinity", "minkowski", "p"]
_METRICS = get_args(_Metric)
#: scikit-learn's other names for them, and its Minkowski metric by its power.
_SYNONYMS = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}
_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_RULES, _SEARCHES = get_args(_Rule), get_args(_Search)
#: Enough rows to show that one bandwidth cannot suit all features.
_SPREAD_ROWS = 2000


@public_in("kernelrules")
class KernelDensity(Estimator):
    """The density Σ wᵢ·K((x - xᵢ) / h), normalised to integrate to 1.

    Parameters
    ----------
    bandwidth : float, array-like of shape (n_features,) or str, default=1.0
        "scott" and "silverman" are those factors times each feature's standard deviation. "loo"
        and "loo-per-feature" maximise the leave-one-out likelihood, over one factor or over each
        feature's bandwidth.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        Changes nothing.
    kernel : str, RadialKernel or WindowKernel, default="gaussian"
        "gaussian", "tophat", "epanechnikov", "exponential", "linear" and "cosine" are
        scikit-learn's, so the bandwidth of "gaussian" is its standard deviation. Any other name or
        object is K(u / h).
    metric : {"euclidean", "manhattan", "chebyshev", "haversine"}, default="euclidean"
        "haversine" takes latitude and longitude in radians, and one bandwidth. Its density is on
        the unit sphere.
    atol, rtol : float, default=0
        The density is within ``atol + rtol * density`` of the direct sum. If both are 0, its
        logarithm is within 1e-9.
    breadth_first : bool, default=True
        Changes nothing.
    leaf_size : int, default=40
        Changes nothing.
    metric_params : dict, default=None
        Only ``{"p": 1}``, 2 or infinity, with ``metric="minkowski"``.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What to do about a kernel that is not regular. One with no finite integral, or with negative
        values, is always refused.
    n_jobs : int, default=None
        Threads; None is all cores. Results do not depend on it.
    verbose : bool, default=False
        Show progress on long work.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (n_features,)
        A float if ``bandwidth`` is a number, or the metric takes only one.
    kernel_ : Kernel
        K, before it is normalised.
    loo_results_ : dict of ndarray
        After a search: each factor tried ("bandwidth"), whether it multiplied the features' spreads
        ("scaled"), and minus the mean log density of the rows left out ("loss").
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from kernelrules import KernelDensity
    >>> density = KernelDensity().fit([[0], [1], [3]], sample_weight=[2, 1, 0])
    >>> density.score_samples([[1], [100]]).round(4).tolist()
    [-1.2232, -4902.5176]
    """

    bandwidth: Any
    algorithm: str
    kernel: str | Kernel
    metric: str
    atol: float
    rtol: float
    breadth_first: bool
    leaf_size: int
    metric_params: Mapping[str, Any] | None
    kernel_check: str
    n_jobs: int | None

    _rebuilt = ("_rows", "_normalised")

    def __init__(
        self,
        *,
        bandwidth: _Rule | _Search | ArrayLike = 1.0,
        algorithm: _Algorithm = "auto",
        kernel: WindowLike | Literal["tophat", "linear", "cosine"] = "gaussian",
        metric: _Metric | _Synonym = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: Mapping[str, Any] | None = None,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Keep the rows, normalise the kernel, and choose the bandwidth.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of 0 drops a row, and an integer repeats it.

        Returns
        -------
        self
        """
        n_threads, self._metric = self._check_settings(), self._check_metric()
        check_option("algorithm", self.algorithm, get_args(_Algorithm))
        check_number("leaf_size", self.leaf_size, 1, integer=True)
        check_option("kernel_check", self.kernel_check, POLICIES)
        if not isinstance(self.breadth_first, bool | np.bool_):
            raise ValueError(f"breadth_first must be True or False, got {self.breadth_first!r}.")
        rows = validate_rows(self, X, reset=True)
        copies, d = check_sample_weight(sample_weight, rows.shape[0]), rows.shape[1]
        metric, use = METRICS[self._metric], type(self).__name__
        metric.check(rows)
        self._check_bandwidth()
        names = getattr(self, "feature_names_in_", None)
        self.kernel_ = density_kernel(self.kernel)._bound(d, None if names is None else list(names))
        require_window(self.kernel_, use)
        metric.check_kernel(describe(self.kernel_))

        weights = copies / power_of_two(copies.max())
        kept = weights > 0
        self._training = {
            "X": rows.copy() if kept.all() else rows[kept],  # the caller's array may change later
            "weights": weights[kept],
            "copies": np.minimum(copies[kept], 1e18),
        }
        self._rebuild()
        with single_threaded_blas():
            self._normalised.require_integral()
            check_before_use(self.kernel_, "regularity", dim=d, policy=self.kernel_check, use=use)
            announce(self, self.kernel_)
            sums = LogSums(self._rows, self._normalised, n_threads)
            widths = self._choose_bandwidth(sums)
        single = metric.one_width or not (
            isinstance(self.bandwidth, str) or np.ndim(self.bandwidth)
        )
        self.bandwidth_: Any = float(widths[0]) if single else widths
        del widths
        if single and d > 1 and not metric.one_width and self._normalised.program.is_radial:
            few = slice(None, None, 1 + len(self._rows.weights) // _SPREAD_ROWS)
            nonempty = NonemptyColumns(some := self._rows.X[few])
            spreads = spread(nonempty.narrow(some), self._rows.weights[few])
            warn_if_lopsided(self, spreads, nonempty.columns)
        self._log_volume = self._normalised.log_volume(self._widths)
        self._rows.prepare(sums.request(self._widths), n_threads)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """The logarithm of the density at each row of X; -inf where no row's kernel reaches."""
        check_fitted(self)
        queries = validate_rows(self, X, reset=False)
        sums = LogSums(self._rows, self._normalised, self._check_settings(queries.shape[0]))
        METRICS[self._metric].check(queries)
        divisor = self._log_volume + np.log(self._rows.total_weight)
        log_atol = np.log(self.atol) + divisor if self.atol else -np.inf
        with progress_bar(self._label("score"), queries.shape[0], unit="row") as bar:
            logs = sums.within(queries, self._widths, log_atol, float(self.rtol), bar.update)
        return np.asarray(logs - divisor)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The log-likelihood of X: the sum of `score_samples`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw rows from the density of a radial kernel.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, numpy.random.RandomState or None, default=None

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Under "haversine", longitudes lie between -π and π.
        """
        check_fitted(self)
        check_number("n_samples", n_samples, 0, integer=True)
        kernel, random = self._normalised, check_random_state(random_state)
        if not kernel.is_radial:
            raise NotImplementedError(
                f"sample needs a radial kernel, and {self.kernel_._label()} is a window."
            )
        check_fits_in_memory(
            f"A sample of {n_samples:,} rows",
            8 * int(n_samples) * (4 * self.n_features_in_ + 8),  # with the draws on the way to it
            "Draw fewer at a time.",
        )
        totals = self._rows.weights.cumsum()
        chosen = np.searchsorted(totals, random.uniform(size=n_samples) * totals[-1])
        widths = self._widths * kernel.width
        return draw_around(dense(self._rows.X[chosen]), kernel.radial, self._metric, widths, random)

    @property
    def _widths(self) -> Floats:
        return np.broadcast_to(self.bandwidth_, self.n_features_in_)

    def _check_settings(self, n_queries: float = np.inf) -> int:
        """Check the parameters that scoring reads, and return the thread count."""
        check_number("atol", self.atol, 0)
        check_number("rtol", self.rtol, 0)
        return threads_for(n_queries, self.n_jobs)

    def _check_metric(self) -> str:
        metric, params = self.metric, {} if self.metric_params is None else self.metric_params
        if not isinstance(params, Mapping):
            raise ValueError(f"metric_params must be None or a dict, got {params!r}.")
        if metric in ("cosine", "jaccard"):
            raise ValueError(
                f"metric={metric!r} has no density: its balls have no finite, positive volume to "
                f"normalise by. Use one of {', '.join(map(repr, _METRICS))}. For directions, "
                "scale the rows to unit length and use 'euclidean'."
            )
        if metric in ("minkowski", "p") and set(params) <= {"p"}:
            if (power := params.get("p", 2)) in list(_POWERS):
                return _POWERS[power]
        elif metric not in ("minkowski", "p"):
            name = _SYNONYMS.get(metric, metric) if isinstance(metric, str) else metric
            if name not in _METRICS:
                raise ValueError(
                    f"metric must be one of {', '.join(map(repr, _METRICS))}, got {metric!r}. A "
                    "density is normalised by the volume of the metric's balls, which is known "
                    "only for these. For 'seuclidean', give a bandwidth for each feature; for "
                    "'mahalanobis', whiten X."
                )
            if not params:
                return str(name)
        raise ValueError(
            "metric_params may only hold p = 1, 2 or inf, for metric='minkowski', got "
            f"{params!r}. To weigh the features, give a bandwidth for each."
        )

    def _check_bandwidth(self) -> None:
        metric = METRICS[self._metric]
        if not isinstance(self.bandwidth, str):
            check_bandwidth(self.bandwidth, self.n_features_in_)
            check_same_names("bandwidth", self.bandwidth, getattr(self, "feature_names_in_", None))
            metric.check_widths(self.bandwidth)
        elif self.bandwidth == "loo-per-feature":
            metric.check_widths(np.ones(self.n_features_in_))
        elif self.bandwidth not in (*_RULES, *_SEARCHES):
            raise ValueError(
                "bandwidth must be a positive number, one for each feature, 'scott', 'silverman', "
                f"'loo' or 'loo-per-feature', got {self.bandwidth!r}."
            )

    def _choose_bandwidth(self, sums: LogSums) -> Floats:
        """One for each feature. A search also sets ``loo_results_``."""
        self.__dict__.pop("loo_results_", None)
        chosen = self.bandwidth
        if isinstance(chosen, str) and chosen in _RULES:
            names = getattr(self, "feature_names_in_", None)
            chosen = rule_of_thumb(chosen, self._rows, self._metric == "haversine", names)
        elif isinstance(chosen, str):
            with Forecast(self._label("leave-one-out"), unit=" rows", unit_scale=True) as bar:
                chosen, self.loo_results_ = search(sums, chosen != "loo", bar)
        return check_bandwidth(chosen, self.n_features_in_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if isinstance(state.get("kernel_"), CosineArch):  # which has no public name to load it by
            state["kernel_"] = "cosine"
        return state

    def _rebuild(self) -> None:
        if isinstance(self.kernel_, str):
            self.kernel_ = density_kernel(self.kernel_)
        labels = np.zeros(len(self._training["weights"]), np.int32)
        self._rows = TrainingSet(**self._training, y=labels, n_classes=1)
        self._normalised = Normalised(self.kernel_, self._metric, self.n_features_in_)
