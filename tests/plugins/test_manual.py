"""The parts of docs/plugins.md that are not Python, done as a reader would do them."""

import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelrules
from kernelrules import SVC, RadialKernel, registry
from kernelrules.__main__ import main
from kernelrules.kernels._compiled import SIGNATURE, call_compiled

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
SITE = str(Path(kernelrules.__file__).parents[1])
SETUP = f"""
from Cython.Build import cythonize
from setuptools import setup
setup(ext_modules=cythonize("bell.pyx", include_path=[{SITE!r}]))
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_from_an_empty_folder_to_a_checked_kernel(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_kernels.py").write_text(blocks("python")[0])
    (tmp_path / "pyproject.toml").write_text(blocks("toml")[0])
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    run(tmp_path, "-m", "pip", "install", *offline, "--target", "site", ".")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(registry, "_registered", {})

    commands = blocks("console")[0].splitlines()
    assert len(commands) == 3
    for command in commands:
        main(shlex.split(command, comments=True)[1:])
        verdicts = re.findall(r"(?m)^\w.*: (\w+)\.$", capsys.readouterr().out)
        assert verdicts == re.findall("passed|refuted", command.partition("#")[2])

    (tmp_path / "test_my_kernels.py").write_text("from my_kernels import *\n" + blocks("python")[1])
    runpy.run_path(str(tmp_path / "test_my_kernels.py"))["test_askey"]()

    class Mine(RadialKernel):
        def profile(self, r):
            return np.ones(r.shape) / (1 + r * r)

    for kernel in import_module("my_kernels").Askey(), Mine():
        SVC(kernel=kernel, verbose=True).fit([[0], [1]], [0, 1])
    said = [line for line in capsys.readouterr().err.splitlines() if "the kernel" in line]
    assert said == blocks("text")[0].splitlines()
    del sys.modules["my_kernels"]


def test_the_compiled_profile(tmp_path, monkeypatch):
    pytest.importorskip("Cython")
    assert blocks("c") == [SIGNATURE.replace("int (", "int profile(") + ";\n"]
    (tmp_path / "bell.pyx").write_text(blocks("cython")[0])
    run(tmp_path, "-c", SETUP, "build_ext", "--inplace")
    monkeypatch.syspath_prepend(tmp_path)
    status, values = call_compiled(import_module("bell").gaussian(2), np.arange(3.0))
    assert status == 0
    assert_allclose(values, np.exp(-2 * np.arange(3)))
