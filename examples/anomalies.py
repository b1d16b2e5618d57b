"""Find anomalies: a row that is far from its nearest neighbours is unlike the rest."""

import numpy as np

import knn

rng = np.random.default_rng(0)
load = rng.uniform(0, 100, 1000)
readings = np.column_stack([load, 20 + 0.5 * load + rng.normal(0, 1, 1000)])  # load, temperature
readings[[17, 404]] = [[10, 60], [90, 35]]  # Each value is ordinary, but not the pair.

# Without queries, each row's neighbours are the other rows.
distances, _ = knn.NearestNeighbors(5, scale="standard").fit(readings).kneighbors()
scores = distances.mean(axis=1)
print("most unusual rows:", np.argsort(-scores)[:2].tolist())
