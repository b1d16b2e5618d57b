"""NCA and LMNN on tables with categories, dates and missing cells."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score

import knn
from knn import KNeighborsClassifier, NearestNeighbors

each_learner = pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])


def people(n, seed=0):
    """The class hangs on `town` and `income` alone."""
    rng = np.random.default_rng(seed)
    town, income = rng.integers(12, size=n), rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "town": np.array([f"town {letter}" for letter in "abcdefghijkl"])[town],
            "income": np.where(rng.random(n) < 0.03, np.nan, 1e4 * income),
            "pet": pd.Categorical(rng.choice(["cat", "dog", "fish", None], n)),
            "size": pd.Categorical.from_codes(rng.integers(3, size=n), list("SML"), ordered=True),
            "member": rng.random(n) < 0.5,
            "born": pd.Timestamp("1980") + pd.to_timedelta(rng.integers(9999, size=n), "D"),
            "height": rng.normal(size=n),
        }
    )
    return frame, np.where(income + town % 3 > 1, "yes", "no")


X, Y = people(600)
Q, TRUTH = people(400, seed=1)
NUMBERS = X[["income", "height"]]


@each_learner
def test_a_mixed_table_is_classified_better_than_by_the_plain_distance(learner):
    assert KNeighborsClassifier().fit(X, Y).score(Q, TRUTH) < 0.85
    assert KNeighborsClassifier(metric=learner()).fit(X, Y).score(Q, TRUTH) > 0.92


@each_learner
def test_what_no_column_tells_alone_is_learned(learner):
    y, truth = ((table.height > 0) ^ table.member for table in (X, Q))
    assert KNeighborsClassifier(metric=learner()).fit(X, y).score(Q, truth) > 0.9


@each_learner
@pytest.mark.parametrize("n_components", [None, 2])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_the_metric_is_the_euclidean_distance_after_the_transformer(
    learner, n_components, algorithm
):
    alone = learner(n_components=n_components).fit(X, Y)
    model = KNeighborsClassifier(metric=learner(n_components=n_components), algorithm=algorithm)
    expected = np.sort(cdist(alone.transform(Q), alone.transform(X)))[:, :5]
    assert_allclose(model.fit(X, Y).kneighbors(Q)[0], expected, atol=1e-9)
    assert_array_equal(model.metric_.transform(Q), alone.transform(Q))
    assert len(alone.get_feature_names_out()) == alone.transform(Q).shape[1]
    assert n_components in (None, alone.transform(Q).shape[1])


def test_a_search_by_radius_takes_the_table():
    model = NearestNeighbors(metric=knn.NCA(), radius=1.0).fit(X, Y)
    within = cdist(model.metric_.transform(Q), model.metric_.transform(X)) <= 1
    assert within.any()
    assert list(map(len, model.radius_neighbors(Q)[1])) == within.sum(axis=1).tolist()


@each_learner
@pytest.mark.parametrize("n_components", [None, 2])
def test_explain_gives_each_input_column_its_share(learner, n_components):
    table = X.assign(id=np.arange(len(X)))[["id", *X]]
    model = KNeighborsClassifier(metric=learner(n_components=n_components)).fit(table, Y)
    why = model.explain(Q[:20])
    assert why.columns == list(table)
    assert_allclose(why.shares.sum(axis=2), 1)
    # Moving the query to the neighbour in one column alone gives that column's part of the step.
    mapped, neighbors = model.metric_.transform, X.iloc[why.indices[:, 0]].reset_index(drop=True)
    whole = mapped(neighbors) - mapped(Q[:20])
    for place, name in enumerate(X, 1):
        part = mapped(Q[:20].assign(**{name: neighbors[name]})) - mapped(Q[:20])
        expected = (part * whole).sum(axis=1) / (whole**2).sum(axis=1)
        assert_allclose(why.shares[:, 0, place], expected, atol=2e-3)
    assert not why.shares[..., 0].any()


@each_learner
@pytest.mark.parametrize("n_codes", [60, 200])
def test_many_meaningless_categories_do_not_pass_for_a_predictor(learner, n_codes):
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        codes = {f"code {i}": rng.integers(n_codes, size=2000).astype(str) for i in range(6)}
        table = pd.DataFrame(codes).radd("c").assign(x=rng.normal(size=2000))
        y = table.x + rng.normal(size=2000) > 0
        model = KNeighborsClassifier(15, metric=learner())
        for some in (table, table[["x"]]):
            scores.append(model.fit(some[:1000], y[:1000]).score(some[1000:], y[1000:]))
    assert np.mean(scores[::2]) > np.mean(scores[1::2]) - 0.012


def test_the_held_out_rows_are_not_convinced_by_their_own_labels():
    """Where neither learner moves from the start, the two give one map."""
    moved = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        codes = pd.DataFrame(rng.integers(150, size=(1000, 3)).astype(str)).radd("c")
        table = codes.join(pd.DataFrame(rng.normal(size=(1000, 8))).add_prefix("x"))
        y = table.x0 + 2 * rng.normal(size=1000) > 0
        moved += not np.array_equal(*(m().fit_transform(table, y) for m in (knn.NCA, knn.LMNN)))
    assert moved <= 4


def test_rare_and_unseen_categories_share_a_place():
    table = X.copy()
    table.loc[:1, "town"] = ["rare", "scarce"]
    towns = ["rare", "scarce", "unseen", "town a"]
    mapped = knn.NCA().fit(table, Y).transform(X.iloc[[5] * 4].assign(town=towns))
    assert (mapped[:3] == mapped[0]).all()
    assert (mapped[3] != mapped[0]).any()


@each_learner
def test_the_order_of_rows_and_columns_and_the_threads_change_nothing(learner):
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = learner(n_jobs=3).fit(X.iloc[order, ::-1], Y[order])
    assert_array_equal(shuffled.transform(Q), learner(n_jobs=1).fit(X, Y).transform(Q))


def test_object_arrays_and_polars_frames_are_read_alike():
    table = X.drop(columns="size").astype({"pet": object})
    expected = knn.NCA().fit_transform(table, Y)
    cells = table.to_numpy()
    assert_array_equal(knn.NCA().fit_transform(cells, Y), expected)
    assert_array_equal(knn.NCA().fit_transform(pl.from_pandas(table), Y), expected)
    model = KNeighborsClassifier(metric=knn.NCA(), missing="allow").fit(cells, Y)
    assert_array_equal(model.metric_.transform(cells), expected)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
def test_an_object_array_of_numbers_may_have_missing_cells(blank):
    cells = np.where(NUMBERS.isna(), np.array(blank, object), NUMBERS.to_numpy(object))
    assert_array_equal(knn.NCA().fit_transform(cells, Y), knn.NCA().fit_transform(NUMBERS, Y))


def test_an_object_array_may_lack_only_whole_rows():
    cells = np.array([[1, 2], [2, 3], [None, None], [6, 1]], object)
    assert not knn.NCA().fit_transform(cells, [0, 1, None, 1])[2].any()


def test_an_array_of_numbers_has_missing_cells_only_on_request():
    cells, expected = NUMBERS.to_numpy(), knn.NCA().fit_transform(NUMBERS, Y)
    for model in (knn.NCA(), KNeighborsClassifier(metric=knn.NCA())):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(cells, Y)
    assert_array_equal(knn.NCA(columns={}).fit_transform(cells, Y), expected)
    model = KNeighborsClassifier(metric=knn.NCA(), missing="allow").fit(cells, Y)
    assert_array_equal(model.metric_.transform(cells), expected)


def test_columns_declares_kinds():
    codes = X.assign(town=X.town.factorize(sort=True)[0], junk=[[]] * len(X))
    declared = knn.NCA(columns={"town": "nominal", "junk": "ignore"}).fit_transform(codes, Y)
    assert cross_val_score(KNeighborsClassifier(), declared, Y).mean() > 0.92
    with pytest.raises(ValueError, match="Give `columns` to KNeighborsClassifier"):
        KNeighborsClassifier(metric=knn.NCA(columns={"town": "nominal"})).fit(X, Y)


@pytest.mark.parametrize("name", ["components_", "mean_", "mahalanobis_matrix_"])
@pytest.mark.parametrize("table", [X[["town", "height"]], NUMBERS], ids=["text", "missing"])
def test_a_mixed_table_has_no_matrix_of_its_columns(name, table):
    with pytest.raises(AttributeError, match=f"no {name}.*categories or missing cells"):
        getattr(knn.NCA().fit(table, Y), name)


def test_dates_levels_and_booleans_keep_the_map_linear():
    table = X[["town", "size", "member", "born", "height"]]
    seconds = (X.born - pd.Timestamp("1970")).dt.total_seconds()
    numbers = np.column_stack([0 * seconds, X["size"].cat.codes / 2, X.member, seconds, X.height])
    y, columns = X.height + X.member > X["size"].cat.codes, {"town": "ignore"}
    model = KNeighborsClassifier(metric=knn.NCA(), columns=columns).fit(table, y)
    for fitted in (knn.NCA(columns=columns).fit(table, y), model.metric_):
        assert_array_equal(fitted.components_[:, 1:], knn.NCA().fit(numbers[:, 1:], y).components_)
        expected = (numbers - fitted.mean_) @ fitted.components_.T
        assert_allclose(fitted.transform(table), expected, atol=1e-9)
        assert not fitted.mahalanobis_matrix_[0].any()


def test_after_complete_numbers_a_missing_cell_counts_as_the_mean():
    complete = NUMBERS.fillna(0)
    filled = NUMBERS.fillna(complete.mean())
    fitted = knn.NCA().fit(complete, Y)
    assert_allclose(fitted.transform(NUMBERS), fitted.transform(filled), atol=1e-9)
    model = KNeighborsClassifier(metric=knn.NCA()).fit(complete, Y)
    assert_allclose(model.kneighbors(NUMBERS)[0], model.kneighbors(filled)[0], atol=1e-9)
    gaps = NUMBERS.income.isna()
    assert_allclose(model.explain(NUMBERS[gaps]).shares, model.explain(filled[gaps]).shares)
    with pytest.raises(ValueError, match="NaN"):
        fitted.transform(NUMBERS.to_numpy())


@pytest.mark.parametrize(
    "table", [X, NUMBERS, X[["born", "height"]]], ids=["mixed", "missing", "linear"]
)
def test_infinity_is_refused(table):
    bad = table.assign(height=np.inf)
    for ask in (knn.NCA().fit(table, Y).transform, lambda rows: knn.NCA().fit(rows, Y)):
        with pytest.raises(ValueError, match=r"infinity at row 0, column 'height'"):
            ask(bad)


def test_the_label_column_and_too_many_components_are_refused():
    with pytest.raises(ValueError, match="holds the label column"):
        knn.NCA().fit(X.assign(answer=Y), Y)
    with pytest.raises(ValueError, match=r"n_components is 50, but X has only \d+ coordinate"):
        knn.NCA(50).fit(X, Y)


def test_a_regressor_is_sent_to_the_automatic_one():
    with pytest.raises(ValueError, match="AutoRegressor"):
        knn.KNeighborsRegressor(metric=knn.NCA()).fit(X, np.arange(len(X)))


@each_learner
@pytest.mark.parametrize("n", [1, 2, 9, 12, 40])
@pytest.mark.parametrize("n_classes", [1, 3, 40])
def test_few_rows_and_odd_classes(learner, n, n_classes):
    model = KNeighborsClassifier(1, metric=learner()).fit(X[:n], np.arange(n) % n_classes)
    assert np.isfinite(model.explain(Q[:9]).shares).all()


def test_an_empty_row_needs_no_label():
    table, y = X.reindex([*X.index, -1]), [*Y, None]
    expected = KNeighborsClassifier(metric=knn.NCA()).fit(X, Y)
    model = KNeighborsClassifier(metric=knn.NCA(), scale="standard").fit(table, y)
    assert_array_equal(model.kneighbors(Q), expected.kneighbors(Q))
    assert_array_equal(knn.NCA().fit_transform(table, y)[:-1], expected.metric_.transform(X))


@pytest.mark.parametrize(
    "table", [X, NUMBERS.astype("f4"), X[["size", "born"]]], ids=["mixed", "float32", "linear"]
)
def test_saved_and_pickled_models_answer_alike(table, tmp_path):
    def twins(model):
        knn.save(model, tmp_path / "model.knn")
        return knn.load(tmp_path / "model.knn"), pickle.loads(pickle.dumps(model))

    for twin in twins(alone := knn.LMNN(columns={}).fit(table, Y)):
        assert_array_equal(twin.transform(Q), alone.transform(Q))
    for twin in twins(model := KNeighborsClassifier("auto", metric=knn.NCA(2)).fit(table, Y)):
        assert_array_equal(twin.predict_proba(Q), model.predict_proba(Q))
        assert_array_equal(twin.explain(Q).shares, model.explain(Q).shares)


@each_learner
@pytest.mark.parametrize(("name", "target"), [("german_credit", "class"), ("penguins", "species")])
def test_real_tables_lose_nothing(table_path, learner, name, target):
    y = (table := pd.read_csv(table_path(name))).pop(target)
    plain, learned = (
        cross_val_score(KNeighborsClassifier(metric=metric), table, y).mean()
        for metric in ("minkowski", learner())
    )
    assert learned >= plain - 0.01
