"""Collecting a batch: groups of episodes, played by the present policy."""

import random
from collections.abc import Sequence
from functools import lru_cache

from agentflow_env.errors import InputError
from agentflow_env.evaluation.summary import require_a_score
from agentflow_env.learners.algorithm import Episode
from agentflow_env.learners.metrics import Clock
from agentflow_env.learners.planner import ModelPlanner
from agentflow_env.learners.scoring import Row
from agentflow_env.learners.seeds import derive
from agentflow_env.learners.settings import Settings
from agentflow_env.rollout import Envs, play
from agentflow_env.trajectory import Trajectory


def collect(
    envs: Envs, planner: ModelPlanner, settings: Settings, step: int, clock: Clock
) -> list[list[Episode]]:
    """`settings.groups` tasks, each played `settings.group_size` times. Outages are included."""
    groups = [_start_group(envs, settings, step, group) for group in range(settings.groups)]
    places = {id(e.trajectory): (e, i) for group in groups for i, e in enumerate(group)}

    def act(running: Sequence[Trajectory]) -> list[str]:
        seeds = [
            derive("sample", settings.seed, step, t.group, places[id(t)][1], len(t.actions))
            for t in running
        ]
        with clock("sample"):
            prompts = planner.prompts([t.observations[-1] for t in running])
            samples = planner.sampler.sample(prompts, seeds, settings.temperature)
        for trajectory, prompt, sample in zip(running, prompts, samples, strict=True):
            places[id(trajectory)][0].rows.append(Row(prompt, sample))
        return [sample.text for sample in samples]

    trajectories = [episode.trajectory for group in groups for episode in group]
    with clock("env"):
        play(envs, act, trajectories)
    require_a_score(trajectories)
    for trajectory in trajectories:
        if trajectory.outage is None and not abs(trajectory.reward) < float("inf"):
            raise InputError(f"The env gave a reward of {trajectory.reward}: make it finite.")
    return groups


def _start_group(envs: Envs, settings: Settings, step: int, group: int) -> list[Episode]:
    task = None
    if count := envs.metadata.get("num_tasks"):
        # Each task comes up once before any comes up again.
        epoch, place = divmod((step - 1) * settings.groups + group, count)
        task = _order(settings.seed, epoch, count)[place]
    episodes = []
    for rollout in range(settings.group_size):
        # Where the env has no list of tasks, an equal seed is what gives a group an equal task.
        seed = derive("env", settings.seed, step, group, None if task is None else rollout)
        episodes.append(Episode(Trajectory(task, seed, step, group), []))
    return episodes


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return random.Random(derive("order", seed, epoch)).sample(range(count), count)
