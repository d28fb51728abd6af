import subprocess
import sys

import pytest

import kernelrules
from kernelrules.__main__ import main
from kernelrules._engine import isa


def test_list_shows_sources_and_imports_no_plugin(install, capsys):
    install("first", "1 / 0", stable="Stable", twice="Stable")
    install("second", twice="Stable")
    assert main(["list"]) == 0
    sources = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert list(sources) == kernelrules.list_kernels()
    assert sources["gaussian"] == "built in"
    assert sources["stable"] == "first (first:Stable)"
    assert sources["twice"] == "claimed by first (first:Stable) and second (second:Stable)"
    assert "second" not in sys.modules


@pytest.mark.parametrize(
    ("arguments", "status", "verdicts"),
    [
        ("gaussian --dim 3", 0, ["proved", "proved"]),
        ("uniform --dim 3", 1, ["refuted", "proved"]),
        ("uniform --dim 3 --for regularity", 0, ["proved"]),
        ("triangular --dim 1 --for mercer", 0, ["proved"]),
        ("linear --dim 3", 0, ["proved"]),
        ("sigmoid", 1, ["refuted"]),
        ("stable --dim 1", 0, ["passed", "passed"]),
        ("stable --dim 1 --param power=3", 1, ["refuted", "passed"]),
    ],
)
def test_check(install, capsys, arguments, status, verdicts):
    install("first", stable="Stable")
    assert main(["check", *arguments.split()]) == status
    headings = [line for line in capsys.readouterr().out.splitlines() if line[0] != " "]
    assert [line.split()[-1].rstrip(".") for line in headings] == verdicts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gausian --dim 2", "Did you mean 'gaussian'"),
        ("gaussian", "pass --dim"),
        ("gaussian --dim 0", "dim must"),
        ("linear --dim 2 --for regularity", "pairwise"),
        ("poly --param degree=high", "degree must"),
    ],
)
def test_a_mistake_is_one_line(capsys, arguments, message):
    assert main(["check", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_info(capsys):
    assert main(["info"]) == 0
    facts = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert facts["kernelrules"] == kernelrules.__version__
    assert facts["build"].startswith(isa.current())


def test_the_module_exits_with_the_status_on_a_plain_terminal(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "kernelrules", "check", "uniform", "--dim", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "Witness" in done.stdout
