"""Witnesses in the ripple of an edge, against the exact transforms of Wendland's kernels."""

import mpmath
import numpy as np
import pytest
from known_kernels import Untraced, plus, single

from kernelrules import check_mercer
from kernelrules.checks._ray import Ray
from kernelrules.checks._ripple import trough

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def wendland(smoothness, dim, excess):
    """The power at the edge, the polynomial and the profile. It is Mercer up to an excess of 1."""
    base = ((dim + 1) / 2 + smoothness) / excess
    power, terms = (
        base + smoothness,
        [[1], [1, base + 1], [1, base + 2, (base + 1) * (base + 3) / 3]],
    )
    terms = terms[smoothness]
    return power, terms, lambda r: plus(1 - r) ** power * np.polyval(terms[::-1], np.minimum(r, 1))


def exact_transform(power, terms, dim, frequency):
    with mpmath.workdps(60):
        b, z = mpmath.mpf(power) + 1, -(mpmath.mpf(frequency) ** 2) / 4
        return sum(
            term
            * mpmath.beta(a, b)
            * mpmath.hyper([a / 2, (a + 1) / 2], [dim / 2, (a + b) / 2, (a + b + 1) / 2], z)
            for a, term in enumerate(terms, dim)
        )


@pytest.mark.parametrize("case", [(2, 5, 1.16), (2, 1, 1.1), (0, 3, 1.04), (0, 1, 1.03)])
def test_a_faint_ripple_gives_a_witness(case):
    (power, terms, profile), dim = wendland(*case), case[1]
    width = 0.037
    kernel = Untraced(profile, width, 50)
    assert check_mercer(kernel, dim).verdict == "refuted"
    dip = trough(Ray(kernel), dim, width, power)
    assert dip.damping == np.inf
    assert exact_transform(power, terms, dim, dip.frequency * width) < 0


@pytest.mark.parametrize("precision", [lambda profile: profile, single])
@pytest.mark.parametrize(("smoothness", "dim"), [(0, 1), (0, 4), (1, 3), (2, 2), (2, 5)])
def test_the_troughs_of_a_kernel_on_its_limit_are_no_witness(smoothness, dim, precision):
    power, _, profile = wendland(smoothness, dim, 1)
    assert trough(Ray(Untraced(precision(profile), 0.37, 5)), dim, 0.37, power) is None
