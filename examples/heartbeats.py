"""Classify heartbeats by the most similar known beat (ECG200; R. Olszewski, the UCR archive).

Run `python examples/heartbeats.py ECG200_TRAIN.tsv ECG200_TEST.tsv` on your copy, or pass one .npz
file with X_train, y_train, X_test and y_test.
"""

import sys

import numpy as np

import knn

if len(sys.argv) == 2:
    with np.load(sys.argv[1]) as data:
        X, y, X_test, y_test = (data[key] for key in ("X_train", "y_train", "X_test", "y_test"))
elif len(sys.argv) == 3:
    train, test = map(np.loadtxt, sys.argv[1:])
    X, y, X_test, y_test = train[:, 1:], train[:, 0], test[:, 1:], test[:, 0]
else:
    sys.exit(__doc__)

# A beat is one row, with a column for each moment. Euclidean 1-NN is the archive's baseline.
for metric in ("euclidean", "manhattan"):
    model = knn.KNeighborsClassifier(1, metric=metric).fit(X, y)
    print(f"{metric}: accuracy {model.score(X_test, y_test):.2%}")
