from knn._recipe cimport Recipe
from knn._structs cimport Status


cdef Status fill_here(Recipe* recipe, const void* rows, const void* queries, Py_ssize_t count,
                      void* matrix) noexcept nogil
