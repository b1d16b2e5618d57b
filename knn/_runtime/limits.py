"""The cores and memory that this process may use, inside a container or not."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator

_CGROUPS, _MEMBERSHIP = "/sys/fs/cgroup", "/proc/self/cgroup"
_core_limit: int | None = None


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib sets this in its workers, so that they share the machine.
    granted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = (cores, _core_quota(), _core_limit, int(granted) if granted.isdecimal() else None)
    return min((limit for limit in limits if limit), default=1)


def limit_cores(count: int) -> None:
    """Setting the number that there would be anyway lifts the limit."""
    global _core_limit
    _core_limit = None
    _core_limit = count if count < available_cores() else None


@functools.cache
def available_memory() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes")
    return min([installed, *(numbers[0] for numbers in limits if numbers)])


def check_memory(n_bytes: int, what: str) -> None:
    """Refuse a result that the system would promise, then kill the process for filling."""
    if n_bytes > available_memory():
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and this process may use "
            f"{available_memory() / 2**30:,.1f} GiB. Ask for fewer rows at a time."
        )


@functools.cache
def _core_quota() -> int | None:
    limits = _cgroup_limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((math.ceil(pair[0] / pair[1]) for pair in limits if len(pair) == 2), default=None)


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each one above it.

    Version 2 lists no controller, and version 1 has a folder for each. No limit reads "max" or -1.
    """
    for line in _text_of(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = [_CGROUPS, controllers and controller, *filter(None, path.split("/"))]
            for depth in range(2, len(parts) + 1):
                text = " ".join(_text_of(os.path.join(*parts[:depth], name)) for name in names)
                yield [int(word) for word in text.split() if word.isdecimal()]


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()
    return ""
