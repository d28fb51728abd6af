"""A whole model: its graph for one block of queries, and the scan that feeds it the blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, helper
from sklearn.utils.validation import check_is_fitted

from .._data.validation import LARGEST_VALUE
from ..density import KernelDensity
from ..landmarks import KernelLogisticRegression, LandmarkFeatures, LandmarkSVC
from ..ridge import KernelRidge, KernelRidgeCV, LandmarkRidge
from ..rules import KernelRuleClassifier, KernelRuleRegressor
from ..svm import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR, OneClassSVM
from . import _expansions, _rules
from ._graph import FLOAT, INT, ML, Graph, Value
from ._outputs import Output

#: The oldest operator set whose forms are written here, and the one of `to_onnx`.
OLDEST_OPSET, OPSET = 13, 17
_ML_OPSET = 2
#: A block holds about this many pairs of a query and a row, so its tensors stay in the cache.
_BLOCK_VALUES = 1 << 16
#: A graph stands for these methods, some of which call each other.
_METHODS = {"predict", "predict_proba", "decision_function", "score_samples", "transform"}

WRITERS: dict[type, Callable[[Any, Value], list[Output]]] = {
    **dict.fromkeys([SVC, NuSVC, SVCCV], _expansions.svm_classifier),
    **dict.fromkeys([SVR, NuSVR, SVRCV], _expansions.svm_regressor),
    OneClassSVM: _expansions.one_class_svm,
    **dict.fromkeys([LandmarkSVC, KernelLogisticRegression], _expansions.landmark_classifier),
    LandmarkFeatures: _expansions.landmark_features,
    LandmarkRidge: _expansions.landmark_ridge,
    **dict.fromkeys([KernelRidge, KernelRidgeCV], _expansions.kernel_ridge),
    KernelRuleClassifier: _rules.rule_classifier,
    KernelRuleRegressor: _rules.rule_regressor,
    KernelDensity: _rules.density,
}


@contextmanager
def refusing(model: Any) -> Iterator[None]:
    """Errors within it give only the reason."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ValueError as reason:
        raise ValueError(f"This {type(model).__name__} cannot be exported: {reason}") from None


def _check(model: Any, base: type) -> None:
    for cls in type(model).__mro__:
        is_foreign = cls not in base.__mro__ and cls.__module__.split(".")[0] != "kernelrules"
        if is_foreign and (own := sorted(_METHODS.intersection(vars(cls)))):
            raise ValueError(f"{cls.__name__} has its own {own[0]}, in Python.")
    if isinstance(model.kernel_, str):
        raise ValueError(
            "its kernel is 'precomputed', or a Python function, and has no formula to export. "
            "Fit it with a kernel's name or a kernel object."
        )
    if not hasattr(model, "n_features_in_"):
        raise ValueError("it was fitted on objects, and the graph's input is a matrix of numbers.")
    if WRITERS[base].__module__ == _rules.__name__ and not getattr(model, "_training", None):
        raise ValueError("its rows are in Dask arrays. Fit it on rows in memory.")


def _labels(labels: NDArray[Any]) -> NDArray[Any]:
    """In one of ONNX's types. Strings are its objects."""
    listed = labels.tolist()
    if all(isinstance(label, str | bytes) for label in listed):
        return np.array(listed, dtype=object)
    if labels.dtype.kind == "O" and np.array(listed).tolist() == listed:
        labels = np.array(listed)
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"its labels {listed} are not all strings, or all numbers of one type.")
    wide = np.float64 if labels.dtype.kind == "f" else np.int64
    return (
        labels.astype(wide) if labels.dtype != bool and np.can_cast(labels.dtype, wide) else labels
    )


def labelled(output: Output) -> Output:
    """With the labels in place of their places."""
    if output.labels is None:
        return output
    labels = _labels(output.labels)
    return output._replace(values=output.values.look_up(labels), labels=labels)


def write(model: Any, X: Value, prefix: str) -> list[Output]:
    """Add a fitted model to the graph of X. Each output's values are for the whole batch."""
    graph, base = X.graph, next(cls for cls in type(model).__mro__ if cls in WRITERS)
    check_is_fitted(model, "kernel_")
    with refusing(model):
        _check(model, base)
        block, d = Graph(f"{prefix}block", graph.opset), model.n_features_in_
        block.reserve(d // 8)
        faults = ~(abs(block.X) <= LARGEST_VALUE)
        queries = block.X.unless(
            faults, f"X holds NaN, infinity or a value above {LARGEST_VALUE:g}"
        )
        outputs = WRITERS[base](model, queries)
        body = block.finish([output.values.astype(FLOAT).reshape(-1) for output in outputs])
        found = _scan(X, d, body, max(1, _BLOCK_VALUES // block.width))
        for place, (method, _, shape, labels) in enumerate(outputs):
            values = found[place].reshape(-1, *shape)
            values = graph.node("Slice", FLOAT, values, [0], _length(X), [0])
            outputs[place] = labelled(Output(method, values, shape, labels))
    return outputs


def _length(X: Value) -> Any:
    return X.graph.node("Shape", INT, X)[:1]


def _scan(X: Value, d: int, body: GraphProto, most: int) -> list[Value]:
    """The body on equal blocks of at ``most`` so many queries. Copies of the last fill them up."""
    graph, n = X.graph, np.maximum(_length(X), 1)
    n_blocks = (n + (most - 1)) / most
    size = (n + n_blocks - 1) / n_blocks
    places: Any = graph.node("Range", INT, 0, (n_blocks * size).take(0, 0), 1)
    places = np.minimum(places, n - 1)
    places = graph.node("Reshape", INT, places, np.concatenate([n_blocks, size], axis=0))
    padded = graph.node("Pad", FLOAT, X, [0, 0, 1, 0])  # An empty batch has no last query.
    kinds = [FLOAT] * len(body.output)
    for end in body.output:
        end.type.tensor_type.shape.dim.add()  # Scan needs the rank, which a Loop hides.
    return graph.nodes("Scan", kinds, [padded.take(places, 0)], body=body, num_scan_inputs=1)


def to_onnx(model: Any) -> ModelProto:
    """A fitted model as an ONNX graph, in standard float64 operators.

    The one input, ``X``, is float64, of shape (n_queries, n_features). The outputs have the names
    and the shapes of the model's methods. The first is ``predict``. A classifier's second is
    ``predict_proba`` where it has one, and else ``decision_function``, as is `OneClassSVM`'s. A
    density's only one is ``score_samples``. On input that the model refuses, the run fails.

    Parameters
    ----------
    model : estimator
        Any of this package's that predicts, or `KernelDensity`. Its kernel is built in, a radial
        plugin that traces, or made from such. For a pipeline, see `pipeline_to_onnx` and
        `register_converters`.

    Returns
    -------
    onnx.ModelProto

    Raises
    ------
    ValueError
        With the reason, if the model cannot be exported.

    Warns
    -----
    UserWarning
        If the model's own sums cancel so far that rounding moves them by 1e-7 of their size.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from kernelrules import SVC
    >>> from kernelrules.export import to_onnx
    >>> graph = to_onnx(SVC().fit([[0], [1]], ["no", "yes"]))
    >>> InferenceSession(graph.SerializeToString()).run(["predict"], {"X": [[0.9]]})
    [array(['yes'], dtype=object)]
    """
    if not WRITERS.keys() & ({*type(model).__mro__} - {LandmarkFeatures}):
        raise ValueError(
            f"to_onnx takes a model of kernelrules that predicts, or a KernelDensity, and not this "
            f"{type(model).__name__}. For a pipeline from advise, call pipeline_to_onnx. For "
            "another, or a transformer, call register_converters() and then skl2onnx.to_onnx."
        )
    graph = Graph("step", OPSET)
    X = Value(graph, "X", FLOAT)
    outputs = write(model, X, "")
    return as_model(graph, type(model).__name__, [X], [model.n_features_in_], outputs)


def as_model(
    graph: Graph, name: str, inputs: list[Value], shape: list[int], outputs: list[Output]
) -> ModelProto:
    """With these inputs, of this ``shape`` for one query, in place of the graph's own."""
    proto = graph.finish([output.values for output in outputs])
    proto.name = name
    # The graph still reads its own input, as a number that the optimiser cannot foresee.
    proto.node.insert(0, helper.make_node("Shape", [inputs[0].name], [f"{graph.X.name}_"]))
    proto.node.insert(1, helper.make_node("Cast", [f"{graph.X.name}_"], [graph.X.name], to=FLOAT))
    del proto.input[:]
    proto.input.extend(helper.make_tensor_value_info(x.name, x.kind, ["n", *shape]) for x in inputs)
    for node, end, output in zip(proto.node[-len(outputs) :], proto.output, outputs, strict=True):
        node.output[0], kind = output.method, output.values.kind
        end.CopyFrom(helper.make_tensor_value_info(output.method, kind, ["n", *output.shape]))
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain == ML for node in proto.node):
        opsets.append(helper.make_opsetid(ML, _ML_OPSET))
    return helper.make_model(
        proto,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="kernelrules",
    )
