"""Models that are sums of kernel values times coefficients: SVMs, landmark models and ridge."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from .._data.sparsity import dense
from .._operator.operator import KernelOperator
from ..kernels._program import Program, describe
from ..svm._any_kernel import bandwidth_of
from ..svm._explicit import ExplicitModel
from ..svm._probability import _LEAST
from ._algebra import solve_for_ones
from ._graph import Value
from ._kernels import expansion, values
from ._outputs import Output, checked, columns, softmax

#: A graph is to agree with its model to this share of the model's values.
_AGREEMENT = 1e-7
_PROBED_ROWS = 16


def _sums(model: Any, X: Value, rows: Any, bandwidth: Any, coef: Any, counts: Any = None) -> Any:
    """The `expansion`, with a warning if no two orders of adding it up would agree."""
    if len(coef):
        some = rows[np.linspace(0, len(coef) - 1, _PROBED_ROWS).astype(np.intp)]
        matrix = KernelOperator(model.kernel_, rows, bandwidth).block(some)
        rounding = np.finfo(float).eps * (abs(matrix) @ abs(coef)).max(axis=0)
        # The pairs of classes have margins of 1.
        sizes = abs(matrix @ coef + model.intercept_).max(axis=0) if counts is None else 1
        if (rounding > _AGREEMENT * sizes).any():
            warnings.warn(
                f"The terms of this {type(model).__name__} cancel, so its values hold rounding of "
                f"up to {rounding.max():.0e}, and the graph's may differ by as much. Scale the "
                "features, or fit with a stronger penalty.",
                stacklevel=2,
            )
    return expansion(model.kernel_, X, rows, bandwidth, coef, counts)


def _explicit_values(model: ExplicitModel, program: Program, X: Any, d: int) -> Any:
    """As `Monomials.of`, times the weights."""
    monomials = model._monomials(program, d)
    _, gamma, coef0, height = monomials.expansion
    X.graph.reserve(monomials.width)
    if model.columns is not None:
        rest = (X * X * ~np.isin(np.arange(d), model.columns)).sum(1, True)
        X = np.concatenate([X.take(model.columns, 1), np.sqrt(rest)], axis=1)
    origin = np.zeros(monomials.n_features) if model.origin is None else model.origin
    offsets, origin = (X - origin) * gamma**0.5, origin * gamma**0.5
    if coef0:
        on_rows, at_origin = (coef0**0.5, 0) if model.origin is None else (0, coef0**0.5)
        offsets = np.concatenate([offsets, 0 * X[:, :1] + on_rows], axis=1)
        origin = np.append(origin, at_origin)
    features, base = offsets, origin
    for parents, last, factors in monomials._products:
        features = features.take(parents, 1) * (offsets + origin).take(last, 1)
        features = (features + base[parents] * offsets.take(last, 1)) * factors
        base = base[parents] * origin[last] * factors
    return features * height**0.5 @ model.weights.T + model.intercepts


def _decisions(model: Any, X: Value) -> Any:
    """An SVM's function for each problem, from its explicit weights if it has them."""
    program = describe(model.kernel_)
    n_classes, n_problems = len(model.n_support_), len(model.intercept_)
    X.graph.reserve(n_problems)
    if model._explicit is not None:
        explicit = ExplicitModel(**model._explicit)
        own = _explicit_values(explicit, program, X, model.n_features_in_)
        if len(explicit.problems) == n_problems:
            return checked(own)
    if program.formula == "linear":
        sums = X @ dense(model.coef_).T
    else:
        rows, coef = model.support_vectors_, dense(model.dual_coef_).T
        counts = model.n_support_ if n_problems > 1 else None
        sums = _sums(model, X, rows, bandwidth_of(model._gamma), coef, counts)
        if n_problems > 1:
            i, j = np.triu_indices(n_classes, 1)
            sums = sums.take(i * (n_classes - 1) + j - 1, 1) + sums.take(j * (n_classes - 1) + i, 1)
    sums = sums + model.intercept_
    if model._explicit is not None:
        order = np.arange(n_problems)
        order[explicit.problems] = n_problems + np.arange(len(explicit.problems))
        sums = np.concatenate([sums, own], axis=1).take(order, 1)
    return checked(sums)


def _table(firsts: Any, seconds: Any, n_classes: int) -> Any:
    """(query, i, j): what the pair of i and j gives to class i. The diagonal is 0."""
    i, j = np.triu_indices(n_classes, 1)
    places = np.full((n_classes, n_classes), 2 * len(i))
    places[i, j], places[j, i] = np.arange(len(i)), len(i) + np.arange(len(i))
    both: Any = np.concatenate([1.0 * firsts, 1.0 * seconds, 0.0 * firsts[:, :1]], axis=1)
    return both.take(places, 1)


def _couple(logits: Any, n_classes: int) -> Any:
    """As `couple`."""
    chances = np.minimum(np.maximum(special.expit(logits), _LEAST), 1 - _LEAST)
    if n_classes == 2:
        return np.concatenate([chances, 1 - chances], axis=1)
    r = _table(chances, 1 - chances, n_classes)
    matrix = 1 - r * r.transpose(0, 2, 1) + (r * r).sum(1, True) * np.eye(n_classes)
    p: Any = np.maximum(solve_for_ones(matrix, n_classes), np.finfo(float).tiny)
    return p / p.sum(1, True)


def svm_classifier(model: Any, X: Value) -> list[Output]:
    n_classes, by_class = len(model.classes_), model.decision_function_shape == "ovr"
    if model.break_ties and not by_class:
        raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
    pairs = scores = _decisions(model, X)
    if n_classes == 2:
        winners, pairs = scores >= 0, -scores
    else:
        confidence = _table(pairs, -pairs, n_classes).sum(2)
        ranks = _table(pairs >= 0, pairs < 0, n_classes).sum(2)
        ranks = ranks + confidence / (3 * (abs(confidence) + 1))
        votes = ranks if model.break_ties else _table(pairs > 0, pairs <= 0, n_classes).sum(2)
        winners, scores = votes.argmax(1), ranks if by_class else pairs
    labels = Output("predict", winners, labels=model.classes_)
    if not hasattr(model, "predict_proba"):
        width = n_classes if by_class else len(model.intercept_)
        return [labels, columns("decision_function", scores, width, n_classes == 2)]
    if model._sigmoids is None:
        raise ValueError("it was fitted with probability=False. Fit it again.")
    slopes, offsets = model._sigmoids.T
    shares = _couple(slopes * pairs + offsets, n_classes)
    return [labels, Output("predict_proba", shares, (n_classes,))]


def svm_regressor(model: Any, X: Value) -> list[Output]:
    return [Output("predict", _decisions(model, X))]


def one_class_svm(model: Any, X: Value) -> list[Output]:
    scores = _decisions(model, X)
    labels = Output("predict", scores > 0, labels=np.array([-1, 1]))
    return [labels, Output("decision_function", scores)]


def _landmark_scores(model: Any, X: Value) -> Any:
    coef = np.atleast_2d(model.coef_).T
    sums = _sums(model, X, model.landmarks_, model._bandwidth, coef)
    return checked(sums + model.intercept_)


def landmark_classifier(model: Any, X: Value) -> list[Output]:
    scores, n_classes = _landmark_scores(model, X), len(model.classes_)
    winners = scores >= 0 if n_classes == 2 else scores.argmax(1)
    labels = Output("predict", winners, labels=model.classes_)
    if not hasattr(model, "predict_proba"):
        return [labels, columns("decision_function", scores, n_classes, n_classes == 2)]
    return [labels, softmax(scores, n_classes)]


def landmark_features(model: Any, X: Value) -> list[Output]:
    matrix = values(model.kernel_, X, model.landmarks_, model._bandwidth, quick=True)
    return [Output("transform", checked(matrix), model.landmarks_.shape[:1])]


def landmark_ridge(model: Any, X: Value) -> list[Output]:
    return [columns("predict", _landmark_scores(model, X), np.size(model.intercept_), model._flat)]


def kernel_ridge(model: Any, X: Value) -> list[Output]:
    """Not from ``dual_coef_``, which cancels where the model was solved on a kernel's features."""
    basis = model._on_features
    rows = basis[0]["points"] if basis else model.X_fit_[model._support]
    means = _sums(model, X, rows, model._bandwidth, model._coef) + model.intercept_
    return [columns("predict", checked(means), model._coef.shape[1], model._flat)]
