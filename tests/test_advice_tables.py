"""`advise` on tables as they come: the pipeline fits, and finds what the column holds."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import train_test_split

from kernelrules import advise
from kernelrules._data import cells

pytestmark = pytest.mark.filterwarnings("error")
N = 400
DAY = pd.Timestamp("2020-01-01")


def held_out(X, y):
    """The advice, and its score on a quarter of the rows, after cloning and pickling."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    advice = advise(X, y)
    model = pickle.loads(pickle.dumps(clone(advice.estimator).fit(X, y)))
    if not hasattr(model, "classes_"):
        return advice, r2_score(y_test, model.predict(X_test))
    return advice, balanced_accuracy_score(
        np.asarray(y_test, str), model.predict(X_test).astype(str)
    )


def sentences(rng, side):
    words = [f"word{i}" for i in range(60)]
    return [" ".join([*rng.choice(words, 5), "fine" if up else "awful"]) for up in side]


def tiers(x):
    return pd.Series(np.array(["a", "b", "c", "d"])[(4 * x).astype(int)])


def stamps(x):
    return pd.Series(DAY + pd.to_timedelta((300 * x).round(), "D"))


#: From x, uniform on (0, 1): a column that shows whether x > 1/2, and words of the reason.
COLUMNS = {
    "str": (tiers, "one-hot"),
    "object": (lambda x: tiers(x).astype(object), "one-hot"),
    "string": (lambda x: tiers(x).astype("string"), "one-hot"),
    "category": (lambda x: tiers(x).astype("category"), "one-hot"),
    "numbered category": (lambda x: pd.Categorical((4 * x).astype(int)), "one-hot"),
    "mixed": (lambda x: pd.Series([7 if v > 0.5 else "a" for v in x]), "one-hot"),
    "bool": (lambda x: pd.Series(x > 0.5, dtype=object), "unscaled"),
    "boolean": (lambda x: pd.array(x > 0.5, "boolean"), "unscaled"),
    "Int64": (lambda x: pd.array((50 * x).astype(int), "Int64"), "standardised"),
    "Float32": (lambda x: pd.array(x, "Float32"), "standardised"),
    "arrow": (lambda x: pd.array(x, "double[pyarrow]"), "standardised"),
    "Decimal": (lambda x: [Decimal(f"{v:.3f}") for v in x], "standardised"),
    "digits": (lambda x: [f" {v:.4f}" for v in x], "numbers as text"),
    "money": (lambda x: [f"${3000 * v:,.2f}" for v in x], "numbers as text"),
    "comma": (lambda x: [f"{v:.3f}".replace(".", ",") for v in x], "decimal comma"),
    "unit": (lambda x: [f"{90 * v:.1f} kg" for v in x], "without 'kg'"),
    "brackets": (lambda x: [f"{v:.3f}" if v > 0.5 else f"({v:.3f})" for v in x], "as text"),
    "spellings": (
        lambda x: [v.upper() + " " if i % 2 else v for i, v in enumerate(tiers(x))],
        "case",
    ),
    "sentinel": (lambda x: np.where((np.arange(N) % 3 == 0) & (x < 0.5), -999, x), "ranks"),
    "sparse": (lambda x: pd.arrays.SparseArray(x, fill_value=0.0), "standardised"),
    "typed clock": (lambda x: [f"{int(24 * v)}:{int(1e4 * v) % 60:02}" for v in x], "times as"),
    "pm": (lambda x: stamps(x).dt.strftime("%m/%d/%Y %I:%M %p"), "%I:%M %p"),
    "tags": (lambda x: [s.replace(" ", "|") for s in COLUMNS["text"][0](x)], "TF-IDF"),
    "chinese": (
        lambda x: [f"这家店{chr(0x5000 + i)}很{'差好'[int(2 * v)]}" for i, v in enumerate(x)],
        "pairs",
    ),
    "typos": (lambda x: ["oops", "?", *map(str, x[2:])], "as text"),
    "zeros": (lambda x: [f"0{int(4 * v)}" for v in x], "leading zeros"),
    "skewed": (lambda x: np.exp(30 * x), "ranks"),
    "wild": (lambda x: np.where(np.arange(N) % 50, x, 1e9), "ranks"),
    "datetime": (stamps, "time elapsed"),
    "zoned": (lambda x: stamps(x).dt.tz_localize("Asia/Tokyo"), "time elapsed"),
    "date": (lambda x: stamps(x).dt.date, "time elapsed"),
    "period": (lambda x: stamps(x).dt.to_period("M"), "time elapsed"),
    "iso": (lambda x: stamps(x).dt.strftime("%Y-%m-%dT%H:%M:%S.5Z"), "ISO 8601"),
    "day first": (lambda x: stamps(x).dt.strftime("%d/%m/%Y"), "read as %d/%m/%Y"),
    "duration": (lambda x: pd.to_timedelta(x, "h"), "in days"),
    "clock": (lambda x: [datetime.time(int(24 * v), 5) for v in x], "in days"),
    "text": (lambda x: sentences(np.random.default_rng(0), x > 0.5), "TF-IDF"),
}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column_is_read(rng, kind, gaps):
    x, (make, words) = rng.random(N), COLUMNS[kind]
    X = pd.DataFrame({"signal": make(x), "noise": rng.normal(0, 1e4, N), "side": tiers(x[::-1])})
    if gaps:
        X["signal"] = X["signal"].mask(rng.random(N) < 0.04)
    advice, score = held_out(X, x > 0.5)
    assert score > 0.85 and words in advice.reason and "'signal'" in advice.reason
    model = advice.estimator.fit(X, x > 0.5)
    # A file of few rows gives an empty column any type.
    for gap in np.nan, None:
        assert len(set(model.predict(X[:3].assign(signal=gap, noise=gap, side=gap)))) == 1


def customers(rng, n=N):
    x = rng.random(n)
    return x, {
        "customer_id": rng.permutation(n).tolist(),
        "token": [f"{i:x}-z" for i in rng.permutation(n)],
        "income": [None if i % 20 == 0 else float(v) for i, v in enumerate(x)],
        "home": [None if i % 9 == 0 else v for i, v in enumerate(tiers(rng.random(n)))],
        "member": [None if i % 7 == 0 else bool(i % 2) for i in range(n)],
        "joined": [day.date() for day in stamps(rng.random(n))],
        "country": ["NZ"] * n,
        "blank": [None] * n,
    }


def test_every_library_gives_one_model_of_scikit_learns_transformers(rng):
    x, columns = customers(rng)
    frame = pd.DataFrame(columns)
    advice = advise(frame, x > 0.5)
    for name, why in ("customer_id", "is an ID"), ("token", "seldom"), ("country", "is constant"):
        assert f"{name!r} is dropped: it {why}" in advice.reason
    assert "'blank' is dropped: it is empty" in advice.reason
    for name, steps, _ in advice.estimator[0].transformers:
        assert f"\n- {name} (" in advice.reason
        assert all(type(step).__module__.startswith("sklearn.") for step in steps)
    expected = advice.estimator.fit(frame, x > 0.5).decision_function(frame)
    polars = pl.DataFrame(columns)
    for X in [
        frame.convert_dtypes(),
        polars,
        polars.with_columns(pl.col("home").cast(pl.Categorical)),
        pa.table(columns),
    ]:
        assert_allclose(advise(X, x > 0.5).estimator.fit(X, x > 0.5).decision_function(X), expected)


def test_columns_without_usable_names_go_by_position(rng):
    x, columns = customers(rng, 80)
    frame = pd.DataFrame(columns).drop(columns="customer_id")
    expected = advise(frame, x).estimator.fit(frame, x).predict(frame)
    names = [range(7, 0, -1), "aabbccd", ["a", 1, "b", 2, "c", 3, "d"], [0] * 7]
    names += [pd.MultiIndex.from_product([["a"], range(7)])]
    tables = [frame.set_axis(list(each), axis=1) for each in names]
    for X in [*tables, frame.to_numpy(), frame.to_numpy().tolist()]:
        assert_allclose(clone(advise(X, x).estimator).fit(X, x).predict(X), expected, atol=1e-6)


def test_what_appears_only_at_predict_time(rng):
    x = rng.random(N)
    X = pd.DataFrame(
        {"x": x, "shop_id": np.arange(N) % 3, "home": tiers(x[::-1]), "day": stamps(x)}
    )
    prepare = advise(X, x > 0.5).estimator[:-1].fit(X)
    usual = prepare.transform(X[:2])
    # The gap turns the codes into floats.
    assert_array_equal(prepare.transform(X[:2].assign(shop_id=[0, np.nan]))[0], usual[0])
    late = prepare.transform(X[:2].assign(home="new", shop_id=9, day=pd.Timestamp("2090-01-01")))
    assert not late[:, prepare[0].output_indices_["categories"]].any() and abs(late).max() < 2


def test_a_gap_can_be_the_signal(rng):
    y = rng.random(N) < 0.4
    for known in rng.normal(size=N), 5.0:
        X = np.c_[np.where(y, np.nan, known), rng.normal(size=N)]
        assert held_out(X, y)[1] > 0.97


def test_many_categories(rng):
    shop, effect = rng.integers(150, size=2000), rng.normal(size=150)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "noise": rng.normal(size=2000)})
    assert held_out(X, effect[shop] > 0)[1] > 0.85


def test_the_week_and_the_hour_of_a_time(rng):
    times = pd.Series(DAY + pd.to_timedelta(rng.uniform(0, 200, 800), "D"))
    for y in times.dt.day_of_week > 3, times.dt.hour > 11:
        advice, score = held_out(times.to_frame("when"), y)
        assert score > 0.9 and "in the day and the week." in advice.reason


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.arange(N), "drop it if it is an ID"),
        ([f"{i % 12 + 1}/{i % 11 + 1}/2020" for i in range(N)], "%d/%m/%Y fits too"),
        (["many" if i % 5 == 0 else str(i % 9) for i in range(N)], "only 80% numbers"),
        (["oops", *map(str, np.linspace(0, 1, N - 1))], "1 unreadable, such as 'oops'"),
        ([[i] for i in range(N)], "holds collections"),
    ],
)
def test_doubts_are_named(rng, column, words):
    X = pd.DataFrame({"odd": column, "x": rng.normal(size=N)})
    advice, score = held_out(X, X["x"] > 0)
    assert words in advise(X, X["x"] > 0).reason and "'odd'" in advice.reason and score > 0.9


def test_what_cannot_be_prepared():
    y = np.arange(30) % 2
    for X, message in [
        (pd.DataFrame({"id": range(30), "k": "a"}), "no column.*'id'.*'k'"),
        (pd.DataFrame({"ratio": np.r_[np.inf, 1:30], "k": "a"}), "'ratio'.*infinity"),
        (np.arange(30.0), "2D"),
        (np.empty((30, 0)), "0 feature"),
        (np.ma.masked_equal(np.c_[y, y], 0), "masked"),
        (np.c_[y, y] * 1j, "Complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            advise(X, y)


def test_mixed_units_are_not_read_as_one():
    X = pd.DataFrame({"mass": [f"{i % 40} {'kg' if i % 3 else 'g'}" for i in range(N)]})
    assert "as text" not in advise(X, np.arange(N) % 2).reason


@pytest.mark.parametrize("others", [["x"], ["x", "home"]])
def test_y_left_in_the_table_is_dropped(rng, others):
    X = pd.DataFrame({"x": rng.random(N), "home": tiers(rng.random(N))})[others]
    X["sold"] = rng.integers(2, size=N)
    advice, score = held_out(X, X["sold"])
    assert "'sold' is dropped: it is y itself" in advice.reason and score < 0.7
    assert "y itself" not in advise(X, 1 - X["sold"]).reason


def test_dummies_and_sparse_frames_are_plain_numbers(rng):
    dummies = pd.get_dummies(pd.DataFrame(rng.integers(20, size=(N, 3))).astype(str))
    counts = pd.DataFrame(rng.poisson(1, (N, 4))).astype(pd.SparseDtype(float, 0))
    for X in dummies, dummies.iloc[:, :20], counts:
        advice, score = held_out(X, np.asarray(X)[:, :8].sum(axis=1) > np.asarray(X).mean() * 4)
        assert list(advice.estimator.named_steps) == ["standardscaler", "svc"] and score > 0.9


@pytest.mark.parametrize(("d", "name"), [(3, "transformedtargetregressor"), (1001, "ridge")])
def test_complete_numbers_keep_their_models_name_and_fit_as_an_array(rng, d, name):
    X = pd.DataFrame(np.exp(4 * rng.normal(size=(N, d)))).add_prefix("x")
    model = advise(X, X["x0"].to_numpy()).estimator
    assert list(model.named_steps)[1:] == [name]
    assert_allclose(
        clone(model).fit(X.to_numpy(), X["x0"]).predict(X.to_numpy()),
        model.fit(X, X["x0"]).predict(X),
    )


def test_targets(rng):
    x = rng.random(N)
    X, words = pd.DataFrame({"x": x, "home": tiers(x[::-1])}), np.where(x > 0.5, "up", "down")
    for y in pd.Series(words, dtype="category"), pd.array(x > 0.5, "boolean"), pl.Series(words):
        assert held_out(X, y)[1] > 0.9
    for y in pd.Series(words), pd.Series(x), pd.Series(x > 0.5, dtype="boolean"):
        for holed in y.mask(np.arange(N) < 3), pl.from_pandas(y.mask(np.arange(N) < 3)):
            with pytest.raises(ValueError, match="missing value, in 3 of 400 rows"):
                advise(X, holed)
    assert "numbers stored as text" in advise(X, x.astype(str)).reason
    assert "classes" in advise(X, pd.Series((1e3 * x**3).astype(int), dtype="category")).reason
    advice, score = held_out(X, np.sin(9 * x))
    assert type(advice.estimator[-1]).__name__ == "KernelRidgeCV" and score > 0.99


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_wild_targets_do_not_rule_the_fit(rng, unit):
    X = rng.normal(size=(N, 2))
    y = unit * np.where(np.arange(N) % 100, X[:, 0], 1e5)
    predicted = advise(X, y).estimator.fit(X, y).predict(X)
    assert r2_score(X[:, 0], predicted / unit) > 0.95


@pytest.mark.parametrize(("n", "d"), [(300, 4), (3000, 15), (95_000, 2), (1200, 1100)])
def test_a_class_of_five_percent_is_found(rng, n, d):
    y = np.arange(n) % 20 == 0
    X = rng.normal(size=(n, d))
    X[:, : 2 + d // 12] += (1.2 if d < 1000 else 0.7) * y[:, None]
    advice = advise(X, y)
    assert "True has 5% of the rows" in advice.reason
    if n > 70_000:
        advice.estimator[-1].set_params(landmarks=20)
    X_new = rng.normal(size=(1000, d))
    X_new[:500, : 2 + d // 12] += 1.2 if d < 1000 else 0.7
    found = advice.estimator.fit(X, y).predict(X_new)
    assert found[:500].mean() > 0.6 and found[500:].mean() < 0.3


def test_rows_of_unit_length_stay_unscaled(rng):
    y = rng.random(N) < 0.5
    documents = sentences(rng, y)
    X = TfidfVectorizer().fit_transform([*documents[:-1], ""])
    for form in X, X.astype(np.float32).toarray(), sparse.hstack([X, sparse.csr_array((N, 2000))]):
        advice, score = held_out(form, y)
        assert "unit length" in advice.reason and score > 0.95
        assert abs(advice.estimator[0].fit_transform(form) - form).max() < 1e-6
    assert "standardscaler" in advise(2 * X, y).estimator.named_steps
    for form in documents, pd.Series(documents):
        assert held_out(form, y)[1] > 0.95


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_fingerprints_and_histograms_get_their_kernels(rng, form):
    y = rng.random(N) < 0.5
    bits = rng.random((N, 1100)) < 0.02 + 0.3 * y[:, None] * (np.arange(1100) < 40)
    counts = np.array([rng.multinomial(60, rng.dirichlet([9 + 20 * up, 9, 9, 1])) for up in y])
    for X, kernel in (bits, "tanimoto"), (counts, "chi2"), (counts / 60, "chi2"):
        advice, score = held_out(form(X), y)
        assert advice.estimator[-1].kernel == kernel and score > 0.9
        assert hasattr(advice.estimator, "predict_proba") == (X is bits)
        advice, score = held_out(form(X), y + 0.5)
        assert advice.estimator[-1].kernel == kernel and score > 0.6


def test_places_across_the_date_line(rng):
    east = rng.uniform(170, 190, N)
    X = pd.DataFrame({"Longitude": (east + 180) % 360 - 180, "Latitude": rng.uniform(-9, 9, N)})
    for places in X, np.radians(X):
        advice, score = held_out(places, np.sin(east / 2))
        assert advice.estimator[-1].metric == "haversine" and score > 0.95
    X = X.set_axis(["pickup_lng", "pickup_lat"], axis=1).assign(noise=rng.normal(size=N), k="a")
    advice, score = held_out(X, np.sin(east / 2))
    assert "sphere" in advice.reason and score > 0.95


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_in_a_wide_matrix(rng, form):
    X = rng.normal(size=(60, 1001)) + np.arange(60)[:, None] % 2
    X[::7, ::5] = np.nan
    assert held_out(form(X), np.arange(60) % 2)[1] > 0.9


def test_large_tables_get_landmark_ridge(rng):
    X = pd.DataFrame({"x": rng.random(70_001), "home": tiers(rng.random(70_001))})
    assert type(advise(X, X["x"]).estimator[-1]).__name__ == "LandmarkRidge"


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("-$1,234.50", ".", -1234.5),
        ("1.234,5 €", ",", 1234.5),
        (" 12% ", ".", 12),
        ("1e-3", ".", 0.001),
        (".5", ".", 0.5),
        ("($1,200)", ".", -1200),
        ("\N{MINUS SIGN}12\N{NO-BREAK SPACE}345,5", ",", -12345.5),
        ("1'000.5", ".", 1000.5),
        ("12:00 AM", ".", 0),
        ("6:00:00 pm", ".", 0.75),
        *(
            (text, ".", np.nan)
            for text in ["1,23", "0,123", "1_000", "inf", "1.2.3", "1 2", "3 kg", "", "$"]
        ),
    ],
)
def test_numbers_in_text(text, decimal, value):
    assert_array_equal(cells.as_numbers([[text], ["1"]], decimal), [[value], [1]])


def test_the_functions_that_pickles_hold_stay_in_place():
    for name, arguments in {
        "as_cells": {},
        "as_text": {},
        "as_tidy_text": {},
        "as_documents": {},
        "as_numbers": {"decimal": ".", "unit": ""},
        "as_times": {"layout": None, "cycles": ["day", "week", "year"]},
        "as_radians": {"degrees": True},
        "as_points": {"degrees": True, "radius": 1},
    }.items():
        function = pickle.loads(f"ckernelrules._data.cells\n{name}\n.".encode())
        assert len(function([[None, 2]], **arguments)) == 1


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("unit", [1, 1000], ids=["thousands", "decimals"])
def test_a_mark_before_three_digits_is_read_by_the_cells_without_one(rng, mark, unit):
    values = rng.integers(300, 3000, N) if unit == 1 else rng.integers(8, 40, N) * 125
    written = [f"{v:,}".replace(",", mark) for v in values]
    if unit == 1000:
        written = [cell.removesuffix(f"{mark}000") for cell in written]
    X, y = pd.DataFrame({"amount": written}), values > np.median(values)
    found = advise(X, y).estimator[0].fit_transform(X)
    assert_allclose(found[:, 0], (values - values.mean()) / values.std(), atol=1e-12)


@pytest.mark.parametrize(
    ("layout", "later"), [("{} kg", "150 lb"), ("{}/03/2020", "2020-03-15")], ids=["unit", "date"]
)
def test_a_column_that_changes_its_form_is_not_lost_in_silence(rng, layout, later):
    values = rng.integers(1, 29, N)
    X, y = pd.DataFrame({"cell": map(layout.format, values)}), values > 14
    model = advise(X, y).estimator.fit(X, y)
    model.predict(pd.DataFrame({"cell": [*X["cell"][:2], later, None, "n/a", "?"]}))
    with pytest.warns(UserWarning, match=f"such as '{later}', cannot be read"):
        model.predict(pd.DataFrame({"cell": [later, None]}))


def test_a_price_index_is_no_id(rng):
    X = pd.DataFrame({"price_index": rng.integers(9000, 90_000, N), "sample_index": range(N)})
    X["index"] = rng.permutation(100 * N)[:N]
    advice, score = held_out(X, X["price_index"].to_numpy() > 50_000)
    assert score > 0.9 and advice.reason.count("is an ID") == 2


def test_y_as_a_table_of_one_column_is_found_in_x(rng):
    X = pd.DataFrame({"x": rng.random(N), "late": rng.random(N) > 0.5})
    with pytest.warns(UserWarning, match="column-vector"):
        assert "'late' is dropped: it is y itself" in advise(X, X[["late"]]).reason
