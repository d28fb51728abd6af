"""Is a kernel fit for a use? Mercer's condition, regularity, and the gate before ``fit``."""

from ._reports import CheckReport, MercerWitness, RegularityWitness
from ._verdicts import check_mercer, check_regularity
from .gate import KernelCheckError, KernelCheckWarning

__all__ = [
    "CheckReport",
    "KernelCheckError",
    "KernelCheckWarning",
    "MercerWitness",
    "RegularityWitness",
    "check_mercer",
    "check_regularity",
]
