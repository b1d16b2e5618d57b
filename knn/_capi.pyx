"""The table behind knn.h: checks C callers' arguments, then calls the kernels that Python does."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from knn._core cimport BRUTE, TREE, VIEW, Core, Kind, find_kernels, found_kernels
from knn._engine cimport *
from knn._matrices cimport fill_here
from knn._recipe cimport Recipe
from knn._structs cimport *
from knn.capi cimport *

from knn import indexes


cdef int64_t MOST_VALUES = 1LL << 56  # Sizes in bytes cannot overflow.

for _kind in (VIEW, TREE, BRUTE):  # Loading needs the GIL, so it is done now.
    find_kernels(_kind, 4)
    find_kernels(_kind, 8)


cdef const char* message(knn_status status) noexcept nogil:
    if status == KNN_OK:
        return "No error."
    if status == KNN_BAD_POINTER:
        return "A pointer is NULL, or not aligned for its type."
    if status == KNN_BAD_SIZE:
        return "A count is negative or too large, or the numbers of columns differ."
    if status == KNN_BAD_PRECISION:
        return "The precision must be KNN_FLOAT32 or KNN_FLOAT64, and the same for all rows."
    if status == KNN_BAD_METRIC:
        return "The metric must be Minkowski with p > 0, and weights that knn_metric allows."
    if status == KNN_BAD_ALGORITHM:
        return "The algorithm must be KNN_KD_TREE or KNN_BRUTE_FORCE."
    if status == KNN_BAD_K:
        return "k must be at least 1, and at most the index's number of rows."
    if status == KNN_BAD_RADIUS:
        return "A radius or maximum distance must not be negative or NaN."
    if status == KNN_NOT_FINITE:
        return "The rows hold NaN or infinity."
    if status == KNN_OUT_OF_RANGE:
        return "A distance would overflow or underflow the precision. Rescale the data."
    if status == KNN_NO_MEMORY:
        return "There is not enough memory."
    if status == KNN_BUFFER_TOO_SMALL:
        return "The results do not fit. The last offset is the capacity needed."
    if status == KNN_NOT_AN_INDEX:
        return "The object is not a knn.KDTree or knn.BruteForce."
    return "Unknown status."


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
    cdef Py_ssize_t column
    for column in range(rows.columns if metric.weights else 0):
        weight = metric.weights[column]
        if not (weight == 0 or smallest <= weight <= largest):
            return False
        any_positive |= weight > 0
    return any_positive and metric.p > 0 and (metric.p == 2 or not metric.squared)


cdef knn_status prepare(const knn_rows* rows, const knn_metric* metric, Kind kind,
                        int64_t leaf_size, Recipe* recipe) noexcept nogil:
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
    recipe[0] = Recipe(
        found_kernels(kind, rows.precision), rows.precision, rows.count, rows.columns,
        rows.count, metric.p, metric.weights, NULL, NO_GAPS,
        AS_IS if metric.squared else WHOLE_ROOT, leaf_size, 1)
    return KNN_OK


cdef knn_status build(const knn_rows* rows, const knn_metric* metric, int32_t algorithm,
                      int64_t leaf_size, knn_index** index) noexcept nogil:
    if not index:
        return KNN_BAD_POINTER
    index[0] = NULL
    if algorithm != KNN_KD_TREE and algorithm != KNN_BRUTE_FORCE:
        return KNN_BAD_ALGORITHM
    cdef Recipe recipe
    cdef knn_status status = prepare(rows, metric, TREE if algorithm == KNN_KD_TREE else BRUTE,
                                     leaf_size, &recipe)
    if status != KNN_OK:
        return status
    cdef Handle* handle = new_handle(&recipe)
    status = public_status(build_here(handle, rows.data)) if handle else KNN_NO_MEMORY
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
    owner = <object>python_index
    core = getattr(owner, "_core", None) if isinstance(owner, indexes.Index) else None
    if not isinstance(core, Core):
        return KNN_NOT_AN_INDEX
    if (<Core>core).maps_rows or (<Core>core).handle.index.metric.tabular:
        return KNN_BAD_METRIC
    index[0] = <const knn_index*>(<Core>core).handle
    return KNN_OK


cdef knn_status describe(const knn_index* index, knn_rows* shape) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    if not handle or not shape:
        return KNN_BAD_POINTER
    shape[0] = knn_rows(NULL, handle.index.n, handle.index.d, <int32_t>handle.itemsize)
    return KNN_OK


cdef knn_status search_within(const Handle* handle, const knn_rows* queries, double radius,
                              Search* search) noexcept nogil:
    if not radius >= 0:
        return KNN_BAD_RADIUS
    return public_status(search_here(handle, queries.data, queries.count, radius, search))


cdef knn_status query(const knn_index* index, const knn_rows* queries, int64_t k,
                      double max_distance, void* distances, int64_t* indices) noexcept nogil:
    cdef const Handle* handle = <const Handle*>index
    cdef knn_status status = check_queries(handle, queries)
    if status != KNN_OK:
        return status
    if not 0 < k <= handle.index.n:
        return KNN_BAD_K
    if queries.count and not (is_usable(distances, handle.itemsize) and is_usable(indices, 8)):
        return KNN_BAD_POINTER
    cdef Search search = listing(k, distances, indices)
    return search_within(handle, queries, max_distance, &search)


cdef knn_status count_radius(const knn_index* index, const knn_rows* queries, double radius,
                             int64_t* counts) noexcept nogil:
    cdef knn_status status = check_queries(<const Handle*>index, queries)
    if status != KNN_OK:
        return status
    if queries.count and not is_usable(counts, 8):
        return KNN_BAD_POINTER
    cdef Search search = listing(0, NULL, NULL)
    search.counts = counts
    return search_within(<const Handle*>index, queries, radius, &search)


cdef knn_status query_radius(const knn_index* index, const knn_rows* queries, double radius,
                             int64_t* offsets, int64_t capacity, void* distances,
                             int64_t* indices) noexcept nogil:
    cdef Search search = listing(0, distances, indices)
    if not is_usable(offsets, 8):
        return KNN_BAD_POINTER
    if capacity < 0:
        return KNN_BAD_SIZE
    cdef knn_status status = count_radius(index, queries, radius, offsets + 1)
    if status != KNN_OK:
        return status
    if capacity and not (is_usable(distances, queries.precision) and is_usable(indices, 8)):
        return KNN_BAD_POINTER
    search.k = accumulate(offsets, queries.count)
    if offsets[queries.count] > capacity:
        return KNN_BUFFER_TOO_SMALL
    search.offsets = offsets
    return search_within(<const Handle*>index, queries, radius, &search) if search.k else KNN_OK


cdef knn_status matrix(const knn_rows* queries, const knn_rows* rows, const knn_metric* metric,
                       void* distances) noexcept nogil:
    cdef Recipe recipe
    cdef knn_status status = prepare(rows, metric, VIEW, 0, &recipe)
    if status == KNN_OK:
        status = check_alike(queries, recipe.itemsize, recipe.d)
    if status != KNN_OK:
        return status
    if queries.count and not is_usable(distances, recipe.itemsize):
        return KNN_BAD_POINTER
    return public_status(fill_here(&recipe, rows.data, queries.data, queries.count,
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
