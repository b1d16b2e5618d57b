import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import set_chunk_cells
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict

import knn

rng = np.random.default_rng(0)
X = rng.integers(0, 5, (70, 3)).astype(float)  # with ties and duplicates
CLASSES = (X[:, 0] + rng.integers(0, 3, 70)) // 3
NUMBERS = X[:, :2] + rng.normal(size=(70, 2))
KS = [1, 2, 3, 4, 9, 20]


def by_last_distance(distances):
    return 1.01 - distances / (distances[:, -1:] + 1e-9)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (knn.KNeighborsClassifier(), CLASSES),
        (knn.KNeighborsClassifier(weights="distance", algorithm="brute"), CLASSES),
        (knn.KNeighborsClassifier(tie_break="first", class_weight={0: 2}), CLASSES),
        (knn.KNeighborsClassifier(tie_break="random", random_state=1), CLASSES),
        (knn.KNeighborsClassifier(weights=by_last_distance, metric="hamming"), CLASSES),
        (knn.KNeighborsClassifier(), np.column_stack([CLASSES, X[:, 1] > 1])),
        (knn.KNeighborsRegressor(weights="distance"), NUMBERS[:, 0]),
        (knn.KNeighborsRegressor(), NUMBERS),
        (knn.KNeighborsRegressor(metric="precomputed"), NUMBERS),
    ],
)
def test_scores_equal_a_real_leave_out(model, y, grouped):
    rows = cdist(X, X) if model.metric == "precomputed" else X
    groups = np.array(list("abcdefg") * 10) if grouped else None
    score = r2_score if isinstance(model, knn.KNeighborsRegressor) else accuracy_score
    splits = list((LeaveOneGroupOut() if grouped else LeaveOneOut()).split(X, groups=groups))
    expected = []
    for k in KS:
        predicted = cross_val_predict(clone(model).set_params(n_neighbors=k), rows, y, cv=splits)
        pair = (
            np.unique(np.vstack([y, predicted]), axis=0, return_inverse=True)[1].reshape(2, -1)
            if score is accuracy_score and y.ndim == 2
            else (y, predicted)
        )
        expected.append(score(*pair))
    choice = knn.select_k(model, rows, y, KS[::-1], groups)
    assert choice.ks.tolist() == KS
    assert_allclose(choice.scores, expected, rtol=1e-12)
    assert not hasattr(model, "n_samples_fit_")


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("k", [1, 6])
def test_copies_within_a_group_do_not_vote(algorithm, k):
    patients = np.repeat(np.arange(300), 8)
    rows, y = rng.normal(size=(300, 8))[patients], rng.integers(0, 2, 300)[patients]
    model = knn.KNeighborsClassifier(algorithm=algorithm)
    assert knn.select_k(model, rows, y, [k], range(len(y))).scores == [1]
    distances = np.where(patients[:, None] == patients, np.inf, cdist(rows, rows))
    assert knn.select_k(model, rows, y, [k], patients).scores == [
        np.mean(y[distances.argmin(1)] == y)
    ]


def test_chunks_change_no_score(monkeypatch):
    expected = knn.select_k(knn.KNeighborsClassifier(), X, CLASSES).scores
    set_chunk_cells(monkeypatch, 200)
    assert_array_equal(knn.select_k(knn.KNeighborsClassifier(), X, CLASSES).scores, expected)


def test_the_default_range_grows_with_the_data():
    sizes = [3, 100, 2500]
    model, y = knn.KNeighborsRegressor(), rng.random(2500)
    assert [knn.select_k(model, y[:n, None], y[:n]).ks[-1] for n in sizes] == [2, 20, 100]


@pytest.mark.parametrize("kind", [knn.KNeighborsClassifier, knn.KNeighborsRegressor])
def test_auto_predicts_with_the_best_k_of_a_table(kind, frame):
    table = frame({"a": [*X[:, 0], None], "b": [None, *map(str, X[1:, 1]), None]})
    y = [*CLASSES, None]
    model = kind("auto").fit(table, y)
    choice = knn.select_k(kind(), table, y)
    assert (
        model.n_neighbors_ == choice.best_k == choice.ks[choice.scores == choice.scores.max()][-1]
    )
    assert_array_equal(
        model.predict(table[:70]), kind(choice.best_k).fit(table, y).predict(table[:70])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": [0]}, "ks must be at least 1"),
        ({"ks": []}, "ks is empty"),
        ({"ks": 5}, "ks must be a list"),
        ({"ks": [70]}, "only 69 rows"),
        ({"ks": [11], "groups": np.arange(70) < 60}, "only 10 row"),
        ({"groups": [1] * 70}, "0 row"),
        ({"groups": [1, 2]}, "groups has 2 rows"),
        ({"groups": [None] * 70}, "groups has a missing label at row 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        knn.select_k(knn.KNeighborsClassifier(), X, CLASSES, **options)


def test_the_largest_of_equally_good_ks_wins():
    rows = [[0], [1], [2], [3], [20], [21], [22], [23]]
    choice = knn.select_k(knn.KNeighborsClassifier(), rows, list("aaaabbbb"), [1, 3, 5, 7])
    assert (choice.best_k, choice.scores.tolist()) == (5, [1, 1, 1, 0])


def test_the_default_range_ends_at_200():
    y = np.arange(12_000.0)
    assert knn.select_k(knn.KNeighborsRegressor(), y[:, None], y).ks[-1] == 200


def test_auto_chooses_again_at_each_fit():
    model, line = knn.KNeighborsRegressor("auto"), np.arange(100.0)[:, None]
    assert model.fit([[0]], [7]).n_neighbors_ == 1
    assert model.fit(line, line[:, 0] // 50).n_neighbors_ == 2  # A step is blurred by more.


def test_k_may_be_all_the_other_rows():
    y = NUMBERS[:, 0]
    choice = knn.select_k(knn.KNeighborsRegressor(), X, y, [69])
    assert_allclose(choice.scores, r2_score(y, (y.sum() - y) / 69))
