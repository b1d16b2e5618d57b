"""The saved file's bytes: a JSON document and raw arrays, with checksums. See docs/saving.md."""

import json
import math
import os
import re
import struct
import zlib
from typing import Any

import numpy as np

from knn._runtime.records import FORMAT, DamagedError, check_format, need
from knn._runtime.threads import run
from knn._runtime.types import Array

_MAGIC = b"\x89KNN\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIIQ")  # magic, format, the header's CRC-32, the header's size
_BLOCK = 1 << 18
_DTYPE = r"\|[biu]1|<[iu][248]|<f[248]|[<|][US][1-9]\d{0,7}|<[Mm]8\[\w+\]"


def write(path: str, content: object, arrays: list[Array]) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), "C") for array in arrays]
    if odd := [array.dtype for array in arrays if not re.fullmatch(_DTYPE, array.dtype.str)]:
        raise TypeError(f"Values of type {odd[0]} cannot be saved.")
    blocks = [block for array in arrays for block in _blocks(array)]
    checksums = [0] * len(blocks)

    def sum_blocks(first: int, stop: int) -> None:
        checksums[first:stop] = map(zlib.crc32, blocks[first:stop])

    run(sum_blocks, len(blocks), sum(map(len, blocks)) / 4 / max(len(blocks), 1), None)
    forms = [[array.dtype.str, array.shape] for array in arrays]
    document = {"content": content, "arrays": forms, "checksums": checksums}
    header = json.dumps(document, allow_nan=False).encode()
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".knn-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            if os.path.isfile(path):
                os.chmod(draft, os.stat(path).st_mode)
            file.write(_PREFIX.pack(_MAGIC, FORMAT, zlib.crc32(header), len(header)) + header)
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def read(path: str) -> tuple[Any, list[Array]]:
    """The content and arrays. Nothing is allocated until the file's size has vouched for it."""
    with open(path, "rb") as file:
        size, prefix = os.fstat(file.fileno()).st_size, file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise DamagedError("it does not start as a file from knn.save does")
        _, version, checksum, header_size = _PREFIX.unpack(prefix)
        check_format(version)
        need(header_size <= size, "its length")
        text = file.read(header_size)
        need(zlib.crc32(text) == checksum, "its header's checksum")
        header, start = json.loads(text), file.tell()
        for dtype, shape in header["arrays"]:
            need(re.fullmatch(_DTYPE, dtype), "an array's type")
            are_sizes = all(type(n) is int and 0 <= n <= size for n in shape)
            need(len(shape) <= 8 and are_sizes, "a shape")
        sizes = (np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in header["arrays"])
        need(start + sum(sizes) == size, "its length")
        arrays = [np.empty(shape, dtype) for dtype, shape in header["arrays"]]
        blocks = [block for array in arrays for block in _blocks(array)]
        offsets = np.cumsum([start, *map(len, blocks)]).tolist()

        def read_blocks(first: int, stop: int) -> None:
            for i in range(first, stop):
                count = os.preadv(file.fileno(), [blocks[i]], offsets[i])
                need(count == len(blocks[i]), "its length")
                need(zlib.crc32(blocks[i]) == header["checksums"][i], "an array's checksum")

        run(read_blocks, len(blocks), size / 2 / max(len(blocks), 1), None)
    for array in arrays:
        if array.dtype.kind == "U":
            need((array.ravel().view(np.uint32) <= 0x10FFFF).all(), "a text")
    return header["content"], arrays


def _blocks(array: Array) -> list[memoryview]:
    raw = array.reshape(-1).view(np.uint8).data
    return [raw[start : start + _BLOCK] for start in range(0, len(raw), _BLOCK)]
