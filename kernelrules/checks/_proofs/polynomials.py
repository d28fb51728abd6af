"""Polynomials with fractions for coefficients, the constant first and the last not zero."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from itertools import accumulate, pairwise, zip_longest

from . import numbers
from .attempts import require, spend
from .forms import Atom, Form, Product

Polynomial = list[Fraction]

#: Wendland's and Wu's published kernels stay under 20.
_HIGHEST_DEGREE = 40
#: Two for each halving: enough to tell a minimum of 1e-12 from a root.
_MOST_INTERVALS = 48
_ZERO = Fraction(0)


def add(*polynomials: Iterable[Fraction]) -> Polynomial:
    columns = zip_longest(*polynomials, fillvalue=_ZERO)
    total = [sum(filter(None, column[1:]), column[0]) for column in columns]
    spend(len(total) * len(polynomials) // 2)
    while total and not total[-1]:
        total.pop()
    return total


def multiply(p: Polynomial, q: Iterable[Fraction | int]) -> Polynomial:
    spend(len(p) + sum(map(numbers.bits, p)) // 400)
    return add(*([_ZERO] * k + [a * b for a in p] for k, b in enumerate(q) if b))


def derivative(p: Polynomial) -> Polynomial:
    return [k * c for k, c in enumerate(p)][1:]


def stretched(p: Polynomial, width: Fraction) -> Polynomial:
    """p(width·x)."""
    spend(len(p))
    return [c * numbers.power(width, Fraction(k)) for k, c in enumerate(p)]


def shifted(p: Polynomial, by: Fraction | int) -> Polynomial:
    """p(x + by)."""
    shift: Polynomial = []
    for c in reversed(p):
        shift = add(multiply(shift, [by, 1]), [c])
    return shift


def without_root_at_one(p: Polynomial) -> tuple[Polynomial, int]:
    """q and m, with p = q·(1 - x)^m and q(1) ≠ 0."""
    count = 0
    while p and not sum(p):
        spend(2 * len(p))
        p, count = list(accumulate(p))[:-1], count + 1
    return p, count


def is_polynomial(atom: Atom, exponent: Fraction) -> bool:
    spend(1)
    if atom.name not in ("r", "sum") or not numbers.is_natural(exponent):
        return False
    return all(is_polynomial(*factor) for p in atom.argument or () for factor in p.items())


def of_factor(atom: Atom, exponent: Fraction) -> Polynomial:
    """A factor that `is_polynomial`, multiplied out."""
    require(exponent <= _HIGHEST_DEGREE)
    if atom.name == "r":
        return [_ZERO] * int(exponent) + [Fraction(1)]
    base = add(*grouped(atom.argument).values())
    require((len(base) - 1) * exponent <= _HIGHEST_DEGREE)
    return reduce(multiply, [base] * int(exponent))


def grouped(form: Form) -> dict[Product, Polynomial]:
    """The form as a sum of polynomials, each times a product of other factors."""
    groups: dict[Product, list[Polynomial]] = {}
    for product, c in form.items():
        rest = Product(factor for factor in product.items() if not is_polynomial(*factor))
        factors = [of_factor(*factor) for factor in product.items() if factor[0] not in rest]
        groups.setdefault(rest, []).append(reduce(multiply, factors, [c]))
    return {rest: add(*parts) for rest, parts in groups.items()}


def signs(p: Polynomial, low: Fraction = _ZERO, high: Fraction | None = None) -> set[int]:
    """A set that holds every sign of p between ``low`` and ``high``, which None makes endless.

    On an open interval p is a mean of its Bernstein coefficients, with positive weights.
    """
    p = shifted(p, low) if low else p
    p = add(p[:1]) if low == high else p
    if not p:
        return {0}
    n = len(p) - 1
    if high is None:  # x = width·u / (1 - u), with the width near the roots, maps it to 0 < u < 1.
        ratio = abs(next(filter(None, p)) / p[-1])
        doublings = ratio.numerator.bit_length() - ratio.denominator.bit_length()
        p = stretched(p, Fraction(2) ** (doublings // max(n, 1)))
    else:
        p = stretched(p, high - low)
    scale = math.lcm(*(c.denominator for c in p))
    row = [int(c * scale) * math.factorial(k) * math.factorial(n - k) for k, c in enumerate(p)]
    work = (n + 1) * (1 + n * (4 + scale.bit_length() // 500) // 40)
    spend(work)
    if high is not None:
        row = [sum(math.comb(k, j) * row[j] for j in range(k + 1)) for k in range(n + 1)]
    found: set[int] = set()
    pending = [row]
    for _ in range(_MOST_INTERVALS):
        row = pending.pop()
        if min(row) >= 0 or max(row) <= 0:
            found.add(1 if max(row) > 0 else -1)
        else:
            spend(work)
            rows = [row]
            for _ in range(n):
                rows.append([a + b for a, b in pairwise(rows[-1])])
            pending += [[r[end] << (n - k) for k, r in enumerate(rows)] for end in (0, -1)]
            found.add((rows[-1][0] > 0) - (rows[-1][0] < 0))
        if not pending or found >= {-1, 1}:
            break
    return {-1, 0, 1} if pending or found >= {-1, 1} else found
