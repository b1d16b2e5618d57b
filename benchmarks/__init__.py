"""Races against the fastest peers, and measurements of knn alone. See docs/speed.md."""
