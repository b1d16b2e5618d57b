"""The loss and gradient of NCA, and of LMNN, over each row's listed neighbours. Float32 only."""

from libc.math cimport expf, log
from libc.stdint cimport int64_t

from knn._kernels.matrix_product cimport multiply_tile
from knn._kernels.simd cimport (INFINITE, LANES, Vector, ceil_div, fused_multiply_add, lane_sum,
                                load, prefetch, real, splat, store, vectors_in)


cdef enum:
    MOST_LISTED = 256
    PRODUCT_ROWS = 8
    PRODUCT_DEPTH = 256

cdef double OUTLIER_FLOOR = 0.05  # of NCA's probability: a hopeless row must not steer the metric


def accumulate(const float[:, ::1] points, const int64_t[:, ::1] neighbors,
               const int64_t[::1] classes, Py_ssize_t n_targets, float[:, ::1] gradient,
               Py_ssize_t start, Py_ssize_t stop):
    """Return the loss of rows `start:stop`, and add half its derivative to `gradient`.

    The loss is LMNN's if the first `n_targets` neighbours are targets and the rest impostors, and
    NCA's if there are no targets. A row that is listed as its own neighbour is an unused place.
    Rows of `points` are a multiple of 16 wide.
    """
    cdef real[MOST_LISTED] squares, slopes
    cdef Py_ssize_t count = neighbors.shape[1], width = points.shape[1]
    cdef double loss = 0
    if count > MOST_LISTED:
        raise ValueError(f"A row can have at most {MOST_LISTED} listed neighbours.")
    with nogil:
        for row in range(start, stop):
            listed = &neighbors[row, 0]
            for j in range(count):
                prefetch(&points[neighbors[min(row + 1, stop - 1), j], 0])
                squares[j] = squared_distance(<real*>&points[row, 0], <real*>&points[listed[j], 0],
                                              width)
            if n_targets:
                loss += margin_loss(row, listed, squares, n_targets, count, slopes)
            else:
                loss += softmax_loss(row, listed, &classes[0], squares, count, slopes)
            for j in range(count):
                if slopes[j] != 0:
                    pull(<real*>&points[row, 0], <real*>&points[listed[j], 0], slopes[j], width,
                         <real*>&gradient[row, 0], <real*>&gradient[listed[j], 0])
    return loss


cdef inline real squared_distance(const real* a, const real* b, Py_ssize_t width) noexcept nogil:
    cdef Vector total = splat(0)
    for v in range(width // LANES):
        diff = load(a + v * LANES) - load(b + v * LANES)
        total = fused_multiply_add(diff, diff, total)
    return lane_sum(total)


cdef inline void pull(const real* a, const real* b, real slope, Py_ssize_t width,
                      real* gradient_a, real* gradient_b) noexcept nogil:
    for v in range(vectors_in(width)):
        i = v * LANES
        force = (load(a + i) - load(b + i)) * splat(slope)
        store(gradient_a + i, load(gradient_a + i) + force)
        store(gradient_b + i, load(gradient_b + i) - force)


cdef double softmax_loss(Py_ssize_t row, const int64_t* listed, const int64_t* classes,
                         const real* squares, Py_ssize_t count, real* slopes) noexcept nogil:
    """-log of the chance that a neighbour, drawn in proportion to exp(-d²), shares the class."""
    cdef real least = INFINITE
    cdef double total = 0, right = 0
    for j in range(count):
        least = min(least, squares[j] if listed[j] != row else INFINITE)
    for j in range(count):
        slopes[j] = expf(least - squares[j]) if listed[j] != row and squares[j] - least < 14 else 0
        total += slopes[j]
        right += slopes[j] * (classes[listed[j]] == classes[row])
    right /= total
    cdef double factor = 1 / (total * (right + OUTLIER_FLOOR))
    for j in range(count):
        slopes[j] *= factor * ((classes[listed[j]] == classes[row]) - right)
    return -log((right + OUTLIER_FLOOR) / (1 + OUTLIER_FLOOR))


cdef double margin_loss(Py_ssize_t row, const int64_t* listed, const real* squares,
                        Py_ssize_t n_targets, Py_ssize_t count, real* slopes) noexcept nogil:
    """The targets' d², plus how far each impostor comes within a margin of 1 of each target."""
    cdef double loss = 0
    cdef real excess, violated
    for j in range(count):
        slopes[j] = 0
    for target in range(n_targets):
        if listed[target] == row:
            continue
        loss += squares[target]
        slopes[target] = 1
        for j in range(n_targets, count):
            excess = 1 + squares[target] - squares[j]
            violated = (excess > 0) & (listed[j] != row)
            loss += violated * excess
            slopes[target] += violated
            slopes[j] -= violated
    return loss


def multiply(const float[:, :] left, const float[:, ::1] right, float[:, ::1] product,
             Py_ssize_t start, Py_ssize_t stop):
    """Rows `start:stop` of left @ right, which is a multiple of 16 wide.

    BLAS would do, but between calls its threads spin on the cores that ours need.
    """
    cdef Vector[PRODUCT_ROWS] sums
    cdef const real* rows[PRODUCT_ROWS]
    cdef Py_ssize_t step = left.strides[1] // 4
    with nogil:
        for block in range(ceil_div(left.shape[1], PRODUCT_DEPTH)):
            first = block * PRODUCT_DEPTH
            last = min(first + PRODUCT_DEPTH, left.shape[1])
            for tile in range(ceil_div(stop - start, PRODUCT_ROWS)):
                row = start + tile * PRODUCT_ROWS
                for i in range(PRODUCT_ROWS):
                    rows[i] = <real*>&left[min(row + i, stop - 1), first]
                for v in range(vectors_in(right.shape[1])):
                    column = v * LANES
                    multiply_tile(rows, PRODUCT_ROWS, step, <real*>&right[first, column],
                                  right.strides[0] // 4, 1, last - first, sums)
                    for i in range(PRODUCT_ROWS):
                        if row + i < stop:
                            if first:
                                sums[i] = sums[i] + load(<real*>&product[row + i, column])
                            store(<real*>&product[row + i, column], sums[i])
