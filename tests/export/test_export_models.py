"""Every model, in onnxruntime against itself."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_kernels import matern
from scipy import sparse, special
from sklearn.base import clone, is_classifier

import kernelrules as kr
from kernelrules import kernels as k
from kernelrules.export import _models, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Plugin(kr.RadialKernel):
    def __init__(self, function):
        self.function = function

    def profile(self, r):
        return self.function(r)


class Logistic(kr.RadialKernel):
    def profile(self, r):
        return 2 * special.expit(-r)

    def log_profile(self, r):
        return np.log(2) - np.logaddexp(0, r)


WINDOWS = {
    **{name: name for name in ["gaussian", "uniform", "epanechnikov", "triangular", "biweight"]},
    **{name: name for name in ["tricube", "exponential", "matern32", "matern52"]},
    "sum": k.Gaussian() + 0.5 * k.Matern32().scaled(3),
    "product": 3 * k.Exponential() * k.Epanechnikov().scaled(2),
    "stretched": k.Matern52().scaled([1, 2, 0.5]),
    "by columns": k.Gaussian().on([0, 2]) * k.Triangular().on([1]).scaled(2),
    "askey": Plugin(lambda r: np.maximum(1 - r, 0) ** 2.5),
    "bessel": Plugin(matern(1.3)),
    "erfc": Plugin(special.erfc),
    "interpolated": Plugin(lambda r: np.interp(r, [0, 1, 3], [1, 0.2, 0])),
    "sech": Plugin(lambda r: 1 / np.cosh(r)),
    "softplus": Plugin(lambda r: np.log1p(np.exp(-r * r))),
    "with logs": Logistic().scaled(2) * k.Gaussian(),
}
PAIRWISE = {
    **{name: name for name in ["linear", "poly", "sigmoid", "laplacian", "chi2", "cosine"]},
    **{name: name for name in ["tanimoto", "intersection", "minmax"]},
    "some columns": k.Gaussian().on([2, 0]),
    "radial and linear": k.Gaussian() + 0.3 * k.Linear(),
    "mixed": 2 * (k.Chi2().on([0, 1]) * k.Matern32().on([2]) + k.Polynomial(2)).scaled([1, 2, 3]),
    "wave": Plugin(lambda r: np.where(r == 0, 1, 2 * special.j1(r) / r)),
}


def fitted(model, X, labels, y, **options):
    return clone(model).fit(X, labels if is_classifier(model) else y, **options)


def test_every_estimator_is_covered(models):
    public = {getattr(kr, name) for name in kr.__all__}
    estimators = {cls for cls in public if hasattr(cls, "fit")}
    assert estimators == set(_models.WRITERS) == {*map(type, models), kr.LandmarkFeatures}


@pytest.mark.parametrize("form", ["two classes", "sparse", "frame far from the origin"])
def test_a_model(agree, rng, table, model, form):
    X, labels, y, queries = table(n_classes=2 if form == "two classes" else 4)
    if form == "sparse":
        X = sparse.csr_array(X * (X > 0.4) * [1, 0, 1])
    elif form != "two classes":
        X, queries = (pd.DataFrame(rows + 1e6, columns=list("abc")) for rows in (X, queries))
    agree(fitted(model, X, labels, y, sample_weight=rng.integers(0, 4, len(y))), queries)


def test_the_inputs_and_outputs_are_as_promised(table):
    X, labels, y, _ = table()
    for model, names in [
        (kr.SVC(), ["predict", "decision_function"]),
        (kr.SVC(probability=True), ["predict", "predict_proba"]),
        (kr.SVR(), ["predict"]),
        (kr.KernelDensity(), ["score_samples"]),
    ]:
        graph = to_onnx(fitted(model, X, labels, y))
        assert [(x.name, x.type.tensor_type.elem_type) for x in graph.graph.input] == [("X", 11)]
        assert [output.name for output in graph.graph.output] == names
        assert [opset.domain for opset in graph.opset_import] == [""]


@pytest.mark.parametrize("name", [*WINDOWS, *PAIRWISE])
def test_a_kernel_in_an_svm(agree, table, name):
    X, labels, _, queries = table()
    X[0] = queries[0] = 0
    model = kr.SVC(kernel=(WINDOWS | PAIRWISE)[name], gamma=0.4, kernel_check="off")
    agree(model.fit(X, labels), queries[:-2])


@pytest.mark.parametrize("name", WINDOWS)
def test_a_kernel_in_a_rule_and_a_density(agree, table, name):
    X, labels, y, queries = table()
    options = {"kernel": WINDOWS[name], "bandwidth": 0.6, "kernel_check": "off"}
    agree(kr.KernelRuleClassifier(**options).fit(X, labels), queries)
    agree(kr.KernelDensity(**options).fit(X), queries)


@pytest.mark.parametrize("kernel", ["exponential", "laplacian", "tanimoto", "cosine", "chi2"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_features_in_clusters_far_apart(agree, table, kernel, form):
    X, _, y, queries = table(d=43)
    X[::2] += 1e6
    X[:, 5:9] = 0
    model = kr.KernelRidge(kernel=kernel, gamma=0.05, kernel_check="off").fit(form(X), y)
    agree(model, np.vstack([queries, X[:6], X[:6] + 1e-4]))


@pytest.mark.parametrize("classes", [[False, True], [3, -7], [2.0, 5.0], ["b", "a"]], ids=str)
def test_labels_keep_their_kind(agree, table, classes):
    X, _, y, queries = table()
    labels = pd.Series(np.array(classes)[1 * (y > 1)])
    found = agree(kr.SVC().fit(X, labels), queries)[0]
    assert type(found.tolist()[0]) is type(classes[0])


def test_tied_votes_of_pairs_go_where_the_model_sends_them(agree, rng):
    X, labels, queries = rng.normal(size=(60, 2)), np.arange(60) % 5, rng.normal(size=(300, 2))
    first, confident = (
        agree(kr.SVC(C=10, break_ties=flag).fit(X, labels), queries)[0] for flag in (False, True)
    )
    assert (first != confident).any()


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_svm_that_was_finished_on_monomials(agree, rng, kernel, form):
    X = rng.normal(size=(300, 3))
    labels = np.digitize(X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=300), [-0.5, 0.5])
    X = X * [1, 1e8 if kernel == "linear" else 1e3, 0]
    model = kr.SVC(kernel=kernel, degree=2, gamma=1, coef0=1).fit(form(X), labels)
    assert model._explicit is not None
    agree(model, X[:50] + 1)
    some = {name: model._explicit[name][1:2] for name in ("problems", "weights", "intercepts")}
    model._explicit |= some
    model.dual_coef_ = 0 * model.dual_coef_  # What is left of them would be all rounding.
    agree(pickle.loads(pickle.dumps(model)), X[:50] + 1)


def test_an_svm_whose_dual_coefficients_do_not_give_its_predictions(agree, rng):
    t = np.arange(30.0)[:, None]
    model = kr.SVR(kernel="poly", degree=4).fit(1990 + t, t[:, 0] / 2 + rng.normal(size=30))
    matrix = (model.support_vectors_ @ (1990.5 + t).T / t.var()) ** 4
    (found,) = agree(model, 1990.5 + t)
    assert abs(model.dual_coef_ @ matrix + model.intercept_ - found).max() > 1e-3


def test_a_linear_svm_on_timestamps(agree, rng):
    t = np.arange(200.0)[:, None]
    X, y = 1.7e12 + 8.64e7 * t, t[:, 0] / 10 + rng.normal(size=200)
    agree(kr.SVR(kernel="linear").fit(X, y), X + 1e7)


@pytest.mark.parametrize(
    "kernel", [k.Linear(), k.Polynomial(2), k.Gaussian() + k.Linear()], ids=str
)
def test_ridge_with_a_kernel_of_few_features(agree, table, kernel):
    X, _, y, queries = table()
    agree(kr.KernelRidge(kernel=kernel, alpha=1e-3).fit(X + 5, y), queries[:-4] + 5)


def test_a_model_whose_own_values_are_rounding_is_exported_with_a_warning(table):
    X, _, y, _ = table()
    model = kr.KernelRidge(kernel=k.Polynomial(2), alpha=1e-6).fit(X + 100, y)
    with pytest.warns(UserWarning, match="terms of this KernelRidge cancel"):
        to_onnx(model)


def test_an_svm_without_support_vectors(agree, table):
    X, _, y, queries = table()
    model = kr.SVR(epsilon=100).fit(X, y)
    assert not len(model.support_)
    agree(model, queries)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_several_targets(agree, table, models, n_targets):
    X, _, y, queries = table()
    targets = y[:, None] * np.arange(1, 1 + n_targets) + 1000
    for model in models:
        if model.__sklearn_tags__().target_tags.multi_output:
            agree(clone(model).fit(X, targets), queries)


@pytest.mark.parametrize("n_queries", [0, 1, 7, 23])
def test_a_batch_of_any_size_is_cut_into_blocks(load, table, monkeypatch, n_queries):
    X, labels, _, queries = table()
    monkeypatch.setattr(_models, "_BLOCK_VALUES", 7 * len(X))
    model = kr.KernelRuleClassifier(bandwidth=0.5).fit(X, labels)
    winners, shares = load(to_onnx(model)).run(None, {"X": queries[:n_queries]})
    assert winners.tolist() == model.predict(queries)[:n_queries].tolist()
    np.testing.assert_allclose(shares, model.predict_proba(queries)[:n_queries], atol=1e-9)


@pytest.mark.parametrize("name", ["svc", "rule", "rule-sparse", "rule-regressor", "landmark-svc"])
def test_a_model_that_an_earlier_release_saved(agree, name):
    path = Path(__file__).parents[1] / "released" / "format-1" / f"{name}.pickle"
    agree(pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))["queries"])
