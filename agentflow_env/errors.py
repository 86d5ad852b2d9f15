"""The kinds of failure, by who must act on them."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A setting or file cannot be used. The message names the cause and the fix."""


class Outage(Exception):
    """A service failed. Raise it from a tool to have the episode truncated instead of scored."""


class Fatal(InputError):
    """Every later call would fail too, as with a wrong key or a spent budget. The run stops."""


class ToolError(ValueError):
    """A tool's answer that its input was wrong. The planner reads it, and the episode goes on."""


class Overflow(ToolError):
    """A prompt does not fit a model's context."""


def first_line(error: BaseException) -> str:
    """A library's message without the advice and stack that often follow it."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Fatal(f"This needs `{module}`: in the project's folder, pip install '.[{extra}]'.")


@contextmanager
def plain_errors() -> Iterator[None]:
    """On a command line, end with one message instead of a traceback."""
    try:
        yield
    except BrokenPipeError:  # A reader such as `head` has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, Outage, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
