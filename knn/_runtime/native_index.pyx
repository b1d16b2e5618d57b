"""Python's side of the kernels: owns an index's memory, and runs its work without the GIL.

Callers pass aligned C-ordered arrays of the right type and size. Only `query_few`, `count_few`
and `list_few` take anything: they answer at the least overhead, or else return None.
"""

from cpython.buffer cimport (PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release,
                             PyObject_GetBuffer)
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from knn._kernels.handle cimport (MOST_ROWS, begin_search, build_cost, build_serially, is_valid_k,
                                  new_handle, query_cost)
from knn._kernels.listing cimport (Listing, begin_listing, count_range, count_to_offsets,
                                   list_range, listing_cost)
from knn._kernels.memory cimport Arena, allocate
from knn._kernels.metric_setup cimport IndexSpec
from knn._kernels.screen_pairing cimport LONGEST_LIST, Pairing, PairKernels
from knn._kernels.stash cimport free_stash
from knn._kernels.structs cimport (ARC, BY_FAR_SEARCH, BY_PACKET, BY_PAIRS, BY_REUSE, BY_SCAN,
                                   BY_SCREEN, BY_SIEVE, BY_WALK, BY_WAVE, CAPPED, COSINE,
                                   FILL_MISSING, HAS_MISSING, LOAD_ROWS, MEAN, NOMINAL, NOT_FINITE,
                                   NO_MEMORY, NO_MISSING, NO_ROOT, OK, SKIP_MISSING, WHOLE_ROOT,
                                   Arrangement, Index, Kernels, Search, Status)
from knn._runtime.job cimport Range, Work
from knn._runtime.pool cimport Outcome, is_short, run_inline, share, thread_count

import numpy

from knn._runtime.dispatch import build_of
from knn._runtime.errors import RowError, check_finite
from knn._runtime.limits import available_memory, check_memory
from knn._runtime.progress import Progress
from knn._runtime.records import StoredRows, need
from knn._runtime.threads import run


cdef enum:
    QUERY_BATCH = 192  # Brute force shares each pass over the rows among this many queries.
    FIRST_REVIEW = 512  # queries; fewer repay no sieve
    CALL_QUERIES = 8  # Reading the codes from memory, once a call, costs about so many queries.
    MOST_SIFTED_K = 256  # With more neighbours, too many rows would pass a sieve.
    PAIRING_TRIALS = 12  # rows
    ENTRY_CELLS = 12288  # of the rows, to repay each place in a row's list: wide/graph-gauss
    PAIRING_SHARE = 4  # The lists take at most one such part of the memory.
    SMALL_BUILD = 4096  # rows
    PIECE_BYTES = 1 << 21  # of stored rows, which each thread holds at a time
    NUMBERED_PIECE = 1 << 16  # rows whose stored numbers fill one block of the file
    FEW_RESULTS = 1 << 16  # which surely fit in memory
    STASH_SHARE = 16  # A stash takes at most one such part of the memory.
    FIRST_COUNTED_PAIRS = 0x7FFFFFFF  # of a query and a row; above MOST_ROWS
    FEW_TIME = 1_000_000  # nanoseconds, beside which the general way's checks cost nothing
    BRIEF_TIME = 1000  # nanoseconds that are not worth releasing the GIL for

cdef struct StoreHead:
    # How both `Tree` and `RowStore` begin, in any precision.
    const void* cells
    Py_ssize_t stride  # only in a tree

cdef struct Building:
    Handle* handle
    const void* rows
    void* scratch
    int stage

cdef struct Counting:
    Listing* listing
    Py_ssize_t first  # the query that is the job's item 0

cdef struct PairSearching:
    const PairKernels* kernels
    const Index* index
    const Search* search
    Pairing pairing


cdef object empty = numpy.empty, zeros = numpy.zeros, ndarray = numpy.ndarray
cdef object int64 = numpy.dtype(numpy.int64)
cdef object float32 = numpy.dtype(numpy.float32), float64 = numpy.dtype(numpy.float64)

KINDS = {"nominal": NOMINAL, "capped": CAPPED, "has_missing": HAS_MISSING}
PATHS = {"walk": BY_WALK, "scan": BY_SCAN, "screen": BY_SCREEN, "packet": BY_PACKET,
         "wave": BY_WAVE, "reuse": BY_REUSE, "far": BY_FAR_SEARCH, "sieve": BY_SIEVE,
         "pairs": BY_PAIRS}

cdef dict ROOTS = {"root": WHOLE_ROOT, "none": NO_ROOT, "mean": MEAN, "cosine": COSINE, "arc": ARC}
cdef dict MISSING_RULES = {None: NO_MISSING, "skip": SKIP_MISSING, "fill": FILL_MISSING}
cdef const Kernels* tables[3][2]  # by algorithm, and by whether the precision is double


cdef const Kernels* find_kernels(Algorithm algorithm, size_t itemsize) except NULL:
    cdef const Kernels** table = &tables[<int>algorithm][itemsize == 8]
    if not table[0]:
        build = build_of("_kdtree" if algorithm == TREE else "_distances", 8 * itemsize)
        table[0] = <Kernels*>PyCapsule_GetPointer(build.matrix_kernels if algorithm == VIEW
                                                  else build.kernels, NULL)
    return table[0]


cdef const Kernels* found_kernels(Algorithm algorithm, size_t itemsize) noexcept nogil:
    """What `find_kernels` returned before."""
    return tables[<int>algorithm][itemsize == 8]


cdef const PairKernels* find_pair_kernels(size_t itemsize) except NULL:
    build = build_of("_distances", 8 * itemsize)
    return <PairKernels*>PyCapsule_GetPointer(build.pair_kernels, NULL)


cdef void* address(array) except? NULL:
    """The memory of an array, or NULL for None. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef inline int64_t* integers(array) except? NULL:
    return <int64_t*>address(array)


cdef Rows plain_rows(array) except *:
    """A point or a matrix, if the kernels can take it as it is and it is not empty."""
    cdef Rows rows = Rows(NULL, 0, 0, 0, False)
    cdef Py_buffer view
    if type(array) is not ndarray:
        return rows
    dtype = array.dtype
    if not (dtype is float64 or dtype is float32 or dtype == float64 or dtype == float32):
        return rows
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    if (1 <= view.ndim <= 2 and view.len and <size_t>view.buf % view.itemsize == 0
            and PyBuffer_IsContiguous(&view, b"C")):
        rows = Rows(view.buf, view.shape[0] if view.ndim == 2 else 1, view.shape[view.ndim - 1],
                    view.itemsize, view.ndim == 1)
    PyBuffer_Release(&view)
    return rows


def plain_width(X):
    """The columns of a matrix that the kernels can take as it is, or else 0."""
    cdef Rows rows = plain_rows(X)
    return 0 if rows.is_point else rows.columns


cdef bint is_thread_count(n_jobs) noexcept:
    return n_jobs is None or type(n_jobs) is int and (n_jobs > 0 or n_jobs == -1)


cdef long as_count(k) noexcept:
    """-1 for anything but a Python int that fits."""
    cdef int overflow = 0
    return PyLong_AsLongAndOverflow(k, &overflow) if type(k) is int else -1


cdef bint is_radius(r) except -1:
    return r is None or (isinstance(r, float) or type(r) is int) and 0 <= r < 2.0 ** 53


cdef IndexSpec spec_for(Algorithm algorithm, Rows rows, metric) except *:
    if not rows.count:
        raise TypeError("The kernels take only aligned, C-ordered arrays of floats.")
    if rows.count > MOST_ROWS:
        raise ValueError(f"X has {rows.count:,} rows, and an index holds {MOST_ROWS:,} at most.")
    _, p, root, weights, kinds, _, missing = <tuple>metric
    return IndexSpec(find_kernels(algorithm, rows.itemsize), rows.itemsize, rows.count,
                     rows.columns, rows.count, p, <double*>address(weights),
                     <uint8_t*>address(kinds), MISSING_RULES[missing], ROOTS[root], 0, 1, False)


cdef Arrangement as_arrangement(arrays) except *:
    order, columns, values = arrays or (None, None, None)
    return Arrangement(<int32_t*>address(order), <int32_t*>address(columns), address(values))


cdef bint list_anew(const int32_t* rows, Py_ssize_t count, uint8_t* listed, Py_ssize_t n) noexcept:
    """Set each row's bit, or fail if it is set or beyond `n`. The GIL keeps other threads out."""
    for i in range(count):
        row = rows[i]
        if not 0 <= row < n or listed[row >> 3] >> (row & 7) & 1:
            return False
        listed[row >> 3] |= 1 << (row & 7)
    return True


cdef Search search_of(queries, radii) except *:
    cdef Search search
    memset(&search, 0, sizeof(Search))
    search.queries, search.radii = address(queries), address(radii)
    search.radius_step = radii is not None and radii.size > 1
    return search


cdef int check(Status status, rows, str name, Py_ssize_t row) except -1:
    """Name the cause of a kernel's refusal: it checks as it goes, and reports only a status.

    `rows` are None for an index's own, and `row` is negative if it is not known.
    """
    if status == OK:
        return 0
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the search's working space.")
    if status == NOT_FINITE and rows is not None:
        check_finite(rows, name)
    advice = "overflow or underflow the precision. Rescale the data."
    if rows is None or row < 0:
        raise ValueError(f"X has values whose distances {advice}")
    raise RowError(name, "has, at", row, None, f", values whose distances to the data {advice}")


cdef Status build_task(void* context, Range* items) noexcept nogil:
    cdef const Building* job = <Building*>context
    return job.handle.kernels.build(&job.handle.index, job.rows, job.scratch, job.stage,
                                    items.start, items.stop)


cdef Status search_task(void* context, Range* items) noexcept nogil:
    cdef const Searching* job = <Searching*>context
    cdef Search search = job.search[0]
    search.watch = &items.watch
    return job.kernels.search(job.index, &search, job.first + items.start, job.first + items.stop,
                              &items.bad_item)


cdef Status meet_task(void* context, Range* items) noexcept nogil:
    cdef const PairSearching* job = <PairSearching*>context
    return job.kernels.meet(&job.pairing, job.index, items.start, items.stop)


cdef Status paired_task(void* context, Range* items) noexcept nogil:
    cdef const PairSearching* job = <PairSearching*>context
    cdef Search search = job.search[0]
    search.watch = &items.watch
    return job.kernels.search(&job.pairing, job.index, &search, items.start, items.stop,
                              &items.bad_item)


cdef Status count_task(void* context, Range* items) noexcept nogil:
    cdef const Counting* job = <Counting*>context
    cdef Search search = job.listing.search[0]
    search.watch = &items.watch
    return count_range(job.listing, &search, job.first + items.start, job.first + items.stop,
                       &items.bad_item)


cdef Status list_task(void* context, Range* items) noexcept nogil:
    cdef Search search = (<Listing*>context).search[0]
    search.watch = &items.watch
    return list_range(<Listing*>context, &search, items.start, items.stop, &items.bad_item)


cdef class NativeIndex:
    """A built index. Only `of` makes one that can be searched."""

    @staticmethod
    def of(bint is_tree, X, metric, Py_ssize_t leaf_size, n_jobs, arrangement, bint adopts):
        """A tree's `X` may be `StoredRows`. A scan that `adopts` keeps `X` in place of a copy."""
        cdef NativeIndex built = NativeIndex.__new__(NativeIndex)
        cdef Rows rows = plain_rows(X)
        if is_tree and not rows.values and isinstance(X, StoredRows):
            rows = Rows(NULL, X.shape[0], X.shape[1], X.dtype.itemsize, False)
        cdef IndexSpec spec = spec_for(TREE if is_tree else BRUTE, rows, metric)
        spec.leaf_size, spec.adopts = leaf_size, adopts
        if adopts:
            built.adopted = X
        if spec.n > SMALL_BUILD:
            spec.build_threads = thread_count(n_jobs)
        built.dtype, built.maps_rows = X.dtype, metric.row_map is not None
        built.review_at = PY_SSIZE_T_MAX if is_tree else FIRST_REVIEW
        built.build(&spec, X, "X", n_jobs, arrangement)
        return built

    def __dealloc__(self):
        free(self.handle)

    cdef build(self, IndexSpec* spec, X, str name, n_jobs, arrangement):
        self.handle = new_handle(spec)
        if not self.handle:
            raise MemoryError(f"There is not enough memory to index {X.nbytes:,} bytes of rows.")
        order = None
        if arrangement is not None:
            if isinstance(arrangement[0], StoredRows):
                order, arrangement = arrangement[0], (None, *arrangement[1:])
            self.handle.index.given = as_arrangement(arrangement)
        if type(X) is not ndarray:
            self.read_pieces(X, order, n_jobs)
            self.share_stages(None, name, n_jobs, 1)
        elif is_thread_count(n_jobs) and is_short(build_cost(self.handle)):
            check(build_serially(self.handle, address(X)), X, name, -1)
        else:
            self.share_stages(X, name, n_jobs, 0)

    cdef read_pieces(self, stored, order, n_jobs):
        """A tree's first stage, on rows that are read a piece at a time, as any `order` is."""
        cdef Py_ssize_t n = self.handle.index.n, size = self.handle.index.d * self.handle.itemsize
        cdef Py_ssize_t step = (PIECE_BYTES // (size * LOAD_ROWS) + 1) * LOAD_ROWS
        if order is not None:
            step, listed = NUMBERED_PIECE, zeros(n // 8 + 1, numpy.uint8)

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t first, last
            cdef size_t origin  # where row 0 would lie
            cdef Index index = self.handle.index  # a copy, to point at this thread's numbers
            for piece in range(start, stop):
                first, last = piece * step, min((piece + 1) * step, n)
                rows = stored.read(first, last, 1)
                origin = <size_t>address(rows) - first * size
                if order is not None:
                    numbers = order.read(first, last, 1)
                    need(list_anew(<int32_t*>address(numbers), last - first,
                                   <uint8_t*>address(listed), n), "the row numbers")
                    index.given.order = <int32_t*>(<size_t>address(numbers) - first * 4)
                with nogil:
                    status = self.handle.kernels.build(
                        &index, <void*>origin, NULL, 0, first // LOAD_ROWS,
                        (last - 1) // LOAD_ROWS + 1)
                need(status == OK, "a cell")
                rows = numbers = None  # or two pieces would be held while the next is read

        run(task, (n - 1) // step + 1, min(step, n) * size, n_jobs)

    cdef share_stages(self, X, str name, n_jobs, int number):
        """The stages from `number` on."""
        scratch = empty(self.handle.index.scratch_size // 8 + 8)
        cdef Building job = Building(self.handle, address(X), address(scratch), number)
        while (stage := self.handle.kernels.stage(&self.handle.index, job.stage)).count:
            outcome = share(Work(build_task, &job, stage.count, stage.cost, 1), n_jobs)
            check(outcome.status, X, name, -1)
            job.stage += 1

    @property
    def nbytes(self):
        return self.handle.size + sum([part.nbytes for part in (self.adopted, self.sieve)
                                       if part is not None])

    @property
    def leaf_size(self):
        return self.handle.index.leaf_size

    @property
    def __array_interface__(self):
        """`numpy.asarray` gives the rows in the index's own order, in place and read-only."""
        cdef const StoreHead* head = <StoreHead*>self.handle.index.store
        cdef Py_ssize_t d = self.handle.index.d, size = self.handle.itemsize
        return {"version": 3, "data": (<size_t>head.cells, True), "typestr": self.dtype.str,
                "shape": (self.handle.index.n, d),
                "strides": (size, head.stride * size) if self.is_tree() else None}

    cdef bint add_queries(self, Py_ssize_t count, Py_ssize_t k) noexcept:
        if k > MOST_SIFTED_K:
            return False
        self.queries += count + CALL_QUERIES
        return self.queries >= self.review_at

    def count_queries(self, Py_ssize_t count, Py_ssize_t k):
        """Whether they bring a review. Then no call gets another until `review_at` is set."""
        if not self.add_queries(count, k):
            return False
        self.review_at = PY_SSIZE_T_MAX
        return True

    def reweighted(self, metric):
        """This tree under a metric with other weights. It shares the rows and the boxes."""
        cdef NativeIndex other = NativeIndex.of(True, self.box(), metric, 0, 1, None, False)
        cdef Index index = self.handle.index
        index.metric = other.handle.index.metric
        other.handle.index, other.adopted = index, self
        return other

    def box(self):
        """The rows' lows and highs."""
        box = empty((2, self.handle.index.d), self.dtype)
        memcpy(address(box[0]), self.handle.index.lows, box[0].nbytes)
        memcpy(address(box[1]), self.handle.index.highs, box[1].nbytes)
        return box

    def set_box(self, box):
        """Make a new index choose its formulas as a larger one does, of which it is a part."""
        memcpy(self.handle.index.lows, address(box[0]), box[0].nbytes)
        memcpy(self.handle.index.highs, address(box[1]), box[1].nbytes)

    def rows(self, arrangement=None):
        """A copy. With the arrays of an `Arrangement` to fill, in the tree's order."""
        cdef Arrangement wanted = as_arrangement(arrangement)
        X = empty((self.handle.index.n, self.handle.index.d), self.dtype)
        cdef void* target = address(X)
        with nogil:
            self.handle.kernels.copy_rows(&self.handle.index, target, wanted)
        return X

    def order(self):
        """A tree's row numbers, in its own order."""
        order = empty(self.handle.index.n, numpy.int32)
        cdef Arrangement wanted = as_arrangement((order, None, None))
        with nogil:
            self.handle.kernels.copy_rows(&self.handle.index, NULL, wanted)
        return order

    def rows_at(self, positions):
        """A copy of the rows at these int64 positions in the index's own order."""
        cdef const int64_t* wanted = integers(positions)
        cdef Py_ssize_t count = len(positions), size = self.handle.index.d * self.handle.itemsize
        X = empty((count, self.handle.index.d), self.dtype)
        cdef char* target = <char*>address(X)
        with nogil:
            for i in range(count):
                self.handle.kernels.copy_row(&self.handle.index, wanted[i], target + i * size)
        return X

    def nearest(self, queries, Py_ssize_t first, Py_ssize_t k, n_jobs, distances, indices, str name,
                *, radii=None, own_rows=None, groups=None, keys=None, effort=None, box=None,
                paths=None, order=None, capacity=None):
        """Answer len(indices) queries from `first` into the arrays that `Search` describes.

        `box` stands in for the rows' own bounding box. `paths` gets a value of PATHS a query.
        A `capacity`, which is a multiple of 16 above k, stands in for `list_capacity`.
        """
        cdef Search search = search_of(queries, radii)
        search.k, search.first, search.keys = k, first, address(keys)
        search.distances, search.indices = address(distances), integers(indices)
        search.own_rows, search.groups = integers(own_rows), integers(groups)
        search.effort, search.paths = integers(effort), integers(paths)
        search.order = integers(order)
        if (queries is None and groups is None and box is None and not self.is_tree()
                and len(indices) == self.handle.index.n
                and find_pair_kernels(self.handle.itemsize).can_pair(&self.handle.index, k)):
            capacity = self.list_capacity(k) if capacity is None else capacity
            if capacity and self.search_in_pairs(&search, capacity, n_jobs):
                return
        self.share_search(&search, queries, first, len(indices), n_jobs, name, box)

    cdef Py_ssize_t list_capacity(self, Py_ssize_t k) except -1:
        """The room that each row needs to be screened in pairs, or 0 if that would not pay."""
        cdef const Index* index = &self.handle.index
        cdef const PairKernels* kernels = find_pair_kernels(self.handle.itemsize)
        cdef Py_ssize_t room = available_memory() // (PAIRING_SHARE * 2 * self.handle.itemsize)
        cdef Py_ssize_t most = min(16 * k + 128, LONGEST_LIST, index.n * index.d // ENTRY_CELLS,
                                   index.n // 8, room // index.n)
        if most < 6 * k + 64:
            return 0
        trials = self.rows_at(numpy.arange(PAIRING_TRIALS, dtype=int64) * index.n // PAIRING_TRIALS)
        distances, keys = empty((2, PAIRING_TRIALS, most), self.dtype)
        try:
            self.nearest(trials, 0, most, 1, distances, empty(keys.shape, int64), "X", keys=keys)
        except RowError:
            return 0  # The search will name the row.
        lengths = sorted([kernels.list_length(index, address(trials[i]), address(keys[i]), k, most)
                          for i in range(PAIRING_TRIALS)])
        usual = lengths[PAIRING_TRIALS * 3 // 4]
        return 0 if 3 * usual > 2 * most else min(2 * usual + 32, most) // 16 * 16

    cdef bint search_in_pairs(self, const Search* search, Py_ssize_t capacity, n_jobs) except -1:
        """Answer all own rows, unless there is no memory for their lists."""
        cdef const Index* index = &self.handle.index
        cdef PairSearching job = PairSearching(
            find_pair_kernels(self.handle.itemsize), index, search,
            Pairing(search.k, capacity, 0, 0, NULL, NULL, NULL))
        cdef Arena arena = Arena(NULL, 0)
        cdef int threads = thread_count(n_jobs)
        job.kernels.lay_out(&job.pairing, index, threads, &arena)
        arena = Arena(<char*>allocate(arena.used), 0)
        if not arena.memory:
            return False
        job.kernels.lay_out(&job.pairing, index, threads, &arena)
        cdef Py_ssize_t blocks = job.pairing.blocks
        cdef double cost = query_cost(self.handle, search.k) / blocks  # of a row against a block
        cdef Work meetings = Work(meet_task, &job, blocks // 2 + 1, cost * index.n / blocks, 1)
        try:
            with Progress(blocks, "Working") as progress:
                for job.pairing.round in range(blocks):
                    check(share(meetings, n_jobs).status, None, "X", -1)
                    PyErr_CheckSignals()  # A round may be too short for the pool to do these.
                    progress.reach(job.pairing.round + 1)
            outcome = share(Work(paired_task, &job, index.n, cost, QUERY_BATCH), n_jobs)
            check(outcome.status, None, "X", outcome.bad_item)
        finally:
            free(arena.memory)
        return True

    def list_counted(self, queries, radii, offsets, n_jobs, str name, keys, distances, indices):
        """Fill flat arrays with the rows that `count_within` found, each query's at its offset."""
        cdef Search search = search_of(queries, radii)
        search.k, search.offsets = numpy.diff(offsets).max(), integers(offsets)
        search.keys, search.distances = address(keys), address(distances)
        search.indices = integers(indices)
        self.share_search(&search, queries, 0, len(queries), n_jobs, name)

    def count_within(self, queries, radii, n_jobs, str name):
        """How many rows lie within each query's radius."""
        counts = empty(self.handle.index.n if queries is None else len(queries), int64)
        cdef Search search = search_of(queries, radii)
        search.counts = integers(counts)
        self.share_search(&search, queries, 0, len(counts), n_jobs, name)
        return counts

    def list_within(self, queries, radii, n_jobs, str name not None):
        """The distances and numbers of the rows within each query's radius, and their offsets."""
        cdef Search search = search_of(queries, radii)
        cdef Py_ssize_t count = self.handle.index.n if queries is None else len(queries)
        return self.list_all(&search, queries, count, n_jobs, name)

    cdef list_all(self, Search* search, queries, Py_ssize_t count, n_jobs, str name):
        """Without a `name` to blame, the search is a short one, and gives None at any fault."""
        cdef Listing listing
        cdef Py_ssize_t room = PY_SSIZE_T_MAX if name is None else available_memory() // STASH_SHARE
        offsets = (empty if name is None else zeros)(count + 1, int64)
        if not begin_listing(&listing, self.handle, self.is_tree(), search, count,
                             integers(offsets), room):
            check(NO_MEMORY, None, name, -1)
        try:
            outcome = self.count_in_steps(&listing, n_jobs)
            if outcome.status == OK:
                total = count_to_offsets(&listing)
                distances, indices = empty(total, self.dtype), empty(total, int64)
                search.distances, search.indices = address(distances), integers(indices)
                if total:
                    outcome = share(Work(list_task, &listing, count, listing_cost(&listing),
                                         self.batch_of(search) if listing.missed else 1), n_jobs)
        finally:
            free_stash(&listing.stash)
        if outcome.status != OK and name is None:
            return None
        check(outcome.status, queries, name, outcome.bad_item)
        return distances, indices, offsets

    cdef Outcome count_in_steps(self, Listing* listing, n_jobs) except *:
        """A result that cannot fit shows in the first queries, long before all are counted."""
        cdef Counting job = Counting(listing, 0)
        cdef const Search* search = listing.search
        cdef Py_ssize_t count = listing.count, step = FIRST_COUNTED_PAIRS // self.handle.index.n
        cdef Outcome outcome = Outcome(OK, -1)
        cdef int64_t found
        while job.first < count and outcome.status == OK:
            outcome = share(Work(count_task, &job, min(step, count - job.first),
                                 query_cost(self.handle, 0), self.batch_of(search)), n_jobs)
            job.first, step, found = min(job.first + step, count), 2 * step, 0
            # Own rows are counted out of order, into zeros.
            for i in range(job.first if search.queries else count):
                found += search.counts[i] if outcome.status == OK else 0
            if found > FEW_RESULTS:
                check_memory(found * (self.handle.itemsize + sizeof(int64_t)),
                             f"{'The first' if job.first < count else 'The'} {found:,} neighbours")
        return outcome

    cdef share_search(self, Search* search, queries, Py_ssize_t first, Py_ssize_t count, n_jobs,
                      str name, box=None):
        cdef Index index = self.handle.index
        if box is not None:
            index.lows = address(box)
            index.highs = <char*>index.lows + index.d * self.handle.itemsize
        cdef Searching job = Searching(self.handle.kernels, &index, search, first)
        outcome = share(self.work_of(&job, count), n_jobs)
        check(outcome.status, queries, name, outcome.bad_item)

    cdef Work work_of(self, Searching* job, Py_ssize_t count) noexcept:
        return Work(search_task, job, count, query_cost(self.handle, job.search.k),
                    self.batch_of(job.search))

    cdef Py_ssize_t batch_of(self, const Search* search) noexcept:
        # A tree's sorted queries share what they fetch, the more so the more each leaf has.
        cdef bint is_sorted = self.is_tree() and search.queries != NULL
        return max(self.handle.index.n // 2 if is_sorted else 0, <Py_ssize_t>QUERY_BATCH)

    cdef bint is_tree(self) noexcept:
        return self.handle.kernels == found_kernels(TREE, self.handle.itemsize)

    def query_few(self, Q, k, n_jobs, max_distance):
        if not is_valid_k(self.handle, as_count(k)):
            return None
        cdef Search search
        cdef Rows queries = self.begin_few(&search, Q, k, max_distance, n_jobs)
        if not queries.values:
            return None
        shape = k if queries.is_point else (queries.count, k)
        distances, indices = empty(shape, self.dtype), empty(shape, int64)
        search.distances, search.indices = address(distances), integers(indices)
        return (distances, indices) if self.search_few(&search, queries.count, n_jobs) else None

    def count_few(self, Q, r, n_jobs):
        cdef Search search
        cdef Rows queries = self.begin_few(&search, Q, 0, r, n_jobs)
        if not queries.values or r is None:
            return None
        counts = empty(queries.count, int64)
        search.counts = integers(counts)
        if self.search_few(&search, queries.count, n_jobs):
            return counts[0] if queries.is_point else counts

    def list_few(self, Q, r, n_jobs):
        cdef Search search
        cdef Rows queries = self.begin_few(&search, Q, 0, r, n_jobs)
        if queries.values and r is not None:
            return self.list_all(&search, Q, queries.count, n_jobs, None)

    cdef Rows begin_few(self, Search* search, Q, Py_ssize_t k, radius, n_jobs) except *:
        """The queries, with their search begun, if all arguments are plain and it is short."""
        cdef Rows queries = plain_rows(Q)
        if not (queries.columns == self.handle.index.d and queries.itemsize == self.handle.itemsize
                and not self.maps_rows and is_thread_count(n_jobs) and is_radius(radius)
                and queries.count * query_cost(self.handle, k) < FEW_TIME
                and not self.add_queries(queries.count, k)):
            queries.values = NULL
            return queries
        begin_search(search, self.handle, queries.values, INFINITY if radius is None else radius)
        search.k = k
        return queries

    cdef bint search_few(self, const Search* search, Py_ssize_t count, n_jobs) except -1:
        cdef Searching job = Searching(self.handle.kernels, &self.handle.index, search, 0)
        cdef Work work = self.work_of(&job, count)
        if not search.radii and count * work.cost < BRIEF_TIME:
            return run_inline(work, True).status == OK
        return share(work, n_jobs).status == OK
