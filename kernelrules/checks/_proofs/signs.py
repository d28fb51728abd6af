"""The signs that a form can take on a span of distances."""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

from . import numbers, polynomials
from .attempts import NoProof, first, spend
from .bounds import bounds
from .forms import ONE, UNIT, Atom, Form, Product, binomial, of

Signs = set[int]
_ANY = {-1, 0, 1}


class Span(NamedTuple):
    """An open interval, endless if ``high`` is None; or one distance, if the ends are equal."""

    low: Fraction
    high: Fraction | None


EVERYWHERE = Span(Fraction(0), None)


class Crossing(NoProof):
    """The sign changes within the span, at the distance ``args[0]``."""


def signs(form: Form, span: Span) -> Signs:
    """A set that holds each sign that the form takes. It may raise `Crossing` instead."""
    c, product = form.factored
    return _times({_sign(c)}, _of_product(product, span))


def _sign(value: Fraction) -> int:
    return (value > 0) - (value < 0)


def _times(a: Signs, b: Signs) -> Signs:
    return {x * y for x in a for y in b}


def _plus(parts: list[Signs]) -> Signs:
    found = set().union(*parts)
    if found >= {-1, 1}:
        return _ANY
    return found if all(0 in part for part in parts) else found - {0}


def _of_product(product: Product, span: Span) -> Signs:
    found = {1}
    for atom, exponent in product.items():
        spend(2)
        if exponent > 0:
            found = _times(found, _of_factor(atom, exponent, span))
    return found


def _of_factor(atom: Atom, exponent: Fraction, span: Span) -> Signs:
    if exponent.denominator == 1 and exponent.numerator % 2:
        return _of_atom(atom, span)
    return {abs(sign) for sign in first(lambda: _of_atom(atom, span), lambda: _ANY)}


def _of_atom(atom: Atom, span: Span) -> Signs:
    if atom.name in ("r", "exp", "matern", "erfc", "erfcx"):
        return {1}
    if atom.name in ("ramp", "overlap"):
        return {0, 1}
    if atom.name == "log":
        return signs(atom.argument - ONE, span)
    if atom.name != "sum":
        return _by_bounds(of(atom), span)
    form = atom.argument
    way = -1 if form.get(UNIT) == -1 else 1
    if (pair := binomial(form.times(way))) and pair[0] < 0 < pair[1]:
        return _times({way}, _beside_root(numbers.power(-pair[0], -1 / pair[1]), span))
    found = _ANY
    for method in _by_terms, _by_polynomials, _by_bounds:
        if len(found) > 1:
            found = found & first(partial(method, form, span), lambda: _ANY)
    return found


def _beside_root(root: Fraction, span: Span) -> Signs:
    """For a form that is positive before its root, and negative after it."""
    if span.low == span.high:
        return {_sign(root - span.low)}
    if span.low < root and (span.high is None or root < span.high):
        raise Crossing(root)
    return {1 if root > span.low else -1}


def _by_terms(form: Form, span: Span) -> Signs:
    return _plus([_times({_sign(c)}, _of_product(p, span)) for p, c in form.items()])


def _by_polynomials(form: Form, span: Span) -> Signs:
    groups = polynomials.grouped(form).items()
    return _plus([_times(polynomials.signs(p, *span), _of_product(q, span)) for q, p in groups])


def _by_bounds(form: Form, span: Span) -> Signs:
    low, high = bounds(form, *span)
    return {sign for sign, met in [(-1, low < 0), (0, low <= 0 <= high), (1, high > 0)] if met}
