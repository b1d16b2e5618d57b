"""How a kernel learns that its search is cancelled: by Ctrl-C, or by an error in an earlier range.

No estimate of a search's cost is safe, so a loop that can run long reports its work as it goes.
"""

from .structs cimport Search


cdef inline bint is_cancelled(const Search* search, Py_ssize_t cells) noexcept nogil:
    """Count `cells` more of work: rows times columns, roughly. Once true, it stays true.

    Most calls are a subtraction. A cancelled kernel frees its memory and returns CANCELLED, and
    what it has written is not used. On the calling thread, Python's signal handlers may run here.
    """
    watch = search.watch
    if not watch:
        return False
    watch.cells_left -= cells
    return watch.cells_left < 0 and watch.look(watch)
