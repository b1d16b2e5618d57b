from knn._engine cimport Handle
from knn._recipe cimport Recipe
from knn._structs cimport Kernels, Search, Status


cdef enum Kind:
    VIEW  # borrows its rows, to fill matrices
    TREE
    BRUTE


cdef struct Rows:
    const void* values  # NULL for what is not a plain array
    Py_ssize_t count, columns
    size_t itemsize
    bint is_point  # 1-D


cdef const Kernels* find_kernels(Kind kind, size_t itemsize) except NULL
cdef const Kernels* found_kernels(Kind kind, size_t itemsize) noexcept nogil
cdef void* address(array) except? NULL
cdef Rows plain_rows(array) except *
cdef bint is_thread_count(n_jobs) noexcept
cdef bint is_short(double nanoseconds) noexcept
cdef Recipe recipe_for(Kind kind, Rows rows, measure) except *
cdef int check(Status status, rows, str name, Py_ssize_t row) except -1


cdef class Core:
    cdef Handle* handle
    cdef bint maps_rows  # so that queries cannot go to the kernels as they are
    cdef Py_ssize_t batch
    cdef readonly object dtype

    cdef build(self, Recipe* recipe, X, str name, n_jobs, arrangement)
    cdef share_stages(self, X, str name, n_jobs)
    cdef Rows few_rows(self, Q, Py_ssize_t k, radius, n_jobs) except *
    cdef bint search_few(self, Rows queries, radius, Search* search) except -1
