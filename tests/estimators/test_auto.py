"""What AutoClassifier and AutoRegressor learn, and how they show it."""

import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import set_chunk_cells
from scipy import sparse
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import knn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 4))
TOWNS = RNG.integers(3, size=900)
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + 2 * (TOWNS == 1)
TABLE = pd.DataFrame(X, columns=["a", "b", "noise", "gappy"]).assign(
    gappy=np.where(RNG.random(900) < 0.2, np.nan, X[:, 3]),
    town=np.array(["Oslo", "Rome", "Bern"])[TOWNS],
)
TRAIN, TEST = slice(500), slice(500, None)


@pytest.fixture(params=[knn.AutoClassifier, knn.AutoRegressor])
def kind(request):
    return request.param


def target(kind, values=VALUES):
    return values if kind is knn.AutoRegressor else np.where(values > 0.5, "high", "low")


def sums(model, Q):
    return getattr(model, "predict_proba", model.predict)(Q)


def held_out_score(model, rows, y):
    return model.fit(rows[TRAIN], y[TRAIN]).score(rows[TEST], y[TEST])


def test_a_messy_table_needs_no_tuning(kind):
    plain = knn.KNeighborsRegressor() if kind is knn.AutoRegressor else knn.KNeighborsClassifier()
    model, y = kind(), target(kind)
    assert held_out_score(model, TABLE, y) > max(0.94, held_out_score(plain, TABLE, y) + 0.04)
    assert model.feature_weights_.sum() == pytest.approx(1)
    assert model.feature_weights_[[2, 3]].max() < model.feature_weights_[[0, 1, 4]].min() / 3


def test_shuffled_labels_score_at_chance():
    rng = np.random.default_rng(1)
    table = TABLE.assign(shop=[f"shop {i}" for i in rng.integers(80, size=900)])
    values, labels = rng.permutation(VALUES), rng.permutation(900) % 2
    assert -0.1 < held_out_score(knn.AutoRegressor(), table, values) < 0.02
    assert 0.42 < held_out_score(model := knn.AutoClassifier(), table, labels) < 0.58
    assert np.abs(model.predict_proba(table[TEST]) - 0.5).mean() < 0.08


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_near_the_true_ones(classes):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 5))
    odds = np.exp(1.5 * rows[:, :classes])
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = (rng.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found = knn.AutoClassifier().fit(rows[:3000], y[:3000]).predict_proba(rows[3000:])
    assert found.min() > 0
    assert_allclose(found.sum(axis=1), 1)
    assert np.abs(found - truth[3000:]).mean() < 0.05
    for band in np.array_split(np.argsort(found.ravel()), 10):
        assert abs((found - truth[3000:]).ravel()[band].mean()) < 0.05


@pytest.mark.parametrize("table", [TABLE, TABLE.assign(town=TOWNS)], ids=["text", "numbers"])
def test_an_imputer_or_bagging_costs_no_accuracy(kind, table):
    y = target(kind)
    bagging = BaggingRegressor if kind is knn.AutoRegressor else BaggingClassifier
    alone = held_out_score(kind(), table, y)
    imputed = make_pipeline(SimpleImputer(strategy="most_frequent"), kind())
    assert held_out_score(imputed, table, y) > alone - 0.025
    assert held_out_score(bagging(kind(), 5, random_state=0), table, y) > alone - 0.025


def test_threads_do_not_change_the_model(kind, tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 5))
    y, files, answers = target(kind, np.sin(2 * rows[:, :3].sum(axis=1))), set(), set()
    for n_jobs in (1, 2, 5):
        model = kind(random_state=3, n_jobs=n_jobs).fit(rows, y)
        answers.add(sums(model, rows[:500] + 0.1).tobytes())
        knn.save(model.set_params(n_jobs=None), tmp_path / "model.knn")
        files.add((tmp_path / "model.knn").read_bytes())
    assert "full matrix" in model.summary()
    assert len(files) == len(answers) == 1
    assert_array_equal(sums(model, rows[7:8] + 0.1)[0], sums(model, rows[:500] + 0.1)[7])


def test_another_random_state_gives_another_model(kind):
    first, second = (kind(random_state=s).fit(X, target(kind)) for s in (1, 2))
    assert not np.array_equal(sums(first, X + 0.1), sums(second, X + 0.1))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[table.columns[::-1]],
        lambda table: table.rename(columns={"a": "z"}),
        lambda table: table.assign(same=7, word="x", empty=np.nan),
        lambda table: table.assign(id=table.index, ticket=[f"T{i}" for i in table.index]),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
    ],
    ids=["column order", "names", "constants", "identifiers", "objects", "lists"],
)
def test_the_form_of_a_table_does_not_change_the_model(kind, change):
    y, order = target(kind)[TRAIN], np.random.default_rng(0).permutation(500)
    changed = kind().fit(change(TABLE.iloc[order]), y[order])
    wanted = sums(kind().fit(TABLE[TRAIN], y), TABLE[TEST])
    assert_array_equal(sums(changed, change(TABLE[TEST])), wanted)


def test_a_frame_and_its_array_give_one_model(kind, frame):
    table, y = frame(dict(zip("abcd", X.T, strict=True))), target(kind)
    wanted = sums(kind().fit(np.asfortranarray(X[TRAIN]), y[TRAIN]), X[TEST])
    model = kind().fit(table[TRAIN], y[TRAIN])
    assert_array_equal(sums(model, table[TEST]), wanted)
    assert_array_equal(sums(model, X[TEST]), wanted)


def test_one_query_has_the_bits_that_it_has_in_a_batch(kind):
    model = kind().fit(TABLE[TRAIN], target(kind)[TRAIN])
    alone = [sums(model, TABLE[i : i + 1])[0] for i in range(500, 520)]
    assert_array_equal(alone, sums(model, TABLE[TEST])[:20])


@pytest.mark.parametrize("cells", [1, 1000])
def test_answers_do_not_depend_on_their_chunks(kind, cells, monkeypatch):
    model = kind().fit(X[TRAIN], target(kind)[TRAIN])
    labels, numbers = model.predict(X[TEST]), sums(model, X[TEST])
    set_chunk_cells(monkeypatch, cells)
    assert_array_equal(model.predict(X[TEST]), labels, strict=True)
    assert_array_equal(sums(model, X[TEST]), numbers, strict=True)


def test_an_array_of_objects_may_hold_dates(kind):
    days = pd.to_timedelta((100 * X[:, 0]).astype(int), "D")
    table = TABLE[["b"]].assign(when=pd.Timestamp("2020") + days)
    found, wanted = (sums(kind().fit(t, target(kind)), t) for t in (table.to_numpy(), table))
    assert_array_equal(found, wanted)


def test_a_prediction_is_the_weighted_sum_that_is_shown():
    table = TABLE.set_axis([f"row {i}" for i in TABLE.index])
    model = knn.AutoRegressor().fit(table[TRAIN], VALUES[TRAIN])
    why = model.explain(table[TEST])
    assert_array_equal(why.predictions, model.predict(table[TEST]))
    assert_array_equal(why.labels, VALUES[why.indices])
    assert_array_equal(why.row_labels, table.index.to_numpy()[why.indices])
    assert_array_equal((why.distances, why.indices), model.kneighbors(table[TEST]))
    assert_allclose((why.weights * why.labels).sum(axis=1), why.predictions, atol=1e-9)
    assert_allclose(why.weights.sum(axis=1), 1)
    assert_allclose(why.shares.sum(axis=2), 1)
    assert "town" in str(why)


def test_a_class_grows_more_probable_with_the_weight_that_is_shown():
    y = target(knn.AutoClassifier)
    model = knn.AutoClassifier().fit(TABLE[TRAIN], y[TRAIN])
    why = model.explain(TABLE[TEST])
    assert_array_equal(why.labels, y[why.indices])
    assert_array_equal(why.predictions, model.predict(TABLE[TEST]))
    votes = (why.weights * (why.labels == "high")).sum(axis=1)
    assert np.diff(model.predict_proba(TABLE[TEST])[np.argsort(votes), 0]).min() > -1e-9


def test_the_column_in_which_two_rows_differ_has_the_whole_share():
    model = knn.AutoRegressor().fit(TABLE[:100], VALUES[:100])
    why = model.explain(TABLE[:20].assign(b=TABLE.b[:20] * 0.999))
    assert_array_equal(why.indices[:, 0], range(20))
    assert_allclose(why.shares[:, 0], np.tile([0, 1, 0, 0, 0], (20, 1)), atol=1e-6)


def test_neighbours_are_the_nearest_by_one_symmetric_distance(kind):
    model = kind().fit(X[:60], target(kind)[:60])
    matrix = model.kneighbors_graph(X[:60], 60, "distance").toarray()
    assert_allclose(matrix, matrix.T, rtol=1e-5)
    assert not matrix.diagonal().any()
    distances, indices = model.kneighbors(None, 5)
    assert_array_equal(indices, np.argsort(matrix)[:, 1:6])
    assert_allclose(distances, np.sort(matrix)[:, 1:6], rtol=1e-5)
    assert model.kneighbors(X[:2], return_distance=False).shape == (2, model.n_neighbors_)
    with pytest.raises(ValueError, match="only 60 rows"):
        model.kneighbors(X, 61)


def test_copies_of_a_record_count_once(kind):
    y = target(kind)[TRAIN]
    once = kind().fit(X[TRAIN], y)
    twice = kind().fit(np.tile(X[TRAIN], (2, 1)), np.tile(y, 2))
    assert_allclose(sums(twice, X[TEST]), sums(once, X[TEST]), atol=1e-3)
    assert_array_equal(twice.predict(X[TRAIN]), y)
    assert_array_equal(twice.kneighbors(None, 3)[1], np.tile(once.kneighbors(None, 3)[1], (2, 1)))
    assert "left out 500 rows" in twice.summary()


def test_the_summary_says_what_the_attributes_hold():
    table = TABLE.assign(id=TABLE.index).reindex(range(901))
    model = knn.AutoClassifier().fit(table, [*target(knn.AutoClassifier), None])
    text = model.summary()
    assert text.startswith("AutoClassifier, fitted on 901 rows in 2 classes.\nIt left out 1 row ")
    assert f"weighs the {model.n_neighbors_} nearest rows" in text
    assert text.endswith("Ignored: id.")
    weights = pd.Series(model.feature_weights_, table.columns).drop("id").sort_values()[::-1]
    wanted = [(name, f"{weight:.0%}", model.columns_[name]) for name, weight in weights.items()]
    assert re.findall(r"^  (\w+) +(\d+%)  (\w+)$", text, re.M) == wanted


def test_the_summary_of_a_wide_table_is_short():
    rows = np.random.default_rng(0).normal(size=(50, 200)) * (np.arange(200) % 2)
    text = knn.AutoRegressor().fit(rows, rows[:, 1]).summary()
    assert len(text.splitlines()) < 25
    assert "85 more have" in text
    assert text.endswith("and 85 more.")


def test_class_weights_multiply_the_odds():
    y = VALUES > 2.5
    plain = knn.AutoClassifier().fit(X, y).predict_proba(X + 0.1)
    for given, factors in (({True: 5}, [1, 5]), ("balanced", 1 / np.bincount(y))):
        model, odds = knn.AutoClassifier(class_weight=given).fit(X, y), plain * factors
        assert_allclose(model.predict_proba(X + 0.1), odds / odds.sum(axis=1, keepdims=True))
        assert_array_equal(model.predict(X + 0.1), odds.argmax(axis=1))
        assert_array_equal(model.explain(X[:99] + 0.1).predictions, odds[:99].argmax(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inputs_are_neither_written_to_nor_kept(kind, dtype):
    rows, y = X.astype(dtype), (VALUES > 0).astype(dtype)
    rows[0, 0], rows[1, 1] = 1e30, np.nan
    views = rows.view(), y.view()
    for view in views:
        view.flags.writeable = False
    model = kind().fit(*views)
    model.explain(views[0][:9])
    before = sums(model, X)
    rows[:], y[:] = 0, 0
    assert_array_equal(sums(model, X), before)


@pytest.mark.parametrize(
    ("convert", "message"),
    [(sparse.csr_matrix, "X is sparse"), (da.from_array, "X is a Dask array, but Auto")],
)
def test_rows_that_are_not_dense_and_in_memory_are_refused(kind, convert, message):
    model = kind().fit(X[:50], target(kind)[:50])
    for method in (model.predict, model.kneighbors, lambda rows: model.fit(rows, target(kind))):
        with pytest.raises(TypeError, match=message):
            method(convert(X))
    assert model.n_samples_fit_ == 50


def test_what_would_mislead_is_refused(kind):
    model, y = kind(), target(kind)
    with pytest.raises(TypeError, match=f"{kind.__name__} chooses its own k"):
        knn.select_k(model, X, y)
    with pytest.raises(ValueError, match="y has 2 columns"):
        model.fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="holds the label column"):
        model.fit(TABLE.assign(y=y), pd.Series(y, name="y"))
    with pytest.raises(knn.NotFittedError):
        model.summary()
    with pytest.raises(TypeError, match="Use held-out rows"):
        model.fit(X, y).predict(None)
