"""Public tables, classified straight from `read_csv` with the defaults."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import knn


def predictions(table, target, in_training):
    """For the rows outside the training set."""
    X = table[[name for name in table.columns if name != target]]
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    train, test = np.flatnonzero(in_training), np.flatnonzero(~in_training)
    return knn.KNeighborsClassifier().fit(rows[train], table[target][train]).predict(rows[test])


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("adult", "income", 0.825),
        ("german_credit", "class", 0.67),
        ("penguins", "species", 0.97),
        ("titanic", "survived", 0.75),
        ("car", "class", 0.80),
        ("mushroom", "class", 0.995),
    ],
)
def test_pandas_and_polars_predict_alike_and_well(table_path, name, target, least):
    table = pd.read_csv(table_path(name))
    order = np.random.default_rng(0).permutation(len(table))
    in_training = np.arange(len(table)) < 32_561 if name == "adult" else order % 4 > 0
    predicted = predictions(table, target, in_training)
    accuracy = np.mean(predicted == table[target][~in_training])
    print(f"{name}: {accuracy:.2%}")
    assert accuracy >= least
    # A constant guess gets 70% of german_credit right, but its mean recall is 1 / classes.
    recall = balanced_accuracy_score(table[target][~in_training], predicted)
    assert recall >= 1 / table[target].nunique() + 0.06
    other = pl.read_csv(table_path(name), null_values="NA")
    assert_array_equal(predictions(other, target, in_training), predicted)


def test_an_unparsed_marker_is_refused(table_path):
    with pytest.raises(ValueError, match="'NA' at row 3, column 'bill_length_mm'"):
        knn.NearestNeighbors().fit(pl.read_csv(table_path("penguins")))


def test_an_untidy_table_gives_the_clean_result(table_path):
    X = pd.read_csv(table_path("penguins"))
    y = X.pop("species")
    untidy = X[X.columns[::-1]].copy()
    untidy.loc[::2, "island"] = " " + X.island.str.upper()
    rows = np.insert(X.index, [0, 100, 344], -1)  # Reindexing makes these rows empty.
    model = knn.KNeighborsClassifier().fit(untidy.reindex(rows), y.reindex(rows))
    clean = knn.KNeighborsClassifier().fit(X, y)
    assert_array_equal(model.kneighbors(X)[0], clean.kneighbors(X)[0])
    assert_array_equal(model.predict(X), clean.predict(X))


def test_german_credit_is_ranked_better_than_by_any_guess(table_path):
    X = pd.read_csv(table_path("german_credit"))
    y = X.pop("class")
    left_out = knn.KNeighborsClassifier().fit(X, y).predict_proba(None)
    assert roc_auc_score(y, left_out[:, 1]) > 0.65  # A guess scores 0.5, give or take 0.02.
