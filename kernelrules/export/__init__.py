"""Fitted models as ONNX graphs, alone or at the end of a pipeline. They need the ``onnx`` extra."""

try:
    import onnx  # noqa: F401
except ImportError as _error:
    raise ImportError(
        "kernelrules.export needs onnx, which comes with the 'onnx' extra: "
        "`pip install onnx onnxruntime skl2onnx`."
    ) from _error

from ._converters import register_converters
from ._models import to_onnx
from ._pipelines import pipeline_to_onnx

__all__ = ["pipeline_to_onnx", "register_converters", "to_onnx"]
