"""Search in the k-d tree for a packet of queries that lie close together."""

from .formulas cimport ByColumn, Squares, measure
from .neighbor_ties cimport precedes
from .packet cimport Packet, insert_waiting, set_aside, write_packet
from .simd cimport INFINITE, Vector, at_most, bits, ceil_div, lowest_bit, real, splat, unrolled
from .structs cimport SQUARES, Index, Search
from .tile cimport LANES_TO_BOXES, LANES_TO_POINTS, Target, Tile
from .tree_layout cimport FAN, FAN_LEVELS, STRIP, Tree, box_of, slot_start


cdef enum:
    MOST_PACKET_COLUMNS = 3  # With more, the lanes would seldom want the same leaves.
    MEASURED_TOGETHER = 8
    MOST_OPENED = 40  # boxes


cdef struct PacketWalk:
    Packet packet
    Vector[MOST_PACKET_COLUMNS] queries
    int opened


cdef inline unrolled measure_lanes(const Index* index, Target target, const PacketWalk* state,
                                   const real* first, Py_ssize_t stride,
                                   Vector* keys) noexcept nogil:
    """The keys of MEASURED_TOGETHER rows or boxes, which are stored by column."""
    cdef const real* each[MEASURED_TOGETHER]
    for i in range(MEASURED_TOGETHER):
        each[i] = first + i
    cdef Tile tile = Tile(target, <real*>state.queries, stride, 1, &each[0], MEASURED_TOGETHER)
    if index.metric.formula == SQUARES:
        measure(<Squares*>NULL, &index.metric, tile, keys)
    else:
        measure(<ByColumn*>NULL, &index.metric, tile, keys)


cdef inline void offer_leaf(const Index* index, Py_ssize_t slot, PacketWalk* state) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t start = slot_start(index, slot), stop = slot_start(index, slot + 1)
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Vector[MEASURED_TOGETHER] keys
    for block in range(ceil_div(stop - start, MEASURED_TOGETHER)):
        first = start + block * MEASURED_TOGETHER
        measure_lanes(index, LANES_TO_POINTS, state, tree.columns + first, tree.stride, keys)
        if stop - first >= MEASURED_TOGETHER:
            set_aside(&state.packet, keys, 1, rows + first, MEASURED_TOGETHER)
        else:
            set_aside(&state.packet, keys, 1, rows + first, stop - first)
        if state.packet.waiting >= STRIP or stop - first <= MEASURED_TOGETHER:
            insert_waiting(&state.packet, False)


cdef inline void offer_group(const Index* index, int tier, Py_ssize_t first_box, unsigned pending,
                             PacketWalk* state) noexcept nogil:
    """Offer the packet every row in a group's pending boxes that could still improve a lane."""
    cdef const real* group = box_of(index, tier, first_box)
    cdef const real* lowest_rows = group + 2 * FAN * index.d
    cdef Vector[FAN] bounds
    cdef unsigned near = 0
    for block in range(FAN // MEASURED_TOGETHER):
        i = block * MEASURED_TOGETHER
        measure_lanes(index, LANES_TO_BOXES, state, group + i, 2 * FAN, bounds + i)
    for box in range(FAN):
        near |= <unsigned>(bits(at_most(bounds[box], state.packet.worst)) != 0) << box
    pending &= near
    while pending and state.opened < MOST_OPENED:
        box = lowest_bit(pending)
        pending &= pending - 1
        if lowest_rows[box] == INFINITE:  # An empty box, which a nominal column would not see.
            continue
        if bits(precedes(bounds[box], splat(lowest_rows[box]), state.packet.worst,
                         state.packet.worst_row)):
            state.opened += 1
            if tier == 0:
                offer_leaf(index, first_box + box, state)
            else:
                offer_group(index, tier - 1, (first_box + box) * FAN, (1 << FAN) - 1, state)


cdef inline bint walk_packet(const Index* index, const Search* search, Py_ssize_t home,
                             PacketWalk* state) noexcept nogil:
    """Scan the home leaf, then the other boxes of each group above it, and write the results.

    Returns False on giving up: queries that want so many boxes are better answered one by one.
    """
    state.opened = 0
    offer_leaf(index, home, state)
    for tier in range((<Tree*>index.store).tiers):
        offer_group(index, tier, home & -FAN, ~(1u << (home & (FAN - 1))), state)
        home >>= FAN_LEVELS
    return state.opened < MOST_OPENED and write_packet(&state.packet, index, search)
