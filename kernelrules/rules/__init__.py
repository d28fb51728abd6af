"""Kernel rules: weighted votes of nearby rows."""

from ._classifier import KernelRuleClassifier
from ._regressor import KernelRuleRegressor

__all__ = ["KernelRuleClassifier", "KernelRuleRegressor"]
