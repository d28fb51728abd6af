"""Kernel ridge regression: exact, tuned by leave-one-out, or on landmarks."""

from ._exact import KernelRidge
from ._landmarks import LandmarkRidge
from ._search import KernelRidgeCV

__all__ = ["KernelRidge", "KernelRidgeCV", "LandmarkRidge"]
