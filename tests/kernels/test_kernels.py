import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise

from kernelrules import KernelRuleClassifier, check_regularity, get_kernel
from kernelrules.kernels import (
    Epanechnikov,
    Gaussian,
    Linear,
    Matern32,
    PairwiseKernel,
    RadialKernel,
    Uniform,
    WindowKernel,
)

R = np.linspace(0, 3, 31)
X, Y = np.split(np.random.default_rng(0).normal(size=(12, 3)) * [0.4, 0.4, 0], [7])
FORMULAS = {
    "uniform": 1.0 * (R <= 1),
    "gaussian": np.exp(-(R**2)),
    "rbf": np.exp(-(R**2)),
    "epanechnikov": (1 - R**2).clip(0),
    "triangular": (1 - R).clip(0),
    "biweight": (1 - R**2).clip(0) ** 2,
    "tricube": (1 - R**3).clip(0) ** 3,
    "exponential": np.exp(-R),
    "matern32": (1 + 3**0.5 * R) * np.exp(-(3**0.5) * R),
    "matern52": (1 + 5**0.5 * R + 5 * R**2 / 3) * np.exp(-(5**0.5) * R),
}


class Askey(RadialKernel):
    support = 1.0

    def __init__(self, power=2.0):
        self.power = power
        self.derived = 2 * power

    def profile(self, r):
        r *= -1  # A kernel may overwrite its argument.
        return np.maximum(1 + r, 0) ** (self.derived / 2)


class Leaning(WindowKernel):
    def window(self, U):
        return np.exp(-np.square(U - 0.25).sum(axis=-1))


class Returns(RadialKernel):
    def __init__(self, function):
        self.function = function

    def profile(self, r):
        return self.function(r)


@pytest.mark.parametrize("name", FORMULAS)
def test_radial_formulas(name):
    kernel = get_kernel(name)
    assert_allclose(kernel.profile(R), FORMULAS[name], atol=1e-15)
    assert kernel.profile(np.array([np.inf])) == 0
    assert (kernel.log_profile is None) == (kernel.support == 1)
    if kernel.log_profile:
        assert_allclose(np.exp(kernel.log_profile(R)), FORMULAS[name], rtol=1e-14)
        assert kernel.log_profile(np.array([np.inf])) == -np.inf


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("linear", {}),
        ("poly", {"degree": 4, "gamma": 0.3, "coef0": -1}),
        ("sigmoid", {"gamma": 0.3, "coef0": 2}),
    ],
)
def test_dot_product_formulas_ignore_the_width(name, params, convert):
    values = get_kernel(name, **params)._evaluate(convert(X), convert(Y), 7.0)
    assert_allclose(values, pairwise.pairwise_kernels(X, Y, metric=name, **params))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("h", [0.7, np.array([0.5, 2.0, 3.0])])
def test_composites_take_the_most_general_kind_and_keep_the_width(h, convert):
    U = (X[:, None] - Y) / h
    r = np.linalg.norm(U, axis=-1)
    radial = Askey(3) + np.float64(2) * Gaussian().scaled(3) * Askey()
    expected = (1 - r).clip(0) ** 3 + 2 * np.exp(-((r / 3) ** 2)) * (1 - r).clip(0) ** 2
    window = radial * Leaning()
    for kernel, kind, values in [
        (radial, RadialKernel, expected),
        (window, WindowKernel, expected * Leaning().window(U)),
        (Linear() * 3 + window, PairwiseKernel, 3 * X @ Y.T + expected * Leaning().window(U)),
    ]:
        assert isinstance(kernel, kind)
        for twin in (kernel, clone(kernel), pickle.loads(pickle.dumps(kernel))):
            assert_allclose(twin._evaluate(convert(X), convert(Y), h), values)
        assert_allclose(kernel.scaled(4)._evaluate(X, Y, h / 4), values)
        assert b"_composite" not in pickle.dumps(kernel)
    assert_allclose(radial.profile(r), expected)
    assert_allclose(window.window(U), expected * Leaning().window(U))


class Dome(RadialKernel):
    decreasing = True

    def profile(self, r):
        return 1 - r**2


class Cauchy(RadialKernel):
    decreasing = True

    def profile(self, r):
        return 1 / (1 + r**2) ** 2


def test_a_product_decreases_only_if_no_part_is_negative(rng):
    assert (Cauchy() * Gaussian()).decreasing
    assert not (Dome().scaled(1e20) * Gaussian()).decreasing
    X = np.repeat([0, 1, 1.5], 3000)[:, None] + 1e-4 * rng.normal(size=(9000, 1))
    rule = KernelRuleClassifier(kernel=Dome() * Dome() * Gaussian(), bandwidth=1)
    share = rule.fit(X, X[:, 0] > 1.25).predict_proba([[0]])[0, 1]
    assert share == pytest.approx(0.1414, abs=1e-4)


def random_composite(rng, leaves, depth=3):
    if depth == 0:
        return leaves[rng.integers(len(leaves))]()
    a, b = (random_composite(rng, leaves, rng.integers(depth)) for _ in range(2))
    return [a + b, a * b, rng.uniform(0.1, 9) * a.scaled(rng.uniform(0.3, 3))][rng.integers(3)]


def test_every_claim_of_a_composite_is_true(rng):
    r, regular = np.linspace(0, 6, 601), [Gaussian, Matern32, Uniform, Epanechnikov, Cauchy]
    for _ in range(300):
        kernel = random_composite(rng, [*regular, Dome])
        values = kernel.profile(r)
        assert not values[r > kernel.support].any()
        if kernel.decreasing:
            assert (np.diff(values) <= 1e-14 * abs(values).max()).all()
        if kernel.log_profile:
            assert_allclose(np.exp(kernel.log_profile(r)), values, rtol=1e-10, atol=1e-300)
    for _ in range(40):
        kernel = random_composite(rng, regular)
        report = check_regularity(kernel, 2)
        least = kernel.profile(np.linspace(0, report.radius, 50)).min()
        assert least >= report.beta * (1 - 1e-12) > 0


def test_composites_carry_what_follows_from_their_parts():
    assert (Askey().scaled(3) + Uniform()).support == 3
    assert (Askey().scaled(3) * Gaussian()).support == 3
    assert (Askey() + Gaussian()).support == np.inf
    assert (Uniform() * Gaussian()).decreasing
    assert not (Askey() + Gaussian()).decreasing
    assert (Uniform() + Gaussian()).log_profile is None
    kernel = 3 * Gaussian().scaled(2) + Matern32() * Gaussian()
    assert_allclose(kernel.log_profile(R), np.log(kernel.profile(R)), atol=1e-14)
    inner, width, height = (2 * (3 * Askey().scaled(5)).scaled(7))._unscaled()
    assert (type(inner), width, height) == (Askey, 35, 6)


def test_a_new_profile_inherits_no_declaration():
    class Heavy(Gaussian):
        def profile(self, r):
            return 1 / (1 + r)

    class Ring:
        def profile(self, r):
            return 1.0 * (abs(r - 2) < 1)

    class Mixed(Ring, Epanechnikov):
        pass

    class Compact(RadialKernel):
        support = 3.0

    class Declared(Ring, Compact):
        pass

    class Renamed(Gaussian):
        pass

    assert (Heavy().log_profile, Heavy().decreasing) == (None, False)
    assert (Mixed().support, Mixed().decreasing) == (np.inf, False)
    assert Declared().support == 3
    assert Renamed().decreasing and Renamed().log_profile


def test_parameters():
    part = Askey()
    kernel = (part + part).set_params(k1__power=5)
    assert (kernel.k1.derived, kernel.k2.derived, part.power) == (10, 4, 2)
    assert repr(2 * kernel.scaled(3)) == "2 * (Askey(power=5) + Askey(power=2.0)).scaled(3)"
    assert Leaning().get_params() == {}
    with pytest.raises(ValueError, match="Invalid parameter 'powr'.*power"):
        part.set_params(powr=1)
    with pytest.raises(ValueError, match="cannot be a part of a RadialKernel"):
        kernel.set_params(k2=Linear())
    assert kernel.k2.power == 2


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_widths_and_factors_are_positive(bad):
    with pytest.raises(ValueError, match="width"):
        Gaussian().scaled(bad)
    with pytest.raises(ValueError, match="factor"):
        bad * Gaussian()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: 1 / 0, "raised ZeroDivisionError"),
        (lambda r: r * np.nan, "NaN"),
        (lambda r: -1 / (r * 0), "infinity"),
        (lambda r: r.ravel(), r"shape \(35,\); expected \(7, 5\)"),
        (lambda r: None, "real numbers"),
        (lambda r: r * 1j, "real numbers"),
    ],
)
def test_a_failing_kernel_is_named(function, message):
    for kernel in (Returns(function), Gaussian() + Returns(function)):
        with pytest.raises(ValueError, match=f"Returns.*{message}"):
            kernel._evaluate(X, Y)


@pytest.mark.parametrize("degree", range(12))
def test_every_degree_of_the_polynomial(degree, rng):
    A, B = rng.normal(size=(2, 6, 3))
    values = get_kernel("poly", degree=degree, gamma=0.5, coef0=-0.1).pairwise(A, B)
    np.testing.assert_allclose(values, (0.5 * A @ B.T - 0.1) ** degree, rtol=1e-11)
