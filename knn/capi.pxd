"""Declarations of knn.h, which documents each function."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef extern from "knn.h":
    enum:
        KNN_ABI_VERSION, KNN_API_VERSION
        KNN_FLOAT32, KNN_FLOAT64
        KNN_KD_TREE, KNN_BRUTE_FORCE

    ctypedef int32_t knn_status
    enum:
        KNN_OK, KNN_BAD_POINTER, KNN_BAD_SIZE, KNN_BAD_PRECISION, KNN_BAD_METRIC
        KNN_BAD_ALGORITHM, KNN_BAD_K, KNN_BAD_RADIUS, KNN_NOT_FINITE, KNN_OUT_OF_RANGE
        KNN_NO_MEMORY, KNN_BUFFER_TOO_SMALL, KNN_NOT_AN_INDEX

    ctypedef struct knn_index

    ctypedef struct knn_rows:
        const void* data
        int64_t count
        int64_t columns
        int32_t precision

    ctypedef struct knn_metric:
        double p
        const double* weights
        int32_t squared

    ctypedef struct knn_api:
        uint32_t abi_version
        uint32_t api_version
        uint64_t size
        const char* (*message)(knn_status status) noexcept nogil
        knn_status (*build)(const knn_rows* rows, const knn_metric* metric, int32_t algorithm,
                            int64_t leaf_size, knn_index** index) noexcept nogil
        void (*free_index)(knn_index* index) noexcept nogil
        knn_status (*borrow)(PyObject* python_index, const knn_index** index) noexcept
        knn_status (*describe)(const knn_index* index, knn_rows* shape) noexcept nogil
        knn_status (*query)(const knn_index* index, const knn_rows* queries, int64_t k,
                            double max_distance, void* distances, int64_t* indices) noexcept nogil
        knn_status (*query_radius)(const knn_index* index, const knn_rows* queries, double radius,
                                   int64_t* offsets, int64_t capacity, void* distances,
                                   int64_t* indices) noexcept nogil
        knn_status (*count_radius)(const knn_index* index, const knn_rows* queries, double radius,
                                   int64_t* counts) noexcept nogil
        knn_status (*distance)(const void* a, const void* b, int64_t columns, int32_t precision,
                               const knn_metric* metric, double* distance) noexcept nogil
        knn_status (*matrix)(const knn_rows* queries, const knn_rows* rows,
                             const knn_metric* metric, void* distances) noexcept nogil

    const knn_api* knn_import() except NULL
