"""A collector for a packet of queries, one in each lane, each with its few best rows in order.

Where a search is short, most of it is selecting. A packet does that for all its lanes at once,
with no branch that depends on the keys. Its queries must pass `all_start_plain`.
"""

from .collector cimport note_path, place_of
from .neighbor_ties cimport beats, row_of, tag_of
from .root cimport largest_key_within, root_of, take_root
from .simd cimport (INFINITE, LANES, LARGEST, Vector, as_integers, at_most, bits, ceil_div, choose,
                    count_from, equal, integer, integers_less, less, maximum, minimum, real, splat,
                    unrolled)
from .structs cimport BY_PACKET, RESCALED, Index, Metric, Root, Search


cdef enum:
    MOST_PACKET_K = 16
    MOST_WAITING = 48
    INSERTED_TOGETHER = 4


cdef struct Packet:
    Vector[MOST_PACKET_K] keys, rows
    Vector worst, worst_row
    Vector own_rows  # left out; 0 for none
    Vector[MOST_WAITING] waiting_keys
    real[MOST_WAITING] waiting_rows
    Py_ssize_t waiting, k
    Py_ssize_t count  # of lanes in use
    Py_ssize_t[LANES] places


cdef inline bint suits_packets(const Search* search) noexcept nogil:
    return search.k <= MOST_PACKET_K and not (search.counts or search.offsets or search.groups
                                              or search.keys)


cdef inline real packet_limit(const Index* index, const Search* search) noexcept nogil:
    """The largest key that a packet may keep, or -1 if this search cannot use packets."""
    return key_limit(index, search) if suits_packets(search) else -1


cdef inline real key_limit(const Index* index, const Search* search) noexcept nogil:
    """The largest key that any query may keep, or -1 if each must be searched by itself."""
    cdef const Metric* metric = &index.metric
    if search.effort != NULL or search.radius_step or metric.formula == RESCALED:
        return -1
    if not search.radii:
        return LARGEST
    return largest_key_within(metric, root_of(metric, metric.formula), (<real*>search.radii)[0])


cdef inline void begin_packet(Packet* packet, Py_ssize_t count, Py_ssize_t k,
                              real limit) noexcept nogil:
    """Nothing can improve the lanes past `count`."""
    packet.worst = choose(integers_less(count_from(0), as_integers(splat(0)) + <integer>count),
                          splat(limit), splat(-1))
    packet.worst_row, packet.own_rows = splat(INFINITE), splat(0)
    packet.count, packet.waiting, packet.k = count, 0, k
    for slot in range(k):
        packet.keys[slot], packet.rows[slot] = packet.worst, packet.worst_row


cdef inline void assign_lane(Packet* packet, Py_ssize_t i, const Search* search,
                             Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    packet.places[i] = place_of(search, position, row)
    if not search.queries:
        (<real*>&packet.own_rows)[i] = tag_of(row)


cdef inline unrolled set_aside(Packet* packet, const Vector* keys, Py_ssize_t step,
                               const real* rows, Py_ssize_t count) noexcept nogil:
    """Set aside those of `count` rows that some lane may want. Their keys are `step` apart."""
    cdef Py_ssize_t waiting = packet.waiting
    cdef Vector worst = packet.worst
    for i in range(count):
        packet.waiting_keys[waiting], packet.waiting_rows[waiting] = keys[i * step], rows[i]
        waiting += bits(at_most(keys[i * step], worst)) != 0
    packet.waiting = waiting


cdef inline unrolled take_nearest(Packet* packet, const Vector* keys, Py_ssize_t step,
                                  const real* rows, Py_ssize_t count) noexcept nogil:
    """Insert rows at once, if k is 1, the keys decide and no row is left out."""
    cdef Vector key = packet.keys[0], row = packet.rows[0]
    for i in range(count):
        row = choose(less(keys[i * step], key), splat(rows[i]), row)
        key = minimum(key, keys[i * step])
    packet.keys[0], packet.rows[0] = key, row


cdef inline unrolled insert_together(Packet* packet, const Vector* keys, const Vector* rows,
                                     Py_ssize_t slots, bint keys_decide) noexcept nogil:
    """Insert a few rows in each lane: each takes the first slot that it precedes, and shifts the
    rest. Any after the first `slots` must be empty, and stay so.

    The keys alone decide, which is faster, if rows come in order and there is no radius to equal.
    """
    cdef Vector[INSERTED_TOGETHER] new_keys, new_rows, carried_keys, carried_rows
    for i in range(INSERTED_TOGETHER):
        carried_rows[i] = new_rows[i] = rows[i]
        carried_keys[i] = new_keys[i] = choose(equal(rows[i], packet.own_rows), splat(INFINITE),
                                               keys[i])
    for slot in range(slots):
        key, row = packet.keys[slot], packet.rows[slot]
        for i in range(INSERTED_TOGETHER):
            wins = (less(new_keys[i], key) if keys_decide
                    else beats(new_keys[i], new_rows[i], key, row))
            key, carried_keys[i] = minimum(key, carried_keys[i]), maximum(key, carried_keys[i])
            loser = choose(wins, row, carried_rows[i])
            row, carried_rows[i] = choose(wins, carried_rows[i], row), loser
        packet.keys[slot], packet.rows[slot] = key, row


cdef inline unrolled insert_waiting(Packet* packet, bint keys_decide) noexcept nogil:
    cdef Vector[INSERTED_TOGETHER] rows
    cdef Py_ssize_t k = packet.k, waiting = packet.waiting
    for i in range(INSERTED_TOGETHER - 1):
        packet.waiting_keys[waiting + i], packet.waiting_rows[waiting + i] = splat(INFINITE), 0
    for block in range(ceil_div(waiting, INSERTED_TOGETHER)):
        for i in range(INSERTED_TOGETHER):
            rows[i] = splat(packet.waiting_rows[block * INSERTED_TOGETHER + i])
        insert_together(packet, packet.waiting_keys + block * INSERTED_TOGETHER, rows, k,
                        keys_decide)
    packet.worst, packet.worst_row, packet.waiting = packet.keys[k - 1], packet.rows[k - 1], 0


cdef inline bint write_packet(Packet* packet, const Index* index,
                              const Search* search) noexcept nogil:
    """Write a finished packet's results. False if a lane that has no limit is not full."""
    cdef Root root = root_of(&index.metric, index.metric.formula)
    cdef Py_ssize_t k = packet.k, n = index.n
    if bits(equal(packet.keys[k - 1], splat(LARGEST))):
        return False
    for slot in range(k):
        packet.keys[slot] = choose(
            less(packet.rows[slot], splat(INFINITE)),
            take_root(&index.metric, root, maximum(packet.keys[slot], splat(0))), splat(INFINITE))
    for i in range(packet.count):
        note_path(search, packet.places[i], BY_PACKET)
        distances = <real*>search.distances + packet.places[i] * k
        indices = search.indices + packet.places[i] * k
        for slot in range(k):
            distances[slot] = (<real*>packet.keys)[slot * LANES + i]
            indices[slot] = min(row_of((<real*>packet.rows)[slot * LANES + i]), n)
    return True
