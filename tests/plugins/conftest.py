import sys

import pytest

from kernelrules import registry

SOURCE = """
import numpy as np
from kernelrules import RadialKernel

class Stable(RadialKernel):
    def __init__(self, power=2.0):
        self.power = power
    def profile(self, r):
        return np.exp(-r**self.power)

class Unfinished(RadialKernel):
    pass

def function(r):
    return r
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """``install(package, name="Class", ...)`` lays out a package as pip would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    packages = []

    def install(package, source=SOURCE, **kernels):
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = [f"{name} = {package}:{target}" for name, target in kernels.items()]
        (info / "entry_points.txt").write_text("\n".join(["[kernelrules.kernels]", *lines]))
        packages.append(package)
        monkeypatch.syspath_prepend(tmp_path)  # Makes Python forget the folder's old listing.

    yield install
    for package in packages:
        sys.modules.pop(package, None)
