"""Cluster a mixed table: Gower distances feed SciPy's hierarchical clustering."""

import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage

import knn

homes = pd.DataFrame(
    {
        "area": [38, 45, 52, 140, 165, None],  # A gap leaves its column out of that pair's mean.
        "kind": ["flat", "flat", "flat", "house", "house", "house"],
        "garden": [False, False, False, True, True, True],
        "state": ["fair", "good", "good", "poor", "fair", "good"],
    }
)

# condensed=True gives the flat layout that linkage takes.
distances = knn.pairwise_distances(
    homes, metric="gower", condensed=True, columns={"state": ["poor", "fair", "good"]}
)
clusters = fcluster(linkage(distances, "average"), 2, "maxclust")
print("clusters:", clusters.tolist())
