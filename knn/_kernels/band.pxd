"""Selection that threads can share: each sifts a part of the values for those near the wanted one.

A sample tells between which two values that one almost surely lies. Part p of `count` values keeps
its `Band`, and after it the values within that, in a region of its own in the scratch.
"""

from libc.stdint cimport int32_t
from libc.string cimport memmove

from .select cimport append, select
from .simd cimport (INFINITE, at_most, bits, both, less, load_nth, popcount, real, splat,
                    vectors_in)
from .tree_layout cimport SCRATCH_PADDING


cdef enum:
    LEAST_SIFTED = 1 << 15  # values
    BAND_SAMPLE = 1024
    BAND_MARGIN = 48  # places in the sample: three standard deviations of its median's
    BAND_REALS = 4  # that a Band takes at most


cdef struct Band:
    real low, high
    int32_t below, within  # how many of the part's values


cdef inline real* region_of(real* scratch, Py_ssize_t count, int part, int parts) noexcept nogil:
    return scratch + count * part // parts + part * SCRATCH_PADDING


cdef inline void choose_band(const real* values, Py_ssize_t count, Py_ssize_t rank, bint ordered,
                             int parts, real* scratch) noexcept nogil:
    """The band is empty if the values are few, or not `ordered`, as NaN is not."""
    cdef Band band = Band(INFINITE, -INFINITE, 0, 0)
    cdef Py_ssize_t place = rank * BAND_SAMPLE // count
    if ordered and count >= LEAST_SIFTED:
        for i in range(BAND_SAMPLE):
            scratch[i] = values[i * count // BAND_SAMPLE]
        band.low = select(scratch, BAND_SAMPLE, max(place - BAND_MARGIN, 0), scratch + BAND_SAMPLE)
        band.high = select(scratch, BAND_SAMPLE, min(place + BAND_MARGIN, BAND_SAMPLE - 1), scratch)
    for part in range(parts):
        (<Band*>region_of(scratch, count, part, parts))[0] = band


cdef inline void sift(const real* values, Py_ssize_t count, int part, int parts,
                      real* scratch) noexcept nogil:
    cdef real* region = region_of(scratch, count, part, parts)
    cdef Band band = (<Band*>region)[0]
    cdef Py_ssize_t first = count * part // parts, size = count * (part + 1) // parts - first
    cdef Py_ssize_t below = 0, within = 0
    for v in range(vectors_in(size if band.low <= band.high else 0)):
        chunk = load_nth(values + first, v, size, INFINITE)
        below += popcount(bits(less(chunk, splat(band.low))))
        within = append(region + BAND_REALS, within, chunk, bits(
            both(at_most(splat(band.low), chunk), at_most(chunk, splat(band.high)))))
    (<Band*>region)[0] = Band(band.low, band.high, <int32_t>below, <int32_t>within)


cdef inline real select_sifted(const real* values, Py_ssize_t count, Py_ssize_t rank, int parts,
                               real* scratch) noexcept nogil:
    """`select`, once every part is sifted. If the band has missed, it takes all the values."""
    cdef Py_ssize_t below = 0, within = 0
    for part in range(parts):
        region = region_of(scratch, count, part, parts)
        band = (<Band*>region)[0]
        memmove(scratch + within, region + BAND_REALS, band.within * sizeof(real))
        below, within = below + band.below, within + band.within
    if below <= rank < below + within:
        return select(scratch, within, rank - below, scratch)
    return select(values, count, rank, scratch)
