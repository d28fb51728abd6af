"""The derivatives of a kernel's values by the features of the query.

Where a kernel has a corner, each pair of rows gives the mean of the slopes on its two sides, as a
central difference would. So a cusp, such as that of exp(-r) at a training row, gives zero.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from .._data.memory_guard import check_fits_in_memory
from .._data.sparsity import dense
from .._data.typing import Floats, Indices, Matrix
from .._formulas.derivatives import first_jump, with_derivative
from .._formulas.expression import Expression
from .._formulas.tracing import Untraceable
from .._parallel.threads import checkpoint, run_blocks, single_threaded_blas
from ..kernels._base import Kernel, Pairing
from ..kernels._program import Program, describe
from .operator import KernelOperator

#: A block has about this many derivatives, so that its arrays stay in the cache.
_BLOCK_VALUES = 1 << 16
_BLOCK_QUERIES = 16
#: A smaller value of a profile, or its derivative, may have lost digits to underflow.
_UNDERFLOW = 1e-200
#: The relative step at which a central difference is most accurate, to about ten digits.
_STEP = 2.0**-17

#: From queries (query, feature, 1) and rows (feature, row), the kernel's values (query, 1, row)
#: and their derivatives (query, feature, row).
Slopes = Callable[[Floats, Floats], tuple[Floats, Floats]]


def gradient(operator: KernelOperator, X: Matrix, coefficients: Floats, n_threads: int) -> Floats:
    """The derivative of ``operator.dot(X, coefficients)``, shaped (query, column, feature).

    A vector of coefficients is one column. A kernel that has no derivative is a ValueError.
    """
    kernel = operator.program.kernel
    slopes = differentiate(kernel, operator.bandwidth)
    columns = coefficients if np.ndim(coefficients) == 2 else coefficients[:, None]
    out = empty_gradient(X.shape[0], columns.shape[1], X.shape[1])

    def work(block: int) -> None:
        asked = slice(block * _BLOCK_QUERIES, (block + 1) * _BLOCK_QUERIES)
        for taken, _, derivatives in slope_blocks(slopes, X[asked], operator.rows):
            out[asked] += (derivatives @ columns[taken]).transpose(0, 2, 1)

    with single_threaded_blas():
        run_blocks(work, -(-X.shape[0] // _BLOCK_QUERIES), n_threads)
    return kernel._require_finite("its derivative", out)


def empty_gradient(*shape: int) -> Floats:
    """Zeros, if they fit in memory."""
    size = 8 * np.prod(shape, dtype=float)
    check_fits_in_memory(f"The gradients of {shape[0]:,} queries", size, "Pass fewer at a time.")
    return np.zeros(shape)


def slope_blocks(slopes: Slopes, X: Matrix, rows: Matrix) -> Iterator[tuple[slice, Floats, Floats]]:
    """For a few queries: each block of rows, with its values and derivatives."""
    queries = dense(X)[:, :, None]
    step = max(1, _BLOCK_VALUES // queries.size)
    for start in range(0, rows.shape[0], step):
        checkpoint()
        taken = slice(start, start + step)
        with np.errstate(all="ignore"):
            found = slopes(queries, np.ascontiguousarray(dense(rows[taken]).T))
        yield taken, *found


def differentiate(kernel: Kernel, bandwidth: float | Floats, whole: Kernel | None = None) -> Slopes:
    """The `Slopes` of a kernel, which may be a part of the ``whole`` that the user gave."""
    program, whole = describe(kernel), whole or kernel
    widths = bandwidth * program.width
    if program.pairing is Pairing.DISTANCE:
        slopes = _of_stretched(program, _formula(program, whole), widths)
    elif program.pairing is Pairing.DOT:
        slopes = _of_cosine if program.facts.formula == "cosine" else _of_dots(program)
    elif program.pairing is Pairing.MEASURE:
        slopes = _of_measure(program)
    elif getattr(program.inner, "_sees_features", False):
        slopes = _on_features(program.inner, widths, whole)
    elif hasattr(program.inner, "_join"):
        first, second = (differentiate(part, widths, whole) for part in program.inner._parts())
        slopes = _joined(first, second, program.inner._join)
    else:
        _refuse(program, whole, "is not a formula in the distance or the dot product")

    def scaled(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        values, derivatives = slopes(X, Y)
        return program.height * values, program.height * derivatives

    return slopes if program.height == 1 else scaled


def differentiate_logarithm(kernel: Kernel, bandwidth: Floats) -> Slopes | None:
    """`Slopes` whose derivatives are those of log K, if the kernel has a ``log_profile``."""
    program = describe(kernel)
    if program.pairing is not Pairing.DISTANCE or program.inner.log_profile is None:
        return None
    expression = _formula(program, kernel)

    def profile(r: Floats) -> tuple[Floats, Floats]:
        values, rates = with_derivative(expression, r)
        rates, faint = rates / values, ~(values > _UNDERFLOW)
        if faint.any():
            near, far = (
                program.inner._at("log_profile", at)
                for at in (r[faint] * (1 - _STEP), r[faint] * (1 + _STEP))
            )
            rates[faint] = np.where(np.isfinite(far - near), far - near, 0) / (2 * _STEP * r[faint])
        return values, rates

    return _of_distance(profile, bandwidth * program.width * program.stretch(len(bandwidth)))


def _refuse(program: Program, whole: Kernel, why: str) -> NoReturn:
    subject = "it" if program.kernel is whole else f"its part {program.inner!r}"
    raise ValueError(
        f"The kernel {whole._label()} has no gradient: {subject} {why}. Use a smooth kernel, such "
        "as 'gaussian', or a RadialKernel whose profile is continuous and in plain NumPy."
    )


def _formula(program: Program, whole: Kernel) -> Expression:
    try:
        expression = program.expression()
        jump = first_jump(expression)
    except Untraceable as reason:
        _refuse(program, whole, f"cannot be read as a formula, since {reason}")
    if jump is not None:
        _refuse(program, whole, f"jumps at r = {jump:.6g}")
    return expression


def _of_distance(profile: Callable[[Floats], tuple[Floats, Floats]], widths: Any) -> Slopes:
    """From each pair's own offsets, so that neither a far origin nor a close pair costs digits."""
    inverse = 1 / np.reshape(widths, (-1, 1))

    def slopes(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        offsets = X - Y
        offsets *= inverse
        r = np.sqrt(np.einsum("qki,qki->qi", offsets, offsets))[:, None]
        values, rates = profile(r)
        offsets *= np.where(r > 0, rates / r, 0)
        offsets *= inverse
        return values, offsets

    return slopes


def _of_stretched(program: Program, expression: Expression, widths: Any) -> Slopes:
    profile = partial(with_derivative, expression)
    return lambda X, Y: _of_distance(profile, widths * program.stretch(len(Y)))(X, Y)


def _on_features(kernel: Any, widths: Any, whole: Kernel) -> Slopes:
    """Of a kernel on some of the columns, or with a width for each."""
    differentiate(kernel.kernel, 1.0, whole)

    @cache
    def of_part(n_features: int) -> tuple[Indices, Floats, Slopes]:
        """The part's feature j is the whole's ``places[j]`` times ``factors[j]``."""
        numbers = np.arange(float(n_features))[None]
        moved, factors, own = kernel._handed_down(numbers, np.ones_like(numbers), widths)
        places = np.rint(moved / factors)[0].astype(np.intp)
        return places, factors.T, differentiate(kernel.kernel, own, whole)

    def slopes(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        places, factors, inner = of_part(len(Y))
        values, rates = inner(X[:, places] * factors, Y[places] * factors)
        derivatives = np.zeros((len(X), *Y.shape))
        derivatives[:, places] = rates * factors
        return kernel._joined(values), kernel._joined(derivatives)

    return slopes


def _of_dots(program: Program) -> Slopes:
    inner = program.inner

    def slopes(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        dots = X.transpose(0, 2, 1) @ Y
        if program.power:
            degree, gamma, coef0 = program.power
            rates = degree * gamma * (gamma * dots + coef0) ** max(degree - 1, 0)
        else:
            rates = inner.gamma * np.cosh(inner.gamma * dots + inner.coef0) ** -2
        return inner._of_dots(dots), rates * Y

    return slopes


def _of_cosine(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
    """A zero query has no direction, and gives zero."""
    inverse, by_rows = (_inverse(np.linalg.norm(A, axis=-2, keepdims=True)) for A in (X, Y))
    values = (X * inverse).transpose(0, 2, 1) @ (Y * by_rows)
    return values, (Y * by_rows - values * X * inverse) * inverse


def _of_measure(program: Program) -> Slopes:
    """At the edge of a domain without negative values, the slope is that of the inside."""
    measure, finish = program.facts.measure, program.facts.finish

    def slopes(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        offsets = X - Y
        if measure == "chi2":
            shares = np.where(X + Y > 0, offsets / (X + Y), 1)
            terms, rates = offsets * shares, shares * (2 - shares)
        else:
            squares = measure == "squares"
            terms, rates = (
                (offsets**2, 2 * offsets) if squares else (abs(offsets), np.sign(offsets))
            )
        total = terms.sum(axis=1, keepdims=True)
        if finish is None:
            values = np.exp(-program.inner.gamma * total)
            return values, -program.inner.gamma * values * rates
        own = 2 * X if squares else 1.0
        rates = rates if squares else np.where(X + Y > 0, rates, 1)
        both = sum((A**2 if squares else A).sum(axis=-2, keepdims=True) for A in (X, Y))
        if finish == "overlap":
            return (both - total) / 2, (own - rates) / 2
        inverse = _inverse(both + total)
        values = 1 - 2 * total * inverse
        return values, ((own - rates) - values * (own + rates)) * inverse

    return slopes


def _inverse(sizes: Floats) -> Floats:
    return np.where(sizes > 0, 1 / sizes, 0)


def _joined(first: Slopes, second: Slopes, join: np.ufunc) -> Slopes:
    def slopes(X: Floats, Y: Floats) -> tuple[Floats, Floats]:
        (a, da), (b, db) = first(X, Y), second(X, Y)
        return join(a, b), da + db if join is np.add else da * b + a * db

    return slopes
