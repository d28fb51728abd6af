"""The search on radial kernels that declare nothing, with every witness confirmed in NumPy."""

import numpy as np
import pytest
from known_kernels import (
    ALL,
    FIRST_VISIBLE,
    PROFILES,
    Untraced,
    assert_mercer,
    assert_regularity,
    gauss,
    plus,
)

from kernelrules import check_mercer, check_regularity, gram


@pytest.mark.parametrize(
    ("name", "width", "dim", "mercer", "regularity"),
    [
        ("gaussian", 1, 10, None, None),
        ("exponential", 1, 10, None, None),
        ("powered 3", 1, 1, "positivity", None),
        ("powered 3", 1e4, 2, "positivity", None),
        ("uniform", 1, 1, "positivity", None),
        ("epanechnikov", 1, 1, "positivity", None),
        ("askey 1", 1, 1, None, None),
        ("askey 1", 1, 2, "positivity", None),
        ("askey 2", 1, 3, None, None),
        ("askey 2", 1, 5, "positivity", None),
        ("cauchy", 1, 1, None, None),
        ("cauchy", 1, 2, None, "iii"),
        ("constant", 1, 1, None, "iii"),
        ("sinc", 1, 3, None, "i"),
        ("sinc", 1, 4, "positivity", "i"),
        ("ring", 1, 2, "positivity", "ii"),
        ("pole", 1, 1, "finite", "iii"),
    ],
)
@pytest.mark.parametrize(("stretch", "height"), [(1, 1), (3.7e-7, 2e11), (6.1e8, 1e-13)])
def test_textbook_kernels_at_any_width_and_height(
    name, width, dim, mercer, regularity, stretch, height
):
    kernel = Untraced(PROFILES[name][0], width * stretch, height)
    report = assert_mercer(kernel, dim, mercer is None)
    assert report.failed == mercer
    assert_regularity(kernel, dim, regularity)
    if mercer == "positivity" and dim <= 2:
        c = report.witness.coefficients
        assert c @ gram(report.witness.points, kernel=kernel) @ c < -1e-4 * height


@pytest.mark.parametrize("name", [name for name, known in PROFILES.items() if known[1] is not None])
def test_mercer_on_both_sides_of_the_last_dimension(name):
    function, last, _ = PROFILES[name]
    for dim in {0: [1], ALL: [784]}.get(last, [last, FIRST_VISIBLE.get(name, last + 1)]):
        assert_mercer(Untraced(function), dim, dim <= last)


@pytest.mark.parametrize("name", PROFILES)
def test_regularity_on_both_sides_of_the_last_dimension(name):
    function, _, last = PROFILES[name]
    if isinstance(last, str):
        assert_regularity(Untraced(function), 2, last)
        return
    for dim in {0: [1], ALL: [784]}.get(last, [last, last + 1]):
        assert_regularity(Untraced(function), dim, None if dim <= last else "iii")


@pytest.mark.parametrize("seed", range(12))
def test_a_sound_kernel_is_never_refuted(seed):
    """Sums and products of sound profiles, with random widths, heights and precisions."""
    rng = np.random.default_rng(seed)
    dim = int(rng.choice([1, 2, 3, 10, 100, 784]))
    dtype = np.float32 if seed % 3 == 0 else np.float64
    power, order = rng.uniform(0.3, 2), dim / 2 + rng.uniform(0.6, 3)
    parts = [gauss, lambda r: np.exp(-(r**power)), lambda r: plus(1 - r) ** order]
    f, g, h = (parts[i] for i in rng.permutation(3))
    a, b, share = 10 ** rng.uniform(-3, 3, 3)

    def mixture(r):
        return (f(r) * g(r / a) + share * h(r / b)).astype(dtype).astype(float)

    kernel = Untraced(mixture, *10 ** rng.uniform(-9, 9, 2))
    assert check_mercer(kernel, dim).verdict != "refuted"
    assert check_regularity(kernel, dim).verdict != "refuted"


@pytest.mark.parametrize("name", ["uniform", "askey 1", "askey 2", "sinc"])
@pytest.mark.parametrize("dim", [784, None])
def test_a_refutation_holds_in_higher_dimensions(name, dim):
    assert_mercer(Untraced(PROFILES[name][0]), dim, False)


def test_a_tail_on_the_boundary_is_undecided():
    report = check_regularity(Untraced(lambda r: (1 + r) ** -2.001), 2)
    assert (report.verdict, report.ok, report.failed) == ("undecided", False, None)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_faint_negative_floor_does_not_pass(dim):
    """It takes a million points to show, so only a frequency can be the witness."""
    report = check_mercer(Untraced(lambda r: gauss(r) - 1e-6), dim)
    assert (report.verdict, report.witness.points, report.witness.dim) == ("refuted", None, dim)


def test_a_report_explains_itself_and_is_deterministic():
    first, second = (str(check_mercer(Untraced(lambda r: plus(1 - r)), 2)) for _ in range(2))
    assert first.partition("\n")[2] == second.partition("\n")[2]
    for part in [
        "dimension 2: refuted",
        "Failed: positivity",
        "Witness: points",
        "Searched: radii",
    ]:
        assert part in first
    tail = check_regularity(Untraced(PROFILES["cauchy"][0]), 3)
    assert tail.witness.decay == pytest.approx(2)
    assert "Failed: (iii)" in str(tail)


@pytest.mark.parametrize("check", [check_mercer, check_regularity])
@pytest.mark.parametrize("dim", [0, -1, 2.5, "3", True])
def test_dim_is_a_positive_integer(check, dim):
    with pytest.raises(ValueError, match="dim must"):
        check("gaussian", dim)


@pytest.mark.parametrize("width", [1.5928e7, 0.37, 41.0])
def test_the_rounding_of_a_large_radius_is_no_jump(width):
    assert_mercer(Untraced(PROFILES["float32 cos"][0], width), 1, True)
