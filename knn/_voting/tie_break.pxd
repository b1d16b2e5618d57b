"""Which class wins a tied vote."""

from libc.stdint cimport int64_t, uint64_t


cdef enum:
    NEAREST, FIRST, RANDOM


cdef inline bint wins_tie(int rule, int64_t challenger, int64_t leader, uint64_t tied,
                          uint64_t draw) noexcept nogil:
    """Whether the `tied`-th class with the most support takes the lead from an earlier one.

    Classes come in the order of their nearest neighbours, so under NEAREST the leader stays.
    """
    if rule == FIRST:
        return challenger < leader
    # Taking the n-th of the tied with chance 1/n leaves each equally likely.
    return rule == RANDOM and mix(draw + tied) % tied == 0


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    """SplitMix64's finaliser: every bit of the input reaches every bit of the output."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)
