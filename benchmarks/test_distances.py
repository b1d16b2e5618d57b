import pytest

import knn

pytestmark = pytest.mark.benchmark(group="distances", max_time=0.2)


@pytest.mark.parametrize("d", [4, 64, 784])
def test_matrix_by_width(benchmark, rows, d, dtype):
    benchmark(knn.pairwise_distances, rows(1_500, d, dtype), rows(1_500, d, dtype))


def test_matrix_by_metric(benchmark, rows, metric):
    benchmark(knn.pairwise_distances, rows(1_000, 32), rows(1_000, 32), **metric)


def test_matrix_against_itself(benchmark, rows):
    benchmark(knn.pairwise_distances, rows(2_000, 32))
