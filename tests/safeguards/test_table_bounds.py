"""A table's error bounds against the worst that they have to cover, and the route's decisions."""

import numpy as np
import pytest
from known_kernels import Profile, gauss, plus
from numpy.testing import assert_allclose

from kernelrules import KernelRuleClassifier, RadialKernel
from kernelrules._engine.tiles.packed_rows import PackedRows
from kernelrules._engine.tiles.reduction import Sums
from kernelrules._engine.tiles.row_view import RowView
from kernelrules._engine.tiles.sweep import Sweep
from kernelrules._operator.operator import KernelOperator
from kernelrules._operator.rounding import Pass
from kernelrules.rules._votes import Request

CONTINUOUS = {
    "gaussian": gauss,
    "exponential": lambda r: np.exp(-r),
    "root": lambda r: np.exp(-(r**0.5)),
    "epanechnikov": lambda r: plus(1 - r * r),
    "cauchy": lambda r: 1 / (1 + r * r),
    "ring": lambda r: r * r * gauss(r),
    "wave": lambda r: gauss(r) * (1.5 + np.cos(30 * r)),
    "cliff": lambda r: 1 / (1 + np.exp(np.minimum(40 * (r - 2), 600))),
    "far bump": lambda r: gauss(r) + gauss(30 * (r - 2.5)),
    "near bump": lambda r: gauss(r) + 0.2 * gauss(100 * (r - 0.4)),
    "tiny step": lambda r: gauss(r) + 1e-12 * (r < 1),
    "nugget": lambda r: gauss(r) + 3.0 * (r == 0),
}
SQUARES = np.r_[0, 1, np.geomspace(1e-14, 900, 3000), np.linspace(0, 9, 2000)]


def route(function):
    return KernelOperator(Profile(function), np.zeros((1, 1))).route


def engine_values(function, r, dtype):
    float32, row = dtype is np.float32, np.zeros((1, 1))
    source = PackedRows(RowView(row), "differences", 1.0, float32=float32)
    profiles = [route(function).profile(float32)]
    sweep = Sweep(source, RowView(r[:, None]), Sums(np.ones((1, 1), dtype)), profiles)
    return sweep.run().sums.ravel()


def moved(function, fixed, relative):
    """Squared distances at either end of their bound, their values, and those values' errors."""
    true = np.tile(SQUARES, 2)
    found = plus(true + np.repeat([-1, 1], len(SQUARES)) * (fixed + relative * true))
    values = function(np.sqrt(found))
    return found, values, abs(values - function(np.sqrt(true)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_bounds_cover_the_tables_own_error(build, name, dtype):
    function, float32 = CONTINUOUS[name], dtype is np.float32
    r = np.outer(np.arange(2048, 4096, 3), 2.0 ** np.arange(-20, -6)).ravel()  # with exact squares
    found, bounds, none = engine_values(function, r, dtype), route(function).bounds, 0 * r
    error = abs(found - function(r))
    assert (error <= bounds.of_votes(Pass(float32, found, 1.0, none, none, r * r, none))).all()
    assert (error <= bounds.of_values(none, none, float32)).all()
    assert float32 or (error <= bounds.of_table(found, 1.0)).all()


@pytest.mark.parametrize(
    ("fixed", "relative"),
    [(1e-3, 1e-12), (1e-8, 1e-15), (0, 1e-4), (0.03, 1e-7), (0, 0.03), (0, 1e-15)],
)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_bounds_cover_the_worst_that_a_distances_error_can_do(name, fixed, relative):
    bounds = route(CONTINUOUS[name]).bounds
    found, votes, error = moved(CONTINUOUS[name], fixed, relative)
    errors = np.full_like(found, fixed), np.full_like(found, relative)
    for nearest in found, found / 100:  # The nearest row may weigh next to nothing.
        bound = bounds.of_votes(Pass(False, votes, 1.0, *errors, nearest, 0 * found))
        assert (error <= bound).all()
        assert np.isfinite(bound).all()
    assert error.max() <= bounds.of_values(*errors, False)[0] < np.inf


@pytest.mark.parametrize(
    ("function", "holds"),
    [
        (gauss, "is_continuous is_smooth"),
        (CONTINUOUS["epanechnikov"], "is_continuous is_smooth"),
        (CONTINUOUS["exponential"], "is_continuous"),
        (CONTINUOUS["nugget"], "is_continuous"),
        (lambda r: 1.0 * (r <= 1.1), "is_continuous jumps_at_edge"),
        (lambda r: gauss(r) * (1 + 1e-9 * (r < 1)), ""),
        (lambda r: gauss(r) * (1 + 1e-9 * (r < 1.1)), ""),
        (lambda r: np.where(abs(r - 2) < 1e-3, np.cos(1e12 * r) ** 2, gauss(r)), ""),
        (lambda r: gauss(1000 * r), "is_continuous is_smooth"),
        (lambda r: gauss(r) * (1 - r * r / 16), "is_continuous is_smooth is_signed"),
    ],
)
def test_what_a_table_shows_of_its_profile(function, holds):
    bounds, facts = route(function).bounds, "is_continuous is_smooth jumps_at_edge is_signed"
    assert [fact for fact in facts.split() if getattr(bounds, fact)] == holds.split()


def ring(rng):
    """Many rows lie within rounding of r = 1, where some of the profiles jump or vanish."""
    place, angles = np.array([700.1, 300.7]), rng.uniform(0, 7, 60)
    Q = place + 1e-7 * rng.normal(size=(70, 2))
    Q[40:, 0] += np.geomspace(1e-4, 9, 30)
    return np.r_[place + np.c_[np.cos(angles), np.sin(angles)], np.zeros((61, 2))], Q


def direct_sum(function, X, Q):
    return function(np.sqrt(((Q[:, None] - X) ** 2).sum(axis=2))).sum(axis=1)


def first_round(kernel, X, Q, multiples=(1,), tolerance=1e-18):
    """Each query's total vote when distances may be rough, and the bound on its error."""
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1, kernel_check="off")
    rule.fit(X, np.arange(len(X)) % 2)
    votes = rule._rows.votes(
        Q, Request(rule.kernel_, rule.bandwidth_, multiples, 0.02, tolerance), 1
    )
    return votes.sums[:, 0].sum(axis=1) * np.exp(-votes.shifts[:, 0]), votes.error_bound[:, 0]


@pytest.mark.parametrize(
    "function",
    [
        *CONTINUOUS.values(),
        lambda r: 1.0 * (r <= 1),
        lambda r: gauss(r) + 1.0 * (r <= 1),
        lambda r: gauss(r) * (1 - r * r),
        lambda r: 1e-45 * gauss(r),
        lambda r: 1e40 * gauss(r),
    ],
)
@pytest.mark.parametrize("radius", [1, 4])
def test_a_first_round_is_within_its_bound_far_from_the_centre(build, rng, function, radius):
    X, Q = ring(rng)
    found, bound = first_round(Profile(lambda r: function(r / radius)), radius * X, radius * Q)
    expected = direct_sum(function, X, Q)
    assert (abs(found - expected) <= bound + 1e-13 * function(np.zeros(1))).all()


def test_a_search_gets_exact_distances_for_a_profile_with_a_step(build, rng):
    def steps(r):
        return 1.0 * (r <= 1) + (r <= 20)

    X, Q = ring(rng)
    assert_allclose(first_round(Profile(steps), X, Q, (1, 2))[0], direct_sum(steps, X, Q))


def test_the_bound_covers_the_rows_that_were_skipped(rng):
    X, Q = rng.normal(size=(20_000, 2)) * 2, rng.normal(size=(64, 2)) / 100
    found, bound = first_round(Profile(gauss), X, Q, tolerance=0.2)
    error = abs(found - direct_sum(gauss, X, Q))
    assert (1e-4 * found < error).any()
    assert (error <= bound).all()


def test_the_last_round_and_votes_that_cancel_are_not_taken_from_a_table():
    assert route(lambda r: gauss(r) * (1 - r * r)).yields(0.02, True)
    assert route(gauss).yields(0, True)
    assert not route(gauss).yields(0.02, True)


@pytest.mark.parametrize(
    "function",
    [
        gauss,
        lambda r: gauss(r) * (r < 20),
        lambda r: plus(1 - r / 25) ** 30,
        lambda r: np.where(r < 25, np.exp(-1 / (1 - (r / 25) ** 2)), 0),
    ],
)
def test_a_search_keeps_the_digits_of_votes_in_a_tail(build, function):
    """It gets no bound, so nothing later would repair them."""
    X, r = np.zeros((2, 1)), np.linspace(0, 24.9, 200)
    found, _ = first_round(Profile(function), X, r[:, None], multiples=(1, 2))
    assert_allclose(found, 2 * function(r), rtol=0.01)


@pytest.mark.parametrize("function", [CONTINUOUS["epanechnikov"], lambda r: plus(1 - r) ** 2])
def test_a_plain_window_has_no_tail_to_recount(function):
    assert not route(function).loses(False)


class WithLogarithm(RadialKernel):
    """Its profile is 0/0 at the origin."""

    def profile(self, r):
        return gauss(r) * r / r

    def log_profile(self, r):
        return -r * r


def test_a_hole_is_filled_from_the_logarithm():
    operator = KernelOperator(WithLogarithm(), np.zeros((1, 1)))
    assert "from a table" in operator.description
    assert_allclose(operator.block(np.array([[0.0], [1.0]]))[:, 0], [1, 1 / np.e])


def test_a_table_does_not_cut_off_the_tail_that_a_logarithm_shows(rng):
    class Far(WithLogarithm):
        log_profile = WithLogarithm.log_profile

        def profile(self, r):
            return gauss(r)

    X, y, Q = rng.normal(size=(3000, 2)) / 100, rng.integers(0, 2, 3000), np.full((1, 2), 40)
    far, built_in = (KernelRuleClassifier(kernel=k, bandwidth=1).fit(X, y) for k in (Far(), "rbf"))
    assert_allclose(far.predict_proba(Q), built_in.predict_proba(Q), rtol=0, atol=1e-10)


def test_a_profile_of_mostly_holes_is_called_itself():
    assert "too many breaks" in route(lambda r: gauss(r) * (2 + np.cos(1e9 * r))).description
