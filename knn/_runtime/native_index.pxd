from knn._kernels.handle cimport Handle
from knn._kernels.listing cimport Listing
from knn._kernels.metric_setup cimport IndexSpec
from knn._kernels.structs cimport Index, Kernels, Search, Status
from knn._runtime.job cimport Work
from knn._runtime.pool cimport Outcome


cdef enum Algorithm:
    VIEW  # borrows its rows, to fill matrices
    TREE
    BRUTE


cdef struct Rows:
    const void* values  # NULL for what is not a plain array
    Py_ssize_t count, columns
    size_t itemsize
    bint is_point  # 1-D


cdef struct Searching:
    const Kernels* kernels
    const Index* index
    const Search* search
    Py_ssize_t first  # the query that is the job's item 0


cdef const Kernels* find_kernels(Algorithm algorithm, size_t itemsize) except NULL
cdef const Kernels* found_kernels(Algorithm algorithm, size_t itemsize) noexcept nogil
cdef void* address(array) except? NULL
cdef Rows plain_rows(array) except *
cdef bint is_thread_count(n_jobs) noexcept
cdef IndexSpec spec_for(Algorithm algorithm, Rows rows, metric) except *
cdef int check(Status status, rows, str name, Py_ssize_t row) except -1


cdef class NativeIndex:
    cdef Handle* handle
    cdef bint maps_rows  # so that queries cannot go to the kernels as they are
    cdef object adopted  # the array of a scan's rows, unless the handle has a copy
    cdef readonly object dtype
    cdef readonly object sieve  # None, or what `index.sieve` points into: see _search/sieve.py
    cdef public Py_ssize_t queries, review_at  # so far, and the count at which to consider a sieve

    cdef bint add_queries(self, Py_ssize_t count, Py_ssize_t k) noexcept
    cdef build(self, IndexSpec* spec, X, str name, n_jobs, arrangement)
    cdef share_stages(self, X, str name, n_jobs, int number)
    cdef read_pieces(self, stored, order, n_jobs)
    cdef Rows begin_few(self, Search* search, Q, Py_ssize_t k, radius, n_jobs) except *
    cdef bint search_few(self, const Search* search, Py_ssize_t count, n_jobs) except -1
    cdef Py_ssize_t list_capacity(self, Py_ssize_t k) except -1
    cdef bint search_in_pairs(self, const Search* search, Py_ssize_t capacity, n_jobs) except -1
    cdef Work work_of(self, Searching* job, Py_ssize_t count) noexcept
    cdef share_search(self, Search* search, queries, Py_ssize_t first, Py_ssize_t count, n_jobs,
                      str name, box=*)
    cdef Py_ssize_t batch_of(self, const Search* search) noexcept
    cdef bint is_tree(self) noexcept
    cdef list_all(self, Search* search, queries, Py_ssize_t count, n_jobs, str name)
    cdef Outcome count_in_steps(self, Listing* listing, n_jobs) except *
