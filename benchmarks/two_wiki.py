"""Does it learn on real questions? Trains on 2WikiMultiHopQA's chain questions.

python benchmarks/two_wiki.py FOLDER

FOLDER holds chain-train.jsonl, chain-test.jsonl, test.jsonl and corpus.jsonl.gz in FlashRAG's
layout, with `kind` and `supporting_titles` under each task's `metadata`.
"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import tyro
from measure import ROOT, evaluate, print_table, read, train

from agentflow_env.data.tasks import load_tasks
from agentflow_env.tasks import Task
from agentflow_env.tools.corpus import load_corpus
from agentflow_env.tools.index import Index
from agentflow_env.tools.search import retrieve
from agentflow_env.words import content_words

# Chosen on the training file alone.
FLAGS = (
    *("--tools", "search", "--tool-args", "search.guess=true", "--max-turns", 2),
    *("--learning-rate", 5e-4, "--steps", 24, "--eval-every", 8),
    *("--env-args", f"examples={ROOT / 'benchmarks/two_wiki_examples.jsonl'}"),
)


def main(data: Path, /, out: Path = Path("runs/2wiki")) -> None:
    corpus, chains = data / "corpus.jsonl.gz", data / "chain-test.jsonl"
    files = ("--tasks", data / "chain-train.jsonl", "--eval-tasks", chains, "--corpus", corpus)
    run = train(out / "run", *files, *FLAGS)
    print_table({"untrained": run["eval_before"], "trained": run | run["eval_after"]})

    tasks, index = load_tasks(chains), Index(load_corpus(corpus))
    episodes = read(out / "run/eval_after.json")["episodes"]
    causes = Counter(blame(tasks[e["task"]], e["info"], index) for e in episodes if not e["reward"])
    print("\n| cause | wrong answers |\n|---|---|")
    for cause, count in sorted(causes.items()):
        print(f"| {cause} | {count} |")

    # The chain questions of test.jsonl are scored above, and episodes do not affect each other.
    scored = {task.id for task in tasks}
    rows = map(json.loads, (data / "test.jsonl").read_text(encoding="utf-8").splitlines())
    rest = [json.dumps(row) + "\n" for row in rows if row["id"] not in scored]
    (out / "rest.jsonl").write_text("".join(rest))
    others = evaluate(out / "rest", "--planner", out / "run", "--tasks", out / "rest.jsonl")
    kinds = run["eval_after"]["by_kind"] | others["by_kind"]
    total = sum(part["n"] for part in kinds.values())
    kinds["all"] = {
        "n": total,
        "accuracy": sum(p["accuracy"] * p["n"] for p in kinds.values()) / total,
    }
    print("\n| test.jsonl | n | accuracy |\n|---|---|---|")
    for kind, part in kinds.items():
        print(f"| {kind} | {part['n']} | {part['accuracy']:.3f} |")


def blame(task: Task, info: dict[str, Any], index: Index) -> str:
    """The first part that failed, judged from the gold titles after the episode is over."""
    searches = [s for s in info["memory"] if s["action"] and s["action"]["tool"] == "search"]
    titles = task.extra["metadata"]["supporting_titles"]
    # The page that the question names comes first, then the one that it leads to.
    titles = sorted(titles, key=lambda title: -share(name(title), task.question))
    known = task.question
    for title in titles:
        asked = [s for s in searches if share(name(title), s["command"]) >= 0.5]
        if title != titles[0] and share(name(title), known) < 0.5:
            return "reader: did not give the entity of the next hop"
        if not asked:
            return "planner: never asked about a page that it needed"
        hits = [s for s in asked if any(p.title == title for p in retrieve(index, s["command"]))]
        if not hits:
            return "retriever: missed a page that was asked about"
        known = " ".join(step["result"] for step in hits)
    gold, answer = task.answers[0], info["answer"]
    if share(gold, answer) == 1 or share(answer, gold) == 1:
        return "reader: a longer or shorter span than the gold answer"
    if any(share(gold, step["result"]) == 1 for step in searches):
        return "planner: found the answer, then went on"
    left = set(content_words(task.question)) - set(
        content_words(" ".join(s["command"] for s in searches))
    )
    if left:
        return "planner or reader: right pages, but part of the question was never asked"
    return "reader: right pages and question, wrong span or none"


def name(title: str) -> str:
    return re.sub(r"\s*\(.*\)$", "", title)


def share(part: str, text: str) -> float:
    """The share of `part`'s content words that `text` holds."""
    words = set(content_words(part))
    return len(words & set(content_words(text))) / max(1, len(words))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
