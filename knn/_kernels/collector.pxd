"""The collector that every search feeds: the k best, all within a radius, or their count.

Candidates are appended a vector at a time, and trimmed to k only once there are many.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .neighbor_ties cimport precedes, row_of, tag_of, tags_from
from .root cimport largest_key_within, root_of, take_root
from .select cimport FEW, append, select, sort_pairs
from .simd cimport (DOUBLING, INFINITE, LANES, LARGEST, Vector, at_most, bit_pattern, bits, both,
                    choose, equal, first_lanes, integer, lane, least_lane, less, load, load_nth,
                    lowest_bit, minimum, popcount, prefetch, real, round_up, splat, store,
                    store_up_to, unrolled, vectors_in, with_bit_pattern)
from .stash cimport Kept, has_room, kept_size, reserve
from .structs cimport BY_REUSE, NO_ROOT, SQUARE_ROOT, Formula, Index, Path, Root, Search, Shelf
from .tile cimport MOST_KEYS


cdef enum:
    BURST = 64  # candidates that may be offered in one call
    MOST_PREFETCHED = 32  # neighbours of a result; the processor foresees the rest


cdef struct Best:
    real* keys
    real* rows
    real* spare  # twice the capacity, and may be shared
    Py_ssize_t capacity, count, k
    Py_ssize_t trim_at  # the count at which to trim
    real worst, worst_row  # Only what precedes this pair can be among the best.
    real own_row  # left out; 0 for none
    const int64_t* groups  # or NULL
    bint underfilled  # Some query found under k finite keys, so its result must not be used.
    bint counting
    bint stashing  # It lists up to k rows, and beyond that only counts.
    bint shrinking  # whether `worst` falls as candidates come, so that their order matters
    Py_ssize_t position  # of the query
    Py_ssize_t place  # which of the search's results this is
    Py_ssize_t effort  # over all queries, as in Search
    Root root
    real radius, radius_key  # the last conversion, as most searches have one radius


cdef struct Guess:
    # Bit patterns of keys, which serve as logarithms.
    integer typical  # the k-th key of recent searches; negative before the first
    integer margin


cdef inline Py_ssize_t capacity_for(const Index* index, const Search* search) noexcept nogil:
    cdef Py_ssize_t most = search.shelf.stash.longest if search.shelf else 2 * search.k
    return round_up(min(most, index.n) + 2 * FEW + BURST, 16)


cdef inline void init_best(Best* best, real* memory, real* spare,
                           Py_ssize_t capacity) noexcept nogil:
    """Give `best` two arrays of `capacity` from `memory`."""
    best.keys, best.rows, best.spare, best.capacity = memory, memory + capacity, spare, capacity
    best.radius, best.root, best.effort, best.underfilled = -1, NO_ROOT, 0, False


cdef inline Py_ssize_t place_of(const Search* search, Py_ssize_t position,
                                Py_ssize_t row) noexcept nogil:
    """Of the query at `position`, which is the index's own `row` if there are no queries."""
    if not search.own_rows:
        return position if search.queries else row
    search.own_rows[position - search.first] = row
    return position - search.first


cdef inline void note_path(const Search* search, Py_ssize_t place, Path path) noexcept nogil:
    if search.paths:
        search.paths[place] = path


cdef inline void set_place(Best* best, const Search* search, Py_ssize_t position,
                           Py_ssize_t row) noexcept nogil:
    best.position = position
    best.place, best.own_row = place_of(search, position, row), 0 if search.queries else tag_of(row)


cdef inline void begin_query(Best* best, const Index* index, const Search* search, Formula formula,
                             Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    cdef Root root = root_of(&index.metric, formula)
    cdef real radius
    set_place(best, search, position, row)
    best.worst, best.worst_row = LARGEST, INFINITE
    if search.radii:
        radius = (<real*>search.radii)[(position if search.queries else row) * search.radius_step]
        if radius != best.radius or root != best.root:
            best.radius = radius
            best.radius_key = largest_key_within(&index.metric, root, radius)
        best.worst = best.radius_key
    best.root, best.groups = root, search.groups
    best.count, best.k, best.counting = 0, search.k, search.counts != NULL
    if search.offsets:
        best.k = search.offsets[best.place + 1] - search.offsets[best.place]
    # A search that may want far rows takes two passes, which only the results' places can join.
    best.stashing = (search.shelf != NULL and best.worst < LARGEST
                     and formula == index.metric.formula and has_room(search.shelf))
    if best.stashing:
        best.k, best.counting = search.shelf.stash.longest, False
    best.shrinking = not search.counts and not search.offsets
    best.trim_at = index.n + 1 if best.counting else best.k + (not best.shrinking)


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
    best.trim_at = max(2 * best.k, <Py_ssize_t>FEW) + 1 if limit else best.k
    return True


cdef inline void update_guess(Guess* guess, const Best* best, bint missed) noexcept nogil:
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
        for i in range(8, min(search.k, <Py_ssize_t>MOST_PREFETCHED), 8):
            prefetch(<real*>search.distances + place * search.k + i)
            prefetch(search.indices + place * search.k + i)


cdef inline unsigned improving(const Best* best, Vector keys, Vector rows) noexcept nogil:
    return bits(precedes(keys, rows, splat(best.worst), splat(best.worst_row)))


cdef inline bint is_left_out(const Best* best, real row) noexcept nogil:
    if best.groups:
        return best.groups[row_of(row)] == best.groups[row_of(best.own_row)]
    return row == best.own_row


cdef inline unsigned drop_left_out(const Best* best, Vector rows, unsigned chosen) noexcept nogil:
    cdef unsigned pending = chosen
    while pending:
        i = lowest_bit(pending)
        pending &= pending - 1
        chosen ^= <unsigned>is_left_out(best, lane(rows, i)) << i
    return chosen


cdef inline unrolled offer(Best* best, const Vector* keys, const Vector* rows, int n_vectors,
                           Py_ssize_t valid) noexcept nogil:
    """Consider the first `valid` lanes of these vectors."""
    cdef Vector least = keys[0]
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
            chosen = drop_left_out(best, rows[v], chosen)
        if not now.counting:
            append(now.keys, now.count, keys[v], chosen)
            append(now.rows, now.count, rows[v], chosen)
        now.count += popcount(chosen)
    best.count = now.count
    if now.count < now.trim_at:
        return
    if now.stashing:
        best.counting = True
    else:
        trim_to_k(best)


cdef inline unrolled offer_nearest(Best* best, const Vector* keys, const Vector* rows,
                                   int n_vectors, Py_ssize_t valid) noexcept nogil:
    """For k = 1, where selecting is only taking a minimum."""
    cdef Vector[MOST_KEYS] others
    cdef Vector key = splat(best.worst)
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
    cdef Py_ssize_t kept = 0
    for v in range(vectors_in(count)):
        some_keys, some_rows = load(keys + v * LANES), load(rows + v * LANES)
        chosen = bits(precedes(some_keys, some_rows, splat(key), splat(row)))
        chosen &= first_lanes(count - v * LANES)
        append(keys, kept, some_keys, chosen)
        kept = append(rows, kept, some_rows, chosen)
    return kept


cdef inline void trim_to_k(Best* best) noexcept nogil:
    """Keep the k best of at least k candidates, and make the last of them the one to beat."""
    cdef Py_ssize_t tied = 0
    best.trim_at = best.k + best.k // 2 + 1 if best.k <= 20 else 2 * best.k
    if best.k == 0:
        best.count = 0
        return
    cdef real worst = select(best.keys, best.count, best.k - 1, best.spare)
    if worst != best.worst:
        best.worst, best.worst_row = worst, INFINITE
    best.count = keep_before(best.keys, best.rows, best.count, worst, best.worst_row)
    if best.count > best.k:
        for v in range(vectors_in(best.count)):
            tied = append(best.spare, tied, load(best.rows + v * LANES),
                          bits(equal(load(best.keys + v * LANES), splat(worst)))
                          & first_lanes(best.count - v * LANES))
        best.worst_row = tag_of(
            1 + row_of(select(best.spare, tied, best.k - 1 - (best.count - tied), best.spare)))
        best.count = keep_before(best.keys, best.rows, best.count, worst, best.worst_row)


cdef inline void finish_query(Best* best, const Index* index, const Search* search) noexcept nogil:
    if best.shrinking and not (search.radii or search.groups):
        best.underfilled |= best.count < best.k
    if not best.counting and best.count > 1:
        if best.count > max(best.k, <Py_ssize_t>FEW):
            trim_to_k(best)
        sort_pairs(best.keys, best.rows, best.count, best.spare, best.spare + best.capacity)
    write_result(best, index, search)


cdef inline void write_result(const Best* best, const Index* index,
                              const Search* search) noexcept nogil:
    """Unfilled places get distance infinity and index n."""
    if search.counts:
        search.counts[best.place] = best.count
        if not best.counting:
            stash_result(best, index, search.shelf)
        return
    cdef Py_ssize_t k = best.k, found = min(best.count, k)
    cdef Py_ssize_t offset = search.offsets[best.place] if search.offsets else best.place * k
    cdef real* distances = <real*>search.distances + offset
    cdef int64_t* indices = search.indices + offset
    cdef const real* rows = best.rows
    if search.keys:
        memcpy(<real*>search.keys + offset, best.keys, found * sizeof(real))
    if found == 1 == k and best.root == SQUARE_ROOT:
        distances[0], indices[0] = <real>sqrt(best.keys[0]), row_of(rows[0])
        return
    write_distances(best, index, found, distances)
    for i in range(found):
        indices[i] = row_of(rows[i])
    for i in range(found, k):
        distances[i], indices[i] = INFINITE, index.n


cdef inline unrolled write_distances(const Best* best, const Index* index, Py_ssize_t count,
                                     real* distances) noexcept nogil:
    for v in range(vectors_in(count)):
        store_up_to(distances + v * LANES, count - v * LANES,
                    take_root(&index.metric, best.root, load_nth(best.keys, v, count, 0)))


cdef inline void stash_result(const Best* best, const Index* index, Shelf* shelf) noexcept nogil:
    cdef Py_ssize_t count = best.count
    cdef Kept* kept = reserve(shelf, kept_size(count, sizeof(real)))
    cdef const real* tags = best.rows
    if not kept:
        return
    kept[0], shelf.stash.lists[best.position] = Kept(<int32_t>best.place, <int32_t>count), kept
    write_distances(best, index, count, <real*>(kept + 1))
    cdef int32_t* rows = <int32_t*>(<real*>(kept + 1) + count)
    for i in range(count):
        rows[i] = <int32_t>row_of(tags[i])


cdef inline bint can_reuse_answer(const Best* best, real row) noexcept nogil:
    """Whether the last own row's answer serves for its copy `row`, with the two exchanged.

    Not if a row between them is at key 0, as a weight of 0 or an underflow can bring about.
    """
    for v in range(vectors_in(0 if best.counting else best.count)):
        rows = load(best.rows + v * LANES)
        if first_lanes(best.count - v * LANES) & bits(
                both(equal(load(best.keys + v * LANES), splat(0)),
                     both(less(splat(best.own_row), rows), less(rows, splat(row))))):
            return False
    return best.own_row < row


cdef inline void reuse_answer(Best* best, const Index* index, const Search* search,
                              Py_ssize_t position, Py_ssize_t row) noexcept nogil:
    """Answer a copy of the last query. Of own rows, the two trade places."""
    cdef Vector previous = splat(best.own_row)
    set_place(best, search, position, row)
    note_path(search, best.place, BY_REUSE)
    if not search.queries and not best.counting:
        for v in range(vectors_in(best.count)):
            rows = load(best.rows + v * LANES)
            store(best.rows + v * LANES, choose(equal(rows, splat(best.own_row)), previous, rows))
    write_result(best, index, search)
