"""Classify land cover from 3 × 3 Landsat pixels in four bands (Statlog; Ashwin Srinivasan).

Run `python examples/satellite.py sat.trn sat.tst` on your copy from the UCI repository, or pass
one .npz file with X_train, y_train, X_test and y_test.
"""

import sys

import numpy as np

import knn

COVER = {
    1: "red soil",
    2: "cotton crop",
    3: "grey soil",
    4: "damp grey soil",
    5: "vegetation stubble",
    7: "very damp grey soil",
}

if len(sys.argv) == 2:
    with np.load(sys.argv[1]) as data:
        X, y, X_test, y_test = (data[key] for key in ("X_train", "y_train", "X_test", "y_test"))
elif len(sys.argv) == 3:
    train, test = (np.loadtxt(path, dtype=int) for path in sys.argv[1:])
    X, y, X_test, y_test = train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]
else:
    sys.exit(__doc__)

# The bands share a unit, so they need no scaling. k is chosen on the training rows alone.
model = knn.KNeighborsClassifier("auto", weights="distance").fit(X, y)
right = model.predict(X_test) == y_test
print(f"k = {model.n_neighbors_}, accuracy {right.mean():.2%}")
for label in np.unique(y_test):
    print(f"{COVER.get(label, label):>20}: {right[y_test == label].mean():.0%}")
