"""Missing cells and empty rows, and one answer for a mixed table by every path."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import knn

LEVELS = ["low", "mid", "high", "top"]
COLUMNS = {"grade": LEVELS}
METRICS = [("minkowski", {"p": p}) for p in (0.5, 1, 2, 3, np.inf)]
METRICS += [("hamming", {}), ("gower", {})]


def table(seed, n, gaps=(), dtype=np.float64):
    """A dict of mixed columns, of which those in `gaps` lack some cells."""
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.normal(50, 9, n).astype(dtype),
        "town": rng.choice(["Oslo", "Rome", "Lima"], n, p=[0.6, 0.3, 0.1]),
        "count": rng.integers(0, 5, n).astype(dtype),
        "grade": rng.choice(LEVELS, n),
    }
    for name, cells in columns.items():
        blank = rng.random(n) < 0.3 * (name in gaps)
        is_text = cells.dtype.kind == "U"
        cells = np.where(blank, None if is_text else np.nan, cells)
        columns[name] = cells.tolist() if is_text else cells
    return columns


def reference(Q, X, metric, w, p=1):
    """The definition, a cell at a time."""
    power = 1 if p == np.inf else p
    terms = []
    for name in X:
        known = [x for x in X[name] if not pd.isna(x)]

        spread = (
            None if name in ("town", "grade") else (np.ptp if metric == "gower" else np.std)(known)
        )

        def term(a, b, name=name, spread=spread):
            if name == "town" or metric == "hamming":
                return float(a != b)
            if name == "grade":
                return (abs(LEVELS.index(a) - LEVELS.index(b)) / 3) ** power
            if metric == "gower":
                return min(abs(a - b) / spread, 1)
            return (abs(a - b) / spread) ** power

        average = {
            a: np.mean([term(a, b) for b in known]) for a in known + list(Q[name]) if not pd.isna(a)
        }
        typical = np.mean([average[a] for a in known])

        def cell(a, b, term=term, average=average, typical=typical):
            if a in average and b in average:
                return term(a, b)
            return (
                np.nan if metric == "gower" else max(typical, average.get(a, 0), average.get(b, 0))
            )

        terms.append([[cell(a, b) for b in X[name]] for a in Q[name]])
    terms = np.moveaxis(terms, 0, -1)
    if metric == "minkowski":
        return terms.max(axis=-1) if p == np.inf else (terms @ w) ** (1 / p)
    return np.nan_to_num(terms) @ w / (~np.isnan(terms) @ w)


@pytest.mark.parametrize(("metric", "params"), METRICS)
@pytest.mark.parametrize("gaps", [(), ("x", "grade"), ("town",)])
def test_missing_cells_follow_the_definition(frame, metric, params, gaps):
    X, Q = table(0, 19, gaps), table(1, 12, ("x", "town", "grade"))
    Q["town"][0] = "unseen"
    w = np.array([2, 0.5, 1, 3])
    matrix = knn.pairwise_distances(frame(Q), frame(X), metric, columns=COLUMNS, w=w, **params)
    assert_allclose(matrix, reference(Q, X, metric, w, **params), rtol=1e-12)
    model = knn.NearestNeighbors(metric=metric, columns=COLUMNS, feature_weights=w, **params)
    found, indices = model.fit(frame(X)).kneighbors(frame(Q))
    assert_array_equal(found, np.sort(matrix)[:, :5])
    assert_array_equal(found, np.take_along_axis(matrix, indices, axis=1))


@pytest.mark.parametrize(("metric", "params"), METRICS)
def test_matrix_forms_agree(metric, params):
    X = pd.DataFrame(table(2, 21, ("x", "town", "grade")))
    options = {"metric": metric, "columns": COLUMNS, **params}
    matrix = knn.pairwise_distances(X, **options)
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(matrix, knn.pairwise_distances(X, X, **options))
    condensed = knn.pairwise_distances(X, condensed=True, **options)
    assert_array_equal(condensed, matrix[np.triu_indices(21, 1)])
    assert_array_equal(knn.paired_distances(X[::-1], X, **options), matrix[::-1].diagonal())


def test_many_distinct_values_are_grouped_closely():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    found = knn.pairwise_distances([[np.nan, X[0, 1]]], X, "minkowski", p=3, missing="allow")
    terms = np.abs(X[:, :1] - X[:, 0]) ** 3
    assert found[0, 0] == pytest.approx(max(terms.mean(), terms[0].mean()) ** (1 / 3), rel=1e-3)


def test_gower_is_1_with_no_column_in_common(frame):
    X = frame({"a": [1.0, None], "b": [None, "x"]})
    assert knn.pairwise_distances(X, metric="gower").tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("gaps", [(), ("x", "town")])
@pytest.mark.parametrize("own_rows", [False, True])
def test_every_algorithm_finds_the_neighbours_of_the_definition(p, gaps, own_rows):
    """Missing cells are scanned under either algorithm, so neither can judge the other."""
    X, Q = table(3, 90, gaps), table(4, 30, gaps)
    Q["town"][:10] = ["unseen"] * 10
    exact = reference(X if own_rows else Q, X, "minkowski", np.ones(4), p)
    if own_rows:
        np.fill_diagonal(exact, np.inf)
    radius = np.quantile(exact, 0.2) * (1 + 1e-9)  # Rounding decides no row.
    queries, answers = None if own_rows else pd.DataFrame(Q), []
    for algorithm in ("kd_tree", "brute"):
        model = knn.NearestNeighbors(9, p=p, algorithm=algorithm, leaf_size=4, columns=COLUMNS)
        found, rows = model.fit(pd.DataFrame(X)).kneighbors(queries)
        assert_allclose(found, np.sort(exact)[:, :9], rtol=1e-12)
        assert_allclose(found, np.take_along_axis(exact, rows, axis=1), rtol=1e-12)
        assert (np.diff(np.sort(rows)) > 0).all()
        assert_array_equal(model.radius_neighbors_graph(queries, radius).toarray(), exact <= radius)
        answers.append((found, rows))
    assert_array_equal(*answers)


@pytest.mark.parametrize(("metric", "params"), METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("names", [["x", "count"], ["x", "town", "count", "grade"]])
def test_a_gap_in_another_query_changes_nothing(metric, params, dtype, names):
    X = pd.DataFrame(table(5, 200, dtype=dtype))[names]
    Q = pd.DataFrame(table(6, 12, ("x",), dtype))[names]
    model = knn.NearestNeighbors(metric=metric, **params).fit(X)

    def answers(queries):
        matrix = knn.pairwise_distances(queries, X, metric, **params)
        within = model.radius_neighbors_graph(queries, 1.5, "distance").toarray()
        return np.hstack([*model.kneighbors(queries), within, matrix])

    together = answers(Q)
    for chosen in (Q.x.notna(), Q.x.isna()):
        assert_array_equal(answers(Q[chosen]), together[chosen])
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(answers(Q), together)


def test_a_nearly_empty_row_does_not_crowd_out_neighbours():
    rows = np.random.default_rng(0).normal(size=(300, 5))
    rows[0] = [0, *[np.nan] * 4]
    assert 0 not in knn.NearestNeighbors().fit(pd.DataFrame(rows)).kneighbors()[1]


def test_empty_training_rows_keep_their_numbers_and_need_no_label(frame):
    X = frame({"a": [None, 1.0, None, 5.0], "b": ["", "x", None, "y"]})
    Q = frame({"a": [5.0, 1.0], "b": ["y", "x"]})
    labels = frame({"y": [None, "one", None, "five"]})["y"]
    model = knn.KNeighborsClassifier(1).fit(X, labels)
    assert model.predict(Q).tolist() == ["five", "one"]
    assert model.kneighbors(Q, "all")[1].tolist() == [[3, 1], [1, 3]]
    assert model.kneighbors_graph(Q).toarray().tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert knn.KNeighborsRegressor(2).fit(X, [None, 1, 99, 5]).predict(Q).tolist() == [3, 3]
    assert knn.NearestNeighbors().fit(X).radius_neighbors(Q, np.inf)[1][0].tolist() == [3, 1]
    assert knn.pairwise_distances(Q, X, "manhattan")[0].tolist() == [np.inf, 3, np.inf, 0]
    with pytest.raises(ValueError, match="missing label at row 3"):
        model.fit(X, [None, "one", None, None])
    with pytest.raises(ValueError, match="no known cell in row 0"):
        model.predict(None)


def test_integer_labels_stay_exact_beside_an_empty_row():
    labels = [None, 2**60, 2**60 + 1]
    for y in (pl.Series(labels), pd.Series(labels, dtype="Int64")):
        model = knn.KNeighborsClassifier(1).fit(pl.DataFrame({"a": [None, 1, 2]}), y)
        assert model.classes_.tolist() == labels[1:]


def test_an_empty_query_is_refused(frame):
    model = knn.NearestNeighbors(1).fit(frame({"a": [1, 2], "b": ["x", "y"]}))
    with pytest.raises(ValueError, match="no known cell in row 1"):
        model.kneighbors(frame({"a": [1, None], "b": [None, " "]}))


@pytest.mark.parametrize("cells", [[1, np.nan, 2], [np.nan] * 3])
@pytest.mark.parametrize("columns", [None, {0: "numeric"}])
def test_missing_decides_alike_for_a_gap_and_an_empty_column(cells, columns):
    array = np.array([[0, 1, 3], cells]).T
    X = pd.DataFrame(array)
    assert_array_equal(
        knn.pairwise_distances(array, array, missing="allow", columns=columns),
        knn.pairwise_distances(X, columns=columns),
    )
    for data, missing in [(array, "auto"), (X, "error")]:
        with pytest.raises(ValueError, match=r"NaN.* row [01], column 1"):
            knn.NearestNeighbors(missing=missing, columns=columns).fit(data)


def test_a_model_with_gaps_still_refuses_nan_in_arrays_and_infinity(frame):
    model = knn.NearestNeighbors(1).fit(frame({"a": [1.0, 2.0], "b": [None, 3.0]}))
    with pytest.raises(ValueError, match=r"NaN.* row 0, column 'b'"):
        model.kneighbors([[1, np.nan]])
    with pytest.raises(ValueError, match="infinity at row 0, column 'a'"):
        model.kneighbors(frame({"a": [np.inf], "b": [None]}))


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.parametrize(
    "kind", [knn.KNeighborsClassifier, knn.KNeighborsRegressor, knn.NearestNeighbors]
)
def test_check_estimator_with_gaps_allowed(kind):
    results = check_estimator(kind(missing="allow"), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("p", [1, 2, 3, 20])
@pytest.mark.parametrize(("unit", "offset"), [(2.0**600, 0), (2.0**-600, 0), (1, 2.0**50)])
def test_a_missing_cell_costs_the_same_at_any_magnitude_and_offset(p, unit, offset):
    X = np.random.default_rng(0).integers(0, 9, (24, 2)).astype(float)
    X[::5, 0] = np.nan
    plain, moved = (
        knn.pairwise_distances(rows, metric="minkowski", p=p, missing="allow")
        for rows in (X, X * unit + offset)
    )
    assert_allclose(moved / unit, plain, rtol=1e-12)


def test_a_fault_keeps_its_row_number_among_queries_with_missing_cells():
    model = knn.NearestNeighbors(1, missing="allow").fit([[0, 0], [1, 1]])
    with pytest.raises(ValueError, match="row 2"):
        model.kneighbors([[0, np.nan], [np.nan, 0], [1.7e308, -1.7e308]])


def test_an_empty_row_is_counted_in_the_row_number_of_an_error():
    X = pd.DataFrame({"a": [1, None, 2, 0], "b": [1, None, 3, 0]})
    with pytest.raises(ValueError, match="only zeros in row 3"):
        knn.NearestNeighbors(1, metric="cosine").fit(X)
    with pytest.raises(ValueError, match="no known cell in row 1"):
        knn.NearestNeighbors(1).fit(X).kneighbors()
