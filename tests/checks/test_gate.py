"""The check in ``fit``: its policies, its messages and its memory."""

import pickle
import threading
import warnings
from functools import partial

import numpy as np
import pytest
from known_kernels import Pairwise, Profile, confirm_mercer_witness

from kernelrules import (
    SVC,
    KernelCheckError,
    KernelCheckWarning,
    KernelLogisticRegression,
    KernelRuleClassifier,
    KernelRuleRegressor,
    RadialKernel,
    check_mercer,
)

X = np.random.default_rng(0).normal(size=(30, 2))
y = X[:, 0] > 0
calls = []


class Tailed(RadialKernel):
    def __init__(self, power):
        self.power = power

    def profile(self, r):
        calls.append(r.size)
        return (1 + r) ** -self.power


def outcome(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelCheckWarning)
        try:
            model.fit(X, y)
        except KernelCheckError:
            return "raises"
    ours = [warning for warning in caught if warning.category is KernelCheckWarning]
    assert all(warning.filename == __file__ for warning in ours)
    return {0: "silent", 1: "warns"}[len(ours)]


@pytest.mark.parametrize(
    ("policy", "refuted", "undecided"),
    [
        ("auto", "raises", "warns"),
        ("raise", "raises", "raises"),
        ("warn", "warns", "warns"),
        ("off", "silent", "silent"),
    ],
)
def test_policies(policy, refuted, undecided):
    rules = [
        KernelRuleClassifier(kernel=Tailed(power), bandwidth=1, kernel_check=policy)
        for power in (1, 2.001, 3)
    ]
    assert list(map(outcome, rules)) == [refuted, undecided, "silent"]


def test_a_kernel_is_checked_for_its_use():
    assert outcome(KernelRuleClassifier(kernel="uniform")) == "silent"
    assert outcome(KernelLogisticRegression(kernel="uniform")) == "raises"
    assert outcome(KernelLogisticRegression(kernel="uniform", penalty="identity")) == "silent"
    assert outcome(KernelLogisticRegression(kernel=Tailed(1))) == "silent"
    assert outcome(KernelLogisticRegression(kernel="sigmoid")) == "warns"


def test_the_message_gives_the_use_the_condition_the_witness_and_a_cure():
    wanted = r"(?s)KernelRuleRegressor needs a regular.*Tailed.*\(iii\).*Witness.*'gaussian'"
    with pytest.raises(KernelCheckError, match=wanted) as caught:
        KernelRuleRegressor(kernel=Tailed(1)).fit(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError)
    assert (error.report.failed, error.report.dim) == ("iii", 2)


def test_a_pairwise_kernel_is_checked_on_the_rows():
    kernel = Pairwise(lambda X, Y: np.minimum(X[:, None], Y).sum(axis=-1))
    KernelLogisticRegression(kernel=kernel).fit(abs(X), y)
    with pytest.raises(KernelCheckError, match="Mercer") as caught:
        KernelLogisticRegression(kernel=kernel).fit(X, y)
    confirm_mercer_witness(kernel, caught.value.report)


@pytest.mark.parametrize("kind", ["SVC", "precomputed", "landmarks"])
def test_a_witness_numbers_the_rows_as_the_user_does(kind):
    kernel = Pairwise(lambda X, Y: np.minimum(X[:, None], Y).sum(axis=-1))
    G, weights = kernel.pairwise(X, X), np.arange(len(X)) % 3
    model, data = {
        "SVC": (SVC(kernel=kernel), X),
        "precomputed": (SVC(kernel="precomputed", kernel_check="raise"), G),
        "landmarks": (KernelLogisticRegression(kernel=kernel), X),
    }[kind]
    with pytest.raises(KernelCheckError) as caught:
        model.fit(data, y, sample_weight=weights)
    witness = caught.value.report.witness
    rows, c = witness.rows, witness.coefficients
    np.testing.assert_array_equal(data[rows], witness.points)
    assert weights[rows].all()
    assert c @ G[np.ix_(rows, rows)] @ c == pytest.approx(witness.value)


@pytest.mark.parametrize("policy", ["auto", "off"])
def test_a_rule_refuses_a_pairwise_kernel(policy):
    with pytest.raises(ValueError, match="radial or window kernel.*pairwise"):
        KernelRuleClassifier(kernel="linear", kernel_check=policy).fit(X, y)


def test_a_check_is_repeated_only_for_new_parameters_or_dimensions():
    def searches(rule, X):
        calls.clear()
        rule.fit(X, y)
        return sum(calls) > 10_000

    rule = KernelRuleClassifier(kernel=Tailed(4.25), bandwidth=1)
    assert searches(rule, X)
    assert not searches(KernelRuleClassifier(kernel=Tailed(4.25), bandwidth=2), X)
    assert searches(rule, X[:, :1])
    assert searches(rule.set_params(kernel__power=4.5), X)
    rule.kernel.power = 1.5
    assert outcome(rule) == "raises"


def test_a_change_inside_a_parameter_is_noticed():
    power = np.array([2.0])
    kernel = Profile(lambda r: np.exp(-(r ** power[0])))
    assert check_mercer(kernel, 1).ok
    power[0] = 3
    assert not check_mercer(kernel, 1).ok


NOTEBOOK = """
POWER = 2
def raised(r, extra=0):
    return r ** (POWER + extra)
class Stable(RadialKernel):
    extra = 0
    def exponent(self, r):
        return raised(r) * r**self.extra
    def profile(self, r):
        return np.exp(-self.exponent(r))
"""


@pytest.mark.parametrize(
    "change",
    [
        "POWER = 3",
        "Stable.extra = 1",
        "Stable.exponent = lambda self, r: r**3",
        "def raised(r): return r**3",
        "raised.__defaults__ = (1,)",
        "raised.__code__ = (lambda r, extra: r**3).__code__",
    ],
)
def test_a_change_outside_the_parameters_is_noticed(change):
    cells = {"__name__": "notebook", "np": np, "RadialKernel": RadialKernel}
    exec(NOTEBOOK, cells)
    assert check_mercer(cells["Stable"](), 1).ok
    exec(change, cells)
    assert check_mercer(cells["Stable"](), 1).verdict == "refuted"


@pytest.mark.parametrize("wrap", [partial, np.vectorize])
def test_a_kernel_that_does_not_pickle_is_remembered(wrap):
    function = wrap(lambda r: 1 / (1 + r))
    assert check_mercer(Profile(function), 1) is check_mercer(Profile(function), 1)


def test_a_kernel_that_cannot_be_copied_is_named():
    kernel = Tailed(3)
    kernel.lock = threading.Lock()
    with pytest.raises(ValueError, match="Tailed.*cannot be copied.*lock"):
        KernelRuleClassifier(kernel=kernel).fit(X, y)


def test_a_refutation_keeps_its_kernel_as_it_was_but_does_not_pickle_it():
    kernel = Profile(lambda r: 1.0 * (r <= 1))
    report = check_mercer(kernel, 1)
    kernel.set_params(width=9)
    assert report._subject.width == 1
    assert pickle.loads(pickle.dumps(report))._subject is None
