"""The training loop: collect, assign credit, update, log."""

from contextlib import ExitStack
from typing import Any

from agentflow_env.learners.algorithm import Algorithm
from agentflow_env.learners.collect import collect
from agentflow_env.learners.interrupt import saving_on_interrupt
from agentflow_env.learners.metrics import Clock, batch_figures, without_outages
from agentflow_env.learners.run import Run
from agentflow_env.learners.update import assign_credit, update


def train(algorithm: Algorithm) -> dict[str, Any]:
    """Train as the algorithm's settings say, and return what `summary.json` holds."""
    with ExitStack() as stack:
        run = Run(algorithm, stack)
        run.begin()
        for step in range(run.step + 1, algorithm.steps + 1):
            with saving_on_interrupt(run):
                take_step(algorithm, run, step)
        return run.finish()


def take_step(algorithm: Algorithm, run: Run, step: int) -> None:
    envs, planner, clock = run.envs["train"], run.planner, Clock()

    played = collect(envs, planner, algorithm, step, clock)
    groups = without_outages(played)
    assign_credit(algorithm, groups)
    with clock("update"):
        planner.sampler.refresh()  # Its cache is about to go stale, and the update needs the room.
        kept = [group for group in groups if algorithm.keep(group)]
        figures = update(algorithm, planner.policy, run.optimizer, kept, step)

    figures |= batch_figures(played, envs.metadata.get("tools", ()))
    try:
        if step % algorithm.eval_every == 0 or step == algorithm.steps:
            with clock("validation"):
                figures |= run.validate()
    finally:  # The weights have changed, so the step counts even if a budget ends here.
        trajectories = [episode.trajectory for group in played for episode in group]
        run.record(step, figures | clock.figures(), trajectories)
