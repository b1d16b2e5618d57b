"""Listing the rows within a radius, in the steps that both APIs take. See stash.pxd.

`begin_listing`; `count_range` over all queries; `count_to_offsets`; `list_range` over all queries,
once the search has its arrays; `free_stash`. Ranges may run on different threads.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy

from .handle cimport Handle, query_cost
from .stash cimport MOST_BLOCK_BYTES, Kept
from .structs cimport OK, Search, Shelf, Stash, Status


cdef enum:
    # Stashing a row costs about 2 ns, and a list is stashed if that is less than a search.
    LEAST_LONGEST = 128  # rows; a tree's estimate leaves out the leaves that a radius opens
    MOST_LONGEST = 1024  # Brute force holds this many for each query of a batch.
    FIRST_BLOCK_BYTES = 256  # for each query of a range
    MISSED_SHARE = 4  # If one in so many is missed, all go again: a batch shares work among them.
    SCAN_GAP = 8  # queries that brute force answers in a batch in the time of one by itself


cdef struct Listing:
    const Handle* handle
    Search* search
    Stash stash
    Py_ssize_t count  # of queries
    Py_ssize_t gap  # stashed queries that are searched again, sooner than begin another search
    Py_ssize_t missed  # queries that are not stashed


cdef inline bint begin_listing(Listing* listing, const Handle* handle, bint is_tree, Search* search,
                               Py_ssize_t count, int64_t* offsets, Py_ssize_t room) noexcept nogil:
    """`offsets` has count + 1 places, and the stash may take about `room` bytes.

    False if there is no memory, and then nothing needs to be freed.
    """
    cdef double longest = min(max(query_cost(handle, 0) / 2, <double>LEAST_LONGEST),
                              <double>MOST_LONGEST)
    cdef Stash stash = Stash(<Py_ssize_t>longest, <void**>calloc(count + 1, sizeof(void*)), room, 0)
    listing[0] = Listing(handle, search, stash, count, 0 if is_tree else SCAN_GAP, 0)
    offsets[0], search.counts = 0, offsets + 1
    return stash.lists != NULL


cdef inline Status count_range(Listing* listing, Search* search, Py_ssize_t start, Py_ssize_t stop,
                               Py_ssize_t* bad_query) noexcept nogil:
    """`search` is the listing's, or this thread's copy of it."""
    cdef Shelf shelf = Shelf(&listing.stash, NULL, 0,
                             min((stop - start) * FIRST_BLOCK_BYTES, <Py_ssize_t>MOST_BLOCK_BYTES))
    search.shelf = &shelf
    status = listing.handle.kernels.search(&listing.handle.index, search, start, stop, bad_query)
    search.shelf = NULL
    return status


cdef inline int64_t count_to_offsets(Listing* listing) noexcept nogil:
    """Make the search that has counted into one that lists, and return the total."""
    cdef Search* search = listing.search
    cdef int64_t* offsets = search.counts - 1
    cdef int64_t longest = 0, total = 0, missed = 0
    for i in range(listing.count):
        longest, total = max(longest, offsets[i + 1]), total + offsets[i + 1]
        offsets[i + 1], missed = total, missed + (listing.stash.lists[i] == NULL)
    search.k, search.counts, search.offsets, listing.missed = longest, NULL, offsets, missed
    if missed * MISSED_SHARE > listing.count:
        listing.gap = listing.count
    return total


cdef inline double listing_cost(const Listing* listing) noexcept nogil:
    """Nanoseconds that `list_range` takes for a query, roughly."""
    return 5 + (listing.missed * query_cost(listing.handle, listing.search.k)
                + listing.search.offsets[listing.count]) / listing.count


cdef inline Status list_range(const Listing* listing, const Search* search, Py_ssize_t start,
                              Py_ssize_t stop, Py_ssize_t* bad_query) noexcept nogil:
    """Copy the stashed lists to their places, and search again for each run of the others."""
    cdef void** lists = listing.stash.lists
    cdef Status status = OK
    cdef Py_ssize_t end, ahead
    while start < stop and status == OK:
        end = ahead = start + 1
        if lists[start]:
            copy_list(<Kept*>lists[start], search, start, listing.handle.itemsize)
        else:
            while ahead < min(end + listing.gap + 1, stop):
                end, ahead = end if lists[ahead] else ahead + 1, ahead + 1
            status = listing.handle.kernels.search(&listing.handle.index, search, start, end,
                                                   bad_query)
        start = end
    return status


cdef inline void copy_list(const Kept* kept, const Search* search, Py_ssize_t position,
                           size_t itemsize) noexcept nogil:
    cdef Py_ssize_t count = kept.count
    cdef int64_t offset = search.offsets[position if search.queries else kept.own_row]
    cdef const int32_t* rows = <int32_t*>(<char*>(kept + 1) + count * itemsize)
    cdef int64_t* indices = search.indices + offset
    memcpy(<char*>search.distances + offset * itemsize, kept + 1, count * itemsize)
    for i in range(count):
        indices[i] = rows[i]
