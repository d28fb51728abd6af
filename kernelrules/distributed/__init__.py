"""The kernel rules and the landmark models, for training rows in Dask arrays.

Rows stay on the workers that hold them. Only queries, landmarks, the leave-one-out sample and sums
travel.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("dask") is None or _find_spec("distributed") is None:
    raise ImportError('kernelrules.distributed needs Dask: pip install ".[dask]" in the checkout.')

from ._landmarks import KernelLogisticRegression, LandmarkSVC
from ._ridge import LandmarkRidge
from ._rules import KernelRuleClassifier, KernelRuleRegressor

__all__ = [
    "KernelLogisticRegression",
    "KernelRuleClassifier",
    "KernelRuleRegressor",
    "LandmarkRidge",
    "LandmarkSVC",
]
