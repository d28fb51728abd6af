import signal

import matplotlib
import numpy as np
import pytest

from kernelrules._engine import isa

matplotlib.use("Agg")
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=isa.AVAILABLE)
def build(request):
    """Run a test on each build of the vector code that this machine can run."""
    with isa.using(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
