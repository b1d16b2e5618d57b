"""Counting among sorted numbers."""

from libc.stdint cimport int64_t


cdef enum:
    TOGETHER = 8  # independent bisections hide each other's latency


def count_nearer(const double[::1] values, const double[::1] radii, int64_t[::1] counts):
    """Fill `counts` with how many of the sorted values lie strictly within each one's radius."""
    cdef Py_ssize_t[TOGETHER] lows, highs
    cdef Py_ssize_t n = values.shape[0]
    with nogil:
        for block in range((n + TOGETHER - 1) // TOGETHER):
            for i in range(TOGETHER):
                lows[i] = highs[i] = -1  # the last value before the radius, and the last within
            remaining = n + 1
            while remaining > 1:
                half = remaining // 2
                remaining -= half
                for i in range(TOGETHER):
                    row = min(block * TOGETHER + i, n - 1)
                    lows[i] += half * (values[row] - values[lows[i] + half] >= radii[row])
                    highs[i] += half * (values[highs[i] + half] - values[row] < radii[row])
            for i in range(min(n - block * TOGETHER, <Py_ssize_t>TOGETHER)):
                counts[block * TOGETHER + i] = highs[i] - lows[i]
