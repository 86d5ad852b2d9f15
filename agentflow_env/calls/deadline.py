"""Time limits on functions in our own process, which can be abandoned but not killed."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from agentflow_env.errors import Fatal

T = TypeVar("T")

MAX_ABANDONED = 64
IDLE_SECONDS = 0.2
"""Short, since OpenMP keeps a team of threads for each living thread that has used torch."""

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


class _Worker(threading.Thread):
    """Runs calls that follow each other closely. Starting a thread costs more than a quick tool."""

    def __init__(self) -> None:
        super().__init__(name="tool", daemon=True)
        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while self._serve():
            pass

    def _serve(self) -> bool:
        try:
            job = self.jobs.get(timeout=IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # Unless a caller has just taken it.
                _idle.remove(self)
                return False
            return True
        if job:
            job()
        return job is not None


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def run_within(seconds: float, work: Callable[[], T]) -> T:
    """Run `work` on another thread, and give up on it after `seconds` of its own time."""
    if _abandoned:
        _abandoned.difference_update([t for t in list(_abandoned) if not t.is_alive()])
    if len(_abandoned) >= MAX_ABANDONED:
        raise Fatal(
            f"{MAX_ABANDONED} tool calls have passed their time limit and still run: "
            "mend the tool that hangs, or raise --tool-timeout."
        )
    clock, context = _Clock(seconds), copy_context()
    context.run(_clock.set, clock)
    outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def run() -> None:
        try:
            outcomes.put((context.run(work), None))
        except BaseException as error:
            outcomes.put((None, error))

    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
    worker.jobs.put(run)
    left = seconds
    while left > 0:
        try:
            value, error = outcomes.get(timeout=max(left, 0.01))
        except Empty:
            left = clock.left()
            continue
        except BaseException:
            worker.jobs.put(None)
            raise
        _idle.append(worker)
        if error is not None:
            raise error
        result: T = value
        return result
    worker.jobs.put(None)
    _abandoned.add(worker)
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
