"""Accidents of a table decide nothing: each change here leaves the predictions as they were."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import knn
from knn import KNeighborsClassifier, KNeighborsRegressor

N, QUERIES = 120, 30
MODELS = {
    "classifier": lambda k: KNeighborsClassifier(k),
    "by distance": lambda k: KNeighborsClassifier(k, weights="distance", p=1),
    "gower": lambda k: KNeighborsClassifier(k, metric="gower"),
    "minmax": lambda k: KNeighborsClassifier(k, scale="minmax", class_weight="balanced"),
    "regressor": lambda k: KNeighborsRegressor(k),
    "mutual_info": lambda k: KNeighborsClassifier(k, feature_weights="mutual_info"),
    "regressor, mutual_info": lambda k: KNeighborsRegressor(k, feature_weights="mutual_info"),
}
pytestmark = pytest.mark.parametrize("seed", range(6))
each_model = pytest.mark.parametrize("name", MODELS)


def random_table(seed):
    """Training rows sorted by their label, those labels, and queries. Many distances tie."""
    rng, n = np.random.default_rng(seed), N + QUERIES
    columns = {
        "length": rng.normal(size=n).round(1),
        "mass": rng.lognormal(size=n),
        "count": rng.poisson(2, n),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9, size=n), "D"),
        "town": rng.choice(["Oslo", "Rome", "Lima"], n),
        "member": rng.random(n) < 0.3,
        "size": pd.Categorical.from_codes(rng.integers(3, size=n), ["S", "M", "L"], ordered=True),
    }
    others = list(columns)[1:3] if seed % 3 == 0 else rng.permutation(list(columns)[1:])[:4]
    X = pd.DataFrame(columns)[["length", *others]]
    y = np.digitize(X.length + rng.normal(size=n) / 2, [-0.5, 0.5])
    if seed % 2:
        X.loc[rng.random(n) < 0.1, "length"] = np.nan
    if seed % 3 == 2:
        X.loc[7, "length"] = -9999
    order = np.argsort(y[:N], kind="stable")
    return X.iloc[order].reset_index(drop=True), y[order], X[N:].reset_index(drop=True)


def answers(name, X, y, Q, k=5):
    model = MODELS[name](k).fit(X, y)
    return getattr(model, "predict_proba", model.predict)(Q)


def check(name, seed, change):
    X, y, Q = random_table(seed)
    changed = answers(name, change(X, True), y, change(Q, False))
    assert_allclose(changed, answers(name, X, y, Q), atol=1e-9)


@each_model
def test_the_order_of_the_rows(name, seed):
    X, y, Q = random_table(seed)
    order = np.random.default_rng(seed).permutation(N)
    assert_allclose(answers(name, X.iloc[order], y[order], Q), answers(name, X, y, Q), atol=1e-9)


@each_model
def test_the_order_of_the_columns(name, seed):
    rng = np.random.default_rng(seed)
    check(name, seed, lambda X, _: X[rng.permutation(X.columns)])


@each_model
@pytest.mark.parametrize(
    ("then", "now"),
    [(7, -1e9), (np.resize([0.3, 0.1 + 0.2], N), 1.0), ("old", "new"), (True, False), (None, 3)],
    ids=["number", "rounding", "text", "flag", "empty"],
)
def test_a_constant_column(name, seed, then, now):
    check(name, seed, lambda X, training: X.assign(added=then if training else now))


@each_model
@pytest.mark.parametrize(
    ("label", "spell"),
    [("Unnamed: 0", int), ("CustomerID", int), ("id", "{:06}".format), ("mail", "a{}@b.c".format)],
)
def test_an_identifier(name, seed, label, spell):
    check(name, seed, lambda X, _: X.assign(**{label: list(map(spell, range(len(X))))}))


@each_model
@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1 / 2.54, 0), (1.8, 32)])
def test_the_units(name, seed, factor, offset):
    def convert(X, _):
        return X.assign(**X.select_dtypes("number") * factor + offset)

    check(name, seed, convert)


@pytest.mark.parametrize("name", [name for name in MODELS if "mutual_info" not in name])
def test_every_row_twice_with_twice_the_neighbours(name, seed):
    X, y, Q = random_table(seed)
    X = X.assign(id=np.arange(N), mail=[f"a{i}@b.c" for i in range(N)])
    Q = Q.assign(id=-1, mail="new@b.c")
    twice = answers(name, pd.concat([X, X]), np.tile(y, 2), Q, k=10)
    assert_allclose(twice, answers(name, X, y, Q), atol=1e-9)


def in_polars(X):
    ordered = {"size": pl.Enum(["S", "M", "L"])} if "size" in X else {}
    return pl.from_pandas(X).cast(ordered)


LIBRARIES = [
    pd.DataFrame.copy,
    pd.DataFrame.convert_dtypes,
    in_polars,
    pa.Table.from_pandas,
    pa.RecordBatch.from_pandas,
    lambda X: pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype),
]


@pytest.mark.parametrize("name", ["by distance", "gower", "mutual_info"])
@pytest.mark.parametrize("library", range(len(LIBRARIES)))
def test_the_library_at_fit_and_at_predict(name, seed, library):
    at_fit, at_predict = LIBRARIES[library], LIBRARIES[(library + seed) % len(LIBRARIES)]
    check(name, seed, lambda X, training: (at_fit if training else at_predict)(X))


def test_the_chosen_k_in_any_order(seed):
    X, y, _ = random_table(seed)
    order = np.random.default_rng(seed).permutation(N)
    shuffled = X.assign(id=np.arange(N), constant=1).iloc[order, ::-1]
    choice = knn.select_k(KNeighborsClassifier(), shuffled, y[order])
    assert_allclose(choice.scores, knn.select_k(KNeighborsClassifier(), X, y).scores)


@pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])
def test_a_learned_metric_in_any_order_of_the_rows(learner, seed):
    rng = np.random.default_rng(seed)
    X, order = rng.normal(size=(N, 4)).round(1), rng.permutation(N)
    y = X[:, 0] > X[:, 1]
    expected = learner().fit(X, y).components_
    assert_allclose(learner().fit(X[order], y[order]).components_, expected, atol=1e-9)
