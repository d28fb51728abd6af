"""Which model suits the shape of a data set."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_X_y

from ._data.containers import column_names
from ._data.float_errors import tolerant
from ._data.saving import public_in
from ._data.spread import spread
from ._data.typing import Matrix
from ._data.validation import check_option, check_rows, complete, encode_classes
from .landmarks import KernelLogisticRegression, LandmarkFeatures
from .svm import SVC, SVR

_FEATURES_PER_ROW = 10
_MOST_FEATURES = 1000
_FEWEST_ROWS = 10
_FEW_VALUES, _ROWS_PER_CLASS = 20, 5
#: The exact SVM's time grows with the square of the rows, and a landmark model's in proportion.
#: Here they are about even, in geometric mean over noisy and clean data: see the last table of
#: `python -m benchmarks landmarks --data DIR`.
_MOST_SVM_ROWS = 70_000
#: A feature whose spread is this many times another's outweighs it 100-fold in a squared distance.
_UNEVEN_SPREADS = 10


@public_in("kernelrules")
@dataclass(frozen=True, repr=False)
class Advice:
    """What `advise` recommends. It prints as its reason.

    Attributes
    ----------
    estimator : sklearn.pipeline.Pipeline
        Unfitted, with the scaling included.
    reason : str

    Examples
    --------
    >>> from kernelrules import advise
    >>> advise([[0, 1], [1, 0]], ["a", "b"]).estimator[-1]
    LogisticRegression(max_iter=1000)
    """

    estimator: Pipeline
    reason: str

    def __repr__(self) -> str:
        return self.reason


@tolerant
def advise(
    X: Any, y: Any, *, task: Literal["auto", "classification", "regression"] = "auto"
) -> Advice:
    """A model to start from, chosen by the numbers of rows and features. Nothing is fitted.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes y for a regression target if it is numbers that are not all whole, or whole
        numbers with more than 20 values that do not look like the codes of classes.

    Returns
    -------
    Advice
        ``estimator`` is an unfitted pipeline, and ``reason`` says why it was chosen.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from kernelrules import advise
    >>> X, y = load_wine(return_X_y=True)
    >>> advice = advise(X, y)
    >>> advice.estimator[-1]
    SVC()
    >>> advice.estimator.fit(X, y).score(X, y)
    1.0
    """
    check_option("task", task, ("auto", "classification", "regression"))
    names = column_names(X)
    X, y = check_X_y(check_rows(X), complete(y, "y"), accept_sparse=True)
    target, regression = _read_target(y, task)
    steps, choice = _choose(X.shape[0], X.shape[1], regression)
    scaler = StandardScaler(with_mean=not sparse.issparse(X))
    shape = f"X has {X.shape[0]:,} rows and {X.shape[1]:,} features, and {target}."
    return Advice(make_pipeline(scaler, *steps), f"{shape} {choice} {_scales(X, names)}")


def _read_target(y: Any, task: str) -> tuple[str, bool]:
    """What y is, in words, and whether that is a regression target."""
    if y.dtype.kind in "Mm":
        raise ValueError(f"y holds dates or durations ({y.dtype}). Convert them to numbers.")
    boxed = y.dtype.kind == "O" and not any(isinstance(value, str) for value in y)
    if task == "regression" or boxed:
        y = check_rows(y[:, None], name="y")[:, 0]
    guess = task == "auto" and y.dtype.kind in "iuf"
    if task == "regression" or (guess and (y % 1).any()):
        return "y is a quantity to predict", True
    n_values = len(np.unique(y) if guess else encode_classes(y)[0])
    if guess and not _are_codes(y):
        return f"y has {n_values:,} different numbers, so it is taken for a quantity", True
    if n_values < 2:
        raise ValueError(f"y holds only the value {y.tolist()[0]!r}, so there is nothing to learn.")
    caveat = " (as Python objects, which fit refuses: pass y.astype(int))" if boxed else ""
    return f"y has {n_values:,} classes{caveat}", False


def _are_codes(y: Any) -> bool:
    """Whether whole numbers name classes. A quantity has many values, with gaps and rare ones."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= _FEW_VALUES or counts.min() >= _ROWS_PER_CLASS:
        return True
    return bool(counts.mean() >= _ROWS_PER_CLASS and (np.diff(values) == 1).all())


def _choose(n_rows: int, n_features: int, regression: bool) -> tuple[list[Any], str]:
    linear = [Ridge() if regression else LogisticRegression(max_iter=1000)]
    name = "ridge regression" if regression else "logistic regression"
    if n_features >= _FEATURES_PER_ROW * n_rows:
        return linear, (
            f"With at least {_FEATURES_PER_ROW} features for each row, a linear model is flexible "
            f"enough and a kernel would only overfit: use {name}."
        )
    if n_features > _MOST_FEATURES:
        return linear, (
            f"With over {_MOST_FEATURES:,} features, a kernel costs much and seldom gains: use a "
            f"linear model, {name}."
        )
    if n_rows < _FEWEST_ROWS:
        return linear, f"So few rows cannot show a curve: use a linear model, {name}."
    if n_rows <= _MOST_SVM_ROWS:
        # SVR's default C and epsilon suit a target of unit spread.
        exact = (
            TransformedTargetRegressor(SVR(), transformer=StandardScaler()) if regression else SVC()
        )
        return [exact], (
            "That is enough rows to learn a curve, and few enough to solve exactly: use a "
            "Gaussian SVM, and tune C and gamma next."
        )
    steps = [LandmarkFeatures(random_state=0), *linear]
    return steps if regression else [KernelLogisticRegression(random_state=0)], (
        f"Above {_MOST_SVM_ROWS:,} rows an exact SVM is slow, since its time grows with their "
        f"square: use similarities to landmarks as features, then {name}."
    )


def _scales(X: Matrix, names: Any) -> str:
    spreads = spread(X, np.ones(X.shape[0]))
    widest, narrowest = spreads.argmax(), np.where(spreads > 0, spreads, np.inf).argmin()
    if spreads[widest] <= _UNEVEN_SPREADS * spreads[narrowest]:
        return "The pipeline standardises the features first."
    names = range(len(spreads)) if names is None else list(names)
    return (
        f"The features are on very different scales: feature {names[widest]!r} spreads "
        f"{spreads[widest] / spreads[narrowest]:,.0f} times as widely as feature "
        f"{names[narrowest]!r} and would drown it, so the pipeline standardises them first."
    )
