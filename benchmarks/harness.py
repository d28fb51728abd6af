"""Timing, peak memory and tables."""

import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from kernelrules._engine import isa
from kernelrules._parallel.threads import thread_count

Result = TypeVar("Result")

#: A run longer than this is its own warm-up, and steady enough to be timed once.
LONG_RUN = 10.0
#: Answers that did not agree. Any makes the command fail.
disagreements: list[str] = []
#: Every table so far, for the chart.
tables: list["Table"] = []
_missing: set[str] = set()


def machine() -> str:
    """The CPU, the build and the versions that the figures belong to."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in ["numpy", "scipy", "scikit-learn"])
    cpu = named[1] if named else platform.processor()
    return f"{cpu}, {thread_count(None)} cores, {isa.current()} build; {versions}"


def peer(module: str) -> ModuleType | None:
    """A peer's module, or None, with a note, if it is not installed."""
    try:
        return import_module(module)
    except ImportError:
        if module not in _missing:
            _missing.add(module)
            print(f"({module} is not installed: skipped. It comes with the bench extra.)")
        return None


def best_time(work: Callable[[], Result], give_up: float = LONG_RUN) -> tuple[float, Result]:
    """The best of three runs after a warm-up, in seconds, and the result.

    A first run that takes longer than ``give_up`` is the only one.
    """
    times = []
    for _ in range(4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[0] > give_up:
            return times[0], result
    return min(times[1:]), result


def agree(holds: bool, what: str) -> bool:
    """Record whether two answers agree."""
    if not holds:
        disagreements.append(what)
    return holds


def _high_water(work: Callable[..., Result], arguments: tuple[Any, ...]) -> tuple[Result, float]:
    result = work(*arguments)
    # Not getrusage, whose peak a child inherits from the process that started it.
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return result, int(found[1]) * 1024 / 1e6 if found else float("nan")


def in_new_process(work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """The result of ``work``, and the peak resident MB of the process, which only Linux tells."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return process.submit(_high_water, work, arguments).result()


def peak_memory(work: Callable[..., object], *arguments: Any) -> float:
    return in_new_process(work, *arguments)[1]


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


class Table:
    """A Markdown table, printed a row at a time."""

    def __init__(self, title: str, *columns: str) -> None:
        self.title, self.rows = title, []
        tables.append(self)
        self.widths = [max(len(column), 8) for column in columns]
        self.widths[0] = max(self.widths[0], 22)
        print(f"\n## {title}\n")
        self.row(*columns)
        self.row(*("-" * width for width in self.widths))

    def row(self, *cells: object) -> None:
        """Floats are shown to three figures."""
        self.rows.append(cells)
        texts = [
            f"{c:,.0f}"
            if isinstance(c, float) and c >= 100
            else f"{c:.3g}"
            if isinstance(c, float)
            else str(c)
            for c in cells
        ]
        padded = (text.ljust(width) for text, width in zip(texts, self.widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)

    def ratios(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Each column called "ratio": a title, and its values by row."""
        columns, _, *rows = self.rows
        places = [i for i, name in enumerate(columns) if name == "ratio"]
        for start, place in zip([0, *places], places, strict=False):
            step = columns[start + 1].removesuffix(" (s)")
            title = f"{self.title}: {step}" if len(places) > 1 else self.title
            yield title, {str(row[0]): row[place] for row in rows}
