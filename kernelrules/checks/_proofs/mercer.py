"""Mercer's condition for a whole profile: its steps, its break points and its origin."""

from fractions import Fraction
from functools import cache, partial
from itertools import pairwise

from ..._formulas.expression import Expression
from . import closure, compact, numbers
from .attempts import NoProof, first, require
from .bounds import bounds
from .forms import Form
from .pieces import Piece, Table, pieces_of
from .series import limit
from .signs import signs

#: How far K(0) may lie below the limit: the error of 2^(1 - ν)/Γ(ν) by way of ``gammaln``.
_ORIGIN_ERROR = Fraction(1, 2**46)
#: The share of K(0) by which a guard of the origin may move K: a few times SciPy's error in kv.
_GUARD_ERROR = Fraction(1, 10**12)


def prove(expression: Expression, table: Table, origin: float, dim: int | None) -> list[str]:
    """The theorems that make it Mercer."""
    start = limit(pieces_of(table)[0].form)
    require(origin >= start * (1 - _ORIGIN_ERROR))

    @cache
    def of_step(place: int) -> list[str] | None:
        whole, parts = partial(_of_pieces, table, place, dim), partial(of_operands, place)
        return first(whole, parts, lambda: None)

    def of_operands(place: int) -> list[str]:
        """A formula's own sums and products show parts that its normal form may merge."""
        name, operands, _ = expression.steps[place]
        fixed = [_constant(table, operand) for operand in operands]
        if name == "where":
            same = (i for i in operands[1:] if all(row[i] == row[place] for _, row in table))
            operands = tuple(same)[:1]
        elif name in ("divide", "power"):
            require(fixed[1] and fixed[1] > 0 and (name == "divide" or fixed[1].denominator == 1))
            operands = operands[:1]
        else:
            require(name in ("add", "multiply", "square"))
        notes = []
        for operand in operands:
            if (found := of_step(operand)) is None:
                raise NoProof
            notes += found
        require(operands)
        return [*notes, closure.CLOSED]

    if (notes := of_step(len(expression.steps) - 1)) is None:
        raise NoProof
    nugget = ["The excess of K(0) over the limit at 0 is a nugget, which is Mercer."]
    notes = notes or ["A constant that is not negative is Mercer."]
    return notes + nugget * (origin > start * (1 + _ORIGIN_ERROR))


def _constant(table: Table, place: int) -> Fraction | None:
    value = table[0][1][place]
    fixed = isinstance(value, Form) and all(row[place] == value for _, row in table)
    return value.constant if fixed else None


def _of_pieces(table: Table, place: int, dim: int | None) -> list[str]:
    """For the continuous function that equals this step for all r > 0."""
    pieces = pieces_of(table, place)
    for before, (span, form), after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        require(any(signs(form - side.form, span) == {0} for side in (before, after)))
    pieces = pieces[::2]
    return first(
        partial(_telescoped, pieces, dim),
        partial(_unguarded, pieces, dim),
        partial(compact.spline, pieces, dim),
    )


def _telescoped(pieces: list[Piece], dim: int | None) -> list[str]:
    """The last form, plus each form's excess over the next, cut off where that one starts."""
    parts = [(pieces[-1].form, None)] + [(a.form - b.form, b.span.low) for a, b in pairwise(pieces)]
    proofs = [closure.mercer(form, dim, edge) for form, edge in parts if form]
    return closure.joined(proofs)


def _unguarded(pieces: list[Piece], dim: int | None) -> list[str]:
    """A formula that is 0·∞ at the origin, behind a clamp such as maximum(r, 1e-12)."""
    require(len(pieces) == 2)
    level, ((guard, _), form) = pieces[0].form.constant, pieces[1]
    needs_one = any(a.name in ("matern", "wave") and a.order > 0 for p in form for a in p)
    if not (level and needs_one):
        raise NoProof
    notes = closure.mercer(form, dim)
    low, high = bounds(form, Fraction(0), guard)
    require(level * (1 - _GUARD_ERROR) <= low and high <= level * (1 + _GUARD_ERROR))
    return [
        f"The constant below r = {numbers.show(guard)} is taken as a guard against dividing by "
        "zero, and left out. That moves the guarded part by under 1e-12 of its height.",
        *notes,
    ]
