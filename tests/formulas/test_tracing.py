"""Which profiles have a formula, and that the formula is theirs."""

import math

import numpy as np
import pytest
from known_kernels import Profile, gauss, plus
from numpy.testing import assert_allclose
from scipy import special

from kernelrules import RadialKernel
from kernelrules._formulas.tracing import Untraceable, trace
from kernelrules.kernels import Gaussian, Matern32, _reading
from kernelrules.kernels._reading import read_profile

R = np.r_[0, 1, np.random.default_rng(0).exponential(size=500)]


def masked(r):
    out = np.zeros_like(r)
    inside = r < 1
    out[inside] = (1 - r[inside]) ** 2
    out[r > 0.5] *= 3
    out[~inside & (r < 2)] = 0.25
    return out


def in_place(r):
    t = r.copy()
    t *= -2
    np.exp(t, out=t)
    t += r
    return np.divide(t, r, out=np.ones_like(r), where=r > 0)


def converted(r):
    r = np.asarray(r, dtype=float)
    t = np.array(r)
    t /= 2
    return np.exp(-t) + r


def truncates(r):
    out = np.where(r < 1, 1, 0)
    out[(r > 3.3) & (r < 3.6)] = 0.5
    return out


def swallows(r):
    try:
        return gauss(r / r.max())
    except Exception:
        return gauss(r)


TRACED = [
    masked,
    in_place,
    converted,
    lambda r: np.piecewise(r, [r < 1, r < 0.5], [lambda x: 1 - x, 7, gauss]),
    lambda r: np.select([r < 0.5, r < 1], [1.0, 2 - 2 * r], 0.1),
    lambda r: np.clip(1 - r, 0, None) + (2 - r).clip(max=1) + np.clip(r, 0.2, 0.4),
    lambda r: (r < 1) + (r < 2),
    lambda r: np.add(r < 1, r < 2, dtype=float),
    lambda r: (1 + (r < 1)) ** -1.0 + np.where(r < 2, 3, 0) ** 2,
    lambda r: (r < 1).astype(float) + (r < 2),
    lambda r: np.polyval([1, -2, 3], r) + np.polynomial.polynomial.polyval(r, [1, 2]),
    lambda r: np.nan_to_num(r**1.5 * special.kv(1.5, r), nan=1.25),
    lambda r: np.interp(r, [0.1, 0.5, 1], [1, 0.7, 0.1], right=0) + np.isclose(r, 0),
    lambda r: np.sinc(r) * 2.0**-r * np.full_like(r, np.float64(3)),
]


@pytest.mark.parametrize("function", TRACED)
def test_a_trace_gives_the_functions_values(function):
    with np.errstate(all="ignore"):
        assert_allclose(trace(function)(R), function(R.copy()), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda r: gauss(r) if (r < 5).all() else plus(1 - r), "block's all"),
        (lambda r: gauss(r / np.max(r)), "max"),
        (lambda r: gauss(r) if r.size > 1000 else plus(1 - r), "block's size"),
        (lambda r: gauss(r) * len(r), "length"),
        (lambda r: gauss(r) if r > 0 else 1, "branches"),
        (lambda r: np.add.accumulate(r), "whole block"),
        (lambda r: gauss(r[::-1]), "indexes"),
        (lambda r: r[r < 1] + r[r < 2], "different masks"),
        (lambda r: gauss(r.astype(np.float32)), "float32"),
        (lambda r: np.exp(r < 1), "float16"),
        (lambda r: gauss(r) + (r > 5) * np.float32(0.1) * 3.3, "float32"),
        (lambda r: (r < 1).astype(np.int8) * 100 * 2, "int8"),
        (truncates, "stores float64 values in an array of int"),
        (lambda r: np.reciprocal(1 + (r > 5)), "whole numbers"),
        (lambda r: np.nan_to_num(gauss(r), True), "TypeError"),
        (lambda r: gauss(r * np.ones(3)), "ndarray"),
        (np.vectorize(math.exp), "plain array"),
        (lambda r: 1.0, "a value for each r"),
        (swallows, "block's max"),
    ],
)
def test_what_is_no_formula_is_refused_with_the_reason(function, reason):
    with pytest.raises(Untraceable, match=reason):
        trace(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda r: gauss(r) if isinstance(r, np.ndarray) else plus(1 - r),
        lambda r: gauss(r) * np.random.default_rng().random(),
    ],
)
def test_a_trace_is_held_against_the_profile(function):
    with pytest.raises(Untraceable, match="other values"):
        read_profile(Profile(function))


def test_composites_are_read_by_their_structure():
    class Box(RadialKernel):
        support = 0.7

        def profile(self, r):
            return r <= 1

    kernel = 0.5 * (Box() + Box().scaled(2)) * Matern32().scaled(3) + Gaussian()
    assert_allclose(read_profile(kernel)(R), kernel.profile(R), rtol=1e-14)
    assert_allclose(read_profile(Box().scaled(2), cut=True)(R), R <= 1.4)


def test_a_profile_that_counts_its_calls_is_no_formula_but_one_that_fills_a_cache_is():
    calls = []

    class Counting(RadialKernel):
        def profile(self, r):
            calls.append(None)
            return gauss(r) if len(calls) < 9 else plus(1 - r)

    class Caching(RadialKernel):
        def profile(self, r):
            self.height = getattr(self, "height", None) or special.gamma(2.5)
            return self.height * gauss(r)

    with pytest.raises(Untraceable, match="changes its own state"):
        read_profile(Counting())
    assert read_profile(Caching())(np.zeros(1)) == special.gamma(2.5)


def test_a_formula_that_holds_a_nan_equals_itself():
    def profile(r):
        return np.where(r < 0, float("nan"), gauss(r))

    assert trace(profile) == trace(profile)


def test_a_variable_that_is_not_yet_set_does_no_harm():
    class Early(RadialKernel):
        def profile(self, r):
            return later(r) if self.decreasing else gauss(r)

    assert_allclose(read_profile(Early())(R), gauss(R))
    later = plus


def test_a_built_in_part_is_read_once_but_not_if_it_was_changed(monkeypatch):
    kernel, calls = Gaussian() + Matern32(), []
    read_profile(kernel)
    monkeypatch.setattr(Gaussian, "profile", lambda self, r: calls.append(1) or np.exp(-r))
    monkeypatch.setattr(_reading, "_state", lambda kernel: [])
    first, n_calls = read_profile(kernel), len(calls)
    assert read_profile(kernel) == first
    assert len(calls) == n_calls
    assert_allclose(first(R), kernel.profile(R), rtol=1e-14)
    kernel.k2.profile = gauss
    assert_allclose(read_profile(kernel)(R), np.exp(-R) + gauss(R), rtol=1e-14)
