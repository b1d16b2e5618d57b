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

SAVED = Path(__file__).parents[1] / "saved"
PREFIX = struct.Struct("<8sIIQ")


class Forgery:
    """The header and arrays of a saved file. No array may pass one checksum's 256 KiB."""

    def __init__(self, name):
        whole = min(SAVED.glob(f"*/{name}.knn")).read_bytes()  # of the oldest format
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
        ("auto-table", "labels/codes", 2),
        ("auto-table", "labels/sizes", 0),
        ("auto-table", "labels/sizes", 2**63 - 1),
        ("auto-table", "places", lambda places: places[1]),
        ("auto-table", "places", 80),
        ("auto-table", "places", -1),
        ("auto-table", "positions", -0.5),
        ("auto-table", "positions", 99),
        ("auto-table", "positions", np.nan),
        ("auto-table", "embedding/widths", 3),
        ("auto-table", "embedding/widths", -1),
        ("auto-table", "embedding/places", np.nan),
        ("auto-table", "embedding/scores", 1e30),
        ("auto-table", "embedding/knots/columns", 4),
        ("auto-table", "embedding/knots/columns", -1),
        ("auto-table", "embedding/knots/starts", 1),
        ("auto-copies", "embedding/knots/values", lambda values: values[1]),
        ("auto-copies", "embedding/knots/values", -np.inf),
        ("auto-copies", "targets", np.nan),
        ("auto-matrix", "embedding/matrix", np.inf),
        ("learned-table", "metric/embedding/knots/columns", 4),
        ("learned-table", "metric/embedding/widths", 0),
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
        ("auto-table", "k", 81),
        ("auto-table", "k", 0),
        ("auto-table", "signal", -1.0),
        ("auto-table", "signal", {"float": "nan"}),
        ("auto-table", "signal", {"decimal": "1"}),
        ("auto-table", "power", 0.0),
        ("auto-table", "power", {"decimal": "1"}),
        ("auto-table", "floor", 0.0),
        ("auto-table", "type", "AutoRegressor"),
        ("auto-copies", "type", "AutoClassifier"),
        ("auto-copies", "k", 81),
        ("auto-copies", "space/n_rows", 80),
        ("auto-copies", "space/metric", "cosine"),
        ("auto-copies", "space/features/width", 2),
        ("auto-matrix", "k", 2000),
        ("learned-table", "metric/embedding", None),
        ("learned-table", "space/has_gaps", False),
    ],
)
def test_a_value_that_contradicts_the_rest_is_refused(name, place, value, tmp_path):
    forgery = Forgery(name)
    forgery.entry(place)[1] = value
    with pytest.raises(ValueError, match=r"Cannot load .* damaged"):
        forgery.load(tmp_path)


@pytest.mark.parametrize("name", ["auto-table", "auto-matrix"])
def test_each_array_of_an_automatic_model_must_fit_the_others(name, tmp_path):
    for i in range(len(Forgery(name).arrays)):
        forgery = Forgery(name)
        shape = forgery.header["arrays"][i][1]
        shape[0] -= 1
        forgery.arrays[i] = forgery.arrays[i][: math.prod(shape)]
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
