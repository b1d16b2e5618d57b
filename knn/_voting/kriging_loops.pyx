"""Kriging weights for each query's neighbours, and the gradient of their error. See kriging.py.

Each vector lane holds one query, so the code is that of a single small linear system, and a
result does not depend on its batch. Float32 only. Callers vouch for shapes and index ranges.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from knn._kernels.memory cimport Arena, allocate, carve
from knn._kernels.pack cimport pack_vector
from knn._kernels.simd cimport (LANES, TILE_VECTORS, Vector, ceil_div, fused_multiply_add,
                                lane_sum, maximum, prefetch_all, real, round_up, splat,
                                square_root, unrolled)

BLOCK = LANES  # The functions below take ranges of blocks of so many queries.

cdef enum:
    TALL = 4  # A tile of sums stays in registers. WIDE divides this.
    WIDE = TILE_VECTORS

cdef float JITTER = 1.00003  # on the diagonal, so that rounding leaves the matrix positive


cdef struct Problem:
    const float* points
    const float* queries
    const float* scales
    const int64_t* neighbors
    Py_ssize_t count, k, d, listed  # A query lists `listed` neighbours, of which k are used.
    real signal


cdef struct Strided:  # Some rows, or some columns, of a matrix.
    const Vector* first
    Py_ssize_t line, step


cdef struct System:
    # Matrices have spare rows up to a whole tile. Those of k columns have `stride`,
    # which is odd so that the rows do not share their sets in the cache.
    Py_ssize_t k, d, stride
    Vector* offsets  # k × d, from the query
    Vector* origin  # d: the query
    Vector* factor  # the covariances' Cholesky factor, under its diagonal
    Vector* pivots  # the reciprocals of that diagonal
    Vector* lengths  # k × k: √(1 + r²) between neighbours
    Vector* squares  # each neighbour's r² from the query
    Vector* reaches  # and its √(1 + r²)
    Vector* weights
    Vector* pulls  # k
    Vector* forces  # k × WIDE
    double* sums  # by class


cdef Problem problem_of(const float[:, ::1] points, const float[:, ::1] queries,
                        const int64_t[:, :] neighbors, const float[::1] scales, float signal):
    return Problem(&points[0, 0], &queries[0, 0], &scales[0], &neighbors[0, 0], queries.shape[0],
                   neighbors.shape[1], points.shape[1], neighbors.strides[0] // 8, signal)


cdef void lay_out(System* system, Arena* arena, bint learns, Py_ssize_t n_sums) noexcept:
    cdef size_t column = sizeof(Vector) * round_up(system.k, TALL)
    system.offsets = <Vector*>carve(arena, column * system.d + TALL * sizeof(Vector))
    system.factor = <Vector*>carve(arena, column * system.stride)
    system.pivots, system.squares = <Vector*>carve(arena, column), <Vector*>carve(arena, column)
    system.reaches, system.weights = <Vector*>carve(arena, column), <Vector*>carve(arena, column)
    system.pulls = <Vector*>carve(arena, column)
    system.forces = <Vector*>carve(arena, column * WIDE)
    system.origin = <Vector*>carve(arena, system.d * sizeof(Vector))
    system.lengths = <Vector*>carve(arena, column * system.stride) if learns else NULL
    system.sums = <double*>carve(arena, n_sums * sizeof(double))


cdef System new_system(const Problem* problem, bint learns, Py_ssize_t n_sums) except *:
    """Its memory starts at `offsets`."""
    cdef System system
    cdef Arena arena = Arena(NULL, 0)
    system.k, system.d, system.stride = problem.k, problem.d, problem.k | 1
    lay_out(&system, &arena, learns, n_sums)
    arena.used = max(arena.used, 4096)  # `allocate` aligns only whole pages.
    arena.memory = <char*>allocate(arena.used)
    if not arena.memory:
        raise MemoryError("There is no memory for weighing the neighbours.")
    memset(arena.memory, 0, arena.used)
    arena.used = 0
    lay_out(&system, &arena, learns, n_sums)
    return system


cdef inline unrolled multiply_tile(Strided left, Strided right, Py_ssize_t length,
                                   Vector* products) noexcept nogil:
    """products[i * WIDE + j] is the dot product of line i of `left` and line j of `right`."""
    cdef Vector[TALL * WIDE] sums
    for i in range(TALL * WIDE):
        sums[i] = splat(0)
    for at in range(length):
        for i in range(TALL):
            for j in range(WIDE):
                sums[i * WIDE + j] = fused_multiply_add(
                    left.first[i * left.line + at * left.step],
                    right.first[j * right.line + at * right.step], sums[i * WIDE + j])
    for i in range(TALL * WIDE):
        products[i] = sums[i]


cdef void gather(System* system, const Problem* problem, Py_ssize_t block) noexcept nogil:
    """The last query fills any spare lanes."""
    cdef const real* rows[LANES]
    cdef Py_ssize_t[LANES] queries
    cdef Py_ssize_t d = problem.d
    cdef Vector square
    cdef Vector* origin = system.origin
    for lane in range(LANES):
        queries[lane] = min(block * LANES + lane, problem.count - 1)
        rows[lane] = <real*>problem.queries + queries[lane] * d
    pack_vector(rows, d, <real*>origin, LANES)
    for i in range(problem.k):
        for lane in range(LANES):
            listed = problem.neighbors + queries[lane] * problem.listed
            rows[lane] = <real*>problem.points + listed[i] * d
            prefetch_all(problem.points + listed[min(i + 2, problem.k - 1)] * d, min(4 * d, 256))
        offset, square = system.offsets + i * d, splat(0)
        pack_vector(rows, d, <real*>offset, LANES)
        for column in range(d):
            offset[column] = (offset[column] - origin[column]) * splat(problem.scales[column])
            square = fused_multiply_add(offset[column], offset[column], square)
        system.squares[i], system.reaches[i] = square, square_root(square + splat(1))


cdef void factorize(System* system, real signal) noexcept nogil:
    """Cholesky's method, on the covariances of the neighbours' differences from the query."""
    cdef Vector[TALL * WIDE] products, known
    cdef Vector* factor = system.factor
    cdef Py_ssize_t k = system.k, d = system.d, stride = system.stride
    for down in range(ceil_div(k, TALL)):
        top = down * TALL
        for across in range(ceil_div(min(top + TALL, k), WIDE)):
            left = across * WIDE
            multiply_tile(Strided(system.offsets + top * d, d, 1),
                          Strided(system.offsets + left * d, d, 1), d, products)
            multiply_tile(Strided(factor + top * stride, stride, 1),
                          Strided(factor + left * stride, stride, 1), left, known)
            for j in range(WIDE):
                for i in range(TALL):
                    if left + j <= top + i < k:
                        settle(system, signal, top + i, left, j, products[i * WIDE + j],
                               known[i * WIDE + j])


cdef inline unrolled settle(System* system, real signal, Py_ssize_t i, Py_ssize_t left, int column,
                            Vector product, Vector known) noexcept nogil:
    """One entry of the factor. `known` is the part of its covariance that earlier tiles explain."""
    cdef Py_ssize_t j = left + column, stride = system.stride
    cdef Vector length, covariance
    for at in range(column):
        known = fused_multiply_add(system.factor[i * stride + left + at],
                                   system.factor[j * stride + left + at], known)
    if i == j:
        covariance = splat(2 * JITTER * signal) * (system.reaches[i] - splat(1))
        system.pivots[i] = splat(1) / square_root(splat(1) + maximum(covariance - known, splat(0)))
        return
    length = system.squares[i] + system.squares[j] - splat(2) * product
    length = square_root(splat(1) + maximum(length, splat(0)))
    if system.lengths:
        system.lengths[i * stride + j] = length
    covariance = splat(signal) * (system.reaches[i] + system.reaches[j] - length - splat(1))
    system.factor[i * stride + j] = (covariance - known) * system.pivots[j]


cdef void solve(const System* system, Vector* values) noexcept nogil:
    cdef Vector value
    for i in range(system.k):
        row, value = system.factor + i * system.stride, splat(0)
        for j in range(i):
            value = fused_multiply_add(row[j], values[j], value)
        values[i] = (values[i] - value) * system.pivots[i]
    for i in range(system.k - 1, -1, -1):
        row, value = system.factor + i * system.stride, values[i] * system.pivots[i]
        values[i] = value
        for j in range(i):
            values[j] = values[j] - row[j] * value


cdef void find_weights(System* system, const Problem* problem, Py_ssize_t block) noexcept nogil:
    """Of all weights that sum to 1, those whose expected error is least."""
    cdef Vector total = splat(0)
    gather(system, problem, block)
    factorize(system, problem.signal)
    for i in range(system.k):
        system.weights[i] = splat(1)
    solve(system, system.weights)
    for i in range(system.k):
        total = total + system.weights[i]
    for i in range(system.k):
        system.weights[i] = system.weights[i] / total


def weigh(tuple given, float[:, ::1] weights, Py_ssize_t start, Py_ssize_t stop):
    """`given` is (points, queries, neighbors, scales, signal)."""
    cdef Problem problem = problem_of(given[0], given[1], given[2], given[3], given[4])
    cdef System system = new_system(&problem, False, 0)
    with nogil:
        for block in range(start, stop):
            find_weights(&system, &problem, block)
            for lane in range(min(problem.count - block * LANES, <Py_ssize_t>LANES)):
                for i in range(problem.k):
                    weights[block * LANES + lane, i] = (<real*>system.weights)[i * LANES + lane]
    free(system.offsets)


cdef inline void add_votes(const float* weights, Py_ssize_t step, const int64_t* listed,
                           Py_ssize_t k, const int64_t* codes, const double* values,
                           double* sums) noexcept nogil:
    cdef double total = 0
    for i in range(k):  # In float32 they sum to 1 only roughly.
        total += weights[i * step]
    total = 1 / total
    for i in range(k):
        sums[codes[listed[i]]] += weights[i * step] * total * values[listed[i]]


def add_up(const float[:, ::1] weights, const int64_t[:, :] neighbors, const int64_t[::1] codes,
           const double[::1] values, double[:, ::1] sums, Py_ssize_t start, Py_ssize_t stop):
    """For queries `start:stop`, add each neighbour's weighted value to the sum of its code."""
    with nogil:
        for query in range(start, stop):
            add_votes(&weights[query, 0], 1, &neighbors[query, 0], weights.shape[1], &codes[0],
                      &values[0], &sums[query, 0])


def differentiate(tuple given, const int64_t[::1] own_rows, const int64_t[::1] codes,
                  const double[::1] values, Py_ssize_t width, double[::1] errors,
                  double[:, ::1] gradients, Py_ssize_t start, Py_ssize_t stop):
    """Each query's squared error against its own row's target, and each block's gradient of those.

    A gradient is by the log of the signal, and then by the logs of the d scales; or if it has room,
    by the d × d entries of a further map, at the identity.
    """
    cdef Problem problem = problem_of(given[0], given[1], given[2], given[3], given[4])
    cdef System system = new_system(&problem, True, width)
    with nogil:
        for block in range(start, stop):
            find_weights(&system, &problem, block)
            memset(system.pulls, 0, problem.k * sizeof(Vector))
            for lane in range(min(problem.count - block * LANES, <Py_ssize_t>LANES)):
                query = block * LANES + lane
                errors[query] = pull(&system, lane, problem.neighbors + query * problem.listed,
                                     own_rows[query], &codes[0], &values[0])
            solve(&system, system.pulls)
            gradients[block, 0] = problem.signal * link(&system)
            stretch(&system, problem.signal, gradients.shape[1] > problem.d + 1,
                    &gradients[block, 1])
    free(system.offsets)


cdef double pull(System* system, Py_ssize_t lane, const int64_t* listed, int64_t own,
                 const int64_t* codes, const double* values) noexcept nogil:
    """One query's squared error, and how it moves as weight goes to each neighbour."""
    cdef const float* weights = <float*>system.weights + lane
    cdef double* misses = system.sums  # All 0 between queries.
    cdef double mean = 0
    add_votes(weights, LANES, listed, system.k, codes, values, misses)
    misses[codes[own]] -= values[own]
    for i in range(system.k):
        mean += weights[i * LANES] * misses[codes[listed[i]]] * values[listed[i]]
    for i in range(system.k):
        (<real*>system.pulls)[i * LANES + lane] = 2 * (
            misses[codes[listed[i]]] * values[listed[i]] - mean)
    cdef double error = mean - misses[codes[own]] * values[own]
    misses[codes[own]] = 0
    for i in range(system.k):
        misses[codes[listed[i]]] = 0
    return max(error, 0.0)


cdef double link(System* system) noexcept nogil:
    """Overwrite `factor` with the Laplacian of the error's slopes by each pair's r².

    Returns the slope by the signal.
    """
    cdef Vector slope, total = splat(0)
    cdef Vector* laplacian = system.factor
    cdef Py_ssize_t stride = system.stride
    for i in range(system.k):
        total = total - system.pulls[i] * (system.reaches[i] - splat(1))
        laplacian[i * stride + i] = splat(0) - system.pulls[i] / system.reaches[i]
        for j in range(i):
            slope = system.weights[i] * system.pulls[j] + system.weights[j] * system.pulls[i]
            total = fused_multiply_add(slope, system.lengths[i * stride + j] - splat(1), total)
            slope = slope / system.lengths[i * stride + j]
            laplacian[i * stride + j] = laplacian[j * stride + i] = splat(0) - slope
            laplacian[i * stride + i] = laplacian[i * stride + i] + slope
            laplacian[j * stride + j] = laplacian[j * stride + j] + slope
    return lane_sum(total)


cdef void stretch(System* system, double signal, bint is_full, double* gradient) noexcept nogil:
    """offsetsᵀ · Laplacian · offsets, or its diagonal."""
    cdef Vector[TALL * WIDE] products
    cdef Py_ssize_t k = system.k, d = system.d, stride = system.stride
    for across in range(ceil_div(d, WIDE)):
        left = across * WIDE
        for down in range(ceil_div(k, TALL)):
            multiply_tile(Strided(system.factor + down * TALL * stride, stride, 1),
                          Strided(system.offsets + left, 1, d), k,
                          system.forces + down * TALL * WIDE)
        for down in range(0 if is_full else left // TALL, left // TALL + 1):
            top = down * TALL
            multiply_tile(Strided(system.offsets + top, 1, d), Strided(system.forces, 1, WIDE), k,
                          products)
            for j in range(left, min(left + WIDE, d)):
                for i in range(top if is_full else j, min(top + TALL, j + 1)):
                    slope = signal * lane_sum(products[(i - top) * WIDE + j - left])
                    if is_full:
                        gradient[i * d + j] = gradient[j * d + i] = slope
                    else:
                        gradient[j] = slope
