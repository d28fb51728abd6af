"""Learning with kernels: kernel rules, support vector machines and landmark models."""

from .checks import KernelCheckError, KernelCheckWarning, check_mercer, check_regularity
from .kernels import PairwiseKernel, RadialKernel, WindowKernel
from .registry import get_kernel, list_kernels, register_kernel

__version__ = "0.1.0"

__all__ = [
    "KernelCheckError",
    "KernelCheckWarning",
    "PairwiseKernel",
    "RadialKernel",
    "WindowKernel",
    "check_mercer",
    "check_regularity",
    "get_kernel",
    "list_kernels",
    "register_kernel",
]
