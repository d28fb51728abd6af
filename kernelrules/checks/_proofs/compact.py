"""Mercer kernels that end at an edge: p(s)·(1 - s)₊^μ, where s is r over the edge, and splines."""

from fractions import Fraction
from functools import partial

from . import numbers, polynomials
from .attempts import NoProof, first, require
from .forms import LINEAR, UNIT, Form
from .numbers import show
from .pieces import Piece
from .polynomials import Polynomial, add, derivative, multiply
from .transforms import ROUNDED, as_meant, weights

#: Convolutions of a radial function with itself: the highest dimension, the name, and the
#: coefficients on each half of the support, times s, since Gaspari and Cohn's has a term in 1/s.
_SPLINES = [
    (1, "Parzen's cubic spline: a triangle", ["0 1 0 -6 6", "0 2 -6 6 -2"]),
    (3, "Gaspari and Cohn's kernel: a cone", ["0 1 0 -20/3 5 8 -8", "-1/3 4 -10 20/3 5 -8 8/3"]),
]


def truncated(p: Polynomial, mu: Fraction, edge: Fraction, dim: int) -> list[str]:
    """p(r)·(1 - r/edge)^mu up to the edge."""
    where = "With s = r, " if edge == 1 else f"With s = r/{show(edge)}, "

    def rule(exponent: Fraction, q: Polynomial) -> list[str]:
        q, roots = polynomials.without_root_at_one(q)
        parts = q, exponent + roots, dim
        return [where + first(partial(_wendland, *parts), partial(_hats, *parts))]

    p = polynomials.stretched(p, edge)
    meant = numbers.snap(mu)
    # An exponent such as 2.3 + 2 may be rounded too, but never across a limit, which is a half.
    rounded = meant != mu and meant.denominator > 2
    return as_meant(partial(rule, meant if rounded else mu), p) + [ROUNDED] * rounded


def _wendland(p: Polynomial, mu: Fraction, dim: int) -> str:
    """Askey's (1 - s)^ℓ is Mercer for ℓ ≥ (d + 1)/2, and ∫ₛ¹ t·f(t) dt in two dimensions fewer."""
    top = len(p) - 1
    least = Fraction(dim + 1, 2) + 2 * top
    require(mu >= least)

    def member(k: int) -> Polynomial:
        """In u = 1 - s, the k-th such integral of u^(μ - k), over u^μ."""
        q = [Fraction(1)]
        for done in range(k):
            q = [c / (mu - k + done + j + 1) for j, c in enumerate(multiply(q, [1, -1]))]
        return q

    mixture = weights(polynomials.stretched(polynomials.shifted(p, 1), Fraction(-1)), member)
    require(min(mixture) >= 0)
    if not top:
        return (
            f"Askey's kernel (1 - s)₊^μ is Mercer in dimension d when μ ≥ (d + 1)/2. Here "
            f"μ = {show(mu)} ≥ {show(least)}."
        )
    orders = ", ".join(str(k) for k, weight in enumerate(mixture) if weight)
    return (
        "Wendland's kernel, (1 - s)₊^μ times his polynomial of degree k, is Mercer in dimension d "
        f"when μ ≥ (d + 1)/2 + 2k. Here k = {orders} and μ = {show(mu)} ≥ {show(least)}."
    )


def _fall(p: Polynomial, mu: Fraction, poles: int) -> Polynomial:
    """The q for which the derivative of p·(1 - s)^μ/s^poles is -q·(1 - s)^(μ - 1)/s^(poles + 1)."""
    return add(multiply(p, [poles, mu - poles]), multiply(derivative(p), [0, -1, 1]))


def _hats(p: Polynomial, mu: Fraction, dim: int) -> str:
    """The overlap of two unit balls in 2m + 1 dimensions falls at a rate c·(1 - s²)^m.

    So f is a mixture of such overlaps when -f′ is m + 1 times monotone in s². Each step from f
    to -f′/s that leaves it bounded may come first, and costs two dimensions.
    """
    require(sum(p) > 0)
    steps = 0
    while mu > 1 and not any((slope := _fall(p, mu, 0))[:2]):
        p, mu, steps = slope[2:], mu - 1, steps + 1
    m = dim // 2 + steps
    require(mu >= m + 1)
    p = _fall(p, mu, 0)
    for j in range(m + 1):
        p = _fall(p, mu - 1 - j, 2 * j + 1)
    require(-1 not in polynomials.signs(p, high=Fraction(1)))
    walked = f"the operator (-(1/s)·d/ds)^{steps} gives" if steps else "it is"
    return (
        f"{walked} an f with compact support whose -f′ is monotone of order {m + 1} in s². So f "
        f"is a mixture of overlaps of two balls in dimension {2 * m + 1} (Pólya, Gneiting), and "
        f"the kernel is Mercer up to dimension {2 * (m - steps) + 1}."
    )


def powered(inner: Fraction, mu: Fraction, dim: int) -> list[str]:
    """(1 - s^inner)^mu."""
    require(0 < inner <= 1 and 2 * mu >= dim + 1)
    return [
        "(1 - s^λ)₊^μ with s = r over its support is Mercer in dimension d when λ ≤ 1 "
        "and μ ≥ (d + 1)/2 (Askey, Golubov). Here "
        f"λ = {show(inner)} and μ = {show(mu)}."
    ]


def overlap(order: Fraction, dim: int) -> list[str]:
    """betainc(order, 1/2, 1 - s²). It falls at the rate (1 - s²)^(order - 1): see `_hats`."""
    require(2 * order >= dim + 1)
    return [
        "betainc((n + 1)/2, 1/2, 1 - s²) is the overlap of two balls in n dimensions, and Mercer "
        f"in dimension d when n ≥ d (Gneiting). Here n = {show(2 * order - 1)}."
    ]


def spline(pieces: list[Piece], dim: int | None) -> list[str]:
    """One of `_SPLINES`, from the open pieces of a profile."""
    require(len(pieces) == 3 and not pieces[2].form)
    edge = pieces[2].span.low
    require(numbers.is_close(2 * pieces[1].span.low, edge))
    halves = []
    for piece in pieces[:2]:
        groups = polynomials.grouped(Form((p * LINEAR, c) for p, c in piece.form.items()))
        require(groups.keys() == {UNIT})
        halves.append(polynomials.stretched(groups[UNIT], edge))
    require(len(halves[0]) > 1 and (height := halves[0][1]) > 0)
    found = [[numbers.snap(c / height) for c in half] for half in halves]
    for highest, name, known in _SPLINES:
        if (
            dim
            and dim <= highest
            and found == [list(map(Fraction, half.split())) for half in known]
        ):
            return [f"It is {name} convolved with itself in dimension {highest}.", ROUNDED]
    raise NoProof
