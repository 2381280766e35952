"""The clock of a check: its time limit, and the line that shows it on a terminal."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

_QUIET_SECONDS = 3.0
_REFRESH_SECONDS = 0.5
_ERASE_LINE = "\r\x1b[K"


class Clock:
    def __init__(self, name: str, time_limit: float | None) -> None:
        self.calls = 0
        """Of the function and its reference."""
        self.stage = ""
        self.inner: Clock | None = None
        """That of the check which an audit is at."""
        self._name = "".join(filter(str.isprintable, name))
        self._time_limit = time_limit
        self._start = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._start

    def line(self) -> str:
        limit = "" if self._time_limit is None else f" of at most {self._time_limit:g}"
        busy = self.inner or self
        work = f"{self.stage}{busy.calls} calls of {busy._name}"
        return f"gradcheck: {self.seconds():.0f}{limit} s, {work}"


_clock: ContextVar[Clock | None] = ContextVar("clock", default=None)


def count_call() -> None:
    if clock := _clock.get():
        clock.calls += 1


def time_left(time_limit: float | None) -> float | None:
    """For one of the engine's runs. A limit that is not valid goes on to the engine's error."""
    clock = _clock.get()
    if clock is None or not isinstance(time_limit, int | float) or not time_limit > 0:
        return time_limit
    return max(time_limit - clock.seconds(), sys.float_info.min)


@contextmanager
def timed(name: str, time_limit: float | None) -> Iterator[Clock]:
    """Spans a whole check, which may run the engine several times."""
    clock, done = Clock(name, time_limit), threading.Event()
    outer, token = _clock.get(), _clock.set(clock)
    painter = None
    if outer:
        outer.inner = clock
    elif sys.stderr is not None and sys.stderr.isatty():
        painter = threading.Thread(target=_paint, args=(clock, done, sys.stderr), daemon=True)
        painter.start()
    try:
        yield clock
    finally:
        _clock.reset(token)
        done.set()
        if painter:
            painter.join()


def _paint(clock: Clock, done: threading.Event, terminal: TextIO) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    while not done.is_set():
        # A line that wraps could not be erased.
        line = clock.line()[: shutil.get_terminal_size().columns - 1]
        print(_ERASE_LINE + line, end="", file=terminal, flush=True)
        done.wait(_REFRESH_SECONDS)
    print(_ERASE_LINE, end="", file=terminal, flush=True)
