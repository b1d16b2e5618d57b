"""An index's life, without the GIL: its metric's constants, its memory, and its build."""

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, pow
from libc.string cimport memset

from knn._structs cimport *


cdef enum:
    MOST_ROWS = 2130706431  # as many as there are row tags in float32
    MOST_WHOLE_P = 8


cdef struct Recipe:
    const Kernels* kernels
    size_t itemsize
    Py_ssize_t n, d
    double p
    const double* weights  # or NULL
    bint squared
    Py_ssize_t leaf_size  # 0 for the default
    int build_threads


cdef struct Handle:
    Index index
    const Kernels* kernels
    size_t itemsize, size


cdef inline Handle* new_handle(const Recipe* recipe) noexcept nogil:
    """An index that awaits its rows, in one allocation that `free` releases. NULL if that fails."""
    cdef Handle draft
    cdef Arena arena = Arena(NULL, 0)
    lay_out_handle(&draft, recipe, &arena)
    arena = Arena(<char*>allocate(arena.used), 0)
    if not arena.memory:
        return NULL
    cdef Handle* handle = <Handle*>arena.memory
    lay_out_handle(handle, recipe, &arena)
    cdef const Metric* metric = &handle.index.metric
    cdef Py_ssize_t column
    cdef double weight
    # Padding is zero, so that vectors may run over it.
    memset(metric.weights, 0, <char*>handle.index.lows - <char*>metric.weights)
    for column in range(recipe.d):
        weight = recipe.weights[column] if recipe.weights else 1
        put(metric.weights, column, weight, recipe.itemsize)
        put(metric.stretches, column, pow(weight, 1 / recipe.p) if weight != 0 and weight != 1
            else weight, recipe.itemsize)
    return handle


cdef inline void lay_out_handle(Handle* handle, const Recipe* recipe, Arena* arena) noexcept nogil:
    cdef Index* index = &handle.index
    carve(arena, sizeof(Handle))
    handle.kernels, handle.itemsize = recipe.kernels, recipe.itemsize
    index.n, index.d = recipe.n, recipe.d
    index.leaf_size, index.build_threads = recipe.leaf_size, recipe.build_threads
    choose_formula(&index.metric, recipe)
    index.metric.weights = carve(arena, recipe.d * recipe.itemsize)
    index.metric.stretches = carve(arena, recipe.d * recipe.itemsize)
    index.lows = carve(arena, recipe.d * recipe.itemsize)
    index.highs = carve(arena, recipe.d * recipe.itemsize)
    recipe.kernels.lay_out(index, arena)
    handle.size = arena.used


cdef inline void put(void* array, Py_ssize_t i, double value, size_t itemsize) noexcept nogil:
    if itemsize == 4:
        (<float*>array)[i] = <float>value
    else:
        (<double*>array)[i] = value


cdef inline void choose_formula(Metric* metric, const Recipe* recipe) noexcept nogil:
    cdef double p = recipe.p, weight, lightest = INFINITY, heaviest = 0, total = 0
    cdef bint weighted = False
    cdef Py_ssize_t column
    for column in range(recipe.d if recipe.weights else 1):
        weight = recipe.weights[column] if recipe.weights else 1
        weighted |= weight == 0 if p == INFINITY else weight != 1
        total += weight if recipe.weights else recipe.d
        if weight > 0:
            lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    metric.p = p
    metric.whole_p = <int>p if 1 <= p <= MOST_WHOLE_P and p == <int>p else 0
    if p == INFINITY and not weighted:
        metric.formula = MAXIMA
    elif not metric.whole_p:
        metric.formula = RESCALED
    elif weighted or p > 2:
        metric.formula = POWERS
    else:
        metric.formula = SQUARES if p == 2 else ABSOLUTES
    metric.ending = (AS_IS if metric.whole_p < 2 or recipe.squared
                     else SQUARE_ROOT if p == 2 else WHOLE_ROOT)
    set_reaches(metric, recipe, lightest, heaviest, total)


cdef inline void set_reaches(Metric* metric, const Recipe* recipe, double lightest,
                             double heaviest, double total) noexcept nogil:
    cdef bint single = recipe.itemsize == 4
    cdef double smallest = FLT_MIN if single else DBL_MIN, largest = FLT_MAX if single else DBL_MAX
    cdef double root = 1 / metric.p
    # The rescaled formula needs only the distance, and its ratio to the reach, to be in range.
    cdef double most_ratio = pow(total, root), least_ratio = pow(heaviest, root)
    metric.most_reach = largest / 2 / max(most_ratio, 1.0) if most_ratio < largest / 2 else 0
    metric.least_reach = (0 if least_ratio >= 1 else smallest / least_ratio
                          if least_ratio > smallest else INFINITY)
    metric.least_plain_reach, metric.most_plain_reach = metric.least_reach, metric.most_reach
    if metric.formula == SQUARES or metric.formula == POWERS:
        # The plain one also needs the power of a difference that is not negligible beside it.
        metric.most_plain_reach = pow(largest / 4 / max(total, 1.0), root)
        metric.least_plain_reach = (pow(smallest / min(lightest, 1.0), root)
                                    / (FLT_EPSILON if single else DBL_EPSILON)
                                    * (256 if metric.p <= 2 else 1))
    if recipe.squared:
        metric.least_reach, metric.most_reach = metric.least_plain_reach, metric.most_plain_reach
