"""Ctrl-C during a step: finish the step, save, and leave."""

import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agentflow_env.learners.run import Run
from agentflow_env.terminal import console, plain


@contextmanager
def saving_on_interrupt(run: Run) -> Iterator[None]:
    """Hold back one Ctrl-C until the block ends, since half an update cannot be resumed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    asked = threading.Event()

    def defer(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        console.print("Saving after this step. Ctrl-C again leaves at once, without saving.")

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield
        if asked.is_set():
            run.save()
            flags = f"--resume --run-dir {shlex.quote(str(run.folder))}"
            console.print(plain(f"Saved step {run.step}. Go on with: {flags}"), soft_wrap=True)
            raise KeyboardInterrupt
    finally:
        signal.signal(signal.SIGINT, previous)
