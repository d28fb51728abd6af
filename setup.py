"""Build every Cython module in the package.

A module whose name ends in ``_avx2`` or ``_avx512`` is compiled for that instruction set, and
only by GCC or Clang on x86-64. Its twin for every other CPU ends in ``_baseline``.
``KERNELRULES_SANITIZE=1`` builds with bounds checks and the address and undefined-behaviour
sanitizers.
"""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SANITIZE = os.environ.get("KERNELRULES_SANITIZE") == "1"
MSVC = sys.platform == "win32"
WIDE_BUILDS = sysconfig.get_platform().endswith("x86_64") and not MSVC
ISA_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
}
# None of these changes a rounding: they only free the vectoriser from errno and traps.
FLAGS = [] if MSVC else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"]


def extensions() -> list[Extension]:
    """One extension for each .pyx file that this platform can build."""
    headers = sorted(path.as_posix() for path in Path("kernelrules").rglob("*.h"))
    checks = SANITIZER_FLAGS if SANITIZE else []
    found = []
    for source in sorted(Path("kernelrules").rglob("*.pyx")):
        isa = source.stem.rpartition("_")[2]
        if isa in ISA_FLAGS and not WIDE_BUILDS:
            continue
        # The vector builds fuse a product with a sum if the CPU can, as every 64-bit ARM does.
        # Outside them a product is rounded before it is added, as in NumPy.
        fusing = "fast" if isa == "baseline" else "off"
        target = ISA_FLAGS.get(isa, [] if MSVC else [f"-ffp-contract={fusing}"])
        found.append(
            Extension(
                ".".join(source.with_suffix("").parts),
                [source.as_posix()],
                include_dirs=["kernelrules/_engine/simd"],
                depends=headers,
                extra_compile_args=FLAGS + target + checks,
                extra_link_args=checks,
            )
        )
    return found


setup(
    ext_modules=cythonize(
        extensions(),
        build_dir="build/sanitized" if SANITIZE else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
            "show_performance_hints": not SANITIZE,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
