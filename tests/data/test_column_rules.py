"""Constants, identifiers, wild cells and other traps of ordinary tables."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

import knn
from knn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

each_predictor = pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
each_learner = pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])
each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
SORTED = np.arange(200) // 100
EMAILS = [f"person{i}@example.org" for i in range(200)]


@pytest.fixture
def penguins(table_path):
    """The training rows and their species, then the held-out ones."""
    X = pd.read_csv(table_path("penguins"))
    y, held = X.pop("species"), np.arange(len(X)) % 3 == 0
    return X[~held], y[~held], X[held], y[held]


def sums_of_shares(dtype):
    rows = IRIS.to_numpy(dtype)
    sums = (rows / rows.sum(axis=1, keepdims=True)).sum(axis=1)
    assert 0 < np.ptp(sums) < 1e-6
    return sums


# Constants


@pytest.mark.parametrize("scaler", [knn.StandardScaler, knn.MinMaxScaler])
def test_a_scaler_does_not_magnify_rounding(scaler):
    assert_allclose(scaler().fit_transform([[0.3], [0.1 + 0.2], [0.3], [0.3]]), 0, atol=1e-15)
    beside_float64 = IRIS.assign(total=sums_of_shares(np.float32))
    assert_allclose(scaler().fit(beside_float64).transform(beside_float64)[:, 4], 0, atol=1e-6)


@pytest.mark.parametrize(
    "column",
    [5e6 + np.arange(51) / 100, 1e15 + np.arange(3), np.float32(16e6) + np.arange(3, dtype="f")],
)
def test_small_steps_at_a_large_offset_still_count(column):
    assert_allclose(knn.StandardScaler().fit_transform(column[:, None]).std(), 1, rtol=1e-6)


@each_precision
@pytest.mark.parametrize("as_given", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize(
    "params",
    [
        {"scale": "standard"},
        {"scale": "minmax"},
        {"metric": "gower"},
        {"metric": "mahalanobis"},
        {"metric": knn.NCA()},
        {"metric": knn.LMNN()},
        {"scale": "standard", "feature_weights": "mutual_info"},
    ],
    ids=str,
)
def test_a_column_that_is_constant_but_for_rounding_has_no_effect(dtype, as_given, params):
    X, model = IRIS.astype(dtype), KNeighborsClassifier(weights="distance", **params)
    expected = model.fit(as_given(X), SPECIES).predict_proba(as_given(X + dtype(0.013)))
    model.fit(as_given(X.assign(total=sums_of_shares(dtype))), SPECIES)
    found = model.predict_proba(as_given((X + dtype(0.013)).assign(total=dtype(1.01))))
    assert_allclose(found, expected, atol=1e-3)


@each_precision
@pytest.mark.parametrize("metric", ["gower", "mahalanobis"])
def test_a_distance_function_takes_rounding_for_a_constant(dtype, metric):
    exact = IRIS.assign(total=1).astype(dtype)
    rounded = exact.assign(total=sums_of_shares(dtype))
    for queries in (rounded, exact.assign(total=1.01)):
        expected = knn.pairwise_distances(
            queries.assign(total=queries.total.round(3)), exact, metric
        )
        assert_allclose(knn.pairwise_distances(queries, rounded, metric), expected, atol=1e-5)


@each_precision
def test_rounding_holds_no_information(dtype):
    nudged = np.where(SPECIES == 0, np.nextafter(dtype(0.3), dtype(1)), dtype(0.3))
    assert knn.mutual_info(nudged[:, None], SPECIES) == 0
    assert knn.mutual_info(IRIS.assign(nudged=nudged), SPECIES)[4] == 0


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (pd.Timestamp("2024-01-01"), pd.Timestamp("2025-01-01")),
        (np.float32(19.99), np.float32(24_999)),
        ("spring", "autumn"),
    ],
)
def test_a_column_that_was_constant_in_training_has_no_effect(penguins, then, now):
    X, y, Q, _ = penguins
    expected = KNeighborsClassifier(weights="distance").fit(X, y).predict_proba(Q)
    model = KNeighborsClassifier(weights="distance").fit(X.assign(snapshot=then), y)
    assert_array_equal(model.predict_proba(Q.assign(snapshot=now)), expected)
    assert model.columns_["snapshot"] == "ignore"


def test_a_scaled_search_ignores_a_constant_unless_it_is_declared_or_all_there_is():
    X, query = np.array([[0.0, 7], [2, 7]]), [[0, 11]]
    model = pickle.loads(pickle.dumps(NearestNeighbors(1, scale="standard").fit(X)))
    assert (model.kneighbors(query)[0], model.columns_) == (0, {0: "numeric", 1: "ignore"})
    assert knn.pairwise_distances(query, X, scale="standard")[0, 0] == 0
    assert knn.pairwise_distances(query, X, scale="standard", columns={1: "numeric"})[0, 0] == 4
    assert knn.pairwise_distances(query, X[:1], scale="standard") == 4
    with pytest.raises(ValueError, match="infinity"):
        model.kneighbors([[0, np.inf]])


@each_precision
def test_dask_finds_the_same_constants(dtype):
    X = np.column_stack([IRIS, sums_of_shares(dtype)]).astype(dtype)
    model = knn.distributed.KNeighborsClassifier(scale="standard")
    model.fit(da.from_array(X, (40, 5)), SPECIES.to_numpy())
    expected = KNeighborsClassifier(scale="standard").fit(X[:, :4], SPECIES).kneighbors(X[:, :4])
    assert_allclose(model.kneighbors(X + 50 * np.eye(5)[4])[0], expected[0], atol=1e-6)


# Wild cells


@pytest.mark.parametrize("metric", ["minkowski", "gower"])
@pytest.mark.parametrize("cell", [-9999, 999, 1e20, -1e308])
@pytest.mark.parametrize("count", [1, 8])
def test_wild_cells_leave_the_score_as_it_was(penguins, metric, cell, count):
    X, y, Q, truth = penguins
    spoiled = X.copy()
    spoiled.iloc[5 : 5 + 25 * count : 25, X.columns.get_loc("bill_length_mm")] = cell
    model = KNeighborsClassifier(metric=metric)
    clean = model.fit(X, y).score(Q, truth)
    assert model.fit(spoiled, y).score(Q, truth) >= clean - 0.01
    assert [name for name, kind in model.columns_.items() if kind == "robust"] == ["bill_length_mm"]


def test_a_totals_row_leaves_the_score_as_it_was(penguins):
    X, y, Q, truth = penguins
    X, y, Q, truth = X.dropna(), y[X.dropna().index], Q.dropna(), truth[Q.dropna().index]
    totals = X.sum(numeric_only=True).to_frame().T
    model = KNeighborsClassifier()
    clean, distances = model.fit(X, y).score(Q, truth), model.kneighbors(Q)[0]
    assert model.fit(pd.concat([X, totals]), [*y, "Total"]).score(Q, truth) == clean
    assert_allclose(model.kneighbors(Q)[0], distances)


@each_precision
@pytest.mark.parametrize("n", [40, 5000])
@pytest.mark.parametrize("shape", ["normal", "skewed", "rare flag", "gaps"])
def test_the_scale_is_that_of_the_other_cells(dtype, n, shape, tmp_path):
    cells = np.random.default_rng(0).normal(size=n) / 100
    if shape != "normal":
        gaps = np.where(np.arange(n) % 3 == 1, np.nan, cells)
        flag = np.arange(n) < max(n // 100, 4)
        cells = {"skewed": np.exp(cells * 50), "rare flag": flag, "gaps": gaps}[shape]
    X = pd.DataFrame({"x": np.append(cells, 9.97e36).astype(dtype)})
    knn.save(KNeighborsRegressor().fit(X, np.arange(n + 1.0)), tmp_path / "model.knn")
    model = knn.load(tmp_path / "model.knn")
    assert model.columns_ == {"x": "robust"}
    distance = model.kneighbors(pd.DataFrame({"x": [np.nanmax(cells) + 1]}), 1)[0]
    assert_allclose(distance, 1 / np.nanstd(cells), rtol=1e-3)
    assert [part.item() for part in model.kneighbors(X[-1:], 1)] == [0, n]
    with pytest.raises(ValueError, match="infinity"):
        model.predict(pd.DataFrame({"x": [np.inf]}))


def test_honest_tails_are_not_wild(table_path, load_data):
    tables = [pd.read_csv(table_path(name)) for name in ("adult", "titanic", "german_credit")]
    tables += [load(as_frame=True).data for load in (load_digits, load_breast_cancer)]
    for X in [*tables, pd.DataFrame(load_data("shuttle")["X_train"])]:
        model = KNeighborsClassifier().fit(X, np.arange(len(X)) % 2)
        assert "robust" not in model.columns_.values()


def test_a_declaration_decides_whether_wild_cells_set_the_scale():
    X, y = pd.DataFrame({"x": [*range(20), -9999]}), np.arange(21) % 2

    def step(**params):
        return KNeighborsClassifier(1, **params).fit(X, y).kneighbors()[0][0, 0]

    assert_allclose(step(), 1 / X.x[:20].std(ddof=0))
    assert_allclose(step(columns={"x": "numeric"}), 1 / X.x.std(ddof=0))
    assert_allclose(step(scale="standard"), 1 / X.x.std(ddof=0))
    assert_allclose(step(scale="minmax", columns={"x": "robust"}), 1 / 19)


@each_learner
def test_a_learner_is_not_blinded_by_a_wild_cell(learner):
    X = NOISE.copy()
    X.loc[0, "a"] = -9999
    model = KNeighborsClassifier(metric=learner()).fit(X, NOISE.a > 0.1 * NOISE.b)
    assert_allclose(model.metric_.mean_, NOISE.mean(), atol=0.01)
    assert model.score(None, NOISE.a > 0.1 * NOISE.b) > 0.9


# Identifiers


@each_predictor
@pytest.mark.parametrize(
    "name", ["Unnamed: 0", "", "index", "id", "PassengerId", "passengerid", "user_ID", "Order No."]
)
def test_an_identifier_is_ignored_unless_it_is_declared(frame, kind, name):
    X = frame({name: 3 * np.arange(200) + 7, **NOISE})
    model = kind().fit(X, SORTED)
    assert model.columns_[name] == "ignore"
    assert_array_equal(model.predict(X), kind().fit(NOISE, SORTED).predict(NOISE))
    assert_array_equal(model.predict(X[:1]), model.predict(NOISE[:1]))
    assert knn.mutual_info(X, SORTED)[0] == 0
    assert kind(columns={name: "numeric"}).fit(X, SORTED).score(None, SORTED) > 0.8
    assert NearestNeighbors().fit(X).columns_[name] == "numeric"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("year", np.arange(200) + 1800),
        ("amount_paid", np.arange(200)),
        ("price_index", np.arange(200)),
        ("index", np.arange(200) / 7),
        ("store_id", np.arange(200) % 9),
    ],
)
def test_a_measurement_or_a_shared_code_stays(name, cells):
    model = KNeighborsClassifier().fit(NOISE.assign(**{name: cells}), SORTED)
    assert model.columns_[name] == "numeric"


@pytest.mark.parametrize("cells", [2**60 + np.arange(200), [*range(199), "Total"]])
def test_an_identifier_need_not_be_readable_as_numbers(cells):
    assert KNeighborsClassifier().fit(NOISE.assign(id=cells), SORTED).columns_["id"] == "ignore"


@each_learner
def test_a_learner_gives_an_identifier_no_weight(learner):
    assert not learner().fit(NOISE.assign(id=np.arange(200)), SORTED).components_[:, 2].any()


@each_predictor
@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_text_that_differs_in_nearly_every_row_is_ignored_and_not_saved(kind, dtype, tmp_path):
    X = NOISE.assign(email=pd.Series(EMAILS[:190] + EMAILS[:5] + [None] * 5, dtype=dtype))
    knn.save(model := kind().fit(X, SORTED), tmp_path / "model.knn")
    assert model.columns_["email"] == "ignore"
    assert b"example.org" not in (tmp_path / "model.knn").read_bytes() + pickle.dumps(model)
    assert kind().fit(X[60:109], SORTED[60:109]).columns_["email"] == "nominal"


def test_many_categories_stay_though_they_tell_the_distinct_rows_apart():
    towns = np.arange(300) % 60
    X = pd.DataFrame({"town": [f"town{i}" for i in towns], "region": towns % 4})
    assert KNeighborsClassifier().fit(X, towns % 3).columns_["town"] == "nominal"


def test_distinct_numbers_left_as_text_are_still_refused():
    with pytest.raises(ValueError, match="mostly numbers"):
        KNeighborsClassifier().fit(NOISE.assign(mass=[f"{i},5" for i in range(200)]), SORTED)


def test_a_table_of_nothing_but_identifiers_is_refused():
    X = pd.DataFrame({"email": EMAILS})
    with pytest.raises(ValueError, match="give it a kind in `columns`"):
        KNeighborsClassifier().fit(X, SORTED)
    assert (
        KNeighborsClassifier(1, columns={"email": "nominal"}).fit(X, SORTED).score(X, SORTED) == 1
    )
    assert knn.mutual_info(X, SORTED).tolist() == [0]


@pytest.mark.parametrize("categories", [11, 150, 1000, 10**9])
def test_the_information_of_many_categories_is_corrected_for_chance(categories):
    rng = np.random.default_rng(0)
    codes, noise = rng.integers(categories, size=(2, 1000))
    y = np.where(rng.random(1000) < 0.2, 2, codes % 2)
    by_chance = expected_mutual_information(contingency_matrix(codes, y), 1000)
    X, columns = np.column_stack([codes, noise]), {0: "nominal", 1: "nominal"}
    found = knn.mutual_info(X, y, columns)
    assert_allclose(found[0], mutual_info_score(codes, y) - by_chance, atol=1e-9)
    assert found[1] < 0.03
    assert knn.mutual_info(X, rng.random(1000), columns).max() < 0.05


# X and y


@pytest.mark.parametrize("labels", [SORTED, SORTED > 0, np.array(["no", "yes"])[SORTED]])
@pytest.mark.parametrize("unwrap", [lambda y: y, list, np.asarray], ids=["series", "list", "array"])
def test_the_label_among_the_columns_is_refused(frame, labels, unwrap):
    X = frame({"label": labels, **NOISE})
    with pytest.raises(ValueError, match="X holds the label column: 'label'"):
        KNeighborsClassifier().fit(X, y := unwrap(X["label"]))
    with pytest.raises(ValueError, match="X holds the label column"):
        knn.select_k(KNeighborsClassifier(), X, y)
    assert KNeighborsClassifier(columns={"label": "ignore"}).fit(X, y).score(None, y) < 0.65
    assert KNeighborsClassifier(columns={"label": "nominal"}).fit(X, y).score(None, y) > 0.9


def test_the_label_is_found_in_other_forms():
    X = NOISE.assign(grade=np.arange(200) % 7, passed=NOISE.a > NOISE.b)
    for model, y in [
        (KNeighborsRegressor(), X.a),
        (KNeighborsRegressor(), X[["grade", "b"]].to_numpy()),
        (KNeighborsClassifier(), X.grade.map("grade {}".format)),
        (KNeighborsClassifier(), X.passed.to_numpy(int)),
        (knn.NCA(), X.grade),
        (NearestNeighbors(feature_weights="mutual_info"), X.grade),
    ]:
        with pytest.raises(ValueError, match="X holds the label column"):
            model.fit(X, y)


def test_y_may_follow_from_a_column_or_equal_one_of_a_tiny_table_or_an_array():
    assert KNeighborsClassifier(1).fit(NOISE, NOISE.a > 0).score(NOISE, NOISE.a > 0) == 1
    assert KNeighborsRegressor(1).fit(pd.DataFrame({"x": [0, 1, 2]}), [0, 1, 2]).n_samples_fit_ == 3
    assert KNeighborsRegressor(1).fit(NOISE.to_numpy(), NOISE.a).score(NOISE, NOISE.a) == 1


SHUFFLED = SPECIES.sample(frac=1, random_state=0)
PAIRINGS = {
    "classifier": lambda y: KNeighborsClassifier().fit(IRIS, y).predict(IRIS),
    "regressor": lambda y: KNeighborsRegressor().fit(IRIS, y).predict(IRIS),
    "accuracy": lambda y: KNeighborsClassifier().fit(IRIS, SPECIES).score(IRIS, y),
    "r_squared": lambda y: KNeighborsRegressor().fit(IRIS, SPECIES).score(IRIS, y),
    "sample_weight": lambda w: KNeighborsClassifier().fit(IRIS, SPECIES).score(None, SPECIES, w),
    "select_k": lambda y: knn.select_k(KNeighborsClassifier(), IRIS, y).scores,
    "groups": lambda g: knn.select_k(KNeighborsRegressor(), IRIS, SPECIES, groups=g).scores,
    "mutual_info": lambda y: knn.mutual_info(IRIS, y),
    "learner": lambda y: knn.NCA().fit(IRIS, y).components_,
    "search": lambda y: NearestNeighbors(metric=knn.LMNN()).fit(IRIS, y).kneighbors()[0],
}


@pytest.mark.parametrize("call", PAIRINGS.values(), ids=PAIRINGS)
def test_indexes_in_different_orders_are_refused(call):
    with pytest.raises(ValueError, match=r"\.reindex\(\w+\.index\) .* or \w+\.to_numpy\(\)"):
        call(SHUFFLED)
    expected = call(SPECIES.to_numpy())
    assert_array_equal(call(SHUFFLED.reindex(IRIS.index)), expected)
    assert_array_equal(call(SPECIES.set_axis(IRIS.index + 1000)), expected)


def test_large_integer_labels_beside_floats_stay_apart(frame):
    y = frame({"code": [2**60 + 1, 2**60 + 2], "other": [0.0, 1.0]})
    model = KNeighborsClassifier(1).fit([[0], [1]], y)
    assert model.predict([[0], [1]]).tolist() == [[2**60 + 1, 0], [2**60 + 2, 1]]
    assert model.score([[1], [0]], y) == 0


# Types


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (["yes", "no"], [True, False]),
        (["yes", "no"], [1, 0]),
        ([True, False], ["yes", "no"]),
        (["yes", "no"], ["True", "False"]),
    ],
)
def test_another_type_of_flag_is_refused_by_name(frame, then, now):
    model = KNeighborsClassifier(1).fit(frame({"smokes": then}), ["a", "b"])
    with pytest.raises(ValueError, match=r"column 'smokes'.*Convert it"):
        model.predict(frame({"smokes": now}))


@pytest.mark.parametrize(("then", "now"), ["fd", "df"])
@pytest.mark.parametrize("kind", ["nominal", "ordinal"])
def test_categories_match_across_precisions(frame, then, now, kind):
    doses = np.array([0.1, 0.2, 1 / 3])
    model = NearestNeighbors(1, columns={"dose": kind}).fit(frame({"dose": doses.astype(then)}))
    distances, rows = model.kneighbors(frame({"dose": doses.astype(now)}))
    assert (distances.max(), rows.ravel().tolist()) == (0, [0, 1, 2])


def test_a_date_beside_a_number_is_standardised():
    days = np.arange(200) * 7 % 200
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "a": NOISE.a})
    expected = knn.pairwise_distances(X.assign(day=days), scale="standard")
    assert_allclose(knn.pairwise_distances(X), expected)
    assert NearestNeighbors().fit(X).scale_ == "standard"


def test_a_record_batch_is_matched_by_name():
    batch = pa.RecordBatch.from_pandas(IRIS)
    model = KNeighborsClassifier().fit(batch, SPECIES)
    expected = KNeighborsClassifier().fit(IRIS, SPECIES).predict(IRIS)
    assert_array_equal(model.predict(batch.select([3, 2, 1, 0])), expected)


def test_an_ordered_arrow_dictionary_is_ordinal():
    sizes = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L", "XL"], ordered=True)
    table = pa.Table.from_pandas(X := pd.DataFrame({"size": sizes, "a": NOISE.a[:4]}))
    in_chunks = pa.concat_tables([table[:1], table[1:]])
    for given in (in_chunks, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert NearestNeighbors().fit(given).columns_["size"] == "ordinal"
        assert_array_equal(knn.pairwise_distances(given), knn.pairwise_distances(X))


def test_a_saved_index_from_a_file_is_ignored(tmp_path):
    NOISE.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv")
    in_arrow = pa.Table.from_pandas(NOISE, preserve_index=True)
    for X in (pd.read_csv(tmp_path / "rows.csv"), pl.read_csv(tmp_path / "rows.csv"), in_arrow):
        kinds = KNeighborsClassifier().fit(X, SORTED).columns_
        assert sorted(kinds.values()) == ["ignore", "numeric", "numeric"]


@pytest.mark.parametrize(("metric", "tail"), [("gower", (200, 2000)), ("euclidean", (1e4, 1e6))])
def test_a_real_tail_is_not_wild(metric, tail):
    rng = np.random.default_rng(0)
    a = np.where(rng.random(2000) < 0.04, rng.uniform(*tail, 2000), rng.uniform(0, 5, 2000))
    X = pd.DataFrame({"a": a, "b": rng.normal(size=2000)})
    model = knn.KNeighborsRegressor(metric=metric).fit(X[:1500], 2 * a[:1500])
    assert model.columns_["a"] == "numeric"
    assert model.score(X[1500:], 2 * a[1500:]) > 0.9


def test_a_wild_cell_does_not_set_the_covariance():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, spoiled = X[:, 0] > 0, X[:400].copy()
    spoiled[7, 0] = -9999
    model = knn.KNeighborsClassifier(metric="mahalanobis")
    clean, wild = (model.fit(rows, y[:400]).score(X[400:], y[400:]) for rows in (X[:400], spoiled))
    assert model.columns_[0] == "robust"
    assert wild > clean - 0.01


@pytest.mark.parametrize(
    "name", ["NO", "votes_no", "id_mm", "key", "lipid", "employeeid", "SK_ID_CURR", "#"]
)
def test_under_a_doubtful_name_only_a_sequence_is_an_identifier(name):
    rng = np.random.default_rng(0)
    measured, numbered = rng.integers(0, 5000, 150), rng.permutation(200)[:150]
    for values, kind in ((measured, "numeric"), (numbered, "ignore")):
        X = pd.DataFrame({name: values, "other": rng.normal(size=150)})
        assert knn.KNeighborsRegressor().fit(X, rng.random(150)).columns_[name] == kind
