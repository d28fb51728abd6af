"""The normal form: a sum of products of powers of atoms, with fractions for all numbers.

Like terms and like factors are merged. A product of sums is not multiplied out, since its factors
are what the theorems speak of. An atom has a negative exponent only where it is positive, and a
fractional one only where it is not negative: `pieces` sees to that.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from . import numbers
from .attempts import spend

_Key = TypeVar("_Key")


class Atom(NamedTuple):
    """A function of the form z in ``argument``, or "r" itself.

    "sum" is z in brackets, and "ramp" is max(z, 0). "exp" takes one product, and its exponent is
    that product's coefficient. With ν for ``order``, "matern" is z^ν·K_ν(z), and "wave" is
    Γ(ν + 1)·(2/z)^ν·J_ν(z): cos z at ν = -1/2, and sin(z)/z at 1/2. "overlap" is
    betainc(ν, 1/2, z). Others have their usual names.
    """

    name: str
    argument: Any = None
    order: Any = 0


class _Tally(dict[_Key, Fraction]):
    """A number for each key: those of equal keys added, and none of them zero. It never changes."""

    def __init__(self, items: Iterable[tuple[_Key, Fraction]] = ()) -> None:
        work = 0
        for key, number in items:
            work += 1 + numbers.bits(number) // 500
            if key in self and not (number := number + self[key]):
                del self[key]
            elif number:
                self[key] = number
        spend(work)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset((key, n.numerator, n.denominator) for key, n in self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __eq__(self, other: object) -> bool:
        spend(1)
        return self is other or (hash(self) == hash(other) and super().__eq__(other))


class Product(_Tally[Atom]):
    """Atoms and their exponents."""

    def __mul__(self, other: Product) -> Product:
        return Product([*self.items(), *other.items()]) if self and other else self or other

    def __pow__(self, p: Fraction | int) -> Product:
        return Product((atom, exponent * p) for atom, exponent in self.items())


class Form(_Tally[Product]):
    """Products and their coefficients. With none it is zero."""

    def __add__(self, other: Form) -> Form:
        return Form([*self.items(), *other.items()])

    def __neg__(self) -> Form:
        return self.times(-1)

    def __sub__(self, other: Form) -> Form:
        return self + -other

    def __mul__(self, other: Form) -> Form:
        for one, two in (self, other), (other, self):
            if (c := one.constant) is not None:
                return two.times(c)
        (a, left), (b, right) = self.factored, other.factored
        return term(a * b, left * right)

    def times(self, factor: Fraction | int) -> Form:
        return self if factor == 1 else Form((product, c * factor) for product, c in self.items())

    @property
    def constant(self) -> Fraction | None:
        """The value, if it does not depend on r."""
        return None if any(self) else next(iter(self.values()), Fraction(0))

    @cached_property
    def factored(self) -> tuple[Fraction, Product]:
        """The form as one term. A bracket starts with 1, and is rid of rᵖ and of growing eᶻ."""
        if len(self) <= 1:
            return next(((c, product) for product, c in self.items()), (Fraction(0), UNIT))
        atoms = {atom: None for product in self for atom in product if atom.name in ("r", "exp")}
        common = Product(
            (atom, (min if atom == R else max)(p.get(atom, Fraction(0)) for p in self))
            for atom in atoms
        )
        inverse = common**-1
        inner = Form((product * inverse, c) for product, c in self.items()) if common else self
        lead = inner[min(inner, key=lambda product: (product.get(R, 0), len(product)))]
        return lead, common * alone(Atom("sum", inner.times(1 / lead)))


def alone(atom: Atom, exponent: Fraction | int = 1) -> Product:
    return Product([(atom, Fraction(exponent))])


def term(c: Fraction | int, product: Product) -> Form:
    """c times a product. A bracket that stands alone is opened."""
    if len(product) == 1:
        ((atom, exponent),) = product.items()
        if atom.name == "sum" and exponent == 1:
            opened: Form = atom.argument.times(c)
            return opened
    return Form([(product, c if isinstance(c, Fraction) else Fraction(c))])


def number(c: Fraction | int) -> Form:
    return term(c, UNIT)


def of(atom: Atom) -> Form:
    return term(1, alone(atom))


def slope(form: Form) -> Fraction | None:
    """The a of a form that is a·r."""
    return form.get(LINEAR) if len(form) == 1 else None


def binomial(form: Form) -> tuple[Fraction, Fraction] | None:
    """The c and p of a form that is 1 + c·rᵖ."""
    if len(form) == 2 and form.get(UNIT) == 1:
        product = next(filter(None, form))
        if product.keys() == {R}:
            return form[product], product[R]
    return None


R, UNIT = Atom("r"), Product()
LINEAR = alone(R)
ZERO, ONE = Form(), number(1)
EXPONENTIAL, GAUSSIAN = (Atom("exp", term(1, alone(R, p))) for p in (1, 2))
#: The orders of the waves cos z and sin(z)/z.
COSINE, SINC = Fraction(-1, 2), Fraction(1, 2)
