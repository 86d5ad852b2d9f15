import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agentflow_env.errors import Fatal

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def test_a_server_on_stdio(use, monkeypatch):
    monkeypatch.setenv("GIVEN", "given")
    monkeypatch.setenv("WITHHELD", "a secret")
    settings = {"mcp": shlex.join(COMMAND), "tool_args": {"mcp": {"env": ["GIVEN"]}}}
    act, divide = use("act", **settings), use("divide", **settings)
    instructions = act.env.metadata["instructions"]
    assert "- act: Does as it is told.\n- divide: Divides. Input: a JSON object" in instructions
    assert [act(text).result for text in ("12", "GIVEN", "WITHHELD")] == ["12", "given", "WITHHELD"]
    assert divide('{"a": 1, "b": 4}').result == "0.25"
    assert divide('{"a": 1, "b": 0}').fault == divide("one").fault == "tool_error"
    assert "no result" in use("act", tool_timeout=0.5, **settings)("hang").error
    assert "MCP server" in act("die").outage
    assert act("back").result == "BACK"


def test_a_server_on_http_and_its_replay(use, free_port):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    with subprocess.Popen([*COMMAND, str(port)]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            act = use("act", mcp=url, record="calls.db")
            assert act("hello").result == "HELLO"
        finally:
            server.kill()
    assert "MCP server" in act("again").outage
    assert use("act", mcp=url, replay="calls.db")("hello").result == "HELLO"


def test_a_server_that_does_not_start_is_an_error_before_any_episode(use, tmp_path):
    with pytest.raises(Fatal, match="Check its command"):
        use("act", mcp=str(tmp_path / "missing"))
