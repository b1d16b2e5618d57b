"""The saved file's bytes: a JSON document and raw arrays, with checksums. See docs/saving.md."""

import json
import math
import os
import re
import struct
import zlib
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from knn._runtime.records import FORMAT, DamagedError, check_format, need
from knn._runtime.threads import run
from knn._runtime.types import Array, DType

_MAGIC = b"\x89KNN\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIIQ")  # magic, format, the header's CRC-32, the header's size
_BLOCK = 1 << 18
_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|[<|][US][1-9]\d{0,7}|<[Mm]8\[\w+\]")


def write(path: str, content: object, arrays: list[Array]) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        fault = f"Cannot save to {path!r}, which is a pipe, a socket or a device"
        raise ValueError(f"{fault}. Save to a regular file, and copy that.")
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), "C") for array in arrays]
    if odd := [array.dtype for array in arrays if not _DTYPE.fullmatch(array.dtype.str)]:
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
    """The content and arrays."""
    with open(path, "rb") as file:
        content, stored = read_header(file)
        return content, [array.read() for array in stored]


def read_header(file: BinaryIO) -> tuple[Any, list["StoredArray"]]:
    """The content, and the arrays unread. The file's size vouches for theirs."""
    size, prefix = os.fstat(file.fileno()).st_size, file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
        raise DamagedError("it does not start as a file from knn.save does")
    _, version, checksum, header_size = _PREFIX.unpack(prefix)
    check_format(version)
    need(header_size <= size, "its length")
    text = file.read(header_size)
    need(zlib.crc32(text) == checksum, "its header's checksum")
    header, offset, block, stored = json.loads(text), file.tell(), 0, []
    for dtype, shape in header["arrays"]:
        need(_DTYPE.fullmatch(dtype), "an array's type")
        need(len(shape) <= 8 and all(type(n) is int and 0 <= n <= size for n in shape), "a shape")
        nbytes = (cell := np.dtype(dtype)).itemsize * math.prod(shape)
        checksums = header["checksums"][block : (block := block - (-nbytes // _BLOCK))]
        stored.append(StoredArray(file, offset, nbytes, checksums, cell, tuple(shape)))
        offset += nbytes
    need(offset == size, "its length")
    return header["content"], stored


class StoredArray(NamedTuple):
    """An array in an open file."""

    file: BinaryIO
    offset: int
    nbytes: int
    checksums: list[int]
    dtype: DType
    shape: tuple[int, ...]

    def read(self) -> Array:
        self._fill(array := np.empty(self.shape, self.dtype), 0, None)
        if array.dtype.kind == "U":
            need((array.ravel().view(np.uint32) <= 0x10FFFF).all(), "a text")
        return array

    def read_rows(self, first: int, stop: int, n_jobs: int | None) -> Array:
        """Whole blocks are read, for the sake of their checksums."""
        size = self.nbytes // self.shape[0]
        (block, skipped), end = divmod(first * size, _BLOCK), stop * size
        raw = np.empty(min(end + -end % _BLOCK, self.nbytes) - block * _BLOCK, np.uint8)
        self._fill(raw, block, n_jobs)
        rows = raw[skipped : skipped + (stop - first) * size].view(self.dtype)
        return rows.reshape(-1, *self.shape[1:])

    def _fill(self, target: Array, first_block: int, n_jobs: int | None) -> None:
        if 0 < target.nbytes <= _BLOCK:
            self._read_block(_bytes_of(target), first_block)
            return
        blocks = _blocks(target)

        def read_blocks(first: int, stop: int) -> None:
            for i, block in enumerate(blocks[first:stop], first_block + first):
                self._read_block(block, i)

        run(read_blocks, len(blocks), _BLOCK / 2, n_jobs)

    def _read_block(self, block: memoryview, number: int) -> None:
        count = os.preadv(self.file.fileno(), [block], self.offset + number * _BLOCK)
        need(count == len(block), "its length")
        need(zlib.crc32(block) == self.checksums[number], "an array's checksum")


def _bytes_of(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data


def _blocks(array: Array) -> list[memoryview]:
    raw = _bytes_of(array)
    return [raw[start : start + _BLOCK] for start in range(0, len(raw), _BLOCK)]
