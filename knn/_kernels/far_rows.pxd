"""Far rows, whose keys overflow: a wild cell should slow only the searches that need its row.

A query that `is_ordinary` takes the metric's own formula even if some keys may overflow. No term is
negative, so such a key is infinite, and every finite key is right. Only if the search then ends
short is it done again under RESCALED, for the places that are left. So rows come in the order of
(key, distance, row), whatever k is, and a far row changes nothing about the others.
"""

from .collector cimport Best, begin_query, finish_query, note_path, trim_to_k
from .neighbor_ties cimport row_of
from .select cimport sort_pairs
from .simd cimport INFINITE, LARGEST, real
from .structs cimport BY_FAR_SEARCH, RESCALED, Index, Search


cdef inline bint wants_far_rows(const Best* best, const Search* search) noexcept nogil:
    """Whether a search under the metric's own formula has room for rows at infinite keys."""
    return ((best.counting or best.count < best.k)
            and (not search.radii or best.radius_key == LARGEST))


cdef inline void begin_far_search(Best* best, const Index* index, const Search* search,
                                  Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    """Write the near rows, and begin the same query under RESCALED."""
    cdef bint underfilled = best.underfilled
    finish_query(best, index, search)
    best.underfilled = underfilled
    begin_query(best, index, search, RESCALED, position, row)


cdef inline void finish_far_search(Best* best, const Index* index,
                                   const Search* search) noexcept nogil:
    """Fill the places after the near rows, which this search has found again, and first."""
    note_path(search, best.place, BY_FAR_SEARCH)
    if best.counting or best.count < best.k and not (search.radii or search.groups):
        finish_query(best, index, search)  # which also reports a search that should be full
        return
    if best.count > best.k:
        trim_to_k(best)
    if best.count > 1:
        sort_pairs(best.keys, best.rows, best.count, best.spare, best.spare + best.capacity)
    cdef Py_ssize_t offset = search.offsets[best.place] if search.offsets else best.place * best.k
    cdef real* distances = <real*>search.distances + offset
    cdef Py_ssize_t last = best.count - 1
    cdef real least_far = INFINITE
    # A higher root may give the last near rows the distance of a far one. They then go with it.
    while last >= 0 and distances[last] >= least_far:
        least_far = distances[last] = best.keys[last]
        search.indices[offset + last] = row_of(best.rows[last])
        if search.keys:
            (<real*>search.keys)[offset + last] = INFINITE
        last -= 1
