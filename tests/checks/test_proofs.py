"""Each rule just inside and just outside its theorem's range, and what a report then says."""

import math
import subprocess
import sys

import numpy as np
import pytest
from known_kernels import ALL, PROFILES, Profile, at_zero, confirm_regularity, gauss, matern, plus
from numpy import arccos, arcsin, cos, exp, log, log1p, maximum, minimum, pi, sin, sqrt, where
from scipy import special

from kernelrules import check_mercer, check_regularity
from kernelrules.checks import _mercer, _proofs, _regularity
from kernelrules.kernels import Gaussian, Linear, Matern32, Triangular, Uniform

EPS = 1e-12


def prove(kernel, condition, dim):
    with np.errstate(all="ignore"):
        return _proofs.prove(kernel, condition, dim)


def is_proved(function, condition, dim, width=0.37, height=3.1):
    kernel = Profile(function, width, height)
    report = prove(kernel, condition, dim)
    if report is not None and condition == "regularity":
        r = np.linspace(0, report.radius, 200)
        with np.errstate(all="ignore"):
            assert 0 < report.beta <= kernel.profile(r).min()
    return report is not None


def euclid(n):
    return lambda r: special.betainc((n + 1) / 2, 0.5, plus(1 - r * r))


def wendland2(order):
    a, b = order + 2, (order**2 + 4 * order + 3) / 3
    return lambda r: plus(1 - r) ** (order + 2) * (1 + a * r + b * r * r)


# A family, a dimension, a parameter for which it is Mercer, and one beside it for which it is not.
MERCER_LIMITS = {
    "powered": (lambda p: lambda r: exp(-(r**p)), None, 2, np.nextafter(2, 3)),
    "powered square": (lambda p: lambda r: exp(-((r * r) ** p)), 1, 1, 1 + EPS),
    "powered, rising": (lambda p: lambda r: exp(-(r**p)), 1, 0.01, -0.01),
    "cauchy": (lambda p: lambda r: (1 + r**p) ** -0.7, 1, 2, 2 + EPS),
    "cauchy's power": (lambda p: lambda r: (1 + r * r) ** -p, 1, EPS, -EPS),
    "nested": (lambda p: lambda r: exp(-((1 + r * r) ** p)), None, 1, 1 + EPS),
    "nested above 1": (lambda p: lambda r: exp(-((1 + r**0.5) ** p)), None, 4, 4 + EPS),
    "logarithm": (lambda p: lambda r: exp(-(log1p(r * r) ** p)), None, 1, 1.001),
    "dagum": (lambda p: lambda r: 1 - (r**1.6 / (1 + r**1.6)) ** p, None, 1.25, 1.25 + EPS),
    "sill": (lambda c: lambda r: c - r / (1 + r), 1, 1, 1 - EPS),
    "mean": (lambda p: at_zero(lambda r: -np.expm1(-(r**p)) / r**p), 1, 2, 2 + EPS),
    "log mean": (lambda p: at_zero(lambda r: log1p(r**p) / r**p), 1, 2, 2 + EPS),
    "erfc": (lambda p: lambda r: special.erfc(r**p), None, 1, 1 + EPS),
    "erfcx": (lambda p: lambda r: special.erfcx(r**p), None, 2, 2 + EPS),
    "sech": (lambda p: lambda r: np.cosh(r**p) ** -0.3, None, 1, 1 + EPS),
    "logistic": (lambda b: lambda r: 1 / (exp(r) + b + exp(-r)), None, 2, 2 + EPS),
    "tilted sech": (lambda a: lambda r: exp(a * r) / np.cosh(r), 1, 0, EPS),
    "matern's argument": (lambda p: lambda r: matern(2.2)(r**p), 1, 1, 1 + EPS),
    "matern's power": (lambda p: at_zero(lambda r: r**p * special.k1(r)), 1, 1, 1 + EPS),
    "matern's origin": (lambda c: at_zero(lambda r: r * special.kv(1, r), c), 1, 1, 1 - EPS),
    "matern's guard": (lambda c: lambda r: matern(1.2)(maximum(r, c)), 1, 1e-8, 1e-5),
    "matern 3/2": (lambda c: lambda r: (1 + c * r) * exp(-r), 1, 1, 1 + EPS),
    "matern 5/2": (lambda c: lambda r: (1 + r + c * r * r) * exp(-r), 1, 1 / 3, 1 / 3 + EPS),
    "undershoot": (lambda c: lambda r: (1 - c * r) * exp(-r), 4, 0.25, 0.25 + EPS),
    "undershoot, always": (lambda c: lambda r: (1 - c * r) * exp(-r), None, 0, EPS),
    "hat": (lambda a: lambda r: (a - r * r) * gauss(r), 3, 1.5, np.nextafter(1.5, 0)),
    "bulge": (lambda c: lambda r: (1 + c * r * r) * gauss(r), 2, 0, EPS),
    "two gaussians": (lambda c: lambda r: gauss(r) - c * gauss(r / 2), 3, 1 / 8, 1 / 8 + EPS),
    "narrower gaussian": (lambda c: lambda r: gauss(r) - c * gauss(2 * r), 1, 0, EPS),
    "wider exponential": (lambda c: lambda r: exp(-r) - c * exp(-r / 2), 2, 0.25, 0.25 + EPS),
    "narrower exponential": (lambda c: lambda r: exp(-r) - c * exp(-2 * r), None, 0.5, 0.5 + EPS),
    "damped": (lambda b: lambda r: exp(-r) * cos(b * r), 2, 1, 1 + EPS),
    "damped in 3": (lambda b: lambda r: exp(-r) * cos(b * r), 3, 3**-0.5 - EPS, 3**-0.5 + EPS),
    "oscillator": (lambda c: lambda r: exp(-r) * (cos(3 * r) + c * sin(3 * r)), 1, 1 / 3, 0.3334),
    "lagging": (lambda c: lambda r: exp(-r) * (cos(2 * r) - c * sin(2 * r)), 1, 0.5, 0.5 + EPS),
    "askey": (lambda p: lambda r: plus(1 - r) ** p, 2, 1.5, np.nextafter(1.5, 0)),
    "askey in 799": (lambda p: lambda r: plus(1 - r) ** p, 799, 400, 400 - 1e-9),
    "askey's edge": (lambda e: lambda r: where(r < e, (1 - r) ** 2, 0), 1, 1, 1 - EPS),
    "golubov": (lambda p: lambda r: plus(1 - r**p), 1, 0.999, 1 + EPS),
    "wendland": (lambda p: lambda r: plus(1 - r) ** p * (1 + p * r), 2, 3.5, 3.5 - EPS),
    "wendland's slope": (lambda c: lambda r: plus(1 - r) ** 4 * (1 + c * r), 1, 4, 4 + EPS),
    "wendland 2": (wendland2, 2, 3.7, 3.5 - 1e-9),
    "overlap": (euclid, 4, 4, 4 - EPS),
    "polya": (lambda c: lambda r: plus(maximum(1 - r, 0.5 - r / 4)) + c * (r < 3), 1, 0, EPS),
    "nugget": (lambda c: lambda r: gauss(r) + c * (r == 0), None, 0.1, -EPS),
    "one distance": (lambda c: lambda r: gauss(r) + c * (r == 2.5), 1, 0, EPS),
    "at the edge": (lambda c: lambda r: plus(1 - r) + c * (r == 1), 1, 0, EPS),
    "floor": (lambda c: lambda r: gauss(r) + c, 1, 1e-30, -1e-30),
}  # fmt: skip
# A family and a dimension; a parameter for which it is regular, and one for which it is not.
REGULAR_LIMITS = {
    "tail": (lambda p: lambda r: (1 + r * r) ** -p, 3, np.nextafter(1.5, 2), 1.5),
    "tail by exp": (lambda p: lambda r: exp(-p * log1p(r)), 2, 2 + EPS, 2),
    "tail with a logarithm": (lambda p: lambda r: log(2 + r) / (1 + r**p), 2, 2.01, 2),
    "faint tail": (lambda c: lambda r: gauss(r) + c / (1 + r), 1, 0, 1e-200),
    "cancelling tail": (lambda p: lambda r: 1 - (r**p / (1 + r**p)) ** 0.4, 3, 3 + EPS, 3),
    "tail of erfcx": (lambda p: lambda r: special.erfcx(r) ** p, 2, 2.1, 2),
    "tail of a wave": (lambda p: lambda r: special.j0(r) ** p, 2, 6, 4),
    "clamped tail": (lambda c: lambda r: exp(-minimum(r, c)), 1, np.inf, 800),
    "dip": (lambda c: lambda r: (c - 2 * r + r * r) * exp(-r), 2, 1 + 1e-9, 1 - EPS),
    "far dip": (lambda c: lambda r: gauss(r) - c * gauss(r / 2), 1, 0, 1e-200),
    "past the edge": (lambda e: lambda r: (1 - r) * (r <= e), 1, 1, 1 + EPS),
    "cosine": (lambda e: lambda r: cos(pi * r / 2) * (r <= e), 1, 1, 1 + EPS),
    "clamped cosine": (lambda e: lambda r: cos(pi / 2 * minimum(r, e)), 1, 1, 1 - EPS),
    "raised cosine": (lambda c: lambda r: (c + cos(r)) * exp(-r), 1, 1, 1 - EPS),
    "one distance": (lambda c: lambda r: where(r == 2, c, gauss(r)), 1, 0, -EPS),
    "thin dip": (lambda c: lambda r: where(abs(r - 1) < 1e-17, c, gauss(r)), 1, 0, -1),
    "origin": (lambda c: at_zero(gauss, c), 1, EPS, 0),
    "hole": (lambda p: at_zero(lambda r: r**p * gauss(r)), 1, 0, EPS),
    "pole": (lambda p: at_zero(lambda r: r**-p * gauss(r)), 1, 0, EPS),
    "pole at the edge": (lambda p: lambda r: where(r * r < 2, (2 - r * r) ** p, 0), 1, EPS, -EPS),
    "pole inside": (lambda c: lambda r: gauss(r) / (abs(r - 1) + c), 1, 1e-6, 0),
    "shifted down": (lambda c: lambda r: plus(gauss(r) - c), 9, 0.5, -EPS),
}  # fmt: skip


@pytest.mark.parametrize(
    ("condition", "limit"),
    [pytest.param("mercer", limit, id=name) for name, limit in MERCER_LIMITS.items()]
    + [pytest.param("regularity", limit, id=name) for name, limit in REGULAR_LIMITS.items()],
)
def test_both_sides_of_a_limit(condition, limit):
    family, dim, inside, outside = limit
    assert is_proved(family(inside), condition, dim)
    assert not is_proved(family(outside), condition, dim)


def masked(r):
    values, inside = np.zeros_like(r), r < 1
    values[inside] = (1 - r[inside]) ** 4 * (4 * r[inside] + 1)
    return values


def half_integer_matern(p):
    def profile(r):
        f, z = math.factorial, sqrt(2 * p + 1) * r
        terms = (f(p + i) / (f(i) * f(p - i)) * (2 * z) ** (p - i) for i in range(p + 1))
        return exp(-z) * f(p) / f(2 * p) * sum(terms)

    return profile


def general_matern(r, nu=3.3):
    z = sqrt(2 * nu) * where(r > 0, r, 1)
    logs = (1 - nu) * log(2) - special.gammaln(nu) + nu * log(z)
    return where(r > 0, exp(logs) * special.kv(nu, z), 1)


def gaspari_cohn(r):
    near = -(r**5) / 4 + r**4 / 2 + 5 * r**3 / 8 - 5 * r**2 / 3 + 1
    far = r**5 / 12 - r**4 / 2 + 5 * r**3 / 8 + 5 * r**2 / 3 - 5 * r + 4 - 2 / (3 * r)
    return np.select([r <= 1, r <= 2], [near, far])


# A regular profile, and the highest dimension in which it is Mercer.
SPELLINGS = {
    "matern 5/2": (lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * exp(-(5**0.5) * r), ALL),
    "matern 5/2 by ℓ": (
        lambda r: (1 + 5**0.5 / 0.7 * r + 5 * r * r / (3 * 0.7**2)) / exp(r * 5**0.5 / 0.7), ALL),
    "matern term by term": (lambda r: exp(-r) + r * exp(-r) + r * r * exp(-r) / 3, ALL),
    "matern 13/2": (half_integer_matern(6), ALL),
    "matern by logarithms": (general_matern, ALL),
    "matern by nan": (lambda r: np.nan_to_num(r * special.kv(1, r), nan=1), ALL),
    "matern by kve": (at_zero(lambda r: r * special.kve(1, r) * exp(-r)), ALL),
    "matern behind a guard": (lambda r: where(r < 1e-10, 1, matern(2.5)(r)), ALL),
    "base 2": (lambda r: 2.0 ** -(r * r) + np.exp2(-abs(r)) + np.e ** -sqrt(r), ALL),
    "hyperbolic": (lambda r: exp(1 - np.hypot(1, r)), ALL),
    "sigmoid": (lambda r: special.expit(-r) + (1 - np.tanh(r)) + special.ndtr(-r), ALL),
    "clip": (lambda r: np.clip(1 - r, 0, None) ** 2, 3),
    "minimum": (lambda r: (1 - minimum(r, 1)) ** 2.5, 4),
    "absolute": (lambda r: (1 - r + abs(1 - r)) / 2, 1),
    "heaviside": (lambda r: np.heaviside(1 - r, 0.5) * (r - 1) ** 2, 3),
    "sign": (lambda r: (1 + np.sign(1 - r)) * (1 - r), 1),
    "mask": (masked, 3),
    "horner": (lambda r: np.polyval([4, -15, 20, -10, 0, 1], minimum(r, 1)), 3),
    "rounded edge": (lambda r: where(r < 0.7, (1 - r * (1 / 0.7)) ** 2, 0), 3),
    "wendland 3,2": (lambda r: plus(1 - r) ** 6 * (35 / 3 * r * r + 6 * r + 1), 3),
    "rounded spherical": (lambda r: (1 - 1.5 * r / 0.7 + r**3 / (2 * 0.7**3)) * (r <= 0.7), 3),
    "pentaspherical": (lambda r: plus(1 - r) ** 3 * (1 + 9 * r / 8 + 3 * r * r / 8), 5),
    "cubic": (lambda r: (1 - 7 * r**2 + 8.75 * r**3 - 3.5 * r**5 + 0.75 * r**7) * (r < 1), 3),
    "wu": (lambda r: plus(1 - r) ** 6 * np.polyval([5, 30, 72, 82, 36, 6], r), 3),
    "circular": (lambda r: where(r < 1, arccos(r) - r * sqrt(1 - r * r), 0), 2),
    "circular by arcsin": (
        lambda r: where(r < 1, 1 - 2 / pi * (r * sqrt(1 - r**2) + arcsin(r)), 0), 2),
    "overlap": (lambda r: 1 - special.betainc(0.5, 2.5, minimum(r, 1) ** 2), 4),
    "parzen": (lambda r: where(r < 0.5, 1 - 6 * r**2 + 6 * r**3, 2 * plus(1 - r) ** 3), 1),
    "gaspari and cohn": (gaspari_cohn, 3),
    "tapered": (lambda r: (1 + r) * plus(1 - r / 3) ** 4 * exp(-r) * (1 + 4 * r / 3), 3),
    "two edges": (lambda r: (plus(1 - r) ** 2 + gauss(r)) * plus(1 - r / 2) ** 3 / 7, 3),
}  # fmt: skip


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    function, last = SPELLINGS[name]
    assert is_proved(function, "mercer", None if last == ALL else last)
    assert last == ALL or not is_proved(function, "mercer", last + 1)
    assert is_proved(function, "regularity", 5)


@pytest.mark.parametrize("name", PROFILES)
def test_nothing_false_is_proved_of_the_known_kernels(name):
    function, mercer, regular = PROFILES[name]
    for dim in [] if mercer in (None, ALL) else [mercer + 1, None]:
        assert not is_proved(function, "mercer", dim)
    if regular != ALL:
        assert not is_proved(function, "regularity", 1 if isinstance(regular, str) else regular + 1)


@pytest.mark.parametrize(
    ("function", "dim"),
    [
        (lambda r: gauss(r) * (r < 6), 2),
        (lambda r: where(r > 40, 0, gauss(r)), 1),
        (lambda r: plus(1 - r) ** 40, None),
        (lambda r: gauss(maximum(r, 1e-9)), 1),
        (lambda r: gauss(r) + (r < 1e-12), 1),
        (lambda r: exp(-(sin(r) ** 2)), 2),
        (lambda r: special.erfc(-r), 1),
        (lambda r: cos(r * r), 1),
        (lambda r: abs(cos(r)), 1),
        (lambda r: sqrt(plus(1 - r)), 1),
        (lambda r: gauss(r) / plus(1 - r / 1e3), 1),
        (matern(110), 1),  # It overflows on ordinary distances.
        # These are the Gaussian in real numbers, and something else in floats.
        (lambda r: gauss(r) + 1e20 - 1e20 + (r == 0), 1),
        (lambda r: where(gauss(r) > 0, gauss(r), -1), 1),
        (lambda r: where(gauss(8 * r) > 0, gauss(r), 0), 1),
        (lambda r: where(np.isinf(exp(50 * r * r)), 0, gauss(r)), 1),
        (lambda r: gauss(r) * (1 + gauss(2 * r) > 1), 1),
        (lambda r: exp(-50 * r * r) ** (1 / 50), 1),
        (lambda r: gauss(r) + (abs(r - 0.5) < 0.003 if isinstance(r, np.ndarray) else 0), 1),
        # Near the origin kv overflows, and this is zero there.
        (lambda r: np.nan_to_num(matern(60)(r), posinf=0), 1),
    ],
)
def test_near_misses_are_not_proved(function, dim):
    assert not is_proved(function, "mercer", dim)


@pytest.mark.parametrize(("width", "height"), [(1e-60, 1e200), (7.3e55, 1e-200), (pi, 1)])
@pytest.mark.parametrize("name", ["matern 5/2", "matern by nan", "horner", "cubic", "circular"])
def test_a_proof_is_blind_to_width_and_height(name, width, height):
    function, _ = SPELLINGS[name]
    assert is_proved(function, "mercer", 2, width, height)
    assert is_proved(function, "regularity", 2, width, height)
    report = check_regularity(Profile(function, width, height), 2)
    assert report.radius > width / 100
    assert report.beta > height / 100


def test_a_proof_spares_the_search_and_explains_itself(monkeypatch):
    monkeypatch.delattr(_mercer, "search")
    monkeypatch.delattr(_regularity, "search")
    kernel = Profile(lambda r: plus(1 - r) ** 4 * (4 * r + 1), 2)
    mercer, regularity = check_mercer(kernel, 3), check_regularity(kernel, 3)
    for report in mercer, regularity:
        assert (report.verdict, report.searched) == ("passed", "")
        assert "(1 - 0.5·r)^4·(1 + 2·r) for 0 < r < 2; 0 for r > 2" in report.proof
        assert report.proof in str(report)
    assert "Wendland" in mercer.proof
    assert all(numeral in regularity.proof for numeral in ["(i)", "(ii)", "(iii)"])
    confirm_regularity(kernel, regularity)


def test_a_proof_says_what_it_took_as_meant():
    assert "8 units" in prove(Profile(SPELLINGS["rounded spherical"][0]), "mercer", 3).proof
    assert "ν = 5/2," in prove(Profile(SPELLINGS["matern 5/2"][0]), "mercer", 3).proof
    assert "guard" in prove(Profile(SPELLINGS["matern behind a guard"][0]), "mercer", 3).proof


@pytest.mark.parametrize(
    ("kernel", "verdict", "cited"),
    [
        (Gaussian(), "proved", "Bochner"),
        (Linear(), "proved", "inner product"),
        (Gaussian() * Matern32().scaled(5) + 2 * Linear(), "proved", "Schoenberg"),
        (Gaussian() + Profile(lambda r: plus(1 - r) ** 2), "passed", "Askey"),
        (Triangular() * Triangular(), "passed", "Askey"),
        (Gaussian() + Profile(lambda r: gauss(r.astype(np.float32))), "passed", None),
        (Gaussian() + Uniform(), "refuted", None),
    ],
)
def test_built_ins_and_composites(kernel, verdict, cited):
    report = check_mercer(kernel, 2)
    assert report.verdict == verdict
    assert report.proof is None if cited is None else cited in report.proof


def test_a_built_in_gives_its_reason_once():
    report = check_mercer("gaussian", 2)
    assert str(report).count(report.reason) == 1


def test_a_ball_lies_within_the_declared_support():
    cut = type("Cut", (Profile,), {"support": 0.1})
    assert check_regularity(cut(lambda r: (r == 0) + 1e-20 * gauss(r)), 1).radius <= 0.1


def test_a_composite_can_be_regular_as_a_whole():
    kernel = Profile(lambda r: 1 / (1 + r * r)) * Gaussian().scaled(3)
    assert "faster than any power" in check_regularity(kernel, 4).proof
    confirm_regularity(kernel, check_regularity(kernel, 4))


@pytest.mark.parametrize("check", [check_mercer, check_regularity])
@pytest.mark.parametrize(
    "declared", [{"support": 0.5}, {"decreasing": True}, {"log_profile": lambda self, r: -r}]
)
def test_declarations_are_still_held_against_the_profile(check, declared):
    def ripples(r):
        return gauss(r) * (1 + cos(9 * r))

    assert check(Profile(ripples), 1).proof
    with pytest.raises(ValueError, match="disagrees with its profile"):
        check(type("Declared", (Profile,), declared)(ripples), 1)


def test_a_declared_support_is_part_of_the_formula():
    cut = type("Cut", (Profile,), {"support": 6.0})
    assert prove(cut(gauss), "mercer", 2) is None
    assert prove(Gaussian() * cut(gauss), "mercer", 2) is None
    assert prove(cut(lambda r: plus(1 - r * (1 / 6)) ** 2), "mercer", 2).proof


@pytest.mark.parametrize(
    "function",
    [
        lambda r: r * special.kv(1, r),
        lambda r: exp(-800 * r * r) * exp(799 * r * r),
        lambda r: gauss(r) * sqrt(1 - r) ** 0.5,
    ],
)
def test_nan_is_still_refuted(function):
    assert check_mercer(Profile(function), 2).failed == "finite"
    assert check_regularity(Profile(function), 2).verdict == "refuted"


def nested(r, depth=300):
    for _ in range(depth):
        r = sqrt(1 + r) + log1p(r)
    return exp(-r)


@pytest.mark.parametrize(
    "function",
    [
        nested,
        lambda r: nested(r, 40),
        lambda r: sum(plus(1 - r / k) ** 2 for k in range(1, 200)),
        lambda r: (0.3 - r * 1e-9) ** 10**9,
    ],
)
@pytest.mark.parametrize("condition", ["mercer", "regularity"])
def test_the_work_is_bounded(function, condition):
    assert not is_proved(function, condition, 2)


def test_the_proofs_are_imported_on_first_use():
    code = "import sys, kernelrules; assert 'kernelrules.checks._proofs' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
