// Times single queries through knn.h and through nanoflann, and counts our allocations.
// Loaded with LD_PRELOAD, so that the allocator functions below stand in for glibc's.
#include "knn.h"

#include <chrono>
#include <cmath>
#include <nanoflann.hpp>

static long allocations;

extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
int posix_memalign(void **memory, size_t alignment, size_t size)
{
    ++allocations;
    return (*memory = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
}

struct Job {
    knn_rows rows, queries;
    int64_t k, leaf_size;
    int64_t *farthest;  // each query's k-th neighbour
    double seconds;
    long allocations;
};

template <class Query> static void measure(Job *job, Query query)
{
    job->seconds = INFINITY;
    long before = allocations;
    for (int round = 0; round < 5; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int64_t i = 0; i < job->queries.count; i++)
            job->farthest[i] = query(i);
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        job->seconds = std::min(job->seconds, taken.count() / job->queries.count);
    }
    job->allocations = allocations - before;
}

extern "C" void ours(Job *job)
{
    const knn_api *knn = knn_import();
    knn_index *index;
    if (!knn || knn->build(&job->rows, nullptr, KNN_KD_TREE, job->leaf_size, &index) != KNN_OK)
        abort();
    measure(job, [&](int64_t i) {
        knn_rows one = job->queries;
        one.data = static_cast<const char *>(one.data) + i * 3 * one.precision;
        one.count = 1;
        double distances[1024];
        int64_t rows[1024];
        return knn->query(index, &one, job->k, INFINITY, distances, rows) ? -1 : rows[job->k - 1];
    });
    knn->free_index(index);
}

template <class Real> struct Cloud {
    const Real *values;
    size_t count;
    size_t kdtree_get_point_count() const { return count; }
    Real kdtree_get_pt(size_t row, size_t column) const { return values[3 * row + column]; }
    template <class Box> bool kdtree_get_bbox(Box &) const { return false; }
};

template <class Real> static void with_nanoflann(Job *job)
{
    Cloud<Real> cloud{static_cast<const Real *>(job->rows.data), size_t(job->rows.count)};
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<Real, Cloud<Real>>, Cloud<Real>, 3>
        tree(3, cloud, {size_t(job->leaf_size)});
    measure(job, [&](int64_t i) {
        Real squares[1024];
        uint32_t rows[1024];
        tree.knnSearch(static_cast<const Real *>(job->queries.data) + 3 * i, job->k, rows, squares);
        return int64_t(rows[job->k - 1]);
    });
}

extern "C" void theirs(Job *job)
{
    job->rows.precision == KNN_FLOAT32 ? with_nanoflann<float>(job) : with_nanoflann<double>(job);
}
