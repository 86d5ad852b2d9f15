"""Time limits on functions in our own process, which can be abandoned but not killed."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from agentflow_env.errors import Fatal

T = TypeVar("T")

MAX_ABANDONED = 64

_abandoned: set[threading.Thread] = set()


class _Clock:
    def __init__(self, seconds: float) -> None:
        self._lock = threading.Lock()
        self._left, self._since, self._pauses = seconds, time.monotonic(), 0
        self.farewells: list[Callable[[TimeoutError], None]] = []

    def left(self, pause: int = 0) -> float:
        with self._lock:
            now = time.monotonic()
            self._left -= 0 if self._pauses else now - self._since
            self._since = now
            self._pauses += pause
            return self._left


_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)


def run_within(seconds: float, work: Callable[[], T]) -> T:
    """Run `work` on a thread of its own, and give up on it after `seconds` of its own time."""
    _abandoned.difference_update([thread for thread in list(_abandoned) if not thread.is_alive()])
    if len(_abandoned) >= MAX_ABANDONED:
        raise Fatal(
            f"{MAX_ABANDONED} tool calls have passed their time limit and still run: "
            "mend the tool that hangs, or raise --tool-timeout."
        )
    clock = _Clock(seconds)
    outcome: Future[T] = Future()

    def run() -> None:
        _clock.set(clock)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=[run], name="tool", daemon=True)
    thread.start()
    while (left := clock.left()) > 0:
        thread.join(max(left, 0.01))
        if outcome.done():
            return outcome.result()
    _abandoned.add(thread)
    late = TimeoutError(f"no result within {seconds:g} seconds")
    for farewell in list(clock.farewells):
        farewell(late)
    raise late


def if_abandoned(farewell: Callable[[TimeoutError], None]) -> None:
    """Have this called if the running tool is given up, for those who wait on it."""
    if clock := _clock.get():
        clock.farewells.append(farewell)


@contextmanager
def waiting() -> Iterator[None]:
    """Stop the running tool's clock, for a queue or for a call that has a limit of its own."""
    clock = _clock.get()
    if clock and clock.left(pause=1) <= 0:
        raise TimeoutError("the tool's time is up")
    try:
        yield
    finally:
        if clock:
            clock.left(pause=-1)


def seconds_left(most: float) -> float:
    """A limit for a process or request, so that it ends just before its tool is abandoned."""
    clock = _clock.get()
    return min(most, 0.9 * clock.left()) if clock else most
