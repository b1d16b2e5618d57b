"""The thread pool: lends helpers to one job at a time, while the caller works and heeds Ctrl-C.

OpenMP is avoided: it hangs after `fork` and clashes with other packages' runtimes.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.math cimport sqrt
from libc.stdlib cimport free, malloc

from knn._kernels.platform cimport atomic_load, now
from knn._kernels.structs cimport CANCELLED, OK, Status, Watch
from knn._runtime.helper cimport SPIN_TIME, Helper, offer, recall, start_helper
from knn._runtime.job cimport (Job, Range, Work, Worker, begin_worker, cancel_after, is_unwanted,
                               work_on)

import os
import sys

from knn._runtime.checks import check_count
from knn._runtime.limits import available_cores
from knn._runtime.progress import Progress, in_main_thread


cdef extern from "Python.h" nogil:
    void* PyGILState_GetThisThreadState()
    int PyGILState_Ensure()
    void* PyEval_SaveThread()


cdef enum:
    MOST_THREADS = 1024
    # Nanoseconds. `python -m benchmarks.dispatch` shows where a second thread begins to pay.
    INLINE_TIME = 16_000  # while the helpers spin
    WAKING_INLINE_TIME = 120_000  # if they sleep, or would wake each other to share the GIL
    LISTENING_INTERVAL = 50_000_000  # Taking the GIL from a busy thread can cost 5 ms.


cdef struct Caller:
    Worker worker  # first, so that its watch leads here
    double listen_at  # An inline job has 0 until its first look, and seldom reads the clock.
    PyObject* listener  # owned; NULL until the job turns out long


cdef Helper* helpers[MOST_THREADS]  # The GIL guards them.
cdef Py_ssize_t n_helpers = 0
cdef double bedtime = 0  # when the helpers of the last kernel job sleep, or would if it had any
cdef object is_finalizing = sys.is_finalizing
cdef str FORKED = "The process forked in the middle of this call, and lost its threads. Call again."


cpdef Py_ssize_t thread_count(n_jobs) except -1:
    """The threads that `n_jobs` asks for. As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return available_cores()
    if type(n_jobs) is not int or n_jobs < -MOST_THREADS:
        n_jobs = check_count(n_jobs, "n_jobs", minimum=-MOST_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Pass 1 for one thread, or None for every core.")
    return min(n_jobs, MOST_THREADS) if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)


cdef bint is_short(double nanoseconds) noexcept:
    return nanoseconds < INLINE_TIME


cdef Py_ssize_t threads_for(Work work, double inline_time, n_jobs) except -1:
    """0 for a job to run inline. Each thread adds a fixed cost, so the best number is a root."""
    if work.count > 1 and work.count * work.cost >= inline_time:
        return <Py_ssize_t>min(<double>thread_count(n_jobs), <double>work.count,
                               2 * sqrt(work.count * work.cost / inline_time))
    if n_jobs is not None:
        thread_count(n_jobs)
    return 0


cdef Outcome share(Work work, n_jobs) except *:
    """A job that is too short to repay waking a helper does so only in a run of such jobs."""
    global bedtime
    cdef bint is_alone = is_short(work.count * work.cost)
    cdef double inline_time = INLINE_TIME if is_alone or now() < bedtime else WAKING_INLINE_TIME
    if threads := threads_for(work, inline_time, n_jobs):
        outcome = run_job(work, threads, INLINE_TIME)
    else:
        outcome = run_inline(work, False) if work.count else Outcome(OK, -1)
    if not is_alone:
        bedtime = now() + SPIN_TIME
    return outcome


cdef Outcome run_inline(Work work, bint keeps_gil) except *:
    cdef Job job = Job(work, 1, 0, work.count, work.count)
    cdef Caller caller
    begin_caller(&caller, &job, True)
    caller.worker.items.stop = work.count
    if keeps_gil:
        status = work.task(work.context, &caller.worker.items)
    else:
        with nogil:
            status = work.task(work.context, &caller.worker.items)
    end_caller(&caller)
    return Outcome(status, caller.worker.items.bad_item)


cdef Outcome run_job(Work work, Py_ssize_t threads, double least_time) except *:
    # At exit, Python ends any other thread that asks for the GIL. So only the main one listens,
    # and the job is not on the stack: a Python task's caller could end before its helpers.
    cdef bint listens = in_main_thread()
    cdef Py_ssize_t wanted = 0 if is_finalizing() else threads - 1
    cdef Job* job = <Job*>malloc(sizeof(Job))
    cdef Caller caller
    if not job:
        raise MemoryError
    job[0] = Job(work, 1, least_time, 0, work.count)
    begin_caller(&caller, job, listens)
    caller.listen_at = now() + LISTENING_INTERVAL
    cdef Helper* team = lend(job, wanted)
    with nogil:
        work_with(team, &caller.worker)
    outcome = take_back(team, &caller.worker)
    free(job)
    end_caller(&caller)
    if outcome.status == CANCELLED and work.task != call_python:
        raise RuntimeError(FORKED)
    return outcome


cdef Helper* lend(Job* job, Py_ssize_t wanted) noexcept:
    """A list of up to so many helpers. One is started only if none is spare."""
    global n_helpers
    cdef Helper* team = NULL
    for i in range(MOST_THREADS):
        if job.threads > wanted:
            break
        if i == n_helpers:
            helpers[i] = start_helper()
            if not helpers[i]:
                break
            n_helpers += 1
        if not helpers[i].is_lent:
            helpers[i].is_lent, helpers[i].next_lent = True, team
            team = helpers[i]
            begin_worker(&team.worker, job, is_unwanted)
            job.threads += 1
    return team


cdef void work_with(Helper* team, Worker* caller) noexcept nogil:
    cdef Helper* helper = team
    while helper:
        offer(helper)
        helper = helper.next_lent
    work_on(caller)
    cdef double own_bedtime = now() + SPIN_TIME
    while team:
        recall(team, own_bedtime, &caller.items.watch)
        team = team.next_lent


cdef Outcome take_back(Helper* team, const Worker* caller) noexcept:
    cdef const Worker* lowest = caller
    cdef bint is_lost = False
    while team:
        if team.worker.status != OK and team.worker.items.start == caller.job.failed_at:
            lowest = &team.worker
        is_lost |= team.is_lost
        team.is_lent = False
        team = team.next_lent
    return Outcome(CANCELLED if is_lost else lowest.status, lowest.items.bad_item)


def helper_count():
    """How many threads the pool has started."""
    return n_helpers


def _forget_helpers():
    global n_helpers
    for i in range(n_helpers):
        helpers[i].is_lost = True
        if helpers[i].is_lent:
            cancel_after(helpers[i].worker.job, -1)
    n_helpers = 0


os.register_at_fork(after_in_child=_forget_helpers)


@cython.internal
cdef class Listener:
    """What a long job's caller does with the GIL: run signal handlers, and show progress."""

    cdef object progress, interruption

    cdef bint is_interrupted(self, Py_ssize_t done, Py_ssize_t count) noexcept:
        try:
            PyErr_CheckSignals()
            if self.progress is None:
                self.progress = Progress(count, "Working").__enter__()
            self.progress.reach(done)
        except BaseException as interruption:
            self.interruption = interruption
        return self.interruption is not None

    cdef close(self):
        try:
            if self.progress is not None:
                self.progress.__exit__()
            if self.interruption is not None:
                raise self.interruption
        finally:
            self.interruption = None


cdef inline void begin_caller(Caller* caller, Job* job, bint listens) noexcept:
    begin_worker(&caller.worker, job, look_and_listen if listens else is_unwanted)
    caller.listen_at, caller.listener = 0, NULL


cdef bint look_and_listen(Watch* watch) noexcept nogil:
    cdef Caller* caller = <Caller*>watch
    if caller.listen_at and now() > caller.listen_at:
        if atomic_load(&caller.worker.job.failed_at) >= 0:
            listen(caller)
        caller.listen_at = 0
    if not caller.listen_at:
        caller.listen_at = now() + LISTENING_INTERVAL
    return is_unwanted(watch)


cdef void listen(Caller* caller) noexcept with gil:
    cdef Job* job = caller.worker.job
    if not caller.listener:
        listener = Listener()
        Py_INCREF(listener)
        caller.listener = <PyObject*>listener
    if (<Listener>caller.listener).is_interrupted(caller.worker.items.start, job.work.count):
        cancel_after(job, -1)


cdef inline int end_caller(Caller* caller) except -1:
    if caller.listener:
        listener = <Listener>caller.listener
        Py_DECREF(listener)
        listener.close()
    return 0


def run(task, Py_ssize_t count, double cost, n_jobs, Py_ssize_t batch=1):
    """Call `task(start, stop)` on ranges that cover `count` items of about `cost` ns each.

    `batch` is how many items the task needs at once to be efficient. Of several errors, the one
    from the lowest range is raised, so that it does not depend on timing.
    """
    errors = {}
    context = task, errors
    cdef Work work = Work(call_python, <void*>context, count, cost, batch)
    if not (threads := threads_for(work, WAKING_INLINE_TIME, n_jobs)):
        task(0, count)
        return
    try:
        if run_job(work, threads, WAKING_INLINE_TIME).status != OK:
            raise errors[min(errors)] if errors else RuntimeError(FORKED)
    finally:
        errors.clear()  # A traceback would keep the task's arrays, in a cycle.


cdef Status call_python(void* context, Range* items) noexcept nogil:
    if not PyGILState_GetThisThreadState():  # A helper keeps one, as making it is slow.
        PyGILState_Ensure()
        PyEval_SaveThread()
    return call_with_gil(context, items)


cdef Status call_with_gil(void* context, Range* items) noexcept with gil:
    task, errors = <tuple>context
    try:
        task(items.start, items.stop)
    except BaseException as error:
        errors[items.start if isinstance(error, Exception) else -1] = error
        return CANCELLED
    return OK
