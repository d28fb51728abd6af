import numpy as np
import pytest
import reference

from kernelrules import KernelRuleClassifier, KernelRuleRegressor


def test_a_report_by_hand():
    X = np.c_[np.arange(101), np.zeros(101)]
    rule = KernelRuleRegressor(kernel="uniform", bandwidth=5).fit(X, X[:, 0])
    report = rule.diagnose([[20, 0], [50, 0], [70, 0], [500, 0]])
    assert report.empty_share == 0.25
    assert report.effective_neighbours == pytest.approx(11)
    assert report.span == pytest.approx(0.1)
    assert report.uniform_span == pytest.approx(11 / 101)
    assert "25.0% of 4 queries" in str(report)


def test_windows_are_not_local_in_ten_dimensions(rng):
    X, Q = rng.random((3000, 10)), rng.random((51, 10))
    report = KernelRuleClassifier(bandwidth=0.3).fit(X, X[:, 0] > 0.5).diagnose(Q)
    W = reference.vote_weights(Q, X, "gaussian", 0.3)
    assert report.effective_neighbours == pytest.approx(np.median(1 / (W**2).sum(axis=1)))
    assert report.uniform_span == pytest.approx(report.alpha**0.1)
    assert "not local" in str(report)
