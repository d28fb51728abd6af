"""The models as steps that skl2onnx can convert, with its conventions for outputs."""

from typing import Any

from onnx import GraphProto, TensorProto, helper
from sklearn.base import is_classifier, is_outlier_detector

from ._graph import FLOAT, INT, Graph
from ._models import OLDEST_OPSET, WRITERS, write

_FLOATS = {"FloatTensorType", "DoubleTensorType"}


def register_converters() -> None:
    """Let ``skl2onnx.to_onnx`` convert this package's estimators, alone or in a pipeline.

    A model computes in float64, and gives floats of its input's type. As skl2onnx does for
    scikit-learn's, it gives probabilities as dictionaries unless ``options={"zipmap": False}``, and
    a regressor's one target as a column. For a pipeline from `advise`, see `pipeline_to_onnx`.

    Examples
    --------
    >>> import numpy as np, skl2onnx
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from kernelrules import SVC
    >>> from kernelrules.export import register_converters
    >>> register_converters()
    >>> X = np.array([[0.0], [1.0]])
    >>> graph = skl2onnx.to_onnx(make_pipeline(StandardScaler(), SVC()).fit(X, [0, 1]), X)
    >>> [output.name for output in graph.graph.output]
    ['label', 'probabilities']
    """
    try:
        from skl2onnx import update_registered_converter
    except ImportError as error:
        raise ImportError(
            "register_converters needs skl2onnx, which comes with the 'onnx' extra: "
            "`pip install skl2onnx`."
        ) from error
    for cls in WRITERS:
        update_registered_converter(
            cls,
            _alias(cls),
            lambda operator: None,  # The parser has given the outputs their shapes.
            _convert,
            parser=_parse,
            options={"zipmap": [True, False], "nocl": [False]},
        )


def _alias(cls: type) -> str:
    return f"Kernelrules{cls.__name__}"


def _written(scope: Any) -> dict[tuple[Any, ...], GraphProto]:
    """The graphs that the parser has left for the converter, by their `_place`."""
    return vars(scope).setdefault("kernelrules_graphs", {})


def _place(operator: Any) -> tuple[Any, ...]:
    """A search hands its best model a new operator, on the same inputs."""
    return id(operator.raw_operator), *(given.full_name for given in operator.inputs)


def _refuse_truncation(scope: Any) -> None:
    """skl2onnx joins the columns of a step in the type of the first."""
    for step in scope.operators.values():
        kinds = [type(given.type).__name__ for given in step.inputs]
        joins = not (step.type.endswith("Encoder") or type(step.raw_operator) in WRITERS)
        if joins and kinds[1:] and kinds[0].startswith("Int") and _FLOATS.intersection(kinds):
            raise ValueError(
                f"skl2onnx would cut floats to whole numbers, since it joins them to the integer "
                f"column {step.inputs[0].raw_name!r}. Give it a sample whose numbers are float64."
            )


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Write the model's graph, which tells what its outputs are."""
    from skl2onnx._parse import _apply_zipmap
    from skl2onnx.common import data_types as types

    opset = scope.target_opset
    opset = opset.get("", OLDEST_OPSET) if isinstance(opset, dict) else opset
    if opset < OLDEST_OPSET:
        raise ValueError(f"{type(model).__name__} needs a target_opset of {OLDEST_OPSET} or more.")
    _refuse_truncation(scope)
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    prefix = f"{operator.onnx_name}_"
    graph = Graph(prefix, opset)
    outputs = write(model, graph.X, prefix)
    zipmap = outputs[-1].method == "predict_proba"
    zipmap = zipmap and scope.get_options(model, {"zipmap": True})["zipmap"]
    # ONNX's dictionaries hold only float32.
    double = not zipmap and any(isinstance(x.type, types.DoubleTensorType) for x in inputs)
    tensors = {
        TensorProto.STRING: types.StringTensorType,
        TensorProto.FLOAT: types.FloatTensorType,
        FLOAT: types.DoubleTensorType,
        INT: types.Int64TensorType,
    }
    names = ["label", "scores"] if is_outlier_detector(model) else ["variable"]
    names = ["label", "probabilities"] if is_classifier(model) else names
    results = []
    for name, (_, values, shape, labels) in zip(names, outputs, strict=True):
        if labels is None:
            values = values.astype(FLOAT if double else TensorProto.FLOAT)
        elif labels.dtype != object:
            are_whole = (labels % 1 == 0).all()
            if are_whole and max(map(abs, labels.tolist())) >= 2**63:
                raise ValueError(f"The labels {labels} do not fit in skl2onnx's type, int64.")
            values = values.astype(INT if are_whole else FLOAT)
        if not (shape or is_classifier(model)):
            values, shape = values[:, None], (1,)
        results.append(values)
        kind = tensors[values.kind]([None, *shape])
        operator.outputs.append(scope.declare_local_variable(name, kind))
    _written(scope)[_place(operator)] = graph.finish(results)
    if not zipmap:
        return operator.outputs
    return _apply_zipmap(zipmap, scope, model, operator.outputs[1].type, operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if (graph := _written(scope).pop(_place(operator), None)) is None:
        raise ValueError(
            f"{type(operator.raw_operator).__name__} can be exported alone, in a pipeline or in a "
            "GridSearchCV, but not from within this estimator, which may read other outputs."
        )
    widths: list[Any] = [
        given.type.shape[-1] if len(given.type.shape) == 2 else None for given in operator.inputs
    ]
    if None not in widths and sum(widths) != operator.raw_operator.n_features_in_:
        raise ValueError(
            f"{type(operator.raw_operator).__name__} was fitted on "
            f"{operator.raw_operator.n_features_in_} features, and is given {sum(widths)}."
        )
    doubles = [scope.get_unique_variable_name("float64") for _ in operator.inputs]
    for given, double in zip(operator.inputs, doubles, strict=True):
        container.add_node("Cast", given.full_name, double, to=FLOAT)
    container.add_node("Concat", doubles, graph.input[0].name, axis=1)
    for tensor in graph.initializer:
        container.add_node("Constant", [], tensor.name, value=tensor)
    ends = zip(graph.output, operator.outputs, strict=True)
    names = {end.name: output.full_name for end, output in ends}
    for node in graph.node:
        container.add_node(
            node.op_type,
            list(node.input),
            [names.get(name, name) for name in node.output],
            op_version=container.target_opset_onnx,  # which the subgraphs are written in
            **{option.name: helper.get_attribute_value(option) for option in node.attribute},
        )
