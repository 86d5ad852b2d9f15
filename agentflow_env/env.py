"""The environment: everything of AgentFlow but the planner."""

import datetime
import inspect
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number, Real
from typing import Any

import gymnasium as gym
import numpy as np

from agentflow_env.action import BadAction, read_action
from agentflow_env.boundary import TOOL_TIMEOUT, Boundary, as_result
from agentflow_env.calls.ledger import Ledger
from agentflow_env.errors import InputError, Outage, ToolError, require_number
from agentflow_env.memory import Memory, Step, Verdict
from agentflow_env.modules import Analyzer, Executor, Generator, Judge, Tool, Verifier
from agentflow_env.modules.executor import rule_executor
from agentflow_env.modules.generator import rule_generator
from agentflow_env.modules.judge import strict_judge
from agentflow_env.modules.verifier import rule_verifier
from agentflow_env.observation import observe, write_hints
from agentflow_env.spaces import AnyText
from agentflow_env.tasks import Task


class AgentFlowEnv(gym.Env[str, str]):
    """An executor, a verifier, a generator and a judge around one memory.

    ## Actions
    Text with a `Tool:` line and a `Sub-goal:` line. A bad action costs a turn and never raises.

    ## Observations
    Text: the instructions, the question, the steps so far and the turns left.

    ## Rewards
    0 until the last step, which gives the judge's score, from 0 to 1.

    ## Episode end
    `terminated` when the verifier stops or no turn is left. `truncated`, with the cause in
    `info["outage"]`, when a service or module failed; such an episode has no score.

    ## Arguments
    `tasks` and `tools` (by name); the modules, each a plain callable; `max_turns`; worked
    `examples` for small planners; `long_instructions`, which ask the planner for a justification
    and a context too; `tool_timeout`; and the `ledger` that holds the budget and the recording.
    `gym.make` builds these from paths and names.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        tools: Mapping[str, Tool],
        executor: Executor = rule_executor,
        verifier: Verifier = rule_verifier,
        generator: Generator = rule_generator,
        judge: Judge = strict_judge,
        max_turns: int = 3,
        examples: Iterable[Mapping[str, Any]] = (),
        *,
        analyzer: Analyzer | None = None,
        long_instructions: str | None = None,
        tool_timeout: float = TOOL_TIMEOUT,
        ledger: Ledger | None = None,
    ) -> None:
        require_number("tool_timeout", tool_timeout, 0)
        if not isinstance(max_turns, int | np.integer) or max_turns < 1:
            raise InputError(f"max_turns must be a whole number from 1 up, not {max_turns!r}.")
        if not tasks or not tools:
            raise InputError("An env needs at least one task and one tool.")
        self._tasks, self._tools, self._max_turns = tasks, tools, max_turns
        self._executor, self._verifier, self._generator = executor, verifier, generator
        self._judge, self._analyzer = judge, analyzer
        self._tool_timeout, self._ledger = tool_timeout, ledger or Ledger()
        self._judge_takes_memory = "memory" in inspect.signature(judge).parameters
        self._running = False
        self.observation_space, self.action_space = AnyText(), AnyText()
        self.metadata = {
            "render_modes": [],
            "num_tasks": len(tasks),
            "tools": list(tools),
            **write_hints(tools, examples, max_turns, verifier, long_instructions),
        }

    @property
    def memory(self) -> Memory:
        """The latest episode's memory."""
        return self._memory

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start on a random task, or on task number `options["task"]`."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"task"}:
            raise InputError(f"Unknown reset options {sorted(unknown)}: the only one is 'task'.")
        count = len(self._tasks)
        index = (options or {}).get("task", self.np_random.integers(count))
        if not isinstance(index, int | np.integer) or not 0 <= int(index) < count:
            raise InputError(f"options['task'] must be from 0 to {count - 1}, not {index!r}.")
        self._task = self._tasks[int(index)]
        self._memory = Memory(self._task.question)
        own_seed = int(self.np_random.integers(2**63)), self._task.question
        self._boundary = Boundary(self._ledger, own_seed, self._tool_timeout)
        self._reset_outage = None
        if self._analyzer:
            try:
                analysis = self._boundary.run("analyzer", self._analyzer, self._memory)
                self._memory = Memory(self._task.question, analysis=_said("analyzer", analysis))
            except Outage as outage:  # Gymnasium's reset cannot end an episode.
                self._reset_outage = outage
        self._running = True
        return self._observe(), {"task_id": self._task.id, "question": self._task.question}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Execute and verify; at the end, generate and judge."""
        if not self._running:
            raise gym.error.ResetNeeded("No episode is running: call reset() first.")
        said = {}
        try:
            if self._reset_outage:
                raise self._reset_outage
            step = self._execute(action)
            self._memory = self._memory.with_step(step)
            verdict = self._verify() if step.action else Verdict(False)
            self._memory = self._memory.with_verdict(verdict)
            if not verdict.stop and len(self._memory.steps) < self._max_turns:
                return self._observe(), 0.0, False, False, {}
            answer = self._boundary.run("generator", self._generator, self._memory)
            said = {
                "answer": _said("generator", answer),
                "solution": getattr(answer, "solution", ""),
            }
            reward = self._score(self._boundary, self._task, said["answer"], self._memory)
        except Outage as outage:
            return (
                self._observe(),
                0.0,
                False,
                True,
                self._end("outage", outage=str(outage), **said),
            )
        info = self._end("verifier" if verdict.stop else "max_turns", **said)
        return self._observe(), reward, True, False, info

    def rescore(self, task: int, answer: str, memory: Memory) -> float:
        """The judge's score for an answer that was given earlier. It may raise an `Outage`."""
        if task >= len(self._tasks) or self._tasks[task].question != memory.question:
            raise InputError("The tasks have changed since the episodes were played: restore them.")
        return self._score(Boundary(self._ledger, task), self._tasks[task], answer, memory)

    def _observe(self) -> str:
        return observe(self.metadata["instructions"], self._memory, self._max_turns)

    def _execute(self, text: str) -> Step:
        try:
            action = read_action(text, self._tools)
        except BadAction as error:
            return Step(None, error=str(error), fault="bad_action")
        tool = self._boundary.guard(action.tool, self._tools[action.tool])
        self._boundary.command, self._boundary.passages = action.sub_goal, ()
        try:
            reply = self._boundary.run("executor", self._executor, action, tool, self._memory)
        except ToolError as error:
            return Step(action, self._boundary.command, error=str(error), fault="tool_error")
        if not isinstance(reply, tuple | list) or len(reply) != 2:
            raise Outage(f"executor: returned {reply!r:.80}; return (command, result)")
        command, result = map(as_result, reply)
        return Step(action, command, result, passages=self._boundary.passages)

    def _verify(self) -> Verdict:
        verdict = self._boundary.run("verifier", self._verifier, self._memory)
        if isinstance(verdict, bool | np.bool_):
            return Verdict(bool(verdict))
        if not isinstance(verdict, Verdict):
            raise Outage(f"verifier: returned {verdict!r:.80}; return a bool or a Verdict")
        return verdict

    def _score(self, boundary: Boundary, task: Task, answer: str, memory: Memory) -> float:
        extra = {"memory": memory} if self._judge_takes_memory else {}
        score = boundary.run("judge", self._judge, task, answer, **extra)
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise Outage(f"judge: returned {score!r:.80}; return a score from 0 to 1")
        return float(score)

    def _end(self, stop: str, **info: str) -> dict[str, Any]:
        self._running = False
        return {
            **info,
            "stop": stop,
            "kind": self._task.kind,
            "gold": list(self._task.answers),
            "memory": [step.as_dict() for step in self._memory.steps],
            "analysis": self._memory.analysis,
            # A list, since a vector env would turn a dict's values into arrays.
            "usage": [{"part": part, **used} for part, used in self._boundary.usage.items()],
        }


def _said(role: str, value: object) -> str:
    """A list or a dict would never be judged right, which would pass for the planner's fault."""
    if not isinstance(value, str | Number | datetime.date | None):
        raise Outage(f"{role}: returned {value!r:.80}; return text")
    return as_result(value)
