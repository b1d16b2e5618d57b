"""Threads, fork, exit and the choice of instruction set."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from probes import HELPER_COUNT, SUPPORTED_SETS
from reference import assert_same
from subprocesses import output_of

import knn

SETUP = """
import os, sys, threading, numpy as np, knn
X = np.random.default_rng(0).random((50_000, 3))
index = knn.KDTree(X, n_jobs=1)
def works(n_jobs=2):
    return (index.query(X, 1, n_jobs)[1][:, 0] == np.arange(len(X))).all()
"""


def test_importing_loads_no_other_package_than_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import knn
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    assert {name for name in output_of(script).split() if "cython" not in name} == {"knn"}


def test_a_forked_child_has_threads_of_its_own():
    script = f"""
works()
if os.fork() == 0:
    os._exit(0 if works() and {HELPER_COUNT} == 1 else 1)
print(os.wait()[1])"""
    assert output_of(SETUP + script) == "0"


@pytest.mark.parametrize("before", ["", "works()"])
def test_a_query_works_at_exit(before):
    script = f"{before}\nimport atexit; atexit.register(lambda: print(works()))"
    assert output_of(SETUP + script) == "True"


def test_one_granted_core_starts_no_thread():
    script = SETUP + f"print(works(None), {HELPER_COUNT})"
    assert output_of(script, OMP_NUM_THREADS="1") == "True 0"


def test_an_unknown_instruction_set_is_refused():
    assert "KNN_SIMD is 'mmx'" in output_of("import knn", KNN_SIMD="mmx")


@pytest.mark.skipif("avx512" not in SUPPORTED_SETS, reason="needs AVX2 and AVX-512")
def test_instruction_sets_with_fma_give_the_same_bits():
    script = """
import hashlib, numpy as np, knn
digest = hashlib.sha256()
for dtype in "fd":
    X = np.random.default_rng(0).normal(size=(1000, 19)).astype(dtype)
    for p in (0.5, 1, 2, 3, 3.5, np.inf):
        for kind in (knn.KDTree, knn.BruteForce):
            digest.update(b"".join(kind(X, "minkowski", p=p).query(X[:100], 20)))
print(digest.hexdigest())"""
    narrow, wide = (output_of(script, KNN_SIMD=name) for name in ("avx2", "avx512"))
    assert len(wide) == 64
    assert narrow == wide


@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
def test_eight_threads_share_one_index(kind):
    X = np.random.default_rng(0).random((5000, 8))
    index = kind(X)
    expected = index.query(X, 5, n_jobs=1)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: index.query(X, 5), range(8)):
            assert_same(found, expected)


def test_a_joblib_worker_keeps_to_its_threads():
    script = f"""
import joblib, numpy as np, knn
def threads_started():
    X = np.random.default_rng(0).random((50_000, 3))
    knn.KNeighborsClassifier().fit(X, X[:, 0] > 0.5).predict(X)
    return {HELPER_COUNT}
with joblib.parallel_config("loky", inner_max_num_threads=1):
    print(joblib.Parallel(2)([joblib.delayed(threads_started)()] * 2))"""
    assert output_of(script) == "[0, 0]"


def test_an_idle_process_uses_no_processor():
    script = """
import time
works(8)
time.sleep(0.1)
before = time.process_time()
time.sleep(0.3)
print(time.process_time() - before < 0.01)"""
    assert output_of(SETUP + script, OPENBLAS_NUM_THREADS="1") == "True"


@pytest.mark.parametrize("call", ["works(4)", "knn.StandardScaler().fit_transform(X)"])
def test_a_process_may_end_while_daemon_threads_work(call):
    script = f"""
import time
def work():
    while True:
        {call}
        working.set()
working = threading.Event()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
print(working.wait(30))"""
    assert output_of(SETUP + script) == "True"


def test_a_child_that_is_forked_in_the_middle_of_a_call_gets_an_error_and_no_hang():
    script = """
import signal
slow = knn.BruteForce(X, "minkowski", p=2.5)
def fork(*_):
    if os.fork():
        os._exit(os.wait()[1] != 0)
signal.signal(signal.SIGALRM, fork)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    slow.query(X, 1, 2)
except RuntimeError as error:
    print("forked" in str(error), works())"""
    assert output_of(SETUP + script) == "True True"
