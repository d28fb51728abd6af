"""Learning with kernels: kernel rules, support vector machines and landmark models."""

from .kernels import PairwiseKernel, RadialKernel, WindowKernel
from .registry import get_kernel, list_kernels, register_kernel

__version__ = "0.1.0"

__all__ = [
    "PairwiseKernel",
    "RadialKernel",
    "WindowKernel",
    "get_kernel",
    "list_kernels",
    "register_kernel",
]
