"""A window that calls special functions gets a smaller search."""

import numpy as np
import pytest
from known_kernels import Window, assert_mercer, matern, norm
from scipy import special

from kernelrules.checks import _slices
from kernelrules.checks._directions import RaySet
from kernelrules.checks._expense import special_calls

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def plain_only(U):
    if type(U) is not np.ndarray:
        raise TypeError
    return np.exp(-norm(U))


@pytest.mark.parametrize(
    ("window", "calls"),
    [
        (lambda U: np.exp(-np.log1p(norm(U))), 0),
        (lambda U: matern(1.3)(abs(U)).sum(axis=-1), 5),
        (lambda U: matern(1.3)(norm(U)) + special.erfc(np.where(U > 0, U, -U).sum(axis=-1)), 2),
        (plain_only, 0),
    ],
)
def test_special_functions_are_counted(window, calls, rng):
    assert special_calls(Window(window, 3), rng.normal(size=(7, 5))) == calls


def test_a_costly_window_gets_fewer_lattices(monkeypatch):
    def points(term):
        star = RaySet(Window(lambda U: term(abs(U)).sum(axis=-1)), 5, both_ways=False)
        monkeypatch.setattr(
            _slices, "_waves", lambda _, B, side, at: len(at) * (2 * side - 1) ** len(B)
        )
        return sum(_slices.across_axes(star, True))

    assert 0 < points(special.erfc) < points(lambda r: np.exp(-r)) / 2


def test_a_costly_window_is_still_refuted():
    assert_mercer(Window(lambda U: matern(1.3)(norm(U, 3))), 5, False)
