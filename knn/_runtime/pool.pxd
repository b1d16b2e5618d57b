"""Run a `Work` of job.pxd on the pool. Call these with the GIL, which they release.

    cdef Status task(void* context, Range* items) noexcept nogil: ...
    outcome = share(Work(task, &context, count, cost, batch), n_jobs)

They return only when no thread is in the task, and raise only for Ctrl-C or a wrong `n_jobs`.
"""

from knn._kernels.structs cimport Status
from knn._runtime.job cimport Work


cdef struct Outcome:
    # Of the lowest range that failed, so that it does not depend on timing.
    Status status
    Py_ssize_t bad_item  # -1 if the task did not say


cdef Outcome share(Work work, n_jobs) except *
cdef Outcome run_inline(Work work, bint keeps_gil) except *  # as one range, on the calling thread
cdef bint is_short(double nanoseconds) noexcept  # too short to share
cpdef Py_ssize_t thread_count(n_jobs) except -1
