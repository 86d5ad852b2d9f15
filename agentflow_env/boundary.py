"""The one place where a part is called, counted and recorded, and a failure given its owner."""

import functools
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from agentflow_env.calls import usage
from agentflow_env.calls.deadline import run_within
from agentflow_env.calls.keys import redact
from agentflow_env.calls.ledger import Entry, Ledger
from agentflow_env.calls.usage import Figures
from agentflow_env.errors import Fatal, Outage, ToolError
from agentflow_env.memory import Found, Passage

TOOL_TIMEOUT = 60.0
MAX_RESULT_CHARS = 100_000
_BAD_INPUT = (ValueError, LookupError, TypeError, ArithmeticError)
"""With these a tool answers that its input was wrong, which a replay must repeat."""


class Boundary:
    """Runs the parts of one episode, and holds its seed, time limit and usage."""

    def __init__(
        self, ledger: Ledger, seed: object = None, tool_timeout: float = TOOL_TIMEOUT
    ) -> None:
        self.ledger, self._seed, self._tool_timeout = ledger, seed, tool_timeout
        self.usage: dict[str, Figures] = defaultdict(dict)
        self.command = ""
        """What the latest tool was given."""
        self.passages: tuple[Passage, ...] = ()
        """What the latest tool read."""
        self._asked: dict[str, int] = defaultdict(int)
        self.seconds = 0.0

    def run(self, role: str, part: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a module. A failure is an outage, unless a tool or its input is at fault."""
        try:
            with self.inside(role):
                return resolve(part(*args, **kwargs))
        except Fatal:
            raise
        except Outage as error:
            raise Outage(redact(f"{role}: {error}")) from error
        except Exception as error:
            if role == "executor" and isinstance(error, _BAD_INPUT):
                raise _tool_error(error) from error
            raise Outage(redact(f"{role}: {type(error).__name__}: {error}")) from error

    def guard(self, name: str, tool: Callable[..., Any]) -> Callable[..., str]:
        """The tool as an executor gets it: counted, recorded and under the time limit."""

        @functools.wraps(tool)
        def guarded(*args: Any, **kwargs: Any) -> str:
            def call() -> str | dict[str, Any]:
                try:
                    return _as_json(resolve(tool(*args, **kwargs)))
                except Fatal:
                    raise
                except _BAD_INPUT as error:
                    raise _tool_error(error) from error

            self.command = json.dumps(kwargs, default=str) if kwargs else " ".join(map(str, args))
            limit = self._tool_timeout
            try:
                with self.inside(name):
                    result: str | dict[str, Any] = recorded(
                        {"tool": name, "input": self.command},
                        functools.partial(run_within, limit, call) if limit else call,
                        deterministic=getattr(tool, "deterministic", False),
                    )
            except (Fatal, Outage, ToolError):
                raise
            except Exception as error:  # A crash or a time-out, which is scored but never kept.
                raise _tool_error(error) from error
            if isinstance(result, str):
                return result
            self.passages = tuple(Passage(**passage) for passage in result["passages"])
            return Found(result["text"], self.passages)

        return guarded

    def inside(self, part: str) -> "_Call":
        """Count what runs in this context as one call of the part."""
        return _Call(self, part)

    def occasion(self, key: str) -> str:
        """A name for this call that is the same whenever the episode is played again."""
        self._asked[key] += 1
        return _digest(repr((self._seed, key, self._asked[key])))


class _Call:
    """A class, since `contextmanager` would take a tenth of a quick step."""

    def __init__(self, boundary: Boundary, part: str) -> None:
        self._boundary, self._part = boundary, part

    def __enter__(self) -> None:
        own = self._boundary.usage[self._part]
        own["calls"] = own.get("calls", 0) + 1
        self._token = _frame.set((self._boundary, self._part, own))
        self._start = time.perf_counter() - self._boundary.seconds

    def __exit__(self, *_: object) -> None:
        _frame.reset(self._token)
        seconds = time.perf_counter() - self._boundary.seconds - self._start  # Less inner calls.
        self._boundary.seconds += seconds
        # Seconds stay out of the episode's own usage, since its `info` must repeat.
        usage.spend_call(self._part, seconds)


_frame: ContextVar[tuple[Boundary, str, Figures]] = ContextVar("frame")


def _current() -> tuple[Boundary, str, Figures]:
    return _frame.get(None) or (Boundary(Ledger()), "other", {})


def current_ledger() -> Ledger:
    return _current()[0].ledger


def count(**figures: float) -> None:
    """Add to the running part's usage."""
    _, part, own = _current()
    usage.add(own, figures)
    usage.spend(part, figures)


def seeded_rng(purpose: str) -> np.random.Generator:
    """A new generator that follows from the running episode's seed."""
    return np.random.default_rng(int(_current()[0].occasion(purpose), 16))


def recorded(request: dict[str, Any], work: Callable[[], Any], deterministic: bool) -> Any:
    """The JSON value that `work` gives, or gave when this request was recorded."""
    boundary, part, own = _current()
    if not deterministic and not boundary.ledger.keeps_replies:
        return work()
    text = json.dumps(request, sort_keys=True)
    key, ran = _digest(text), False

    def run() -> Entry:
        nonlocal ran
        ran = True
        used: Figures = {}
        token = _frame.set((boundary, part, used))
        try:
            return {"value": work(), "usage": used}
        except ToolError as error:
            return {"error": str(error), "usage": used}
        finally:
            _frame.reset(token)
            usage.add(own, used)

    if deterministic:
        entry = boundary.ledger.once(key, text, run)
    else:
        entry = boundary.ledger.each_time(key, boundary.occasion(key), text, run)
    if not ran:
        # The episode counts what the call took, so that it reads the same whoever paid.
        usage.add(own, entry["usage"])
        usage.spend(part, {"reused": 1})
    if "error" in entry:
        raise ToolError(entry["error"])
    return entry["value"]


def resolve(value: Any) -> Any:
    """Wait for the value of an async part."""
    if not hasattr(value, "__await__"):
        return value
    import asyncio

    async def wait(pending: Awaitable[Any]) -> Any:
        return await pending

    # On a thread of its own, since this one may run a loop already, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, asyncio.run, wait(value)).result()


def as_result(result: object) -> str:
    """What a part returned, without keys and within the limit, the mark of a cut included."""
    text = redact("" if result is None else str(result))
    if len(text) <= MAX_RESULT_CHARS:
        return text
    kept = MAX_RESULT_CHARS - 40
    return f"{text[:kept]} [{len(text) - kept} characters cut]"


def _as_json(result: object) -> str | dict[str, Any]:
    """A tool's result as a recording keeps it."""
    if not isinstance(result, Found):
        return as_result(result)
    passages = [
        {"title": as_result(p.title), "text": as_result(p.text), "offset": p.offset}
        for p in result.passages
    ]
    return {"text": as_result(result), "passages": passages}


def _tool_error(error: Exception) -> ToolError:
    return ToolError(as_result(str(error) or type(error).__name__))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
