"""Search in the k-d tree for a packet of queries that lie close together."""

from knn._metric cimport *
from knn._packet cimport *
from knn._select cimport precedes
from knn._simd cimport *
from knn._structs cimport *
from knn._tree cimport *


cdef enum:
    MOST_PACKET_COLUMNS = 3  # With more, the lanes would seldom want the same leaves.
    MEASURED_TOGETHER = 8
    MOST_OPENED = 40  # boxes


cdef struct Tour:
    Packet packet
    Vector queries[MOST_PACKET_COLUMNS]
    int opened


cdef inline unrolled measure_lanes(const Index* index, Target target, const Tour* tour,
                                   const real* first, Py_ssize_t stride,
                                   Vector* keys) noexcept nogil:
    """The keys of MEASURED_TOGETHER rows or boxes, which are stored by column."""
    cdef const real* each[MEASURED_TOGETHER]
    cdef int i
    for i in range(MEASURED_TOGETHER):
        each[i] = first + i
    cdef Tile tile = Tile(target, <real*>tour.queries, stride, 1, &each[0], MEASURED_TOGETHER)
    if index.metric.formula == SQUARES:
        measure(<Squares*>NULL, &index.metric, tile, keys)
    else:
        measure(<ByColumn*>NULL, &index.metric, tile, keys)


cdef inline void tour_leaf(const Index* index, Py_ssize_t slot, Tour* tour) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t first, stop = slot_start(index, slot + 1)
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Vector keys[MEASURED_TOGETHER]
    for first from slot_start(index, slot) <= first < stop by MEASURED_TOGETHER:
        measure_lanes(index, LANES_TO_POINTS, tour, tree.columns + first, tree.stride, keys)
        if stop - first >= MEASURED_TOGETHER:
            consider(&tour.packet, keys, 1, rows + first, MEASURED_TOGETHER)
        else:
            consider(&tour.packet, keys, 1, rows + first, stop - first)
        if tour.packet.waiting >= STRIP or stop - first <= MEASURED_TOGETHER:
            settle(&tour.packet, False)


cdef inline void tour_group(const Index* index, int tier, Py_ssize_t first_box, unsigned pending,
                            Tour* tour) noexcept nogil:
    """Offer the packet every row in a group's pending boxes that could still improve a lane."""
    cdef const real* group = box_of(index, tier, first_box)
    cdef const real* lowest_rows = group + 2 * FAN * index.d
    cdef Vector bounds[FAN]
    cdef unsigned near = 0
    cdef int box
    for box from 0 <= box < FAN by MEASURED_TOGETHER:
        measure_lanes(index, LANES_TO_BOXES, tour, group + box, 2 * FAN, bounds + box)
    for box in range(FAN):
        near |= <unsigned>(bits(at_most(bounds[box], tour.packet.worst)) != 0) << box
    pending &= near
    while pending and tour.opened < MOST_OPENED:
        box = lowest_bit(pending)
        pending &= pending - 1
        if lowest_rows[box] == INFINITE:  # An empty box, which a nominal column would not see.
            continue
        if bits(precedes(bounds[box], splat(lowest_rows[box]), tour.packet.worst,
                         tour.packet.worst_row)):
            tour.opened += 1
            if tier == 0:
                tour_leaf(index, first_box + box, tour)
            else:
                tour_group(index, tier - 1, (first_box + box) * FAN, (1 << FAN) - 1, tour)


cdef inline bint tour_from(const Index* index, const Search* search, Py_ssize_t home,
                           Tour* tour) noexcept nogil:
    """Scan the home leaf, then the other boxes of each group above it, and write the results.

    Returns False on giving up: queries that want so many boxes are better answered one by one.
    """
    cdef int tier
    tour.opened = 0
    tour_leaf(index, home, tour)
    for tier in range((<Tree*>index.store).tiers):
        tour_group(index, tier, home & -FAN, ~(1u << (home & (FAN - 1))), tour)
        home >>= FAN_LEVELS
    return tour.opened < MOST_OPENED and deliver(&tour.packet, index, search)
