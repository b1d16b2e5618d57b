"""Races against the fastest peers, and measurements of knn alone.

python -m benchmarks.race       our times beside the fastest peer's
python -m benchmarks.choice     build_index against the faster of the two indexes
python -m benchmarks.scaling    the gain from more threads, and an index's memory
python -m benchmarks.hotspots   where our side of a race spends its time
pytest benchmarks               one timing for each feature
"""
