"""Declared domains, and the row numbers of a witness."""

import numpy as np
import pandas as pd
import pytest
from known_kernels import Pairwise, confirm_mercer_witness, gauss
from scipy import sparse
from scipy.spatial.distance import cdist

from kernelrules import RadialKernel, check_mercer
from kernelrules.checks._reports import renumbered
from kernelrules.kernels import Chi2, Gaussian, Linear
from kernelrules.kernels._domain import check_domain, domain_of
from kernelrules.testing import check_kernel


class Declaring(Pairwise):
    def __init__(self, function, domain):
        self.function = function
        self.domain = domain


def overlap(X, Y):
    return np.minimum(X[:, None], Y).sum(axis=-1)


def chi2(X, Y):
    return np.exp(-((X[:, None] - Y) ** 2 / (X[:, None] + Y)).sum(axis=-1))


def jaccard(X, Y):
    assert np.isin(X, (0, 1)).all()
    return overlap(X, Y) / np.maximum(X[:, None], Y).sum(axis=-1)


def shares_a_feature(X, Y):
    assert np.isin(X, (0, 1)).all()
    return X @ Y.T > 0


@pytest.mark.parametrize("dim", [3, 12])
@pytest.mark.parametrize(
    ("function", "domain", "sound"),
    [
        (overlap, "nonnegative", True),
        (chi2, "nonnegative", True),
        (lambda X, Y: np.maximum(X[:, None], Y).sum(axis=-1), "nonnegative", False),
        (lambda X, Y: 1.0 * (X @ Y.T > 0), "nonnegative", False),
        (jaccard, "binary", True),
        (shares_a_feature, "binary", False),
        (lambda X, Y: cdist(X, Y, "cityblock") <= 1, "binary", False),
    ],
)
def test_a_kernel_is_checked_on_its_domain(function, domain, sound, dim):
    kernel = Declaring(function, domain)
    report = check_mercer(kernel, dim)
    assert bool(report) is report.ok is sound
    if not report:
        confirm_mercer_witness(kernel, report)
        check_domain(kernel, report.witness.points)
        assert report.witness.rows is None


def test_without_a_dimension_there_are_enough_binary_rows():
    assert not check_mercer(Declaring(lambda X, Y: np.minimum(X @ Y.T, 6), "binary"))


@pytest.mark.parametrize(("function", "domain"), [(chi2, "nonnegative"), (jaccard, "binary")])
def test_conformance_is_tested_on_the_domain(function, domain):
    kernel = Declaring(function, domain)
    assert all(check_kernel(kernel, dims=[1, 4]))
    for check in (check_kernel, check_mercer):
        with pytest.raises(ValueError, match=r"X\[0, 0\] is -1") as caught:
            check(kernel, X=-np.ones((3, 2)))
        assert not isinstance(caught.value, AssertionError)


def test_a_composite_has_the_strictest_domain_of_its_parts():
    counts, bits = Declaring(overlap, "nonnegative"), Declaring(jaccard, "binary")
    assert domain_of(Linear() + Gaussian()) is None
    assert domain_of(2 * counts + Gaussian()) == "nonnegative"
    assert domain_of(counts * (Linear() + bits)) == "binary"
    assert check_mercer(Pairwise(overlap) * counts, 3)


class Raising(Pairwise):
    @property
    def domain(self):
        raise RuntimeError


class Radial(RadialKernel):
    domain = "nonnegative"
    profile = staticmethod(gauss)


def test_an_attribute_that_only_shares_the_name_declares_nothing():
    others = ["time", (0, 1), np.arange(3), {"binary": 1}, np.array(["binary"]), len]
    for kernel in [Raising(overlap), Radial(), *(Declaring(overlap, other) for other in others)]:
        assert domain_of(kernel) is None
        check_domain(kernel, -np.ones((2, 2)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("domain", "value", "word"),
    [("nonnegative", -1e-300, "negative"), ("binary", 0.5, "binary"), ("binary", -1.0, "binary")],
)
def test_a_row_outside_the_domain_is_named(form, domain, value, word):
    kernel, X = Declaring(overlap, domain), np.array([[1, -0.0], [0, 0], [0, 0], [1, 1]])
    check_domain(kernel, form(X))
    check_domain(kernel, form(0 * X))
    check_domain(kernel, np.array(["01", "-1"], dtype=object))
    X[2, 1] = value
    with pytest.raises(ValueError, match=rf"Declaring.* needs .*{word}.*X\[2, 1\] is {value}"):
        check_domain(kernel, form(X))


@pytest.mark.parametrize("count", [30, 3000])
@pytest.mark.parametrize(
    "function", [overlap, lambda X, Y: X @ np.tanh(Y).T, lambda X, Y: np.sqrt(X @ Y.T)]
)
def test_a_witness_in_given_data_has_its_row_numbers(function, count, rng):
    X = rng.normal(size=(count, 3))
    report = check_mercer(Pairwise(function) + 1e-3 * Linear(), X=X)
    np.testing.assert_array_equal(X[report.witness.rows], report.witness.points)
    assert f"rows [{report.witness.rows[0]}, " in str(report)
    kept = np.arange(1, count, 2)
    witness = renumbered(check_mercer(Pairwise(function), X=X[kept]), kept).witness
    np.testing.assert_array_equal(X[witness.rows], witness.points)


def test_row_numbers_of_sparse_rows_and_of_objects(rng):
    X = sparse.csr_array(rng.poisson(0.5, (500, 4)))
    witness = check_mercer(Pairwise(lambda X, Y: (X @ Y.T).sign()), X=X).witness
    np.testing.assert_array_equal(X[witness.rows].toarray(), witness.points.toarray())
    words = np.array(["".join(rng.choice(list("abcdef"), 2)) for _ in range(100)])
    kernel = Pairwise(lambda X, Y: [[bool(set(x) & set(y)) for y in Y] for x in X])
    witness = check_mercer(kernel, X=words).witness
    assert list(words[witness.rows]) == list(witness.points)


@pytest.mark.parametrize("check", [check_mercer, check_kernel])
@pytest.mark.parametrize("kernel", [Chi2(), Chi2().on("b") + Gaussian().on("a")])
def test_both_checks_hold_a_built_in_against_the_given_table(rng, check, kernel):
    table = pd.DataFrame(rng.random((30, 2)), columns=["a", "b"])
    assert np.all(check(kernel, X=table))
    table.loc[3, "b"] = -1
    with pytest.raises(ValueError, match=r"negative values, but X\[3, 1\] is -1"):
        check(kernel, X=table)
