"""Functions of NumPy and SciPy that onnxruntime lacks in float64, made from those that it has.

Each keeps its relative accuracy in its tails, where a far query's votes are.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from onnx import TensorProto
from scipy import special

#: A table has this many pieces to each unit of v = ±log(1 + |log x|), and terms to each piece.
_PIECES, _TERMS = 32, 11
#: Its error, as a share of the function or of 1, whichever is larger. SciPy's own is a tenth of it.
_TOLERANCE = 1e-12
#: A table starts here. It ends where a scaled Bessel function is level, before SciPy gives up.
_LEAST, _LEVEL = 1e-290, 1e8
#: Three halvings leave a tangent below 0.2, where this many terms of its series are exact.
_HALVINGS, _ARCTAN_TERMS = 3, 12
_HUGE = 1e150


def _horner(x: Any, falling: Any) -> Any:
    return reduce(lambda total, term: total * x + term, falling)


def _place(x: Any) -> Any:
    log = np.log(x)
    return _PIECES * np.sign(log) * np.log(1 + abs(log))


def _tabulated(function: Callable[[Any], Any], x: Any, low: float, high: float) -> Any:
    """A function that is analytic in log x, at x clipped to a range. It is +inf where it overflows.

    Only a library's function is tabulated, never a profile, so no spike can hide between samples.
    """
    pieces = np.arange(np.floor(_place(low)) - 1, _place(high) + 1)
    nodes, between = chebyshev.chebpts1(_TERMS), chebyshev.chebpts2(_TERMS + 1)
    v = (pieces + (np.r_[nodes, between][:, None] + 1) / 2) / _PIECES
    with np.errstate(all="ignore"):
        samples = function(np.exp(np.sign(v) * np.expm1(abs(v))))
    finite = np.isfinite(samples).all(axis=0)
    fitted, checked = np.split(np.where(finite, samples, 0), [_TERMS])
    powers = np.linalg.solve(polynomial.polyvander(nodes, _TERMS - 1), fitted)
    errors = abs(polynomial.polyval(between, powers).T - checked)
    if np.isnan(samples).any() or (errors > _TOLERANCE * np.maximum(abs(checked), 1)).any():
        raise ValueError("its kernel calls a Bessel function of too high an order to tabulate.")
    powers[0, ~finite] = np.inf
    place = _place(np.where(x > low, np.minimum(x, high), low))
    piece = np.floor(place)
    index = (piece - pieces[0]).astype(TensorProto.INT64)
    values = _horner(2 * (place - piece) - 1, [index.look_up(terms) for terms in powers[::-1]])
    return np.where(np.isnan(x), x, values)


def _to_underflow(function: Callable[[float], Any], x: Any, values: Any) -> Any:
    """Zero from where SciPy's function is, since that decides which windows are empty."""
    low, high = 1.0, _LEVEL
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if function(middle) else (low, middle)
    return np.where(x > low, 0, values)


def _fixed(order: Any) -> float:
    if hasattr(order, "graph"):
        raise ValueError("its kernel calls a Bessel function whose order depends on the distance.")
    return float(order)


def _kve(order: Any, x: Any) -> Any:
    order = _fixed(order)
    log = _tabulated(lambda x: np.log(special.kve(order, x) * np.sqrt(x)), x, _LEAST, _LEVEL)
    return np.where(x == 0, np.inf, np.exp(log) / np.sqrt(x))


def _kv(order: Any, x: Any) -> Any:
    values = _kve(order, x) * np.exp(-x)
    return _to_underflow(partial(special.kv, order), x, values)


def _jv(order: Any, x: Any) -> Any:
    """A power series up to the first wave, and the slowly turning Hankel function after it."""
    order, size = _fixed(order), abs(x)
    start = abs(order) + 2

    def hankel(part: Any) -> Any:
        return _tabulated(lambda x: part(special.hankel1e(order, x)) * x**0.5, size, start, _LEVEL)

    near = _tabulated(lambda x: special.hyp0f1(order + 1, -x * x / 4), size, 1 / _LEVEL, start)
    near = near * (size / 2) ** order * special.rgamma(order + 1)
    far = (hankel(np.real) * np.cos(size) - hankel(np.imag) * np.sin(size)) / np.sqrt(size)
    mirror = np.nan if order % 1 else (-1) ** order
    return np.where(size < start, near, far) * np.where(x < 0, mirror, 1)


def _log_erfcx(size: Any) -> Any:
    return _tabulated(lambda x: np.log(special.erfcx(x)), size, _LEAST, _HUGE)


def _erfc(x: Any) -> Any:
    tail = _to_underflow(special.erfc, abs(x), np.exp(_log_erfcx(abs(x)) - x * x))
    return np.where(x < 0, 2 - tail, tail)


def _erf(x: Any) -> Any:
    near = x * _tabulated(lambda x: special.erf(x) / x, abs(x), 1 / _LEVEL, 1)
    return np.where(abs(x) < 1, near, np.sign(x) * (1 - _erfc(abs(x))))


def _log_ndtr(x: Any) -> Any:
    tail = _log_erfcx(abs(x) / np.sqrt(2)) - x * x / 2 - np.log(2)
    return np.where(x < 0, tail, np.log1p(-np.exp(tail)))


def _arctan(x: Any) -> Any:
    x = np.maximum(np.minimum(x, _HUGE), -_HUGE)
    for _ in range(_HALVINGS):
        x = x / (1 + np.sqrt(1 + x * x))
    return 2**_HALVINGS * x * _horner(-x * x, 1 / np.arange(2 * _ARCTAN_TERMS - 1, 0, -2))


def _exp(x: Any) -> Any:
    """Before 1.21, onnxruntime's never falls below 1e-308, which would fill an empty window."""
    root = x.graph.node("Exp", TensorProto.DOUBLE, x * 0.5)
    return root * root


def _log1p(x: Any) -> Any:
    """The rounding of 1 + x cancels in the ratio."""
    u = 1 + x
    return np.where((u == 1) | (u == np.inf), x, np.log(u) * (x / (u - 1)))


def _expm1(x: Any) -> Any:
    u = np.exp(x)
    return np.where(u == 1, x, (u - 1) * np.where(abs(x) < 1, x / np.log(u), 1))


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(np.where(a == b, 0, -abs(a - b))))


def _arcsinh(x: Any) -> Any:
    return np.sign(x) * np.log1p(abs(x) + abs(x) * (abs(x) / (1 + np.hypot(1, x))))


def _hypot(a: Any, b: Any) -> Any:
    top, other = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    return top * np.sqrt(1 + np.square(np.where(top == other, 1, other / top)))


def _fmod(a: Any, b: Any) -> Any:
    graph = (a if hasattr(a, "graph") else b).graph
    return graph.node("Mod", TensorProto.DOUBLE, 1.0 * a, 1.0 * b, fmod=1)


def _remainder(a: Any, b: Any) -> Any:
    left = _fmod(a, b)
    return np.where(np.sign(left) * np.sign(b) < 0, left + b, left)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "cbrt": lambda x: np.sign(x) * abs(x) ** (1 / 3),
    "hypot": _hypot,
    "trunc": lambda x: np.sign(x) * np.floor(abs(x)),
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": lambda a, b: np.where(b == 0, a / b, np.rint((a - _remainder(a, b)) / b)),
    "not_equal": lambda a, b: ~(a == b),
    "isfinite": lambda x: abs(x) < np.inf,
    "fmax": lambda a, b: np.where((a >= b) | np.isnan(b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | np.isnan(b), a, b),
    "heaviside": lambda x, at_zero: np.where(
        x == 0, at_zero, np.where(x < 0, 0, np.minimum(x + 1, 1))
    ),
    "exp": _exp,
    "exp2": lambda x: 2.0**x,
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: np.log(x) / np.log(2),
    "log10": lambda x: np.log(x) / np.log(10),
    "logaddexp": _logaddexp,
    "xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "log_expit": lambda x: -_logaddexp(0, -x),
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "arcsinh": _arcsinh,
    # Unlike a shifted sine, this keeps its digits at its zeros, where a window may end.
    "cos": lambda x: np.where(x == 0, 1, np.sin(x + x) / np.sin(x) / 2),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arctan": _arctan,
    "arcsin": lambda x: _arctan(x / np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * _arctan(np.sqrt((1 - x) / (1 + x))),
    "erf": _erf,
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(-x / np.sqrt(2)) / 2,
    "log_ndtr": _log_ndtr,
    "kv": _kv,
    "kve": _kve,
    "k0": lambda x: _kve(0, x) * np.exp(-x),
    "k1": lambda x: _kve(1, x) * np.exp(-x),
    "jv": _jv,
    "j0": partial(_jv, 0),
    "j1": partial(_jv, 1),
}
