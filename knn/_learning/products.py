"""Float32 matrix products on our own threads, each sum in a fixed order."""

import functools

import numpy as np

from knn._runtime.dispatch import build_of
from knn._runtime.threads import run
from knn._runtime.types import Floats

PADDING = 16  # The kernels take rows of whole vectors.


def padded(matrix: Floats) -> Floats:
    wider = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % PADDING), np.float32)
    wider[:, : matrix.shape[1]] = matrix
    return wider


def product(left: Floats, right: Floats, n_jobs: int | None) -> Floats:
    """`right` is padded, and so is the result."""
    result = np.empty((len(left), right.shape[1]), np.float32)
    task = functools.partial(build_of("nca_loss", 32).multiply, left, right, result)
    run(task, len(left), right.size / 50, n_jobs, batch=8)
    return result


def times(left: Floats, right: Floats, n_jobs: int | None) -> Floats:
    """The same for any `right`, with no padding left."""
    return np.ascontiguousarray(product(left, padded(right), n_jobs)[:, : right.shape[1]])
