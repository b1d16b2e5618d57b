"""A thread of the pool, and how a caller hands it a job and gets it back, all without the GIL.

    ASLEEP ⇄ IDLE ⇄ OFFERED → WORKING → IDLE     A caller moves IDLE or ASLEEP to OFFERED, OFFERED
                                 ↓        ↑      back to IDLE, and WORKING to AWAITED. The helper
                              AWAITED ────┘      makes the other moves.

A caller never waits for a helper that has not begun, so one that has no core delays nothing.
"""

from libc.stdlib cimport calloc, free

from knn._kernels.platform cimport atomic_load, exchange, now, relax, replace, yield_core
from knn._kernels.structs cimport Watch
from knn._runtime.job cimport Worker, work_on


cdef extern from "pythread.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    void PyThread_free_lock(Lock lock)
    int PyThread_acquire_lock(Lock lock, int wait)
    int PyThread_acquire_lock_timed(Lock lock, long long microseconds, int interruptible)
    void PyThread_release_lock(Lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)


cdef enum:
    IDLE, ASLEEP, OFFERED, WORKING, AWAITED
    # Nanoseconds before a waiting thread sleeps: a few times what it then costs to wake it.
    SPIN_TIME = 200_000
    NAP_MICROSECONDS = 20_000  # between the looks of a caller that sleeps


cdef struct Helper:
    Py_ssize_t state  # atomic
    Worker worker  # the caller's, except while WORKING or AWAITED
    Lock offered, finished  # Held, and released once to end a sleep.
    # The GIL guards the rest.
    bint is_lent
    bint is_lost  # in a fork, which copies no thread
    Helper* next_lent  # to the same job


cdef inline Helper* start_helper() noexcept nogil:
    """NULL if the system refuses. A helper lasts as long as the process."""
    cdef Helper* helper = <Helper*>calloc(1, sizeof(Helper))
    cdef Lock offered = PyThread_allocate_lock(), finished = PyThread_allocate_lock()
    if helper and offered and finished:
        PyThread_acquire_lock(offered, True)
        PyThread_acquire_lock(finished, True)
        helper.offered, helper.finished = offered, finished
        if PyThread_start_new_thread(serve, helper) != <unsigned long>-1:
            return helper
    if offered:
        PyThread_free_lock(offered)
    if finished:
        PyThread_free_lock(finished)
    free(helper)
    return NULL


cdef inline void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    cdef double bedtime = now() + SPIN_TIME
    while True:
        if atomic_load(&helper.state) == OFFERED and replace(&helper.state, OFFERED, WORKING):
            worker = helper.worker  # A copy, off the cache line that the caller spins on.
            work_on(&worker)
            helper.worker = worker
            if exchange(&helper.state, IDLE) == AWAITED:
                PyThread_release_lock(helper.finished)
        elif now() < bedtime:
            yield_core()  # There may be more threads than cores.
            continue
        elif replace(&helper.state, IDLE, ASLEEP):
            PyThread_acquire_lock(helper.offered, True)
        bedtime = now() + SPIN_TIME


cdef inline void offer(Helper* helper) noexcept nogil:
    if exchange(&helper.state, OFFERED) == ASLEEP:
        PyThread_release_lock(helper.offered)


cdef inline void recall(Helper* helper, double bedtime, Watch* watch) noexcept nogil:
    """Return once the helper is not in its job, and never will be. Spin until `bedtime`."""
    if replace(&helper.state, OFFERED, IDLE):
        return
    while atomic_load(&helper.state) == WORKING and now() < bedtime:
        relax()  # To yield could lose the core for a whole time slice.
    if replace(&helper.state, WORKING, AWAITED):
        while not (helper.is_lost
                   or PyThread_acquire_lock_timed(helper.finished, NAP_MICROSECONDS, False)):
            watch.look(watch)
        atomic_load(&helper.state)  # ThreadSanitizer does not see timed locks order the writes.
