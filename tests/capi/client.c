/* Calls every function of the table, as a downstream module would. Loaded through ctypes. */
#include "knn.h"

#include <math.h>
#include <pthread.h>

static const knn_api *knn;

int connect_to_knn(void) { return (knn = knn_import()) != NULL; }

#define CALL(name, parameters, arguments) \
    knn_status call_##name parameters { return knn->name arguments; }

CALL(build, (const knn_rows *r, const knn_metric *m, int32_t a, int64_t leaf, knn_index **i),
     (r, m, a, leaf, i))
CALL(borrow, (PyObject * o, const knn_index **i), (o, i))
CALL(describe, (const knn_index *i, knn_rows *s), (i, s))
CALL(query, (const knn_index *i, const knn_rows *q, int64_t k, double most, void *d, int64_t *n),
     (i, q, k, most, d, n))
CALL(query_radius,
     (const knn_index *i, const knn_rows *q, double r, int64_t *o, int64_t c, void *d, int64_t *n),
     (i, q, r, o, c, d, n))
CALL(count_radius, (const knn_index *i, const knn_rows *q, double r, int64_t *c), (i, q, r, c))
CALL(distance, (const void *a, const void *b, int64_t c, int32_t p, const knn_metric *m, double *d),
     (a, b, c, p, m, d))
CALL(matrix, (const knn_rows *q, const knn_rows *r, const knn_metric *m, void *d), (q, r, m, d))

void call_free_index(knn_index *index) { knn->free_index(index); }
const char *call_message(knn_status status) { return knn->message(status); }

enum { THREADS = 8 };

typedef struct {
    const knn_index *index;
    const knn_rows *queries;
    int64_t k;
    double *distances;
    int64_t *indices;
    knn_status status;
} job;

static void *query_one_by_one(void *argument)
{
    job *work = argument;
    knn_rows one = *work->queries;
    one.count = 1;
    for (int64_t i = 0; i < work->queries->count; i++) {
        one.data = (const double *)work->queries->data + i * one.columns;
        work->status |= knn->query(work->index, &one, work->k, INFINITY,
                                   work->distances + i * work->k, work->indices + i * work->k);
    }
    return NULL;
}

/* Each thread answers all the float64 queries, into its own part of the results. */
knn_status call_from_threads(const knn_index *index, const knn_rows *queries, int64_t k,
                             double *distances, int64_t *indices)
{
    pthread_t threads[THREADS];
    job jobs[THREADS];
    knn_status status = KNN_OK;
    for (int t = 0; t < THREADS; t++) {
        int64_t first = t * queries->count * k;
        jobs[t] = (job){index, queries, k, distances + first, indices + first, KNN_OK};
        if (pthread_create(&threads[t], NULL, query_one_by_one, &jobs[t]))
            abort();
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        status |= jobs[t].status;
    }
    return status;
}
