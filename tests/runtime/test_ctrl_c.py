"""Ctrl-C ends long work soon, and leaves the process usable."""

import pytest
from subprocesses import output_of

SETUP = """
import os, sys, threading, numpy as np, knn
X = np.random.default_rng(0).random((50_000, 3))
index = knn.KDTree(X, n_jobs=1)
def works(n_jobs=2):
    return (index.query(X, 1, n_jobs)[1][:, 0] == np.arange(len(X))).all()
"""


def test_ctrl_c_ends_a_search_that_would_take_minutes():
    script = """
import signal
slow = knn.BruteForce(np.tile(X, (10, 1)), "minkowski", p=2.5)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    slow.query(None, 1)
except KeyboardInterrupt:
    print(slow.query(X[7], 1)[1], works())"""
    assert output_of(SETUP + script) == "[7] True"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_search_that_looked_cheap(n_jobs):
    script = f"""
import signal
sphere = np.random.default_rng(0).normal(size=(1_000_000, 3))
slow = knn.KDTree(sphere / np.linalg.norm(sphere, axis=1, keepdims=True))
centre = np.random.default_rng(1).normal(size=(2_000_000, 3)) * 1e-9
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    slow.query(centre, 1, {n_jobs})
except KeyboardInterrupt:
    print(np.array_equal(*(i.query(centre[:60]) for i in (slow, knn.BruteForce(slow.data)))))"""
    assert output_of(SETUP + script) == "True"


def test_ctrl_c_does_not_wait_for_a_large_decomposition():
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def endless(matrix):
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        threading.Event().wait()
    finally:
        os._exit(1)  # Unlike LAPACK, this stand-in could be interrupted, but must not be.
np.linalg.eigh = endless
try:
    knn.BruteForce(np.eye(600), "mahalanobis", VI=np.eye(600))
except KeyboardInterrupt:
    print("interrupted", flush=True)
    os._exit(0)"""
    assert output_of(SETUP + script) == "interrupted"


@pytest.mark.parametrize(
    "call",
    [
        "knn.pairwise_distances(X[:3000], metric='minkowski', p=2.5)",
        "knn.KNeighborsClassifier('auto', p=2.5).fit(X, X[:, 0] > 0.5)",
    ],
    ids=["matrix", "fit"],
)
def test_ctrl_c_ends_long_work(call):
    script = f"""
import os, signal, threading, numpy as np, knn
X = np.random.default_rng(0).random((10_000, 1000))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(knn.pairwise_distances([[0], [3]], condensed=True))"""
    assert output_of(script) == "[3.]"
