"""The pictures hold the numbers that they claim to show."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelrules as kr
from kernelrules.plot import (
    plot_boundary,
    plot_curve,
    plot_density,
    plot_grid,
    plot_kernel,
    plot_loo,
    plot_witness,
)

X, y = make_blobs(90, centers=3, cluster_std=1.2, random_state=0)


class Radial(kr.RadialKernel):
    def __init__(self, formula):
        self.formula = formula

    def profile(self, r):
        return eval(self.formula, {"np": np, "r": r})


class Lopsided(kr.WindowKernel):
    def window(self, U):
        return 1.0 * (abs(U - 0.3).max(axis=-1) <= 1)


class Differs(kr.PairwiseKernel):
    def pairwise(self, X, Y):
        return np.array([[x != y for y in Y] for x in X])


@pytest.fixture(autouse=True)
def every_figure_renders():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def drawn(ax, label):
    return next(part for part in ax.collections if part.get_label() == label).get_offsets()


def test_kernel_shapes():
    ax = pyplot.subplots()[1]
    assert plot_kernel(["gaussian", kr.get_kernel("triangular").scaled(4), Lopsided()], ax=ax) is ax
    u = ax.lines[0].get_xdata()
    assert u.max() == 10
    assert_allclose(ax.lines[0].get_ydata(), np.exp(-(u**2)))
    assert_allclose(ax.lines[1].get_ydata(), np.maximum(1 - abs(u) / 4, 0), atol=1e-15)
    assert_array_equal(ax.lines[2].get_ydata(), abs(u - 0.3) <= 1)


def test_the_leave_one_out_curve():
    rule = kr.KernelRuleClassifier().fit(X, y)
    raw, scaled, best = plot_loo(rule).lines
    assert_array_equal(np.r_[raw.get_ydata(), scaled.get_ydata()], rule.loo_results_["loss"])
    assert best.get_ydata() == rule.loo_results_["loss"].min()


@pytest.mark.filterwarnings("ignore:.*edge")
def test_the_grid():
    Cs, gammas = [0.01, 1, 100], [0.01, 0.3, 3, 30]
    search = kr.SVCCV(Cs=Cs, gammas=gammas).fit(X, y)
    ax = plot_grid(search)
    table = ax.images[0].get_array()
    assert_array_equal(table.ravel(), search.cv_results_["mean_test_score"])
    assert ax.lines[0].get_xydata().tolist() == [[gammas.index(search.gamma_), Cs.index(search.C_)]]
    general = GridSearchCV(make_pipeline(kr.SVC()), {"svc__C": Cs[::-1], "svc__gamma": gammas})
    assert_allclose(plot_grid(general.fit(X, y)).images[0].get_array(), table, atol=0.03)
    linear = kr.SVCCV(kernel="linear", Cs=Cs).fit(X, y)
    assert plot_grid(linear).images[0].get_array().shape == (3, 1)


@pytest.mark.filterwarnings("ignore:.*edge")
def test_a_grid_with_more_parameters_shows_each_cells_best():
    own = {"kernel": kr.kernels.Polynomial(), "kernel_grid": {"gamma": [0.01, 1], "degree": [1, 2]}}
    for search in kr.SVCCV(Cs=[0.1, 1], cv=2, **own), kr.SVRCV(Cs=2, gammas=[0.3], cv=2):
        scores = search.fit(X, y).cv_results_["mean_test_score"].reshape(2, -1)
        assert_array_equal(plot_grid(search).images[0].get_array(), scores.max(1, keepdims=True))


@pytest.mark.parametrize("labels", [y, y == 0, np.array(["$a", "_b", "c$\\x$"])[y]])
def test_a_boundary_with_support_vectors_in_the_users_units(labels):
    frame = pd.DataFrame(X * [1e-3, 1e3], columns=["cost in $ or $", "mass"])
    model = make_pipeline(StandardScaler(), kr.SVC()).fit(frame, labels)
    ax = plot_boundary(model, frame, labels, resolution=30)
    assert_allclose(drawn(ax, "support vectors"), frame.to_numpy()[model[-1].support_])
    assert len(ax.get_legend().texts) == len(model.classes_) + 1
    assert np.ptp(ax.get_xlim()) < 0.02
    # A class's rows have the colour of its region.
    surface, first = ax.collections[:2]
    assert_allclose(first.get_facecolor()[0, :3], surface.to_rgba(surface.get_array().min())[:3])


def test_boundaries_of_other_models():
    model = kr.KernelLogisticRegression(landmarks=[[0, 4], [2, 1], [-30, 3]]).fit(X, y)
    ax = plot_boundary(model, X.tolist(), resolution=20)
    assert_array_equal(drawn(ax, "landmarks"), model.landmarks_)
    assert ax.get_xlim()[0] < -30
    regressor = kr.KernelRuleRegressor().fit(X, X[:, 0])
    surface = plot_boundary(regressor, X, X[:, 0], resolution=20).collections[0].get_array()
    surface = surface.reshape(20, 20)
    assert (surface[:, -1] > surface[:, 0]).all()
    outliers = plot_boundary(kr.OneClassSVM().fit(X), X, resolution=20).collections[0]
    assert len(np.unique(outliers.get_array())) == 2


@pytest.mark.parametrize(
    ("check", "title"),
    [
        (lambda: kr.check_mercer("epanechnikov", 30), "cᵀGc = -"),
        (lambda: kr.check_mercer("triangular", 2), "cᵀGc = -"),
        (lambda: kr.check_mercer(Radial("np.maximum(1 - r, 0) ** 2"), 5), "transform"),
        (lambda: kr.check_mercer(Radial("r ** -0.5"), 1), "k(x, y) = inf"),
        (lambda: kr.check_mercer(Lopsided(), 2), "k(y, x)"),
        (lambda: kr.check_mercer(Differs(), X=["a", "b", "c"]), "cᵀGc = -"),
        (lambda: kr.check_regularity(Radial("np.sinc(r)"), 3), "(i) fails"),
        (lambda: kr.check_regularity(Radial("1.0 * (abs(r - 1.5) < 0.5)"), 2), "(ii) fails"),
        (lambda: kr.check_regularity(Radial("(r <= 1) / np.sqrt(r)"), 1), "(iii) fails"),
        (lambda: kr.check_regularity(Radial("1 / (1 + r * r)"), 784), "‖u‖^−2"),
        (lambda: kr.check_regularity(Radial("np.ones_like(r)"), 1), "(iii) fails"),
    ],
)
def test_each_kind_of_witness(check, title):
    report = check()
    for copy in [report, pickle.loads(pickle.dumps(report))]:
        ax = plot_witness(copy)
        assert title in ax.get_title()
        assert ax.has_data()


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot_kernel("linear"), ValueError, "pairwise"),
        (lambda: plot_kernel([]), ValueError, "empty"),
        (lambda: plot_loo(kr.KernelRuleClassifier()), NotFittedError, "not fitted"),
        (lambda: plot_loo(kr.KernelRuleClassifier(bandwidth=1).fit(X, y)), ValueError, "'loo'"),
        (lambda: plot_grid(kr.SVC().fit(X, y)), ValueError, "SVCCV"),
        (lambda: plot_boundary(kr.SVC().fit(X[:, :1], y), X[:, :1]), ValueError, "has 1"),
        (lambda: plot_witness(kr.check_mercer("gaussian")), ValueError, "'proved'"),
        (lambda: plot_curve(kr.SVR().fit(X, y), X), ValueError, "one feature, but X has 2"),
        (lambda: plot_curve(kr.SVC().fit(X, y), X), ValueError, "a regressor"),
        (lambda: plot_curve(kr.SVR().fit(X, y), X, level=90), ValueError, "level"),
        (lambda: plot_curve(kr.KernelRidge().fit(X[:, :1], X), X[:, 0]), ValueError, "one target"),
        (lambda: plot_density(kr.OneClassSVM().fit(X), X), ValueError, "a density"),
        (lambda: plot_density(kr.KernelDensity().fit(X), np.c_[X, X]), ValueError, "has 4"),
    ],
)
def test_what_cannot_be_drawn(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    "model",
    [kr.SVC(kernel="chi2"), kr.KernelRuleClassifier(metric="haversine")],
)
def test_a_boundary_stays_where_the_model_is_defined(model, rng):
    X = rng.uniform(0, 1.57, (60, 2))
    ax = plot_boundary(model.fit(X, X[:, 0] > 0.8), X, resolution=20)
    assert set(ax.collections[0].get_array().ravel().tolist()) == {0, 1}


def test_outliers_are_left_blank():
    X = np.array([[0.0, 0], [9, 9]])
    rule = kr.KernelRuleClassifier(kernel="uniform", bandwidth=2, outlier_label=-1)
    shown = plot_boundary(rule.fit(X, ["a", "b"]), X, resolution=3).collections[0].get_array()
    assert shown.ravel().tolist() == [0, *[None] * 7, 1]


def test_a_kernel_with_widths_for_more_features_than_are_drawn():
    with pytest.raises(ValueError, match="each of the 1 features"):
        plot_kernel(kr.kernels.Gaussian().scaled([1, 2]))


def wave(rng, n=80):
    x = rng.uniform(0, 6, (n, 1))
    return x, np.sin(x[:, 0]) + rng.normal(0, 0.2, n)


def band(ax, label):
    """The lower and the upper edge of a filled band, at the curve's points."""
    part = next(part for part in ax.collections if part.get_label() == label)
    x, height = part.get_paths()[0].vertices.T
    return np.array([[f(height[x == at]) for at in np.unique(x)] for f in (min, max)])


@pytest.mark.parametrize("labels", [y, y == 0])
def test_probabilities_are_shaded(labels):
    model = kr.KernelRuleClassifier(bandwidth=2).fit(X, labels)
    surface = plot_boundary(model, X, labels, resolution=15).collections[0]
    edges = surface.get_coordinates()
    chance = model.predict_proba(((edges[1:, 1:] + edges[:-1, :-1]) / 2).reshape(-1, 2)).max(axis=1)
    assert np.corrcoef(np.ravel(surface.get_alpha()), chance)[0, 1] > 1 - 1e-9
    flat = plot_boundary(kr.SVC().fit(X, labels), X, resolution=15)
    assert np.ndim(flat.collections[0].get_alpha()) == 0 and len(flat.figure.axes) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_regressor_gets_a_colour_bar(table):
    frame, price = table({"age": X[:, 0], "size": X[:, 1]}), pd.Series(X[:, 0], name="price")
    ax = plot_boundary(kr.SVR().fit(frame, price), frame, price, resolution=9)
    assert ax.collections[0].colorbar.ax.get_ylabel() == "price" and ax.get_ylabel() == "size"


@pytest.mark.parametrize("model", [kr.KernelRidge(kernel="rbf"), kr.KernelRuleRegressor()])
@pytest.mark.parametrize("wrap", [lambda p: p, lambda p: GridSearchCV(p, {}, cv=2)])
def test_a_curve_and_its_bands_in_the_users_units(rng, model, wrap):
    x, y = wave(rng)
    fitted = wrap(make_pipeline(StandardScaler(), model)).fit(1e3 * x, y)
    ax = plot_curve(fitted, 1e3 * x, y, level=0.8, resolution=25)
    scaler, model = getattr(fitted, "best_estimator_", fitted)
    at = scaler.transform(ax.lines[0].get_xdata()[:, None])
    mean, std = model.predict(at, return_std=True)
    assert_allclose(ax.lines[0].get_ydata(), mean)
    assert_allclose(band(ax, "80% of new rows"), model.predict_interval(at, 0.8))
    assert_allclose(band(ax, "± 2 standard errors"), [mean - 2 * std, mean + 2 * std])
    assert_allclose(ax.collections[-1].get_offsets(), np.c_[1e3 * x, y])


def test_curves_with_fewer_bands(rng):
    x, y = wave(rng, 12)
    frame = pd.DataFrame({"dose": x[:, 0]})
    ax = plot_curve(kr.SVR().fit(frame, y + 99), frame["dose"])
    assert ax.get_xlabel() == "dose" and not ax.collections and ax.get_ylim()[0] > 90
    ridge = kr.KernelRidge(kernel="rbf").fit(x, y[:, None])
    assert not plot_curve(ridge, x[:, 0].tolist(), level=None).collections
    with pytest.warns(UserWarning, match="interval is not drawn.*19") as caught:
        assert band(plot_curve(ridge, x, y), "± 2 standard errors").shape == (2, 500)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("h", [0.2, 3])
def test_a_density_on_a_line_shows_its_tails(rng, unit, h):
    x = unit * rng.normal(size=(60, 1))
    model = kr.KernelDensity(bandwidth=h * unit).fit(x)
    at, heights = plot_density(model, x[:, 0]).lines[0].get_data()
    assert_allclose(np.log(heights), model.score_samples(at[:, None]))
    assert abs(trapezoid(heights, at) - 1) < 0.01


def test_peaks_narrower_than_the_grid_are_drawn():
    x = [[0], [0.123], [1]]
    heights = plot_density(kr.KernelDensity(bandwidth=1e-6).fit(x), x).lines[0].get_ydata()
    assert np.count_nonzero(heights > 1e5) == 3


@pytest.mark.parametrize(("metric", "order"), [("euclidean", [0, 1]), ("haversine", [1, 0])])
def test_a_density_on_a_plane(rng, metric, order):
    frame = pd.DataFrame(rng.normal([1.3, -2], 0.08, (60, 2)), columns=["north", "east"])
    model = kr.KernelDensity(bandwidth=0.1, metric=metric).fit(frame)
    ax = plot_density(model, frame, resolution=40)
    assert [ax.get_xlabel(), ax.get_ylabel()] == list(frame.columns[order])
    assert_array_equal(ax.collections[-1].get_offsets(), frame.iloc[:, order])
    top = next(p for part in ax.collections[-2::-1] for p in part.get_paths()[::-1] if len(p))
    assert_allclose(top.vertices.mean(axis=0), frame.mean().iloc[order], atol=0.05)
    assert ax.figure.axes[1].get_ylim()[1] == pytest.approx(
        np.exp(model.score_samples(frame).max()), rel=0.15
    )


def test_the_colour_bar_spans_targets_that_the_model_falls_short_of():
    targets = 100 * X[:, 0]
    surface = plot_boundary(kr.SVR(C=1e-3).fit(X, targets), X, targets, resolution=9).collections[0]
    assert surface.get_clim() == (targets.min(), targets.max())
