"""Is a kernel fit for a use? Mercer's condition, regularity, and the gate before ``fit``."""

from ._verdicts import check_mercer, check_regularity
from .gate import KernelCheckError, KernelCheckWarning
from .reports import CheckReport, MercerWitness, RegularityWitness

__all__ = [
    "CheckReport",
    "KernelCheckError",
    "KernelCheckWarning",
    "MercerWitness",
    "RegularityWitness",
    "check_mercer",
    "check_regularity",
]
