"""Pairwise coupling: from each pair's probability to each class's."""

import numpy as np
from scipy.special import expit

from .._data.typing import Floats
from .._parallel.threads import single_threaded_blas

#: A pair's probability stays this far from 0 and 1, as in LIBSVM.
_LEAST = 1e-7


def couple(logits: Floats, n_classes: int) -> Floats:
    """Class probabilities from each pair's log-odds for its first class.

    The second method of Wu, Lin and Weng (JMLR 5, 2004): p minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)², where
    rᵢⱼ is the chance of i against j.
    """
    chances = expit(logits).clip(_LEAST, 1 - _LEAST)
    if n_classes == 2:
        return np.hstack([chances, 1 - chances])
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(logits), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = chances, 1 - chances
    # Adding (Σp)², which is constant, makes the matrix definite, and p is its inverse times ones.
    matrix = 1 - r * r.transpose(0, 2, 1)
    matrix[:, range(n_classes), range(n_classes)] += (r * r).sum(axis=1)
    with single_threaded_blas():
        p = np.linalg.solve(matrix, np.ones((len(r), n_classes, 1)))[..., 0]
    p = np.maximum(p, np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
