"""Imports run down the layers, and models know a kernel only by its program."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelrules
from kernelrules import (
    SVC,
    KernelLogisticRegression,
    KernelRuleClassifier,
    RadialKernel,
    check_mercer,
    check_regularity,
    registry,
)
from kernelrules.kernels._base import Facts

ROOT = Path(kernelrules.__file__).parent
#: As in docs/architecture.md, from the bottom up. Packages on one line do not import each other.
LAYERS = [
    "_data _parallel",
    "_engine _formulas",
    "kernels",
    "registry",
    "checks _operator _solvers",
    "rules svm landmarks",
    "density ridge",
    "advice distributed export plot testing",
    "__init__",
    "__main__",
]
HEIGHTS = {name: height for height, line in enumerate(LAYERS) for name in line.split()}


def imports():
    """Each module's imports from the package, wherever in the file they stand."""
    sources = [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyx")]
    paths = {path.relative_to(ROOT).with_suffix("").parts: path for path in sources}
    pattern = r"^\s*from (\.+|kernelrules\.)([\w.]*) c?import \(?(\w*)"
    for module, path in paths.items():
        found = set()
        for start, rest, first in re.findall(pattern, path.read_text("utf-8"), re.MULTILINE):
            target = (*module[: -len(start)], *filter(None, rest.split(".")))
            options = [
                (*target, first),
                (*target, first, "__init__"),
                target,
                (*target, "__init__"),
            ]
            found.update([option for option in options if option in paths][:1])
        yield module, found - {module}


def test_imports_run_downwards_and_make_no_circle():
    graph = dict(imports())
    assert sum(map(len, graph.values())) > 300
    for (package, *_), targets in graph.items():
        others = {target[0] for target in targets} - {package}
        assert [other for other in others if HEIGHTS[other] >= HEIGHTS[package]] == [], package
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_no_model_tests_a_kernels_type():
    names = "|".join(name for name in kernelrules.kernels.__all__ if name != "Kernel")
    test = re.compile(rf"(isinstance\(|type\(.*\) (is|in)).*\b({names})\b")
    packages = [*LAYERS[5].split(), "density", "ridge", "distributed", "_solvers", "_operator"]
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        assert not test.search(path.read_text("utf-8")), path


class Cauchy5(RadialKernel):
    """All that a new built-in has to write."""

    _facts = Facts("K(r) = exp(-r²)/(1 + r²)⁵", "It is a mixture of Gaussians.")

    def profile(self, r):
        return np.exp(-r * r) / (1 + r * r) ** 5


@pytest.mark.parametrize("Model", [KernelRuleClassifier, SVC, KernelLogisticRegression])
def test_a_new_built_in_is_one_class_and_one_registry_line(rng, monkeypatch, capsys, Model):
    monkeypatch.setitem(registry.BUILT_IN, "cauchy5", Cauchy5)
    X = rng.normal(size=(200, 2))
    assert Model(kernel="cauchy5", verbose=True).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9
    assert "runs from a table" in capsys.readouterr().err
    assert check_mercer("cauchy5").verdict == check_regularity("cauchy5", 9).verdict == "proved"
    assert_allclose(kernelrules.gram([[0], [1]], kernel="cauchy5")[0], [1, 1 / 32 / np.e])
