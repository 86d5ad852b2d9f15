"""The two failures that are not the planner's fault."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A setting or file cannot be used. The message names the cause and the fix."""


class Outage(Exception):
    """A service failed. Raise it from a tool to have the episode truncated instead of scored."""


def first_line(error: BaseException) -> str:
    """A library's message without the advice and stack that often follow it."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def plain_errors() -> Iterator[None]:
    """On a command line, end with one message instead of a traceback."""
    try:
        yield
    except (InputError, Outage, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
