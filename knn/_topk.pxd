"""The collector that every search feeds: the k best, all within a radius, or their count.

Candidates are appended a vector at a time, and cut back to k only once they crowd. A row number
travels as a tag: a positive real in the same order, so that it shares the keys' operations.
"""

from libc.stdint cimport int64_t

from knn._metric cimport end, ending_of, largest_key_within
from knn._select cimport FEW, append, precedes, select, sort_pairs
from knn._simd cimport *
from knn._structs cimport *


cdef enum:
    BURST = 64  # candidates that may be offered in one call


cdef struct Best:
    real* keys
    real* rows
    real* spare  # twice the capacity, and may be shared
    Py_ssize_t capacity, count, k
    Py_ssize_t crowd  # the count at which to cut back
    real worst, worst_row  # Only what precedes this pair can be among the best.
    real own_row  # left out; 0 for none
    bint counting
    bint shrinking  # whether `worst` falls as candidates come, so that their order matters
    Py_ssize_t place  # which of the search's results this is
    Ending ending
    real radius, radius_key  # the last conversion, as most searches have one radius


cdef inline real tag_of(Py_ssize_t row) noexcept nogil:
    return with_bit_pattern(bit_pattern(SMALLEST) + <integer>row)


cdef inline Vector tags_from(Py_ssize_t row) noexcept nogil:
    return as_reals(count_from(bit_pattern(SMALLEST) + <integer>row))


cdef inline Py_ssize_t row_of(real tag) noexcept nogil:
    return bit_pattern(tag) - bit_pattern(SMALLEST)


cdef inline Py_ssize_t crowd_for(Py_ssize_t k) noexcept nogil:
    return k + 1 if k <= 2 else k + k // 2 + 1 if k <= 20 else 2 * k


cdef inline Py_ssize_t capacity_for(const Index* index, const Search* search) noexcept nogil:
    return round_up(min(crowd_for(search.k), index.n) + BURST + FEW, 16)


cdef inline void equip(Best* best, real* memory, real* spare, Py_ssize_t capacity) noexcept nogil:
    """Give `best` two arrays of `capacity` from `memory`."""
    best.keys, best.rows, best.spare, best.capacity = memory, memory + capacity, spare, capacity
    best.radius, best.ending = -1, AS_IS


cdef inline void begin(Best* best, const Index* index, const Search* search, Formula formula,
                       Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    """Start on the query at `position`, which is the index's own `row` if there are no queries."""
    cdef Ending ending = ending_of(&index.metric, formula)
    cdef real radius
    best.place = position if search.queries else row
    best.own_row = 0 if search.queries else tag_of(row)
    best.worst, best.worst_row = LARGEST, INFINITE
    if search.radii:
        radius = (<real*>search.radii)[best.place * search.radius_step]
        if radius != best.radius or ending != best.ending:
            best.radius = radius
            best.radius_key = largest_key_within(&index.metric, ending, radius)
        best.worst = best.radius_key
    if search.own_rows:
        best.place = position - search.first
        search.own_rows[best.place] = row
    best.ending = ending
    best.count = 0
    best.counting = search.counts != NULL
    best.k = search.k
    if search.offsets:
        best.k = search.offsets[best.place + 1] - search.offsets[best.place]
    best.shrinking = not search.counts and not search.offsets
    best.crowd = index.n + 1 if best.counting else best.k + (not best.shrinking)


cdef inline void prefetch_result(const Search* search, Py_ssize_t place) noexcept nogil:
    if not search.counts and not search.offsets:
        prefetch(<real*>search.distances + place * search.k)
        prefetch(search.indices + place * search.k)
        prefetch(search.indices + (place + 1) * search.k - 1)


cdef inline unsigned improving(const Best* best, Vector keys, Vector rows) noexcept nogil:
    return bits(precedes(keys, rows, splat(best.worst), splat(best.worst_row)))


cdef inline unrolled offer(Best* best, const Vector* keys, const Vector* rows, int n_vectors,
                           Py_ssize_t valid) noexcept nogil:
    """Consider the first `valid` lanes of these vectors."""
    cdef Vector least = keys[0]
    cdef unsigned chosen
    cdef int v
    for v in range(1, n_vectors):
        least = minimum(least, keys[v])
    if not bits(at_most(least, splat(best.worst))):
        return
    cdef Best now = best[0]
    for v in range(n_vectors):
        chosen = improving(&now, keys[v], rows[v]) & ~bits(equal(rows[v], splat(now.own_row)))
        if valid < n_vectors * LANES:
            chosen &= first_lanes(valid - v * LANES)
        if not now.counting:
            append(now.keys, now.count, keys[v], chosen)
            append(now.rows, now.count, rows[v], chosen)
        now.count += popcount(chosen)
    best.count = now.count
    if now.count >= now.crowd:
        cut_back(best)


cdef inline Py_ssize_t keep_before(real* keys, real* rows, Py_ssize_t count, real key,
                                   real row) noexcept nogil:
    """Drop the pairs that do not precede (key, row), and return how many remain."""
    cdef Py_ssize_t i, kept = 0
    cdef Vector some_keys, some_rows
    cdef unsigned chosen
    for i from 0 <= i < count by LANES:
        some_keys, some_rows = load(keys + i), load(rows + i)
        chosen = bits(precedes(some_keys, some_rows, splat(key), splat(row)))
        chosen &= first_lanes(count - i)
        append(keys, kept, some_keys, chosen)
        kept = append(rows, kept, some_rows, chosen)
    return kept


cdef inline void cut_back(Best* best) noexcept nogil:
    """Keep the k best of at least k candidates, and make the last of them the one to beat."""
    cdef Py_ssize_t i, tied = 0
    cdef real worst
    best.crowd = crowd_for(best.k)
    if best.k == 0:
        best.count = 0
        return
    worst = select(best.keys, best.count, best.k - 1, best.spare)
    if worst != best.worst:
        best.worst, best.worst_row = worst, INFINITE
    best.count = keep_before(best.keys, best.rows, best.count, worst, best.worst_row)
    if best.count > best.k:
        for i from 0 <= i < best.count by LANES:
            tied = append(best.spare, tied, load(best.rows + i),
                          bits(equal(load(best.keys + i), splat(worst)))
                          & first_lanes(best.count - i))
        best.worst_row = tag_of(
            1 + row_of(select(best.spare, tied, best.k - 1 - (best.count - tied), best.spare)))
        best.count = keep_before(best.keys, best.rows, best.count, worst, best.worst_row)


cdef inline void finish(Best* best, const Index* index, const Search* search) noexcept nogil:
    """Write the result, sorted, with unfilled places at distance infinity and index n."""
    if best.counting:
        search.counts[best.place] = best.count
        return
    if best.count > max(best.k, <Py_ssize_t>FEW):
        cut_back(best)
    sort_pairs(best.keys, best.rows, best.count, best.spare, best.spare + best.capacity)
    cdef Py_ssize_t i, k = best.k, found = min(best.count, k)
    cdef Py_ssize_t offset = search.offsets[best.place] if search.offsets else best.place * k
    cdef real* distances = <real*>search.distances + offset
    cdef int64_t* indices = search.indices + offset
    cdef const real* rows = best.rows
    for i from 0 <= i < found by LANES:
        store_up_to(distances + i, found - i,
                    end(&index.metric, best.ending, load_up_to(best.keys + i, found - i, 0)))
    for i in range(found):
        indices[i] = row_of(rows[i])
    for i in range(found, k):
        distances[i], indices[i] = INFINITE, index.n
