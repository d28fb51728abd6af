"""The check that ``fit`` makes before it uses a kernel."""

import warnings
from typing import Any, get_args

from .._data.options import KernelCheck
from .._data.saving import public_in
from .._data.typing import Indices
from .._data.validation import callers_level, check_option
from ..kernels import Kernel, Polynomial, Sigmoid, _CallableKernel
from ._reports import CheckReport, renumbered
from ._verdicts import require_window, verdict

POLICIES = get_args(KernelCheck)

#: scikit-learn's users pass these today, so "auto" only warns about them.
_TOLERATED = (Polynomial, Sigmoid, _CallableKernel)
_NEEDS = {
    "mercer": ("a Mercer kernel", "'gaussian' or 'matern32'"),
    "regularity": ("a regular kernel", "'gaussian' or 'epanechnikov'"),
}


@public_in("kernelrules")
class KernelCheckError(ValueError):
    """A kernel is not fit for the use it was put to. ``report`` has the evidence.

    Examples
    --------
    >>> from kernelrules import KernelCheckError, check_mercer
    >>> KernelCheckError("not Mercer", check_mercer("uniform", 2)).report.failed
    'positivity'
    """

    def __init__(self, message: str, report: CheckReport | None = None) -> None:
        super().__init__(message)
        self.report = report


# Not `public_in`: pytest-xdist sends a warning's ``__module__``, and takes only a plain string.
class KernelCheckWarning(UserWarning):
    """A kernel is used although its check was refuted or undecided.

    Examples
    --------
    >>> import warnings
    >>> from kernelrules import KernelCheckWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", KernelCheckWarning)
    """


def check_before_use(
    kernel: Kernel,
    condition: str,
    *,
    dim: int | None,
    policy: str,
    use: str,
    X: Any = None,
    positions: Indices | None = None,
    matrix: Any = None,
    lenient: bool = False,
) -> CheckReport | None:
    """Raise or warn, as ``policy`` says, unless the kernel meets the condition.

    Parameters
    ----------
    kernel : Kernel
    condition : {"mercer", "regularity"}
        A pairwise kernel is refused for "regularity" under every policy.
    dim : int or None
        The number of features, or None when the rows are objects.
    policy : {"auto", "raise", "warn", "off"}
        The estimator's ``kernel_check``. "auto" raises when refuted and warns when undecided;
        "raise" raises for both, and "warn" warns for both.
    use : str
        What needs the kernel, such as "SVC".
    X : optional
        The validated training rows. A pairwise plugin is judged on a sample of them.
    positions : array of int, optional
        The number of each row of ``X`` in the user's data. Without it a witness has no ``rows``.
    matrix : optional
        A precomputed matrix, whose rows stand as a witness's points.
    lenient : bool
        "auto" only warns, as it always does for `Polynomial`, `Sigmoid` and bare callables.

    Returns
    -------
    CheckReport, or None under "off".
    """
    check_option("kernel_check", policy, POLICIES)
    if condition == "regularity":
        require_window(kernel, use)
    if policy == "off":
        return None
    report = renumbered(verdict(kernel, condition, dim, X), positions, matrix)
    if report.ok:
        return report
    refuted = report.verdict == "refuted"
    needed, examples = _NEEDS[condition]
    message = (
        f"{use} needs {needed}, and {report.kernel} {'is not' if refuted else 'may not be'} one.\n"
        f"{report}\nUse a kernel such as {examples}"
    )
    strict = refuted and not lenient and type(kernel) not in _TOLERATED
    if policy == "raise" or (policy == "auto" and strict):
        raise KernelCheckError(f"{message}, or pass kernel_check='warn' to go on anyway.", report)
    message += ", or pass kernel_check='off' to silence this."
    warnings.warn(message, KernelCheckWarning, stacklevel=callers_level())
    return report
