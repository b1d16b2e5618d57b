from knn._engine cimport Handle
from knn._structs cimport Kernels


cdef const Kernels* find_kernels(str kind, size_t itemsize) except NULL


cdef class Core:
    cdef Handle* handle
    cdef object borrowed
    cdef object direct_dtype  # of queries that the kernels can take as they are
    cdef Py_ssize_t batch
    cdef readonly object dtype

    cdef build(self, X, n_jobs)
