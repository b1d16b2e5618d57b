"""Aligned allocation, and arenas that hold several arrays in one allocation."""

from libc.stdlib cimport malloc
from posix.stdlib cimport posix_memalign


cdef extern from "platform.h" nogil:
    int madvise(void* memory, size_t size, int advice)
    enum: MADV_HUGEPAGE


cdef enum:
    PAGE = 1 << 12
    HUGE_PAGE = 1 << 21


cdef struct Arena:
    char* memory  # NULL to measure only
    size_t used


cdef inline void* allocate(size_t size) noexcept nogil:
    """Memory for `free`, or NULL. Huge pages spare faults and TLB misses."""
    if size < PAGE:
        return malloc(size)  # Aligning so little on a cache line costs more than it saves.
    cdef void* memory = NULL
    cdef bint huge = size >= 2 * HUGE_PAGE
    if posix_memalign(&memory, HUGE_PAGE if huge else 64, size) != 0:
        return NULL
    if huge:
        madvise(memory, size, MADV_HUGEPAGE)
    return memory


cdef inline void* carve(Arena* arena, size_t size) noexcept nogil:
    """The next `size` bytes, rounded up to 64, and 64 more for vectors that run over."""
    cdef void* piece = arena.memory + arena.used if arena.memory else NULL
    arena.used += (size + 127) // 64 * 64
    return piece
