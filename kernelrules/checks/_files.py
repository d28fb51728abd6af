"""The rows in a data file, for the command line."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from .._data.typing import Floats
from ._pairwise import as_rows

#: What a character in a line that is not a row of numbers says of the file.
_CAUSES = {
    ";": "Separate the columns with commas, not semicolons, and use decimal points.",
    "\t": "Separate the columns with commas, not tabs.",
    ",": "Write numbers with a decimal point, and without a decimal comma or thousands separator.",
}


def read_rows(path: Path) -> tuple[Any, int | None]:
    """The rows in a file, and their number of features, if any."""
    try:
        if path.suffix.lower() == ".csv":
            return as_rows(_read_csv(path))
        if path.suffix.lower() != ".npy":
            raise ValueError("--data takes a .npy file, or a .csv file with a header.")
        with path.open("rb") as file:
            X = np.lib.format.read_array(file, allow_pickle=False)
        if X.ndim != 2 and (X.ndim != 1 or X.dtype.kind not in "SU"):
            raise ValueError(f"Its array has shape {X.shape}, and must be (rows, features).")
        return as_rows(X)
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}. {error}") from error


def _read_csv(path: Path) -> Floats:
    # Only the header can hold letters, so it does not matter how they are encoded.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        text = file.readlines()
    if any("\0" in line for line in text):
        raise ValueError("Save the file as UTF-8 text: this one is UTF-16, or not text.")
    table = enumerate(csv.reader(text, skipinitialspace=True), 1)
    lines = [(line, cells) for line, cells in table if any(map(str.strip, cells))]
    if len(lines) < 2:
        raise ValueError("It needs a header, and at least one row below it.")
    names = _without_padding(lines[0][1])
    # pandas numbers the columns that have no names.
    if all(map(_is_number, names)) and names != list(map(str, range(len(names)))):
        raise ValueError("It has no header: put a line of column names above the numbers.")
    rows = [_numbers(line, _without_padding(cells), len(names)) for line, cells in lines[1:]]
    if "" in names:
        raise ValueError(
            f"Column {names.index('') + 1} has no name in the header. Name it, or remove it if it "
            "only numbers the rows."
        )
    return np.array(rows)


def _without_padding(cells: list[str]) -> list[str]:
    """A spreadsheet ends each line with an empty cell for every column that was ever used."""
    while not cells[-1].strip():
        cells.pop()
    return cells


def _numbers(line: int, cells: list[str], count: int) -> list[float]:
    wrong = [cell for cell in cells if not _is_number(cell)]
    if wrong:
        fault = f"{wrong[0][:40]!r}, which is not a number" if wrong[0] else "an empty cell"
        cause = next(
            (cause for sign, cause in _CAUSES.items() if sign in wrong[0]),
            "It must be one header line, and then only numbers, separated by commas.",
        )
        raise ValueError(f"Line {line} has {fault}. {cause}")
    if len(cells) != count:
        cause = "Is a value missing?" if len(cells) < count else "Are there decimal commas?"
        raise ValueError(f"Line {line} has {len(cells)} values, and the header {count}. {cause}")
    return list(map(float, cells))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
