"""The collector that every search feeds: the k best, all within a radius, or their count.

Candidates are appended a vector at a time, and cut back to k only once they crowd. A row number
travels as a tag: a positive real in the same order, so that it shares the keys' operations.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from knn._ending cimport end, ending_of, largest_key_within
from knn._metric cimport MOST_KEYS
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
    const int64_t* groups  # or NULL
    bint starved  # Some query found under k finite keys. Its unfilled places must not be used.
    bint counting
    bint shrinking  # whether `worst` falls as candidates come, so that their order matters
    Py_ssize_t place  # which of the search's results this is
    Py_ssize_t effort  # over all queries, as in Search
    Py_ssize_t next_reading  # the effort at which to compare the clock with the deadline
    double deadline
    Ending ending
    real radius, radius_key  # the last conversion, as most searches have one radius


cdef struct Guess:
    # Bit patterns of keys, which serve as logarithms.
    integer typical  # the k-th key of recent searches; negative before the first
    integer margin


cdef inline real tag_of(Py_ssize_t row) noexcept nogil:
    return with_bit_pattern(bit_pattern(SMALLEST) + <integer>row)


cdef inline Vector tags_from(Py_ssize_t row) noexcept nogil:
    return as_reals(count_from(bit_pattern(SMALLEST) + <integer>row))


cdef inline Py_ssize_t row_of(real tag) noexcept nogil:
    return bit_pattern(tag) - bit_pattern(SMALLEST)


cdef inline Py_ssize_t crowd_for(Py_ssize_t k) noexcept nogil:
    return k + k // 2 + 1 if k <= 20 else 2 * k


cdef inline Py_ssize_t capacity_for(const Index* index, const Search* search) noexcept nogil:
    return round_up(min(2 * search.k, index.n) + 2 * FEW + BURST, 16)


cdef inline void equip(Best* best, real* memory, real* spare, Py_ssize_t capacity) noexcept nogil:
    """Give `best` two arrays of `capacity` from `memory`."""
    best.keys, best.rows, best.spare, best.capacity = memory, memory + capacity, spare, capacity
    best.radius, best.ending, best.effort, best.starved = -1, AS_IS, 0, False


cdef inline Py_ssize_t place_of(const Search* search, Py_ssize_t position,
                                Py_ssize_t row) noexcept nogil:
    """Of the query at `position`, which is the index's own `row` if there are no queries."""
    if not search.own_rows:
        return position if search.queries else row
    search.own_rows[position - search.first] = row
    return position - search.first


cdef inline void address_to(Best* best, const Search* search, Py_ssize_t position,
                            Py_ssize_t row) noexcept nogil:
    best.place, best.own_row = place_of(search, position, row), 0 if search.queries else tag_of(row)


cdef inline void begin(Best* best, const Index* index, const Search* search, Formula formula,
                       Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    cdef Ending ending = ending_of(&index.metric, formula)
    cdef real radius
    address_to(best, search, position, row)
    best.worst, best.worst_row = LARGEST, INFINITE
    if search.radii:
        radius = (<real*>search.radii)[(position if search.queries else row) * search.radius_step]
        if radius != best.radius or ending != best.ending:
            best.radius = radius
            best.radius_key = largest_key_within(&index.metric, ending, radius)
        best.worst = best.radius_key
    best.ending, best.groups = ending, search.groups
    best.count = 0
    best.counting = search.counts != NULL
    best.k = search.k
    if search.offsets:
        best.k = search.offsets[best.place + 1] - search.offsets[best.place]
    best.shrinking = not search.counts and not search.offsets
    best.crowd = index.n + 1 if best.counting else best.k + (not best.shrinking)


cdef inline bint try_guess(Best* best, const Guess* guess) noexcept nogil:
    """Look no farther than a little past where the last few searches ended, if that is a limit.

    Then most searches only collect and sort. One that finds fewer than k must be done again.
    """
    if not best.shrinking or best.k == 1 or guess.typical < 0:
        return False
    cdef integer limit = guess.margin * (guess.typical > 0)
    if guess.typical >= bit_pattern(best.worst) - limit:
        return False
    limit += guess.typical
    best.worst = with_bit_pattern(limit)
    best.crowd = max(2 * best.k, <Py_ssize_t>FEW) + 1 if limit else best.k
    return True


cdef inline void learn(Guess* guess, const Best* best, bint missed) noexcept nogil:
    """Take in a finished search. The margin settles where one guess in 17 misses."""
    if not best.shrinking or best.count < best.k:
        return
    cdef integer found = bit_pattern(best.keys[best.k - 1])
    if -8 * DOUBLING < found - guess.typical < 8 * DOUBLING and found > 0 and guess.typical > 0:
        guess.typical += (found - guess.typical) >> 2
    else:
        guess.typical = found
    if missed:
        guess.margin = min(guess.margin + (guess.margin >> 4), 8 * DOUBLING)
    else:
        guess.margin = max(guess.margin - (guess.margin >> 8), DOUBLING >> 6)


cdef inline void prefetch_result(const Search* search, Py_ssize_t place) noexcept nogil:
    if not search.counts and not search.offsets:
        prefetch(<real*>search.distances + place * search.k)
        prefetch(<real*>search.distances + (place + 1) * search.k - 1)
        prefetch(search.indices + place * search.k)
        prefetch(search.indices + (place + 1) * search.k - 1)


cdef inline unsigned improving(const Best* best, Vector keys, Vector rows) noexcept nogil:
    return bits(precedes(keys, rows, splat(best.worst), splat(best.worst_row)))


cdef inline bint is_left_out(const Best* best, real row) noexcept nogil:
    if best.groups:
        return best.groups[row_of(row)] == best.groups[row_of(best.own_row)]
    return row == best.own_row


cdef inline unsigned outsiders(const Best* best, Vector rows, unsigned chosen) noexcept nogil:
    cdef unsigned pending = chosen
    cdef int i
    while pending:
        i = lowest_bit(pending)
        pending &= pending - 1
        chosen ^= <unsigned>is_left_out(best, lane(rows, i)) << i
    return chosen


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
    if best.k == 1 and best.shrinking and not best.groups:
        offer_nearest(best, keys, rows, n_vectors, valid)
        return
    cdef Best now = best[0]
    for v in range(n_vectors):
        chosen = improving(&now, keys[v], rows[v]) & ~bits(equal(rows[v], splat(now.own_row)))
        if valid < n_vectors * LANES:
            chosen &= first_lanes(valid - v * LANES)
        if now.groups:
            chosen = outsiders(best, rows[v], chosen)
        if not now.counting:
            append(now.keys, now.count, keys[v], chosen)
            append(now.rows, now.count, rows[v], chosen)
        now.count += popcount(chosen)
    best.count = now.count
    if now.count >= now.crowd:
        cut_back(best)


cdef inline unrolled offer_nearest(Best* best, const Vector* keys, const Vector* rows,
                                   int n_vectors, Py_ssize_t valid) noexcept nogil:
    """For k = 1, where selecting is only taking a minimum."""
    cdef Vector others[MOST_KEYS]
    cdef Vector key = splat(best.worst), row
    cdef int v
    for v in range(n_vectors):
        others[v] = choose(equal(rows[v], splat(best.own_row)), splat(INFINITE), keys[v])
        if valid < n_vectors * LANES:
            others[v] = choose(less(tags_from(v * LANES), splat(tag_of(valid))), others[v],
                               splat(INFINITE))
        key = minimum(key, others[v])
    key = least_lane(key)
    row = choose(equal(key, splat(best.worst)), splat(best.worst_row), splat(INFINITE))
    for v in range(n_vectors):
        row = minimum(row, choose(equal(others[v], key), rows[v], splat(INFINITE)))
    best.keys[0] = best.worst = lane(key, 0)
    best.rows[0] = best.worst_row = lane(least_lane(row), 0)
    best.count = best.worst_row < INFINITE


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
    best.starved |= best.count < best.k and best.shrinking and not (search.radii or search.groups)
    if not best.counting and best.count > 1:
        if best.count > max(best.k, <Py_ssize_t>FEW):
            cut_back(best)
        sort_pairs(best.keys, best.rows, best.count, best.spare, best.spare + best.capacity)
    write_result(best, index, search)


cdef inline bint can_trade_places(const Best* best, real row) noexcept nogil:
    """Whether the last own row's answer serves for its copy `row`, with the two exchanged.

    Not if a row between them is at key 0, as a weight of 0 or an underflow can bring about.
    """
    cdef Py_ssize_t i
    cdef Vector rows
    for i from 0 <= i < (0 if best.counting else best.count) by LANES:
        rows = load(best.rows + i)
        if first_lanes(best.count - i) & bits(both(
                equal(load(best.keys + i), splat(0)),
                both(less(splat(best.own_row), rows), less(rows, splat(row))))):
            return False
    return best.own_row < row


cdef inline void repeat(Best* best, const Index* index, const Search* search, Py_ssize_t position,
                        Py_ssize_t row) noexcept nogil:
    """Answer a copy of the last query. Of own rows, the two trade places."""
    cdef Vector rows, previous = splat(best.own_row)
    cdef Py_ssize_t i
    address_to(best, search, position, row)
    if not search.queries and not best.counting:
        for i from 0 <= i < best.count by LANES:
            rows = load(best.rows + i)
            store(best.rows + i, choose(equal(rows, splat(best.own_row)), previous, rows))
    write_result(best, index, search)


cdef inline void write_result(const Best* best, const Index* index,
                              const Search* search) noexcept nogil:
    """Unfilled places get distance infinity and index n."""
    if best.counting:
        search.counts[best.place] = best.count
        return
    cdef Py_ssize_t i, k = best.k, found = min(best.count, k)
    cdef Py_ssize_t offset = search.offsets[best.place] if search.offsets else best.place * k
    cdef real* distances = <real*>search.distances + offset
    cdef int64_t* indices = search.indices + offset
    cdef const real* rows = best.rows
    if search.keys:
        memcpy(<real*>search.keys + offset, best.keys, found * sizeof(real))
    if found == 1 == k and best.ending == SQUARE_ROOT:
        distances[0], indices[0] = <real>sqrt(best.keys[0]), row_of(rows[0])
        return
    for i from 0 <= i < found by LANES:
        store_up_to(distances + i, found - i,
                    end(&index.metric, best.ending, load_up_to(best.keys + i, found - i, 0)))
    for i in range(found):
        indices[i] = row_of(rows[i])
    for i in range(found, k):
        distances[i], indices[i] = INFINITE, index.n
