"""What a plugin costs: predict_proba against the built-in and the NumPy peer, and the checks."""

import shutil
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kernelrules import KernelRuleClassifier, RadialKernel, check_mercer, check_regularity
from kernelrules._data.typing import Floats
from kernelrules.checks._gate import check_before_use
from kernelrules.kernels import Kernel

from .datasets import Split
from .harness import Table, agree, best_time
from .rule_peers import blocked_numpy
from .rules import workloads

EXAMPLE = Path(__file__).parents[1] / "examples" / "cython_plugin"
_WORKLOADS = ("letter", "flights", "30,000 x 3")


class BareGaussian(RadialKernel):
    """All that a plugin has to write."""

    def profile(self, r: Floats) -> Floats:
        return np.exp(-r * r)


class NumPyGaussian(BareGaussian):
    """With the declaration that lets the tree skip."""

    decreasing = True


class Askey(RadialKernel):
    def __init__(self, power: float) -> None:
        self.power = power

    def profile(self, r: Floats) -> Floats:
        return np.maximum(1 - r, 0) ** self.power


def _install_example(folder: Path) -> bool:
    """Put the Cython example on the path, unless it is there or cannot be built."""
    if find_spec("kernelrules_compiled"):
        return True
    source = shutil.copytree(EXAMPLE, folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"]
    command = [*pip, "--no-build-isolation", "--target", str(folder / "site"), str(source)]
    if subprocess.run(command, capture_output=True).returncode:
        print("(The Cython example did not build: skipped. It needs the bench extra.)")
        return False
    sys.path.append(str(folder / "site"))
    return True


def _predict_proba(split: Split, kernel: str | Kernel, h: float) -> tuple[float, Floats]:
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=h).fit(split.X, split.y)
    return best_time(partial(rule.predict_proba, split.X_test), 2)


def _speed(data: Path | None, compiled: bool) -> None:
    table = Table(
        "Plugins: predict_proba",
        "workload and plugin".ljust(42),
        *("time (s)", "built-in (s)", "plugin / built-in", "NumPy peer (s)", "peer / plugin"),
    )
    plugins: dict[str, dict[str, str | Kernel]] = {
        "epanechnikov": {},
        "gaussian": {"NumPy, decreasing": NumPyGaussian(), "NumPy, bare": BareGaussian()},
    }
    for name, load, gaussian_h, window_h in workloads(data):
        if name not in _WORKLOADS:
            continue
        split = load()
        for formula, h in [("epanechnikov", window_h), ("gaussian", gaussian_h)]:
            built_in, expected = _predict_proba(split, formula, h)
            peer = None
            if formula == "gaussian":
                peer, shares = best_time(partial(blocked_numpy, split, h), 2)
                agree(np.nanmax(abs(shares - expected)) < 1e-8, f"{name}: the NumPy peer differs")
            entrants = ({"compiled": f"compiled-{formula}"} if compiled else {}) | plugins[formula]
            for kind, kernel in entrants.items():
                label = f"{name}, {formula}, {kind}"
                seconds, shares = _predict_proba(split, kernel, h)
                agree(abs(shares - expected).max() <= 2e-10, f"{label}: not the built-in's shares")
                against_peer = (peer, peer / seconds) if peer else ("-", "-")
                table.row(label, seconds, built_in, seconds / built_in, *against_peer)


def _checks() -> None:
    table = Table("Checks", "check".ljust(42), "verdict  ", "first (s)", "again, in fit (ms)")
    cases = [(BareGaussian(), 10), (BareGaussian(), 784), (Askey(2), 3), (Askey(2), 5)]
    for kernel, dim in cases:
        for condition, check in [("mercer", check_mercer), ("regularity", check_regularity)]:
            start = time.perf_counter()
            report = check(kernel, dim)
            first = time.perf_counter() - start
            gate = partial(check_before_use, kernel, condition, dim=dim, policy="auto", use="fit")
            again = 1e3 * best_time(gate)[0] if report.ok else "-"
            table.row(f"{kernel}, d = {dim}, {condition}", report.verdict, first, again)


def run(data: Path | None) -> None:
    _checks()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _speed(data, _install_example(Path(folder)))
