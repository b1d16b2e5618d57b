import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import objective_of
from scipy.optimize import approx_fprime
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import knn
from knn import KNeighborsClassifier

each_learner = pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])

rng = np.random.default_rng(0)
X = rng.normal(size=(1200, 8))
Y = np.digitize(X[:, 0] - X[:, 1], [-1, 0, 1])  # Only one slanted direction matters.


def accuracy(data, **params):
    model = knn.KNeighborsClassifier(3, **params).fit(data["X_train"], data["y_train"])
    return 100 * model.score(data["X_test"], data["y_test"])


@each_learner
@pytest.mark.parametrize("diagonal", [True, False])
def test_the_gradient_is_the_slope_of_the_loss(learner, diagonal):
    objective = objective_of(learner(), X[:300, :3], Y[:300], 3 if diagonal else 2, diagonal)
    point = np.array([1.0, 2, 0.5, -1, 0.3, 0.7])[: 3 if diagonal else 6]
    slope = (approx_fprime(point, lambda p: objective(p)[0], step) for step in (1e-3, -1e-3))
    assert_allclose(objective(point)[1], sum(slope) / 2, rtol=0.02, atol=2e-3)


@each_learner
@pytest.mark.parametrize("n_components", [None, 1])
def test_the_direction_that_matters_is_found_in_raw_columns(learner, n_components):
    raw = X * 10.0 ** np.arange(-3, 5) + 1e6
    data = {"X_train": raw[:900], "y_train": Y[:900], "X_test": raw[900:], "y_test": Y[900:]}
    assert accuracy(data, scale="standard") < 75
    learners = [learner(n_components=n_components, random_state=seed) for seed in range(5)]
    assert np.median([accuracy(data, metric=metric) for metric in learners]) > 94


@each_learner
def test_transformer_matrix_and_metric_are_one_distance(learner):
    fitted = learner(n_components=3).fit(X + 5, Y)
    mapped = fitted.transform(X + 5)
    assert_allclose(mapped, (X + 5 - fitted.mean_) @ fitted.components_.T, atol=1e-10)
    expected = knn.build_index(mapped).query(None, 4)
    by_matrix = knn.build_index(X, "mahalanobis", VI=fitted.mahalanobis_matrix_).query(None, 4)
    assert_allclose(by_matrix[0], expected[0], rtol=1e-6)
    model = knn.NearestNeighbors(4, metric=learner(n_components=3)).fit(X + 5, Y)
    assert_array_equal(model.kneighbors(), expected)
    assert_array_equal(model.metric_.components_, fitted.components_)
    assert not hasattr(model.metric, "components_")


@each_learner
def test_threads_change_no_bit(learner):
    rows, y = np.tile(X, (4, 1)) + rng.normal(size=(4800, 8)) / 3, np.tile(Y, 4)
    one, many = (learner(n_jobs=n_jobs).fit(rows, y).components_ for n_jobs in (1, 5))
    assert_array_equal(one, many)


@each_learner
@pytest.mark.parametrize("y", [np.zeros(40), np.arange(40), np.arange(40) // 39])
def test_with_nothing_to_learn_the_columns_are_only_standardised(learner, y):
    rows = np.column_stack([X[:40, :2], np.full(40, 14.62)])
    expected = np.diag([*1 / rows[:, :2].std(axis=0), 0])
    assert_allclose(learner().fit(rows, y).components_, expected)


@each_learner
def test_scikit_learn_accepts_it(learner):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(learner(), on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []
    grid = {"metric__n_components": [1, 2]}
    search = GridSearchCV(knn.KNeighborsClassifier(metric=learner()), grid, cv=2).fit(X, Y)
    chosen = search.best_params_["metric__n_components"]
    assert search.best_estimator_.metric_.components_.shape == (chosen, 8)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (knn.NCA(9), "only 8 feature"),
        (knn.LMNN(0), "n_neighbors must be at least 1"),
        (knn.KNeighborsRegressor(metric=knn.NCA()), "learns from classes"),
        (knn.KNeighborsClassifier(metric=knn.NCA(), feature_weights=[1] * 8), "do not apply"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("rows", "learner", "least"),
    [(5000, knn.NCA, 93), (5000, knn.LMNN, 94.5), (16_000, knn.LMNN, 97.5)],
)
def test_letter(load_data, rows, learner, least):
    data = load_data("letter")
    data |= {name: data[name][:rows] for name in ("X_train", "y_train")}
    assert accuracy(data, metric=learner()) >= least


@pytest.mark.parametrize(
    "params",
    [{"metric": knn.NCA()}, {"metric": knn.LMNN()}, {"feature_weights": "mutual_info"}],
)
def test_pendigits_is_recovered_from_noise(load_data, params):
    data, noise = load_data("pendigits"), np.random.default_rng(0)
    data |= {name: data[name][:3000] for name in ("X_train", "y_train")}
    for name in ("X_train", "X_test"):
        data[name] = np.hstack([data[name], noise.normal(size=(len(data[name]), 60))])
    assert accuracy(data, scale="standard") < 75
    assert accuracy(data, scale="standard", **params) >= 93


TABLES = {"adult": "income", "car": "class", "mushroom": "class", "titanic": "survived"}


@each_learner
@pytest.mark.parametrize(
    "name", ["optdigits", "pendigits", "usps", "satimage", "shuttle", "magic", "skin", *TABLES]
)
def test_learning_loses_no_more_than_a_point(load_data, table_path, name, learner):
    if name in TABLES:
        table = pd.read_csv(table_path(name))
        y, table = table.pop(TABLES[name]).to_numpy(), pd.get_dummies(table, dtype=float)
        data = {"X": table.fillna(table.median()).to_numpy(), "y": y}
    else:
        data = load_data(name)
    if "X" in data:
        tested = np.random.default_rng(0).random(len(data["y"])) < 0.2
        data |= {f"{part}_train": data[part][~tested] for part in "Xy"}
        data |= {f"{part}_test": data[part][tested] for part in "Xy"}
    assert accuracy(data, metric=learner()) >= accuracy(data, scale="standard") - 1


@pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])
def test_learners_take_few_wide_rows(learner):
    classes = np.arange(60) % 2
    rows = np.random.default_rng(0).normal(size=(60, 1000)) + 0.5 * classes[:, None]
    model = KNeighborsClassifier(metric=learner(n_components=2)).fit(rows[:40], classes[:40])
    assert model.score(rows[40:], classes[40:]) == 1


@each_learner
def test_the_mapped_training_rows_are_centred(learner):
    fitted = learner().fit(X[:200] + 5, Y[:200])
    assert_allclose(fitted.mean_, X[:200].mean(axis=0) + 5)
    assert_allclose(fitted.transform(X[:200] + 5).mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("default", "same", "other"),
    [
        (knn.NCA(), knn.NCA(random_state=0), knn.NCA(random_state=1)),
        (knn.LMNN(), knn.LMNN(3), knn.LMNN(8)),
    ],
)
def test_the_parameters_reach_the_learning(default, same, other):
    default, same, other = (m.fit(X[:400], Y[:400]).components_ for m in (default, same, other))
    assert_array_equal(default, same)
    assert not np.allclose(default, other)


@each_learner
def test_labels_that_are_noise_seldom_move_the_map(learner):
    moved = 0
    for seed in range(12):
        noise = np.random.default_rng(seed)
        rows, y = noise.normal(size=(150, 12)), noise.integers(0, 2, 150)
        moved += not np.allclose(learner().fit(rows, y).components_, np.diag(1 / rows.std(axis=0)))
    assert moved <= 3


def test_wide_rows_learn_more_than_a_scale_for_each_column():
    """Twenty stronger directions of noise run through the same columns as the classes' own."""
    noise, y = np.random.default_rng(0), np.arange(400) % 2
    rows = noise.normal(size=(400, 20)) @ noise.normal(size=(20, 200)) * 10
    rows += y[:, None] * noise.choice([-8, 8], 200)
    data = {"X_train": rows[:150], "y_train": y[:150], "X_test": rows[150:], "y_test": y[150:]}
    assert accuracy(data, scale="standard") < 70
    assert accuracy(data, metric=knn.LMNN()) > 95
