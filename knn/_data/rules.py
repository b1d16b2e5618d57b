"""What counts as an accident of a table: a constant, an identifier, wild cells, the label itself.

docs/tables.md lists these rules. None depends on a column's unit or on the order of the rows: a
look at a few rows only spares the full test where that would fail.
"""

import functools
import math
import re
from collections.abc import Iterable

import numpy as np

from knn._data.arrays import is_missing
from knn._data.column_reader import CATEGORY, NUMBER, QUANTITIES, TEXT, ColumnReader
from knn._data.spelling import looks_like_quantity
from knn._runtime.errors import RowError
from knn._runtime.types import FLOAT32, FLOAT64, Array, DType, Floats, Label

# The range that rounding alone can give a column, relative to its values.
_ROUNDING = {FLOAT32: 2.0**-21, FLOAT64: 2.0**-46}
_EXACT_INTEGERS = {FLOAT32: 2.0**24, FLOAT64: 2.0**53}

_SAVED_INDEX = r"(?i)\s*|unnamed[:_ ]*0([._]\d+)*|__index_level_\d+__"
# This matches a name's words, in lower case, with single spaces between them.
_IDENTIFIER = (
    r"(.* )?(id|uid|uuid|guid|idx)( \d+| no| number)?|index|level 0|row ?(names?|num|number|index)"
    r"|(row|record|user|customer|client|patient|passenger|person|order|item|product|sample) ?id"
)
# A measurement may have such a name too, as `NO` or `id_mm`, so its numbers must be a sequence.
_PERHAPS_IDENTIFIER = r"|\w{3,}id|(.* )?id .*|(.* )?(no|nr|num|number|key|row)"
_LEAST_SEQUENCE, _SEQUENCE_SPAN = 20, 3  # numbers, and the most of their range for each
_NEARLY_ALL, _LEAST_TEXTS, _MOST_COPIES = 0.9, 50, 10

_WILD_ONE_IN, _LEAST_ROWS = 20, 10  # At each end, one cell in so many may be wild.
_WILD_GAP = 3  # times the range of the other cells
_WILD_VALUES = 5  # Markers, slips and totals take few values. A real tail takes many.
_WILD_INFLATION = 1.5  # of the standard deviation
_SAMPLE = 256
_PICKS = np.arange(_SAMPLE) * (math.sqrt(5) - 1) / 2 % 1  # These steps meet no period of the rows.

_GLANCE = 32  # rows
_LEAST_COINCIDENCE = 30  # In fewer rows, a column may equal y by chance.


def varies(low: Floats, high: Floats, dtype: DType) -> Array:
    """Whether columns with these extremes differ by more than the rounding of `dtype`."""
    size = abs(high)  # It matters only where `low` is nearly the same.
    beyond = high - _ROUNDING[dtype] * size > low
    if np.count_nonzero(beyond) == beyond.size:
        return beyond
    whole = (low == np.rint(low)) & (high == np.rint(high)) & (size <= _EXACT_INTEGERS[dtype])
    return beyond | (whole & (low < high))


def rounding_of(values: Floats, dtype: DType) -> Floats:
    """How far from each of these a cell may be, and count as the same."""
    return 2 * _ROUNDING[dtype] * np.abs(values)


def may_be_constant(rows: Floats, dtype: DType) -> bool:
    """False if the first rows show that every column varies. It may be a single column."""
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = np.fmin.reduce(rows[:_GLANCE]), np.fmax.reduce(rows[:_GLANCE])
        return not (high - _ROUNDING[dtype] * abs(high) > low).all()


def is_constant(cells: Floats, dtype: DType) -> bool:
    """Whether the known cells are finite, and equal but for the rounding of `dtype`."""
    if not math.isclose(cells[0], cells[-1], rel_tol=1e-6) and not math.isnan(cells[0] - cells[-1]):
        return False
    if len(cells) > _SAMPLE and not may_be_constant(cells, dtype):
        return False
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    return math.isfinite(low) and math.isfinite(high) and not varies(low, high, dtype)


@functools.lru_cache(4096)
def is_saved_index(label: Label) -> bool:
    """Whether readers and writers give this name to a frame's row labels."""
    return isinstance(label, str) and bool(re.fullmatch(_SAVED_INDEX, label))


@functools.lru_cache(4096)
def names_identifier(label: Label) -> bool:
    return isinstance(label, str) and bool(re.fullmatch(_IDENTIFIER, _words(label)))


@functools.lru_cache(4096)
def _may_name_identifier(label: Label) -> bool:
    is_weak = isinstance(label, str) and bool(re.fullmatch(_PERHAPS_IDENTIFIER, _words(label)))
    return is_weak or names_identifier(label)


def _is_sequence(cells: Floats) -> bool:
    known = cells[np.isfinite(cells)]
    return len(known) >= _LEAST_SEQUENCE and float(np.ptp(known / _SEQUENCE_SPAN)) < len(known)


def may_name_rows(labels: Iterable[Label]) -> bool:
    """Whether any of these is the name of a saved index or of an identifier."""
    return any(is_saved_index(label) or _may_name_identifier(label) for label in labels)


def is_identifier(label: Label, cells: Floats, others: Iterable[Floats], n_texts: int = 0) -> bool:
    """Whether a column names the rows, which may be repeated. Texts come as `n_texts` codes."""
    is_named = _may_name_identifier(label) and (names_identifier(label) or _is_sequence(cells))
    if not (is_named or _MOST_COPIES * n_texts >= len(cells) >= n_texts >= _LEAST_TEXTS):
        return False
    known = ~np.isnan(cells)
    if (cells != np.rint(cells))[known].any() or (count := _count_rows([cells[known]])) < 2:
        return False
    if count >= _NEARLY_ALL * known.sum():
        return True
    # Unless the rest tells the same rows apart, these are categories, each with its attributes.
    rest = [column[known] for column in others]
    if count < _LEAST_TEXTS or not rest or count < _NEARLY_ALL * _count_rows([cells[known], *rest]):
        return False
    return is_named or _count_rows(rest) >= _NEARLY_ALL * count


def _count_rows(columns: list[Floats]) -> int:
    """How many distinct rows there are, by a hash."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = np.where(np.isnan(column), np.nan, column.astype(FLOAT64) + 0.0).view(np.uint64)
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + bool(len(hashes))


def is_unique_text(reader: ColumnReader) -> bool:
    """Whether nearly every row has its own text, other than numbers or dates left unparsed.

    Under an identifier's name those count too, and so do integers too long to be read as numbers.
    """
    is_named = names_identifier(reader.label)
    if reader.holds not in (TEXT, CATEGORY) and not (is_named and _is_too_long(reader)):
        return False
    codes, values = reader.distinct()
    least = 2 if is_named else _LEAST_TEXTS
    if len(values) < _NEARLY_ALL * least:
        return False
    counted = np.array([(is_named or isinstance(v, str)) and not is_missing(v) for v in values])
    count, rows = int(counted.sum()), int(counted[codes].sum())
    if count < _NEARLY_ALL * rows or rows < least:
        return False
    if is_named:
        return True
    some = sorted(values[i] for i in np.flatnonzero(counted))[:: -(-count // _SAMPLE)]
    return 2 * sum(looks_like_quantity(text.strip().casefold()) for text in some) <= len(some)


def _is_too_long(reader: ColumnReader) -> bool:
    try:
        if reader.holds == NUMBER:
            reader.quantities()
    except RowError:
        return True
    return False


def tame_ranges(
    rows: Floats, low: Floats, high: Floats, places: Iterable[int]
) -> dict[int, tuple[float, float]]:
    """For the columns at `places` that have wild cells, the extremes of their other cells."""
    if len(rows) < _LEAST_ROWS:
        return {}
    suspect = _may_have_gap(rows, low, high).tolist()
    found = {place: _tame_range(rows[:, place]) for place in places if suspect[place]}
    return {place: extremes for place, extremes in found.items() if extremes}


def _may_have_gap(rows: Floats, low: Floats, high: Floats) -> Array:
    """Judged by a sample and the extremes, whose middle half lies among the tame cells."""
    if is_sampled := len(rows) > _SAMPLE:
        rows = np.vstack([rows[(_PICKS * len(rows)).astype(int)], low, high])
    cells = np.sort(rows / 8, axis=0)  # An eighth, so that no difference overflows.
    counts, places = len(cells) - np.isnan(cells).sum(axis=0), np.arange(len(low))
    first, third = cells[counts // 4, places], cells[counts - 1 - counts // 4, places]
    inner = np.maximum(cells[:-1], third) - np.minimum(cells[1:], first)
    wide = cells[1:] - cells[:-1] > _WILD_GAP * inner
    if (first == third).any():  # Many cells on one side of a common value are not all wild.
        few = counts - (cells == first).sum(axis=0) <= _SAMPLE // 8
        wide &= (inner > 0) | few | ((low / 8 < first) & (first < high / 8))
    return np.asarray(wide.any(axis=0) | (is_sampled & (counts < _SAMPLE // 4)))


def _tame_range(column: Floats) -> tuple[float, float] | None:
    cells = np.sort(column).astype(FLOAT64, copy=False)
    cells = cells[: np.searchsorted(cells, np.inf)] / 8
    if len(cells) < _LEAST_ROWS:
        return None
    low, high = _core(cells)
    if low == high:  # In a column that is nearly all one value, the others are not wild for that.
        if len(others := cells[cells != low]) < 3:
            return None
        low, high = min(low, _core(others)[0]), max(high, _core(others)[1])
    start, stop = _grown(cells, low, high)
    if stop - start == len(cells) or not varies(cells[start], cells[stop - 1], column.dtype):
        return None
    if len(np.unique(np.append(cells[:start], cells[stop:]))) > _WILD_VALUES:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        relative = (cells - cells[start]) / (cells[stop - 1] - cells[start])
        if relative.std() <= _WILD_INFLATION * relative[start:stop].std():
            return None
    return 8 * float(cells[start]), 8 * float(cells[stop - 1])


def _core(cells: Floats) -> tuple[float, float]:
    few = max(len(cells) // _WILD_ONE_IN, 1)
    return cells[few], cells[-1 - few]


def _grown(cells: Floats, low: float, high: float) -> tuple[int, int]:
    """The slice of sorted `cells` that the range from `low` to `high` reaches over no wide gap."""
    while True:
        reach = _WILD_GAP * (high - low)
        start, stop = cells.searchsorted(low - reach), cells.searchsorted(high + reach, "right")
        if (cells[start], cells[stop - 1]) == (low, high):
            return int(start), int(stop)
        low, high = cells[start], cells[stop - 1]


def moving_with(rows: Floats, y: Array, unordered: Array) -> list[int]:
    """The columns, encoded and scaled, whose first rows leave it open that they are `y`."""
    rows, y = rows[:_GLANCE], y[:_GLANCE, None]
    alike = ((rows[1:] != rows[:-1]) == (y[1:] != y[:-1])).all(axis=0)
    if y.dtype.kind in "fiu" and alike.any():
        alike &= unordered | ((rows[1:] > rows[:-1]) == (y[1:] > y[:-1])).all(axis=0)
    return list(map(int, np.flatnonzero(alike)))


def is_label(reader: ColumnReader, kept: Array | slice, y: Array, has_its_name: bool) -> bool:
    """Whether a column is `y`; or under y's name, the same classes in another spelling."""
    if (len(y) < _LEAST_COINCIDENCE and not has_its_name) or (y == y[0]).all():
        return False
    if reader.holds in QUANTITIES and y.dtype.kind in ("fiub" if reader.holds == NUMBER else "mM"):
        numbers = y if reader.holds == NUMBER else ColumnReader(y, None, "y").quantities()
        if (reader.quantities()[kept] == numbers).all():
            return True
        if not has_its_name:
            return False
    codes, values = reader.distinct()
    one_row = np.zeros(len(values), int)
    one_row[codes := codes[kept]] = np.arange(len(y))
    if not (y[one_row][codes] == y).all():
        return False
    present = np.unique(codes).tolist()
    pairs = list(zip([values[code] for code in present], y[one_row[present]].tolist(), strict=True))
    if has_its_name and len(y) >= max(4 * len(pairs), _LEAST_COINCIDENCE):
        return len({label for _, label in pairs}) == len(pairs)
    return all(not is_missing(value) and value == label for value, label in pairs)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
