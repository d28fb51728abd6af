import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

from kernelrules import KernelRuleClassifier


def fit(X, y, weights=None, **params):
    X = np.reshape(X, (len(y), -1))
    return KernelRuleClassifier(**params).fit(X, y, weights)


@pytest.mark.parametrize(
    ("kernel", "h", "share"), [("gaussian", 1, 0.531689), ("epanechnikov", 2, 0.594595)]
)
def test_shares_by_hand(build, kernel, h, share):
    rule = fit([0, 1, 2], [0, 1, 1], kernel=kernel, bandwidth=h)
    assert rule.predict_proba([[0.5]])[0, 1] == pytest.approx(share, abs=5e-7)


@pytest.mark.parametrize(("a", "b", "h"), [(3, 4, 5), (5, 12, 13)])
@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_edge_is_inside(build, a, b, h, shift):
    rule = fit(
        np.array([[a, b], [-a, -b], [0, 1]]) + shift, [1, 1, 0], kernel="uniform", bandwidth=h
    )
    assert_allclose(rule.predict_proba([[shift, shift]]), [[1 / 3, 2 / 3]], atol=1e-15)


@pytest.mark.parametrize("kernel", reference.PROFILES)
@pytest.mark.parametrize("atol", [1e-10, 1e-2])
def test_a_tie_goes_to_the_first_class(build, rng, kernel, atol):
    rule = fit([0, 2], [1, 0], kernel=kernel, bandwidth=1.5, atol=atol)
    assert rule.predict([[1]]) == [0]
    assert_array_equal(rule.predict_proba([[1]]), [[0.5, 0.5]])
    # Mirror images about the query, in many dimensions and away from the origin.
    offsets, query = rng.integers(-3, 4, (9, 40)), rng.integers(0, 50, (1, 40))
    X = np.vstack([query + offsets, query - offsets[::-1], query + 40])
    rule = fit(X, [1] * 9 + [0] * 9 + [2], kernel=kernel, bandwidth=17, atol=atol)
    assert rule.predict(query) == rule.predict_proba(query).argmax() == 0


def test_empty_windows():
    def rule(policy):
        return fit([0, 1, 10], [0, 0, 1], kernel="uniform", bandwidth=1, empty_window=policy)

    assert rule("nearest").predict([[20]]) == [1]
    assert rule("first").predict([[20]]) == [0]
    assert_allclose(rule("prior").predict_proba([[20]]), [[2 / 3, 1 / 3]])
    for method in ["predict", "predict_proba", "vote_weights"]:
        with pytest.raises(ValueError, match="2 of 3 queries have an empty window"):
            getattr(rule("raise"), method)([[20], [0], [5]])
    for policy, weights in [("nearest", [0, 0, 1]), ("first", [0, 0, 0]), ("prior", [1 / 3] * 3)]:
        assert_allclose(rule(policy).vote_weights([[20]]).toarray(), [weights])


def test_equally_near_rows_share_an_empty_window():
    rule = fit([0, 0, 20], [0, 1, 1], [2, 1, 1], kernel="uniform", bandwidth=1)
    assert_array_equal(rule.predict_proba([[10]]), [[0.5, 0.5]])


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "matern32", "matern52"])
@pytest.mark.parametrize("h", [0.01, 1e-100])
def test_votes_do_not_underflow(build, kernel, h):
    rule = fit([0, 1, 10], [0, 0, 1], kernel=kernel, bandwidth=h, empty_window="raise")
    assert_array_equal(rule.predict_proba([[20]]), [[0, 1]])
    assert rule.predict([[20]]) == [1]


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
@pytest.mark.parametrize("d", [3, 50])
def test_timestamps_and_far_clusters(build, rng, kernel, d):
    X, y, Q = rng.integers(0, 9, (300, d)), rng.integers(0, 3, 300), rng.integers(0, 9, (40, d))
    h = 3.5 * d**0.5
    expected = reference.shares(Q, X, y, kernel, h)
    for rows, labels in [
        (X + 1.7e9, y),
        (np.vstack([X + 1.7e9, X + 0.7e9, X + 0.7e9]), np.r_[y, y, y]),
    ]:
        found = fit(rows, labels, kernel=kernel, bandwidth=h).predict_proba(Q + 1.7e9)
        assert_allclose(found, expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("bandwidth", ["loo", "loo-per-feature", "rate"])
def test_one_class_and_a_class_of_one_row(rng, bandwidth):
    X = rng.normal(size=(30, 2))
    assert_array_equal(fit(X, ["a"] * 30, bandwidth=bandwidth).predict_proba(X), 1)
    assert fit(X[:1], ["a"], bandwidth=bandwidth).predict(X[1:2]) == ["a"]
    assert_allclose(
        fit(np.ones(4), [0, 1, 1, 1], bandwidth=bandwidth).predict_proba([[7]]), [[0.25, 0.75]]
    )
    X[0] += 50
    lone = fit(X, ["b"] + ["a"] * 29, bandwidth=bandwidth).predict_proba(X)[:, 1]
    assert lone.argmax() == 0


def test_class_weights_multiply_the_votes(rng):
    X, y, weights = rng.normal(size=(80, 2)), rng.integers(0, 3, 80), rng.random(80)
    for class_weight, factors in [
        ({0: 3, 2: 0}, [3, 1, 0]),
        ("balanced", 1 / np.bincount(y, weights)),
    ]:
        found = fit(X, y, weights, bandwidth=1, class_weight=class_weight).predict_proba(X)
        assert_allclose(
            found,
            reference.shares(X, X, y, "gaussian", 1, weights * np.take(factors, y)),
            atol=1e-10,
        )


def test_vote_weights_keep_the_given_order_and_the_largest(rng):
    X, weights = rng.normal(size=(400, 2)), rng.integers(0, 3, 400) * rng.random(400)
    rule = fit(X, X[:, 0] > 0, weights, bandwidth=0.5)
    W = reference.vote_weights(X[:9], X, "gaussian", 0.5, weights)
    assert_allclose(rule.vote_weights(X[:9]).toarray(), W, atol=1e-14)
    largest = W * (np.sort(W)[:, -5, None] <= W)
    assert_allclose(rule.vote_weights(X[:9], top=5).toarray(), largest, atol=1e-14)
    flat = fit(np.arange(9), np.arange(9) % 2, kernel="uniform", bandwidth=2)
    assert flat.vote_weights([[4]], top=2).indices.tolist() == [2, 3]


def test_digits_by_default():
    X, y = load_digits(return_X_y=True)
    assert fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.98


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bandwidth": -1}, "bandwidth must be a positive"),
        ({"bandwidth": np.nan}, "bandwidth must be a positive"),
        ({"bandwidth": None}, "bandwidth must be a positive"),
        ({"bandwidth": [1, 2, 3]}, "each of the 1 features"),
        ({"bandwidth": "scott"}, "'loo', 'loo-per-feature', 'rate'"),
        ({"bandwidth": lambda n, d: 0}, "result of the bandwidth callable"),
        ({"empty_window": "last"}, "empty_window must be one of"),
        ({"atol": -1}, "atol must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"class_weight": {5: 1}}, r"class_weight names \[5\]"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\]"),
        ({"class_weight": {0: 0, 1: 0}}, "zero for every class"),
        ({"kernel": "linear"}, "needs a radial or window kernel"),
        ({"kernel_check": "maybe"}, "kernel_check"),
    ],
)
def test_a_bad_parameter_is_named_and_loses_nothing(params, message):
    rule = KernelRuleClassifier(**params)
    with pytest.raises(ValueError, match=message):
        rule.fit([[0], [1]], [0, 1])
    with pytest.raises(NotFittedError):
        rule.predict([[0]])
    fitted = fit([5, 9], ["a", "b"], bandwidth=1)
    defaults = fitted.get_params()
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**params).fit([[0], [1]], [0, 1])
    assert fitted.set_params(**defaults).predict([[8]]) == ["b"]


def test_a_model_keeps_its_own_rows(rng):
    X = rng.normal(size=(50, 30))
    rule, Q = fit(X, np.arange(50) % 2, bandwidth=3), X.copy()
    before = rule.predict_proba(Q)
    X[:] = 0
    assert_array_equal(rule.predict_proba(Q), before)


def test_the_first_class_is_one_that_has_weight():
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=1, empty_window="first")
    assert rule.fit([[0], [1], [2]], [0, 1, 2], [0, 1, 1]).predict([[9]]) == 1
