"""A traced formula for r > 0, as a normal form on each span between its break points."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from ..._formulas.expression import Expression, Step
from . import numbers
from .attempts import NoProof, require, spend
from .bounds import special_value
from .forms import COSINE, ONE, SINC, UNIT, ZERO, Atom, Form, Product, R, alone, number, of, term
from .signs import EVERYWHERE, Crossing, Span, signs

#: No break point lies beyond this or its reciprocal, so the first and last forms hold there.
FAR = Fraction(10**400)
_HALF, _R = Fraction(1, 2), of(R)
#: The signs of a - b for which each comparison is true.
_COMPARISONS = {
    "less": {-1},
    "less_equal": {-1, 0},
    "equal": {0},
    "not_equal": {-1, 1},
    "greater_equal": {0, 1},
    "greater": {1},
}
#: Γ(ν) overflows soon after.
_HIGHEST_ORDER = 140


class Piece(NamedTuple):
    span: Span
    form: Form


#: For each span in order, each step's value: a form, an infinite constant, or None if it has none.
Table = list[tuple[Span, list[Any]]]


def on_spans(expression: Expression, span: Span = EVERYWHERE) -> Table:
    """Every step on open spans, and on the single distances between them."""
    values: list[Any] = []
    try:
        for step in expression.steps:
            values.append(_value(step, [values[place] for place in step.operands], span))
    except Crossing as crossing:
        at = crossing.args[0]
        require(1 / FAR < at < FAR)
        spans = Span(span.low, at), Span(at, at), Span(at, span.high)
        return [row for part in spans for row in on_spans(expression, part)]
    return [(span, values)]


def pieces_of(table: Table, place: int = -1) -> list[Piece]:
    """One step's forms, with only the break points at which it changes."""
    pieces: list[Piece] = []
    for span, values in table:
        require(isinstance(form := values[place], Form))
        if span.low != span.high and pieces and pieces[-1].form == form == pieces[-2].form:
            span = Span(pieces[-2].span.low, span.high)
            del pieces[-2:]
        pieces.append(Piece(span, form))
    return pieces


def _value(step: Step, operands: list[Any], span: Span) -> Any:
    spend(2)
    name = step.name
    if name == "r":
        return _R
    try:
        if name == "constant":
            c = step.constant
            return c if math.isinf(c) else number(numbers.read(c))
        if name == "where":
            require(isinstance(operands[0], Form))
            return operands[1 if _holds("not_equal", operands[0], ZERO, span) else 2]
        require(all(operand is not None for operand in operands))
        if name in _COMPARISONS:
            return ONE if _holds(name, operands[0], operands[1], span) else ZERO
        if name in ("maximum", "fmax", "minimum", "fmin"):
            return _extreme(1 if "max" in name else -1, operands[0], operands[1], span)
        require(name in _OPERATIONS and all(isinstance(x, Form) for x in operands))
        return _OPERATIONS[name](span, *operands)
    except Crossing:
        raise
    except NoProof:  # The step may lie in a branch that is not taken here.
        return None


def _order(a: Any, b: Any, span: Span) -> set[int]:
    """The signs of a - b, of which either may be infinite."""
    if isinstance(a, Form) and isinstance(b, Form):
        return signs(a - b, span)
    a, b = (0 if isinstance(x, Form) else x for x in (a, b))
    return {(a > b) - (a < b)}


def _holds(comparison: str, a: Any, b: Any, span: Span) -> bool:
    outcomes = {sign in _COMPARISONS[comparison] for sign in _order(a, b, span)}
    require(len(outcomes) == 1)
    return outcomes.pop()


def _extreme(way: int, a: Any, b: Any, span: Span) -> Any:
    found = _order(a, b, span)
    if way not in found or -way not in found:
        return a if way in found else b
    a, b = (b, a) if a.constant is not None else (a, b)
    return b + of(Atom("ramp", (a - b).times(way))).times(way)


def _absolute(span: Span, x: Form) -> Form:
    found = signs(x, span)
    if found >= {-1, 1}:
        return of(Atom("ramp", x)) + of(Atom("ramp", -x))
    return -x if -1 in found else x


def _power(span: Span, x: Form, p: Fraction | int) -> Form:
    p = Fraction(p)
    c, product = x.factored
    if numbers.is_natural(p):
        return term(numbers.power(c, p), product**p)
    require(c or p > 0)
    factors = []
    for atom, exponent in product.items():
        found = signs(of(atom), span) if numbers.is_natural(exponent) else {1}
        require(p > 0 or (0 not in found and 0 not in signs(term(1, alone(atom, exponent)), span)))
        if found == {0}:
            return ZERO
        if -1 in found:
            require(1 not in found and atom.name == "sum")
            atom, c = Atom("sum", -atom.argument), -c if exponent % 2 else c
        factors.append((atom, exponent * p))
    return term(numbers.power(c, p), Product(factors)) if c else ZERO


def _raised(span: Span, x: Form, p: Form) -> Form:
    if (fixed := p.constant) is not None:
        return _power(span, x, fixed)
    return _exp(span, p * _log(span, x))


def _divide(span: Span, a: Form, b: Form) -> Form:
    return a * _power(span, b, -1)


def _exp(span: Span, x: Form) -> Form:
    result = ONE
    for product, c in x.items():
        atom = next(iter(product), R)
        if product == UNIT:
            result *= number(numbers.exp(c))
        elif atom.name == "log" and product == alone(atom):
            result *= _power(span, atom.argument, c)
        else:
            result *= term(1, alone(Atom("exp", term(1, product)), c))
    return result


def _log(span: Span, x: Form) -> Form:
    require(signs(x, span) == {1})
    return of(Atom("log", x)) if (c := x.constant) is None else number(numbers.log(c))


def _special(name: str, z: Form, order: Fraction = Fraction(0)) -> Form:
    require(order <= _HIGHEST_ORDER)
    if (c := z.constant) is None:
        return of(Atom(name, z, order))
    require(abs(c) < 1e300)
    if name == "wave" and c and (c / numbers.PI) % 1 == {COSINE: _HALF, SINC: 0}.get(order):
        return ZERO
    value = special_value(name, order, float(c))
    require(1e-300 < abs(value) < math.inf)  # A value that underflows is not zero.
    return number(Fraction(value))


def _kv(span: Span, nu: Form, z: Form) -> Form:
    order = abs(nu.constant or Fraction(0))
    require(order and signs(z, span) == {1})
    return _power(span, z, -order) * _special("matern", z, order)


def _jv(span: Span, nu: Form, z: Form) -> Form:
    if (order := nu.constant) is None or order < COSINE:
        raise NoProof
    wave = _special("wave", z, order).times(1 / Fraction(math.gamma(order + 1)))
    return _power(span, z.times(_HALF), order) * wave


def _betainc(span: Span, a: Form, b: Form, z: Form) -> Form:
    if a.constant == _HALF != b.constant:
        return ONE - _betainc(span, b, a, ONE - z)
    order = a.constant or Fraction(0)
    require(order > 0 and b.constant == _HALF)
    require(-1 not in signs(z, span) | signs(ONE - z, span))
    return ZERO if signs(z, span) == {0} else _special("overlap", z, order)


def _arccos(span: Span, s: Form) -> Form:
    """By way of the overlap of two discs, which is what a kernel has it for."""
    require(-1 not in signs(s, span))
    z = ONE - s * s
    overlap = _betainc(span, number(3 * _HALF), number(_HALF), z)
    return overlap.times(numbers.PI / 2) + s * _power(span, z, _HALF)


def _expit(span: Span, x: Form) -> Form:
    return _power(span, ONE + _exp(span, -x), -1)


def _truth(span: Span, *operands: Form) -> int:
    return sum(_holds("not_equal", x, ZERO, span) for x in operands)


def _heaviside(span: Span, x: Form, at_zero: Form) -> Form:
    return at_zero if _holds("equal", x, ZERO, span) else number(_holds("greater", x, ZERO, span))


_LOG_2, _LOG_10 = numbers.log(Fraction(2)), numbers.log(Fraction(10))
_ROOT_HALF = numbers.power(_HALF, _HALF)
#: Each takes the span, and then the operands. A form is a real number, so it is finite.
_OPERATIONS: dict[str, Callable[..., Form]] = {
    "add": lambda span, a, b: a + b,
    "subtract": lambda span, a, b: a - b,
    "multiply": lambda span, a, b: a * b,
    "divide": _divide,
    "negative": lambda span, x: -x,
    "positive": lambda span, x: x,
    "absolute": _absolute,
    "sign": lambda span, x: _heaviside(span, x, ZERO) - _heaviside(span, -x, ZERO),
    "power": _raised,
    "square": lambda span, x: _power(span, x, 2),
    "sqrt": lambda span, x: _power(span, x, _HALF),
    "cbrt": lambda span, x: _power(span, x, Fraction(1, 3)),
    "reciprocal": lambda span, x: _power(span, x, -1),
    "hypot": lambda span, a, b: _power(span, a * a + b * b, _HALF),
    "exp": _exp,
    "exp2": lambda span, x: _exp(span, x.times(_LOG_2)),
    "expm1": lambda span, x: _exp(span, x) - ONE,
    "log": _log,
    "log1p": lambda span, x: _log(span, ONE + x),
    "log2": lambda span, x: _log(span, x).times(1 / _LOG_2),
    "log10": lambda span, x: _log(span, x).times(1 / _LOG_10),
    "cosh": lambda span, x: (_exp(span, x) + _exp(span, -x)).times(_HALF),
    "sinh": lambda span, x: (_exp(span, x) - _exp(span, -x)).times(_HALF),
    "tanh": lambda span, x: ONE - _expit(span, x.times(-2)).times(2),
    "expit": _expit,
    "erfc": lambda span, z: _special("erfc", z),
    "erfcx": lambda span, z: _special("erfcx", z),
    "erf": lambda span, z: ONE - _special("erfc", z),
    "ndtr": lambda span, z: (
        _special("erfc", z.times(-_ROOT_HALF)).times(_HALF)
        if z.factored[0] < 0
        else ONE - _special("erfc", z.times(_ROOT_HALF)).times(_HALF)
    ),
    "kv": _kv,
    "kve": lambda span, nu, z: _kv(span, nu, z) * _exp(span, z),
    "k1": lambda span, z: _kv(span, ONE, z),
    "cos": lambda span, z: _special("wave", z, COSINE),
    "sin": lambda span, z: z * _special("wave", z, SINC),
    "jv": _jv,
    "j0": lambda span, z: _jv(span, ZERO, z),
    "j1": lambda span, z: _jv(span, ONE, z),
    "betainc": _betainc,
    "betaincc": lambda span, a, b, z: ONE - _betainc(span, a, b, z),
    "arccos": _arccos,
    "arcsin": lambda span, s: number(numbers.PI / 2) - _arccos(span, s),
    "heaviside": _heaviside,
    "logical_and": lambda span, a, b: number(_truth(span, a, b) == 2),
    "logical_or": lambda span, a, b: number(_truth(span, a, b) > 0),
    "logical_xor": lambda span, a, b: number(_truth(span, a, b) == 1),
    "logical_not": lambda span, x: number(not _truth(span, x)),
    "isnan": lambda span, x: ZERO,
    "isinf": lambda span, x: ZERO,
    "isfinite": lambda span, x: ONE,
}
