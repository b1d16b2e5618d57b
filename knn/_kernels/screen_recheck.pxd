"""Finish a batch's shortlists: measure the rows that the screen kept, and prove the result."""

from .scan_layout cimport regions_of
from .screen_codes cimport length
from .screen_regions cimport Nearest
from .shortlist cimport (MEASURE_COST, ROUGH_COST, Shortlist, drop_roughly, filters, give_up,
                         kth_code_key, measure_kept, proven_limit, rounding_factor, take_rough_keys,
                         worst_before_underflow)
from .simd cimport INFINITE, SMALLEST, ceil_div, real
from .structs cimport Index


cdef enum:
    CACHE_CELLS = 1 << 22
    BLOCK_BYTES = 1 << 21  # Rows stay in the cache while every query takes its keys from them.


cdef inline void filter_roughly(const Index* index, Shortlist* shortlists,
                                Py_ssize_t count) noexcept nogil:
    """Drop the kept rows whose rough keys are beyond the worst. Quickest if they are in order."""
    cdef Py_ssize_t total = 0, step = BLOCK_BYTES // (index.d * sizeof(real)) + 1
    for q in range(count):
        shortlists[q].n_rough = 0
        total += shortlists[q].count
    if total < index.n:  # Too few rows are wanted twice.
        step = index.n
    for block in range(ceil_div(index.n, step)):
        for q in range(count):
            take_rough_keys(index, &shortlists[q], (block + 1) * step)
    for q in range(count):
        drop_roughly(index, &shortlists[q])


cdef inline void recheck(const Index* index, Shortlist* shortlists, Py_ssize_t count,
                         real* panel) noexcept nogil:
    """Leave each shortlist either with its proven result, or given up."""
    cdef bint is_rough = count and filters(index, shortlists)
    # Rows that are far apart in a large index come from memory, which costs more still.
    cdef Py_ssize_t cost = (ROUGH_COST if is_rough
                            else MEASURE_COST * (3 if index.n * index.d > CACHE_CELLS else 1))
    for q in range(count):
        kept = &shortlists[q]
        measure_kept(index, kept, kth_code_key(kept), panel)
        if kept.count * cost > index.n:
            give_up(kept)
    if is_rough:
        filter_roughly(index, shortlists, count)
    for q in range(count):
        kept = &shortlists[q]
        measure_kept(index, kept, INFINITE, panel)
        if proven_limit(index, kept) > kept.limit:
            give_up(kept)


cdef inline bint rules_out_others(const Index* index, const Shortlist* kept,
                                  Nearest nearest) noexcept nogil:
    """Whether every row of the other regions is beyond a finished shortlist's worst."""
    cdef double factor = rounding_factor(index)
    cdef double reach = (nearest.distance
                         + 2 * length(worst_before_underflow(index, kept), kept.squares)
                         + 5 * length(2.0 * index.d * SMALLEST, kept.squares))
    return regions_of(index).count == 1 or nearest.next_distance > reach * factor * factor * factor
