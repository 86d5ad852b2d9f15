import pytest

from agentflow_env import Action, Step
from agentflow_env.evaluation.diagnosis import diagnose, is_stalled
from agentflow_env.memory import Passage
from agentflow_env.trajectory import Trajectory

SEARCH = Action("search", "Who wrote it?")


def episodes(step, rewards=(0, 0), answer="", gold="Ada Lovelace", **more):
    info = {"question": "?", "analysis": "", "memory": [step.as_dict()]}
    info |= {"answer": answer, "gold": [gold], **more}
    return [
        Trajectory(group, 0, 1, group, reward=reward, info=info)
        for group in range(4)
        for reward in rewards
    ]


def read(text):
    return Step(SEARCH, result="Bob", passages=(Passage("Notes", text),))


@pytest.mark.parametrize(
    ("played", "cause"),
    [
        (episodes(Step(None, error="?", fault="bad_action")), "8 of 8 actions could not be read"),
        (episodes(Step(SEARCH, error="no key", fault="tool_error")), "most often with 'no key'"),
        (episodes(Step(SEARCH)), "`search` found nothing in 8 of 8 calls"),
        (episodes(read("Bob wrote it.")), "in no passage that `search` retrieved"),
        (episodes(read("By Ada Lovelace."), answer="Lovelace"), "--judge f1"),
        (episodes(read("By Ada Lovelace.")), "wrong, which gives no signal. Raise --temperature"),
        (episodes(read("Bob wrote it."), gold="yes"), "every episode was wrong"),
        (episodes(read("Bob wrote it."), rewards=(1, 1)), "add harder tasks"),
        (episodes(read("Bob wrote it."), rewards=(0, 1)), "4 of 4 groups had a signal"),
    ],
)
def test_the_first_cause_is_the_one_that_the_episodes_show(played, cause):
    assert cause in diagnose(played, {"tools": ["search"]})[0]


def test_an_unused_tool_is_named_only_where_tasks_go_unsolved():
    metadata, step = {"tools": ["search", "compare"]}, read("By Ada Lovelace.")
    assert "never called `compare`" in diagnose(episodes(step), metadata)[0]
    assert "never called" not in str(diagnose(episodes(step, rewards=(1, 1)), metadata))


def test_outages_and_lone_episodes_say_nothing():
    for played in (episodes(Step(SEARCH), outage="gone"), episodes(Step(SEARCH), rewards=[0])):
        assert not is_stalled(played) and not diagnose(played, {"tools": ["search"]})


def test_a_run_is_stalled_without_a_signal():
    stalled = [is_stalled(episodes(Step(SEARCH), r)) for r in ((0, 0), (1, 1), (0, 1))]
    assert stalled == [True, True, False]
