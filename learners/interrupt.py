"""Leaving a run early, on Ctrl-C, a spent budget or a lasting outage, with its work saved."""

import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agentflow_env.errors import Fatal, Outage
from agentflow_env.learners.run import Run
from agentflow_env.terminal import console, plain


@contextmanager
def saving_on_interrupt(run: Run) -> Iterator[None]:
    """Hold back one Ctrl-C until the block ends, since half an update cannot be resumed."""
    asked = threading.Event()
    has_signals = threading.current_thread() is threading.main_thread()

    def defer(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        console.print("Saving after this step. Ctrl-C again leaves at once, without saving.")

    previous = signal.signal(signal.SIGINT, defer) if has_signals else None
    try:
        yield
        if asked.is_set():
            _save(run)
            raise KeyboardInterrupt
    except (Fatal, Outage):  # Only the env raises these, so no update is half done.
        _save(run)
        raise
    finally:
        if has_signals:
            signal.signal(signal.SIGINT, previous)


def _save(run: Run) -> None:
    run.save()
    flags = f"--resume --run-dir {shlex.quote(str(run.folder))}"
    console.print(plain(f"Saved step {run.step}. Go on with: {flags}"), soft_wrap=True)
