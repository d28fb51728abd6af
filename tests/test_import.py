import os
import shutil
import subprocess
import sys
from pathlib import Path

import kernelrules
from kernelrules._engine import isa

SHOW_BUILD = "from kernelrules._engine import isa; print(isa.current())"


def python(code, folder, **environment):
    command = [sys.executable, "-c", code]
    environment = {**os.environ, **environment}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(kernelrules.__file__).parent, tmp_path / "kernelrules", ignore=unbuilt)
    assert "pip install -e ." in python("import kernelrules", tmp_path).stderr


def test_the_build_can_be_chosen(tmp_path):
    assert python(SHOW_BUILD, tmp_path, KERNELRULES_ISA="baseline").stdout.split() == ["baseline"]
    refused = python(SHOW_BUILD, tmp_path, KERNELRULES_ISA="avx1024").stderr
    assert f"Choose from {', '.join(isa.AVAILABLE)}" in refused
