"""What is proved of built-ins and composites, held against the numerical search."""

import pytest
from known_kernels import (
    Pairwise,
    Profile,
    assert_mercer,
    assert_regularity,
    confirm_mercer_witness,
    confirm_regularity,
    gauss,
)

from kernelrules import check_mercer, check_regularity, get_kernel
from kernelrules.kernels import Gaussian, Linear, Matern32, RadialKernel, Triangular, Uniform
from kernelrules.registry import BUILT_IN

RADIAL = [name for name, cls in BUILT_IN.items() if issubclass(cls, RadialKernel) and name != "rbf"]


def assert_theorem_agrees(kernel, disguised, dim):
    theorem = check_mercer(kernel, dim)
    assert theorem.verdict in ("proved", "refuted")
    assert_mercer(disguised, dim, theorem.ok)
    if not theorem.ok:
        confirm_mercer_witness(kernel, theorem)


@pytest.mark.parametrize("dim", [1, 2, 784])
@pytest.mark.parametrize("name", RADIAL)
def test_radial_built_ins(name, dim):
    kernel = get_kernel(name)
    assert_theorem_agrees(kernel, Profile(kernel.profile), dim)
    assert check_regularity(name, dim).verdict == "proved"
    confirm_regularity(kernel, check_regularity(name, dim))
    assert_regularity(Profile(kernel.profile), dim, None)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("linear", {}),
        ("poly", {}),
        ("poly", {"coef0": 0, "degree": 2}),
        ("poly", {"coef0": -1, "degree": 0}),
        ("poly", {"coef0": -1, "degree": 2}),
        ("poly", {"coef0": -0.5, "gamma": 30}),
        ("poly", {"coef0": -1, "gamma": 0}),
        ("sigmoid", {}),
        ("sigmoid", {"coef0": 0, "gamma": 0.01}),
        ("sigmoid", {"coef0": -2}),
        ("sigmoid", {"gamma": 0}),
    ],
)
def test_dot_product_built_ins(name, params):
    kernel = get_kernel(name, **params)
    assert_theorem_agrees(kernel, Pairwise(kernel.pairwise), 2)


def test_a_subclass_is_only_searched():
    class Mine(Gaussian):
        pass

    assert check_mercer(Mine(), 2).verdict == check_regularity(Mine(), 2).verdict == "passed"


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (Gaussian() * Matern32().scaled(5) + 2 * Linear(), "proved"),
        (Gaussian() + Profile(gauss), "passed"),
        (Gaussian() + Uniform(), "refuted"),
        (5 * Triangular().scaled(1e3), "refuted"),
        (Triangular() * Triangular(), "passed"),
    ],
)
def test_mercer_composites(kernel, verdict):
    report = check_mercer(kernel, 2)
    assert report.verdict == verdict
    if not report.ok:
        confirm_mercer_witness(kernel, report)


def test_regular_composites():
    kernel = 3 * Uniform().scaled(0.1) * Gaussian() + Matern32()
    assert check_regularity(kernel, 4).verdict == "proved"
    confirm_regularity(kernel, check_regularity(kernel, 4))
    cauchy = Profile(lambda r: 1 / (1 + r * r))
    assert_regularity(cauchy * Gaussian(), 4, None)
    assert_regularity(cauchy + Gaussian(), 4, "iii")
