"""What the pool and the stash take from platform.h. Loads acquire, and writes also release."""

cdef extern from "platform.h" nogil:
    Py_ssize_t atomic_load "knn_atomic_load" (const Py_ssize_t* cell)
    Py_ssize_t exchange "knn_exchange" (Py_ssize_t* cell, Py_ssize_t value)  # gives the old value
    bint replace "knn_replace" (Py_ssize_t* cell, Py_ssize_t expected, Py_ssize_t value)
    double now "knn_now" ()  # nanoseconds, on a clock that never goes back
    void relax "knn_relax" ()  # a pause in a spin
    void yield_core "knn_yield_core" ()  # to any thread that waits for it
