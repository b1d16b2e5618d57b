"""Ctrl-C ends long work soon, and leaves the process usable."""

import pytest
from subprocesses import output_of

# Processor seconds, which a busy machine does not stretch as it does the clock. Every call below
# needs many seconds to finish, and under a second if Ctrl-C is heeded.
MOST_SECONDS = 3

INTERRUPT = """
import os, signal, threading, time, numpy as np, knn
rng = np.random.default_rng(0)
{setup}
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
began = time.process_time()
try:
    {call}
except KeyboardInterrupt:
    print(time.process_time() - began, {check})"""


def assert_interrupted(setup, call, check):
    """Ctrl-C ends `call` soon, and `check` is true afterwards."""
    script = INTERRUPT.format(setup=setup, call=call, check=check)
    output = output_of(script, OPENBLAS_NUM_THREADS="1")  # Its idle threads spin.
    seconds, _, verdict = output.partition(" ")
    assert verdict == "True", output
    assert float(seconds) < MOST_SECONDS


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_search_that_would_take_minutes(n_jobs):
    setup = """
X = rng.random((500_000, 3))
slow = knn.BruteForce(X, "minkowski", p=2.5)"""
    check = "slow.query(X[:100], 1, 2)[1].ravel().tolist() == list(range(100))"
    assert_interrupted(setup, f"slow.query(None, 1, {n_jobs})", check)


def test_ctrl_c_ends_the_many_short_rounds_of_a_search_in_pairs():
    setup = "slow = knn.BruteForce(rng.standard_normal((200_000, 192), np.float32))"
    assert_interrupted(setup, "slow.query(None, 1, 2)", "slow.query(slow.data[5], 1)[1][0] == 5")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_search_that_looked_cheap(n_jobs):
    setup = """
sphere = rng.normal(size=(1_000_000, 3))
slow = knn.KDTree(sphere / np.linalg.norm(sphere, axis=1, keepdims=True))
centre = rng.normal(size=(2_000_000, 3)) * 1e-9"""
    check = "np.array_equal(*(i.query(centre[:60]) for i in (slow, knn.BruteForce(slow.data))))"
    assert_interrupted(setup, f"slow.query(centre, 1, {n_jobs})", check)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_search_that_looked_short_enough_for_the_shortcut(n_jobs):
    setup = """
sphere = rng.normal(size=(2_000_000, 3))
slow = knn.KDTree(sphere / np.linalg.norm(sphere, axis=1, keepdims=True))
centre = rng.normal(size=(10_000, 3)) * 1e-9"""
    assert_interrupted(setup, f"slow.query(centre, 1, {n_jobs})", "len(slow.query(centre[0])) == 2")


@pytest.mark.parametrize(
    "call",
    [
        "knn.pairwise_distances(X, metric='minkowski', p=2.5, condensed=True, n_jobs=2)",
        "knn.KNeighborsClassifier('auto', p=2.5, n_jobs=2).fit(X, X[:, 0] > 0.5)",
    ],
    ids=["matrix", "fit"],
)
def test_ctrl_c_ends_long_work(call):
    check = "knn.pairwise_distances([[0], [3]], condensed=True).tolist() == [3]"
    assert_interrupted("X = rng.random((10_000, 1000))", call, check)


def test_ctrl_c_ends_an_automatic_fit_and_leaves_the_model_as_it_was():
    setup = """
X = rng.random((20_000, 2000), np.float32)
model = knn.AutoRegressor(n_jobs=2).fit(X[:50, :3], X[:50, 0])"""
    assert_interrupted(setup, "model.fit(X, X[:, 0])", "model.predict(X[:2, :3]).shape == (2,)")


def test_ctrl_c_ends_an_automatic_prediction():
    setup = """
X = rng.random((4_000_000, 3), np.float32)
model = knn.AutoRegressor(n_jobs=2).fit(X[:2000], np.sin(9 * X[:2000].sum(axis=1)))"""
    assert_interrupted(setup, "model.predict(X)", "model.predict(X[:2]).shape == (2,)")


def test_ctrl_c_does_not_wait_for_a_large_decomposition():
    script = """
import os, signal, threading, numpy as np, knn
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
    assert output_of(script) == "interrupted"
