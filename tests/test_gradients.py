"""The operator's gradients, against differences of its values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from kernelrules import kernels as k
from kernelrules._formulas import derivatives
from kernelrules._formulas.expression import operation
from kernelrules._formulas.tracing import trace
from kernelrules._operator.gradients import gradient
from kernelrules._operator.operator import KernelOperator


def radial(function, support=np.inf):
    members = {"profile": lambda self, r: function(r), "support": support}
    return type("Mine", (k.RadialKernel,), members)()


class Opaque(k.PairwiseKernel):
    def pairwise(self, X, Y):
        return X @ Y.T


SMOOTH = [k.Gaussian(), k.Matern32(), k.Matern52(), k.Biweight(), k.Tricube()]
CORNERS = [k.Exponential(), k.Triangular(), k.Epanechnikov()]
PLUGINS = [
    radial(lambda r: (1 + r * r) ** -1.5),
    radial(lambda r: np.maximum(1 - r, 0) ** 2.5),
    radial(lambda r: (1 - r) ** 4 * (4 * r + 1), support=1.0),
    radial(lambda r: np.where(r < 1, np.cos(np.pi * r / 2), 0)),
    radial(lambda r: np.sqrt(np.clip(1 - r * r, 0, None)) ** 3),
    radial(np.sinc),
]
DOTS = [k.Linear(), k.Polynomial(3, 0.3, -1), k.Polynomial(0), k.Sigmoid(0.2, 0.1)]
COMPOSITES = [
    2 * k.Gaussian().scaled(3) + k.Matern32() * PLUGINS[0],
    3 * (k.Gaussian() * k.Polynomial(2) + 0.5 * k.Linear()).scaled(2),
    k.Sigmoid() * k.Linear(),
]


def differences(operator, X, coefficients, step=1e-6):
    steps = step * np.eye(X.shape[1])
    rises = [operator.dot(X + s, coefficients) - operator.dot(X - s, coefficients) for s in steps]
    return np.stack(rises, axis=-1) / (2 * step)


@pytest.mark.parametrize("kernel", SMOOTH + CORNERS + PLUGINS + DOTS + COMPOSITES, ids=repr)
def test_against_differences(rng, kernel):
    rows, X, coefficients = (rng.normal(size=shape) for shape in [(60, 3), (20, 3), (60, 2)])
    X[0] = rows[0]  # a cusp
    operator = KernelOperator(kernel, rows, np.array([1.0, 2, 3]), tabulated=False)
    expected = differences(operator, X, coefficients)
    assert_allclose(gradient(operator, X, coefficients, 1), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", sorted(derivatives._DERIVATIVES))
def test_each_rule(name):
    function, r = operation(name), np.array([0.2, 0.7])
    if function is special.kv:
        formula = trace(lambda r: function(1.3, r))
    else:
        formula = trace(lambda r: function(*[r * r, 0.3 + r][: function.nin]))
    expected = (formula(r + 1e-6) - formula(r - 1e-6)) / 2e-6
    assert_allclose(derivatives.with_derivative(formula, r)[1], expected, rtol=1e-7)


@pytest.mark.parametrize("kernel", [k.Triangular(), radial(lambda r: np.where(r < 1, 1 - r, 0))])
def test_a_corner_gives_the_mean_of_its_sides(kernel):
    operator = KernelOperator(kernel, np.zeros((1, 1)), 2.0)
    found = gradient(operator, np.array([[-2.0], [0], [1], [2]]), np.ones(1), 1)
    assert_allclose(found[:, 0, 0], [0.25, 0, -0.5, -0.25])


def test_many_blocks_sparse_rows_threads_and_a_far_origin(rng):
    rows, X = rng.integers(-1, 2, (3000, 4)) / 2, rng.integers(-4, 4, (40, 4)) / 4
    coefficients, offsets = rng.normal(size=3000), X[:, None] - rows
    expected = np.einsum("qik,qi->qk", -2 * offsets, np.exp(-(offsets**2).sum(2)) * coefficients)
    found = gradient(KernelOperator(k.Gaussian(), rows), X, coefficients, 1)
    assert_allclose(found[:, 0], expected, atol=1e-10)
    for change in sparse.csr_array, lambda Z: Z + 2.0**40:
        operator = KernelOperator(k.Gaussian(), change(rows))
        assert_array_equal(gradient(operator, change(X), coefficients, 2), found)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (k.Uniform(), r"Uniform\(\) has no gradient: it jumps at r = 1\."),
        (k.Linear() * k.Uniform(), r"its part Uniform\(\) jumps"),
        (radial(lambda r: np.exp(-r), support=2.0), "jumps at r = 2"),
        (radial(lambda r: np.exp(-r) * (1 + (r < 0.37))), "jumps at r = 0.37"),
        (radial(np.vectorize(lambda r: 1 / (1 + r))), "Mine.*cannot be read as a formula"),
        (k.Gaussian() + Opaque(), r"its part Opaque\(\) is not a formula"),
    ],
)
def test_no_derivative(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        gradient(KernelOperator(kernel, np.eye(2)), np.eye(2), np.ones(2), 1)


@pytest.mark.parametrize(
    "kernel",
    [k.Laplacian(0.4), k.Chi2(0.4), k.Cosine(), k.Tanimoto(), 2 * k.Intersection(), k.MinMax()],
    ids=repr,
)
def test_the_similarities_against_differences(rng, kernel):
    rows, X, coefficients = rng.random((40, 3)), rng.random((10, 3)), rng.normal(size=(40, 2))
    rows[0], rows[1:9, 1] = 0, 0
    operator = KernelOperator(kernel * k.Gaussian(), rows)
    assert_allclose(
        gradient(operator, X, coefficients, 1), differences(operator, X, coefficients), atol=1e-6
    )
    X[:, 1] = 0  # The edge of the domain has one side.
    rise = operator.dot(X + np.array([0, 1e-8, 0]), coefficients) - operator.dot(X, coefficients)
    if not isinstance(kernel, k.Laplacian):
        assert_allclose(gradient(operator, X, coefficients, 1)[:, :, 1], rise / 1e-8, atol=1e-5)
