"""Each kernel is normalised: the density at a lone row is K(0) over a known integral."""

import numpy as np
import pytest
from scipy import integrate, special

from kernelrules import (
    KernelCheckError,
    KernelCheckWarning,
    KernelDensity,
    RadialKernel,
    WindowKernel,
)
from kernelrules.density._radial import Radial
from kernelrules.kernels import Gaussian

pytestmark = pytest.mark.filterwarnings("error")


def radial(function):
    return type("Plugin", (RadialKernel,), {"profile": lambda _, r: function(r)})()


def window(function):
    return type("Plugin", (WindowKernel,), {"window": lambda _, U: function(U)})()


def opaque(function):
    return radial(lambda r: function(np.frombuffer(r.tobytes()).reshape(r.shape)))


def log_integral(kernel, d):
    """For K(0) = 1."""
    origin = np.zeros((1, d))
    return -KernelDensity(kernel=kernel, kernel_check="off").fit(origin).score(origin)


def log_ball(d):
    return d / 2 * np.log(np.pi) - special.gammaln(d / 2 + 1)


def exactly(value):
    return pytest.approx(value, abs=2e-10, rel=2e-15)


@pytest.mark.parametrize("d", [1, 2, 5, 64, 784, 20_000])
def test_built_ins(d):
    for kernel, log in [
        ("gaussian", d / 2 * np.log(2 * np.pi)),
        ("rbf", d / 2 * np.log(np.pi)),
        (3 * Gaussian().scaled(2), d / 2 * np.log(4 * np.pi)),
        (radial(lambda r: np.exp(-r * r)), d / 2 * np.log(np.pi)),
        ("tophat", log_ball(d)),
        ("epanechnikov", log_ball(d) + np.log(2 / (d + 2))),
        ("linear", log_ball(d) - np.log(d + 1)),
        ("exponential", log_ball(d) + special.gammaln(d + 1)),
        ("matern32", log_ball(d) + special.gammaln(d + 2) - d / 2 * np.log(3)),
    ]:
        assert log_integral(kernel, d) == exactly(log), kernel


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5])
def test_cosine(d):
    mean = integrate.quad(lambda r: d * r ** (d - 1) * np.cos(np.pi * r / 2), 0, 1)[0]
    assert log_integral("cosine", d) == exactly(log_ball(d) + np.log(mean))


@pytest.mark.parametrize("make", [radial, opaque])
def test_heavy_tails_jumps_and_widths_of_its_own(make):
    for d, power in [(1, 1), (2, 1.01), (3, 2), (10, 5.05)]:
        log = d / 2 * np.log(np.pi) + special.gammaln(power - d / 2) - special.gammaln(power)
        assert log_integral(make(lambda r, p=power: (1 + r * r) ** -p), d) == exactly(log)
    steps = make(lambda r: 0.5 * (r < 0.377) + 0.5 * (r <= 2.1))
    assert log_integral(steps, 2) == exactly(np.log(np.pi / 2 * (0.377**2 + 2.1**2)))
    for width in 1e-9, 1e9:
        bell = make(lambda r, w=width: np.exp(-((r / w) ** 2)))
        assert log_integral(bell, 2) == exactly(np.log(np.pi * width**2))


def test_a_spike_between_samples():
    spiked = radial(lambda r: 1.0 * (r <= 1) + 1.0 * (abs(r - 3.21) < 1e-6))
    assert log_integral(spiked, 1) == exactly(np.log(2 + 4e-6))


@pytest.mark.parametrize("policy", ["auto", "off"])
@pytest.mark.parametrize(
    ("kernel", "d", "cause"),
    [
        (radial(lambda r: 1 / (1 + r * r)), 3, "integral is infinite"),
        (radial(lambda r: 1 / (1 + r * r)), 2, "integral is infinite"),
        (opaque(lambda r: 1 / (1 + r**8)), 8, "integral is infinite"),
        (opaque(lambda r: np.exp(-r * r)), 2000, "log_profile"),
        (radial(lambda r: (1 - r * r) * np.exp(-r * r)), 1, "negative"),
        (radial(lambda r: 0 * r), 1, "zero"),
        (window(lambda U: np.exp(-abs(U[..., 0]))), 2, "integral is infinite"),
    ],
)
def test_a_kernel_without_a_density_is_refused(kernel, d, cause, policy):
    with pytest.raises(KernelCheckError, match=f"{cause}.*Use a regular kernel"):
        KernelDensity(kernel=kernel, kernel_check=policy).fit(np.zeros((1, d)))


@pytest.mark.parametrize("d", [1, 2, 4])
def test_windows(rng, d):
    A = np.eye(d) + 0.3 * rng.normal(size=(d, d))
    for function, integral in [
        (lambda U: 1.0 * (abs(U).max(axis=-1) <= 1), 2**d),
        (lambda U: np.exp(-np.where(U > 0, U, -2 * U).sum(axis=-1)), 1.5**d),
        (lambda U: np.maximum(1 - abs(U).max(axis=-1), 0), 2**d / (d + 1)),
        (lambda U: 1.0 * (abs(U).sum(axis=-1) <= 1), 2**d / special.factorial(d)),
        (lambda U: np.exp(-((U @ A) ** 2).sum(axis=-1)), np.pi ** (d / 2) / abs(np.linalg.det(A))),
    ]:
        assert log_integral(window(function), d) == exactly(np.log(integral))


def test_a_product_over_groups_of_features():
    disc = window(lambda U: ((U[..., [0, 3]] ** 2).sum(axis=-1) <= 1) * 1.0)
    rest = window(lambda U: np.exp(-np.hypot(U[..., 1], U[..., 2]) - abs(U[..., 4])))
    assert log_integral(disc * rest, 5) == exactly(np.log(np.pi * 2 * np.pi * 2))


def test_a_window_of_no_known_shape():
    kernel = window(lambda U: (np.exp(-(U**2).sum(axis=-1)) + np.exp(-abs(U).sum(axis=-1))) / 2)
    assert log_integral(kernel, 2) == exactly(np.log((np.pi + 4) / 2))
    with pytest.warns(KernelCheckWarning, match="found only to about"):
        assert log_integral(kernel, 3) == pytest.approx(np.log((np.pi**1.5 + 8) / 2), abs=0.01)
    with pytest.raises(NotImplementedError, match="radial"):
        KernelDensity(kernel=kernel, kernel_check="off").fit([[0]]).sample()


def test_a_tail_that_never_stops_waving_is_told():
    with pytest.warns(KernelCheckWarning, match="found only to about"):
        assert log_integral(radial(lambda r: np.sinc(r) ** 2), 1) == pytest.approx(0, abs=1e-5)


def test_an_integral_is_found_once_for_each_formula_and_dimension(monkeypatch):
    class Falling(RadialKernel):
        def __init__(self, rate):
            self.rate = rate

        def profile(self, r):
            return np.exp(-self.rate * r)

    asked, integral = [], Radial.integral
    monkeypatch.setattr(Radial, "integral", lambda *args: asked.append(1) or integral(*args))
    for rate, d in [(1.37, 1), (2.37, 1), (2.37, 2)] * 2:
        X = np.zeros((1, d))
        volume = 2 / rate if d == 1 else 2 * np.pi / rate**2
        assert KernelDensity(kernel=Falling(rate)).fit(X).score(X) == pytest.approx(-np.log(volume))
    assert len(asked) == 3
