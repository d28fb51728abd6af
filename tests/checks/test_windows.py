"""Verdicts on window and pairwise kernels."""

import numpy as np
import pytest
from known_kernels import (
    PROFILES,
    WINDOWS,
    Pairwise,
    Window,
    assert_mercer,
    assert_regularity,
    confirm_mercer_witness,
    norm,
    plus,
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


def test_a_norm_that_fails_on_three_axes_is_found_among_many():
    kernel = Window(lambda U: np.exp(-norm(U, 4)))
    witness = check_mercer(kernel, 200).witness
    points, c = witness.points[:, witness.points.any(axis=0)], witness.coefficients
    assert c @ np.exp(-cdist(points, points, "minkowski", p=4)) @ c < -1e-6


def test_a_stretched_radial_kernel_is_recognised_among_many_axes():
    kernel = Window(lambda U: plus(1 - norm(U * np.linspace(1, 5, U.shape[-1]))) ** 2)
    assert_mercer(kernel, 200, False)


@pytest.mark.parametrize(("dim", "rank", "order"), [(4, 3, 1), (40, 39, 2), (200, 5, 2)])
def test_a_window_of_a_projection_does_not_pass_as_regular(dim, rank, order, rng):
    projection = rng.normal(size=(dim, rank)) / dim**0.5
    assert not check_regularity(Window(lambda U: np.exp(-norm(U @ projection, order))), dim).ok


@pytest.mark.parametrize("dim", [4, 400])
def test_cancellation_in_one_coordinate_is_no_witness(dim):
    kernel = Window(lambda U: PROFILES["fejer"][0](U).prod(axis=-1))
    assert check_mercer(kernel, dim).verdict != "refuted"
    assert check_regularity(kernel, dim).verdict != "refuted"


def test_a_product_of_densities_close_to_underflow():
    kernel = Window(lambda U: (np.exp(-U * U / 2) / np.sqrt(2 * np.pi)).prod(axis=-1), 1, 1e-6)
    assert_mercer(kernel, 784, True)


def test_a_low_plateau_around_a_peak_meets_the_second_condition():
    assert_regularity(Window(lambda U: np.exp(-(U != 0).sum(axis=-1))), 100, "iii")


def test_missing_values_are_not_blamed_on_the_kernel():
    with pytest.raises(ValueError, match="X contains NaN"):
        check_mercer(Pairwise(lambda X, Y: X @ Y.T), X=[[1.0, np.nan], [0.0, 1.0]])
