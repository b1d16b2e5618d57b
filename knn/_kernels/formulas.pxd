"""The one definition of each distance, for every search and matrix.

Each vector lane holds one row, and sums its terms in column order, so the bits do not depend on
the vector's width. Every step is monotone in |difference|: the same code, given the distance to
a box, yields a bound that no row in the box can beat.
"""

from .missing_cells cimport add_known_weight, least_in_boxes, missing_cost
from .power cimport power, power_of_two_below
from .root cimport take_root
from .simd cimport (LANES, LARGEST, SMALLEST, Vector, absolute, add_where, bits, choose, equal,
                    fused_multiply_add, less, maximum, minimum, real, splat, unequal, unrolled)
from .structs cimport (ANY_CELL, CAPPED, CAPPED_ABSOLUTE, MAXIMUM, MEAN, MISMATCH, NOMINAL, NOTHING,
                       NO_MISSING, RESCALED, SKIP_MISSING, SQUARE, SQUARES, WEIGHTED_ABSOLUTE,
                       WEIGHTED_CUBE, WEIGHTED_SQUARE, Formula, Index, Metric, Term)
from .tile cimport (MOST_KEYS, NEAREST_IN_BOXES, PAIRS, POINTS, Target, Tile, clear_keys,
                    copy_keys, difference, query_cell, row_cell)


# Tags that pick the formula at compile time. Only their types matter.
ctypedef struct Squares:
    char unused
ctypedef struct Absolutes:
    char unused
ctypedef struct Maxima:
    char unused
ctypedef struct ByColumn:
    char unused
ctypedef struct Rescaled:
    char unused

ctypedef fused formula_t:
    Squares
    Absolutes
    Maxima
    ByColumn
    Rescaled


cdef inline Vector dissimilarity(const Metric* metric, Tile tile, int q, int v,
                                 Py_ssize_t column) noexcept nogil:
    """|difference|, or its like for a table's cell of any kind, known or not."""
    cdef Vector diff = difference(tile, q, v, column), size = absolute(diff)
    if metric.kinds[column] & NOMINAL:
        size = choose(equal(size, splat(0)), splat(0), splat(1))
    elif metric.kinds[column] & CAPPED:
        size = minimum(size, splat(1))
    if metric.missing == NO_MISSING:
        return size
    if tile.target == NEAREST_IN_BOXES:
        return least_in_boxes(metric, tile, q, v, column, size)
    return choose(equal(diff, diff), size, missing_cost(metric, tile, q, v, column))


cdef inline Vector add_whole_power(Vector total, Vector size, int p, Vector weight) noexcept nogil:
    for _ in range(p - 1):
        weight = weight * size
    return fused_multiply_add(weight, size, total)


cdef inline unrolled add_term(Term term, const Metric* metric, Tile tile, int q, int v,
                              Py_ssize_t column, Vector* total) noexcept nogil:
    """The terms before ANY_CELL are its special cases, with the same bits."""
    cdef Vector diff = difference(tile, q, v, column)
    cdef Vector weight = splat((<real*>metric.weights)[column])
    if term == SQUARE:
        total[0] = fused_multiply_add(diff, diff, total[0])
    elif term == MAXIMUM:
        total[0] = maximum(total[0], absolute(diff))
    elif term == WEIGHTED_ABSOLUTE:
        total[0] = fused_multiply_add(weight, absolute(diff), total[0])
    elif term == WEIGHTED_SQUARE:
        total[0] = fused_multiply_add(weight * diff, diff, total[0])
    elif term == WEIGHTED_CUBE:
        total[0] = fused_multiply_add(weight * diff * diff, absolute(diff), total[0])
    elif term == CAPPED_ABSOLUTE:
        total[0] = fused_multiply_add(weight, minimum(absolute(diff), splat(1)), total[0])
    elif term == MISMATCH and tile.target == POINTS:
        total[0] = add_where(unequal(row_cell(tile, q, v, column, 0), query_cell(tile, q, column)),
                             total[0], weight)
    elif term == MISMATCH:
        total[0] = add_where(unequal(diff, splat(0)), total[0], weight)
    elif metric.whole_p:
        total[0] = add_whole_power(total[0], dissimilarity(metric, tile, q, v, column),
                                   metric.whole_p, weight)
    else:
        total[0] = maximum(total[0], dissimilarity(metric, tile, q, v, column))


cdef inline unrolled add_column(Term term, const Metric* metric, Tile tile, Py_ssize_t column,
                                Vector* totals) noexcept nogil:
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            add_term(term, metric, tile, q, v, column, &totals[q * tile.n_vectors + v])


cdef inline unrolled add_own_term(const Metric* metric, Tile tile, Py_ssize_t column,
                                  Vector* totals) noexcept nogil:
    """Branch once for a column, to a loop that is compiled for its term."""
    cdef Term term = metric.terms[column]
    cdef Vector[MOST_KEYS] spilled
    cdef real cells = 0
    if metric.missing != NO_MISSING and term != NOTHING:
        for q in range(tile.n_queries):
            cells += tile.queries[q][column]
        if cells != cells or tile.target == PAIRS:
            term = ANY_CELL
    if term == MISMATCH:
        add_column(MISMATCH, metric, tile, column, totals)
    elif term == SQUARE:
        add_column(SQUARE, metric, tile, column, totals)
    elif term == MAXIMUM:
        add_column(MAXIMUM, metric, tile, column, totals)
    elif term == WEIGHTED_ABSOLUTE:
        add_column(WEIGHTED_ABSOLUTE, metric, tile, column, totals)
    elif term == WEIGHTED_SQUARE:
        add_column(WEIGHTED_SQUARE, metric, tile, column, totals)
    elif term == WEIGHTED_CUBE:
        add_column(WEIGHTED_CUBE, metric, tile, column, totals)
    elif term == CAPPED_ABSOLUTE:
        add_column(CAPPED_ABSOLUTE, metric, tile, column, totals)
    elif term == ANY_CELL:
        # These loops do not unroll, which would pin `totals` in memory for the others too.
        copy_keys(tile, totals, spilled)
        add_column(ANY_CELL, metric, tile, column, spilled)
        copy_keys(tile, spilled, totals)


cdef inline unrolled measure(formula_t* formula, const Metric* metric, Tile tile,
                             Vector* keys) noexcept nogil:
    """Set keys[q * n_vectors + v] to the keys from query q to vector v."""
    cdef Vector[MOST_KEYS] totals
    clear_keys(tile, totals)
    if formula_t is Rescaled:
        for q in range(tile.n_queries):
            for v in range(tile.n_vectors):
                totals[q * tile.n_vectors + v] = rescaled_distances(metric, tile, q, v)
    else:
        for column in range(metric.n_terms):
            if formula_t is Squares:
                add_column(SQUARE, metric, tile, column, totals)
            elif formula_t is Absolutes:
                # Multiplying by a weight of 1 is faster than adding: it uses idle units.
                add_column(WEIGHTED_ABSOLUTE, metric, tile, column, totals)
            elif formula_t is Maxima:
                add_column(MAXIMUM, metric, tile, column, totals)
            else:
                add_own_term(metric, tile, column, totals)
    copy_keys(tile, totals, keys)
    if formula_t is ByColumn:
        if metric.root == MEAN:
            average(metric, tile, keys)


cdef inline unrolled average(const Metric* metric, Tile tile, Vector* keys) noexcept nogil:
    """Divide by the weight of the columns that count. With none, the rows are wholly unlike."""
    cdef Vector[MOST_KEYS] known
    cdef Vector weight = splat(metric.total_weight)
    clear_keys(tile, known)
    for column in range(metric.n_terms if metric.missing == SKIP_MISSING else 0):
        add_known_weight(metric, tile, column, known)
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            if metric.missing == SKIP_MISSING:
                weight = known[q * tile.n_vectors + v]
            keys[q * tile.n_vectors + v] = choose(equal(weight, splat(0)), splat(1),
                                                  keys[q * tile.n_vectors + v] / weight)


cdef inline Vector rescaled_distances(const Metric* metric, Tile tile, int q, int v) noexcept nogil:
    """Distances, root included, in units of each pair's largest difference: no power overflows."""
    cdef const real* weights = <real*>metric.weights
    cdef Vector unit = splat(0), total = splat(0)
    for column in range(metric.n_terms):
        if weights[column] > 0:
            unit = maximum(unit, dissimilarity(metric, tile, q, v, column))
    if metric.whole_p:
        # Dividing by a power of two is exact, so the bits are those of the plain formula.
        unit = choose(less(unit, splat(SMALLEST)), unit, power_of_two_below(unit))
    unit = choose(equal(unit, splat(0)), splat(1), unit)
    # A normal power of two has an exact reciprocal, and multiplying by that is quicker.
    cdef bint multiplies = metric.whole_p and not bits(less(unit, splat(SMALLEST)))
    cdef Vector reciprocal = splat(1) / unit
    for column in range(metric.n_terms):
        if weights[column] > 0:
            size = dissimilarity(metric, tile, q, v, column)
            size = size * reciprocal if multiplies else size / unit
            if metric.whole_p:
                total = add_whole_power(total, size, metric.whole_p, splat(weights[column]))
            else:
                total = fused_multiply_add(splat(weights[column]),
                                           power(size, min(metric.p, <double>LARGEST)), total)
    if metric.whole_p:
        return unit * take_root(metric, metric.root, total)
    return unit * power(total, min(1 / metric.p, <double>LARGEST))


cdef inline unrolled measure_vector(const Index* index, Formula formula, Target target,
                                    const real* panel, const real* query,
                                    Vector* keys) noexcept nogil:
    """The keys of one packed vector of rows."""
    cdef Tile tile = Tile(target, panel, LANES, 1, &query, 1)
    if formula == RESCALED:
        measure(<Rescaled*>NULL, &index.metric, tile, keys)
    elif formula == SQUARES:
        measure(<Squares*>NULL, &index.metric, tile, keys)
    else:
        measure(<ByColumn*>NULL, &index.metric, tile, keys)


cdef inline double pair_cost(const Index* index) noexcept nogil:
    """Nanoseconds for one distance, roughly."""
    return (index.metric.n_terms + 4) * (4 if index.metric.formula == RESCALED else 0.25) / LANES
