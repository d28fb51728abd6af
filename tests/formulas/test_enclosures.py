"""Intervals and tables hold the values of random formulas, also between any samples."""

import numpy as np
import pytest
from known_kernels import PROFILES, Profile, gauss
from numpy.polynomial import chebyshev
from scipy import special

from kernelrules._formulas.intervals import Interval, enclose
from kernelrules._formulas.smoothness import DISCS, examine
from kernelrules._formulas.table import tabulate
from kernelrules._formulas.tracing import trace

ANALYTIC = [
    *(np.negative, np.square, np.sqrt, np.reciprocal, np.exp, np.exp2, np.expm1, np.log, np.log2),
    *(np.log10, np.log1p, np.sin, np.cos, np.sinh, np.cosh, np.tanh, np.arctan, np.arcsin),
    *(np.arccos, np.arcsinh, special.erf, special.erfc, special.ndtr),
    *(lambda x: x**3, lambda x: x**-1.3, lambda x: x**0.3, lambda x: 0.3**x),
    lambda x: special.kv(1.7, x),
]
UNARY = [
    *ANALYTIC,
    *(np.cbrt, abs, np.sign, np.floor, np.rint, np.nan_to_num, special.expit, special.j0),
    *(special.j1, special.k0, special.k1),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.fmax),
    *(np.fmin, np.heaviside, lambda a, b: np.where(a < b, a, -b), lambda a, b: 1.0 * (a == b)),
    lambda a, b: 1.0 * ((a >= b) & ~(a > 1) | (b != 2)),
]


def random_formula(rng, depth):
    if depth == 0:
        slope, shift = rng.choice([-2, -1, 0.5, 1, 3]), rng.choice([0, 0, 1, -0.7])
        return lambda r: slope * r + shift
    f, g = random_formula(rng, depth - 1), random_formula(rng, rng.integers(depth))
    one, two = rng.choice(UNARY), rng.choice(BINARY)
    return (lambda r: one(f(r))) if rng.random() < 0.5 else lambda r: two(f(r), g(r))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("seed", range(10))
def test_an_interval_holds_every_value(seed):
    rng = np.random.default_rng(seed)
    ends = np.sort(
        rng.choice(np.r_[0, 0, 0.35, 0.7, 1, 2, 1e3, 1e150, rng.random(30) * 3], (2, 200)), 0
    )
    r = np.vstack([ends, np.clip(ends[0] + rng.random((30, 1)) * np.ptp(ends, axis=0), *ends)])
    for _ in range(100):
        expression = trace(random_formula(rng, 3))
        low, high, nan = expression.fold(lambda *step: enclose(Interval(*ends), *step))
        values = expression(r)
        assert np.where(np.isnan(values), nan, (low <= values) & (values <= high)).all(), expression


@pytest.mark.parametrize("function", ANALYTIC)
def test_a_slope_holds_on_the_complex_disc(function):
    first, half = np.array([0.02, 0.3, 0.8, 5, 40]), np.array([0.02, 0.3, 0.8, 5, 40]) / 128
    slopes = examine(trace(function), first, first + 2 * half, half).slopes
    z = first + half + DISCS * half * np.exp(2j * np.pi * np.arange(32) / 32)[:, None, None]
    rise = function(np.sqrt(z + 1e-3 * half)) - function(np.sqrt(z - 1e-3 * half))
    assert np.isfinite(slopes[0, 0])
    assert not (abs(rise).max(axis=0) - 1e-15 > 1.001 * slopes * 2e-3 * half).any()


def assert_table_holds(function, rng):
    table = tabulate(trace(function))
    pieces = table.pieces[np.arange(len(table.pieces.start)).repeat(2)]
    width = pieces.stop - pieces.start
    s = np.minimum(pieces.start + rng.random(len(width)) * width, np.nextafter(pieces.stop, 0))
    values = function(np.sqrt(s))
    found = chebyshev.chebval((s - pieces.start) / width * 2 - 1, pieces.terms.T, tensor=False)
    assert (pieces.holes | (abs(found - values) <= pieces.error)).all()
    assert not ((values < pieces.low) | (values > pieces.high)).any()
    assert not (abs(values) > table.ceiling.repeat(2)).any()
    return table


@pytest.mark.parametrize("seed", range(40))
def test_a_table_of_a_random_formula_is_within_its_errors(seed):
    rng = np.random.default_rng(seed)
    assert_table_holds(random_formula(rng, 2), rng)


@pytest.mark.parametrize(
    ("name", "edge"),
    [
        *[(name, np.inf) for name in ["gaussian", "powered 0.2", "matern 0.3", "sech", "cauchy"]],
        *[(name, 1) for name in ["uniform", "askey 0.9", "bump", "circular", "wendland 3,3"]],
        ("cut cauchy", 300**2),
    ],
)
def test_kernels_that_people_use_get_a_table_and_their_support(rng, name, edge):
    table = assert_table_holds(Profile(PROFILES[name][0]).profile, rng)
    assert table.is_dense
    assert table.edge == pytest.approx(edge, rel=0.01 if name == "bump" else 1e-14)


def test_a_spike_between_all_samples_is_in_the_table():
    def spike(r):
        return gauss(r) + gauss((r - 1.2345678) * 1e9)

    table = tabulate(trace(spike))
    assert table.pieces.high[table.piece_at(1.2345678**2)] > 1.2
