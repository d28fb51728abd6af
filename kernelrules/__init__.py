"""Learning with kernels: kernel rules, support vector machines and landmark models."""

from importlib.util import find_spec as _find_spec

if _find_spec("kernelrules._engine.tiles.sweep") is None:
    raise ImportError(
        "kernelrules' compiled modules are not built in this checkout. Build them with "
        "`pip install -e .` in the folder that holds setup.py. If you installed with "
        "`pip install .`, run Python from another folder."
    )

from ._operator.matrix import gram
from .advice import Advice, advise
from .checks import KernelCheckError, KernelCheckWarning, check_mercer, check_regularity
from .density import KernelDensity
from .kernels import PairwiseKernel, RadialKernel, WindowKernel
from .landmarks import KernelLogisticRegression, LandmarkFeatures, LandmarkSVC
from .registry import get_kernel, list_kernels, register_kernel
from .ridge import KernelRidge, KernelRidgeCV, LandmarkRidge
from .rules import KernelRuleClassifier, KernelRuleRegressor
from .svm import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR, OneClassSVM

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRuleClassifier",
    "KernelRuleRegressor",
    "KernelCheckError",
    "KernelCheckWarning",
    "KernelDensity",
    "KernelLogisticRegression",
    "LandmarkFeatures",
    "LandmarkRidge",
    "LandmarkSVC",
    "PairwiseKernel",
    "RadialKernel",
    "WindowKernel",
    "advise",
    "check_mercer",
    "check_regularity",
    "get_kernel",
    "gram",
    "list_kernels",
    "register_kernel",
]
