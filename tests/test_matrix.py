import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import PROFILES, kernel_values
from scipy import sparse

from kernelrules import gram
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import Gaussian, Linear, PairwiseKernel, RadialKernel, WindowKernel


class Cauchy(RadialKernel):
    def profile(self, r):
        return 1 / (1 + r**2)


class Lopsided(WindowKernel):
    def window(self, U):
        return np.exp(-abs(U).sum(axis=-1)) * (1 + (U[..., 0] > 0))


class SharedLetters(PairwiseKernel):
    def pairwise(self, X, Y):
        return np.array([[len(set(x) & set(y)) for y in Y] for x in X])


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize("d", [1, 7, 25, 130])
def test_gram_equals_the_formula(build, rng, kernel, d):
    X, Y = rng.normal(size=(35, d)), rng.normal(size=(101, d))
    Y[:5] = X[:5]
    for h in [1.5 * d**0.5, rng.uniform(1, 2, d) * d**0.5]:
        found = gram(X, Y, kernel=kernel, bandwidth=h)
        assert_allclose(found, kernel_values(X, Y, kernel, h), atol=1e-13, rtol=0)


@pytest.mark.parametrize("kernel", ["gaussian", "uniform", "exponential"])
def test_sparse_and_mostly_constant_rows(build, rng, kernel):
    X = rng.integers(1, 3, (70, 60)) * (rng.random((70, 60)) < 0.1).astype(float)
    X[:, 3] = 1.7e9 + rng.integers(0, 3, 70)
    expected = kernel_values(X, X, kernel, 5.0)
    S = sparse.csr_array(X)
    for left, right in [(X, X), (S, S), (S, X), (X, S.tocsc())]:
        assert_allclose(gram(left, right, kernel=kernel, bandwidth=5), expected, atol=1e-13)


@pytest.mark.parametrize("d", [3, 40])
def test_clusters_far_apart_keep_their_digits(build, rng, d):
    X = rng.normal(size=(90, d)) + 1e9 * (np.arange(90) % 2)[:, None]
    found = KernelOperator(Gaussian(), X, d**0.5).block(X)
    assert_allclose(found, kernel_values(X, X, "gaussian", d**0.5), atol=10 * np.finfo(float).eps)


@pytest.mark.parametrize(
    "kernel", [Gaussian(), 3 * Gaussian().scaled(2), Cauchy(), Lopsided(), Linear()]
)
def test_products_equal_those_of_the_matrix(build, rng, kernel):
    X, rows = rng.normal(size=(40, 3)), rng.normal(size=(2100, 3))
    coefficients, groups = rng.normal(size=(2100, 7)), rng.integers(0, 3, 2100)
    matrix, K = KernelOperator(kernel, rows, 0.8), kernel._evaluate(X, rows, 0.8)
    assert_allclose(matrix.block(X), K, atol=1e-13)
    assert_allclose(matrix.dot(X, coefficients), K @ coefficients, atol=1e-11)
    assert_allclose(matrix.dot(X, coefficients[:, 0]), K @ coefficients[:, 0], atol=1e-11)
    by_group = np.stack([(K * (groups == g)) @ coefficients for g in range(3)], axis=1)
    assert_allclose(matrix.dot(X, coefficients, groups=groups), by_group, atol=1e-11)


def test_objects():
    assert_array_equal(gram(["ab", "bc"], ["abc"], kernel=SharedLetters()), [[2], [2]])
    assert_array_equal(gram([(1, 2), (2,)], kernel=SharedLetters()), [[2, 1], [1, 1]])


def test_a_matrix_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match="8,000.0 GB"):
        gram(np.zeros((1_000_000, 1)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": [[1.0, 2.0]]}, "1 features, but Y has 2"),
        ({"Y": [[np.nan]]}, "Y contains NaN"),
        ({"Y": [[1e200]]}, "above the limit"),
        ({"bandwidth": 0}, "bandwidth must be a positive"),
        ({"bandwidth": [1, 2]}, "shape"),
        ({"bandwidth": "2"}, "bandwidth must be a positive"),
        ({"bandwidth": 1e-145}, "times its bandwidth"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        gram([[1.0]], **arguments)
