"""A name that was free in a release stays with whoever took it."""

import pytest

from kernelrules import SVC, get_kernel, register_kernel
from kernelrules.__main__ import main
from kernelrules.kernels import Matern32
from kernelrules.registry import YIELDING


@pytest.mark.parametrize("name", YIELDING)
def test_a_plugin_and_then_a_registration_keep_it(name, install, capsys):
    assert main(["check", name, "--dim", "3"]) == 0
    assert type(get_kernel(name)) is YIELDING[name]
    install("older", **{name: "Stable"})
    assert repr(SVC(kernel=name).fit([[-1], [1]], [0, 1]).kernel_) == "Stable(power=2.0)"
    capsys.readouterr()
    main(["list"])
    sources = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert sources[name] == "older (older:Stable)"
    register_kernel(name, Matern32)
    assert type(get_kernel(name)) is Matern32
