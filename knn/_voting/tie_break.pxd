"""Which class wins a tied vote. No rule looks at the order of the training rows."""

from libc.stdint cimport int64_t, uint64_t


cdef enum:
    NEAREST, FIRST, RANDOM


cdef struct Candidate:
    int64_t code
    Py_ssize_t nearest  # where the tie of its nearest neighbour starts


cdef inline bint wins_tie(int rule, Candidate challenger, Candidate leader, const int64_t* sizes,
                          uint64_t draw) noexcept nogil:
    """NEAREST picks the nearer class, then the larger. All else equal, the smaller label wins."""
    if rule == RANDOM:
        return mix(draw + challenger.code) < mix(draw + leader.code)
    if rule == NEAREST and challenger.nearest != leader.nearest:
        return challenger.nearest < leader.nearest
    if rule == NEAREST and sizes[challenger.code] != sizes[leader.code]:
        return sizes[challenger.code] > sizes[leader.code]
    return challenger.code < leader.code


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    """SplitMix64's finaliser: every bit of the input reaches every bit of the output."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)
