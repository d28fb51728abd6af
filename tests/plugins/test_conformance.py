import doctest

import numpy as np
import pytest

from kernelrules import PairwiseKernel, RadialKernel, WindowKernel, testing
from kernelrules.kernels import Gaussian, Linear, Uniform
from kernelrules.registry import BUILT_IN
from kernelrules.testing import check_kernel


@pytest.mark.parametrize("kernel", [*BUILT_IN, Gaussian() + Linear(), 3 * Uniform().scaled(1e-4)])
def test_built_ins_conform(kernel):
    reports = check_kernel(kernel)
    assert [report.dim for report in reports if report.condition == "mercer"] == [1, 2, 10]


def test_a_class_defined_in_a_test_conforms():
    class Local(RadialKernel):
        def profile(self, r):
            return np.exp(-r.astype(np.float32))

    assert [report.verdict for report in check_kernel(Local(), dims=[1])] == ["passed"] * 2


class Forgetful(Gaussian):
    def __init__(self, rate=1):
        self._rate = rate


class Converting(RadialKernel):
    def __init__(self, rate=1):
        self.rate = 2 * rate

    def profile(self, r):
        return np.exp(-self.rate * r)


class Unpicklable(Gaussian):
    def __init__(self):
        self.helper = lambda: None


class Overclaiming(Gaussian):
    support = 1.0


class Flattening(RadialKernel):
    def profile(self, r):
        return np.exp(-r).ravel()


class Infinite(RadialKernel):
    def profile(self, r):
        return 1 / r


class WrongAxis(WindowKernel):
    def window(self, U):
        return np.exp(-(U * U).sum(axis=1))


class Centring(PairwiseKernel):
    def pairwise(self, X, Y):
        return (X - X.mean(axis=0)) @ (Y - Y.mean(axis=0)).T


class Lopsided(PairwiseKernel):
    def pairwise(self, X, Y):
        return X @ np.tanh(Y).T


class Scribbling(PairwiseKernel):
    def pairwise(self, X, Y):
        return np.abs(X, out=X) @ np.abs(Y).T


class Noisy(PairwiseKernel):
    def pairwise(self, X, Y):
        return X @ Y.T * np.random.default_rng().uniform(1, 2)


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (Forgetful, "must store it as self.rate"),
        (Converting, "once it is rebuilt from its parameters"),
        (Unpicklable, "cannot be pickled"),
        (Overclaiming, "declares support"),
        (Flattening, "returned shape"),
        (Infinite, "not finite"),
        (WrongAxis, "returned shape"),
        (Centring, "other rows of a block"),
        (Lopsided, "not symmetric"),
        (Scribbling, "changes the rows"),
        (Noisy, "called again"),
    ],
)
def test_a_fault_is_named(kernel, fault):
    with pytest.raises(AssertionError, match=f"{kernel.__name__}.*{fault}"):
        check_kernel(kernel(), dims=[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"dims": []}, "empty"), ({"dims": [0]}, "dims"), ({"X": ["a"]}, "X")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_kernel("gaussian", **arguments)


def test_the_docstrings_example():
    assert doctest.testmod(testing) == (0, 2)
