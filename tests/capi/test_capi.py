"""The C API, through a client that is compiled against a frozen copy of the first header."""

import ctypes as c
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from reference import assert_same

import knn

CLIENT = Path(__file__).parent / "client.c"
FIRST_HEADER = CLIENT.parent / "v1" / "knn.h"
HEADER = Path(knn.get_include(), "knn.h")
PYTHON = ["-isystem", sysconfig.get_path("include")]
CODES = {name: int(n) for name, n in re.findall(r"KNN_(\w+) = (\d+)", FIRST_HEADER.read_text())}
CHOICES = ("FLOAT32", "FLOAT64", "KD_TREE", "BRUTE_FORCE")
X = np.random.default_rng(0).normal(size=(1500, 7))
Q = X[:100] + 0.3


class Rows(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("count", c.c_int64),
        ("columns", c.c_int64),
        ("precision", c.c_int32),
    )


class Metric(c.Structure):
    _fields_ = (("p", c.c_double), ("weights", c.c_void_p), ("squared", c.c_int32))


def rows(array, **changes):
    described = Rows(array.ctypes.data, *array.shape, array.itemsize)
    described.array = array
    for name, value in changes.items():
        setattr(described, name, value)
    return described


def metric(p, w=None, squared=0):
    described = Metric(p, None if w is None else w.ctypes.data, squared)
    described.array = w
    return described


def as_argument(value):
    if isinstance(value, np.ndarray):
        return c.c_void_p(value.ctypes.data)
    if isinstance(value, Rows | Metric):
        return c.byref(value)
    return {int: c.c_int64, float: c.c_double}.get(type(value), lambda same: same)(value)


def compile_client(header, folder):
    library = folder / "client.so"
    command = ["cc", "-shared", "-fPIC", "-pthread", "-I", header.parent, *PYTHON]
    subprocess.run([*command, CLIENT, "-o", library], check=True)
    return c.PyDLL(library)


class Api:
    """Each call returns the name of its status."""

    def __init__(self, library):
        self.library = library
        assert library.connect_to_knn()

    def __getattr__(self, name):
        names = {code: name for name, code in CODES.items() if name not in CHOICES}
        function = getattr(self.library, f"call_{name}")
        return lambda *arguments: names.get(function(*map(as_argument, arguments)))

    def borrowed(self, index):
        handle = c.c_void_p()
        assert self.borrow(c.py_object(index), c.byref(handle)) == "OK"
        return handle


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    return Api(compile_client(FIRST_HEADER, tmp_path_factory.mktemp("client")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
@pytest.mark.parametrize(
    ("described", "named"),
    [
        (None, {}),
        (metric(2, squared=1), {"metric": "sqeuclidean"}),
        (metric(np.inf), {"metric": "chebyshev"}),
        (metric(2.5, np.arange(7.0)), {"metric": "minkowski", "p": 2.5, "w": np.arange(7)}),
    ],
)
def test_every_function_gives_the_bits_of_python(api, dtype, kind, described, named):
    data, queries, handle = X.astype(dtype), Q.astype(dtype), c.c_void_p()
    algorithm = CODES["KD_TREE" if kind is knn.KDTree else "BRUTE_FORCE"]
    assert api.build(rows(data), described, algorithm, 0, c.byref(handle)) == "OK"
    python_index = kind(data, **named)
    radius = float(np.median(python_index.query(queries, 4)[0]))
    for index in (handle, api.borrowed(python_index)):
        shape = Rows()
        assert api.describe(index, shape) == "OK"
        assert (shape.count, shape.columns, shape.precision) == (*data.shape, data.itemsize)
        for limit in (np.inf, radius):
            found = np.empty((100, 4), dtype), np.empty((100, 4), np.int64)
            assert api.query(index, rows(queries), 4, limit, *found) == "OK"
            assert_same(found, python_index.query(queries, 4, max_distance=limit))
        offsets, counts = np.empty(101, np.int64), np.empty(100, np.int64)
        within = index, rows(queries), radius
        assert api.query_radius(*within, offsets, 0, None, None) == "BUFFER_TOO_SMALL"
        found = np.empty(offsets[-1], dtype), np.empty(offsets[-1], np.int64)
        assert api.query_radius(*within, offsets, len(found[0]), *found) == "OK"
        assert_same([*found, offsets], python_index.query_radius(queries, radius))
        assert api.count_radius(*within, counts) == "OK"
        assert_same([counts], [np.diff(offsets)])
    api.free_index(handle)
    matrix, one = np.empty((100, 1500), dtype), np.empty(1)
    assert api.matrix(rows(queries), rows(data), described, matrix) == "OK"
    assert api.distance(queries[3], data[8], 7, data.itemsize, described, one) == "OK"
    assert_same([matrix, one], [knn.pairwise_distances(queries, data, **named), matrix[3, 8]])


@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
def test_eight_c_threads_share_one_index(api, kind):
    index = kind(X)
    found = np.empty((8, 1500, 5)), np.empty((8, 1500, 5), np.int64)
    assert api.from_threads(api.borrowed(index), rows(X), 5, *found) == "OK"
    for thread in range(8):
        assert_same([part[thread] for part in found], index.query(X, 5))


BAD_ROWS = [
    (None, "BAD_POINTER"),
    (rows(X, data=None), "BAD_POINTER"),
    (rows(X, data=X.ctypes.data + 1), "BAD_POINTER"),
    (rows(X, count=-1), "BAD_SIZE"),
    (rows(X, columns=0), "BAD_SIZE"),
    (rows(X, count=2**62, columns=2**62), "BAD_SIZE"),
    (rows(X, precision=2), "BAD_PRECISION"),
    (rows(np.where(X[-1, -1] == X, np.nan, X)), "NOT_FINITE"),
]


@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize(
    ("data", "described", "status"),
    [
        *((data, None, status) for data, status in BAD_ROWS),
        (rows(X, count=0), None, "BAD_SIZE"),
        (rows(X, count=2**30, columns=2**20), None, "NO_MEMORY"),
        (rows(X), metric(0), "BAD_METRIC"),
        (rows(X), metric(np.nan), "BAD_METRIC"),
        (rows(X), metric(3, squared=1), "BAD_METRIC"),
        *((rows(X), metric(2, np.full(7, w)), "BAD_METRIC") for w in (0.0, -1.0, np.nan, np.inf)),
    ],
)
def test_a_bad_build_returns_a_status_and_no_index(api, algorithm, data, described, status):
    handle = c.c_void_p(1)
    assert api.build(data, described, algorithm, 0, c.byref(handle)) == status
    assert handle.value is None


@pytest.mark.parametrize(
    ("queries", "status"),
    [
        *BAD_ROWS,
        (rows(X, columns=6), "BAD_SIZE"),
        (rows(X.astype(np.float32)), "BAD_PRECISION"),
        (rows(np.full((1, 7), 1e308)), "OUT_OF_RANGE"),
        (rows(X, count=0, data=None), "OK"),
    ],
)
def test_bad_queries_return_a_status(api, queries, status):
    index = knn.KDTree(X[:5])
    handle, floats, integers = api.borrowed(index), np.empty(7500), np.empty(7500, np.int64)
    assert api.query(handle, queries, 1, np.inf, floats, integers) == status
    assert api.count_radius(handle, queries, 1.0, integers) == status
    assert api.query_radius(handle, queries, 0.0, integers.copy(), 7500, floats, integers) == status
    assert api.matrix(queries, rows(X[:5]), None, floats) == status


def test_other_bad_arguments_return_a_status(api):
    index, out = knn.KDTree(X), c.byref(c.c_void_p())
    handle, one, floats, integers = api.borrowed(index), rows(Q[:1]), np.empty(9), np.empty(9, int)
    outcomes = {
        "BAD_K": [api.query(handle, one, k, np.inf, floats, integers) for k in (0, -1, 1501)],
        "BAD_RADIUS": [api.count_radius(handle, one, r, integers) for r in (-1.0, np.nan)],
        "BAD_ALGORITHM": [api.build(rows(X), None, algorithm, 0, out) for algorithm in (0, 3)],
        "BAD_SIZE": [
            api.build(rows(X), None, 1, -1, out),
            api.query_radius(handle, one, 1.0, integers, -1, floats, integers),
        ],
        "BAD_POINTER": [
            api.build(rows(X), None, 1, 0, None),
            api.borrow(None, out),
            api.describe(None, Rows()),
            api.query(None, one, 1, np.inf, floats, integers),
            api.query(handle, one, 1, np.inf, None, integers),
            api.query(handle, one, 1, np.inf, floats, None),
            api.count_radius(handle, one, 1.0, None),
            api.query_radius(handle, one, 1.0, None, 0, None, None),
            api.query_radius(handle, one, 1.0, integers, 9, None, None),
            api.matrix(one, one, None, None),
            api.distance(Q, None, 7, 8, None, floats),
            api.distance(Q, Q, 7, 4, None, None),
        ],
        "NOT_AN_INDEX": [api.borrow(c.py_object(X), out)],
        "BAD_METRIC": [
            api.borrow(c.py_object(knn.BruteForce(X, name)), out) for name in ("cosine", "hamming")
        ],
    }
    assert {name: set(found) for name, found in outcomes.items()} == {n: {n} for n in outcomes}
    api.free_index(None)


def test_a_borrowed_handle_cannot_be_replaced_under_its_user():
    index = knn.KDTree(X)
    with pytest.raises(TypeError, match="immutable"):
        index.__init__(Q)


def test_every_status_has_its_own_message(api):
    api.library.call_message.restype = c.c_char_p
    assert len({api.library.call_message(status) for status in range(14)}) == 14


@pytest.mark.parametrize("version", ["API", "ABI"])
def test_a_module_that_wants_a_newer_table_gets_an_import_error(tmp_path, version):
    newer = re.sub(rf"(define KNN_{version}_VERSION) \d+", r"\1 99", HEADER.read_text())
    (tmp_path / "knn.h").write_text(newer)
    with pytest.raises(ImportError, match=rf"{version} 99.*Upgrade knn"):
        compile_client(tmp_path / "knn.h", tmp_path).connect_to_knn()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++17")])
def test_the_header_compiles_cleanly(compiler, language, standard):
    if not shutil.which(compiler) or (language == "c++" and not shutil.which("c++")):
        pytest.skip(f"needs {compiler} for {language}")
    flags = ["-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    command = [compiler, *flags, "-I", HEADER.parent, *PYTHON, "-"]
    done = subprocess.run(command, input='#include "knn.h"', text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
