"""The estimators inside scikit-learn's tools, and without scikit-learn."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.exceptions
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors, preprocessing
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks

import knn

SCALERS = [knn.StandardScaler, knn.MinMaxScaler]
ESTIMATORS = [knn.KNeighborsClassifier, knn.KNeighborsRegressor, knn.NearestNeighbors, *SCALERS]
ESTIMATORS += knn.AutoClassifier, knn.AutoRegressor
X, y = load_wine(return_X_y=True)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_check_estimator(kind):
    results = estimator_checks.check_estimator(kind(), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 30


def test_grid_search_over_a_pipeline_scores_as_scikit_learn_does():
    def scores(scaler, model):
        grid = {"model__n_neighbors": [1, 4, 9], "model__weights": ["uniform", "distance"]}
        pipeline = Pipeline([("scaler", scaler), ("model", model)])
        return GridSearchCV(pipeline, grid, cv=3).fit(X, y).cv_results_["mean_test_score"]

    assert_allclose(
        scores(knn.StandardScaler(), knn.KNeighborsClassifier(tie_break="first")),
        scores(preprocessing.StandardScaler(), neighbors.KNeighborsClassifier()),
    )


def test_clone_keeps_parameters_and_drops_the_fit():
    model = knn.KNeighborsClassifier(3, scale="minmax", class_weight={0: 2}).fit(X, y)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(X)


def test_roles():
    assert is_classifier(knn.KNeighborsClassifier())
    assert is_regressor(knn.KNeighborsRegressor())


def test_repr_shows_what_was_changed():
    assert repr(knn.KNeighborsRegressor(3, p=1)) == "KNeighborsRegressor(n_neighbors=3, p=1)"
    assert repr(knn.MinMaxScaler()) == "MinMaxScaler()"
    pipeline = make_pipeline(knn.StandardScaler(), knn.KNeighborsClassifier()).fit(X, y)
    assert "KNeighborsClassifier" in pipeline._repr_html_()


def test_an_unknown_parameter_changes_nothing():
    model = knn.NearestNeighbors()
    with pytest.raises(ValueError, match="Invalid parameter 'k'"):
        model.set_params(radius=2, k=3)
    assert model.radius == 1


def test_sample_weight_is_routed_to_score():
    weights = np.random.default_rng(0).random(len(y))

    def scores(model):
        model.set_score_request(sample_weight="w")
        return cross_validate(model, X, y, cv=3, params={"w": weights})["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(knn.KNeighborsRegressor()), scores(neighbors.KNeighborsRegressor()))


def test_pipeline_scores_with_routing_on():
    pipeline = make_pipeline(knn.StandardScaler(), knn.KNeighborsClassifier(1))
    with sklearn.config_context(enable_metadata_routing=True):
        assert pipeline.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", SCALERS)
def test_frames_come_out_when_asked_for(kind):
    frame = pd.DataFrame({"a": [1.0, 3.0], "b": [5, 9], "c": ["x", "y"]}, index=[7, 4])
    columns = make_column_transformer((kind(), ["b", "a"]), verbose_feature_names_out=False)
    result = clone(columns.set_output(transform="pandas")).fit_transform(frame)
    assert (list(result.columns), list(result.index)) == (["b", "a"], [7, 4])
    with sklearn.config_context(transform_output="polars"):
        result = kind().fit_transform([[1, 2], [3, 8]])
    assert isinstance(result, pl.DataFrame)
    assert result.columns == ["x0", "x1"]
    assert result.row(1) == (1, 1)


def test_feature_names_out_are_checked():
    named = knn.StandardScaler().fit(pd.DataFrame({"a": [1], "b": [2]}))
    assert named.get_feature_names_out().tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="not equal to feature_names_in_"):
        named.get_feature_names_out(["b", "a"])
    assert not hasattr(named.fit([[1, 2]]), "feature_names_in_")
    with pytest.raises(ValueError, match="should have length"):
        named.get_feature_names_out(["a"])


def test_radius_graph_feeds_dbscan():
    rows = knn.StandardScaler().fit_transform(X)
    graph = knn.NearestNeighbors(radius=2.2).fit(rows).radius_neighbors_graph(rows, mode="distance")
    assert_array_equal(
        DBSCAN(2.2, metric="precomputed").fit_predict(graph), DBSCAN(2.2).fit_predict(rows)
    )


def test_pickle_keeps_scaling_and_lots():
    model = knn.KNeighborsClassifier(2, scale="standard", tie_break="random").fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_arrays_need_nothing_but_numpy():
    script = """
import sys, knn
model = knn.KNeighborsClassifier(1, scale="standard")
try:
    model.predict([[0]])
except ValueError as error:
    print(error)
model.fit([[0], [1]], ["a", "b"]).score([[0]], ["a"])
print({"sklearn", "scipy", "narwhals", "pandas", "polars"} & set(sys.modules))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(knn.__file__).parents[1], text=True
    )
    assert output == "This KNeighborsClassifier is not fitted yet. Call fit first.\nset()\n"


def test_a_clone_keeps_the_parameters_that_a_subclass_passes_on():
    class Noted(knn.KNeighborsClassifier):
        def __init__(self, note="", **kwargs):
            super().__init__(**kwargs)
            self.note = note

    twin = clone(Noted("mine", n_neighbors=2, weights="distance"))
    assert (twin.note, twin.n_neighbors, twin.weights) == ("mine", 2, "distance")


def test_not_fitted_is_our_error_and_scikit_learns_even_through_pickle():
    with pytest.raises(knn.NotFittedError) as caught:
        knn.KNeighborsClassifier().predict([[0]])
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, knn.NotFittedError)
        assert isinstance(error, sklearn.exceptions.NotFittedError)


def test_scikit_learn_1_5_can_tell_a_classifier_and_so_stratifies_its_folds():
    assert getattr(knn.KNeighborsClassifier(), "_estimator_type", None) == "classifier"
    assert getattr(knn.KNeighborsRegressor(), "_estimator_type", None) == "regressor"
