"""Forge saved files with valid checksums, load them and use them. Only clean errors may come.

test_storage.py runs a few hundred. For longer: python tests/fuzz_load.py SECONDS
"""

import contextlib
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, seed, settings, strategies as st
from specimens import answers

import knn
from knn.storage import container

FILES = {file: container.read(file) for file in sorted(Path(__file__).parent.glob("saved/*/*.knn"))}
NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    79,
    80,
    81,
    2**31 - 1,
    2**31,
    2**62,
    10**30,
    0.0,
    0.5,
    2.0,
    1e-320,
    1e308,
]
WORDS = [
    "",
    "fill",
    "skip",
    "mean",
    "arc",
    "root",
    "nominal",
    "ignore",
    "KDTree",
    "BruteForce",
    "all",
]
VALUES = [
    *NUMBERS,
    *WORDS,
    None,
    True,
    False,
    [],
    [0],
    {"dict": []},
    {"float": "nan"},
    {"array": 0},
]
DTYPES = ["f2", "f4", "f8", "i4", "i8", "u1", "?", "U3"]


def changed(content, draw):
    """A copy with one value, at some depth, replaced or removed."""
    if isinstance(content, dict):
        return {tag: changed(payload, draw) for tag, payload in content.items()}
    if not isinstance(content, list) or not content or draw(st.integers(0, 14)) == 14:
        return draw(st.sampled_from(VALUES))
    is_entry = len(content) == 2 and isinstance(content[0], str)
    i = 1 if is_entry else draw(st.integers(0, len(content) - 1))
    kept = [] if draw(st.integers(0, 19)) == 19 else [changed(content[i], draw)]
    return [*content[:i], *kept, *content[i + 1 :]]


def spoiled(array, draw):
    match draw(
        st.sampled_from(["cell", "cell", "all", "type", "short", "long", "flat", "reverse"])
    ):
        case "type":
            return array.astype(draw(st.sampled_from(DTYPES)))
        case "short":
            return array[..., : draw(st.integers(-1, 1))]
        case "long":
            return np.concatenate([array, array])
        case "flat":
            return array.ravel()
        case "reverse":
            return array[::-1]
        case where:
            array = array.copy()
            value = np.array(draw(st.sampled_from([*NUMBERS[:12], np.nan, np.inf, 1e308, 1e-320])))
            cells = slice(None) if where == "all" else draw(st.integers(0, array.size))
            array.ravel()[cells] = value.astype(array.dtype)
            return array


def fuzz(number, examples, path):
    @seed(number)
    @settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.sampled_from(list(FILES)), st.data())
    def forge_and_use(name, data):
        content, arrays = FILES[name][0], list(FILES[name][1])
        for _ in range(data.draw(st.integers(1, 2))):
            if data.draw(st.booleans()):
                content = changed(content, data.draw)
            else:
                i = data.draw(st.integers(0, len(arrays) - 1))
                with contextlib.suppress(ValueError, IndexError, TypeError):
                    arrays[i] = spoiled(arrays[i], data.draw)
        container.write(path, content, arrays)
        try:
            loaded = knn.load(path)
        except ValueError:
            return
        with contextlib.suppress(ValueError, TypeError):
            answers(name.stem, loaded)
            if name.stem.startswith("auto"):
                loaded.summary()
                loaded.kneighbors()

    with warnings.catch_warnings(action="ignore"):
        forge_and_use()


if __name__ == "__main__":
    deadline, rounds = time.monotonic() + float(sys.argv[1]), 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            rounds += 1
            fuzz(rounds, 2000, f"{folder}/forged.knn")
    print(f"{2000 * rounds:,} forged files, and no crash.")
