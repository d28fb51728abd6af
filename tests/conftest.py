import matplotlib
import numpy as np
import pytest

from kernelrules._engine import isa

matplotlib.use("Agg")


@pytest.fixture(params=isa.AVAILABLE)
def build(request):
    """Run a test on each build of the vector code that this machine can run."""
    with isa.using(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
