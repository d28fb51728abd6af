"""Proofs of random formulas, held against mpmath and against plain NumPy."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from known_kernels import Profile, gauss, matern, plus
from scipy import special

from kernelrules._parallel.threads import single_threaded_blas
from kernelrules.checks import _proofs
from kernelrules.checks._proofs.attempts import start_work
from kernelrules.checks._proofs.bounds import bounds
from kernelrules.checks._proofs.forms import Atom, R, of

mp = mpmath.mp.clone()
mp.dps = 40
FREQUENCIES = [0, *np.geomspace(0.3, 100, 24)]


def prove(function, condition, dim):
    with np.errstate(all="ignore"):
        return _proofs.prove(Profile(function), condition, dim)


# The transforms of r^k times each base, from the series of ∫ r^(d-1)·K(r)·₀F₁(; d/2; -(ωr/2)²) dr.
def of_exponential(k, d, w, mu):
    return mp.gamma(k + d) * mp.hyp2f1((k + d) / 2, (k + d + 1) / 2, d / 2, -w * w)


def of_gaussian(k, d, w, mu):
    return mp.gamma((k + d) / 2) * mp.hyp1f1((k + d) / 2, d / 2, -w * w / 4)


def of_truncated(k, d, w, mu):
    n = k + d
    halves = n / 2, (n + 1) / 2, d / 2, (n + mu + 1) / 2, (n + mu + 2) / 2
    return mp.beta(n, mu + 1) * mp.hyp2f3(*halves, -w * w / 4)


BASES = {
    "exponential": (lambda r, mu: np.exp(-r), of_exponential),
    "gaussian": (lambda r, mu: gauss(r), of_gaussian),
    "truncated": (lambda r, mu: plus(1 - r) ** mu, of_truncated),
}


@pytest.mark.parametrize("name", BASES)
def test_a_polynomial_times_a_base_against_its_transform(name, seed=0, count=40):
    rng, (base, transform) = np.random.default_rng(seed), BASES[name]
    outcomes = []
    for _ in range(count):
        dim, mu = int(rng.integers(1, 6)), rng.integers(2, 16) / 2
        p = np.r_[1, rng.integers(-8, 9, rng.integers(1, 4)) / 16]
        if name == "gaussian":
            p = np.kron(p * 0.25 ** np.arange(len(p)), [1, 0])
        elif name == "truncated":
            p[1] = mu * rng.choice([1, 1, 0.5, 0, 1.25])
            p[2:] *= mu * mu
        proved = prove(lambda r, p=p, mu=mu: np.polyval(p[::-1], r) * base(r, mu), "mercer", dim)
        outcomes.append(proved is not None)
        for w in map(mp.mpf, FREQUENCIES if proved else ()):
            terms = [c * transform(k, mp.mpf(dim), w, mp.mpf(mu)) for k, c in enumerate(p) if c]
            assert sum(terms) >= -1e-30 * max(map(abs, terms)), (p, mu, dim, w)
    assert 0.1 < np.mean(outcomes) < 0.9


@pytest.mark.parametrize("dim", [1, 2, 3, 5])
def test_a_damped_wave_is_proved_just_when_its_transform_is_not_negative(dim):
    rng = np.random.default_rng(dim)
    for b, c in zip(rng.uniform(0.1, 1.5, 8), rng.uniform(-1, 2, 8), strict=True):

        def wave(r, b=b, c=c):
            return np.exp(-r) * (np.cos(b * r) + c * np.sin(b * r))

        z = mp.mpc(1, b)
        values = (mp.mpc(1, c) / z**dim * of_exponential(0, dim, w / z, 0) for w in FREQUENCIES)
        assert (prove(wave, "mercer", dim) is not None) == all(v.real >= 0 for v in values)


@pytest.mark.parametrize(
    ("name", "order", "exact", "farthest"),
    [
        *[("matern", nu, lambda nu, z: z**nu * mp.besselk(nu, z), 300) for nu in (0.1, 2.3, 30)],
        *[("wave", nu, lambda nu, z: mp.hyp0f1(nu + 1, -z * z / 4), 1e4) for nu in (-0.5, 0, 4.2)],
        ("erfc", 0, lambda nu, z: mp.erfc(z), 30),
        ("erfcx", 0, lambda nu, z: mp.erfc(z) * mp.exp(z * z), 1e6),
        ("overlap", 1.5, lambda nu, z: mp.betainc(nu, 0.5, 0, z, regularized=True), 0.999),
        ("log", 0, lambda nu, z: mp.log(z), 1e9),
    ],
)
def test_bounds_hold_the_exact_values(name, order, exact, farthest):
    form = of(Atom(name, of(R), Fraction(order)))
    for z in np.geomspace(1e-13, farthest, 25):
        for spread in 0, Fraction(1, 1000):
            start_work()
            low, high = bounds(form, Fraction(z) * (1 - spread), Fraction(z) * (1 + spread))
            assert mp.mpf(str(low)) <= exact(mp.mpf(order), mp.mpf(z)) <= mp.mpf(str(high))


SPACE = {"np": np, "special": special, "plus": plus, "matern": matern}
RISING = ["r", "r**{p}", "({c}*r)", "(r*r)", "({g} + {g})", "np.log1p({g})", "({g})**{p}"]
RISING += ["(1 - {k})", "np.sqrt({c} + {g})", "({g}/(1 + {g}))", "np.tanh({g})", "np.sin(r)**2"]
FALLING = ["np.exp(-{g})", "(1 + {g})**-{p}", "plus(1 - {c}*r)**{p}", "special.erfc({g})"]
FALLING += ["matern({p})({g})", "1/np.cosh({g})", "np.cos({c}*r)", "np.sinc(r)", "plus(1 - {g})"]
FALLING += ["({k} + {c}*{k})", "({k}*{k})", "({k} - {k}/{c}/8)", "({k})**{p}", "({k})**2"]
FALLING += ["((1 + {c}*r)*{k})", "((1 - r*r/{c}/4)*{k})", "np.where(r < {c}, {k}, 0)", "abs({k})"]
FALLING += ["np.maximum({k}, {k})", "np.exp({k})", "({k}/{k})", "np.where(r == 0, {c}, {k})"]


def random_formula(rng, choices=FALLING, depth=3):
    """Sound parts and unsound ones, joined in sound ways and unsound ones."""

    class Parts(dict):
        def __missing__(self, key):
            if key in "kg":
                return random_formula(rng, FALLING if key == "k" else RISING, depth - 1)
            return rng.choice([0.3, 0.5, 1, 1.5, 2, 2.5, 3, 4])

    return rng.choice(choices if depth > 0 else choices[:3]).format_map(Parts())


def confirm_mercer(function, dim):
    side = {1: 60, 2: 8, 3: 4}[dim]
    points = np.indices([side] * dim).reshape(dim, -1).T
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    radii, at = np.unique(distances, return_inverse=True)
    for spacing in np.geomspace(0.02, 2, 8):
        G = function(spacing * radii)[at].reshape(distances.shape)
        assert np.linalg.eigvalsh(G)[0] >= -1e-11 * max(G[0, 0], 1)


def confirm_regular(function, dim, report):
    assert 0 < report.beta <= function(np.linspace(0, report.radius, 100)).min()
    assert function(np.geomspace(1e-4, 100, 1000)).min() >= -1e-14
    near, far = function(np.array([1e30, 1e60]))
    assert not far * 1e30**dim > near


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas(seed, count=40):
    rng, proofs = np.random.default_rng(seed), 0
    for _ in range(count):
        text, dim = random_formula(rng), int(rng.integers(1, 4))
        function = eval(f"lambda r: {text}", SPACE)
        print(dim, text)
        with single_threaded_blas(), np.errstate(all="ignore"):
            if prove(function, "mercer", dim):
                confirm_mercer(function, dim)
                proofs += 1
            if report := prove(function, "regularity", dim):
                confirm_regular(function, dim, report)
                proofs += 1
    assert proofs > count / 3
