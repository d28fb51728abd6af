"""Mercer kernels by their exact Fourier transforms (Bochner). A ``dim`` of None is every one."""

import math
from collections.abc import Callable
from fractions import Fraction

from . import numbers, polynomials
from .attempts import first, require, spend
from .forms import EXPONENTIAL, GAUSSIAN, Form, alone, term
from .numbers import show
from .polynomials import Polynomial, add, multiply
from .text import written

ROUNDED = "Constants are read to within 8 units in their last place."


def as_meant(rule: Callable[[Polynomial], list[str]], p: Polynomial) -> list[str]:
    """The rule on the simple fractions within a few ulp of p/p(0); or else on p/p(0) itself.

    Smooth kernels lie on the very edge of the Mercer ones, and a rounded √5 puts them either side.
    """
    require(p and p[0] > 0)
    exact = [c / p[0] for c in p]

    def rounded() -> list[str]:
        simple = list(map(numbers.snap, exact))
        require(simple != exact)
        return [*rule(simple), ROUNDED]

    return first(rounded, lambda: rule(exact))


def weights(p: Polynomial, member: Callable[[int], Polynomial]) -> Polynomial:
    """The w with p = Σ w[n]·member(n), where member(n) has the degree n."""
    found = [Fraction(0)] * len(p)
    while p:
        q = member(n := len(p) - 1)
        found[n] = p[n] / q[n]
        p = add(p, multiply(q, [-found[n]]))
    return found


def _matern(n: int) -> Polynomial:
    """The polynomial that, times exp(-s), is √(2/π)·s^ν·K_ν(s) with ν = n + 1/2."""
    f = math.factorial
    return [Fraction(f(2 * n - k), f(k) * f(n - k) * 2 ** (n - k)) for k in range(n + 1)]


def times_exponential(p: Polynomial, rate: Fraction, dim: int | None) -> list[str]:
    """p(r)·exp(-rate·r)."""

    def rule(q: Polynomial) -> list[str]:
        mixture = weights(q, _matern)
        name = f"A polynomial times {written(term(1, alone(EXPONENTIAL, -rate)))} is"
        orders = ", ".join(f"{2 * n + 1}/2" for n, weight in enumerate(mixture) if weight)
        if min(mixture) >= 0:
            return [
                f"{name} here a positive mixture of Matérn kernels with ν = {orders}, which are "
                "mixtures of Gaussians and so Mercer in every dimension (Schoenberg)."
            ]
        require(dim)
        # With y = 1/(1 + ω²), member n has the transform c·y^((d + 1)/2)·yⁿ·∏ₖ(d + 1 + 2k), k < n.
        d = dim or 0
        transform = [w * math.prod(range(d + 1, d + 2 * n, 2)) for n, w in enumerate(mixture)]
        require(-1 not in polynomials.signs(transform, high=Fraction(1)))
        return [_by_transform(name, transform, f"y^{show(Fraction(d + 1, 2))}", "1/(1 + ω²)", d)]

    return as_meant(rule, polynomials.stretched(p, 1 / rate))


def times_gaussian(p: Polynomial, rate: Fraction, dim: int | None) -> list[str]:
    """p(r)·exp(-rate·r²), for an even p. Its constants are taken exactly."""
    require(dim and p and not any(p[1::2]))
    # A factor r² is minus the Laplacian, which takes q(y)·exp(-y) to another of its kind.
    half = Fraction(dim or 0, 2)
    transform: Polynomial = []
    for c in reversed(polynomials.stretched(p[::2], 1 / rate)):
        slope = add(polynomials.derivative(transform), multiply(transform, [-1]))
        curve = add(polynomials.derivative(slope), multiply(slope, [-1]))
        transform = add(multiply(slope, [-half]), multiply(curve, [0, -1]), [c])
    require(-1 not in polynomials.signs(transform))
    name = f"A polynomial times {written(term(1, alone(GAUSSIAN, -rate)))} is"
    return [_by_transform(name, transform, "exp(-y)", "ω²/4", dim)]


def _by_transform(name: str, transform: Polynomial, factor: str, y: str, dim: int | None) -> str:
    powers = ["", "·y", *(f"·y^{k}" for k in range(2, len(transform)))]
    terms = " + ".join(show(c) + powers[k] for k, c in enumerate(transform) if c)
    return (
        f"{name} Mercer when its Fourier transform is nowhere negative (Bochner). At unit width in "
        f"dimension {dim} that is a positive multiple of ({terms.replace('+ -', '- ')})·{factor} "
        f"with y = {y}, which exact arithmetic shows to be so."
    )


def damped_wave(rate: Fraction, frequency: Fraction, rise: Fraction, dim: int | None) -> list[str]:
    """exp(-a·r)·(cos(b·r) + c·sin(b·r)) for the rate a, the frequency b, and rise = b·c.

    With z = a + ib its transform is a multiple of Re (1 + ic)·z/(z² + ω²)^((d + 1)/2). The angle of
    that number lies between those of (1 + ic)·z and (1 + ic)/z^d.
    """
    rounded = rise > rate and numbers.is_close(rise, rate)
    rise = rate if rounded else rise
    require(dim and rise <= rate)
    ratio, c = abs(frequency) / rate, rise / abs(frequency)
    real, imaginary = Fraction(1), c
    for _ in range(dim or 0):
        spend(6 + numbers.bits(real) // 50)
        real, imaginary = real + imaginary * ratio, imaginary - real * ratio
        require(real >= 0)
    return [
        "exp(-a·r)·(cos(b·r) + c·sin(b·r)) has a Fourier transform that is nowhere negative in "
        "dimension d, and so is Mercer (Bochner), when b·c ≤ a and d·atan(b/a) ≤ π/2 + atan(c). "
        f"Here b/a = {show(ratio)} and c = {show(c)}."
    ] + [ROUNDED] * rounded


def difference(form: Form, dim: int | None) -> list[str]:
    """One Gaussian less another, or one exponential less another."""
    require(len(form) == 2)
    (less, minus), (more, plus) = sorted(form.items(), key=lambda pair: pair[1])
    require(minus < 0 < plus and less.keys() == more.keys() and len(more) == 1)
    (atom,) = more
    require(atom in (GAUSSIAN, EXPONENTIAL) and more[atom] < 0 and less[atom] < 0)
    # The ratio of the two transforms is monotone in ω, so its ends decide.
    share, narrower = -minus / plus, more[atom] / less[atom]
    if narrower > 1:
        require(dim)
        at_zero = numbers.power(narrower, Fraction(dim or 0))
        require(share ** (2 if atom == GAUSSIAN else 1) * at_zero <= 1)
    else:
        require(atom == EXPONENTIAL and share <= narrower)
    kind = "Gaussian" if atom == GAUSSIAN else "exponential"
    return [
        f"The Fourier transform of the {kind} that is taken away nowhere exceeds that of the "
        "other, so their difference is Mercer (Bochner)."
    ]
