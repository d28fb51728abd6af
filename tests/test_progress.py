"""A search for bandwidths shows how much of it is left."""

import numpy as np
import pytest
from tqdm import tqdm

from kernelrules import KernelDensity, KernelRidgeCV, KernelRuleRegressor
from kernelrules._parallel import threads
from kernelrules._parallel.progress import Forecast


@pytest.fixture
def bars(monkeypatch):
    """Each bar by its label, with the count and total after every update."""
    made = {}

    class Recording(tqdm):
        def update(self, n=1):
            super().update(n)
            self.history.append((self.n, self.total))

    def make(**options):
        bar = made[options["desc"].rpartition(": ")[2]] = Recording(**options | {"delay": 0})
        bar.history = []
        return bar

    monkeypatch.setattr(threads, "tqdm", make)
    return made


@pytest.mark.parametrize(
    ("model", "label"),
    [
        *(
            (Model(kernel=kernel, bandwidth="loo-per-feature"), "leave-one-out")
            for Model in (KernelRuleRegressor, KernelDensity)
            for kernel in ("gaussian", "epanechnikov")
        ),
        (KernelRidgeCV(per_feature=True), "widths"),
    ],
)
def test_the_share_shown_follows_the_work_done(rng, bars, capsys, model, label):
    X = rng.normal(size=(120, 4))
    model.set_params(verbose=True).fit(X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.2, 120))
    done, total = np.array(bars[label].history, dtype=float).T
    assert (done <= total).all() and abs(done / total - done / done[-1]).mean() < 0.25
    assert f"{label}: 100%" in capsys.readouterr().err


def test_steady_gains_give_the_true_length(bars):
    with Forecast("descent") as progress:
        objective = progress.watch(lambda step: (0.5**step, None), 60, 0.5**30, later=5)
        for step in range(10):
            progress.advance()
            objective(step)
        assert abs(bars["descent"].total - 35) <= 3


def test_an_interrupted_search_does_not_claim_to_be_done(bars):
    with pytest.raises(KeyboardInterrupt), Forecast("descent") as progress:
        progress.expect(10)
        progress.advance()
        raise KeyboardInterrupt
    assert bars["descent"].total == 10
