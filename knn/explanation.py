"""Why a model answered as it did."""

from knn._voting.explanation import Explanation

__all__ = ["Explanation"]

Explanation.__module__ = __name__  # Pickles name the class by this.
