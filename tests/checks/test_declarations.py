"""What a kernel declares is held against what it computes."""

import ctypes

import numpy as np
import pytest
from known_kernels import Profile, gauss, plus
from scipy import LowLevelCallable

from kernelrules import KernelRuleClassifier, RadialKernel, check_mercer, check_regularity
from kernelrules.kernels import Gaussian

DOUBLES = ctypes.POINTER(ctypes.c_double)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, DOUBLES, DOUBLES, ctypes.c_ssize_t, ctypes.c_void_p)


def compiled(of_squares, status=0):
    @SIGNATURE
    def function(r2, out, n, user_data):
        with np.errstate(all="ignore"):
            np.ctypeslib.as_array(out, [n])[:] = of_squares(np.ctypeslib.as_array(r2, [n]))
        return status

    return lambda self: LowLevelCallable(function)


def declaring(profile, **members):
    return type("Declaring", (RadialKernel,), {"profile": staticmethod(profile), **members})()


def triangle(r):
    return plus(1 - r)


@pytest.mark.parametrize(
    ("profile", "member", "value"),
    [
        (gauss, "support", 3.0),
        (triangle, "support", 0.999),
        (triangle, "support", -1),
        (lambda r: triangle(r) + triangle(abs(r - 50)), "support", 1),
        (lambda r: gauss(r - 0.1), "decreasing", True),
        (lambda r: gauss(r) + 1e-4 * gauss(r - 30), "decreasing", True),
        (gauss, "log_profile", lambda self, r: -r * r / 2),
        (gauss, "log_profile", lambda self, r: np.maximum(-r * r, -100)),
        (gauss, "compiled_profile", compiled(gauss)),
        (gauss, "compiled_profile", compiled(lambda r2: np.exp(-r2) * (1 + 1e-6))),
        (gauss, "compiled_profile", compiled(lambda r2: np.exp(-r2), status=3)),
        (lambda r: 1.0 * (r <= 1), "compiled_profile", compiled(lambda r2: r2 < 1)),
        (gauss, "compiled_profile", lambda self: gauss),
        (gauss, "compiled_profile", lambda self: LowLevelCallable(ctypes.CFUNCTYPE(None)(print))),
    ],
)
def test_a_false_declaration_is_named(profile, member, value):
    kernel = declaring(profile, **{member: value})
    for use in [
        lambda: check_mercer(kernel, 1),
        lambda: check_regularity(Gaussian() + kernel.scaled(2), 2),
        lambda: KernelRuleClassifier(kernel=kernel, kernel_check="warn").fit([[0], [1]], [0, 1]),
    ]:
        with pytest.raises(ValueError, match=member):
            use()


@pytest.mark.parametrize("width", [1e-6, 1, 3e5])
def test_true_declarations_pass(width):
    kernel = declaring(
        lambda r: triangle(r / width) ** 2,
        support=width,
        decreasing=True,
        log_profile=lambda self, r: 2 * np.log(triangle(r / width)),
        compiled_profile=compiled(lambda r2: triangle(np.sqrt(r2) / width) ** 2),
    )
    assert check_regularity(kernel, 3).verdict == "passed"


def test_a_log_profile_may_outlast_a_profile_that_overflows():
    kernel = Profile(lambda r: np.exp(r) / (1 + np.exp(r)) ** 2)
    kernel.log_profile = lambda r: -r - 2 * np.log1p(np.exp(-r))
    assert check_regularity(kernel, 2).ok
