"""From a description of a metric to the constants that the kernels read."""

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, log2, pow, sqrt
from libc.stdint cimport uint8_t

from .structs cimport (ABSOLUTES, ANY_CELL, ARC, BY_COLUMN, CAPPED, CAPPED_ABSOLUTE, COSINE,
                       FILL_MISSING, MAXIMA, MAXIMUM, MEAN, MISMATCH, MOST_WHOLE_P, NOMINAL,
                       NOTHING, NO_MISSING, NO_ROOT, RESCALED, SQUARE, SQUARES, SQUARE_ROOT,
                       WEIGHTED_ABSOLUTE, WEIGHTED_CUBE, WEIGHTED_SQUARE, WHOLE_ROOT, Kernels,
                       Metric, Missing, Root, Term)


cdef struct IndexSpec:
    const Kernels* kernels
    size_t itemsize
    Py_ssize_t n, d, bounded
    double p
    const double* weights  # or NULL
    const uint8_t* kinds  # or NULL
    Missing missing
    Root root  # WHOLE_ROOT stands for any p-th root.
    Py_ssize_t leaf_size  # 0 for the default
    int build_threads
    bint adopts


cdef inline void choose_formula(Metric* metric, const IndexSpec* spec) noexcept nogil:
    cdef double p = spec.p, weight, lightest = INFINITY, heaviest = 0, total = 0
    cdef bint weighted = False
    metric.p, metric.missing, metric.root = p, spec.missing, spec.root
    metric.whole_p = <int>p if 1 <= p <= MOST_WHOLE_P and p == <int>p else 0
    metric.tabular = spec.kinds != NULL or spec.missing != NO_MISSING
    metric.n_terms = spec.d // 2 if spec.missing == FILL_MISSING else spec.d
    if not spec.weights:
        lightest = heaviest = 1
        total = min(metric.n_terms, 1 << 24) if spec.itemsize == 4 else metric.n_terms
    for column in range(metric.n_terms if spec.weights else 0):
        weight = spec.weights[column]
        weighted |= weight != 1
        total = rounded(total + rounded(weight, spec.itemsize), spec.itemsize)
        if weight > 0:
            lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    metric.total_weight = total
    metric.weight_octaves = log2(max(heaviest, 1.0)) - log2(min(lightest, 1.0)) if weighted else 0
    if not metric.whole_p and p != INFINITY:
        metric.formula = RESCALED
    elif weighted or metric.tabular or metric.whole_p > 2:
        metric.formula = BY_COLUMN
    else:
        metric.formula = SQUARES if p == 2 else ABSOLUTES if p == 1 else MAXIMA
    if spec.root == WHOLE_ROOT and metric.whole_p <= 2:
        metric.root = SQUARE_ROOT if p == 2 else NO_ROOT
    set_safe_spans(metric, spec, lightest, heaviest)


cdef inline void set_safe_spans(Metric* metric, const IndexSpec* spec, double lightest,
                                double heaviest) noexcept nogil:
    """Set the ranges of a query's span s within which each formula may be used.

    Overflow. No difference exceeds s, so a key is at most s^p Σ w and a distance s (Σ w)^(1/p).
    These are held under a quarter and a half of the largest number, as rounding the d steps of a
    sum adds only a factor of 1 + d ε / 2, with ε the machine epsilon.

    Underflow. A term w δ^p and its partial products stay normal numbers if δ is at least
    δ₀ = (smallest / min(w, 1))^(1/p). No span rules out smaller differences, since numbers near 0
    are arbitrarily close. Asking for s ≥ m δ₀ / ε confines the loss to differences under ε s / m.
    Distinct numbers of size x differ by at least ε x / 2, so with m = 256, coordinates above
    s / 128 lose nothing. That margin is a choice, and for p ≤ 2 it costs nothing: the least span in
    float32 is 2^-32 (`smallest` is 2^-126 and ε is 2^-23). For p = 4 it would be 0.7, and send
    ordinary data to the slow formula, so higher powers take m = 1.
    """
    cdef bint single = spec.itemsize == 4
    cdef double smallest = FLT_MIN if single else DBL_MIN, largest = FLT_MAX if single else DBL_MAX
    cdef double p = metric.p, epsilon = FLT_EPSILON if single else DBL_EPSILON
    cdef double margin = 256 if p <= 2 else 1  # m above
    if spec.root in (MEAN, COSINE, ARC):
        # Terms are at most 1 or 4, and whatever underflows is negligible beside that.
        metric.least_plain_span = metric.least_span = 0
        metric.most_plain_span = metric.most_span = INFINITY
        return
    # The rescaled formula needs only the distance, and its ratio to the span, to be in range.
    cdef double most_ratio = pth_root(metric.total_weight, p), least_ratio = pth_root(heaviest, p)
    metric.most_span = largest / 2 / max(most_ratio, 1.0) if most_ratio < largest / 2 else 0
    metric.least_span = (0 if least_ratio >= 1 else smallest / least_ratio
                         if least_ratio > smallest else INFINITY)
    metric.least_plain_span, metric.most_plain_span = metric.least_span, metric.most_span
    if metric.whole_p and metric.formula != ABSOLUTES:
        # The plain one also needs the power of a difference that is not negligible beside it.
        metric.most_plain_span = pth_root(largest / 4 / max(metric.total_weight, 1.0), p)
        metric.least_plain_span = pth_root(smallest / min(lightest, 1.0), p) / epsilon * margin
    if spec.root == NO_ROOT:
        metric.least_span, metric.most_span = metric.least_plain_span, metric.most_plain_span


cdef inline void describe_columns(const Metric* metric, const IndexSpec* spec) noexcept nogil:
    """Fill the metric's zeroed arrays."""
    cdef double weight, stretch
    for column in range(metric.n_terms):
        weight = spec.weights[column] if spec.weights else 1
        stretch = weight if weight == 0 or weight == 1 else pth_root(weight, spec.p)
        put(metric.weights, column, weight, spec.itemsize)
        put(metric.stretches, column, stretch, spec.itemsize)
        metric.kinds[column] = spec.kinds[column] if spec.kinds else 0
        metric.terms[column] = cheapest_term(spec.p, weight, metric.kinds[column])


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


cdef inline double pth_root(double value, double p) noexcept nogil:
    return sqrt(value) if p == 2 else pow(value, 1 / p)


cdef inline double rounded(double value, size_t itemsize) noexcept nogil:
    return <double><float>value if itemsize == 4 else value


cdef inline void put(void* array, Py_ssize_t i, double value, size_t itemsize) noexcept nogil:
    if itemsize == 4:
        (<float*>array)[i] = <float>value
    else:
        (<double*>array)[i] = value
