"""Build the profiles against kernelrules/plugin.pxd."""

import sys
from importlib.util import find_spec
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# An isolated build cannot see the installed kernelrules, and uses the checkout around this folder.
installed = find_spec("kernelrules")
root = Path(installed.origin).parents[1] if installed else Path(__file__).resolve().parents[2]
if not (root / "kernelrules" / "plugin.pxd").exists():
    sys.exit("kernelrules was not found. Install it, and pass --no-build-isolation to pip.")

profiles = Extension(
    "kernelrules_compiled._profiles",
    ["kernelrules_compiled/_profiles.pyx"],
    # With these the compiler turns a loop with a comparison in it into vector code.
    extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-g0", "-fno-trapping-math"],
)
setup(ext_modules=cythonize([profiles], include_path=[str(root)], build_dir="build"))
