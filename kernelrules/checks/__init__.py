"""Is a kernel fit for a use? Mercer's condition, regularity, and the gate before ``fit``."""

from ._gate import KernelCheckError, KernelCheckWarning
from ._reports import CheckReport, MercerWitness, RegularityWitness
from ._verdicts import check_mercer, check_regularity

__all__ = [
    "CheckReport",
    "KernelCheckError",
    "KernelCheckWarning",
    "MercerWitness",
    "RegularityWitness",
    "check_mercer",
    "check_regularity",
]
