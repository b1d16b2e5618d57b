"""Selection and sorting by vector compress, and for a few values by counting ranks.

Arrays have room for one vector after their end. Pivots are random, so that no order of input is
slow; the results do not depend on them.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .neighbor_ties cimport precedes
from .simd cimport (INFINITE, LANES, Integers, Vector, as_integers, bits, choose, compress,
                    count_where, first_lanes, greatest_lane, integer, integers_less, lane, lanes_in,
                    less, load_nth, load_some, maximum, minimum, popcount, real, splat, store,
                    store_up_to, unrolled, vectors_in)


cdef enum:
    FEW = 4 * LANES - 32 * (LANES // 16)  # four vectors, and at most 32 values
    SAMPLE = 16 - 8 * (2 // LANES)  # at most FEW


cdef inline Py_ssize_t append(real* target, Py_ssize_t count, Vector values,
                              unsigned chosen) noexcept nogil:
    store(target + count, compress(values, chosen))
    return count + popcount(chosen)


cdef inline Py_ssize_t random_below(uint64_t* state, Py_ssize_t limit) noexcept nogil:
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Py_ssize_t>((state[0] >> 40) * <uint64_t>limit >> 24)


cdef inline unrolled pad(const real* values, Py_ssize_t count, int n_vectors,
                         Vector* padded) noexcept nogil:
    for v in range(n_vectors):
        padded[v] = load_some(values + v * LANES, lanes_in(count - v * LANES), splat(INFINITE))


cdef inline unrolled select_by_rank(const real* values, Py_ssize_t count, Py_ssize_t rank,
                                    int n_vectors, real* found) noexcept nogil:
    cdef Vector[4] padded
    cdef Vector result = splat(-INFINITE)
    cdef Integers wanted = as_integers(splat(0)) + <integer>rank
    pad(values, count, n_vectors, padded)
    for v in range(n_vectors):
        smaller = more_smaller = as_integers(splat(0))
        for i in range(0, n_vectors * LANES, 2):
            smaller = count_where(smaller, less(splat((<real*>padded)[i]), padded[v]))
            more_smaller = count_where(more_smaller, less(splat((<real*>padded)[i + 1]), padded[v]))
        result = choose(integers_less(wanted, smaller + more_smaller), result,
                        maximum(result, padded[v]))
    found[0] = lane(greatest_lane(result), 0)


cdef inline real select_among_few(const real* values, Py_ssize_t count,
                                  Py_ssize_t rank) noexcept nogil:
    cdef real found
    if count <= FEW // 2:
        select_by_rank(values, count, rank, FEW // 2 // LANES, &found)
    else:
        select_by_rank(values, count, rank, FEW // LANES, &found)
    return found


cdef inline real select(const real* values, Py_ssize_t count, Py_ssize_t rank,
                        real* scratch) noexcept nogil:
    """The value at `rank` if they were sorted. `scratch` may be `values` itself."""
    cdef real[SAMPLE] sample
    cdef uint64_t state = <uint64_t>&sample[0] + <uint64_t>values
    while count > FEW:
        # Evenly spaced, as rows that come in some order are then sampled better than at random.
        shift = random_below(&state, count)
        for i in range(SAMPLE):
            sample[i] = values[<size_t>(i * count + shift) // SAMPLE]
        # Aim a little towards the middle, so that `rank` tends to fall in the smaller part.
        sample_rank = <Py_ssize_t>(rank * (SAMPLE - 2.0) / count) + 1
        pivot = splat(select_among_few(sample, SAMPLE, sample_rank))
        below = kept = 0
        for v in range(vectors_in(count)):
            below += popcount(bits(less(load_nth(values, v, count, INFINITE), pivot)))
        if rank < below:
            for v in range(vectors_in(count)):
                chunk = load_nth(values, v, count, INFINITE)
                kept = append(scratch, kept, chunk, bits(less(chunk, pivot)))
        else:
            for v in range(vectors_in(count)):
                chunk = load_nth(values, v, count, -INFINITE)
                kept = append(scratch, kept, chunk, bits(less(pivot, chunk)))
            rank -= count - kept
            if rank < 0:
                return lane(pivot, 0)
        values, count = scratch, kept
    return select_among_few(values, count, rank)


cdef inline unrolled insert_keys(Vector* least, Py_ssize_t k, Vector* keys) noexcept nogil:
    """Insert LANES vectors of keys, which are used up, into each lane's k least, in order."""
    for slot in range(k):
        key = least[slot]
        for i in range(LANES):
            key, keys[i] = minimum(key, keys[i]), maximum(key, keys[i])
        least[slot] = key


cdef inline unrolled sort_by_rank(real* keys, real* rows, Py_ssize_t count,
                                  int n_vectors) noexcept nogil:
    cdef Vector[4] padded_keys, padded_rows
    cdef Integers[4] ranks
    pad(keys, count, n_vectors, padded_keys)
    pad(rows, count, n_vectors, padded_rows)
    for v in range(n_vectors):
        ranks[v] = as_integers(splat(0))
    for i in range(count):
        for v in range(n_vectors):
            # Keys are not negative, so as integers `<=` is `<` the next one.
            bars = count_where(as_integers(padded_keys[v]), less(splat(rows[i]), padded_rows[v]))
            ranks[v] = count_where(ranks[v], integers_less(as_integers(splat(keys[i])), bars))
    for i in range(count):
        keys[(<integer*>ranks)[i]] = (<real*>padded_keys)[i]
        rows[(<integer*>ranks)[i]] = (<real*>padded_rows)[i]


cdef inline void sort_pairs(real* keys, real* rows, Py_ssize_t count, real* spare_keys,
                            real* spare_rows) noexcept nogil:
    """Quicksort by (key, row). The rows are distinct."""
    cdef uint64_t state = <uint64_t>&count + <uint64_t>keys
    while count > FEW:
        pivot = median_of_three(keys, random_below(&state, count), random_below(&state, count),
                                random_below(&state, count))
        left = partition_pairs(keys, rows, count, keys[pivot], rows[pivot], spare_keys, spare_rows)
        right = count - left
        # Recursing into the smaller side bounds the stack.
        if left < right:
            sort_pairs(keys, rows, left, spare_keys, spare_rows)
            keys, rows, count = keys + left, rows + left, right
        else:
            sort_pairs(keys + left, rows + left, right, spare_keys, spare_rows)
            count = left
    if count > FEW // 2:
        sort_by_rank(keys, rows, count, FEW // LANES)
    elif count > 1:
        sort_by_rank(keys, rows, count, FEW // 2 // LANES)


cdef inline Py_ssize_t median_of_three(const real* keys, Py_ssize_t a, Py_ssize_t b,
                                       Py_ssize_t c) noexcept nogil:
    cdef Py_ssize_t other = a if (keys[a] < keys[b]) != (keys[a] < keys[c]) else c
    return b if (keys[a] < keys[b]) == (keys[b] < keys[c]) else other


cdef inline Py_ssize_t partition_pairs(real* keys, real* rows, Py_ssize_t count, real pivot_key,
                                       real pivot_row, real* spare_keys,
                                       real* spare_rows) noexcept nogil:
    cdef Py_ssize_t left = 0, right = 0
    for v in range(vectors_in(count)):
        some_keys = load_nth(keys, v, count, INFINITE)
        some_rows = load_nth(rows, v, count, INFINITE)
        before = bits(precedes(some_keys, some_rows, splat(pivot_key), splat(pivot_row)))
        after = first_lanes(count - v * LANES) & ~before
        store_up_to(keys + left, count - v * LANES, compress(some_keys, before))
        store_up_to(rows + left, count - v * LANES, compress(some_rows, before))
        left += popcount(before)
        append(spare_keys, right, some_keys, after)
        right = append(spare_rows, right, some_rows, after)
    memcpy(keys + left, spare_keys, right * sizeof(real))
    memcpy(rows + left, spare_rows, right * sizeof(real))
    return left
