"""Rows that tie with the k-th neighbour share the last places."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from probes import searches_copies, set_chunk_cells
from scipy.spatial.distance import cdist

import knn

Classifier, Regressor = knn.KNeighborsClassifier, knn.KNeighborsRegressor
WEIGHTS = ["uniform", "distance", lambda d: np.ones_like(d) / np.arange(1, d.shape[1] + 1)]


def votes_of(D, k, weights):
    """Each training row's part of each query's vote. Infinite distances are left out."""
    places = np.sort(D)[:, :k]
    if weights == "distance":
        with np.errstate(divide="ignore"):
            worth = np.where(places[:, :1] == 0, places == 0, 1 / places)
    else:
        worth = np.ones_like(places) if weights == "uniform" else weights(places)
    votes = np.zeros(D.shape)
    for place in range(k):
        tied = places[:, place, None] == D
        votes += tied * (worth[:, place] / tied.sum(axis=1))[:, None]
    return votes / votes.sum(axis=1, keepdims=True)


def grid(n, d, levels, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, levels, (n, d)).astype(float)
    return X, rng.integers(0, 4, n), rng.integers(0, 2 * levels, (40, d)) / 2


SHAPES = {"light": (200, 3, 6), "wide": (300, 12, 2), "copies": (600, 2, 3), "one": (300, 1, 1)}


def test_the_vote_is_the_average_over_all_orders_of_the_rows():
    X, y = np.array([[0], [1], [-1], [1], [2]]), np.array([0, 1, 2, 1, 2])
    first = Classifier(3, tie_break="first")
    orders = map(list, itertools.permutations(range(5)))
    average = np.mean([first.fit(X[i], y[i]).predict_proba([[0]]) for i in orders], axis=0)
    np.testing.assert_allclose(Classifier(3).fit(X, y).predict_proba([[0]]), average)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
@pytest.mark.parametrize("shape", SHAPES)
def test_predictions_match_the_formula(shape, metric, own, weights, monkeypatch):
    set_chunk_cells(monkeypatch, 900)
    X, y, Q = grid(*SHAPES[shape])
    D = cdist(X if own else Q, X, "cityblock")
    if metric == "precomputed":
        X, Q = cdist(X, X, "cityblock"), D.copy()
    if own:
        np.fill_diagonal(D, np.inf)
    targets, queries = np.column_stack([y * 0.1, np.sin(np.arange(len(y)))]), None if own else Q
    for k in (1, 4, 90):
        votes = votes_of(D, k, weights)
        model = Classifier(k, metric=metric, weights=weights).fit(X, y)
        assert searches_copies(model) == (metric == "manhattan" and shape in ("copies", "one"))
        shares = model.predict_proba(queries)
        np.testing.assert_allclose(shares, votes @ np.eye(4)[y], atol=1e-12)
        np.testing.assert_array_equal(model.predict(queries), shares.argmax(axis=1))
        means = Regressor(k, metric=metric, weights=weights).fit(X, targets).predict(queries)
        np.testing.assert_allclose(means, votes @ targets, atol=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_select_k_shares_ties_too(shape, grouped, weights):
    X, y, _ = grid(*SHAPES[shape])
    groups, ks = np.arange(len(X)) % (7 if grouped else len(X)), [1, 2, 3, 10, 11, 150]
    D = np.where(groups[:, None] == groups, np.inf, cdist(X, X, "cityblock"))
    given = {"ks": ks, "groups": groups if grouped else None}
    scores = knn.select_k(Regressor(p=1, weights=weights), X, y, **given).scores
    errors = [np.mean((votes_of(D, k, weights) @ y - y) ** 2) for k in ks]
    np.testing.assert_allclose(scores, 1 - np.array(errors) / y.var(), atol=1e-12)
    model = Classifier(p=1, weights=weights)
    for k, score in zip(ks, knn.select_k(model, X, y, **given).scores, strict=True):
        shares = votes_of(D, k, weights) @ np.eye(4)[y]
        is_top = shares > shares.max(axis=1, keepdims=True) - 1e-9
        could_hit = is_top[np.arange(len(y)), y]
        assert (could_hit & (is_top.sum(axis=1) == 1)).mean() <= score <= could_hit.mean()
        if not grouped:
            assert score == model.set_params(n_neighbors=k).fit(X, y).score(None, y)


@pytest.mark.parametrize("order", list(map(list, itertools.permutations(range(4))))[::5])
def test_a_tied_vote_goes_to_the_nearer_class_then_to_the_larger(order):
    X, y = np.array([[-1], [1], [8], [9]])[order], np.array(list("abbc"))[order]
    model = Classifier(2).fit(X, y)
    assert model.predict([[-0.1], [0], [8.5], [8.6]]).tolist() == list("abbc")
    assert model.set_params(tie_break="first").fit(X, y).predict([[0]]) == ["a"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_differ_only_by_rounding_tie(dtype):
    X = np.array([[0.1], [0.3]], dtype)
    assert Regressor(1).fit(X, [0, 10]).predict(np.array([[0.2]], dtype)) == [5]


def test_the_regressor_takes_the_earliest_rows_on_request():
    assert Regressor(1, tie_break="first").fit([[1], [-1]], [3, 5]).predict([[0]]) == [3]
    with pytest.raises(ValueError, match="tie_break must be 'nearest' or 'first'"):
        Regressor(tie_break="random").fit([[0]], [0])


def test_equal_rows_with_huge_or_equal_targets_keep_their_mean():
    X = np.arange(600)[:, None] % 2
    targets = np.where(X[:, 0], 0.1, 1.7e308 * (-1) ** (np.arange(600) // 2))
    model = Regressor().fit(X, targets)
    assert searches_copies(model)
    assert model.predict([[1]]) == [0.1]
    assert abs(model.predict([[0]])[0]) < 1e295
    np.testing.assert_allclose(model.predict(None)[0], -1.7e308 / 299)


@pytest.mark.parametrize("shape", ["light", "copies"])
def test_explain_says_how_many_more_rows_tie_and_their_part_of_the_vote(shape):
    X, y, Q = grid(*SHAPES[shape])
    model = Classifier(p=1, weights="distance", class_weight={0: 3}).fit(X, y)
    why, D = model.explain(Q), cdist(Q, X, "cityblock")
    np.testing.assert_array_equal(why.tied, (why.distances[:, -1:] >= D).sum(axis=1) - 5)
    votes = votes_of(D, 5, "distance") * np.where(y == 0, 3, 1)
    votes /= votes.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(why.weights, np.take_along_axis(votes, why.indices, 1))
    assert f"not shown: {why.tied[why.tied > 0][0]} more" in repr(why)


def test_explain_prints_a_frames_row_labels_and_takes_any_array_like():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return np.array([[0.0]])

    model = Classifier(1).fit(pd.DataFrame({"x": [0.0, 1]}), [0, 1])
    why = model.explain(pd.DataFrame({"x": [0.2]}, index=["<b>Ann"]))
    assert "Query <b>Ann:" in repr(why)
    assert "Query &lt;b&gt;Ann:" in why._repr_html_()
    assert model.explain(Wrapped()).indices == [[0]]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_lots_for_the_training_rows_are_those_of_real_leave_one_out(metric, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), np.arange(60) % 3
    model = Classifier(2, metric=metric, tie_break="random", random_state=1)
    real = [model.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(60)]
    assert knn.select_k(model, X, y, [2]).scores == [np.mean(real == y)]
    knn.save(model.fit(X, y), tmp_path / "model")
    assert (
        model.predict(None).tolist() == knn.load(tmp_path / "model").predict(None).tolist() == real
    )


def titanic(table_path):
    table = pd.read_csv(table_path("titanic"))
    return table[["sex", "pclass", "embarked"]], table["survived"]


def test_titanic_sorted_by_its_label_predicts_as_when_shuffled(table_path):
    X, y = titanic(table_path)
    order = np.argsort(-y.to_numpy(), kind="stable")
    model, by_label = Classifier().fit(X, y), Classifier().fit(X.iloc[order], y.iloc[order])
    np.testing.assert_allclose(by_label.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert by_label.score(X, y) > 0.78
    assert Classifier("auto").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.78


def test_rows_given_twice_do_not_mislead_the_choice_of_k(load_data):
    magic = load_data("magic")
    X, y = pd.DataFrame(magic["X"]), magic["y"]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [1500])
    once, twice = (
        Classifier("auto").fit(X.iloc[rows], y[rows]).score(X.iloc[test], y[test])
        for rows in (train, np.tile(train, 2))
    )
    assert twice > once - 0.01


def test_rows_that_match_by_chance_still_vote_for_each_other():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (4000, 4))
    y = rng.integers(0, 3, (6,) * 4)[tuple(X.T)]
    assert Classifier("auto").fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9


def test_select_k_leaves_copies_out_too():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.random((200, 4)), (2, 1)), np.tile(rng.integers(0, 2, 200), 2)
    assert knn.select_k(Classifier(), X, y, [1]).scores < 0.6
    assert knn.select_k(Classifier(), X, y, [1], groups=range(400)).scores == 1


def test_explain_names_the_neighbours_but_a_stored_model_does_not(tmp_path):
    X = pd.DataFrame({"x": [0.0, 1]}, index=["ann@example.org", "bo@example.org"])
    model = Classifier(1).fit(X, [0, 1])
    assert model.explain([[0.9]]).row_labels == [["bo@example.org"]]
    assert "bo@example.org" in repr(model.explain([[0.9]]))
    knn.save(model, tmp_path / "model")
    assert b"example" not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
