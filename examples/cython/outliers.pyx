# cython: language_level=3, boundscheck=False
"""Outlier scores from an index that was built in Python, one point at a time without the GIL."""

from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from knn.capi cimport KNN_FLOAT64, KNN_OK, knn_api, knn_import, knn_index, knn_rows, knn_status

import numpy as np

cdef const knn_api* knn = knn_import()


def scores(index, const double[:, ::1] points, int k=5):
    """Each point's mean distance to its `k` nearest rows of a float64 `index`."""
    cdef const knn_index* handle  # Valid while `index` is, which is throughout this call.
    cdef knn_status status = knn.borrow(<PyObject*>index, &handle)
    cdef double[::1] means = np.zeros(len(points)), distances = np.empty(max(k, 1))
    cdef int64_t[::1] rows = np.empty(max(k, 1), np.int64)
    cdef knn_rows point = knn_rows(NULL, 1, points.shape[1], KNN_FLOAT64)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(points.shape[0]):
            if status != KNN_OK:
                break
            point.data = &points[i, 0]
            status = knn.query(handle, &point, k, INFINITY, &distances[0], &rows[0])
            for j in range(k):
                means[i] += distances[j]
            means[i] /= max(k, 1)
    if status != KNN_OK:
        raise ValueError(knn.message(status).decode())
    return np.asarray(means)
