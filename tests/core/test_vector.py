import threading
from contextlib import closing

import gymnasium as gym
import pytest

from agentflow_env import Outage, evaluate
from agentflow_env.vector import ThreadedVectorEnv

ID = "AgentFlow-Search-v0"
TASKS = [{"question": f"What is {i} + 1?", "answer": i + 1} for i in range(40)]
GOOD = "Tool: calculator\nSub-goal: 3 + 1"


def make(count=3, **settings):
    return closing(gym.make_vec(ID, count, tasks=TASKS, **settings))


def test_a_group_is_reset_to_one_task():
    with make() as envs:
        assert isinstance(envs, ThreadedVectorEnv)
        assert list(envs.reset(seed=0, options={"task": 3})[1]["task_id"]) == ["3"] * 3
        assert list(envs.reset(options={"task": [5, 5, 6]})[1]["task_id"]) == ["5", "5", "6"]


def test_it_steps_and_resets_itself_as_sync_vector_env_does():
    def history(**settings):
        with make(max_turns=2, **settings) as envs:
            found = [envs.reset(seed=4, options={"task": 3})]
            return repr(found + [envs.step((GOOD, "bad", "é\n")) for _ in range(6)])

    assert history() == history(vectorization_mode="sync")
    assert "array([1., 0., 0.])" in history()


def test_without_autoreset_an_ended_episode_waits():
    with make(2, autoreset_mode="Disabled") as envs:
        envs.reset(options={"task": 3})
        first, second = envs.step([GOOD, ""]), envs.step([GOOD, GOOD])
    assert (list(first[1]), list(second[1])) == ([1, 0], [0, 1])
    assert second[0][0] == first[0][0]


def test_episodes_run_at_the_same_time():
    barrier = threading.Barrier(3, timeout=30)
    with make(tools={"meet": lambda text: f"met {barrier.wait()}"}) as envs:
        envs.reset(seed=0)
        assert all("Result: met" in o for o in envs.step(["Tool: meet\nSub-goal: x"] * 3)[0])


def test_rewards_of_mixed_types_keep_their_values():
    scores = {"0": 0, "1": 0.5, "2": True}
    with make(judge=lambda task, answer: scores[task.id], max_turns=1) as envs:
        envs.reset(options={"task": [0, 1, 2]})
        assert list(envs.step([GOOD] * 3)[1]) == [0, 0.5, 1]


def test_shared_memory_is_refused_instead_of_freezing_the_text():
    with pytest.raises(ValueError, match="shared_memory"):
        gym.make_vec(ID, 1, vectorization_mode="async", tasks=TASKS)


def test_evaluation_counts_outages_among_all_tasks():
    def judge(task, answer):
        if int(task.id) < 10:
            raise Outage("down")
        return 1

    result = evaluate(lambda observation: GOOD, tasks=TASKS, judge=judge)
    assert (result["accuracy"], result["n"], result["outages"]) == (0.75, 40, 10)
    assert result["ci95"] == pytest.approx([0.598, 0.858], abs=1e-3)
    with pytest.raises(Outage, match=r"Every episode.*down"):
        evaluate(lambda observation: GOOD, tasks=TASKS[:10], judge=judge)
