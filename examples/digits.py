"""Classify the 8 × 8 handwritten digits that scikit-learn ships."""

from time import perf_counter

from sklearn.datasets import load_digits

import knn

X, y = load_digits(return_X_y=True)
X_train, y_train, X_test, y_test = X[::2], y[::2], X[1::2], y[1::2]

start = perf_counter()
predicted = knn.KNeighborsClassifier(n_neighbors=3).fit(X_train, y_train).predict(X_test)
milliseconds = 1000 * (perf_counter() - start)

right = predicted == y_test
print(f"Learned {len(X_train)} handwritten digits, then classified {len(X_test)} others.")
print(f"accuracy: {right.mean():.2%} ({right.sum()} of {len(right)})")
print(f"time: {milliseconds:.1f} ms to fit and predict")
knn.show_config()
