"""The one definition of each distance, for every search and matrix.

Each vector lane holds one row, and sums its terms in column order, so the bits do not depend on
the vector's width. Every step is monotone in |difference|: the same code, given the gap to a
box, yields a bound that no row in the box can beat.
"""

from knn._ending cimport end
from knn._power cimport power, power_of_two_below
from knn._simd cimport *
from knn._structs cimport *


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


cdef enum Target:
    POINTS
    PAIRS  # Each lane has a query of its own, packed like the rows.
    NEAREST_IN_BOXES  # In each column, the boxes' highs lie half a stride after their lows.
    FARTHEST_IN_BOXES
    # The roles swapped: one packed vector of queries, against rows or boxes with the stride.
    LANES_TO_POINTS
    LANES_TO_BOXES


cdef enum:
    MOST_KEYS = 24  # vectors in a tile


cdef struct Tile:
    # Some queries against some vectors of column-major rows. Callers fix the counts and the
    # target at compile time, so that the loops below unroll and the sums stay in registers.
    Target target
    const real* columns
    Py_ssize_t stride
    int n_vectors
    const real** queries
    int n_queries


cdef inline Vector row_cell(Tile tile, int q, int v, Py_ssize_t column,
                            Py_ssize_t offset) noexcept nogil:
    if tile.target >= LANES_TO_POINTS:
        return splat(tile.queries[q][column * tile.stride + offset])
    return load(tile.columns + column * tile.stride + v * LANES + offset)


cdef inline Vector query_cell(Tile tile, int q, Py_ssize_t column) noexcept nogil:
    if tile.target >= LANES_TO_POINTS:
        return load(tile.columns + column * LANES)
    if tile.target == PAIRS:
        return load(tile.queries[q] + column * tile.stride)
    return splat(tile.queries[q][column])


cdef inline Vector difference(Tile tile, int q, int v, Py_ssize_t column) noexcept nogil:
    cdef Vector high, low = row_cell(tile, q, v, column, 0), query = query_cell(tile, q, column)
    if tile.target in (POINTS, PAIRS, LANES_TO_POINTS):
        return low - query
    high = row_cell(tile, q, v, column, tile.stride // 2)
    if tile.target == FARTHEST_IN_BOXES:
        return maximum(query - low, high - query)
    return maximum(maximum(low - query, query - high), splat(0))


cdef inline Vector dissimilarity(const Metric* metric, Tile tile, int q, int v,
                                 Py_ssize_t column) noexcept nogil:
    """|difference|, or its like for a table's cell of any kind, known or not."""
    cdef Vector gap = difference(tile, q, v, column), size = absolute(gap), filler = splat(0)
    if metric.kinds[column] & NOMINAL:
        size = choose(equal(size, splat(0)), splat(0), splat(1))
    elif metric.kinds[column] & CAPPED:
        size = minimum(size, splat(1))
    if metric.gaps == NO_GAPS:
        return size
    if metric.gaps == FILL_GAPS:
        filler = maximum(row_cell(tile, q, v, metric.n_terms + column, 0),
                         query_cell(tile, q, metric.n_terms + column))
    return choose(equal(gap, gap), size, filler)


cdef inline Vector add_whole_power(Vector total, Vector size, int p, Vector weight) noexcept nogil:
    for _ in range(p - 1):
        weight = weight * size
    return fused_multiply_add(weight, size, total)


cdef inline unrolled add_term(Term term, const Metric* metric, Tile tile, int q, int v,
                              Py_ssize_t column, Vector* total) noexcept nogil:
    """The terms before ANY_CELL are its special cases, with the same bits."""
    cdef Vector gap = difference(tile, q, v, column)
    cdef Vector weight = splat((<real*>metric.weights)[column])
    if term == SQUARE:
        total[0] = fused_multiply_add(gap, gap, total[0])
    elif term == MAXIMUM:
        total[0] = maximum(total[0], absolute(gap))
    elif term == WEIGHTED_ABSOLUTE:
        total[0] = fused_multiply_add(weight, absolute(gap), total[0])
    elif term == WEIGHTED_SQUARE:
        total[0] = fused_multiply_add(weight * gap, gap, total[0])
    elif term == WEIGHTED_CUBE:
        total[0] = fused_multiply_add(weight * gap * gap, absolute(gap), total[0])
    elif term == CAPPED_ABSOLUTE:
        total[0] = fused_multiply_add(weight, minimum(absolute(gap), splat(1)), total[0])
    elif term == MISMATCH and tile.target == POINTS:
        total[0] = add_where(unequal(row_cell(tile, q, v, column, 0), query_cell(tile, q, column)),
                             total[0], weight)
    elif term == MISMATCH:
        total[0] = add_where(unequal(gap, splat(0)), total[0], weight)
    elif term == KNOWN_WEIGHT:
        total[0] = add_where(equal(gap, gap), total[0], weight)
    elif metric.whole_p:
        total[0] = add_whole_power(total[0], dissimilarity(metric, tile, q, v, column),
                                   metric.whole_p, weight)
    else:
        total[0] = maximum(total[0], dissimilarity(metric, tile, q, v, column))


cdef inline unrolled add_column(Term term, const Metric* metric, Tile tile, Py_ssize_t column,
                                Vector* totals) noexcept nogil:
    cdef int q, v
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            add_term(term, metric, tile, q, v, column, &totals[q * tile.n_vectors + v])


cdef inline unrolled add_own_term(const Metric* metric, Tile tile, Py_ssize_t column,
                                  Vector* totals) noexcept nogil:
    """Branch once for a column, to a loop that is compiled for its term."""
    cdef Term term = metric.terms[column]
    cdef Vector spilled[MOST_KEYS]
    cdef real cells = 0
    cdef int q
    if metric.gaps != NO_GAPS and term != NOTHING:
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
        copy(tile, totals, spilled)
        add_column(ANY_CELL, metric, tile, column, spilled)
        copy(tile, spilled, totals)


cdef inline unrolled copy(Tile tile, const Vector* source, Vector* target) noexcept nogil:
    cdef int q, v
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            target[q * tile.n_vectors + v] = source[q * tile.n_vectors + v]


cdef inline unrolled clear(Tile tile, Vector* totals) noexcept nogil:
    cdef int q, v
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            totals[q * tile.n_vectors + v] = splat(0)


cdef inline unrolled measure(formula_t* tag, const Metric* metric, Tile tile,
                             Vector* keys) noexcept nogil:
    """Set keys[q * n_vectors + v] to the keys from query q to vector v."""
    cdef Vector totals[MOST_KEYS]
    cdef Py_ssize_t column
    cdef int q, v
    clear(tile, totals)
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
    copy(tile, totals, keys)
    if formula_t is ByColumn:
        if metric.ending == MEAN:
            average(metric, tile, keys)


cdef inline unrolled average(const Metric* metric, Tile tile, Vector* keys) noexcept nogil:
    """Divide by the weight of the columns that count. With none, the rows are wholly unlike."""
    cdef Vector known[MOST_KEYS]
    cdef Vector weight = splat(metric.total_weight)
    cdef Py_ssize_t column
    cdef int q, v
    clear(tile, known)
    for column in range(metric.n_terms if metric.gaps == SKIP_GAPS else 0):
        add_column(KNOWN_WEIGHT, metric, tile, column, known)
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            if metric.gaps == SKIP_GAPS:
                weight = known[q * tile.n_vectors + v]
            keys[q * tile.n_vectors + v] = choose(equal(weight, splat(0)), splat(1),
                                                  keys[q * tile.n_vectors + v] / weight)


cdef inline Vector rescaled_distances(const Metric* metric, Tile tile, int q, int v) noexcept nogil:
    """Distances, root included, in units of each pair's largest difference: no power overflows."""
    cdef const real* weights = <real*>metric.weights
    cdef Vector unit = splat(0), total = splat(0), size
    cdef Py_ssize_t column
    for column in range(metric.n_terms):
        if weights[column] > 0:
            unit = maximum(unit, dissimilarity(metric, tile, q, v, column))
    if metric.whole_p:
        # Dividing by a power of two is exact, so the bits are those of the plain formula.
        unit = choose(less(unit, splat(SMALLEST)), unit, power_of_two_below(unit))
    unit = choose(equal(unit, splat(0)), splat(1), unit)
    for column in range(metric.n_terms):
        if weights[column] > 0:
            size = dissimilarity(metric, tile, q, v, column) / unit
            if metric.whole_p:
                total = add_whole_power(total, size, metric.whole_p, splat(weights[column]))
            else:
                total = fused_multiply_add(splat(weights[column]),
                                           power(size, min(metric.p, <double>LARGEST)), total)
    if metric.whole_p:
        return unit * end(metric, metric.ending, total)
    return unit * power(total, min(1 / metric.p, <double>LARGEST))
