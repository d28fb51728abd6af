"""Probabilities from decision values: Platt's sigmoid for each pair, then pairwise coupling."""

import numpy as np
from scipy.special import expit

from .._typing import Floats

#: A pair's probability stays this far from 0 and 1, as in LIBSVM.
_LEAST = 1e-7
_NEWTON_STEPS, _HALVINGS = 100, 40


def fit_sigmoid(values: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """(a, b) such that expit(a·value + b) estimates the chance of a positive sign.

    The targets are pulled in from 0 and 1 as by Platt (1999), so a finite optimum exists.
    """
    weights = weights / min(weights.mean(), 1)  # They are counts, and each row is at least one.
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    shares = weights / weights.sum()
    centre = shares @ values
    width = np.sqrt(shares @ (values - centre) ** 2)
    width = width if width > 1e-12 * abs(centre) else np.inf
    design = np.array([(values - centre) / width, np.ones_like(values)])

    def loss(theta: Floats) -> float:
        logits = theta @ design
        return float(shares @ (np.logaddexp(0, logits) - targets * logits))

    theta = np.array([0, np.log((positive + 1) / (negative + 1))])
    lowest = loss(theta)
    for _ in range(_NEWTON_STEPS):
        chances = expit(theta @ design)
        gradient = design @ (shares * (chances - targets))
        hessian = (design * (shares * chances * (1 - chances))) @ design.T + 1e-12 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-14:
            break
        for _ in range(_HALVINGS):
            if (reached := loss(theta - step)) < lowest:
                theta, lowest = theta - step, reached
                break
            step /= 2
        else:
            break
    return theta[0] / width, theta[1] - theta[0] * centre / width


def couple(logits: Floats, n_classes: int) -> Floats:
    """Class probabilities from each pair's log-odds for its first class.

    The second method of Wu, Lin and Weng (JMLR 5, 2004): p minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)², where
    rᵢⱼ is the chance of i against j.
    """
    chances = np.clip(expit(logits), _LEAST, 1 - _LEAST)
    if n_classes == 2:
        return np.hstack([chances, 1 - chances])
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(logits), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = chances, 1 - chances
    # Adding (Σp)², which is constant, makes the matrix definite, and p is its inverse times ones.
    matrix = 1 - r * r.transpose(0, 2, 1)
    matrix[:, range(n_classes), range(n_classes)] += (r * r).sum(axis=1)
    p = np.linalg.solve(matrix, np.ones((len(r), n_classes, 1)))[..., 0]
    p = np.maximum(p, np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
