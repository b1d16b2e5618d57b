"""Python tasks on the pool's threads. They gain only where they release the GIL."""

import threading
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from knn._runtime.pool import run, thread_count

__all__ = ["Result", "all_true", "interruptibly", "run", "thread_count"]

Task: TypeAlias = Callable[[int, int], object]
Result = TypeVar("Result")


def all_true(task: Task, count: int, cost: float, n_jobs: int | None) -> bool:
    """`run` a task that returns whether its range went well."""
    outcomes: list[object] = []
    run(lambda start, stop: outcomes.append(task(start, stop)), count, cost, n_jobs)
    return all(outcomes)


def interruptibly(function: Callable[..., Result], *arguments: object) -> Result:
    """Make one long NumPy call on a thread, so that Ctrl-C can leave it to finish unheeded."""
    results: list[Result] = []
    errors: list[BaseException] = []

    def call() -> None:
        try:
            results.append(function(*arguments))
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=call, name="knn", daemon=False)
    try:
        thread.start()
    except RuntimeError:  # The system refuses another thread.
        return function(*arguments)
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]
