"""Moments and products of dense and sparse rows, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kernelrules._data.sparsity import dot_products
from kernelrules._data.spread import mean_and_variance
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import Linear, Polynomial, _pairwise


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (30, 37)])
def test_moments_are_numpys_and_lose_nothing_to_a_far_origin(rng, form, shape):
    X, weights = rng.integers(0, 3, shape) / 4, rng.integers(0, 3, shape[0]) + np.eye(shape[0])[0]
    mean = np.average(X, 0, weights)
    variance = np.average((X - mean) ** 2, 0, weights)
    for origin in 0, 2.0**45:
        found = mean_and_variance(form(X + origin), weights)
        assert_allclose(found, [mean + origin, variance], rtol=1e-13, atol=1e-15)
    assert_array_equal(mean_and_variance(form(np.full(shape, 0.1)), weights)[1], 0)


@pytest.mark.parametrize("filled", [0, 0.002, 0.5])
@pytest.mark.parametrize(("n", "m"), [(1, 90), (90, 1), (60, 70), (70, 60)])
def test_products_are_numpys_however_rows_are_stored(rng, filled, n, m):
    X, Y = (rng.integers(1, 9, (k, 500)) * 1.0 * (rng.random((k, 500)) < filled) for k in (n, m))
    for left in X, sparse.csr_array(X), sparse.coo_matrix(X):
        for right in Y, sparse.csr_array(Y), sparse.csc_matrix(Y):
            assert_array_equal(dot_products(left, right), X @ Y.T)


@pytest.mark.parametrize("kernel", [Linear(), 3 * Polynomial(3, 0.1, -1), Polynomial(0)], ids=repr)
def test_tiles_of_sparse_products_are_numpys(build, rng, monkeypatch, kernel):
    X, Y = (rng.normal(size=(n, 300)) * (rng.random((n, 300)) < 0.3) for n in (131, 203))
    X[5] = Y[7] = 0
    expected = kernel._evaluate(X, Y)
    monkeypatch.setattr(_pairwise, "dot_products", None)
    operator = KernelOperator(kernel, sparse.csr_array(Y))
    assert_allclose(operator.block(sparse.csr_array(X)), expected, rtol=1e-12, atol=1e-12)


def test_tiles_of_sparse_products_that_overflow_are_refused(rng):
    X = sparse.csr_array(1e100 * (rng.random((200, 300)) < 0.3))
    with pytest.raises(ValueError, match=r"Polynomial.*returned infinity"):
        KernelOperator(Polynomial(), X).block(X)
