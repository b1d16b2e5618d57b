"""What is drawn is what the models and the trees hold."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from probes import leaves_of
from scipy.spatial.distance import cdist

import knn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(128, 4))
Y = (X[:, 0] + X[:, 2] > 0).astype(int) + (X[:, 1] > 1)


@pytest.fixture
def ax():
    return Figure().subplots()


def pixels(ax):
    """The centres of a sample of the picture's pixels, and their values."""
    values, (left, right, low, high) = ax.images[0].get_array(), ax.images[0].get_extent()
    places = np.random.default_rng(1).integers(len(values), size=(3000, 2))
    centres = [left, low] + (places + 0.5) / len(values) * [right - left, high - low]
    return centres, np.asarray(values[places[:, 1], places[:, 0]])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine"])
def test_voronoi_regions_have_the_nearest_class(ax, metric):
    assert knn.plot.voronoi(X[:, :2], Y, metric, ax=ax) is ax
    centres, drawn = pixels(ax)
    assert np.mean(drawn == Y[cdist(centres, X[:, :2], metric).argmin(axis=1)]) > 0.998


def test_voronoi_edges_are_equally_far_from_two_rows(ax):
    ends = knn.plot.voronoi(X[:20, :2], ax=ax).lines[0].get_xydata()
    nearest = np.sort(cdist(ends[~np.isnan(ends[:, 0])], X[:20, :2]))
    assert (nearest[:, 1] - nearest[:, 0]).max() < 0.03


@pytest.mark.parametrize("estimator", [knn.KNeighborsClassifier, knn.KNeighborsRegressor])
def test_regions_are_predictions_with_other_columns_at_their_median(ax, estimator):
    model = estimator().fit(X, Y)
    centres, drawn = pixels(knn.plot.decision_boundary(model, X, Y, (2, 0), ax=ax))
    queries = np.tile(np.median(X, axis=0), (len(centres), 1))
    queries[:, [2, 0]] = centres
    assert np.mean(drawn == model.predict(queries)) > 0.995


@pytest.mark.parametrize("estimator", [knn.AutoClassifier, knn.AutoRegressor])
def test_an_automatic_model_is_drawn_over_a_mixed_table(ax, estimator):
    table = pd.DataFrame({"a": X[:40, 0], "b": X[:40, 2], "town": ["Oslo", "Rome"] * 20})
    model = estimator().fit(table, Y[:40])
    centres, drawn = pixels(knn.plot.decision_boundary(model, table, Y[:40], ax=ax))
    queries = pd.DataFrame(centres, columns=["a", "b"]).assign(town="Oslo")
    assert np.mean(np.abs(drawn - model.predict(queries)) < 0.05) > 0.98


def bars(ax):
    """Each bar's length by its name, from the top."""
    assert ax.yaxis_inverted()
    names = [text.get_text() for text in ax.get_yticklabels()]
    return list(zip(names, [bar.get_width() for bar in ax.patches], strict=True))


@pytest.mark.parametrize(
    "model", [knn.AutoRegressor(), knn.KNeighborsRegressor(feature_weights=[1, 0, 4, 2])]
)
def test_weights_are_drawn_by_name_with_the_largest_on_top(ax, frame, model):
    names = ["$a_$", "_b", r"$\nothing$", "d"]
    model.fit(frame(dict(zip(names, X.T, strict=True))), X @ [1, 0, 4, 2])
    assert knn.plot.feature_weights(model, ax) is ax
    assert bars(ax) == [(names[i], model.feature_weights_[i]) for i in (2, 3, 0, 1)]
    ax.figure.draw_without_rendering()  # As mathematics, these names would raise.


def test_hundreds_of_weights_with_long_names_stay_readable():
    table = pd.DataFrame(np.eye(300)).add_prefix("a long name " * 9)
    model = knn.NearestNeighbors(feature_weights=np.arange(300)).fit(table)
    ax = knn.plot.feature_weights(model, Figure(layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    assert [(name[-3:], size) for name, size in bars(ax)] == [
        (str(i), i) for i in range(299, 269, -1)
    ]
    assert "270 more" in ax.get_xlabel()
    boxes = [text.get_window_extent() for text in ax.get_yticklabels()]
    assert not any(map(lambda one, other: one.overlaps(other), boxes, boxes[1:]))
    assert ax.get_position().width > 0.5


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (knn.AutoClassifier(), knn.NotFittedError, "AutoClassifier is not fitted"),
        (knn.KNeighborsClassifier().fit(X, Y), ValueError, "has no column weights"),
        (knn.StandardScaler().fit(X), TypeError, "not StandardScaler"),
    ],
)
def test_a_model_without_weights_is_refused(ax, model, error, message):
    with pytest.raises(error, match=message):
        knn.plot.feature_weights(model, ax)


@pytest.mark.parametrize("plot", ["k_curve", "kd_tree", "distance_matrix"])
def test_other_plots_refuse_an_automatic_model_by_name(ax, plot):
    with pytest.raises(TypeError, match="AutoClassifier"):
        getattr(knn.plot, plot)(knn.AutoClassifier(), ax=ax)


def test_a_category_can_be_an_axis_or_stay_at_its_mode(ax, frame):
    sizes, town = np.array(["S", "M", "L"]), np.where(X[:, 3] > 1, "Oslo", "Rome")
    table = frame({"town": town, "age": np.append(X[1:, 0], np.nan), "size": sizes[Y]})
    model = knn.KNeighborsClassifier(columns={"size": list(sizes)}).fit(table, Y)
    centres, drawn = pixels(knn.plot.decision_boundary(model, table, Y, ("age", "size"), ax=ax))
    size = sizes[np.rint(centres[:, 1]).astype(int)]
    queries = frame({"town": ["Rome"] * len(size), "age": centres[:, 0], "size": size})
    assert np.mean(drawn == model.predict(queries)) > 0.998
    assert [text.get_text() for text in ax.get_yticklabels()] == list(sizes)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_can_be_an_axis(ax, zone):
    days = pd.date_range("1970-01-01", periods=20, tz=zone)
    table, late = pd.DataFrame({"day": days, "flat": 1.0}, index=range(5, 25)), np.arange(20) > 9
    model = knn.KNeighborsClassifier(1).fit(table, late)
    centres, drawn = pixels(knn.plot.decision_boundary(model, table, late, ax=ax))
    assert np.mean(drawn == (centres[:, 0] > 9.5 + days[0].timestamp() / 86400)) > 0.998


def test_a_frame_may_have_numbers_for_names(ax):
    table = pd.DataFrame(X, columns=[3, 2, 1, 0])
    knn.plot.decision_boundary(knn.KNeighborsClassifier().fit(table, Y), table, Y, (3, 1), ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), X[Y == 0][:, [0, 2]])


def test_users_text_stays_text(ax):
    table, names = pd.DataFrame(X[:, :2], columns=["$^$", "_b"]), ["$_$", "_hidden", "c"]
    knn.plot.voronoi(table, pd.Series(np.array(names)[Y], name="$^^$"), ax=ax)
    ax.figure.draw_without_rendering()  # As mathtext, these would not parse.
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$^$", "_b")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


@pytest.mark.parametrize("n", [128, 100, 5])
def test_cuts_separate_the_trees_leaves(ax, n):
    tree = knn.KDTree(X[:n, :2], leaf_size=16)
    knn.plot.kd_tree(tree, ax=ax)
    rows, leaf = leaves_of(tree)
    parted = np.zeros((n, n), bool)
    for start, end in (cut for level in ax.collections[:-1] for cut in level.get_segments()):
        column = int(start[0] != end[0])
        beside = (start[1 - column] < rows[:, 1 - column]) & (
            rows[:, 1 - column] <= end[1 - column]
        )
        side = rows[:, column] <= start[column]
        parted |= (side[:, None] != side) & (beside[:, None] | beside)
    assert not parted[leaf[:, None] == leaf].any()
    assert sum(len(level.get_segments()) for level in ax.collections[:-1]) == leaf[-1]


def test_k_curve_marks_the_best_score(ax):
    choice = knn.select_k(knn.KNeighborsClassifier(), X, Y)
    curve, best = knn.plot.k_curve(choice, ax=ax).lines
    np.testing.assert_array_equal(curve.get_data(), [choice.ks, choice.scores])
    assert best.get_xydata().tolist() == [[choice.best_k, choice.scores.max()]]


@pytest.mark.parametrize("condensed", [False, True])
def test_distance_matrix_groups_equal_labels(ax, condensed):
    knn.plot.distance_matrix(knn.pairwise_distances(X[:3], condensed=condensed), list("bab"), ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), cdist(X[[0, 2, 1]], X[[0, 2, 1]]))
    assert [(t.get_position()[0], t.get_text()) for t in ax.get_xticklabels()] == [
        (0.5, "b"),
        (2, "a"),
    ]


@pytest.mark.parametrize("labels", [[0.25, 0.5, 0.25], [2**60 + 1, 0.5, 2**60 + 2]])
def test_distance_matrix_keeps_different_numbers_apart(ax, labels):
    knn.plot.distance_matrix(knn.pairwise_distances(X[:3]), labels, ax=ax)
    assert [t.get_text() for t in ax.get_xticklabels()] == list(map(str, dict.fromkeys(labels)))


def test_measured_edges_follow_the_formula(ax):
    for line in knn.plot.dimension_curse(ax=ax).lines:
        d, edge = np.array(line.get_data())
        np.testing.assert_allclose(edge, 0.001 ** (1 / d), atol=0.02)


def test_what_cannot_be_drawn_is_refused():
    model = knn.KNeighborsClassifier().fit(X, Y)
    with pytest.raises(ValueError, match="2 columns"):
        knn.plot.voronoi(X)
    with pytest.raises(ValueError, match="two different columns"):
        knn.plot.decision_boundary(model, X, Y, (1, 1))
    with pytest.raises(ValueError, match="not a column"):
        knn.plot.decision_boundary(model, X, Y, (0, "age"))
    with pytest.raises(TypeError, match="KDTree"):
        knn.plot.kd_tree(knn.BruteForce(X))


def test_without_matplotlib_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['matplotlib'] = None; import knn; knn.plot.dimension_curse()"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr.splitlines()[-1]
