from knn._recipe cimport Recipe
from knn._structs cimport Output, Status


cdef Status fill_here(Recipe* recipe, const void* rows, const void* queries, Py_ssize_t count,
                      Output output) noexcept nogil
