"""Kernel density estimation."""

from ._estimator import KernelDensity

__all__ = ["KernelDensity"]
