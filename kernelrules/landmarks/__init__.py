"""Similarities to chosen points as features, and linear classifiers on those features."""

from ._classifiers import KernelLogisticRegression, LandmarkSVC
from ._features import LandmarkFeatures

__all__ = ["KernelLogisticRegression", "LandmarkFeatures", "LandmarkSVC"]
