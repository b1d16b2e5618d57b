"""What the bindings need to screen each pair of an index's own rows once. See screen_pairs.pxd."""

from libc.stdint cimport int32_t

from .memory cimport Arena
from .structs cimport Index, Search, Status


cdef enum:
    LONGEST_LIST = 2048  # Any shortlist can take so many rows.


cdef struct Pairing:
    Py_ssize_t k, capacity  # of each row's list
    Py_ssize_t blocks, round  # An odd number of blocks meet in as many rounds.
    int32_t* thresholds  # by row
    void* lists
    void* entries


cdef struct PairKernels:
    bint (*can_pair)(const Index* index, Py_ssize_t k) noexcept nogil
    Py_ssize_t (*list_length)(const Index* index, const void* row, const void* keys, Py_ssize_t k,
                              Py_ssize_t count) noexcept nogil
    void (*lay_out)(Pairing* pairing, const Index* index, int threads, Arena* arena) noexcept nogil
    Status (*meet)(const Pairing* pairing, const Index* index, Py_ssize_t start,
                   Py_ssize_t stop) noexcept nogil
    Status (*search)(const Pairing* pairing, const Index* index, const Search* search,
                     Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* bad_query) noexcept nogil
