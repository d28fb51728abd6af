"""Kernel ridge in a few lines of NumPy, and two plugins."""

import numpy as np
from scipy.spatial.distance import cdist

from kernelrules import PairwiseKernel, RadialKernel


class Cauchy(RadialKernel):
    def profile(self, r):
        return 1 / (1 + r * r)


class SharedLetters(PairwiseKernel):
    def pairwise(self, X, Y):
        return np.array([[len(set(x) & set(y)) for y in Y] for x in X])


def gaussian(X, Y, gamma):
    return np.exp(-cdist(X * np.sqrt(gamma), Y * np.sqrt(gamma), "sqeuclidean"))


def bordered(K, alpha, weights, free):
    A = K + alpha * np.diag(1 / (np.ones(len(K)) * weights))
    return np.block(
        [[A, np.full((len(K), 1), 1.0 * free)], [np.full(len(K), 1.0 * free), 1 - free]]
    )


def solve(K, y, alpha, weights=1, free=False):
    """The coefficients and the intercept."""
    found = np.linalg.solve(bordered(K, alpha, weights, free), np.concatenate([y, 0 * y[:1]]))
    return found[:-1], found[-1]


def std(K, k, y, alpha, weights=1, free=False):
    """For a kernel that is 1 on its diagonal, at the queries whose values are the rows of k."""
    c, _ = solve(K, y, alpha, weights, free)
    k = np.c_[k, np.full(len(k), 1.0 * free)]
    variance = 1 - (k.T * np.linalg.solve(bordered(K, alpha, weights, free), k.T)).sum(axis=0)
    return np.sqrt(np.multiply.outer(variance, (c * y).mean(axis=0)))


def left_out(K, y, alpha, weights, free):
    """Each row's prediction, by a fit without it."""
    predictions = []
    for i in range(len(K)):
        rest = np.arange(len(K)) != i
        c, b = solve(K[np.ix_(rest, rest)], y[rest], alpha, weights[rest], free)
        predictions.append(K[i, rest] @ c + b)
    return np.array(predictions)


def waves(rng, n, d=3):
    """Rows, and two noisy targets."""
    X = rng.normal(size=(n, d))
    return X, np.c_[np.sin(2 * X[:, 0]) + 5, X[:, 0] * X[:, -1]] + 0.1 * rng.normal(size=(n, 2))
