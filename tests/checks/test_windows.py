"""Verdicts on window and pairwise kernels."""

import numpy as np
import pytest
from known_kernels import (
    WINDOWS,
    Pairwise,
    Window,
    assert_mercer,
    assert_regularity,
    confirm_mercer_witness,
)
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from kernelrules import check_mercer, check_regularity


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(name):
    function, mercer, regular = WINDOWS[name]
    kernel, dim = Window(function, 0.03, 40), 3 if mercer in (2, 3) else 2
    assert_mercer(kernel, dim, dim <= mercer)
    if isinstance(regular, str):
        assert_regularity(kernel, dim, regular)
    else:
        assert_regularity(kernel, dim, None if dim <= regular else "iii")


def test_a_window_in_many_dimensions():
    kernel = Window(WINDOWS["laplacian"][0])
    assert_mercer(kernel, 784, True)
    assert_regularity(kernel, 784, None)


def test_a_lopsided_window_is_regular_and_not_symmetric():
    kernel = Window(WINDOWS["lopsided"][0])
    assert assert_mercer(kernel, 3, False).failed == "symmetry"
    assert_regularity(kernel, 3, None)


@pytest.mark.parametrize(
    ("function", "failed"),
    [
        (pairwise.rbf_kernel, None),
        (pairwise.laplacian_kernel, None),
        (pairwise.cosine_similarity, None),
        (pairwise.polynomial_kernel, None),
        (lambda X, Y: np.exp(X @ Y.T), None),
        (lambda X, Y: X.astype(np.float32) @ Y.astype(np.float32).T, None),
        (lambda X, Y: np.zeros((len(X), len(Y))), None),
        (pairwise.sigmoid_kernel, "positivity"),
        (lambda X, Y: -cdist(X, Y), "positivity"),
        (lambda X, Y: np.exp(-(cdist(X, Y) ** 3)), "positivity"),
        (lambda X, Y: X @ np.tanh(Y).T, "symmetry"),
        (lambda X, Y: 1 / cdist(X, Y), "finite"),
    ],
)
@pytest.mark.parametrize("given", [False, True])
def test_pairwise_kernels_of_vectors(function, failed, given, rng):
    kernel = Pairwise(function)
    report = check_mercer(kernel, 3, X=rng.normal(size=(500, 3)) if given else None)
    assert (report.verdict, report.failed) == ("refuted" if failed else "passed", failed)
    if failed:
        confirm_mercer_witness(kernel, report)


@pytest.mark.parametrize(
    ("similarity", "failed"),
    [
        (lambda x, y: len(set(x) & set(y)), None),
        (lambda x, y: bool(set(x) & set(y)), "positivity"),
        (lambda x, y: x in y, "symmetry"),
    ],
)
def test_pairwise_kernels_of_strings(similarity, failed):
    kernel = Pairwise(lambda X, Y: [[similarity(x, y) for y in Y] for x in X])
    report = check_mercer(kernel, X=["a", "ab", "b", "bc", "c"])
    assert (report.ok, report.failed) == (not failed, failed)
    if failed:
        confirm_mercer_witness(kernel, report)


def test_a_pairwise_kernel_is_judged_on_its_own_domain(rng):
    overlap = Pairwise(lambda X, Y: np.minimum(X[:, None], Y).sum(axis=-1))
    assert check_mercer(overlap, X=rng.random((80, 4))).ok
    assert check_mercer(overlap, 4).verdict == "refuted"
    assert check_mercer(Pairwise(pairwise.rbf_kernel), X=sparse.eye(30)).ok


def test_bad_arguments():
    with pytest.raises(ValueError, match="pairwise"):
        check_regularity("linear", 2)
    with pytest.raises(ValueError, match="dim is 3, but X has 2"):
        check_mercer("linear", 3, X=np.eye(2))
    with pytest.raises(ValueError, match="pass sample rows as X"):
        check_mercer(Pairwise(lambda X, Y: [[x.count(y) for y in Y] for x in X]))
