"""From a description of a metric to the constants that the kernels read."""

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport uint8_t

from knn._structs cimport *


cdef enum:
    MOST_WHOLE_P = 8


cdef struct Recipe:
    const Kernels* kernels
    size_t itemsize
    Py_ssize_t n, d, bounded
    double p
    const double* weights  # or NULL
    const uint8_t* kinds  # or NULL
    Gaps gaps
    Ending ending  # WHOLE_ROOT stands for any p-th root.
    Py_ssize_t leaf_size  # 0 for the default
    int build_threads


cdef inline void choose_formula(Metric* metric, const Recipe* recipe) noexcept nogil:
    cdef double p = recipe.p, weight, lightest = INFINITY, heaviest = 0, total = 0
    cdef bint weighted = False
    cdef Py_ssize_t column
    metric.p, metric.gaps, metric.ending = p, recipe.gaps, recipe.ending
    metric.whole_p = <int>p if 1 <= p <= MOST_WHOLE_P and p == <int>p else 0
    metric.tabular = recipe.kinds != NULL or recipe.gaps != NO_GAPS
    metric.n_terms = recipe.d // 2 if recipe.gaps == FILL_GAPS else recipe.d
    if not recipe.weights:
        lightest = heaviest = 1
        total = min(metric.n_terms, 1 << 24) if recipe.itemsize == 4 else metric.n_terms
    for column in range(metric.n_terms if recipe.weights else 0):
        weight = recipe.weights[column]
        weighted |= weight != 1
        total = rounded(total + rounded(weight, recipe.itemsize), recipe.itemsize)
        if weight > 0:
            lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    metric.total_weight = total
    if not metric.whole_p and p != INFINITY:
        metric.formula = RESCALED
    elif weighted or metric.tabular or metric.whole_p > 2:
        metric.formula = BY_COLUMN
    else:
        metric.formula = SQUARES if p == 2 else ABSOLUTES if p == 1 else MAXIMA
    if recipe.ending == WHOLE_ROOT and metric.whole_p <= 2:
        metric.ending = SQUARE_ROOT if p == 2 else AS_IS
    set_reaches(metric, recipe, lightest, heaviest)


cdef inline void set_reaches(Metric* metric, const Recipe* recipe, double lightest,
                             double heaviest) noexcept nogil:
    cdef bint single = recipe.itemsize == 4
    cdef double smallest = FLT_MIN if single else DBL_MIN, largest = FLT_MAX if single else DBL_MAX
    cdef double p = metric.p
    if recipe.ending in (MEAN, COSINE, ARC):
        # Terms are at most 1 or 4, and whatever underflows is negligible beside that.
        metric.least_plain_reach = metric.least_reach = 0
        metric.most_plain_reach = metric.most_reach = INFINITY
        return
    # The rescaled formula needs only the distance, and its ratio to the reach, to be in range.
    cdef double most_ratio = root(metric.total_weight, p), least_ratio = root(heaviest, p)
    metric.most_reach = largest / 2 / max(most_ratio, 1.0) if most_ratio < largest / 2 else 0
    metric.least_reach = (0 if least_ratio >= 1 else smallest / least_ratio
                          if least_ratio > smallest else INFINITY)
    metric.least_plain_reach, metric.most_plain_reach = metric.least_reach, metric.most_reach
    if metric.whole_p and metric.formula != ABSOLUTES:
        # The plain one also needs the power of a difference that is not negligible beside it.
        metric.most_plain_reach = root(largest / 4 / max(metric.total_weight, 1.0), p)
        metric.least_plain_reach = (root(smallest / min(lightest, 1.0), p)
                                    / (FLT_EPSILON if single else DBL_EPSILON)
                                    * (256 if p <= 2 else 1))
    if recipe.ending == AS_IS:
        metric.least_reach, metric.most_reach = metric.least_plain_reach, metric.most_plain_reach


cdef inline void describe_columns(const Metric* metric, const Recipe* recipe) noexcept nogil:
    """Fill the metric's zeroed arrays."""
    cdef Py_ssize_t column
    cdef double weight, stretch
    for column in range(metric.n_terms):
        weight = recipe.weights[column] if recipe.weights else 1
        stretch = weight if weight == 0 or weight == 1 else root(weight, recipe.p)
        put(metric.weights, column, weight, recipe.itemsize)
        put(metric.stretches, column, stretch, recipe.itemsize)
        metric.kinds[column] = recipe.kinds[column] if recipe.kinds else 0
        metric.terms[column] = cheapest_term(recipe.p, weight, metric.kinds[column])


cdef inline Term cheapest_term(double p, double weight, uint8_t kind) noexcept nogil:
    if weight == 0:
        return NOTHING
    if kind == NOMINAL and p != INFINITY:
        return MISMATCH
    if kind == CAPPED and p == 1:
        return CAPPED_ABSOLUTE
    if kind:
        return ANY_CELL
    if p == 2:
        return SQUARE if weight == 1 else WEIGHTED_SQUARE
    return (WEIGHTED_ABSOLUTE if p == 1 else WEIGHTED_CUBE if p == 3
            else MAXIMUM if p == INFINITY else ANY_CELL)


cdef inline double root(double value, double p) noexcept nogil:
    return sqrt(value) if p == 2 else pow(value, 1 / p)


cdef inline double rounded(double value, size_t itemsize) noexcept nogil:
    return <double><float>value if itemsize == 4 else value


cdef inline void put(void* array, Py_ssize_t i, double value, size_t itemsize) noexcept nogil:
    if itemsize == 4:
        (<float*>array)[i] = <float>value
    else:
        (<double*>array)[i] = value
