"""Turn neighbours, sorted nearest first, into votes and averages.

Each query is summed in neighbour order, so a result does not depend on its batch. Callers vouch for
shapes and index ranges, and that a query's weights are at most 1, and not all 0. `found` and
`ballots` are as in votes.py. A query whose list may end inside a tie that matters is marked in
`unfinished`, unless that is None.
"""

from cython cimport floating
from libc.math cimport isfinite, nextafter
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from knn._runtime.native_index cimport address
from knn._voting.shared_places cimport (Ballot, tie_at, tie_key, untied_until, vote_of, weight_at,
                                        weight_of)
from knn._voting.tie_break cimport FIRST, NEAREST, RANDOM, Candidate, wins_tie

TIE_RULES = {"nearest": NEAREST, "first": FIRST, "random": RANDOM}
cdef double ROUNDING = 2.0 ** -40  # Shares such as thirds make equal votes differ by less.


cdef struct Lists:  # Those of all queries, in C order.
    const void* distances
    bint is_single  # Whether they are float32.
    const int64_t* indices
    const int64_t* counts
    const double* weights
    const int64_t* ks
    uint8_t* unfinished
    Py_ssize_t width, steps
    int rule


cdef struct Votes:
    double* totals  # By class code, and all 0 between queries.
    double* saved  # By candidate, from before a tie that only some of the ks cut through.
    const double* class_weights
    const int64_t* class_sizes
    Candidate* candidates  # The classes that have votes.
    Py_ssize_t size


cdef Lists lists_of(ballots, str rule) except *:
    (distances, indices, counts, _, _, unfinished), weights, _, ks, _ = <tuple>ballots
    return Lists(address(distances), distances.itemsize == 4, <int64_t*>address(indices),
                 <int64_t*>address(counts), <double*>address(weights), <int64_t*>address(ks),
                 <uint8_t*>address(unfinished), distances.shape[1], len(ks), TIE_RULES[rule])


cdef inline Ballot ballot_of(const Lists* lists, Py_ssize_t query) noexcept nogil:
    cdef Ballot ballot = Ballot(lists.distances, lists.is_single, lists.counts, lists.weights,
                                lists.width, lists.rule != FIRST)
    ballot.distances = <char*>lists.distances + query * lists.width * (4 if lists.is_single else 8)
    if ballot.counts:
        ballot.counts += query * lists.width
    if ballot.weights:
        ballot.weights += query * lists.ks[lists.steps - 1]
    return ballot


cdef inline void cast(Votes* votes, Candidate candidate, double vote) noexcept nogil:
    # Stored always and kept only if new: a branch here would be mispredicted.
    votes.candidates[votes.size] = candidate
    votes.size += (votes.totals[candidate.code] == 0) & (vote > 0)
    votes.totals[candidate.code] += vote


cdef inline double support(const Votes* votes, Py_ssize_t candidate) noexcept nogil:
    code = votes.candidates[candidate].code
    return votes.totals[code] * votes.class_weights[code]


cdef inline Py_ssize_t find_winner(const Votes* votes, int rule, uint64_t draw) noexcept nogil:
    """The candidate with the most support, with `rule` deciding among equals."""
    cdef Py_ssize_t winner = 0
    cdef double most = support(votes, 0), slack = 0 if rule == FIRST else ROUNDING, own
    for i in range(1, votes.size):
        own = support(votes, i)
        if own >= most * (1 - slack) and (own > most * (1 + slack) or wins_tie(
                rule, votes.candidates[i], votes.candidates[winner], votes.class_sizes, draw)):
            winner, most = i, own
    return winner


cdef bint is_decided(const Votes* votes, double to_come) noexcept nogil:
    """Whether votes of this weight could not change the winner, whichever classes they are for."""
    cdef double most = 0, second = 0
    for i in range(votes.size):
        most, second = max(most, support(votes, i)), max(second, min(most, support(votes, i)))
    return most > (second + to_come) * (1 + 2 * ROUNDING)


cdef inline void write_shares(const Votes* votes, Py_ssize_t winner, double* shares) noexcept nogil:
    """Store each candidate's share of the vote, such that the first largest is the winner's."""
    cdef double total = 0
    for i in range(votes.size):
        total += support(votes, i)
    cdef double top = support(votes, winner) / total, raised = top
    for i in range(votes.size):
        code = votes.candidates[i].code
        shares[code] = min(support(votes, i) / total, top)
        if code < votes.candidates[winner].code and shares[code] == top:
            raised = nextafter(top, 2)
    shares[votes.candidates[winner].code] = raised


cdef inline bint elect(Votes* votes, const Lists* lists, Py_ssize_t query, const int64_t* codes,
                       uint64_t draw, int64_t* winners, double* shares) noexcept nogil:
    """Whether the query's list was long enough."""
    cdef Ballot ballot = ballot_of(lists, query)
    cdef const int64_t* rows = lists.indices + query * lists.width
    cdef Py_ssize_t entry = 0, place = 0, untied = untied_until(&ballot, 0)  # The first not cast.
    cdef double weight
    for step in range(lists.steps):
        k, whole = lists.ks[step], -1
        while place < k and entry < lists.width:
            if entry < untied:
                for i in range(entry, min(k, untied)):
                    cast(votes, Candidate(codes[rows[i]], i), weight_at(&ballot, i))
                entry = place = min(k, untied)
                continue
            tie = tie_at(&ballot, entry, place)
            weight = weight_of(&tie, &ballot, k)
            if tie.stop == lists.width and lists.unfinished and (
                    shares or place + tie.rows < k or not is_decided(votes, weight)):
                return False
            if place + tie.rows > k or tie.stop == lists.width:  # A later k casts it again.
                whole = votes.size
                for i in range(whole):
                    votes.saved[i] = votes.totals[votes.candidates[i].code]
            for i in range(entry, tie.stop):
                cast(votes, Candidate(codes[rows[i]], entry), vote_of(&tie, &ballot, i, weight))
            if whole >= 0:
                break
            entry, place, untied = tie.stop, place + tie.rows, untied_until(&ballot, tie.stop)
        winner = find_winner(votes, lists.rule, draw)
        winners[step] = votes.candidates[winner].code
        if shares and step == lists.steps - 1:
            write_shares(votes, winner, shares)
        if whole >= 0:
            for i in range(votes.size):
                votes.totals[votes.candidates[i].code] = votes.saved[i] if i < whole else 0
            votes.size = whole
    return True


def tally(ballots, labels, str rule, winners, shares, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `winners` for each of the rising ks.

    The zeroed `shares`, unless it is None, gets the last k's.
    """
    cdef Lists lists = lists_of(ballots, rule)
    _, label_codes, class_weights, class_sizes = <tuple>labels
    cdef Py_ssize_t classes = len(class_weights)
    cdef const int64_t* codes = <int64_t*>address(label_codes)
    cdef const uint64_t* draws = <uint64_t*>address(ballots[2])
    cdef int64_t* won = <int64_t*>address(winners)
    cdef double* split = <double*>address(shares)
    cdef Votes votes = Votes(NULL, NULL, <double*>address(class_weights),
                             <int64_t*>address(class_sizes), NULL, 0)
    votes.totals = <double*>calloc(classes + 1, 2 * sizeof(double) + sizeof(Candidate))
    if not votes.totals:
        raise MemoryError("There is no memory left to count votes in.")
    votes.saved, votes.candidates = votes.totals + classes, <Candidate*>(votes.totals + 2 * classes)
    with nogil:
        for query in range(start, stop):
            votes.size = 0
            if not elect(&votes, &lists, query, codes, draws[query] if draws else 0,
                         won + query * lists.steps, split + query * classes if split else NULL):
                lists.unfinished[query] = True
            for i in range(votes.size):
                votes.totals[votes.candidates[i].code] = 0
    free(votes.totals)


cdef inline bint average_column(const Lists* lists, Py_ssize_t query, const double* targets,
                                Py_ssize_t columns, double unit, double* means) noexcept nogil:
    """Whether no sum overflowed, with the weights times `unit`."""
    cdef Ballot ballot = ballot_of(lists, query)
    cdef const int64_t* rows = lists.indices + query * lists.width
    cdef Py_ssize_t entry = 0, place = 0, untied = untied_until(&ballot, 0)  # The first not added.
    cdef double weight, whole_weight = 0, whole_sum = 0, total = 0, weighted_sum = 0, mean
    for step in range(lists.steps):
        k = lists.ks[step]
        while place < k and entry < lists.width:
            total, weighted_sum = whole_weight, whole_sum
            if entry < untied:
                for i in range(entry, min(k, untied)):
                    total += weight_at(&ballot, i) * unit
                    weighted_sum += weight_at(&ballot, i) * unit * targets[rows[i] * columns]
                entry = place = min(k, untied)
            else:
                tie = tie_at(&ballot, entry, place)
                if tie.stop == lists.width and lists.unfinished:
                    lists.unfinished[query] = True
                    return True
                weight = weight_of(&tie, &ballot, k) * unit
                total += weight
                for i in range(entry, tie.stop):
                    weighted_sum += vote_of(&tie, &ballot, i, weight) * targets[rows[i] * columns]
                if place + tie.rows > k:
                    break
                entry, place, untied = tie.stop, place + tie.rows, untied_until(&ballot, tie.stop)
            whole_weight, whole_sum = total, weighted_sum
        if not isfinite(weighted_sum) and unit == 1:
            return False
        mean = weighted_sum / total
        means[step * columns] = mean if isfinite(mean) else nextafter(mean, 0)  # It rounded up.
    return True


def average(ballots, targets, str rule, means, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `means` with the mean targets at each of the rising ks."""
    cdef Lists lists = lists_of(ballots, rule)
    cdef Py_ssize_t columns = targets.shape[1]
    cdef const double* values = <double*>address(targets)
    cdef double* results = <double*>address(means)
    cdef double unit
    with nogil:
        for query in range(start, stop):
            for column in range(columns):
                unit = 1
                while not average_column(&lists, query, values + column, columns, unit,
                                         results + query * lists.steps * columns + column):
                    unit = 2.0 ** -33  # k is below 2³¹, so no sum can overflow now.


def spread(const floating[:, ::1] distances, const int64_t[:, ::1] counts, floating[:, ::1] places):
    """Fill each place with its entry's distance. Places past the list repeat the last."""
    cdef Py_ssize_t entry, taken, last = distances.shape[1] - 1
    with nogil:
        for query in range(places.shape[0]):
            entry, taken = 0, counts[query, 0]
            for place in range(places.shape[1]):
                while taken <= place and entry < last:
                    entry += 1
                    taken += counts[query, entry]
                places[query, place] = distances[query, entry]


def mark_ties(const floating[:, ::1] distances, const floating[:] others, uint8_t[:, ::1] tied):
    """Whether each of a query's distances ties with its value in `others`."""
    with nogil:
        for query in range(distances.shape[0]):
            for entry in range(distances.shape[1]):
                tied[query, entry] = tie_key(distances[query, entry]) == tie_key(others[query])


def invert(const floating[:, :] distances, double[:, ::1] weights):
    """Fill `weights` in proportion to 1/d. Neighbours at distance 0 share the whole vote."""
    cdef double nearest
    with nogil:
        for row in range(distances.shape[0]):
            # Relative to the nearest, since 1/d overflows for a tiny d.
            nearest = distances[row, 0]
            for i in range(distances.shape[1]):
                weights[row, i] = nearest / distances[row, i] if distances[row, i] > 0 else 1
