"""The table behind knn.h: checks C callers' arguments, then calls the kernels that Python does."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from knn._kernels.handle cimport (MOST_ROWS, Handle, begin_search, build_serially, fill_serially,
                                  is_valid_k, new_handle, search_serially)
from knn._kernels.listing cimport Listing, begin_listing, count_range, count_to_offsets, list_range
from knn._kernels.metric_setup cimport IndexSpec
from knn._kernels.stash cimport free_stash
from knn._kernels.structs cimport (DISTANCE, FULL, NOT_FINITE, NO_MISSING, NO_ROOT, OK,
                                   OUT_OF_RANGE, WHOLE_ROOT, Output, Search, Status)
from knn._runtime.native_index cimport (BRUTE, TREE, VIEW, Algorithm, NativeIndex, find_kernels,
                                        found_kernels)
from knn.capi cimport (KNN_ABI_VERSION, KNN_API_VERSION, KNN_BAD_ALGORITHM, KNN_BAD_K,
                       KNN_BAD_METRIC, KNN_BAD_POINTER, KNN_BAD_PRECISION, KNN_BAD_RADIUS,
                       KNN_BAD_SIZE, KNN_BRUTE_FORCE, KNN_BUFFER_TOO_SMALL, KNN_FLOAT32,
                       KNN_FLOAT64, KNN_KD_TREE, KNN_NOT_AN_INDEX, KNN_NOT_FINITE, KNN_NO_MEMORY,
                       KNN_OK, KNN_OUT_OF_RANGE, knn_api, knn_index, knn_metric, knn_rows,
                       knn_status)

from knn.indexes import native_index_of


cdef int64_t MOST_VALUES = 1LL << 56  # Sizes in bytes cannot overflow.

for _algorithm in (VIEW, TREE, BRUTE):  # Loading needs the GIL, so it is done now.
    find_kernels(_algorithm, 4)
    find_kernels(_algorithm, 8)

cdef const char* UNKNOWN = "Unknown status."
cdef const char* MESSAGES[KNN_NOT_AN_INDEX + 1]
MESSAGES[:] = [  # by status
    "No error.",
    "A pointer is NULL, or not aligned for its type.",
    "A count is negative or too large, or the numbers of columns differ.",
    "The precision must be KNN_FLOAT32 or KNN_FLOAT64, and the same for all rows.",
    "The metric must be Minkowski with p > 0, and weights that knn_metric allows.",
    "The algorithm must be KNN_KD_TREE or KNN_BRUTE_FORCE.",
    "k must be at least 1, and at most the index's number of rows.",
    "A radius or maximum distance must not be negative or NaN.",
    "The rows hold NaN or infinity.",
    "A distance would overflow or underflow the precision. Rescale the data.",
    "There is not enough memory.",
    "The results do not fit. The last offset is the capacity needed.",
    "The object is not a knn.KDTree or knn.BruteForce.",
]


cdef const char* message(knn_status status) noexcept nogil:
    return MESSAGES[status] if KNN_OK <= status <= KNN_NOT_AN_INDEX else UNKNOWN


cdef inline knn_status public_status(Status status) noexcept nogil:
    return (KNN_OK if status == OK else KNN_NOT_FINITE if status == NOT_FINITE
            else KNN_OUT_OF_RANGE if status == OUT_OF_RANGE else KNN_NO_MEMORY)


cdef inline bint is_usable(const void* pointer, size_t alignment) noexcept nogil:
    return pointer != NULL and <size_t>pointer & (alignment - 1) == 0


cdef knn_status check_rows(const knn_rows* rows) noexcept nogil:
    if not rows:
        return KNN_BAD_POINTER
    if rows.precision != KNN_FLOAT32 and rows.precision != KNN_FLOAT64:
        return KNN_BAD_PRECISION
    if rows.count < 0 or rows.columns < 1 or (rows.count + 1024.0) * rows.columns > MOST_VALUES:
        return KNN_BAD_SIZE
    return KNN_OK if rows.count == 0 or is_usable(rows.data, rows.precision) else KNN_BAD_POINTER


cdef knn_status check_alike(const knn_rows* queries, size_t itemsize, Py_ssize_t d) noexcept nogil:
    cdef knn_status status = check_rows(queries)
    if status != KNN_OK:
        return status
    if <size_t>queries.precision != itemsize:
        return KNN_BAD_PRECISION
    return KNN_OK if queries.columns == d else KNN_BAD_SIZE


cdef knn_status check_queries(const Handle* handle, const knn_rows* queries) noexcept nogil:
    return check_alike(queries, handle.itemsize, handle.index.d) if handle else KNN_BAD_POINTER


cdef bint is_valid(const knn_metric* metric, const knn_rows* rows) noexcept nogil:
    cdef bint single = rows.precision == KNN_FLOAT32, any_positive = metric.weights == NULL
    cdef double weight, smallest = FLT_MIN if single else DBL_MIN
    cdef double largest = (FLT_MAX if single else DBL_MAX) / rows.columns
    for column in range(rows.columns if metric.weights else 0):
        weight = metric.weights[column]
        if not (weight == 0 or smallest <= weight <= largest):
            return False
        any_positive |= weight > 0
    return any_positive and metric.p > 0 and (metric.p == 2 or not metric.squared)


cdef knn_status prepare(const knn_rows* rows, const knn_metric* metric, Algorithm algorithm,
                        int64_t leaf_size, IndexSpec* spec) noexcept nogil:
    cdef knn_metric euclidean = knn_metric(2, NULL, 0)
    cdef knn_status status = check_rows(rows)
    if status != KNN_OK:
        return status
    if not 0 < rows.count <= MOST_ROWS or leaf_size < 0:
        return KNN_BAD_SIZE
    if not metric:
        metric = &euclidean
    if not is_valid(metric, rows):
        return KNN_BAD_METRIC
    spec[0] = IndexSpec(found_kernels(algorithm, rows.precision), rows.precision, rows.count,
                        rows.columns, rows.count, metric.p, metric.weights, NULL, NO_MISSING,
                        NO_ROOT if metric.squared else WHOLE_ROOT, leaf_size, 1, False)
    return KNN_OK


cdef knn_status build(const knn_rows* rows, const knn_metric* metric, int32_t algorithm,
                      int64_t leaf_size, knn_index** index) noexcept nogil:
    if not index:
        return KNN_BAD_POINTER
    index[0] = NULL
    if algorithm != KNN_KD_TREE and algorithm != KNN_BRUTE_FORCE:
        return KNN_BAD_ALGORITHM
    cdef IndexSpec spec
    cdef knn_status status = prepare(rows, metric, TREE if algorithm == KNN_KD_TREE else BRUTE,
                                     leaf_size, &spec)
    if status != KNN_OK:
        return status
    cdef Handle* handle = new_handle(&spec)
    status = public_status(build_serially(handle, rows.data)) if handle else KNN_NO_MEMORY
    if status == KNN_OK:
        index[0] = <knn_index*>handle
    else:
        free(handle)
    return status


cdef void free_index(knn_index* index) noexcept nogil:
    free(index)


cdef knn_status borrow(PyObject* python_index, const knn_index** index) noexcept:
    if index:
        index[0] = NULL
    if not index or not python_index:
        return KNN_BAD_POINTER
    cdef NativeIndex native = native_index_of(<object>python_index)
    if native is None:
        return KNN_NOT_AN_INDEX
    if native.maps_rows or native.handle.index.metric.tabular:
        return KNN_BAD_METRIC
    index[0] = <const knn_index*>native.handle
    return KNN_OK


cdef knn_status describe(const knn_index* index, knn_rows* shape) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    if not handle or not shape:
        return KNN_BAD_POINTER
    shape[0] = knn_rows(NULL, handle.index.n, handle.index.d, <int32_t>handle.itemsize)
    return KNN_OK


cdef knn_status query(const knn_index* index, const knn_rows* queries, int64_t k,
                      double max_distance, void* distances, int64_t* indices) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    cdef knn_status status = check_queries(handle, queries)
    if status != KNN_OK:
        return status
    if not is_valid_k(handle, k):
        return KNN_BAD_K
    if queries.count and not (is_usable(distances, handle.itemsize) and is_usable(indices, 8)):
        return KNN_BAD_POINTER
    if not max_distance >= 0:
        return KNN_BAD_RADIUS
    cdef Search search
    begin_search(&search, handle, queries.data, max_distance)
    search.k, search.distances, search.indices = k, distances, indices
    return public_status(search_serially(handle, &search, queries.count))


cdef knn_status begin_radius(const Handle* handle, const knn_rows* queries, double radius,
                             int64_t* counts, Search* search) noexcept nogil:
    cdef knn_status status = check_queries(handle, queries)
    if status != KNN_OK:
        return status
    if queries.count and not is_usable(counts, 8):
        return KNN_BAD_POINTER
    if not radius >= 0:
        return KNN_BAD_RADIUS
    begin_search(search, handle, queries.data, radius)
    search.counts = counts
    return KNN_OK


cdef knn_status count_radius(const knn_index* index, const knn_rows* queries, double radius,
                             int64_t* counts) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    cdef Search search
    cdef knn_status status = begin_radius(handle, queries, radius, counts, &search)
    if status != KNN_OK:
        return status
    return public_status(search_serially(handle, &search, queries.count))


cdef knn_status query_radius(const knn_index* index, const knn_rows* queries, double radius,
                             int64_t* offsets, int64_t capacity, void* distances,
                             int64_t* indices) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    cdef Search search
    cdef Listing listing
    if not is_usable(offsets, 8):
        return KNN_BAD_POINTER
    if capacity < 0:
        return KNN_BAD_SIZE
    cdef knn_status status = begin_radius(handle, queries, radius, offsets + 1, &search)
    if status != KNN_OK:
        return status
    # The stash may take as much as the caller's arrays.
    if not begin_listing(&listing, handle, handle.kernels == found_kernels(TREE, handle.itemsize),
                         &search, queries.count, offsets,
                         min(capacity, MOST_VALUES) * (handle.itemsize + sizeof(int64_t))):
        return KNN_NO_MEMORY
    search.distances, search.indices = distances, indices
    status = count_and_list(&listing, capacity)
    free_stash(&listing.stash)
    return status


cdef knn_status count_and_list(Listing* listing, int64_t capacity) noexcept nogil:
    cdef Search* search = listing.search
    cdef Py_ssize_t bad_query, count = listing.count
    cdef Status status = count_range(listing, search, 0, count, &bad_query) if count else OK
    if status != OK:
        return public_status(status)
    if capacity and not (is_usable(search.distances, listing.handle.itemsize)
                         and is_usable(search.indices, 8)):
        return KNN_BAD_POINTER
    cdef int64_t total = count_to_offsets(listing)
    if total > capacity:
        return KNN_BUFFER_TOO_SMALL
    return public_status(list_range(listing, search, 0, count, &bad_query)) if total else KNN_OK


cdef knn_status matrix(const knn_rows* queries, const knn_rows* rows, const knn_metric* metric,
                       void* distances) noexcept nogil:
    cdef IndexSpec spec
    cdef knn_status status = prepare(rows, metric, VIEW, 0, &spec)
    if status == KNN_OK:
        status = check_alike(queries, spec.itemsize, spec.d)
    if status != KNN_OK:
        return status
    if queries.count and not is_usable(distances, spec.itemsize):
        return KNN_BAD_POINTER
    return public_status(fill_serially(&spec, rows.data, queries.data, queries.count,
                                       Output(distances, FULL, DISTANCE)))


cdef knn_status distance(const void* a, const void* b, int64_t columns, int32_t precision,
                         const knn_metric* metric, double* result) noexcept nogil:
    cdef knn_rows first = knn_rows(a, 1, columns, precision)
    cdef knn_rows second = knn_rows(b, 1, columns, precision)
    cdef float single = 0
    if precision != KNN_FLOAT32 or not result:
        return matrix(&first, &second, metric, result)
    cdef knn_status status = matrix(&first, &second, metric, &single)
    result[0] = single
    return status


cdef knn_api api = knn_api(
    KNN_ABI_VERSION, KNN_API_VERSION, sizeof(knn_api), &message, build, free_index, borrow,
    describe, query, query_radius, count_radius, distance, matrix)
table = PyCapsule_New(&api, "knn._capi.table", NULL)
