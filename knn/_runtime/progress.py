"""A progress bar for work that turns out to be long, on a terminal or in a notebook."""

import sys
import threading
from time import monotonic
from typing import Any, Self

DELAY = 2.0  # seconds


class Progress:
    """Counts work up to `total`. Only the outermost one in the main thread draws."""

    _outermost: "Progress | None" = None

    def __init__(self, total: int, description: str) -> None:
        self._total, self._description = total, description
        self._began, self._done = monotonic(), 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        if Progress._outermost is None and in_main_thread():
            Progress._outermost = self
        return self

    def __exit__(self, *_: object) -> None:
        if Progress._outermost is self:
            Progress._outermost = None
        if self._bar is not None:
            self._bar.close()

    def reach(self, done: int) -> None:
        """Inner work redraws the outer bar, which may have a long wait for its own next step."""
        self._done = done
        if (outermost := Progress._outermost) is not None and in_main_thread():
            outermost._draw()

    def _draw(self) -> None:
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif monotonic() - self._began > DELAY and _is_watched():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._description,
                total=self._total,
                initial=self._done,
                leave=False,
                miniters=0,
                bar_format="{l_bar}{bar}| {remaining} left",
            )


def in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
