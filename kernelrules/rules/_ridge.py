"""Choose a local plane's ridge by leave-one-out."""

from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np

from .._data.typing import Floats
from ..kernels import Kernel
from ._leave_one_out import LeaveOneOut

#: The bandwidth is first chosen under this ridge, which keeps a plane within 1.6 deviations.
FIRST_RIDGE = 0.1
#: From no ridge to one that leaves a twentieth of a deviation.
_RIDGES = np.r_[0, 10.0 ** np.arange(-6, -2), 10.0 ** np.arange(-2, 2.5, 0.5)]
#: Rows left out lie amid the others, and do not show what a ridge saves beyond them. So the largest
#: ridge is taken whose loss is within this factor of the least.
_AS_GOOD = 1.01


def best_ridge(loo: LeaveOneOut, kernel: Kernel, bandwidth: Floats) -> float:
    """At a given bandwidth. From the first ridge, go down while that helps, then up."""
    trial = copy(loo)

    @cache
    def loss(place: int) -> float:
        trial.estimates = replace(loo.estimates, ridge=_RIDGES[place])
        return float(trial.losses(kernel, bandwidth, np.ones(1))[0])

    place = int(np.argmin(abs(_RIDGES - FIRST_RIDGE)))
    while place and loss(place - 1) < loss(place):
        place -= 1
    least = loss(place)
    while place + 1 < len(_RIDGES) and loss(place + 1) <= _AS_GOOD * least:
        place += 1
        least = min(least, loss(place))
    return float(_RIDGES[place])


def is_far_from_first(ridge: float) -> bool:
    """Whether the bandwidth is worth choosing again."""
    return not FIRST_RIDGE / 10 < ridge < FIRST_RIDGE * 10
