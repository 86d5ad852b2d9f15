"""`agentflow list`."""

from dataclasses import dataclass

from agentflow_env.envs_registry.catalogue import BENCHMARKS
from agentflow_env.terminal import console, plain

_TRAINING = {
    "AgentFlow-QA-v0": "Questions over your documents, for the starter. Needs nothing.",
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
