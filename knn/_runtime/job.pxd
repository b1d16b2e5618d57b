"""A job: items that any number of threads take in ranges, from one atomic counter."""

from libc.math cimport ceil, floor

from knn._kernels.platform cimport atomic_load, now, replace
from knn._kernels.structs cimport OK, Status, Watch


cdef enum:
    # Nanoseconds. A range's end is where progress shows, and where a slow thread's work is shared.
    FIRST_RANGE_TIME = 10_000_000
    RANGE_TIME = 50_000_000
    TRIAL_ITEMS = 256  # A long first range is cut to these, as an estimate can be far too low.
    WATCHED_CELLS = 1 << 20  # of a kernel's work between two looks; 10 µs to a few ms


cdef struct Range:
    Watch watch  # for `Search.watch`
    Py_ssize_t start, stop
    Py_ssize_t bad_item  # A task that fails may say where.


ctypedef Status (*Task)(void* context, Range* items) noexcept nogil


cdef struct Work:
    Task task
    void* context  # for the task, and shared by all threads
    Py_ssize_t count  # of items
    double cost  # nanoseconds an item, roughly
    Py_ssize_t batch  # how many items the task needs at once to be efficient


cdef struct Job:
    Work work
    Py_ssize_t threads
    double least_time  # of a range that is worth taking
    Py_ssize_t next  # atomic: the first item that no thread has taken
    # Atomic, and the cancel flag: ranges that start after it are not wanted. It is `count` at
    # first, then the start of the lowest range that failed, or -1 if the job was interrupted.
    Py_ssize_t failed_at


cdef struct Worker:
    # One thread's part in a job. It begins with the range, and so with the watch.
    Range items
    Job* job
    Status status  # of its last range


cdef inline void begin_worker(Worker* worker, Job* job,
                              bint (*look)(Watch*) noexcept nogil) noexcept nogil:
    worker[0] = Worker(Range(Watch(WATCHED_CELLS, look), 0, 0, -1), job, OK)


cdef inline bint is_unwanted(Watch* watch) noexcept nogil:
    """A worker's `look`. Ranges below a failure go on, as they may hold an earlier one."""
    cdef Worker* worker = <Worker*>watch
    if atomic_load(&worker.job.failed_at) < worker.items.start:
        return True
    watch.cells_left = WATCHED_CELLS
    return False


cdef inline void cancel_after(Job* job, Py_ssize_t start) noexcept nogil:
    while (seen := atomic_load(&job.failed_at)) > start:
        replace(&job.failed_at, seen, start)


cdef inline Py_ssize_t range_size(const Job* job, Py_ssize_t left, double cost,
                                  double duration) noexcept nogil:
    """Ranges last about `duration`, and shrink so that the threads end together."""
    cdef double share = ceil(<double>job.work.count / job.threads)
    cdef double least = max(min(<double>job.work.batch, 3 * duration / cost),
                            job.least_time / cost, 1.0)
    cdef double unit = ceil(share / ceil(share / least))  # A thread's share is whole units.
    cdef double units = floor(min(duration / cost, left / (2.0 * job.threads - 1)) / unit)
    return <Py_ssize_t>(max(units, 1.0) * unit)


cdef inline bint take_range(Worker* worker, double cost, bint is_first) noexcept nogil:
    cdef Job* job = worker.job
    while (start := atomic_load(&job.next)) < atomic_load(&job.failed_at):
        left = job.work.count - start
        size = min(left, range_size(job, left, cost, FIRST_RANGE_TIME if is_first else RANGE_TIME))
        if is_first and size > 16 * TRIAL_ITEMS:
            size = TRIAL_ITEMS
        if replace(&job.next, start, start + size):
            worker.items.start, worker.items.stop = start, start + size
            return True
    return False


cdef inline void work_on(Worker* worker) noexcept nogil:
    """Do ranges until none is left, sizing each by the pace of the last."""
    cdef Job* job = worker.job
    cdef Range* items = &worker.items
    cdef double began, ended = now(), cost = job.work.cost
    cdef bint is_first = True
    while take_range(worker, cost, is_first):
        worker.status = job.work.task(job.work.context, items)
        if worker.status != OK:
            cancel_after(job, items.start)
            return
        began, ended, is_first = ended, now(), False
        # Cheap items are no promise of more, so the estimate falls gradually.
        cost = max((ended - began) / (items.stop - items.start), cost / 4)
        items.watch.look(&items.watch)
