"""Scores on real benchmark files, with no key and the stand-in modules.

python benchmarks/real_files.py FOLDER --searcher RUN --reckoner RUN

FOLDER holds hotpotqa/ and 2wiki/, each with test.jsonl and corpus.jsonl.gz, and
native/gsm8k-test.jsonl and native/game24.csv.
"""

import re
from pathlib import Path

import tyro
from measure import evaluate

from agentflow_env.evaluation.reports import with_interval

_SEARCH_FOR_24 = """
from fractions import Fraction
from itertools import permutations

def solutions(terms):
    if len(terms) == 1 and terms[0][0] == 24:
        yield terms[0][1]
    for (a, x), (b, y), *rest in permutations(terms) if len(terms) > 1 else ():
        made = [(a + b, "+"), (a - b, "-"), (a * b, "*")] + ([(a / b, "/")] if b else [])
        for value, sign in made:
            yield from solutions([(value, f"({x} {sign} {y})"), *rest])

next(solutions([(Fraction(n), str(n)) for n in NUMBERS]), "none")
"""


def brute_force(observation: str) -> str:
    """A scripted planner that has the sandbox search for a Game of 24's solution."""
    numbers = re.findall(r"each of ([\d, ]+) exactly", observation)[0]
    return (
        f"Tool: python\nSub-goal:\n```python{_SEARCH_FOR_24.replace('NUMBERS', f'[{numbers}]')}```"
    )


def main(
    data: Path, /, searcher: Path, reckoner: Path, limit: int = 50, out: Path = Path("runs/real")
) -> None:
    """`searcher` is a run on the Search env, and `reckoner` one on the Math env."""
    repeat = "agentflow_env.envs_registry.world.planners:repeat"
    runs: dict[str, tuple[object, ...]] = {}
    for name in ("HotpotQA", "2Wiki"):
        folder = data / name.lower()
        files = ("--tasks", folder / "test.jsonl", "--corpus", folder / "corpus.jsonl.gz")
        for label, planner in (("repeat", repeat), ("trained", searcher)):
            runs[f"{name}-{label}"] = (name, planner, *files)
    puzzles = ("--tasks", data / "native/game24.csv")
    runs["GameOf24-scripted"] = ("GameOf24", f"{__file__}:brute_force", *puzzles)
    runs["GSM8K-trained"] = ("Math", reckoner, "--tasks", data / "native/gsm8k-test.jsonl")
    rows = ["| run | n | accuracy (95% interval) | F1 | turns |", "|---|---|---|---|---|"]
    for label, (env, planner, *flags) in runs.items():
        shared = ("--env-id", f"AgentFlow-{env}-v0", "--limit", limit, "--max-turns", 3)
        summary = evaluate(out / label, "--planner", planner, *shared, *flags)
        f1 = f"{summary['f1']:.3f}" if "f1" in summary else ""
        turns = summary["behaviour"]["turns"]
        rows.append(f"| {label} | {summary['n']} | {with_interval(summary)} | {f1} | {turns:.1f} |")
    print("\n".join(rows))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
