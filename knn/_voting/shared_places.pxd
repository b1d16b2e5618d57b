"""Rows that are equally far share their places among the k nearest.

That is the average over all orders of those rows, so the training rows' order decides nothing.
"""

from cython cimport floating
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef struct Ballot:
    # One query's neighbours, nearest first. An entry stands for `counts` rows, or for one.
    const void* distances
    bint is_single  # Whether they are float32.
    const int64_t* counts
    const double* weights  # of each place, or NULL for 1
    Py_ssize_t width
    bint shares  # If not, the earlier entry takes the place.


cdef struct Tie:
    Py_ssize_t first, stop  # its entries
    Py_ssize_t place, rows  # the first place that it takes, and how many rows it stands for


cdef inline uint64_t tie_key(floating distance) noexcept nogil:
    """Equal for distances that agree to 33 bits, or in float32 to 19.

    0.3 − 0.2 and 0.2 − 0.1 differ in their last bits, by an accident of the column's unit.
    """
    cdef uint64_t wide
    cdef uint32_t narrow
    distance += 0  # −0 is 0.
    if floating is double:
        memcpy(&wide, &distance, 8)
        return (wide + (1 << 19)) >> 20
    else:
        memcpy(&narrow, &distance, 4)
        return (narrow + (1 << 4)) >> 5


cdef inline uint64_t key_at(const Ballot* ballot, Py_ssize_t entry) noexcept nogil:
    if ballot.is_single:
        return tie_key((<float*>ballot.distances)[entry])
    return tie_key((<double*>ballot.distances)[entry])


cdef inline Py_ssize_t untied_until(const Ballot* ballot, Py_ssize_t entry) noexcept nogil:
    """From `entry` up to this one, each is one row that ties with no other and takes one place."""
    if ballot.counts or entry == ballot.width:
        return entry
    if not ballot.shares:
        return ballot.width
    cdef uint64_t key = key_at(ballot, entry), following
    while entry + 1 < ballot.width:
        following = key_at(ballot, entry + 1)
        if following == key:
            break
        entry, key = entry + 1, following
    return entry


cdef inline Tie tie_at(const Ballot* ballot, Py_ssize_t entry, Py_ssize_t place) noexcept nogil:
    cdef Tie tie = Tie(entry, entry, place, 0)
    while True:
        tie.rows += ballot.counts[tie.stop] if ballot.counts else 1
        tie.stop += 1
        if not (ballot.shares and tie.stop < ballot.width
                and key_at(ballot, tie.stop) == key_at(ballot, entry)):
            return tie


cdef inline double weight_at(const Ballot* ballot, Py_ssize_t place) noexcept nogil:
    return ballot.weights[place] if ballot.weights else 1


cdef inline double weight_of(const Tie* tie, const Ballot* ballot, Py_ssize_t k) noexcept nogil:
    """Of the places below k that the tie takes."""
    cdef Py_ssize_t stop = min(k, tie.place + tie.rows)
    cdef double total = 0
    if not ballot.weights:
        return stop - tie.place
    for place in range(tie.place, stop):
        total += ballot.weights[place]
    return total


cdef inline double vote_of(const Tie* tie, const Ballot* ballot, Py_ssize_t entry,
                           double weight) noexcept nogil:
    """One entry's part of its tie's `weight`."""
    cdef Py_ssize_t count = ballot.counts[entry] if ballot.counts else 1
    return 0 if count == 0 else weight if count == tie.rows else weight * count / tie.rows
