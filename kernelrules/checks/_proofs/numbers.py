"""Constants as fractions, and the few places where they are rounded."""

import math
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache

from .attempts import require, spend

PI = Fraction(math.pi)
#: Eight units in the last place: what the handful of roundings in √5/ℓ or 5/(3ℓ²) can add up to.
FEW_ULP = Fraction(1, 2**49)
#: A fraction is simple up to this denominator. Few floats lie within `FEW_ULP` of one by chance.
_SIMPLE = 10**6
#: Roots, exponentials and logarithms of constants get three times the digits of a float.
_PRECISE = Context(prec=50)
#: Enough for the 40th power of any float. It keeps each operation on fractions quick.
_MOST_BITS = 45_000


@lru_cache(maxsize=256)
def read(value: float) -> Fraction:
    """What rounds to this very float, as 5/3 or 2/π does; or else the float itself."""
    require(math.isfinite(value))
    exact = Fraction(value)
    meant = exact.limit_denominator(_SIMPLE), round(exact * PI) / PI
    return next((simple for simple in meant if float(simple) == value), exact)


def is_close(a: Fraction, b: Fraction) -> bool:
    return abs(a - b) <= FEW_ULP * abs(b)


def snap(value: Fraction) -> Fraction:
    """The simple fraction within a few ulp, if there is one."""
    spend(10)
    simple = value.limit_denominator(_SIMPLE)
    return simple if is_close(simple, value) else value


def is_natural(value: Fraction) -> bool:
    return value.denominator == 1 and value.numerator >= 0


def bits(value: Fraction) -> int:
    return value.numerator.bit_length() + value.denominator.bit_length()


def decimal(value: Fraction, context: Context = _PRECISE) -> Decimal:
    spend(1 + (bits(value) // 1000) ** 2)
    return context.divide(value.numerator, value.denominator)


def power(base: Fraction, exponent: Fraction) -> Fraction:
    """It is exact where the result is rational, and keeps xᵖ·x⁻ᵖ = 1 exact where it is not."""
    if base == 1:
        return base
    require(base == -1 or bits(base) * abs(exponent) <= _MOST_BITS)
    if exponent.denominator == 1:
        return Fraction(base**exponent.numerator)
    require(base > 0)
    spend(60)
    top, bottom = (_root(n, abs(exponent)) for n in (base.numerator, base.denominator))
    return top / bottom if exponent > 0 else bottom / top


@lru_cache(maxsize=256)
def _root(base: int, exponent: Fraction) -> Fraction:
    p = _PRECISE.divide(exponent.numerator, exponent.denominator)
    value = Fraction(_PRECISE.power(_PRECISE.create_decimal(base), p))
    return Fraction(round(value)) if abs(value - round(value)) * 10**45 < value else value


def exp(value: Fraction) -> Fraction:
    require(abs(value) < _MOST_BITS // 2)
    return 1 / exp(-value) if value < 0 else Fraction(_PRECISE.exp(decimal(value)))


def log(value: Fraction) -> Fraction:
    require(value > 0 and not 0 < abs(value - 1) < FEW_ULP**2)  # Nearer 1, few digits are left.
    return Fraction(_PRECISE.ln(decimal(value)))


def show(value: Fraction) -> str:
    """Ten digits, or as many as tell the number from the whole one beside it."""
    digits = 17 if 0 < abs(value - round(value)) * 10**9 < abs(value) < 1000 else 10
    context = Context(prec=digits)
    number = context.divide(value.numerator, value.denominator).normalize(context)
    return format(number, "f" if -5 < number.adjusted() < 10 else "e")
