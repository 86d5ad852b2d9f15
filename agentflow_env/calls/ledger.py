"""What the episodes of one env share: a budget, a recording, and the replies to equal calls."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from agentflow_env.calls.batching import Ticket
from agentflow_env.calls.deadline import if_abandoned, waiting
from agentflow_env.calls.recording import Recording
from agentflow_env.calls.usage import Budget
from agentflow_env.errors import Fatal, InputError

Entry = dict[str, Any]
"""A reply: its `value` or the tool's `error`, and the `usage` that it took."""

SETTINGS = ("record", "replay", "budget", "token_budget")
RECENT_REPLIES = 2_048


class Ledger:
    def __init__(
        self,
        record: str | os.PathLike[str] | None = None,
        replay: str | os.PathLike[str] | None = None,
        budget: float | None = None,
        token_budget: int | None = None,
    ) -> None:
        if record and replay:
            raise InputError("Pass `record` or `replay`, not both.")
        self.budget = Budget(budget, token_budget)
        self.replaying = bool(replay)
        self._recording = Recording(path, self.replaying) if (path := record or replay) else None
        self._lock = threading.Lock()
        self._recent: OrderedDict[str, Entry] = OrderedDict()
        self._running: dict[str, list[Ticket]] = {}

    @property
    def keeps_replies(self) -> bool:
        return self._recording is not None

    def forget(self) -> None:
        """Start a batch afresh, so that a resumed run makes the same calls as an unbroken one."""
        with self._lock:
            self._recent.clear()

    def each_time(self, key: str, occasion: str, request: str, work: Callable[[], Entry]) -> Entry:
        """For a call that may give another reply the next time."""
        if self._recording is None:
            return work()
        if not self.replaying:
            return dict(self._recording.put(key, occasion, request, work()))
        if (entry := self._recording.get(key, occasion)) is None:
            raise Fatal(
                f"{self._recording.path} has no reply to {request:.200}\n"
                "A call that failed is never kept. Run with --record to add what is missing."
            )
        return dict(entry)

    def once(self, key: str, request: str, work: Callable[[], Entry]) -> Entry:
        """For a deterministic call: an equal one that is running or has run gives the reply."""
        ticket = None
        with self._lock:
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
            if key in self._running:
                self._running[key].append(ticket := Ticket())
            waiters = self._running.setdefault(key, [])
        if ticket:
            with waiting():
                return dict(ticket.wait())
        if_abandoned(lambda error: self._finish(key, waiters, error))
        try:
            kept = self._recording.get(key, "") if self._recording else None
            entry: Entry = kept if kept and "value" in kept else self._fresh(key, request, work)
        except BaseException as error:
            self._finish(key, waiters, error)
            raise
        self._finish(key, waiters, entry)
        return entry

    def _fresh(self, key: str, request: str, work: Callable[[], Entry]) -> Entry:
        if self._recording is None or self.replaying:
            return self.each_time(key, "", request, work)
        entry = work()
        # A refusal is kept for a replay alone: a later success sorts before it.
        return dict(self._recording.put(key, "" if "value" in entry else "refused", request, entry))

    def _finish(self, key: str, waiters: list[Ticket], outcome: Entry | BaseException) -> None:
        with self._lock:
            if self._running.get(key) is not waiters:  # It ended, or was given up, before.
                return
            del self._running[key]
            if isinstance(outcome, dict) and "value" in outcome:
                self._recent[key] = outcome
                if len(self._recent) > RECENT_REPLIES:
                    self._recent.popitem(last=False)
        for ticket in waiters:
            ticket.release(outcome)
