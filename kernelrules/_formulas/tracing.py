"""Read a profile's formula, by calling it on a stand-in for the array of distances.

The stand-in records what is done to each value alone. It refuses whatever looks at the block as a
whole, such as its size, its largest value or its truth, since no formula in r would then hold.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .expression import Builder, Expression, operation

#: Far more than any kernel's formula has, and few enough to tabulate in a second.
_MOST_STEPS = 1000
#: A formula is computed in float64, which would not round as any other type does.
_BOOL, _INT, _FLOAT = _TYPES = np.dtype(bool), np.dtype(int), np.dtype(float)
_BLANKS = {dtype: np.empty(0, dtype) for dtype in _TYPES}
#: What these mean when every operand is true or false.
_ON_TRUTHS = {
    **dict.fromkeys(["multiply", "minimum", "bitwise_and"], "logical_and"),
    **dict.fromkeys(["add", "maximum", "bitwise_or"], "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_SYNONYMS = {"float_power": "power", "fabs": "absolute", "true_divide": "divide"}
#: ``array ** p`` is one of these in NumPy, which round a little differently from ``power``.
_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}


class Untraceable(Exception):
    """The function is not a formula in each distance alone. The message says why."""


class _Tape(Builder):
    #: Is kept, since the function may catch the exception and go another way.
    refusal: str | None = None

    def refuse(self, what: str) -> NoReturn:
        self.refusal = self.refusal or f"it {what}"
        raise Untraceable(self.refusal)

    def place_of(self, value: Any) -> int:
        if len(self.places) > _MOST_STEPS:
            self.refuse(f"has over {_MOST_STEPS:,} steps")
        if isinstance(value, Tracer) and value._tape is self:
            return value._place
        number = value[()] if isinstance(value, np.ndarray) else value
        if not isinstance(number, Real | np.bool_):
            self.refuse(f"uses a {type(value).__name__} that is not made from r or a real number")
        # One NaN for all, or else a formula that holds one would never equal itself.
        return self.number(float(number) if number == number else np.nan)


class Tracer(NDArrayOperatorsMixin):
    """An array of a formula's values: at all distances, or at those where a mask is true."""

    __slots__ = ("_mask", "_place", "_tape", "dtype")

    def __init__(self, tape: _Tape, place: int, dtype: np.dtype[Any], mask: int | None) -> None:
        if dtype not in _TYPES:
            tape.refuse(f"computes in {dtype}")
        self._tape, self._place, self.dtype, self._mask = tape, place, dtype, mask

    def _apply(self, name: str, *operands: Any) -> "Tracer":
        tape = self._tape
        if any(x._mask != self._mask for x in operands if isinstance(x, Tracer)):
            tape.refuse("combines values from under different masks")
        places = [tape.place_of(x) for x in operands]
        blanks = [_BLANKS[x.dtype] if isinstance(x, Tracer) else x for x in operands]
        dtype = operation(name)(*blanks).dtype
        if dtype == _INT and name == "reciprocal":
            tape.refuse("divides whole numbers")
        name = _ON_TRUTHS.get(name, name) if dtype == _BOOL else name
        return Tracer(tape, tape.add(name, *places), dtype, self._mask)

    def _become(self, other: "Tracer") -> "Tracer":
        if not np.can_cast(other.dtype, self.dtype):
            self._tape.refuse(f"stores {other.dtype} values in an array of {self.dtype}")
        self._place = other._place
        return self

    def _filled(self, value: Any, dtype: Any = None) -> "Tracer":
        filled = Tracer(self._tape, self._tape.place_of(value), _FLOAT, self._mask)
        return filled.astype(self.dtype if dtype is None else dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = _SYNONYMS.get(ufunc.__name__, ufunc.__name__)
        (out,), where = options.pop("out", (None,)), options.pop("where", None)
        if method != "__call__" or ufunc.signature:
            self._tape.refuse(f"applies {name} across the whole block")
        if (dtype := options.pop("dtype", None)) is not None:
            inputs = tuple(x.astype(float) if isinstance(x, Tracer) else x for x in inputs)
        plain = (dtype is None or np.dtype(dtype) == float) and not options
        if not plain or operation(ufunc.__name__) is not ufunc or ufunc.nout != 1:
            self._tape.refuse(f"calls {name} in a way that is not traced")
        if name == "power" and isinstance(p := inputs[1], Real) and p in _POWERS:
            base = inputs[0].astype(ufunc(np.empty(0, inputs[0].dtype), p).dtype)
            name, inputs = _POWERS[p], (base,)  # type: ignore[index]
        result = self._apply(name, *inputs)
        if where is not None:
            result = self._apply("where", where, result, out)
        if out is None:
            return result
        self._tape.place_of(out)
        return out._become(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            self._tape.refuse(f"calls {function.__name__}, which is not traced")
        return _FUNCTIONS[function](self, *args, **options)

    def __getitem__(self, mask: Any) -> "Tracer":
        is_mask = isinstance(mask, Tracer) and mask.dtype == _BOOL
        if not (is_mask and mask._mask is self._mask is None):
            self._tape.refuse("indexes r by something other than one mask made from r")
        return Tracer(self._tape, self._place, self.dtype, mask._place)

    def __setitem__(self, mask: Any, value: Any) -> None:
        inside = self[mask]
        self._become(inside._apply("where", mask[mask], value, inside))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        self._tape.refuse("turns r into a plain array")

    def __bool__(self) -> NoReturn:
        self._tape.refuse("branches on the whole block")

    def __len__(self) -> NoReturn:
        self._tape.refuse("depends on the block's length")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._tape.refuse(f"uses the block's {name}")

    def astype(self, dtype: Any, copy: bool = True) -> "Tracer":
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        if np.dtype(dtype) == bool:
            return self._apply("not_equal", self, 0)
        if not np.can_cast(self.dtype, dtype):
            self._tape.refuse(f"computes in {np.dtype(dtype)}")
        return Tracer(self._tape, self._place, np.dtype(dtype), self._mask)

    def copy(self) -> "Tracer":
        return Tracer(self._tape, self._place, self.dtype, self._mask)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return np.minimum(raised, np.inf if max is None else max, out=out)


def _select(r: Tracer, condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = r._apply("where", condition, choice, default)
    return default


def _piecewise(r: Tracer, x: Tracer, conditions: Any, pieces: Sequence[Any]) -> Any:
    conditions = [conditions] if isinstance(conditions, Tracer) else list(conditions)
    values = [piece(x.copy()) if callable(piece) else piece for piece in pieces]
    n = len(conditions)
    return _select(r, conditions[::-1], values[:n][::-1], *values[n:]).astype(x.dtype)


def _interp(r: Tracer, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    slopes = np.diff(fp) / np.diff(xp)
    lines = [slope * (x - x0) + f0 for slope, x0, f0 in zip(slopes, xp, fp, strict=False)]
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right]
    return _select(r, [x > xp[-1], *(x < x0 for x0 in xp)], [*ends[::-1], *lines], fp[-1])


def _sinc(r: Tracer, x: Any) -> Any:
    return np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


def _nan_to_num(
    r: Tracer, x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    top = np.finfo(float).max
    ends = [top if posinf is None else posinf, -top if neginf is None else neginf]
    return _select(r, [np.isnan(x), x == np.inf, x == -np.inf], [nan, *ends], x)


#: Each gets the tracer that NumPy found among the arguments, and then the arguments.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: lambda r, condition, a, b: r._apply("where", condition, a, b),
    np.select: _select,
    np.piecewise: _piecewise,
    np.clip: lambda r, x, a_min=None, a_max=None, **named: x.clip(
        **{"min": a_min, "max": a_max, **named}
    ),
    np.polyval: lambda r, p, x: reduce(lambda y, c: y * x + c, p, x._filled(0)),
    np.isclose: lambda r, a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * abs(b),
    np.interp: _interp,
    np.sinc: _sinc,
    np.nan_to_num: _nan_to_num,
    np.round: lambda r, x: np.rint(x),
    np.copy: lambda r, x: x.copy(),
    np.atleast_1d: lambda r, x: x,
    np.zeros_like: lambda r, x, dtype=None: x._filled(0, dtype),
    np.ones_like: lambda r, x, dtype=None: x._filled(1, dtype),
    np.empty_like: lambda r, x, dtype=None: x._filled(np.nan, dtype),
    np.full_like: lambda r, x, fill_value, dtype=None: x._filled(fill_value, dtype),
}


class _NumPy:
    """NumPy, with conversions that let a tracer through. Its own offer no hook for that."""

    def __getattr__(self, name: str) -> Any:
        def convert(x: Any, dtype: Any = None, **options: Any) -> Any:
            if not isinstance(x, Tracer):
                return getattr(np, name)(x, dtype, **options)
            return x.astype(dtype or x.dtype, **{"copy": name == "array", **options})

        return convert if name in ("array", "asarray", "asanyarray") else getattr(np, name)


def _with_conversions(function: Any) -> Any:
    """A function or method that sees `_NumPy` wherever it names NumPy."""
    if isinstance(function, MethodType):
        return MethodType(_with_conversions(function.__func__), function.__self__)
    code = getattr(function, "__code__", None)
    if code is None or not {"array", "asarray", "asanyarray"} & set(code.co_names):
        return function
    space = {key: _NumPy() if value is np else value for key, value in function.__globals__.items()}
    twin = FunctionType(code, space, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def trace(function: Callable[[Any], Any]) -> Expression:
    """The formula of ``function(r)``. It raises `Untraceable` if it has none."""
    tape = _Tape()
    try:
        with np.errstate(all="ignore"):
            result = _with_conversions(function)(Tracer(tape, 0, _FLOAT, None))
    except Exception as error:
        tape.refuse(f"raised {type(error).__name__} when traced: {error}")
    if tape.refusal or not isinstance(result, Tracer) or result._mask is not None:
        tape.refuse("does not return a value for each r")
    return tape.expression(tape.place_of(result))
