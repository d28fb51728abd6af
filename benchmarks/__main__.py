"""Run kernelrules and its peers side by side, check that they agree, and print the ratios."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from . import harness

DEFAULT = ["limit", "rules", "selection", "plugins", "svm", "cache", "grid", "landmarks"]
#: The others run only when they are named, or as part of "all".
SUITES = [*DEFAULT, "latency", "shapes", "thousands", "sweep"]
SUITES += ["distances", "density", "ridge", "growth", "all"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--data", type=Path, help="a folder with the real workloads' files")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this .png or .svg file")
    arguments = parser.parse_args()
    if unknown := [suite for suite in arguments.suites if suite not in SUITES]:
        parser.error(f"no suite is called {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: {arguments.chart.parent} is not a folder")
    chart = import_module(f"{__package__}.chart") if arguments.chart else None
    print(harness.machine())
    for suite in SUITES[:-1] if "all" in arguments.suites else arguments.suites or DEFAULT:
        import_module(f"{__package__}.{suite}").run(arguments.data)
    if chart:
        chart.draw(harness.tables, harness.machine(), arguments.chart)
    for failure in harness.disagreements:
        print(f"DISAGREEMENT: {failure}")
    return 1 if harness.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
