import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflow_env.action import Action, BadAction, read_action

TOOLS = ["search", "calculator"]


@pytest.mark.parametrize(
    "text",
    [
        "Tool: search\nSub-goal: Who is X?",
        "TOOL: Search\r\nSUBGOAL: Who is X?\r\n",
        "**Tool:** search\n**Sub-goal:** Who is X?",
        "**Tool**: `search`\n**Sub-Goal**: **Who is X?**",
        "**Tool: search**\n**Sub-goal: Who is X?**",
        "```text\nTool: search\nSub-goal: Who is X?\n```",
        "Let me see.\n\n1. Tool Name: Search_Tool\n2. Sub goal:\nWho is X?\nResult: invented",
        "Sure. Tool: search, Sub-goal: Who is X?",
        "Sub-goal: Who is X?\nTool: search",
        'Here:\n```json\n{"Tool": "search", "sub_goal": "Who is X?"}\n```',
        "<think>Tool: calculator\nSub-goal: 1</think>\nTool: search\nSub-goal: Who is X?",
        "Tool: search\nSub-goal: Who is X?\nTool: calculator\nSub-goal: 1",
    ],
)
def test_spellings_of_one_action(text):
    assert read_action(text, TOOLS) == Action("search", "Who is X?")


def test_the_papers_optional_lines():
    text = "Justification: need it\nContext: X is a film\nSub-Goal: Who?\nTool Name: search"
    assert read_action(text, TOOLS) == Action("search", "Who?", "X is a film", "need it")


@pytest.mark.parametrize("goal", ["2 ** 3", "2**3**2", "-4 * 2", '{"a": 1}', "What is a tool: X?"])
def test_the_sub_goal_is_kept_as_written(goal):
    assert read_action(f"Tool: calculator\nSub-goal: {goal}", TOOLS).sub_goal == goal


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Paris",
        "Tool: search",
        "Tool: search\nSub-goal:",
        "Tool: search\nSub-goal:\nResult: x",
        "Tool: web\nSub-goal: x",
        None,
        3,
    ],
)
def test_bad_actions(text):
    with pytest.raises(BadAction):
        read_action(text, TOOLS)


@pytest.mark.parametrize("piece", ["{", '{"a":', "[", " ", "*", "<think>", "\n", "tool:"])
def test_long_repetitions_are_bad_actions(piece):
    with pytest.raises(BadAction):
        read_action(piece * (100_000 // len(piece)), TOOLS)


@given(st.lists(st.text(max_size=8) | st.sampled_from(["Tool:", "search", "\n", "Sub-goal:", "{"])))
def test_any_text_is_an_action_or_a_bad_action(pieces):
    with contextlib.suppress(BadAction):
        action = read_action("".join(pieces), TOOLS)
        assert action.tool in TOOLS
        assert action.sub_goal
