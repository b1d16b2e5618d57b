"""One small fitted object of every kind that can be stored, and the answers that it gives."""

import datetime as dt
import json

import numpy as np
import pandas as pd

import knn

# Free of random generators, whose streams may change: saved files are checked against these rows.
X = np.sin(np.arange(240).reshape(80, 3) ** 2.0).round(4)
Y = (X[:, 0] > 0).astype(int)
Q = X[:6] * 0.9 + 0.013
TABLE = pd.DataFrame(
    {
        "size": pd.Categorical.from_codes(np.arange(80) % 3, ["S", "M", "L"], ordered=True),
        "town": np.array(["Oslo", "Zürich", None, "Rome"])[np.arange(80) % 4],
        "income": np.where(np.arange(80) % 7, X[:, 0] * 1e4, np.nan),
        "born": pd.Timestamp("2000-01-01") + pd.to_timedelta(np.arange(80) ** 2, "D"),
        "id": np.arange(80),
    }
)
WITH_EMPTY_ROW = TABLE.reindex([*range(40), 99, *range(40, 80)])
DATES = np.array([dt.date(2020, 1, 1), dt.date(2021, 6, 1)])[Y]
Classifier = knn.KNeighborsClassifier

SPECIMENS = {
    "tree": lambda: knn.KDTree(X.astype(np.float32), "minkowski", 4, p=3, w=[1, 2, 0.5]),
    "brute": lambda: knn.BruteForce(X, "chebyshev"),
    "cosine": lambda: knn.KDTree(X, "cosine"),
    "haversine": lambda: knn.NearestNeighbors(metric="haversine").fit(X[:, :2]),
    "standard": lambda: knn.StandardScaler().fit(X),
    "minmax": lambda: knn.MinMaxScaler().fit(X),
    "nca": lambda: knn.NCA(2).fit(X, Y),
    "learned": lambda: Classifier(metric=knn.LMNN(2), tie_break="random").fit(X, DATES),
    "precomputed": lambda: Classifier(metric="precomputed").fit(
        knn.pairwise_distances(X[:9]), Y[:9]
    ),
    "regressor": lambda: knn.KNeighborsRegressor("auto", weights="distance").fit(X, X[:, :2]),
    "table": lambda: Classifier(
        columns={"id": "ignore"}, class_weight={"no": 2.0}, feature_weights={"town": 0.5}
    ).fit(WITH_EMPTY_ROW, np.insert(np.array(["no", "yes"])[Y], 40, "")),
    "gower": lambda: knn.NearestNeighbors(metric="gower").fit(TABLE),
}


def scaled_cityblock(a, b, factor):
    return factor * np.abs(a - b).sum()


class Tagged(knn.KNeighborsRegressor):
    """A user's subclass, with fitted state of its own."""

    def fit(self, X, y):
        self.tag_ = np.array([7, 8])
        return super().fit(X, y)


def _after_a_query_with_a_missing_cell():
    model = Classifier(algorithm="kd_tree", missing="allow", scale="minmax").fit(X, Y)
    model.explain([[0, np.nan, 0]])
    model.explain(Q)
    return model


def _sharded(make):
    import dask.array as da

    return make(knn.distributed, da.from_array(X, 30))


# A pickle also holds code, unfitted models, results, and shards that are in this process.
PICKLED = SPECIMENS | {
    "lmnn": lambda: knn.LMNN(2).fit(X, Y).set_output(transform="pandas"),
    "mahalanobis": lambda: knn.BruteForce(X, "mahalanobis"),
    "hamming": lambda: Classifier(metric="hamming").fit(X.round(), np.column_stack([Y, 1 - Y])),
    "callable": lambda: knn.KNeighborsRegressor(
        weights=np.exp, metric=scaled_cityblock, metric_params={"factor": 3}
    ).fit(X, X[:, 0]),
    "subclass": lambda: Tagged(3).fit(X, X[:, 1]),
    "queried": _after_a_query_with_a_missing_cell,
    "unfitted": lambda: Classifier(3, metric=knn.NCA(2), weights="distance"),
    "choice": lambda: knn.select_k(Classifier(), X, Y),
    "explanation": lambda: Classifier().fit(X, Y).explain(Q),
    "dask-index": lambda: _sharded(lambda dask, rows: dask.build_index(rows, "cosine")),
    "dask-classifier": lambda: _sharded(
        lambda dask, rows: dask.KNeighborsClassifier(scale="standard").fit(rows, Y)
    ),
    "dask-regressor": lambda: _sharded(
        lambda dask, rows: dask.KNeighborsRegressor().fit(rows, X[:, :2])
    ),
}

# These came with format 2, so 0.1.0 wrote no pickle of them.
LONG = np.sin(np.arange(480).reshape(160, 3) ** 2.0).round(4)
WILD = pd.DataFrame(np.where(np.arange(240).reshape(80, 3) == 7, -9999, X)).assign(same=0.3)
NANOSECONDS = np.array([pd.Timestamp(n, tz="Europe/Oslo") for n in (1, 2)])[Y]


def _with_missing(one_in):
    return np.where(np.arange(480).reshape(160, 3) % one_in, LONG, np.nan), LONG[:, 0]


def _with_a_full_matrix():
    rows = np.sin(np.arange(7500).reshape(2500, 3) ** 2.0).round(4)
    return knn.AutoRegressor().fit(rows, np.sin(5 * rows.sum(axis=1)))


SPECIMENS |= {
    "split": lambda: knn.KNeighborsRegressor(missing="allow").fit(*_with_missing(50)),
    "incomplete-tree": lambda: knn.KNeighborsRegressor(missing="allow", tie_break="first").fit(
        *_with_missing(5)
    ),
    "wild": lambda: Classifier().fit(WILD, NANOSECONDS),
    "auto-table": lambda: knn.AutoClassifier({"id": "ignore"}, {"no": 2.0}).fit(
        WITH_EMPTY_ROW, np.insert(np.array(["no", "yes"])[Y], 40, "")
    ),
    "auto-copies": lambda: knn.AutoRegressor().fit(np.tile(X, (2, 1)), np.tile(X.sum(axis=1), 2)),
    "auto-matrix": _with_a_full_matrix,
    "learned-table": lambda: Classifier(metric=knn.NCA(3)).fit(TABLE, Y),
}


def answers(name, fitted):
    queries = {
        "table": TABLE[:6],
        "gower": TABLE[:6],
        "haversine": Q[:, :2],
        "precomputed": knn.pairwise_distances(Q, X[:9]),
        "hamming": Q.round(),
        "wild": WILD[:6],
        "auto-table": TABLE[:6].assign(income=TABLE.income[:6] * 0.9),
        "learned-table": TABLE[:6].assign(income=TABLE.income[:6] * 0.9),
        "auto-copies": np.vstack([Q, X[:2]]),
        "queried": np.where(np.eye(6, 3), np.nan, Q),
    }.get(name, Q)
    if name == "unfitted":
        return [np.array(repr(fitted))]
    if isinstance(fitted, tuple):
        return [np.asarray(field) for field in fitted[:7]]
    if name == "dask-index":
        return list(fitted.query(queries, 3))
    if name.startswith("dask"):
        return [*fitted.kneighbors(queries), fitted.predict(queries)]
    if isinstance(fitted, knn.Index):
        return [
            *fitted.query(queries, 3),
            *fitted.query(None, 2),
            fitted.count_radius(queries, 0.5),
        ]
    if hasattr(fitted, "transform"):
        return [np.asarray(fitted.transform(queries))]
    why = fitted.explain(queries)
    parts = why.indices, why.distances, why.weights, why.shares, why.predictions
    parts += (getattr(fitted, "tag_", None),)
    if name.startswith("auto"):
        sums = getattr(fitted, "predict_proba", fitted.predict)(queries)
        parts = *(part[:, :3] for part in parts[:4]), why.predictions, sums, fitted.feature_weights_
    return [p.astype(str) if p.dtype == object else p for p in parts if p is not None]


def assert_recorded_answers(file, opened):
    expected = json.loads(file.with_suffix(".json").read_text())
    if file.parent.name.endswith("0.1.0") and file.stem == "hamming":
        # Its rows tie, and now share their places. Its neighbours and distances stay.
        _, _, expected[2], _, expected[4] = (
            a.tolist() for a in answers("hamming", PICKLED["hamming"]())
        )
    # Kriging and an embedding work in float32, whose rounding differs by instruction set.
    slack = 1e-3 if file.stem.startswith(("auto", "learned-table")) else 1e-9
    for found, wanted in zip(answers(file.stem, opened), expected, strict=True):
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=slack)
        else:
            assert found.tolist() == wanted
