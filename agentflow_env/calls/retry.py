"""Trying a service again, and keeping the calls to it under a cap."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from agentflow_env.calls.deadline import waiting
from agentflow_env.calls.keys import redact
from agentflow_env.errors import Outage, require_number

T = TypeVar("T")

FIRST_WAIT, LONGEST_WAIT = 0.5, 8.0
LONGEST_RETRY_AFTER = 120.0


class Passing(Exception):
    """A failure that may pass with time."""

    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        super().__init__(cause)
        try:
            self.wait = max(0.0, float(retry_after or 0))
        except ValueError:  # It may be a date, which our own back-off stands in for.
            self.wait = 0.0


def is_passing(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


@dataclass
class Patience:
    """How long and how often one service is tried, and by how many calls at once."""

    timeout: float
    retries: int
    concurrency: int

    def __post_init__(self) -> None:
        require_number("timeout", self.timeout, 0.001)
        require_number("retries", self.retries, 0, whole=True)
        require_number("concurrency", self.concurrency, 1, whole=True)
        self._slots = threading.Semaphore(self.concurrency)

    def call(self, name: str, attempt: Callable[[], T]) -> T:
        """Make attempts until one raises no `Passing`. Running out of them is an outage."""
        tries = 0
        # The slot is kept while backing off, so that a server that asks for a rest gets one.
        with waiting(), self._slots:
            while True:
                try:
                    return attempt()
                except Passing as failure:
                    tries += 1
                    if tries > self.retries or failure.wait > LONGEST_RETRY_AFTER:
                        raise Outage(redact(f"{name}, try {tries}: {failure}")) from None
                    back_off = min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(tries - 1, 10))
                    time.sleep(max(failure.wait, back_off * _jitter.uniform(0.75, 1)))


_jitter = random.Random()
