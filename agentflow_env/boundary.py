"""The one place where the env calls a part, and where a failure is given its owner."""

import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from agentflow_env.errors import Outage

_rng: ContextVar[np.random.Generator] = ContextVar("episode_rng")


class ToolError(Exception):
    """The executor or its tool failed on what the planner asked. The episode goes on."""


def episode_rng() -> np.random.Generator:
    """The running episode's generator, for parts that must repeat from the episode's seed."""
    return _rng.get()


class Boundary:
    """Runs the parts of one episode."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def run(self, role: str, part: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a part. Only the executor's failures can be the planner's; the rest are outages."""
        token = _rng.set(self._rng)
        try:
            return resolve(part(*args, **kwargs))
        except Outage as error:
            raise Outage(f"{role}: {error}") from error
        except Exception as error:
            if role == "executor":
                raise ToolError(str(error) or type(error).__name__) from error
            raise Outage(f"{role}: {type(error).__name__}: {error}") from error
        finally:
            _rng.reset(token)


def resolve(value: Any) -> Any:
    """Wait for the value of an async part."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    async def wait(pending: Awaitable[Any]) -> Any:
        return await pending

    # On a thread of its own, since this one may run a loop already, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, asyncio.run, wait(value)).result()
