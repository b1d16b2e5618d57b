"""A wave: queries that go through the k-d tree together, each step for all of them in turn.

In few columns a walk is short, and spends its time on branches that cannot be foreseen. A wave
first fixes a bound for each query, from the rows beside it. Then no step depends on another's
outcome: it turns one list into the next, from groups of boxes to leaves to the rows within bounds.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from .formulas cimport ByColumn, Squares, measure
from .neighbor_ties cimport tag_of, tags_from
from .pack cimport transpose
from .select cimport append, insert_keys
from .simd cimport (BITS, INFINITE, LANES, LARGEST, Vector, as_reals, at_most, bit_pattern, bits,
                    ceil_div, choose, count_from, integer, less, load, maximum, minimum, real,
                    splat, store, store_up_to, unrolled, vectors_in, with_bit_pattern)
from .structs cimport SQUARES, Index, Metric
from .tile cimport BETWEEN_BOXES, NEAREST_IN_BOXES, POINTS, Target, Tile
from .tree_layout cimport (FAN, GROUP_VECTORS, MOST_PREFETCHED_COLUMNS, STRIP, STRIP_VECTORS, Tree,
                           group_size, prefetch_rows, slot_start)


cdef enum:
    WAVE = 64  # queries
    # Beyond these four, a bound that shrinks as rows are found saves more than branches cost.
    MOST_WAVE_COLUMNS = 6
    MOST_WAVE_K = 21
    MOST_VISITS = 32 * WAVE
    TRIAL_VISITS = MOST_VISITS // 4
    MOST_LISTED = 128 * WAVE
    BOX_BITS = BITS - 8  # of a pair, below those of its point
    WHOLE = WAVE  # the number that the box around all the points has among them
    HASH_BITS = 8
    RECENT = 256  # leaves
    CACHED_BYTES = 1 << 22  # of rows, up to which prefetching them costs more than it saves


cdef struct Visits:
    # Pairs of a point and a box, in the points' order. Each is a bit pattern, for `append` to move.
    Py_ssize_t count
    real[MOST_VISITS + FAN] pairs


cdef struct Lists:
    # Rows and their keys, by point.
    int32_t[WAVE + 1] starts
    real[MOST_LISTED + 2 * STRIP] keys, rows


cdef struct Seen:
    # The last query with some hash. It is only a hint, as an earlier wave may have left it.
    uint32_t code
    int32_t query


cdef struct Wave:
    real limit  # the largest key that any query may keep
    Py_ssize_t pause, next_pause  # queries to answer one by one before another wave
    bint is_trial  # No wave has gone well yet.
    # Queries that are copies share a point. Points are numbered as they first come.
    Py_ssize_t n_queries, n_points
    Py_ssize_t[WAVE] positions
    real[WAVE] own_rows  # tags; 0 for none
    int32_t[WAVE] point_of, next_copy  # WAVE after the last copy
    Seen[1 << HASH_BITS] seen
    real[WAVE + 2][MOST_WAVE_COLUMNS] cells  # of each point; then the lows and highs of all
    real[WAVE + 1] bounds  # keys
    int32_t[WAVE] homes
    int32_t[RECENT] recent  # leaves, by their lowest bits
    Visits[2] visits  # by the parity of their boxes' tier
    Lists found, narrowed
    real[MOST_LISTED + 2 * STRIP] spare


cdef inline integer pair_of(Py_ssize_t point, Py_ssize_t box) noexcept nogil:
    return (<integer>point << BOX_BITS) + <integer>box


cdef inline Py_ssize_t point_in(const Visits* visits, Py_ssize_t i) noexcept nogil:
    return bit_pattern(visits.pairs[i]) >> BOX_BITS


cdef inline Py_ssize_t box_in(const Visits* visits, Py_ssize_t i) noexcept nogil:
    return bit_pattern(visits.pairs[i]) & (pair_of(1, 0) - 1)


cdef inline bint same_point(const real* a, const real* b, Py_ssize_t stride,
                            Py_ssize_t d) noexcept nogil:
    cdef bint same = True
    for column in range(d):
        same &= a[column * stride] == b[column * stride]
    return same


cdef inline unrolled join_wave(Wave* wave, const real* query, Py_ssize_t stride, Py_ssize_t d,
                               Py_ssize_t position, real own_row,
                               Py_ssize_t home) noexcept nogil:
    """Add a query, whose cells are `stride` apart, and a point unless it is seen to be a copy."""
    cdef int32_t i = <int32_t>wave.n_queries, new = <int32_t>wave.n_points
    cdef uint64_t code = 0
    for column in range(d):
        wave.cells[new][column] = query[column * stride]
        code = (code + <uint64_t>bit_pattern(query[column * stride])) * 0x9E3779B97F4A7C15ULL
    wave.positions[i], wave.own_rows[i], wave.next_copy[i] = position, own_row, WAVE
    seen = &wave.seen[code >> (64 - HASH_BITS)]
    if (seen.code == <uint32_t>(code >> 24) and seen.query < i
            and wave.next_copy[seen.query] == WAVE
            and same_point(wave.cells[wave.point_of[seen.query]], wave.cells[new], 1, d)):
        wave.point_of[i], wave.next_copy[seen.query] = wave.point_of[seen.query], i
    else:
        wave.point_of[i], wave.homes[new], wave.n_points = new, <int32_t>home, new + 1
    seen.code, seen.query, wave.n_queries = <uint32_t>(code >> 24), i, i + 1


cdef inline unrolled measure_cells(const Index* index, bint spatial, Tile tile,
                                   Vector* keys) noexcept nogil:
    """The `spatial` case, of squares in three columns, is compiled without a loop."""
    cdef Metric three
    three.n_terms, three.weights = 3, index.metric.weights
    if spatial:
        measure(<Squares*>NULL, &three, tile, keys)
    elif index.metric.formula == SQUARES:
        measure(<Squares*>NULL, &index.metric, tile, keys)
    else:
        measure(<ByColumn*>NULL, &index.metric, tile, keys)


cdef inline unrolled least_in_strips(const Index* index, bint spatial, const real* query,
                                     Py_ssize_t first, Py_ssize_t strips,
                                     Vector* least) noexcept nogil:
    """For each place in a strip, the least key in these strips."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Vector[STRIP_VECTORS] keys
    for v in range(STRIP_VECTORS):
        least[v] = splat(INFINITE)
    for strip in range(strips):
        measure_cells(index, spatial, Tile(POINTS, tree.columns + first + strip * STRIP,
                                           tree.stride, STRIP_VECTORS, &query, 1), keys)
        for v in range(STRIP_VECTORS):
            least[v] = minimum(least[v], keys[v])


cdef inline unrolled bound_from_homes(const Index* index, bint spatial, Wave* wave,
                                      Py_ssize_t k) noexcept nogil:
    """Lower each bound to the k-th least key of some rows in and beside the point's leaf.

    Any k rows give a true bound. So the rows are dealt into a few bins, and only the least of each
    is ranked: the nearest seldom share one.
    """
    cdef Vector[STRIP_VECTORS] keys
    cdef Vector[STRIP_VECTORS][LANES] bins
    cdef Vector[MOST_WAVE_K] least
    cdef bint one_vector = 4 * k <= LANES  # of bins is enough
    cdef Py_ssize_t slots = 1
    while slots * index.leaf_size < (index.d + 2) * k:
        slots *= 2
    cdef Py_ssize_t strips = min(ceil_div(slots * index.leaf_size, STRIP), index.n // STRIP)
    for block in range(vectors_in(wave.n_points)):
        for i in range(LANES):
            point = min(block * LANES + i, wave.n_points - 1)
            first = min(slot_start(index, wave.homes[point] & -slots), index.n - strips * STRIP)
            least_in_strips(index, spatial, wave.cells[point], first, strips, keys)
            for v in range(1, STRIP_VECTORS):
                bins[v][i] = keys[v]
                keys[0] = minimum(keys[0], keys[v]) if one_vector else keys[0]
            bins[0][i] = keys[0]
        for slot in range(k):
            least[slot] = splat(wave.limit)
        for v in range(1 if one_vector else STRIP_VECTORS):
            transpose(bins[v])
            insert_keys(least, k, bins[v])
        store(wave.bounds + block * LANES, least[k - 1])


cdef inline void enclose_points(Wave* wave, Py_ssize_t d) noexcept nogil:
    """Set the box around the points, and its bound.

    The wave ends at a point that has no bound, as it may want rows whose keys overflow.
    """
    cdef real widest = 0
    for point in range(wave.n_points):
        if wave.bounds[point] == LARGEST:
            wave.n_points = point
            break
        widest = max(widest, wave.bounds[point])
    wave.bounds[WHOLE] = widest
    for v in range(vectors_in(d)):
        low, high = splat(INFINITE), splat(-INFINITE)
        for point in range(wave.n_points):
            cells = load(wave.cells[point] + v * LANES)
            low, high = minimum(low, cells), maximum(high, cells)
        store_up_to(wave.cells[WHOLE] + v * LANES, d - v * LANES, low)
        store_up_to(wave.cells[WHOLE + 1] + v * LANES, d - v * LANES, high)


cdef inline unrolled descend(const Index* index, bint spatial, Target target, Wave* wave,
                             int tier) noexcept nogil:
    """From visits to the boxes above this tier, make those to its own that are within bounds."""
    cdef const Visits* above = &wave.visits[~tier & 1]
    cdef Visits* below = &wave.visits[tier & 1]
    cdef const real* groups = (<Tree*>index.store).groups[tier]
    cdef const real* corners[2]
    cdef Vector[GROUP_VECTORS] keys
    cdef Py_ssize_t point, box, count = 0, size = group_size(index)
    cdef Py_ssize_t room = TRIAL_VISITS if wave.is_trial else MOST_VISITS
    for visit in range(above.count):
        point, box = point_in(above, visit), box_in(above, visit)
        # A trial's room grows with each point, so that one that is going badly ends soon.
        if count > room and count > min(room + 2 * MOST_VISITS // WAVE * point,
                                        <Py_ssize_t>MOST_VISITS):
            wave.n_points = min(wave.n_points, point)
            while count and point_in(below, count - 1) == point:  # They would be in vain.
                count -= 1
            break
        group = groups + box * size
        corners[0], corners[1] = wave.cells[point], wave.cells[point + 1]
        measure_cells(index, spatial, Tile(target, group, 2 * FAN, GROUP_VECTORS, &corners[0], 1),
                      keys)
        bound, pairs = splat(wave.bounds[point]), count_from(pair_of(point, box * FAN))
        for v in range(GROUP_VECTORS):
            near = bits(at_most(keys[v], bound))
            if not spatial:  # A nominal column does not see that an empty box is infinitely far.
                near &= bits(less(load(group + size - FAN + v * LANES), splat(INFINITE)))
            count = append(below.pairs, count, as_reals(pairs + <integer>(v * LANES)), near)
    below.count = count


cdef inline unrolled find_leaves(const Index* index, bint spatial, Wave* wave) noexcept nogil:
    """The top of the way down is found once for the whole wave, for as long as that is narrow."""
    cdef int tier = (<Tree*>index.store).tiers - 1
    cdef Visits* visits = &wave.visits[~tier & 1]
    visits.count, visits.pairs[0] = 1, with_bit_pattern(pair_of(WHOLE, 0))
    while tier > 0:
        descend(index, spatial, BETWEEN_BOXES, wave, tier)
        if wave.visits[tier & 1].count > visits.count + 1:
            break
        visits, tier = &wave.visits[tier & 1], tier - 1
    cdef Py_ssize_t shared = visits.count
    for i in range(shared):
        box = box_in(visits, i)
        for point in range(wave.n_points):
            visits.pairs[point * shared + i] = with_bit_pattern(pair_of(point, box))
    visits.count = shared * wave.n_points
    for lower in range(tier, -1, -1):
        descend(index, spatial, NEAREST_IN_BOXES, wave, lower)


cdef inline void prefetch_leaves(const Index* index, Wave* wave) noexcept nogil:
    """Ask at once for those that were not visited lately, or the scan would wait for each."""
    cdef const Visits* leaves = &wave.visits[0]
    cdef int32_t[MOST_VISITS + FAN + 1] fresh
    cdef Py_ssize_t count = 0
    for visit in range(leaves.count):
        fresh[count] = leaf = <int32_t>box_in(leaves, visit)
        count += wave.recent[leaf & (RECENT - 1)] != leaf
        wave.recent[leaf & (RECENT - 1)] = leaf
    for i in range(count):
        prefetch_rows(index, fresh[i])


cdef inline unrolled scan_leaves(const Index* shared, bint spatial, Wave* wave) noexcept nogil:
    """List the rows that are within bounds, in the leaves that were found."""
    # With copies, the compiler sees that the stores below leave these as they are.
    cdef Index index = shared[0]
    cdef Tree tree = (<Tree*>shared.store)[0]
    cdef const Visits* leaves = &wave.visits[0]
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Lists* found = &wave.found
    cdef Vector[STRIP_VECTORS] keys
    cdef Py_ssize_t point, count = 0
    cdef int32_t end = 0
    index.store = &tree
    for point in range(WAVE + 1):
        found.starts[point] = 0
    for visit in range(leaves.count):
        point = point_in(leaves, visit)
        first = slot_start(&index, box_in(leaves, visit))
        left, bound = min(index.leaf_size, index.n - first), splat(wave.bounds[point])
        query = <const real*>wave.cells[point]
        while left > 0 and count <= MOST_LISTED:
            measure_cells(shared, spatial, Tile(POINTS, tree.columns + first, tree.stride,
                                                STRIP_VECTORS, &query, 1), keys)
            for v in range(STRIP_VECTORS if left < STRIP else 0):
                keys[v] = choose(less(tags_from(v * LANES), splat(tag_of(left))), keys[v],
                                 splat(INFINITE))
            for v in range(STRIP_VECTORS):
                near = bits(at_most(keys[v], bound))
                append(found.keys, count, keys[v], near)
                count = append(found.rows, count, load(rows + first + v * LANES), near)
            first, left = first + STRIP, left - STRIP
        if left > 0:
            wave.n_points = min(wave.n_points, point)
            break
        found.starts[point + 1] = count
    for point in range(WAVE + 1):  # A point that found no leaf has an empty list.
        found.starts[point] = end = max(end, found.starts[point])


cdef inline unrolled find_rows(const Index* index, bint spatial, Wave* wave,
                               Py_ssize_t k) noexcept nogil:
    if k:
        bound_from_homes(index, spatial, wave, k)
    enclose_points(wave, index.d)
    find_leaves(index, spatial, wave)
    # Own rows come so close together that they seldom reach a new leaf.
    if (wave.own_rows[0] == 0 and index.d <= MOST_PREFETCHED_COLUMNS
            and index.n * index.d * sizeof(real) > CACHED_BYTES):
        prefetch_leaves(index, wave)
    scan_leaves(index, spatial, wave)


cdef inline void run_wave(const Index* index, Wave* wave, Py_ssize_t k) noexcept nogil:
    """List for each point all its rows within the limit, or if k is not 0, at least the best k.

    A wave that runs out of room drops its last queries.
    """
    for point in range(WAVE):
        wave.bounds[point] = wave.limit
    if index.metric.formula == SQUARES and index.metric.n_terms == 3:
        find_rows(index, True, wave, k)
    else:
        find_rows(index, False, wave, k)
    for i in range(wave.n_queries):
        if wave.point_of[i] >= wave.n_points:
            wave.n_queries = i
            break
