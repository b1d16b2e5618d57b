"""A collector for a packet of queries, one in each lane, each with its few best rows in order.

Where a search is short, most of it is selecting. A packet does that for all its lanes at once,
with no branch that depends on the keys. Its queries must pass `all_plain`.
"""

from libc.stdint cimport int64_t

from knn._ending cimport end, ending_of, largest_key_within
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport place_of, row_of, tag_of


cdef enum:
    MOST_PACKET_K = 16
    MOST_WAITING = 48
    INSERTED_TOGETHER = 4


cdef struct Packet:
    Vector keys[MOST_PACKET_K]
    Vector rows[MOST_PACKET_K]
    Vector worst, worst_row
    Vector own_rows  # left out; 0 for none
    Vector waiting_keys[MOST_WAITING]
    real waiting_rows[MOST_WAITING]
    Py_ssize_t waiting, k
    Py_ssize_t count  # of lanes in use
    Py_ssize_t places[LANES]


cdef inline real packet_limit(const Index* index, const Search* search) noexcept nogil:
    """The largest key that a packet may keep, or -1 if this search cannot use packets."""
    cdef const Metric* metric = &index.metric
    if search.counts or search.offsets or search.groups or search.keys or search.effort:
        return -1
    if search.k > MOST_PACKET_K or search.radius_step or metric.formula == RESCALED:
        return -1
    if not search.radii:
        return LARGEST
    return largest_key_within(metric, ending_of(metric, metric.formula), (<real*>search.radii)[0])


cdef inline void begin_packet(Packet* packet, Py_ssize_t count, Py_ssize_t k,
                              real limit) noexcept nogil:
    """Nothing can improve the lanes past `count`."""
    cdef Py_ssize_t slot
    packet.worst = choose(integers_less(count_from(0), as_integers(splat(0)) + <integer>count),
                          splat(limit), splat(-1))
    packet.worst_row, packet.own_rows = splat(INFINITE), splat(0)
    packet.count, packet.waiting, packet.k = count, 0, k
    for slot in range(k):
        packet.keys[slot], packet.rows[slot] = packet.worst, packet.worst_row


cdef inline void seat(Packet* packet, Py_ssize_t seated, const Search* search, Py_ssize_t position,
                      Py_ssize_t row) noexcept nogil:
    packet.places[seated] = place_of(search, position, row)
    if not search.queries:
        (<real*>&packet.own_rows)[seated] = tag_of(row)


cdef inline unrolled consider(Packet* packet, const Vector* keys, Py_ssize_t step, const real* rows,
                              Py_ssize_t count) noexcept nogil:
    """Set aside those of `count` rows that some lane may want. Their keys are `step` apart."""
    cdef Py_ssize_t i, waiting = packet.waiting
    cdef Vector worst = packet.worst
    for i in range(count):
        packet.waiting_keys[waiting], packet.waiting_rows[waiting] = keys[i * step], rows[i]
        waiting += bits(at_most(keys[i * step], worst)) != 0
    packet.waiting = waiting


cdef inline unrolled take_nearest(Packet* packet, const Vector* keys, Py_ssize_t step,
                                  const real* rows, Py_ssize_t count) noexcept nogil:
    """In place of `consider` and `settle`, if k is 1, the keys decide and no row is left out."""
    cdef Vector key = packet.keys[0], row = packet.rows[0]
    cdef Py_ssize_t i
    for i in range(count):
        row = choose(less(keys[i * step], key), splat(rows[i]), row)
        key = minimum(key, keys[i * step])
    packet.keys[0], packet.rows[0] = key, row


cdef inline Mask beats(Vector key, Vector row, Vector other_key, Vector other_row) noexcept nogil:
    """`precedes` in one comparison, for keys that are not negative: a lower row takes 1 off."""
    cdef Integers handicap = (as_integers(row) - as_integers(other_row)) >> (BITS - 1)
    return integers_less(as_integers(key) + handicap, as_integers(other_key))


cdef inline unrolled settle(Packet* packet, bint keys_decide) noexcept nogil:
    """Insert the waiting rows: each takes the first slot that it precedes, and shifts the rest.

    The keys alone decide, which is faster, if rows come in order and there is no radius to equal.
    """
    cdef Vector keys[INSERTED_TOGETHER]
    cdef Vector rows[INSERTED_TOGETHER]
    cdef Vector carried_keys[INSERTED_TOGETHER]
    cdef Vector carried_rows[INSERTED_TOGETHER]
    cdef Vector key, row, loser
    cdef Mask wins
    cdef Py_ssize_t first, slot, i, k = packet.k, waiting = packet.waiting
    for i in range(INSERTED_TOGETHER - 1):
        packet.waiting_keys[waiting + i], packet.waiting_rows[waiting + i] = splat(INFINITE), 0
    for first from 0 <= first < waiting by INSERTED_TOGETHER:
        for i in range(INSERTED_TOGETHER):
            carried_rows[i] = rows[i] = splat(packet.waiting_rows[first + i])
            carried_keys[i] = keys[i] = choose(equal(rows[i], packet.own_rows), splat(INFINITE),
                                               packet.waiting_keys[first + i])
        for slot in range(k):
            key, row = packet.keys[slot], packet.rows[slot]
            for i in range(INSERTED_TOGETHER):
                wins = less(keys[i], key) if keys_decide else beats(keys[i], rows[i], key, row)
                key, carried_keys[i] = minimum(key, carried_keys[i]), maximum(key, carried_keys[i])
                loser = choose(wins, row, carried_rows[i])
                row, carried_rows[i] = choose(wins, carried_rows[i], row), loser
            packet.keys[slot], packet.rows[slot] = key, row
    packet.worst, packet.worst_row, packet.waiting = packet.keys[k - 1], packet.rows[k - 1], 0


cdef inline bint deliver(Packet* packet, const Index* index, const Search* search) noexcept nogil:
    """Write a settled packet's results. False if a lane starved, which is for `Best` to report."""
    cdef Ending ending = ending_of(&index.metric, index.metric.formula)
    cdef Py_ssize_t slot, i, k = packet.k, n = index.n
    cdef real* distances
    cdef int64_t* indices
    cdef unsigned unfilled = bits(equal(packet.rows[k - 1], splat(INFINITE)))
    if not search.radii and unfilled & first_lanes(packet.count):
        return False
    for slot in range(k):
        packet.keys[slot] = choose(less(packet.rows[slot], splat(INFINITE)),
                                   end(&index.metric, ending, maximum(packet.keys[slot], splat(0))),
                                   splat(INFINITE))
    for i in range(packet.count):
        distances = <real*>search.distances + packet.places[i] * k
        indices = search.indices + packet.places[i] * k
        for slot in range(k):
            distances[slot] = (<real*>packet.keys)[slot * LANES + i]
            indices[slot] = min(row_of((<real*>packet.rows)[slot * LANES + i]), n)
    return True
