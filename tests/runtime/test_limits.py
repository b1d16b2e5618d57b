"""Limits on threads and memory that others set."""

import os

import pytest
from probes import HELPER_COUNT, limits_under
from subprocesses import output_of

REFUSED = """
import gc, sys, threading, weakref, numpy as np, knn
X = np.random.default_rng(0).random((20_000, 3))
tree = knn.KDTree(X, n_jobs=1)
expected = tree.query(X, 4, n_jobs=1)[1]
"""


def test_callers_get_whole_answers_when_the_system_refuses_more_threads():
    script = f"""
tree.query(X, 4, n_jobs=2)
go, right = threading.Event(), []
def ask():
    go.wait()
    for i in range(200):  # Each call has other answers than those left in reused memory.
        right.append((tree.query(X[i:], 4, n_jobs=4)[1] == expected[i:]).all())
callers = [threading.Thread(target=ask) for _ in range(3)]
for caller in callers:
    caller.start()
threading.stack_size(1 << 46)
go.set()
for caller in callers:
    caller.join()
print(sum(right), {HELPER_COUNT})"""
    assert output_of(REFUSED + script) == "600 1"


def test_nothing_is_kept_when_no_thread_ever_starts():
    script = f"""
threading.stack_size(1 << 46)
Q = X[:3000].copy()
kept = weakref.ref(Q)
print((tree.query(Q, 4, n_jobs=4)[1] == expected[:3000]).all(), {HELPER_COUNT})
del Q
gc.collect()
print(kept())"""
    assert output_of(REFUSED + script).split() == ["True", "0", "None"]


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("imports", ["knn, threadpoolctl", "threadpoolctl, knn"])
def test_threadpool_limits_holds_for_its_block(imports):
    script = f"""
import numpy as np, {imports}
X = np.random.default_rng(0).random((50_000, 3))
with threadpoolctl.threadpool_limits(1):
    knn.KDTree(X).query(X)
    print({HELPER_COUNT})
knn.KDTree(X).query(X)
print({HELPER_COUNT} > 0)"""
    assert output_of(script, OMP_NUM_THREADS="").split() == ["0", "True"]


VERSION_2 = {
    "self": "0::/slurm/job/step",
    "cpu.max": "max 100000",
    "slurm/cpu.max": "800000 100000",
    "slurm/job/cpu.max": "250000 100000",
    "slurm/job/memory.max": "1048576",
    "slurm/job/step/cpu.max": "max 100000",
    "slurm/job/step/memory.max": "max",
}
VERSION_1 = {
    "self": "4:memory:/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/job/cpu.cfs_quota_us": "300000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "memory/job/memory.limit_in_bytes": "1048576",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
}
# A container may see the host's path to its cgroup, and that cgroup's files at the top.
CONTAINER = {"self": "0::/docker/abc", "cpu.max": "300000 100000", "memory.max": "1048576"}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1, CONTAINER])
def test_the_tightest_limit_of_the_nested_cgroups_counts(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert limits_under(monkeypatch, tmp_path, tmp_path / "self") == (3, 1048576)
