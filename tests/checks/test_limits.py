"""The numerical searches, on families just inside and just outside their known limits."""

from dataclasses import replace

import numpy as np
import pytest
from known_kernels import (
    Profile,
    Untraced,
    Window,
    confirm_mercer_witness,
    confirm_regularity,
    gauss,
    norm,
    plus,
    single,
)
from scipy import special

from kernelrules.checks import _mercer, _regularity
from kernelrules.checks._fourier import mean_wave

pytestmark = pytest.mark.usefixtures("quiet")


@pytest.fixture
def quiet():
    with np.errstate(all="ignore"):
        yield


def mercer(kernel, dim):
    """The search's own verdict, with its witness confirmed."""
    report = replace(_mercer.search(kernel, dim), dim=dim)
    if report.verdict == "refuted":
        confirm_mercer_witness(kernel, report)
    return report.verdict


def regularity(kernel, dim):
    report = replace(_regularity.search(kernel, dim), dim=dim)
    confirm_regularity(kernel, report)
    return report.failed or report.verdict


def hat(n):
    """The overlap of two balls in n dimensions, which loses half its digits at the origin."""
    return lambda r: special.betainc((n + 1) / 2, 0.5, plus(1 - r * r))


def laguerre(t, r):
    """In three dimensions its transform is (s² - 2ts + 1)·exp(-s), with s = ω²/4."""
    L = special.eval_genlaguerre
    return (2 * L(2, 0.5, r * r) - 2 * t * L(1, 0.5, r * r) + 1) * gauss(r)


@pytest.mark.parametrize(
    ("family", "dim"),
    [
        (lambda t, r: (1.5 - t * r * r) * gauss(r), 3),
        (lambda t, r: (1 - t * r / 2) * np.exp(-r), 2),
        (lambda t, r: gauss(r) - t * gauss(r / 2) / 32, 5),
        (lambda t, r: (1 + r * r) ** -0.25 - t * (4 + r * r) ** -0.25, 1),
        (laguerre, 3),
    ],
)
def test_a_transform_that_only_just_dips(family, dim):
    """Each is Mercer up to t = 1. All but the last then fail at the lowest frequencies."""
    assert mercer(Profile(lambda r: family(1, r), 0.37, 5), dim) == "passed"
    assert mercer(Profile(lambda r: family(1.001, r), 0.37, 5), dim) == "refuted"


@pytest.mark.parametrize(
    ("profile", "dim"),
    [
        (hat(1), 1),
        (hat(4), 4),
        (lambda r: np.arcsin(np.sqrt(plus(1 - r * r))) - r * np.sqrt(plus(1 - r * r)), 2),
        (lambda r: 1 - np.sqrt(1 - np.exp(-r)) + gauss(r), 1),
        (lambda r: 1 / (1 + np.log1p((1e6 * r) ** 2)), 3),
    ],
)
def test_rounding_and_overflow_are_no_witness(profile, dim):
    assert mercer(Profile(profile), dim) == "passed"


def test_a_kernel_that_loses_digits_is_still_refuted():
    assert mercer(Profile(hat(3)), 4) == "refuted"


@pytest.mark.parametrize(
    ("profile", "verdict"),
    [
        (lambda r: plus(1 - r) ** 40, "refuted"),
        (lambda r: gauss(r) * (r < 6), "refuted"),
        (lambda r: plus(1 - r) ** 150, "undecided"),
        (lambda r: plus(1 - r) ** 1000, "undecided"),
        (lambda r: gauss(r) + plus(1 - r) ** 40, "undecided"),
        (lambda r: np.exp(-np.minimum(r, 700)), "passed"),
        (lambda r: (1 + (1e9 * r) ** 2) ** -0.1, "passed"),
        (lambda r: 1 - special.erf(r), "passed"),
        (single(lambda r: 1 / np.cosh(r)), "passed"),
    ],
)
def test_only_a_mixture_of_gaussians_passes_in_every_dimension(profile, verdict):
    assert mercer(Profile(profile), None) == verdict


@pytest.mark.parametrize(
    ("kind", "family", "dim"),
    [
        (Untraced, lambda t, r: plus(1 - r) ** (2 / t), 3),
        (Untraced, lambda t, r: plus(1 - r**t) ** 3, 5),
        (Untraced, lambda t, r: plus(1 - r) ** (5 / t) * (1 + 5 / t * r), 5),
        (Profile, lambda t, r: gauss(r) + plus(1 - r) ** (1.5 / t), 2),
    ],
)
def test_an_edge_that_fails_below_rounding_does_not_pass(kind, family, dim):
    """Askey's, Kuttner's and Wendland's kernels, each Mercer up to t = 1."""
    assert mercer(kind(lambda r: family(1, r), 0.37, 5), dim) == "passed"
    assert mercer(kind(lambda r: family(1.001, r), 0.37, 5), dim) == "undecided"


@pytest.mark.parametrize("dim", [65, 128, 256])
def test_the_mean_wave_in_many_dimensions(dim):
    phases, angles = np.linspace(0, 60, 121), np.linspace(0, np.pi, 2001)
    mean = np.average(np.cos(np.outer(phases, np.cos(angles))), 1, np.sin(angles) ** (dim - 2))
    np.testing.assert_allclose(mean_wave(dim, phases), mean, atol=1e-12)


@pytest.mark.parametrize(
    ("window", "dim", "verdict"),
    [
        (lambda U: np.exp(-norm(U, 2.2)), 3, "refuted"),
        (lambda U: np.exp(-norm(U * [1, 7, 0.2], 2.01)), 3, "undecided"),
        (lambda U: np.exp(-norm(U, 2.5)), 2, "passed"),
        (lambda U: plus(1 - norm(U, 1)) ** 5, 3, "passed"),
        (lambda U: plus(1 - norm(U, 1)) ** 4.9, 3, "undecided"),
        (lambda U: plus(1 - norm(U[..., 1:])) ** 1.99 * gauss(U[..., 0]), 4, "undecided"),
        (lambda U: plus(1 - norm(U[..., 1:])) ** 2 * gauss(U[..., 0]), 4, "passed"),
        (lambda U: plus(1 - norm(U[..., 1::2])) ** 1.2 * gauss(norm(U)), 4, "refuted"),
        (lambda U: np.exp(-norm(U, 1)) * (1 - norm(U, 1) / 3), 3, "passed"),
        (lambda U: np.exp(-norm(U, 1)) * (1 - norm(U, 1) / 2.99), 3, "refuted"),
        (lambda U: ((1 - 1.001 * abs(U)) * np.exp(-abs(U))).prod(axis=-1), 3, "refuted"),
        (lambda U: plus(1 - norm(U[..., :4])) ** 2.1 * gauss(U[..., 4]), 5, "refuted"),
        (lambda U: hat(1.5)(abs(U[..., 0])) * hat(2)(norm(U)), 2, "passed"),
        (lambda U: plus(1 - norm(U)) ** 3, None, "refuted"),
    ],
)
def test_windows(window, dim, verdict):
    assert mercer(Window(window, 0.37, 5), dim) == verdict


EXPANDED = np.polynomial.Polynomial([1, -1]) ** 20


@pytest.mark.parametrize(
    ("profile", "outcome"),
    [
        (lambda r: (1 - r / 100) * np.exp(-r), "i"),
        (lambda r: gauss(r) * np.cos(r / 5), "i"),
        (lambda r: gauss(r) * np.cos(np.pi / 2 * np.minimum(r, 1)) - 1e-16 * gauss(r), "passed"),
        (lambda r: np.where(r < 1, EXPANDED(np.minimum(r, 1)), 0), "passed"),
        (lambda r: 1 - (1 + r**-1.9) ** -0.5, "iii"),
        (lambda r: 1 - (1 + r**-2.1) ** -0.5, "passed"),
        (lambda r: (1 + r) ** -2.01, "passed"),
        (lambda r: np.cos(r) ** 2 / (1 + r * r), "iii"),
    ],
)
def test_regularity_near_rounding(profile, outcome):
    assert regularity(Profile(profile, 0.37, 5), 2) == outcome


def test_a_logarithm_does_not_make_a_tail_pass():
    assert not _regularity.search(Profile(lambda r: (1 + r) ** -5 / np.log(3 + r)), 5)
