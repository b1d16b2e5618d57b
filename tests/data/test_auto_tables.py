"""The automatic estimators on tiny, degenerate and extreme tables, with no floating-point fault."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knn

X = np.random.default_rng(0).normal(size=(600, 4)).clip(-3, 3)
VALUES = X[:, 0] + np.sin(2 * X[:, 1])
LABELS = (VALUES > 0).astype(int)
BOTH = pytest.mark.parametrize(
    ("kind", "y"),
    [(knn.AutoClassifier, LABELS), (knn.AutoRegressor, VALUES)],
    ids=["class", "value"],
)


@pytest.fixture(autouse=True)
def _raising():
    with np.errstate(all="raise"):
        yield


def fitted(model, rows, y):
    """The model, once each way of looking at it has worked."""
    why = model.fit(rows, y).explain(rows[:3])
    assert all(np.isfinite(a).all() for a in (why.weights, why.shares, model.feature_weights_))
    assert "nan" not in model.summary()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows[:3]), why.predictions)
    return model


def score(model, rows, y):
    return fitted(model, rows[:400], y[:400]).score(rows[400:], y[400:])


def with_cell(value):
    rows = X.copy()
    rows[5, 0] = value
    return rows


@pytest.mark.parametrize("n", [2, 3, 4, 10])
def test_a_few_rows_give_sane_answers(n):
    rows, y = np.arange(n)[:, None], np.arange(n) >= n / 2
    model = fitted(knn.AutoClassifier(), rows, y)
    low, high = model.predict_proba([[-1], [n]])[:, 1]
    assert low < y.mean() < high
    assert n % 2 or model.predict([[-1], [n]]).tolist() == [False, True]
    low, high = fitted(knn.AutoRegressor(), rows, rows[:, 0]).predict([[0], [n - 1]])
    assert -1 < low < high < n


def test_one_row_is_every_answer():
    model = fitted(knn.AutoClassifier(), X[:1], ["only"])
    assert model.predict(X[:2]).tolist() == ["only", "only"]
    assert "1 row in 1 class." in model.summary()
    assert_array_equal(fitted(knn.AutoRegressor(), X[:1], [2.5]).predict(X), 2.5)


def test_one_class_is_certain():
    assert_array_equal(fitted(knn.AutoClassifier(), X, 0 * LABELS).predict_proba(X + 1), 1)


@pytest.mark.parametrize("value", [0, 0.1, -1e300])
def test_a_constant_target_is_predicted(value):
    model = fitted(knn.AutoRegressor(), X, np.full(600, value))
    assert_allclose(model.predict(X + 1), value, rtol=1e-14)


def test_a_class_of_one_row_has_a_small_chance_and_does_no_harm():
    model, y = knn.AutoClassifier(), np.append(2, LABELS[1:])
    assert score(model, X, y) > 0.93
    assert 0 < model.predict_proba(X[400:])[:, 2].mean() < 0.02


def test_a_class_for_each_row_gives_a_neighbours_class():
    model = fitted(knn.AutoClassifier(), X[:200], np.arange(200))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert (model.kneighbors(X)[1] == model.predict(X)[:, None]).any(axis=1).all()


def test_many_classes_are_told_apart():
    rng, y = np.random.default_rng(0), np.arange(600) % 40
    rows = np.hstack([20 * rng.normal(size=(40, 4))[y] + X, rng.normal(size=(600, 4))])
    assert score(knn.AutoClassifier(), rows, y) > 0.95


@BOTH
def test_constant_columns_give_one_answer_near_the_mean(kind, y):
    model = fitted(kind(), np.ones((600, 4)), y)
    answers = model.predict_proba(X)[:, 1] if kind is knn.AutoClassifier else model.predict(X)
    assert np.ptp(answers) == 0
    assert abs(answers[0] - y.mean()) < 0.6 * y.std()
    assert "No column tells the rows apart." in model.summary()


MAGNITUDES = {
    "huge": X * 1e300,
    "largest": X * 5e307,
    "tiny": X * 1e-300,
    "subnormal": X * 1e-315,
    "seconds": X * 100 + 1.7e9,
    "dates": pd.DataFrame((X * 1e11 + 1.7e18).astype(np.int64).view("M8[ns]")),
    "float32": X.astype(np.float32),
    "largest float32": (X * 1e38).astype(np.float32),
    "objects": X.astype(object),
    "a sentinel": with_cell(-9999),
    "a wild cell": with_cell(1e300),
}


@BOTH
@pytest.mark.parametrize("rows", MAGNITUDES.values(), ids=MAGNITUDES)
def test_the_magnitude_of_cells_costs_no_accuracy(kind, y, rows):
    assert score(kind(), rows, y) > 0.95


@pytest.mark.parametrize(
    "y", [VALUES * 1e300, VALUES * 3e307, VALUES * 1e-300, VALUES + 1.7e9, VALUES * 1e5 + 1.7e18]
)
def test_the_magnitude_of_targets_costs_no_accuracy(y):
    assert score(knn.AutoRegressor(), X, y) > 0.99


def test_a_wild_target_does_not_steer_the_distance():
    model = fitted(knn.AutoRegressor(), X, np.append(1e12, VALUES[1:]))
    assert model.feature_weights_[:2].sum() > 0.95


@BOTH
def test_a_wild_query_counts_as_the_edge_and_infinity_is_refused(kind, y):
    model = kind().fit(X, y)
    assert_array_equal(*(model.explain([[cell, 0, 0, 0]]).weights for cell in (4, 1e308)))
    with pytest.raises(ValueError, match="infinity at row 5, column 0"):
        model.predict(with_cell(np.inf))


@BOTH
def test_a_query_with_no_known_cell_gets_a_central_answer(kind, y):
    why = kind().fit(X, y).explain(np.full((1, 4), np.nan))
    assert np.abs(np.median(X[why.indices[0], :2], axis=0)).max() < 0.5
    assert np.isfinite(why.predictions).all()


@BOTH
def test_empty_training_rows_keep_their_numbers(kind, y):
    rows = np.where(np.arange(600)[:, None] % 9, X, np.nan)
    assert fitted(kind(), rows, y).kneighbors(X[[1, 10, 599]], 1)[1].tolist() == [[1], [10], [599]]


def test_being_missing_can_be_the_signal():
    rows = np.column_stack([np.where(LABELS, np.nan, X[:, 2]), X[:, 3]])
    assert score(knn.AutoClassifier(), rows, LABELS) > 0.99


@BOTH
def test_categories_of_noise_cost_no_accuracy(kind, y, frame):
    rng = np.random.default_rng(1)
    noise = {f"of {n}": [f"c{i}" for i in rng.integers(n, size=600)] for n in (30, 60, 150, 300)}
    model = kind()
    assert score(model, frame({"a": X[:, 0], "b": X[:, 1]} | noise), y) > 0.95
    assert model.feature_weights_[2:].sum() < 0.1


def test_unseen_categories_are_alike_and_between_the_known_ones(frame):
    towns = np.array(["Oslo", "Rome"])[np.arange(600) % 2]
    y = X[:, 0] + 4 * (towns == "Rome")
    model = fitted(knn.AutoRegressor(), frame({"a": X[:, 0], "town": towns}), y)
    asked = frame({"a": [0.0] * 5, "town": ["Oslo", "Rome", "Bern", "Lima", None]})
    oslo, rome, bern, lima, missing = model.predict(asked)
    assert_allclose([oslo, rome], [0, 4], atol=0.1)
    assert bern == lima
    assert oslo - 0.1 < min(bern, missing) <= max(bern, missing) < rome + 0.1


@BOTH
def test_two_columns_are_found_among_hundreds(kind, y):
    model, noise = kind(), np.random.default_rng(1).normal(size=(600, 1000))
    assert score(model, np.hstack([X, noise]), y) > 0.9
    assert set(np.argsort(model.feature_weights_)[-2:]) == {0, 1}


def test_a_tiny_class_weight_is_no_fault():
    model = fitted(knn.AutoClassifier(class_weight={0: 1e-305}), X, LABELS)
    assert model.predict(X).all()


@BOTH
def test_no_queries_give_empty_answers(kind, y):
    model = kind().fit(X, y)
    assert_array_equal(model.predict(X[:0]), y[:0], strict=True)
    assert model.kneighbors(X[:0], 3)[1].shape == (0, 3)
    assert model.explain(X[:0]).shares.shape == (0, model.n_neighbors_, 4)
    with pytest.raises(ValueError, match="no rows"):
        model.fit(X[:0], y[:0])


def test_all_the_rows_that_share_a_point_vote():
    rng = np.random.default_rng(2)
    rows = rng.integers(2, size=(4000, 2))
    y = rows.sum(axis=1) + rng.normal(size=4000)
    model, is_origin = fitted(knn.AutoRegressor(), rows, y), ~rows.any(axis=1)
    why = model.explain([[0, 0]])
    assert why.predictions[0] == pytest.approx(y[is_origin].mean(), abs=1e-12)
    assert why.tied[0] + model.n_neighbors_ == is_origin.sum()
    assert_allclose(why.weights, 1 / is_origin.sum())


def test_a_row_with_a_label_but_no_known_cell_is_learned_from():
    column = np.where(LABELS, np.nan, X[:, 2])[:, None]
    assert score(knn.AutoClassifier(), column, LABELS) == 1
    with_blank = knn.AutoClassifier().fit(np.vstack([column, [np.nan]]), [*LABELS, None])
    clean = knn.AutoClassifier().fit(column, LABELS)
    assert_array_equal(with_blank.predict_proba(column), clean.predict_proba(column))


def test_columns_with_long_tails_are_spread_out():
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
    assert score(knn.AutoRegressor(), np.exp(3 * X), y) > 0.85


def test_categories_that_matter_only_together_are_kept_apart():
    a, b = np.random.default_rng(3).integers(4, size=(2, 600))
    table = pd.DataFrame(X).assign(a=pd.Categorical(a), b=pd.Categorical(b))
    assert score(knn.AutoClassifier(), table, (a + b) % 2) > 0.95


@pytest.mark.parametrize("dtype", ["str", "string[pyarrow]"])
def test_a_long_column_of_text_is_read_alike_in_any_type(dtype):
    words = np.random.default_rng(4).choice(["b", "a\0", "a", " A ", "", None, "é"], 1200)
    table = pd.DataFrame({"x": np.tile(X[:, 0], 2) + np.arange(1200) / 1e4, "word": words})
    y, tables = table.x + (words == "a"), [table.astype({"word": t}) for t in (object, dtype)]
    first, second = (knn.AutoRegressor({"word": "nominal"}).fit(t, y).predict(t) for t in tables)
    assert_array_equal(first, second)


def test_pandas_na_in_an_array_is_a_missing_cell():
    gappy = np.where(X > 1.5, np.nan, X)
    cells = np.where(X > 1.5, pd.NA, X.astype(object))
    first, second = (knn.AutoRegressor().fit(rows, VALUES).predict(rows) for rows in (gappy, cells))
    assert_array_equal(first, second)
