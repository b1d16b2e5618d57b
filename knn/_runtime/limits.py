"""The cores and memory that this process may use, inside a container or not."""

import functools
import math
import os

_CGROUP = "/sys/fs/cgroup"


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib sets this in its workers, so that they share the machine.
    granted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = (cores, _core_quota(), int(granted) if granted.isdecimal() else None)
    return min((limit for limit in limits if limit), default=1)


@functools.cache
def available_memory() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *_cgroup_numbers("memory.max", "memory/memory.limit_in_bytes")])


def check_memory(n_bytes: int, what: str) -> None:
    """Refuse a result that the system would promise, then kill the process for filling."""
    if n_bytes > available_memory():
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and this process may use "
            f"{available_memory() / 2**30:,.1f} GiB. Ask for fewer rows at a time."
        )


@functools.cache
def _core_quota() -> int | None:
    match _cgroup_numbers("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return math.ceil(quota / period)
    return None


def _cgroup_numbers(*names: str) -> list[int]:
    """The numbers in these files of cgroup version 2 or 1. No limit reads "max" or "-1"."""
    words = []
    for name in names:
        if os.access(path := f"{_CGROUP}/{name}", os.R_OK):
            with open(path) as file:
                words += file.read().split()
    return [int(word) for word in words if word.isdecimal()]
