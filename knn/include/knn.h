/* The C API of knn: exact nearest-neighbour search for other extension modules.
 *
 * This is C99 and C++. Add knn.get_include() to the include path; there is nothing to link.
 * Call knn_import() once, and then the functions in the table that it returns.
 *
 * Threads    Except knn_import and borrow, no function needs the GIL or touches Python. Each runs
 *            on the calling thread. An index never changes, so any threads may search it at once.
 * Ownership  Inputs are only read, and are not kept after the call. Outputs are the caller's memory.
 * Errors     A function returns KNN_OK or another status. After an error nothing is left allocated,
 *            and outputs are unspecified unless its comment says otherwise.
 * Answers    The same bits as from Python: sorted by distance, and equal distances by row.
 * Versions   The table only grows. A module built with this header works with every later library
 *            of the same KNN_ABI_VERSION.
 */
#ifndef KNN_H
#define KNN_H

#include <Python.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KNN_ABI_VERSION 1 /* changes only if old modules would break */
#define KNN_API_VERSION 1 /* grows with the table */

typedef int32_t knn_status;
enum {
    KNN_OK = 0,
    KNN_BAD_POINTER = 1,       /* NULL, or not aligned for its type */
    KNN_BAD_SIZE = 2,          /* a count is negative, too large, or unlike the other rows' */
    KNN_BAD_PRECISION = 3,     /* unknown, or unlike the other rows' */
    KNN_BAD_METRIC = 4,        /* see knn_metric */
    KNN_BAD_ALGORITHM = 5,
    KNN_BAD_K = 6,             /* under 1, or above the index's row count */
    KNN_BAD_RADIUS = 7,        /* negative or NaN */
    KNN_NOT_FINITE = 8,        /* NaN or infinity among the rows */
    KNN_OUT_OF_RANGE = 9,      /* a distance would not fit the precision */
    KNN_NO_MEMORY = 10,
    KNN_BUFFER_TOO_SMALL = 11,
    KNN_NOT_AN_INDEX = 12
};

enum { KNN_FLOAT32 = 4, KNN_FLOAT64 = 8 }; /* precisions: the size of a value */
enum { KNN_KD_TREE = 1, KNN_BRUTE_FORCE = 2 };

typedef struct knn_index knn_index;

/* `count` contiguous rows of `columns` floats or doubles each. Distances have the same type. */
typedef struct {
    const void *data;
    int64_t count;
    int64_t columns;
    int32_t precision;
} knn_rows;

/* (sum of weights[j] * |x[j] - y[j]|^p)^(1/p). Wherever one is taken, NULL means Euclidean. */
typedef struct {
    double p;              /* above 0, up to INFINITY */
    const double *weights; /* NULL, or one a column: finite, none negative, not all 0 */
    int32_t squared;       /* nonzero to leave out the root; then p must be 2 */
} knn_metric;

typedef struct {
    uint32_t abi_version;
    uint32_t api_version;
    uint64_t size; /* of this table, in bytes */

    /* A static sentence for any status. */
    const char *(*message)(knn_status status);

    /* Index a copy of at least one row. leaf_size is for the tree, and 0 is the default.
     * On success the caller owns *index and passes it to free_index. On error *index is NULL. */
    knn_status (*build)(const knn_rows *rows, const knn_metric *metric, int32_t algorithm,
                        int64_t leaf_size, knn_index **index);

    /* Release an index from build, once no thread uses it. NULL is allowed. */
    void (*free_index)(knn_index *index);

    /* The index inside a knn.KDTree or knn.BruteForce with a metric of the Minkowski family.
     * Needs the GIL, and sets no Python exception. *index lives as long as the Python object: keep
     * a reference to that, and do not free it. On error *index is NULL. */
    knn_status (*borrow)(PyObject *object, const knn_index **index);

    /* Set the count, columns and precision of `shape` to the index's, and its data to NULL. */
    knn_status (*describe)(const knn_index *index, knn_rows *shape);

    /* Write each query's k nearest rows: queries->count * k distances and as many row numbers.
     * Rows beyond max_distance (INFINITY for none) are left out, and their places get distance
     * INFINITY and the index's row count. A tree allocates nothing for up to 64 queries with
     * k <= 128 and up to 256 columns. */
    knn_status (*query)(const knn_index *index, const knn_rows *queries, int64_t k,
                        double max_distance, void *distances, int64_t *indices);

    /* Write the rows within `radius`, boundary included. Those of query i go to the places from
     * offsets[i] up to offsets[i + 1], so `offsets` needs queries->count + 1 values.
     * If they exceed `capacity`, the status is KNN_BUFFER_TOO_SMALL and the last offset is the
     * capacity needed. With a capacity of 0, `distances` and `indices` may be NULL. */
    knn_status (*query_radius)(const knn_index *index, const knn_rows *queries, double radius,
                               int64_t *offsets, int64_t capacity, void *distances,
                               int64_t *indices);

    /* Write how many rows lie within `radius` of each query. */
    knn_status (*count_radius)(const knn_index *index, const knn_rows *queries, double radius,
                               int64_t *counts);

    /* The distance between two points, computed in their precision. Each call checks and sets up
     * the metric, so for many pairs `matrix` is far faster. */
    knn_status (*distance)(const void *a, const void *b, int64_t columns, int32_t precision,
                           const knn_metric *metric, double *distance);

    /* Write queries->count * rows->count distances, those of the first query first. */
    knn_status (*matrix)(const knn_rows *queries, const knn_rows *rows, const knn_metric *metric,
                         void *distances);
} knn_api;

/* The table, which lasts as long as the process, or NULL with an exception set: ImportError if knn
 * is absent, older than this header, or of another ABI. Needs the GIL. */
static inline const knn_api *knn_import(void)
{
    const knn_api *api;
    PyObject *capsule, *module = PyImport_ImportModule("knn._capi");
    if (!module)
        return NULL;
    capsule = PyObject_GetAttrString(module, "table");
    Py_DECREF(module);
    if (!capsule)
        return NULL;
    api = (const knn_api *)PyCapsule_GetPointer(capsule, "knn._capi.table");
    Py_DECREF(capsule);
    if (api && (api->abi_version != KNN_ABI_VERSION || api->api_version < KNN_API_VERSION)) {
        PyErr_Format(PyExc_ImportError,
                     "This module was built for knn's C API %d (ABI %d), but the installed knn has "
                     "API %u (ABI %u). Upgrade knn, or rebuild the module against this one.",
                     KNN_API_VERSION, KNN_ABI_VERSION, (unsigned)api->api_version,
                     (unsigned)api->abi_version);
        return NULL;
    }
    return api;
}

#ifdef __cplusplus
}
#endif
#endif
