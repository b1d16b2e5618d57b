"""One small fitted object of every kind that can be saved, and the answers that it gives."""

import datetime as dt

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


def answers(name, fitted):
    queries = {
        "table": TABLE[:6],
        "gower": TABLE[:6],
        "haversine": Q[:, :2],
        "precomputed": knn.pairwise_distances(Q, X[:9]),
    }.get(name, Q)
    if isinstance(fitted, knn.Index):
        return [
            *fitted.query(queries, 3),
            *fitted.query(None, 2),
            fitted.count_radius(queries, 0.5),
        ]
    if hasattr(fitted, "transform"):
        return [fitted.transform(queries)]
    why = fitted.explain(queries)
    parts = why.indices, why.distances, why.weights, why.shares, why.predictions
    return [p.astype(str) if p.dtype == object else p for p in parts if p is not None]
