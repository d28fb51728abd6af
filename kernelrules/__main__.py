"""List the kernels, check one, or describe this installation."""

import argparse
import ast
import platform
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from . import __version__
from ._engine import isa
from ._parallel.threads import thread_count
from .checks import check_mercer, check_regularity
from .checks._files import read_rows
from .kernels import PairwiseKernel
from .registry import BUILT_IN, YIELDING, get_kernel, installed_plugins

_CONDITIONS = ("mercer", "regularity")


def _list(arguments: argparse.Namespace) -> int:
    sources = dict.fromkeys([*BUILT_IN, *YIELDING], "built in")
    for name, claims in installed_plugins().items():
        rivals = sorted(f"{package} ({entry.value})" for package, entry in claims)
        sources[name] = ("claimed by " if len(rivals) > 1 else "") + " and ".join(rivals)
    width = max(map(len, sources))
    sys.stdout.write("".join(f"{name:{width}}  {sources[name]}\n" for name in sorted(sources)))
    return 0


def _check(arguments: argparse.Namespace) -> int:
    kernel = get_kernel(arguments.name, **dict(arguments.param))
    conditions = ["mercer"] if isinstance(kernel, PairwiseKernel) else _CONDITIONS
    conditions = arguments.conditions or conditions
    X, dim = None, arguments.dim
    if arguments.data:
        X, features = read_rows(arguments.data)
        if dim is not None and features not in (None, dim):
            raise ValueError(f"--dim is {dim}, but {arguments.data} has {features} features.")
        if features is None and not isinstance(kernel, PairwiseKernel):
            raise ValueError(f"{kernel._label()} needs a 2-D array of numbers as --data.")
        dim = features or dim
    if dim is None and "regularity" in conditions:
        raise ValueError("Regularity depends on the number of features: pass --dim or --data.")
    reports = [
        check_mercer(kernel, dim, X=X) if condition == "mercer" else check_regularity(kernel, dim)
        for condition in conditions
    ]
    # Reports use mathematical symbols, which not every terminal or pipe can encode.
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(str, reports)).encode(encoding, "replace").decode(encoding))
    return int(any(report.verdict == "refuted" for report in reports))


def _info(arguments: argparse.Namespace) -> int:
    facts = {
        "kernelrules": __version__,
        "python": f"{platform.python_version()} on {platform.platform()}",
        **{name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "build": f"{isa.current()} (this machine runs {', '.join(isa.AVAILABLE)})",
        "threads": thread_count(None),
        "plugins": ", ".join(sorted(installed_plugins())) or "none",
    }
    for name, fact in facts.items():
        print(f"{name:12}  {fact}")
    return 0


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelrules", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("list", help="every kernel and its source; imports no plugin")
    listing.set_defaults(run=_list)
    check = commands.add_parser("check", help="check a kernel; exits with 1 if it is refuted")
    check.add_argument("name", metavar="NAME", help="a name from the list")
    check.add_argument("--dim", type=int, metavar="D", help="the number of features")
    check.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help="rows to check on: a .npy file, or a .csv file of numbers with a header",
    )
    check.add_argument(
        "--for",
        dest="conditions",
        action="append",
        choices=_CONDITIONS,
        help="the condition to check; by default all that apply",
    )
    check.add_argument(
        "--param",
        type=_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the kernel; may be repeated",
    )
    check.set_defaults(run=_check)
    commands.add_parser("info", help="versions, the CPU build and threads").set_defaults(run=_info)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 for a refuted kernel, 2 for an error, and otherwise 0."""
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except ValueError as error:
        print(f"kernelrules: error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
