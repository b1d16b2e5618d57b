"""Threads that are lent to one job at a time, and started only when none is spare."""

import os
import threading
from collections.abc import Callable

Work = Callable[[], None]  # It must not raise.


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offered, self._left = threading.Condition(self._lock), threading.Condition(self._lock)
        self._offers: list[Work] = []  # once for each thread that has yet to take it
        self._running: list[Work] = []  # once for each thread that is in it
        self._size = 0

    def lend(self, work: Work, count: int) -> int:
        """Have up to `count` threads call `work`, and return how many there are for it."""
        with self._lock:
            taken = len(self._offers) + len(self._running)
            while self._size < taken + count and start_thread(self._serve, daemon=True):
                self._size += 1
            count = max(min(count, self._size - taken), 0)
            self._offers += [work] * count
            self._offered.notify(count)
        return count

    def recall(self, work: Work) -> None:
        """Return once no thread is in `work`, or ever will be."""
        with self._lock:
            self._offers = [other for other in self._offers if other is not work]
            while work in self._running:
                self._left.wait()

    def _serve(self) -> None:
        while True:
            with self._lock:
                while not self._offers:
                    self._offered.wait()
                self._running.append(work := self._offers.pop(0))
            work()
            with self._lock:
                self._running.remove(work)
                del work  # It holds its caller's arrays.
                self._left.notify_all()


def start_thread(target: Work, daemon: bool) -> threading.Thread | None:
    """None if the system refuses another thread."""
    thread = threading.Thread(target=target, name="knn", daemon=daemon)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


POOL = Pool()
os.register_at_fork(after_in_child=POOL.__init__)  # type: ignore[misc]
