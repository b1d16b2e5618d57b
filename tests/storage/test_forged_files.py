"""A file whose checksums hold, but whose content `save` cannot have written, is refused.

Files are taken apart by docs/saving.md, and not by knn's own reader.
"""

import json
import math
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import knn

SAVED = Path(__file__).parents[1] / "saved" / "1"
PREFIX = struct.Struct("<8sIIQ")


class Forgery:
    """The header and arrays of a saved file. No array may pass one checksum's 256 KiB."""

    def __init__(self, name):
        whole = (SAVED / f"{name}.knn").read_bytes()
        self.magic, self.format, _, size = PREFIX.unpack_from(whole)
        start = PREFIX.size + size
        self.header, self.arrays = json.loads(whole[PREFIX.size : start]), []
        for dtype, shape in self.header["arrays"]:
            self.arrays.append(np.frombuffer(whole, dtype, math.prod(shape), start).copy())
            start += self.arrays[-1].nbytes

    def entry(self, place):
        """The [key, value] pair at a place such as "labels/0/codes"."""
        value = self.header["content"]
        for key in place.split("/"):
            if key.isdigit():
                value = value[int(key)]
            else:
                (pair,) = (pair for pair in value["dict"] if pair[0] == key)
                value = pair[1]
        return pair

    def cells(self, place):
        return self.arrays[self.entry(place)[1]["array"]]

    def load(self, folder):
        blocks = [array.tobytes() for array in self.arrays if array.size]
        text = json.dumps(self.header | {"checksums": list(map(zlib.crc32, blocks))}).encode()
        prefix = PREFIX.pack(self.magic, self.format, zlib.crc32(text), len(text))
        (folder / "forged.knn").write_bytes(b"".join([prefix, text, *blocks]))
        return knn.load(folder / "forged.knn")


@pytest.mark.parametrize(
    ("name", "place", "first_cell"),
    [
        ("tree", "order", lambda order: order[1]),
        ("tree", "order", 80),
        ("tree", "order", -1),
        ("tree", "cut_columns", 3),
        ("table", "labels/0/codes", 2),
        ("table", "labels/0/codes", -1),
        ("table", "labels/0/weights", 0),
        ("table", "space/kept", 1),
        ("standard", "scaling/spread", 0),
        ("standard", "scaling/origin", np.nan),
        ("regressor", "targets", np.inf),
        ("nca", "map/matrix", np.nan),
    ],
)
def test_an_impossible_cell_is_refused(name, place, first_cell, tmp_path):
    forgery = Forgery(name)
    forgery.load(tmp_path)
    cells = forgery.cells(place)
    cells[0] = first_cell(cells) if callable(first_cell) else first_cell
    with pytest.raises(ValueError, match=r"Cannot load .* damaged"):
        forgery.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("cosine", "measure/ending", "root"),
        ("cosine", "measure/p", 3.0),
        ("tree", "measure/p", 0.0),
        ("tree", "leaf_size", 81),
        ("regressor", "space/n_rows", 79),
        ("regressor", "space/metric", "cosine"),
    ],
)
def test_a_value_that_contradicts_the_rest_is_refused(name, place, value, tmp_path):
    forgery = Forgery(name)
    forgery.entry(place)[1] = value
    with pytest.raises(ValueError, match=r"Cannot load .* damaged"):
        forgery.load(tmp_path)


@pytest.mark.parametrize("dtype", ["|O", "|V8", ">i8"])
def test_an_array_of_a_type_outside_the_format_is_refused(dtype, tmp_path):
    """Even one that nothing refers to: an array of objects would take its bytes for pointers."""
    forgery = Forgery("brute")
    forgery.header["arrays"].append([dtype, [1]])
    forgery.arrays.append(np.zeros(1, np.int64))
    with pytest.raises(ValueError, match=r"Cannot load .* damaged"):
        forgery.load(tmp_path)
