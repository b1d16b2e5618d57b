"""How a table's columns are read, and what each kind adds to a distance."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knn

SIZES = ["small", "medium", "large"]
PEOPLE = {
    "age": [20, 30, 40, 70],
    "size": ["large", "small", "medium", "small"],
    "town": ["Oslo", "Rome", "Oslo", "Lima"],
}
# Between the first person and each: age in standard deviations, size, town.
TERMS = np.array([np.array([0, 10, 20, 50]) / np.sqrt(350), [0, 1, 0.5, 1], [0, 1, 0, 1]]).T


def distances(Q, X, metric="manhattan", scale=None, **options):
    return knn.pairwise_distances(Q, X, metric, scale=scale, **options).tolist()


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("w", [None, {"town": 3, "age": 0.5}, [0.5, 1, 3]])
def test_minkowski_combines_the_kinds(frame, p, w):
    X, columns = frame(PEOPLE), {"size": SIZES}
    weights = np.array([1, 1, 1] if w is None else [0.5, 1, 3])
    expected = TERMS.max(axis=1) if p == np.inf else (TERMS**p @ weights) ** (1 / p)
    matrix = knn.pairwise_distances(X, metric="minkowski", p=p, w=w, columns=columns)
    assert_allclose(matrix[0], expected)
    model = knn.KNeighborsRegressor(4, p=p, feature_weights=w, columns=columns).fit(X, range(4))
    found, indices = model.kneighbors(X)
    assert_array_equal(found, np.take_along_axis(matrix, indices, axis=1))
    assert model.columns_ == {"age": "numeric", "size": "ordinal", "town": "nominal"}


def test_hamming_and_gower_take_mixed_columns(frame):
    X, columns = frame(PEOPLE), {"size": SIZES}
    assert_allclose(distances(X, X, "hamming", columns=columns)[0], [0, 1, 2 / 3, 1])
    assert_allclose(distances(X, X, "gower", columns=columns)[0], [0, 2.2 / 3, 0.9 / 3, 1])


@pytest.mark.parametrize(
    ("X", "Q", "expected"),
    [
        ({"a": [-5, -3, -1]}, {"a": [-4]}, [0.25, 0.25, 0.75]),
        ({"a": [-5, -3, -1]}, {"a": [2]}, [1, 1, 0.75]),
        ({"a": [7, 7], "b": [0, 2]}, {"a": [7], "b": [0]}, [0, 0.5]),
        ({"a": [7, 7], "b": [0, 2]}, {"a": [7.1], "b": [0]}, [0.5, 1]),
        ({"a": ["x", "y"], "b": ["u", "u"]}, {"a": ["x"], "b": ["v"]}, [0.5, 1]),
    ],
)
def test_gower_stays_within_0_and_1(frame, X, Q, expected):
    assert_allclose(distances(frame(Q), frame(X), "gower")[0], expected)


@pytest.mark.parametrize("metric", ["cosine", "mahalanobis", "haversine", lambda a, b: 0])
def test_other_metrics_refuse_nominal_columns_and_gaps(frame, metric):
    model = knn.NearestNeighbors(1, metric=metric)
    with pytest.raises(ValueError, match="'b' of X is nominal"):
        model.fit(frame({"a": [0.1, 0.2], "b": ["x", "y"]}))
    with pytest.raises(ValueError, match=r"row 1, column 'b'.*cannot take missing"):
        model.fit(frame({"a": [0.1, 0.2], "b": [0.3, None]}))


def test_an_ordered_dtype_keeps_its_own_order():
    cells = ["large", "small", "medium"]
    for X in (
        pd.DataFrame({"a": pd.Categorical(cells, SIZES, ordered=True)}),
        pl.DataFrame({"a": pl.Series(cells, dtype=pl.Enum(SIZES))}),
    ):
        assert distances(X, X)[0] == [0, 1, 0.5]
        with pytest.raises(ValueError, match="'huge' at row 1, column 'a'"):
            distances(pd.DataFrame({"a": ["Small", "huge"]}), X)


def test_kinds_follow_dtypes_and_the_values_of_objects():
    X = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int64"),
            "price": [Decimal("1.5"), None, Decimal(2)],
            "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 3), None],
            "flag": [True, None, False],
            "nullable": pd.array([True, None, False], "boolean"),
            "code": pd.Categorical([3, 1, 2]),
            "band": pd.cut([1, 5, 9], 3),
            "blank": [" ", "", None],
        }
    )
    kinds = ["numeric"] * 3 + ["nominal"] * 3 + ["ordinal", "ignore"]
    assert knn.NearestNeighbors().fit(X).columns_ == dict(zip(X, kinds, strict=True))


@pytest.mark.parametrize("cells", [[[1], [2]], [dt.time(1), dt.time(2)], [b"x", b"y"]])
def test_other_dtypes_are_refused_by_name(frame, cells):
    X = frame({"a": [1, 2], "odd": cells})
    with pytest.raises(TypeError, match="'odd'"):
        knn.pairwise_distances(X)
    assert distances(X, X, columns={"odd": "ignore"}) == [[0, 1], [1, 0]]


def test_dates_and_durations_count_in_seconds(frame):
    spans = [dt.timedelta(0), dt.timedelta(days=2)]
    starts = dt.date(2024, 2, 28), dt.datetime(1969, 12, 31, 5), dt.timedelta(seconds=0.5)
    for start in (*starts, dt.datetime(2024, 1, 1, tzinfo=dt.UTC)):
        X = frame({"a": [start + span for span in spans]})
        assert distances(X, X)[0] == [0, 172_800]


def test_the_unit_and_zone_of_dates_do_not_matter():
    X = pd.DataFrame({"a": np.array(["2024-01-01T00:00:01", "2031-05-06"], "M8[s]")})
    assert distances(X.astype("M8[ns]"), X) == distances(X, X)
    zoned = X.assign(a=X.a.dt.tz_localize("UTC"))
    assert distances(zoned.assign(a=zoned.a.dt.tz_convert("+05:00")), zoned) == distances(X, X)
    with pytest.raises(ValueError, match="must hold dates, not dates with a time zone"):
        distances(zoned, X)


def test_dates_are_not_taken_for_numbers():
    with pytest.raises(ValueError, match="must hold numbers, not dates"):
        distances(np.zeros((1, 2), "M8[ns]"), np.eye(2), columns={1: "ignore"})


def test_spellings_are_one_category(frame):
    X = frame({"a": [" Male", "male", "MALE", "caf\u00e9"]})
    Q = frame({"a": ["Male ", "Cafe\u0301", "unseen"]})
    assert distances(Q, X) == [[0, 0, 0, 1], [1, 1, 1, 0], [1, 1, 1, 1]]


def test_short_codes_that_differ_by_case_must_be_declared(frame):
    X = frame({"gene": ["AA", "Aa", "aa"]})
    with pytest.raises(ValueError, match=r"'gene'.*'nominal'.*'exact'"):
        knn.pairwise_distances(X)
    assert distances(X, X, columns={"gene": "nominal"})[0] == [0, 0, 0]
    assert distances(X, X, columns={"gene": "exact"})[0] == [0, 1, 1]


def test_codes_match_whether_read_as_text_or_numbers(frame):
    text, numbers = frame({"zip": ["02134", "10001"]}), frame({"zip": [2134.0, 10001.0]})
    assert distances(numbers, text) == [[0, 1], [1, 0]]
    assert distances(text, numbers, columns={"zip": "nominal"}) == [[0, 1], [1, 0]]


def test_long_codes_do_not_match_by_rounding(frame):
    X, Q = frame({"id": [2**60, 5]}), frame({"id": [2**60 + 1, 2**60]})
    assert distances(Q, X, columns={"id": "nominal"}) == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match="cannot hold at row 0, column 'id'"):
        distances(Q, X)


def test_ten_thousand_unseen_codes(frame):
    X, Q = frame({"id": np.arange(10_000)}), frame({"id": np.arange(9_999, 19_999)})
    found = knn.paired_distances(Q[::-1], X, columns={"id": "nominal"})
    assert found.tolist() == [1] * 9_999 + [0]


@pytest.mark.parametrize("odd", ["1,5", "?"])
def test_text_among_numbers_is_refused(frame, odd):
    X = frame({"a": [*map(str, range(12)), odd]})
    with pytest.raises(ValueError, match=r"at row 12, column 'a'.*Parse it") as error:
        knn.pairwise_distances(X)
    assert repr(odd) in str(error.value)
    with pytest.raises(ValueError, match="at row 12, column 'a'"):
        distances(X, frame({"a": [1, 2]}))
    assert distances(X, X, columns={"a": "nominal"})[0] == [0] + [1] * 12


def test_unparsed_dates_are_refused_and_a_short_list_is_nominal(frame):
    with pytest.raises(ValueError, match="'2024-03-10' at row 0, column 'a'"):
        knn.pairwise_distances(frame({"a": [f"2024-03-{day}" for day in range(10, 22)]}))
    assert knn.NearestNeighbors().fit(frame({"a": ["2", "4", "more"]})).columns_ == {"a": "nominal"}


def test_columns_are_matched_by_name(frame):
    model = knn.KNeighborsClassifier(1).fit(frame(PEOPLE), list("abcd"))
    turned = {"extra": [0] * 4} | dict(reversed(PEOPLE.items()))
    for Q in (turned, {f" {name.upper()}": cells for name, cells in turned.items()}):
        assert model.predict(frame(Q)).tolist() == list("abcd")
    with pytest.raises(ValueError, match=r"lacks 1 .*'town'"):
        model.predict(frame({"age": [1], "size": ["small"]}))
    assert_array_equal(
        knn.pairwise_distances(frame(turned), columns={"extra": "ignore"}),
        knn.pairwise_distances(frame(PEOPLE)),
    )


@pytest.mark.parametrize("name", ["mw", "MW"])
def test_one_column_cannot_stand_for_two(frame, name):
    with pytest.raises(ValueError, match=r"lacks.*'mW'"):
        distances(frame({name: [1]}), frame({"mW": [1, 2], "MW": [3, 4]}))


def test_arrays_declare_columns_by_position():
    rows = list(zip(*PEOPLE.values(), strict=True))
    matrix = knn.pairwise_distances(rows, metric="manhattan", columns={1: SIZES})
    assert_allclose(matrix[0], TERMS.sum(axis=1))


@pytest.mark.parametrize("columns", [{0: "ordinal"}, {0: "ordinal", 1: "ordinal"}])
def test_float32_levels_equal_themselves(columns):
    X = np.arange(8, dtype=np.float32).reshape(4, 2)
    assert knn.paired_distances(X, X, columns=columns).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"height": "ignore"}}, "columns names 'height'"),
        ({"columns": {"age": "number"}}, "must be one of"),
        ({"columns": {"size": "ordinal"}}, "List its levels"),
        ({"columns": {"size": ["small", "small"]}}, "a level twice"),
        ({"columns": {"town": "numeric"}}, "'Oslo' at row 0, column 'town'"),
        ({"columns": dict.fromkeys(PEOPLE, "ignore")}, "no column to search by"),
        ({"columns": []}, "must be a dict"),
        ({"feature_weights": {"height": 2}}, "feature_weights names 'height'"),
        ({"feature_weights": {"age": -1}}, "feature_weights must have no negative"),
        ({"feature_weights": [1, 2]}, "each of the 3 columns"),
        ({"missing": "skip"}, "missing must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        knn.NearestNeighbors(**options).fit(pd.DataFrame(PEOPLE))


def test_auto_scale(frame):
    numbers = {"a": [1, 2, 4, 8], "b": [0.5, 0.1, 0.2, 0.3]}
    for X, predictor, search in [
        (np.eye(4), None, None),
        (frame(numbers), "standard", None),
        (frame(PEOPLE), "standard", "standard"),
    ]:
        assert knn.KNeighborsClassifier().fit(X, range(4)).scale_ == predictor
        assert knn.NearestNeighbors().fit(X).scale_ == search
        assert_array_equal(knn.pairwise_distances(X), knn.pairwise_distances(X, scale=search))
    assert knn.KNeighborsClassifier(metric="gower").fit(frame(PEOPLE), range(4)).scale_ is None


@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce, knn.build_index])
def test_indexes_match_numeric_columns_by_name(frame, kind):
    index = kind(frame({"x": [0, 3], "y": [0.0, 4.0]}))
    found, indices = index.query(frame({"note": ["z"], "y": [4], "x": [3]}), 2)
    assert (found.tolist(), indices.tolist()) == ([[0, 5]], [[1, 0]])


def test_scalers_match_numeric_columns_by_name(frame):
    scaler = knn.MinMaxScaler().fit(frame({"x": [0, 4], "y": [0.0, 10.0]}))
    assert scaler.transform(frame({"y": [5.0], "x": [1.0]})).tolist() == [[0.25, 0.5]]


@pytest.mark.parametrize("fit", [knn.KDTree, knn.BruteForce, knn.StandardScaler().fit])
@pytest.mark.parametrize("cells", [["x", "y"], ["1", "2"], [1.0, None], [dt.date.max] * 2])
def test_indexes_and_scalers_take_only_numbers(frame, fit, cells):
    with pytest.raises(ValueError, match="olumn 'b'"):
        fit(frame({"a": [1.0, 2.0], "b": cells}))


def test_labels_that_differ_by_spelling():
    def fit(labels):
        return knn.KNeighborsClassifier(1).fit(np.arange(len(labels))[:, None], labels)

    alphabet = list("ABCDEFabcdef")
    assert len(fit(alphabet).classes_) == 12
    for labels in (["yes", "Yes "], ["a", "A"], [*alphabet, "cat", "Cat"], [*alphabet, "f "]):
        with pytest.raises(ValueError, match="differ only by case, spaces"):
            fit(labels)
    assert fit(["yes", "no"]).score([[0], [1]], [" YES", "No"]) == 1


@pytest.mark.parametrize("scale", [None, "standard"])
def test_an_extreme_value_is_named_by_its_column(frame, scale):
    X = frame({"z": np.float32([1, 2]), "a": ["x", "y"]})
    with pytest.raises(ValueError, match="row 0, column 'z'"):
        distances(frame({"z": [1e60], "a": ["x"]}), X, scale=scale)


@pytest.mark.parametrize("unit", [" mm", "kg", " km/h", "°C", " years"])
def test_numbers_with_units_are_refused(frame, unit):
    with pytest.raises(ValueError, match=r"column 'a'.*units"):
        knn.pairwise_distances(frame({"a": [f"{i}.5{unit}" for i in range(12)]}))


def test_codes_that_start_with_digits_are_nominal(frame):
    X = frame(
        {"seat": [f"{i}B" for i in range(12)], "street": [f"{i} Mill Lane" for i in range(12)]}
    )
    assert set(knn.NearestNeighbors().fit(X).columns_.values()) == {"nominal"}


def test_a_marker_that_a_space_hid_from_the_reader_is_refused(frame):
    padded, plain = frame({"a": [" EU", " NA"]}), frame({"a": ["EU", "NA"]})
    for X in (padded, plain[:1]):
        with pytest.raises(ValueError, match="' NA' at row 1, column 'a'"):
            distances(padded, X)
    assert distances(padded, plain) == [[0, 1], [1, 0]]
