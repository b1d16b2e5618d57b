"""Classify the 8 × 8 handwritten digits that scikit-learn ships."""

from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import knn

X, y = load_digits(return_X_y=True)
X_train, y_train, X_test, y_test = X[::2], y[::2], X[1::2], y[1::2]

start = perf_counter()
model = knn.KNeighborsClassifier(n_neighbors=3).fit(X_train, y_train)
predicted = model.predict(X_test)
milliseconds = 1000 * (perf_counter() - start)

right = predicted == y_test
print(f"Learned {len(X_train)} handwritten digits, then classified {len(X_test)} others.")
print(f"accuracy: {right.mean():.2%} ({right.sum()} of {len(right)})")
print(f"time: {milliseconds:.1f} ms to fit and predict")
knn.show_config()

# Six digits that were read rightly and four that were not, each above the neighbours that voted.
shown = np.concatenate([np.flatnonzero(right)[:6], np.flatnonzero(~right)[:4]])
figure = Figure(figsize=(10, 5), layout="constrained")
figure.suptitle("Handwritten digits (top) and their three nearest neighbours")
columns = figure.subplots(4, len(shown), subplot_kw={"xticks": [], "yticks": []}).T
for axes, row, neighbors in zip(columns, shown, model.kneighbors(X_test[shown])[1], strict=True):
    axes[0].imshow(X_test[row].reshape(8, 8), cmap="Blues" if right[row] else "Oranges")
    axes[0].set_title(f"{y_test[row]}, read as {predicted[row]}", fontsize=10)
    for ax, neighbor in zip(axes[1:], neighbors, strict=True):
        ax.imshow(X_train[neighbor].reshape(8, 8), cmap="Greys")
        ax.set_title(y_train[neighbor], fontsize=10)
picture = Path("build/digits.png").resolve()
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture)
print(f"picture: {picture}")
