"""Each function that a formula may hold, in onnxruntime against NumPy or SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from kernelrules._formulas import intervals
from kernelrules._formulas.expression import operation
from kernelrules.export._functions import FUNCTIONS
from kernelrules.export._graph import FLOAT, Graph

SIZES = np.r_[np.geomspace(1e-30, 1e6, 500), np.linspace(0, 30, 601), np.linspace(690, 750, 41)]
POINTS = np.r_[SIZES, -SIZES, np.nan]
NAMES = sorted({*FUNCTIONS, *intervals._RULES} - {"where"})


@pytest.fixture
def run(load):
    def evaluate(function, x):
        graph = Graph("step", 17)
        proto = graph.finish([function(graph.X).astype(FLOAT)])
        for end in (*proto.input, *proto.output):
            end.CopyFrom(helper.make_tensor_value_info(end.name, FLOAT, [None] * x.ndim))
        model = helper.make_model(proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return load(model).run(None, {graph.X.name: x})[0]

    return evaluate


@pytest.mark.parametrize("name", NAMES)
def test_a_function_keeps_its_digits_in_its_tails(run, name):
    function = operation(name)
    has_order = name in ("kv", "kve", "jv")
    calls = (
        [function] if function.nin == 1 else [lambda x: function(x, 2.5), lambda x: function(2, x)]
    )
    if has_order:
        calls = [lambda x, order=order: function(order, x) for order in (0, 0.3, 1.5, 6)]
    for call in calls:
        with np.errstate(all="ignore"):
            expected = call(POINTS).astype(float)
        # Near a zero of a wave only the absolute error is small.
        atol = 1e-13 if name[0] == "j" else 1e-300
        assert_allclose(run(call, POINTS), expected, rtol=2e-12, atol=atol)


def test_the_optimiser_rounds_no_constant_to_float32(run, rng):
    x, matrix = rng.normal(size=(5, 4)), rng.normal(size=(4, 3))
    assert_array_equal(run(lambda x: -(x * (1 + 1e-9)), x), -(x * (1 + 1e-9)))
    assert_array_equal(run(lambda x: -(x + 1e-60), 0 * x), -1e-60)
    assert_allclose(run(lambda x: -x / 3 @ matrix, x), -x / 3 @ matrix, rtol=1e-13)
