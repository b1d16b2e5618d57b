import datetime as dt
import json
import os
import struct
import subprocess
import sys
import zlib
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from fuzz_load import fuzz
from probes import SUPPORTED_SETS
from reference import assert_same
from specimens import SPECIMENS, TABLE, Q, X, Y, answers, assert_recorded_answers

import knn

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.knn"


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_loaded_object_is_the_one_that_was_saved(name, path):
    original = SPECIMENS[name]()
    knn.save(original, path)
    loaded = knn.load(path)
    assert (repr(loaded), vars(loaded).keys()) == (repr(original), vars(original).keys())
    assert_same(answers(name, loaded), answers(name, original))


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.knn")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_files_of_every_released_format_open(file):
    assert_recorded_answers(file, knn.load(file))


@pytest.mark.parametrize("name", SUPPORTED_SETS)
def test_a_file_does_not_depend_on_the_instruction_set(name, path):
    rows = np.random.default_rng(0).integers(0, 9, (3000, 8))
    script = "import knn, sys; print(knn.load(sys.argv[1]).query(None, 3)[1].tolist())"
    for index in (knn.KDTree(rows), knn.BruteForce(rows)):
        knn.save(index, path)
        printed = subprocess.check_output(
            [sys.executable, "-c", script, path], env=os.environ | {"KNN_SIMD": name}
        )
        assert json.loads(printed) == index.query(None, 3)[1].tolist()


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2**63 + 1, 5], np.uint64),
        np.array([2**70, 1], object),
        np.array([True, False]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([b"a", b"bc"]),
        np.array([Decimal(1), Decimal(2)]),
    ],
)
def test_labels_keep_their_type(labels, path):
    knn.save(knn.KNeighborsClassifier(1).fit([[0], [1]], labels), path)
    np.testing.assert_array_equal(knn.load(path).predict([[0], [1]]), labels, strict=True)


@pytest.mark.parametrize(
    "first",
    [
        pd.Timestamp("2020-01-01 00:00:00.000000001"),
        pd.Timestamp("2020-10-25 00:30:00.000000001", tz="UTC").tz_convert("Europe/Oslo"),
        pd.Timestamp("2020-01-01 00:00:00.000000001+03:00"),
        pd.Timestamp("2020-01-01 00:00:00.000000001", tz="UTC"),
        pd.Timedelta(1),
        dt.datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    ],
)
def test_labels_that_are_times_keep_their_nanoseconds_and_zone(first, path):
    step = pd.Timedelta(1) if hasattr(first, "asm8") else dt.timedelta(1)
    labels = np.array([first, first + step], object)
    knn.save(knn.KNeighborsClassifier(1).fit([[0], [1]], labels), path)
    assert list(map(repr, knn.load(path).predict([[0], [1]]))) == list(map(repr, labels))


def test_every_cut_and_every_flipped_byte_is_refused(path):
    knn.save(knn.KDTree(X[:4]), path)
    whole = path.read_bytes()
    flipped = (whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in range(len(whole)))
    for damaged in (*(whole[:i] for i in range(0, len(whole), 7)), whole + b"\0", *flipped):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="Cannot load"):
            knn.load(path)


def test_forged_files_give_answers_or_clean_errors(path):
    fuzz(0, 300, path)


def test_a_newer_format_says_to_upgrade(path):
    path.write_bytes(b"\x89KNN\r\n\x1a\n" + struct.pack("<IIQ", 99, 0, 0))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade knn"):
        knn.load(path)


@pytest.mark.parametrize("shape", [[10**12], [99] * 8, [10**12, 0]])
def test_a_small_file_cannot_claim_huge_arrays(path, shape):
    header = json.dumps({"content": None, "arrays": [["<f8", shape]], "checksums": []}).encode()
    prefix = b"\x89KNN\r\n\x1a\n" + struct.pack("<IIQ", 1, zlib.crc32(header), len(header))
    path.write_bytes(prefix + header + bytes(100))
    with pytest.raises(ValueError, match=r"(shape|length) is wrong"):
        knn.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    knn.save(knn.KDTree(X), path)
    path.chmod(0o600)
    knn.save(knn.BruteForce(X), path)
    assert path.stat().st_mode & 0o777 == 0o600

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.knn"):
        knn.save(knn.KDTree(Q), path)
    assert (len(knn.load(path)), list(path.parent.iterdir())) == (80, [path])


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (knn.KNeighborsClassifier(weights=np.sqrt).fit(X, Y), "weights is a function"),
        (knn.NearestNeighbors(metric=np.dot).fit(X), "metric is a function"),
        (knn.KNeighborsClassifier(), "not fitted"),
        (TABLE, "Only knn's own"),
    ],
)
def test_what_is_not_data_is_refused(thing, message, path):
    with pytest.raises((TypeError, ValueError), match=message):
        knn.save(thing, path)
    assert not path.exists()
