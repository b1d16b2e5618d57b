"""When to send a wave through the k-d tree, and how its lists become its queries' answers."""

from libc.stdint cimport int32_t
from libc.stdlib cimport malloc
from libc.string cimport memset

from .collector cimport (Best, begin_query, can_reuse_answer, finish_query, note_path, offer,
                         place_of, reuse_answer, trim_to_k)
from .neighbor_ties cimport row_of
from .pack cimport transpose
from .packet cimport (INSERTED_TOGETHER, MOST_PACKET_K, Packet, begin_packet, insert_together,
                      key_limit, suits_packets, write_packet)
from .select cimport append, insert_keys
from .simd cimport (INFINITE, LANES, Vector, at_most, bits, ceil_div, first_lanes, lanes_in, load,
                    load_some, minimum, real, splat, store, unrolled, vectors_in)
from .structs cimport BY_WAVE, NO_MISSING, Index, Search
from .tree_layout cimport STRIP, Tree
from .wave cimport BOX_BITS, MOST_WAVE_COLUMNS, MOST_WAVE_K, WAVE, Lists, Wave, run_wave, same_point


cdef enum:
    LEAST_IN_WAVE = 16  # queries
    LONGEST_PAUSE = 4096  # queries
    TRIAL_PAUSE = 8 * WAVE  # A wave that fails can cost as much as WAVE walks.
    # Lists are narrowed from this k, or for a smaller one if they average more than so many rows.
    LEAST_NARROWED_K = 3
    SHORT_LIST = 8
    MOST_TIED = 24  # rows past the k-th that a narrowed list may keep, as cutting them costs more


cdef inline Py_ssize_t wanted_count(const Search* search) noexcept nogil:
    """0 for all within the radius. An own row finds itself too, so that copies can share a list."""
    return 0 if search.counts or search.offsets else search.k + (search.queries == NULL)


cdef inline Wave* new_wave(const Index* index, const Search* search,
                           Py_ssize_t count) noexcept nogil:
    """Memory for `free`. NULL if there is none, or if waves do not suit these `count` queries."""
    # On a line a walk opens so few leaves that a wave gains only by its packets.
    cdef Py_ssize_t most_k = <Py_ssize_t>MOST_WAVE_K if index.d > 1 else <Py_ssize_t>MOST_PACKET_K
    if (count < LEAST_IN_WAVE or index.d > MOST_WAVE_COLUMNS or wanted_count(search) > most_k
            or index.leaf_size > 4 * STRIP or (<Tree*>index.store).depth > BOX_BITS
            or index.metric.missing != NO_MISSING or search.groups != NULL):
        return NULL
    cdef real limit = key_limit(index, search)
    cdef Wave* wave = <Wave*>malloc(sizeof(Wave)) if limit >= 0 else NULL
    if wave:
        wave.limit, wave.pause, wave.next_pause, wave.is_trial = limit, 0, TRIAL_PAUSE, True
        memset(wave.seen, 0, sizeof(wave.seen))
        memset(wave.recent, 0, sizeof(wave.recent))
    return wave


cdef inline Py_ssize_t begin_wave(Wave* wave, Py_ssize_t left, const real* query,
                                  const real* later, Py_ssize_t stride,
                                  Py_ssize_t d) noexcept nogil:
    """How many of the queries that are `left` should join. With 0, the next one goes by itself.

    It does if it equals a `later` one, as a long run of copies can reuse its answer.
    """
    wave.pause -= 1
    if wave.pause >= 0 or left < LEAST_IN_WAVE or same_point(query, later, stride, d):
        return 0
    wave.n_queries = wave.n_points = 0
    return min(left, <Py_ssize_t>WAVE)


cdef inline Py_ssize_t longest_list(const Lists* lists, const int32_t* points) noexcept nogil:
    cdef int32_t longest = 0
    for i in range(LANES):
        longest = max(longest, lists.starts[points[i] + 1] - lists.starts[points[i]])
    return longest


cdef inline Vector load_list(const Lists* lists, const real* values, Py_ssize_t point,
                             Py_ssize_t v) noexcept nogil:
    """Vector `v` of a point's keys or rows, with infinity past their end."""
    cdef Py_ssize_t start = lists.starts[point] + v * LANES
    return load_some(values + start, lanes_in(lists.starts[point + 1] - start), splat(INFINITE))


cdef inline void tighten_bounds(Wave* wave, Py_ssize_t k) noexcept nogil:
    """Lower each bound to the k-th key of its list, or to a little above if the list is long.

    Keys alone are far quicker to rank than with their rows. They go in bins, as the home's did.
    """
    cdef const Lists* found = &wave.found
    cdef Vector[MOST_WAVE_K] least
    cdef Vector[LANES] square
    cdef int32_t[LANES] points
    cdef Py_ssize_t v, bins = vectors_in(2 * k + 8)  # in vectors
    for block in range(vectors_in(wave.n_points)):
        for i in range(LANES):
            points[i] = <int32_t>min(block * LANES + i, wave.n_points - 1)
        for slot in range(k):
            least[slot] = load(wave.bounds + block * LANES)
        n_vectors = vectors_in(longest_list(found, points))
        for first in range(min(n_vectors, bins)):
            for i in range(LANES):
                square[i] = load_list(found, found.keys, points[i], first)
            v = first + bins
            while v < n_vectors:
                for i in range(LANES):
                    square[i] = minimum(square[i], load_list(found, found.keys, points[i], v))
                v += bins
            transpose(square)
            insert_keys(least, k, square)
        store(wave.bounds + block * LANES, least[k - 1])


cdef inline void narrow_lists(Wave* wave, Py_ssize_t k) noexcept nogil:
    """Keep the rows within the bounds. If ties leave a crowd, keep only its best k."""
    cdef const Lists* found = &wave.found
    cdef Lists* kept = &wave.narrowed
    cdef Py_ssize_t first, count = 0
    cdef Best crowd
    kept.starts[0] = 0
    for point in range(wave.n_points):
        bound, start, stop = splat(wave.bounds[point]), found.starts[point], found.starts[point + 1]
        first = count
        while start < stop:
            keys = load(found.keys + start)
            near = bits(at_most(keys, bound)) & first_lanes(stop - start)
            append(kept.keys, count, keys, near)
            count = append(kept.rows, count, load(found.rows + start), near)
            start += LANES
        if count - first > k + MOST_TIED:
            crowd.keys, crowd.rows, crowd.spare = kept.keys + first, kept.rows + first, wave.spare
            crowd.count, crowd.k, crowd.worst, crowd.worst_row = count - first, k, INFINITE, 0
            trim_to_k(&crowd)
            count = first + k
        kept.starts[point + 1] = count


cdef inline void answer_in_packets(const Index* index, const Search* search, Wave* wave,
                                   const Lists* lists) noexcept nogil:
    cdef Vector[LANES + INSERTED_TOGETHER] keys, rows
    cdef Packet packet
    for i in range(LANES, INSERTED_TOGETHER):
        keys[i] = rows[i] = splat(INFINITE)
    for i in range(wave.n_queries, vectors_in(wave.n_queries) * LANES):
        wave.point_of[i] = wave.own_rows[i] = 0
    for block in range(vectors_in(wave.n_queries)):
        first = block * LANES
        begin_packet(&packet, lanes_in(wave.n_queries - first), search.k, wave.limit)
        packet.own_rows, points = load(wave.own_rows + first), wave.point_of + first
        for i in range(packet.count):
            packet.places[i] = place_of(search, wave.positions[first + i],
                                        row_of(wave.own_rows[first + i]))
        longest = longest_list(lists, points)
        for v in range(vectors_in(longest)):
            for i in range(LANES):
                keys[i] = load_list(lists, lists.keys, points[i], v)
                rows[i] = load_list(lists, lists.rows, points[i], v)
            transpose(keys)
            transpose(rows)
            for some in range(ceil_div(lanes_in(longest - v * LANES), INSERTED_TOGETHER)):
                i = some * INSERTED_TOGETHER
                insert_together(&packet, keys + i, rows + i,
                                min(packet.k, v * LANES + i + INSERTED_TOGETHER), False)
        write_packet(&packet, index, search)  # It succeeds, as each query had a bound.
        for i in range(packet.count):
            note_path(search, packet.places[i], BY_WAVE)


cdef inline void collect_list(const Index* index, const Search* search, const Wave* wave,
                              const Lists* lists, Py_ssize_t query, Best* best) noexcept nogil:
    cdef Py_ssize_t point = wave.point_of[query]
    cdef Py_ssize_t start = lists.starts[point], stop = lists.starts[point + 1]
    cdef Vector keys, rows
    begin_query(best, index, search, index.metric.formula, wave.positions[query],
                row_of(wave.own_rows[query]))
    while start < stop:
        keys, rows = load(lists.keys + start), load(lists.rows + start)
        offer(best, &keys, &rows, 1, stop - start)
        start += LANES
    finish_query(best, index, search)
    note_path(search, best.place, BY_WAVE)


cdef inline void answer_singly(const Index* index, const Search* search, const Wave* wave,
                               const Lists* lists, Best* best) noexcept nogil:
    """Point by point, so that each copy can take the answer of the one before."""
    cdef Py_ssize_t copy, points = 0
    for query in range(wave.n_queries):
        if wave.point_of[query] < points:
            continue
        collect_list(index, search, wave, lists, query, best)
        copy, points = wave.next_copy[query], points + 1
        while copy < wave.n_queries:
            if search.queries or can_reuse_answer(best, wave.own_rows[copy]):
                reuse_answer(best, index, search, wave.positions[copy], row_of(wave.own_rows[copy]))
            else:
                collect_list(index, search, wave, lists, copy, best)
            copy = wave.next_copy[copy]


cdef inline Py_ssize_t answer_wave(const Index* index, const Search* search, Wave* wave,
                                   Best* best) noexcept nogil:
    """Answer the first queries that joined, most often all, and return how many."""
    cdef Py_ssize_t k = wanted_count(search)
    cdef const Lists* lists = &wave.found
    run_wave(index, wave, k)
    if k >= LEAST_NARROWED_K or k and lists.starts[wave.n_points] > SHORT_LIST * wave.n_points:
        tighten_bounds(wave, k)
        narrow_lists(wave, k)
        lists = &wave.narrowed
    if suits_packets(search):
        answer_in_packets(index, search, wave, lists)
    else:
        answer_singly(index, search, wave, lists, best)
    if 2 * wave.n_queries < WAVE:  # Waves that end early are tried ever more seldom.
        wave.pause = wave.next_pause
        wave.next_pause = min(4 * wave.next_pause, <Py_ssize_t>LONGEST_PAUSE)
    else:
        wave.next_pause = 1 if wave.is_trial else max(wave.next_pause // 2, 1)
        wave.is_trial = False
    return wave.n_queries
