"""`agentflow list`, and choosing benchmarks by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agentflow_env.envs_registry.catalogue import BENCHMARKS, Benchmark
from agentflow_env.errors import InputError
from agentflow_env.terminal import console, plain

_TRAINING = {
    "AgentFlow-Search-v0": "A generated world of documents. Needs nothing.",
    "AgentFlow-Monolithic-v0": "The same with no modules, as a baseline. Needs nothing.",
    "AgentFlow-Math-v0": "Generated word problems. Needs the sandbox.",
    "AgentFlow-Mixed-v0": "NQ and DeepMath. Needs the hub, an engine, a search key, the sandbox.",
}


@dataclass
class List:
    """Show the envs, with each benchmark's source, size, licence and needs."""

    def run(self) -> None:
        for env_id, about in _TRAINING.items():
            console.print(f"[bold]{env_id}[/]\n  {about}", soft_wrap=True)
        for benchmark in BENCHMARKS.values():
            needs = [
                "its terms accepted and HF_TOKEN" if benchmark.gated else "the hub or a local file",
                "an engine and the sandbox",
                *([] if benchmark.suite == "math" else ["a search key or a --corpus"]),
            ]
            console.print(f"[bold]{benchmark.env_id}[/] (suite {benchmark.suite})")
            lines = [
                f"  source:  {benchmark.source}",
                f"  size:    {benchmark.size:,} questions; the paper uses {benchmark.paper[0]}",
                f"  licence: {benchmark.licence}",
                f"  judge:   {benchmark.judge}",
                f"  needs:   {'; '.join(needs)}",
            ]
            console.print(plain("\n".join(lines)), soft_wrap=True)


def choose_benchmarks(names: Sequence[str]) -> list[Benchmark]:
    chosen = []
    for name in map(str.lower, names):
        found = [
            b for key, b in BENCHMARKS.items() if name in ("paper", key, b.suite, b.env_id.lower())
        ]
        if not found:
            known = ["paper", *dict.fromkeys(b.suite for b in BENCHMARKS.values()), *BENCHMARKS]
            raise InputError(f"No suite or benchmark {name!r}: choose from {', '.join(known)}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def find_data(folder: Path | None, benchmark: Benchmark) -> str | None:
    if folder is None:
        return None
    name = benchmark.name.lower()
    for path in sorted(folder.expanduser().glob("*/data/data.json")):
        if path.parent.parent.name.lower() == name:
            return str(path)
    raise InputError(f"There is no {folder / name}/data/data.json: add it, or narrow --suite.")
