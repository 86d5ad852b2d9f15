"""Whole episodes with a real model in every role, on a real OpenAI-compatible server."""

import json
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

TASKS = [
    {"question": "A box holds 6 rows of 7 pens. How many pens is that?", "answer": "a gross"},
    {"question": "Where was the author of Dracula born?", "answer": "Dublin"},
]


@pytest.fixture
def server(smol, free_port, tmp_path):
    port = free_port()
    flags = f"serve {smol} --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    with (tmp_path / "server.log").open("w") as log:
        program = Path(sys.executable).with_name("transformers")
        process = subprocess.Popen([program, *flags.split()], stdout=log, stderr=log)
    process.url = f"http://127.0.0.1:{port}"
    try:
        for _ in range(600):
            assert process.poll() is None, (tmp_path / "server.log").read_text()
            try:
                httpx2.get(f"{process.url}/health", trust_env=False)
                break
            except httpx2.TransportError:
                time.sleep(0.5)
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_recorded_evaluation_replays_with_the_server_stopped(server, smol, command, jsonl, root):
    flags = [
        *("eval", "--tasks", jsonl("tasks.jsonl", TASKS), "--judge", "model", "--max-turns", 1),
        *(
            "--corpus",
            root / "examples/data/corpus.jsonl",
            "--engine",
            f"openai:{smol}@{server.url}",
        ),
        *("--engine-args", "max_tokens=64", "timeout=600"),
    ]
    assert command(*flags, "--record", "calls.db", "--run-dir", "live")[1] is None
    server.kill()
    server.wait()
    assert command(*flags, "--replay", "calls.db", "--run-dir", "again")[1] is None

    episodes = Path("live/trajectories.jsonl").read_text()
    assert Path("again/trajectories.jsonl").read_text() == episodes
    live, again = (json.loads(Path(run, "summary.json").read_text()) for run in ("live", "again"))
    for role in ("planner", "analyzer", "executor", "verifier", "generator", "judge"):
        assert live["usage"][role]["output_tokens"] > 0
        assert not again["usage"][role].get("output_tokens")
    assert (live["n"], live["outages"]) == (2, 0)
