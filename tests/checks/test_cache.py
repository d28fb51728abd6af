"""A remembered verdict looks only at what its kernel can read, and at little of that."""

import hashlib
import types

import numpy as np
import pytest

from kernelrules import RadialKernel, WindowKernel, check_regularity
from kernelrules.kernels import Gaussian

SCRIPT = """
class Plugin(Base):
    def {method}(self, at):
        if getattr(self, "debug", False):
            print(TABLE, ROWS, TEXT)
        return np.exp(-self.size(at)) * WEIGHT
    def size(self, at):
        return {size}
    def plot(self):
        return DATA
"""


@pytest.fixture(params=["traced", "window"])
def script(request):
    cells = {"__name__": "script", "np": np, "WEIGHT": 1.0, "DATA": np.zeros(3)}
    cells |= {"TABLE": np.zeros((2000, 1000))[:, ::2], "ROWS": [[0.5]] * 1_000_000}
    cells["TEXT"] = "word " * 1_000_000
    traced = request.param == "traced"
    cells["Base"] = RadialKernel if traced else WindowKernel
    words = ("profile", "at") if traced else ("window", "abs(at).sum(axis=-1)")
    exec(SCRIPT.format(method=words[0], size=words[1]), cells)
    return cells


def test_data_that_a_kernel_never_reads_is_not_hashed(script, monkeypatch):
    report, hashed, sha256 = check_regularity(script["Plugin"](), 1), [], hashlib.sha256

    def counting(data=b""):
        inner = sha256(data)
        hashed.append(len(data))

        def update(data):
            hashed.append(len(data))
            inner.update(data)

        return types.SimpleNamespace(update=update, digest=inner.digest)

    monkeypatch.setattr(hashlib, "sha256", counting)
    script["DATA"] = np.ones(5)
    assert check_regularity(script["Plugin"](), 1) is report
    assert sum(hashed) < 50_000
    script["WEIGHT"] = -1.0
    assert check_regularity(script["Plugin"](), 1).failed == "i"


def test_a_traced_kernel_is_checked_anew_whatever_changed_its_formula():
    settings = types.ModuleType("settings")

    class Tailed(RadialKernel):
        def profile(self, r):
            return (1 + r) ** -settings.power

    settings.power = 3
    assert check_regularity(Tailed(), 2).ok
    settings.power = 1
    assert check_regularity(Tailed(), 2).failed == "iii"


@pytest.mark.parametrize("join", [lambda k: k, lambda k: k + Gaussian()])
def test_a_window_is_checked_anew_when_a_setting_in_another_module_changes(join):
    settings = types.ModuleType("settings")

    class Tailed(WindowKernel):
        def window(self, U, *, sign=1):
            return sign * (1 + abs(U).sum(axis=-1)) ** -settings.power

    settings.power = 4
    assert check_regularity(join(Tailed()), 2).ok
    settings.power = 1
    assert check_regularity(join(Tailed()), 2).failed == "iii"
    Tailed.window.__kwdefaults__["sign"] = -1
    assert check_regularity(join(Tailed()), 2).failed == "i"


def test_a_composite_is_checked_anew_whatever_changed_a_parts_formula():
    library = {"__name__": "library", "POWER": 3}
    exec("def tail(r): return (1 + r) ** -POWER", library)
    tail = library["tail"]

    class Tailed(RadialKernel):
        def profile(self, r):
            return tail(r)

    assert check_regularity(Tailed() + Gaussian(), 2).ok
    library["POWER"] = 1
    assert check_regularity(Tailed() + Gaussian(), 2).failed == "iii"
