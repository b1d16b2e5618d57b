"""Where the lists of a radius search wait, until all are counted and their places are known.

So a radius takes one search. A long list is only counted, and searched again: that is quicker than
to copy it twice, and shows soon if the result cannot fit. So is any list that finds no room here.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .memory cimport allocate
from .platform cimport atomic_load, exchange, replace
from .structs cimport Shelf, Stash


cdef enum:
    MOST_BLOCK_BYTES = 1 << 24


cdef struct Kept:
    # The head of a list. Its distances follow, and then its row numbers as int32.
    int32_t own_row, count


cdef inline Py_ssize_t kept_size(Py_ssize_t count, size_t itemsize) noexcept nogil:
    return (sizeof(Kept) + count * (itemsize + sizeof(int32_t)) + 7) // 8 * 8


cdef inline bint has_room(Shelf* shelf) noexcept nogil:
    return shelf.left > 0 or atomic_load(&shelf.stash.room) > 0


cdef inline Kept* reserve(Shelf* shelf, Py_ssize_t size) noexcept nogil:
    """`size` bytes, or NULL if there is no room."""
    if size > shelf.left and not add_block(shelf, max(size, shelf.block_size)):
        return NULL
    shelf.next, shelf.left = shelf.next + size, shelf.left - size
    return <Kept*>(shelf.next - size)


cdef inline bint add_block(Shelf* shelf, Py_ssize_t size) noexcept nogil:
    cdef Stash* stash = shelf.stash
    cdef Py_ssize_t* block = NULL
    while (room := atomic_load(&stash.room)) > 0 and not replace(&stash.room, room, room - size):
        pass
    if room > 0:
        block = <Py_ssize_t*>allocate(sizeof(Py_ssize_t) + size)
    if not block:
        shelf.left = 0
        return False
    block[0] = exchange(&stash.last_block, <Py_ssize_t>block)
    shelf.next, shelf.left = <char*>(block + 1), size
    shelf.block_size = min(2 * size, <Py_ssize_t>MOST_BLOCK_BYTES)
    return True


cdef inline void free_stash(Stash* stash) noexcept nogil:
    while stash.last_block:
        block = <Py_ssize_t*>stash.last_block
        stash.last_block = block[0]
        free(block)
    free(stash.lists)
