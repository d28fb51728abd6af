import subprocess
import sys

import numpy as np
import pytest

import kernelrules
from kernelrules.__main__ import main
from kernelrules._engine import isa
from kernelrules.checks._files import read_rows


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


OVERLAP = """
import numpy as np
from kernelrules import PairwiseKernel

class Overlap(PairwiseKernel):
    def __init__(self, domain=None):
        self.domain = domain
    def pairwise(self, X, Y):
        return np.minimum(X[:, None], Y).sum(axis=-1)
"""


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_check_on_a_file(install, capsys, tmp_path, name):
    def run(arguments, X):
        np.save(tmp_path / "rows.npy", X)
        np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b")
        status = main(["check", *arguments.split(), "--data", str(tmp_path / name)])
        return status, "".join(capsys.readouterr())

    install("first", OVERLAP, overlap="Overlap")
    good, bad = [[1, 2], [3, 1], [2, 2]], [[1, 2], [3, 1], [-9, -9]]
    for arguments, X, status, text in [
        ("overlap", good, 0, "3 of the 3 rows"),
        ("overlap", bad, 1, "2] of the data"),
        ("overlap --param domain=nonnegative", bad, 2, "negative values, but X[2, 0]"),
        ("gaussian", bad, 0, "Regularity (Definition 9) of Gaussian() in dimension 2"),
        ("gaussian --dim 3", bad, 2, "has 2 features"),
    ]:
        outcome = run(arguments, X)
        assert outcome[0] == status
        assert text in outcome[1]


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1.5,2\n3,4",
        b"\xef\xbb\xbfa,b\r\n1.5,2\r\n3,4\r\n\r\n",
        b'"a, in\nmetres","b"\n"1.5", "2"\n"3","4"\n',
        b"\n\xb5m,\xb0C,,\n1.5,2,,\n,,,\n3,4e0,,\n,,,\n",
        b"0,1\n1.5,2\n3,4\n",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it(tmp_path, content):
    (path := tmp_path / "ROWS.CSV").write_bytes(content)
    assert read_rows(path)[0].tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", b"a;b\n1;2\n", "not semicolons"),
        ("x.csv", b"a;b\n1,5;2,5\n", "not semicolons"),
        ("x.csv", b"a\tb\n1\t2\n", "not tabs"),
        ("x.csv", b'a,b\n"1,5",2\n', "decimal comma"),
        ("x.csv", b"a\n1,5\n", "decimal commas"),
        ("x.csv", b"\xef\xbb\xbf1,2\n3,4\n", "no header"),
        ("x.csv", b"a,b\n1,2\n\n,4\n", "Line 4 has an empty cell"),
        ("x.csv", b"a,b\n1,\n", "missing"),
        ("x.csv", b"a,b\n1,nan\n", "NaN"),
        ("x.csv", b"a,b\n1,setosa\n", "'setosa', which is not a number"),
        ("x.csv", b",a\n0,5\n1,7\n", "Column 1 has no name"),
        ("x.csv", "a,b\n1,2\n".encode("utf-16"), "UTF-16"),
        ("x.csv", b"a,b\n", "at least one row"),
        ("x.csv", None, "No such file"),
        ("x.xlsx", b"PK", "takes a .npy file"),
        ("x.npy", b"", "Cannot read"),
        ("x.npy", np.ones(3), "(rows, features)"),
        ("x.npy", np.array([{}, {}]), "Object arrays"),
        ("x.npy", np.array(["a", "b"]), "array of numbers"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(capsys, tmp_path, name, content, cause):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    assert main(["check", "gaussian", "--data", str(tmp_path / name)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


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
