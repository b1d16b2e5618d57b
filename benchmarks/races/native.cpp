// One query at a time on 3-D points, through knn.h and through nanoflann.
#include "knn.h"

#include <cmath>
#include <nanoflann.hpp>

constexpr int MOST_K = 1024;

struct Searcher {
    virtual ~Searcher() = default;
    // Fills `found` with k rows for each query.
    virtual void search(const void *queries, int64_t count, int64_t k, int64_t *found) = 0;
};

template <class Real> struct Ours : Searcher {
    const knn_api *knn = knn_import();
    knn_index *index;

    Ours(const void *rows, int64_t count, int64_t leaf_size)
    {
        knn_rows all{rows, count, 3, sizeof(Real)};
        if (!knn || knn->build(&all, nullptr, KNN_KD_TREE, leaf_size, &index) != KNN_OK)
            abort();
    }
    ~Ours() { knn->free_index(index); }

    void search(const void *queries, int64_t count, int64_t k, int64_t *found) override
    {
        Real distances[MOST_K];
        for (int64_t i = 0; i < count; i++) {
            knn_rows one{static_cast<const Real *>(queries) + 3 * i, 1, 3, sizeof(Real)};
            if (knn->query(index, &one, k, INFINITY, distances, found + i * k) != KNN_OK)
                abort();
        }
    }
};

template <class Real> struct Cloud {
    const Real *values;
    size_t count;
    size_t kdtree_get_point_count() const { return count; }
    Real kdtree_get_pt(size_t row, size_t column) const { return values[3 * row + column]; }
    template <class Box> bool kdtree_get_bbox(Box &) const { return false; }
};

template <class Real> struct Theirs : Searcher {
    using Distance = nanoflann::L2_Simple_Adaptor<Real, Cloud<Real>>;
    Cloud<Real> cloud;
    nanoflann::KDTreeSingleIndexAdaptor<Distance, Cloud<Real>, 3> tree;

    Theirs(const void *rows, int64_t count, int64_t leaf_size)
        : cloud{static_cast<const Real *>(rows), size_t(count)}, tree(3, cloud, {size_t(leaf_size)})
    {
    }

    void search(const void *queries, int64_t count, int64_t k, int64_t *found) override
    {
        Real squares[MOST_K];
        uint32_t rows[MOST_K];
        for (int64_t i = 0; i < count; i++) {
            tree.knnSearch(static_cast<const Real *>(queries) + 3 * i, k, rows, squares);
            std::copy_n(rows, k, found + i * k);
        }
    }
};

template <template <class> class Kind, class... Arguments>
static Searcher *of_precision(int itemsize, Arguments... arguments)
{
    if (itemsize == 4)
        return new Kind<float>(arguments...);
    return new Kind<double>(arguments...);
}

extern "C" {
Searcher *build(bool ours, int itemsize, const void *rows, int64_t count, int64_t leaf_size)
{
    return ours ? of_precision<Ours>(itemsize, rows, count, leaf_size)
                : of_precision<Theirs>(itemsize, rows, count, leaf_size);
}

void destroy(Searcher *searcher) { delete searcher; }

// Where this library is preloaded, the functions below stand in for glibc's, and count.
static long allocations;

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

// Returns the allocations that it counted.
long search(Searcher *searcher, const void *queries, int64_t count, int64_t k, int64_t *found)
{
    long before = allocations;
    searcher->search(queries, count, k, found);
    return allocations - before;
}
}
