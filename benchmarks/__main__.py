"""Run kernelrules and its peers side by side, check that they agree, and print the ratios."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from . import harness

SUITES = ["rules", "selection", "plugins", "svm", "cache", "grid", "landmarks", "limit", "growth"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--data", type=Path, help="a folder with the real workloads' files")
    arguments = parser.parse_args()
    if unknown := [suite for suite in arguments.suites if suite not in SUITES]:
        parser.error(f"no suite is called {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")
    print(harness.machine())
    for suite in arguments.suites or SUITES:
        import_module(f"{__package__}.{suite}").run(arguments.data)
    for failure in harness.disagreements:
        print(f"DISAGREEMENT: {failure}")
    return 1 if harness.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
