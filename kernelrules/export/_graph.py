"""An ONNX graph that is written as NumPy code: each operation on a `Value` adds a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from ._functions import FUNCTIONS

FLOAT, INT, BOOL = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
#: The domain of ONNX's operators for classical machine learning.
ML = "ai.onnx.ml"
#: Protocol buffers hold less than 2 GiB. A thousandth of that is left for the nodes.
MOST_BYTES = 2**31 - 2**21
_END = np.iinfo(np.int64).max

#: NumPy's names of the operators that onnxruntime's CPU provider has in float64.
_ARITHMETIC = {
    **{name: name.title() for name in ("add", "sqrt", "log", "sin", "tanh")},
    **{name: name.title() for name in ("floor", "ceil", "sign", "reciprocal")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "rint": "Round"},
    **{"negative": "Neg", "absolute": "Abs", "maximum": "Max", "minimum": "Min"},
    "matmul": "MatMul",
}
_TESTS = {
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"},
    **{"greater": "Greater", "greater_equal": "GreaterOrEqual", "isinf": "IsInf"},
}
_LOGIC = {
    **{"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"},
    **{"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"},
}


def check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"its graph would take at least {n_bytes / 2**30:,.1f} GiB, with its rows as dense "
            "float64, and an ONNX file holds 2 GiB. A landmark model keeps fewer rows."
        )


class Graph:
    """Nodes on one input, ``X``. Every name starts with ``prefix``."""

    def __init__(self, prefix: str, opset: int) -> None:
        self.opset, self._names = opset, (f"{prefix}{number}" for number in count())
        self.X = Value(self, next(self._names), FLOAT)
        #: How many values the largest tensors hold for each query.
        self.width = 1
        #: The graph's own nodes, and those of each open loop, with all the names that each reads.
        self._scopes: list[list[tuple[NodeProto, set[str]]]] = [[]]
        self._constants: dict[Any, Value] = {}
        self._tensors: list[TensorProto] = []
        self._n_bytes = 0
        self._unknown = np.isnan(self.node("ReduceSum", FLOAT, self.X, keepdims=0))

    def reserve(self, width: int) -> None:
        self.width = max(self.width, width)

    def node(self, op: str, kind: int, *inputs: Any, **attributes: Any) -> Value:
        return self.nodes(op, [kind], inputs, **attributes)[0]

    def nodes(
        self, op: str, kinds: Sequence[int], inputs: Sequence[Any], reads: Any = (), **options: Any
    ) -> list[Value]:
        """A node with several outputs. Its subgraph ``reads`` names from around it."""
        given = [self.constant(x).name for x in inputs]
        outputs = [Value(self, next(self._names), kind) for kind in kinds]
        node = helper.make_node(op, given, [output.name for output in outputs], **options)
        self._scopes[-1].append((node, {*given, *reads}))
        return outputs

    def constant(self, values: Any) -> Value:
        """An array, which is stored once however often it is used."""
        if isinstance(values, Value):
            return values
        array = np.asarray(values, order="C")
        content = repr(array.tolist()).encode() if array.dtype == object else array.ravel().data
        key = array.dtype, array.shape, sha256(content).digest()
        if key not in self._constants:
            self._n_bytes += array.nbytes
            check_size(self._n_bytes)
            tensor = numpy_helper.from_array(array, next(self._names))
            self._tensors.append(tensor)
            value = Value(self, tensor.name, tensor.data_type)
            if array.size == 1 and value.kind == FLOAT:
                # onnxruntime's optimiser reads a lone number in float32: it drops a factor of
                # 1 + 1e-9, and rounds that of a matrix product. So it is not shown one.
                self._scopes.append(self._scopes[0])
                value = self.node("Where", FLOAT, self._unknown, value, value)
                self._scopes.pop()
            self._constants[key] = value
        return self._constants[key]

    def cast(self, x: Any, kind: int) -> Value:
        if not isinstance(x, Value):
            return self.constant(np.asarray(x, helper.tensor_dtype_to_np_dtype(kind)))
        return x if x.kind == kind else self.node("Cast", kind, x, to=kind)

    def loop(
        self, most: int, going: Any, state: Sequence[Value], step: Callable[..., Sequence[Any]]
    ) -> list[Value]:
        """``going, *state = step(turn, *state)``, while ``going`` and at ``most`` so many times."""
        kinds = [value.kind for value in state]
        inputs = [Value(self, next(self._names), kind) for kind in [INT, BOOL, *kinds]]
        self._scopes.append([])
        body, reads = self._close(inputs, step(inputs[0], *inputs[2:]))
        for scalar in body.input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
        return self.nodes("Loop", kinds, [most, going, *state], reads, body=body)

    def where_needed(self, needed: Any, compute: Callable[[], Any], otherwise: Value) -> Value:
        """``where(needed, compute(), otherwise)``, which computes nothing unless it must."""

        def step(_: Value, values: Any) -> tuple[bool, Any]:
            return False, np.where(needed, compute(), values)

        return self.loop(1, needed.any(), [otherwise], step)[0]

    def finish(self, outputs: Sequence[Value]) -> GraphProto:
        """The graph, with only the nodes and the constants that its outputs need."""
        graph, reads = self._close([self.X], outputs)
        graph.initializer.extend(tensor for tensor in self._tensors if tensor.name in reads)
        return graph

    def _close(self, inputs: Sequence[Value], results: Sequence[Any]) -> tuple[GraphProto, Any]:
        outputs = [self.node("Identity", x.kind, x) for x in map(self.constant, results)]
        reads, kept = {output.name for output in outputs}, []
        for node, names in reversed(self._scopes.pop()):
            if reads.intersection(node.output):
                kept.append(node)
                reads |= names
        given, found = (
            [helper.make_tensor_value_info(x.name, x.kind, None) for x in values]
            for values in (inputs, outputs)
        )
        return helper.make_graph(kept[::-1], next(self._names), given, found), reads


class Value(NDArrayOperatorsMixin):
    """A tensor in a graph. True and false count as 1 and 0. It never changes in place."""

    def __init__(self, graph: Graph, name: str, kind: int) -> None:
        self.graph, self.name, self.kind = graph, name, kind

    def _then(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        return self.graph.node(op, self.kind, self, *inputs, **attributes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        name, graph = ufunc.__name__, self.graph
        if name in FUNCTIONS:
            return FUNCTIONS[name](*(x.astype(FLOAT) if _is_truth(x) else x for x in inputs))
        if (op := _ARITHMETIC.get(name) or _TESTS.get(name) or _LOGIC.get(name)) is None:
            raise ValueError(f"its kernel calls {name}, which ONNX has no operator for.")
        are_whole = all(x.kind == INT for x in inputs if isinstance(x, Value))
        kind = BOOL if name in _LOGIC else INT if are_whole else FLOAT
        return graph.node(
            op, BOOL if name in _TESTS else kind, *(graph.cast(x, kind) for x in inputs)
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        graph = self.graph
        if function is np.where:
            choices = (graph.cast(x, FLOAT) for x in args[1:])
            return graph.node("Where", FLOAT, graph.cast(args[0], BOOL), *choices)
        if function is np.concatenate:
            return graph.node("Concat", self.kind, *args[0], **options)
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("A graph's value is not known until the graph runs.")

    def __getitem__(self, index: Any) -> Value:
        """By slices and None."""
        index, value = index if isinstance(index, tuple) else (index,), self
        if new := [axis for axis, part in enumerate(index) if part is None]:
            value = value._then("Unsqueeze", new)
        for axis, part in enumerate(index):
            if part not in (None, slice(None)):
                stop = _END if part.stop is None else part.stop
                value = value._then("Slice", [part.start or 0], [stop], [axis])
        return value

    def astype(self, kind: int) -> Value:
        return self.graph.cast(self, kind)

    def take(self, indices: Any, axis: int) -> Value:
        return self._then("Gather", self.graph.cast(indices, INT), axis=axis)

    def look_up(self, table: Any) -> Value:
        """``table[self]``."""
        return self.graph.constant(table).take(self, 0)

    def reshape(self, *shape: int) -> Value:
        """A 0 keeps the length that the axis has."""
        return self._then("Reshape", shape)

    def transpose(self, *axes: int) -> Value:
        return self._then("Transpose", perm=axes)

    def _reduce(self, op: str, axis: int, keepdims: bool) -> Value:
        if self.graph.opset < 18 and op != "ReduceSum":
            return self._then(op, axes=[axis], keepdims=int(keepdims))
        return self._then(op, [axis], keepdims=int(keepdims))

    def sum(self, axis: int, keepdims: bool = False) -> Value:
        return self.astype(FLOAT)._reduce("ReduceSum", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Value:
        return self._reduce("ReduceMax", axis, keepdims)

    def cumsum(self, axis: int) -> Value:
        return self._then("CumSum", axis)

    def argmax(self, axis: int) -> Value:
        return self.graph.node("ArgMax", INT, self, axis=axis, keepdims=0)

    def any(self) -> Value:
        return self.astype(FLOAT)._then("ReduceSum", keepdims=0) > 0

    def unless(self, faults: Value, message: str) -> Value:
        """These values, or an error when the graph runs.

        ONNX has no assertion. An index out of range is an error, and quotes the node's name.
        """
        name = f"{message} ({next(self.graph._names)})"
        return self * self.graph.node("Gather", FLOAT, [1.0], faults.any().astype(INT), name=name)


def _is_truth(x: Any) -> bool:
    return isinstance(x, Value) and x.kind == BOOL
