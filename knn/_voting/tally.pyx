"""Turn neighbours, sorted nearest first, into votes and averages.

Each row is summed in neighbour order, so a result does not depend on its batch. Callers vouch for
shapes and index ranges, and that a row's weights are at most 1, and not all 0.
"""

from cython cimport floating
from libc.math cimport isfinite, nextafter
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from knn._voting.tie_break cimport FIRST, NEAREST, RANDOM, mix, wins_tie

TIE_RULES = {"nearest": NEAREST, "first": FIRST, "random": RANDOM}


cdef struct Votes:
    double* totals  # By class code, and all 0 between queries.
    const double* class_weights
    int64_t* candidates  # The classes that have votes, by their nearest neighbour.
    Py_ssize_t size


cdef inline void add_vote(Votes* votes, int64_t code, double weight) noexcept nogil:
    # Stored always and kept only if new: a branch here would be mispredicted.
    votes.candidates[votes.size] = code
    votes.size += (votes.totals[code] == 0) & (weight > 0)
    votes.totals[code] += weight


cdef inline double support(const Votes* votes, int64_t code) noexcept nogil:
    return votes.totals[code] * votes.class_weights[code]


cdef inline int64_t find_winner(const Votes* votes, int rule, uint64_t draw) noexcept nogil:
    """The class with the most support, with `rule` deciding among equals."""
    cdef int64_t winner = votes.candidates[0]
    cdef double most = support(votes, winner)
    cdef uint64_t tied = 1
    for i in range(1, votes.size):
        code = votes.candidates[i]
        if support(votes, code) > most:
            winner, most, tied = code, support(votes, code), 1
        elif rule != NEAREST and support(votes, code) == most:
            tied += 1
            if wins_tie(rule, code, winner, tied, draw):
                winner = code
    return winner


cdef inline void write_shares(const Votes* votes, int64_t winner, double* shares) noexcept nogil:
    """Store each candidate's share of the vote, such that the first largest is the winner's."""
    cdef double total = 0
    for i in range(votes.size):
        total += support(votes, votes.candidates[i])
    cdef double top = support(votes, winner) / total
    shares[winner] = top
    for i in range(votes.size):
        code = votes.candidates[i]
        if code != winner:
            shares[code] = support(votes, code) / total
            if code < winner and shares[code] == top:
                shares[winner] = nextafter(top, 2)


def tally(const int64_t[:, :] indices, const double[:, :] weights, const int64_t[::1] codes,
          const double[::1] class_weights, int rule, const uint64_t[::1] draws,
          const int64_t[::1] ks, int64_t[:, ::1] winners, double[:, ::1] shares, Py_ssize_t start,
          Py_ssize_t stop):
    """Fill rows `start:stop` of `winners` for each of the rising `ks`.

    The zeroed `shares`, unless it is None, gets the last k's.
    `weights` is None for equal votes, and `draws` is None unless the rule is random.
    """
    cdef bint weighted = weights is not None, drawn = draws is not None, shared = shares is not None
    cdef Votes votes
    votes.class_weights = &class_weights[0]
    votes.totals = <double*>calloc(class_weights.shape[0], sizeof(double))
    votes.candidates = <int64_t*>calloc(class_weights.shape[0] + 1, sizeof(int64_t))
    try:
        if votes.totals == NULL or votes.candidates == NULL:
            raise MemoryError("There is no memory left to count votes in.")
        with nogil:
            for row in range(start, stop):
                votes.size = 0
                for step in range(ks.shape[0]):
                    for i in range(ks[step - 1] if step else 0, ks[step]):
                        add_vote(&votes, codes[indices[row, i]], weights[row, i] if weighted else 1)
                    winners[row, step] = find_winner(&votes, rule, draws[row] if drawn else 0)
                if shared:
                    write_shares(&votes, winners[row, ks.shape[0] - 1], &shares[row, 0])
                for i in range(votes.size):
                    votes.totals[votes.candidates[i]] = 0
    finally:
        free(votes.totals)
        free(votes.candidates)


def average(const int64_t[:, :] indices, const double[:, :] weights, const double[:, ::1] targets,
            const int64_t[::1] ks, double[:, :, ::1] means, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `means` with the mean target at each of the rising `ks`."""
    cdef bint weighted = weights is not None
    cdef double weight, total, weighted_sum, mean
    with nogil:
        for row in range(start, stop):
            for column in range(targets.shape[1]):
                total = weighted_sum = 0
                for step in range(ks.shape[0]):
                    for i in range(ks[step - 1] if step else 0, ks[step]):
                        weight = weights[row, i] if weighted else 1
                        total += weight
                        weighted_sum += weight * targets[indices[row, i], column]
                    mean = weighted_sum / total
                    if not isfinite(mean):
                        # The sum overflowed. Dividing first cannot, but rounds more.
                        mean = 0
                        for i in range(ks[step]):
                            weight = weights[row, i] if weighted else 1
                            mean += weight / total * targets[indices[row, i], column]
                        if not isfinite(mean):
                            mean = nextafter(mean, 0)  # Rounded up past the largest number.
                    means[row, step, column] = mean


def invert(const floating[:, :] distances, double[:, ::1] weights):
    """Fill `weights` in proportion to 1/d. Neighbours at distance 0 share the whole vote."""
    cdef double nearest
    with nogil:
        for row in range(distances.shape[0]):
            # Relative to the nearest, since 1/d overflows for a tiny d.
            nearest = distances[row, 0]
            for i in range(distances.shape[1]):
                weights[row, i] = nearest / distances[row, i] if distances[row, i] > 0 else 1


def hash_rows(const floating[:, :] rows, uint64_t seed, uint64_t[::1] draws):
    """Fill `draws` with random bits that depend only on the seed and each row's values."""
    cdef uint64_t bits, state
    cdef double value
    with nogil:
        for row in range(rows.shape[0]):
            state = mix(seed + 0x9E3779B97F4A7C15ULL)
            for column in range(rows.shape[1]):
                value = rows[row, column] if rows[row, column] != 0 else 0  # -0 is 0.
                memcpy(&bits, &value, sizeof(bits))
                state = mix(state + bits)
            draws[row] = state
