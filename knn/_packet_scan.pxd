"""Brute force for many queries on few rows: the queries fill a panel, and the rows pass over it."""

from libc.stdlib cimport free

from knn._flat cimport Flat, queries_of
from knn._pack cimport pack
from knn._packet cimport *
from knn._reach cimport all_plain
from knn._simd cimport *
from knn._structs cimport *
from knn._tile cimport *
from knn._topk cimport tag_of


cdef enum:
    MOST_SCANNED_ROWS = 2048
    LEAST_SCANNED_QUERIES = TILE_ROWS // 4
    FEW_CELLS = 2048  # A nearly empty panel then costs less than setting up the other scan.
    CROWD = 12  # waiting rows


cdef inline Py_ssize_t scan_packets(const Index* index, const Search* search, Py_ssize_t start,
                                    Py_ssize_t stop) noexcept nogil:
    """Answer the first queries if they suit packets, and return the first that is left."""
    if stop - start < LEAST_SCANNED_QUERIES or index.n > MOST_SCANNED_ROWS:
        return start
    if (<Flat*>index.store).grid.scale and index.n * index.d > (4096 + 512 * search.k) * LANES:
        return start  # The screen saves more than it costs.
    cdef const real* queries = queries_of(index, search)
    cdef real limit = packet_limit(index, search)
    cdef real* panel = <real*>allocate(index.d * TILE_ROWS * sizeof(real)) if limit >= 0 else NULL
    cdef Py_ssize_t count, least = 1 if index.n * index.d <= FEW_CELLS else LEAST_SCANNED_QUERIES
    while panel and stop - start >= least:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        if not all_plain(index, queries + start * index.d, count):
            break
        pack(queries + start * index.d, count, TILE_ROWS, index.d, panel, TILE_ROWS)
        if not scan_panel(index, search, panel, start, count, limit):
            break
        start += count
    free(panel)
    return start


cdef inline bint scan_panel(const Index* index, const Search* search, const real* panel,
                            Py_ssize_t start, Py_ssize_t count, real limit) noexcept nogil:
    cdef Packet packets[TILE_VECTORS]
    cdef Vector keys[TILE_QUERIES * TILE_VECTORS]
    cdef const real* rows[TILE_QUERIES]
    cdef real tags[TILE_QUERIES]
    cdef Py_ssize_t i, v, first, some, used = (count - 1) // LANES + 1
    cdef bint is_nearest = search.k == 1 and search.queries != NULL and search.radii == NULL
    for v in range(used):
        begin_packet(&packets[v], lanes_in(count - v * LANES), search.k, limit)
    for i in range(count):
        seat(&packets[i // LANES], i % LANES, search, start + i, start + i)
    for first from 0 <= first < index.n by TILE_QUERIES:
        some = min(index.n - first, <Py_ssize_t>TILE_QUERIES)
        for i in range(TILE_QUERIES):
            rows[i] = (<Flat*>index.store).rows + (first + min(i, some - 1)) * index.d
            tags[i] = tag_of(first + i)
        measure_tile(index, index.metric.formula, panel, rows, TILE_QUERIES, keys)
        for i in range(some * TILE_VECTORS, TILE_QUERIES * TILE_VECTORS):
            keys[i] = splat(INFINITE)
        for v in range(used):
            if is_nearest:
                take_nearest(&packets[v], keys + v, TILE_VECTORS, tags, TILE_QUERIES)
                continue
            consider(&packets[v], keys + v, TILE_VECTORS, tags, TILE_QUERIES)
            if packets[v].waiting >= CROWD or first + some == index.n:
                if search.radii:
                    settle(&packets[v], False)
                else:
                    settle(&packets[v], True)
    for v in range(used):
        if not deliver(&packets[v], index, search):
            return False
    return True
