"""The paper's experiments at a laptop's size, and the algorithms side by side.

python benchmarks/ablations.py --two-wiki FOLDER

It takes hours. Stop it at any time: what is finished in --out is kept, and a run goes on from its
last checkpoint. --only runs some experiments. Each writes its table between its marks in the page.
"""

import json
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tyro
from ablations_page import Table, accuracy, curve, draw, gains, with_seeds, write_table
from measure import ROOT, evaluate, train
from two_wiki import FLAGS as TWO_WIKI_FLAGS

from agentflow_env.envs_registry.examples import EXAMPLES
from agentflow_env.evaluation.folder import Result, read_results
from agentflow_env.learners.keeping.checkpoints import best_checkpoint
from agentflow_env.learners.settings import Settings

ALGORITHMS = (
    "flow_grpo",
    "rloo",
    "reinforce_pp",
    "dr_grpo",
    "dapo",
    "gspo",
    "cispo",
    "gigpo",
    "ppo",
)
WORLD = ("--env-args", "distractors=true")
IDEAL = "agentflow_env.envs_registry.world.planners:ideal"
SETTINGS = {
    "one-update": ("--minibatches", 1),
    "rate-5e-4": ("--learning-rate", 5e-4),
    "rate-1e-3": ("--learning-rate", 1e-3),
}
T = TypeVar("T")


@dataclass
class Ablations:
    two_wiki: Path
    """The folder that benchmarks/two_wiki.py takes."""
    only: tuple[str, ...] = ()
    """Any of training, algorithms, settings, modules, tool_use, turns, backbone, transfer and
    better_tools."""
    out: Path = Path("runs/ablations")
    page: Path = ROOT / "docs/ablations.md"
    model: str = Settings.model
    larger: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    steps: int = 12
    limit: int = 100
    """Test tasks."""
    seeds: int = 1
    """For the algorithms and the settings. The first experiment always has three."""
    jobs: int = 1
    """Runs at once. More than one is for a GPU, which a small model leaves mostly idle."""

    def __post_init__(self) -> None:
        self._slots, self._stopped = threading.Semaphore(self.jobs), False
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def training(self) -> Table:
        rows = {
            "SFT": self.each(self.sft, range(3)),
            "Flow-GRPO": self.each(lambda seed: self.tested("flow_grpo", seed=seed), range(3)),
        }
        return with_seeds(self.frozen(), {"untrained, larger": [self.frozen_larger()], **rows})

    def algorithms(self) -> Table:
        results = self.repeated(dict.fromkeys(ALGORITHMS, ()))
        runs = {name: self.runs(name) for name in results}
        results["sft"] = self.each(self.sft, range(self.seeds))
        draw(self.page.with_name("algorithms.png"), self.frozen(), results, runs)
        return self.with_rewards(results)

    def settings(self) -> Table:
        return self.with_rewards(self.repeated({"flow_grpo": (), **SETTINGS}))

    def modules(self) -> Table:
        alone = self.both("monolithic", "--env-id", "AgentFlow-Monolithic-v0", *WORLD)
        return gains({"with modules": self.usual(), "one policy": alone})

    def tool_use(self) -> Table:
        maths = self.both("maths", "--env-id", "AgentFlow-Math-v0")
        table = [["env, one seed", "share of turns", "before", "after"]]
        for env, results in {"Search": self.usual(), "Math": maths}.items():
            before, after = (result.summary["behaviour"] for result in results)
            shown = [name for name in before if name.startswith(("tool", "bad"))]
            table += [[env, name, f"{before[name]:.3f}", f"{after[name]:.3f}"] for name in shown]
        return table

    def turns(self) -> Table:
        planners = {"trained": self.trained("flow_grpo"), "ideal": IDEAL}

        def row(turns: int) -> list[str]:
            flags = (*WORLD, "hops=4", "--max-turns", turns)
            own, ideal = (self.score(f"{n}-{turns}-turns", p, *flags) for n, p in planners.items())
            taken = f"{own.summary['behaviour']['turns']:.1f}"
            return [str(turns), accuracy(own), taken, accuracy(ideal)]

        return [["turns allowed", "one seed", "turns taken", "ideal"], *self.each(row, (3, 5, 10))]

    def backbone(self) -> Table:
        after = self.tested("backbone", "--model", self.larger, *WORLD)
        return gains({self.model: self.usual(), self.larger: [self.frozen_larger(), after]})

    def transfer(self) -> Table:
        adapter, examples = self.out / "adapter", self.out / "renamed.jsonl"
        # Without its own prompt, the trained planner gets the changed env's.
        best = best_checkpoint(self.trained("flow_grpo"))
        own_prompt = shutil.ignore_patterns("planner.json")
        shutil.copytree(best, adapter, ignore=own_prompt, dirs_exist_ok=True)
        lines = (json.dumps(example).replace('"search"', '"look_up"') for example in EXAMPLES)
        examples.write_text("\n".join(lines))
        renamed = 'tools={"look_up": "search", "calculator": "calculator"}'
        changes = {
            "renamed": (*WORLD, renamed, f"examples={examples}"),
            "reordered": (*WORLD, "--tools", "calculator", "search"),
            "added": (*WORLD, "--tools", "python", "search", "calculator"),
            "2Wiki": ("--tasks", self.two_wiki / "chain-test.jsonl", *self.corpus()),
        }
        planners = {"before": self.model, "after": adapter}

        def row(name: str) -> list[Result]:
            return [self.score(f"{name}-{when}", p, *changes[name]) for when, p in planners.items()]

        return gains(dict(zip(changes, self.each(row, [*changes]), strict=True)))

    def better_tools(self) -> Table:
        tasks = ("--tasks", self.two_wiki / "chain-train.jsonl")
        tests = ("--eval-tasks", self.two_wiki / "chain-test.jsonl")
        usual = self.tested("2wiki", *tasks, *tests, *self.corpus(), *TWO_WIKI_FLAGS)
        parts = {"reader": "deepset/roberta-base-squad2", "retriever": "hybrid"}

        def swapped(part: str) -> Result:
            flags = ("--tool-args", "search.guess=true", f"search.{part}={parts[part]}")
            return self.score(part, self.out / "2wiki-0", *flags)

        found = zip(parts.items(), self.each(swapped, [*parts]), strict=True)
        return gains({f"{part}: {new}": [usual, result] for (part, new), result in found})

    def repeated(self, flags: dict[str, tuple[object, ...]]) -> dict[str, list[Result]]:
        def row(name: str) -> list[Result]:
            own = (*flags[name], *WORLD)
            return self.each(lambda seed: self.tested(name, *own, seed=seed), range(self.seeds))

        return dict(zip(flags, self.each(row, [*flags]), strict=True))

    def runs(self, name: str) -> list[Path]:
        return [self.out / f"{name}-{seed}" for seed in range(self.seeds)]

    def with_rewards(self, results: dict[str, list[Result]]) -> Table:
        """With the last training reward, by which one can choose without looking at the test."""
        last = ["" if n == "sft" else f"{curve(self.runs(n))[1][-1]:.2f}" for n in results]
        rows = zip(with_seeds(self.frozen(), results), ["training reward", "", *last], strict=True)
        return [[*row, cell] for row, cell in rows]

    def corpus(self) -> tuple[object, ...]:
        return "--corpus", self.two_wiki / "corpus.jsonl.gz"

    def trained(self, name: str, *flags: object, seed: int = 0) -> Path:
        """Two updates a batch, or the ratio would stay 1. The last checkpoint is the one scored."""
        script = ROOT / f"learners/{name if name in (*ALGORITHMS, 'sft') else 'flow_grpo'}.py"
        # In fp32 on a GPU too, since bf16's rounding is far wider than GSPO's bounds.
        usual = ("--model", self.model, "--seed", seed, "--minibatches", 2, "--precision", "fp32")
        # A run's own tests are cut to one task, since many runs share one untrained score.
        length = ("--steps", self.steps, "--eval-every", self.steps, "--eval-limit", 1)
        with self.turn_of(f"{name}-{seed}") as folder:
            train(folder, *usual, *(flags or WORLD), *length, script=script, timed=False)
        return folder

    def tested(self, name: str, *flags: object, seed: int = 0) -> Result:
        return self.score(f"{name}-{seed}-test", self.trained(name, *flags, seed=seed))

    def frozen(self) -> Result:
        return self.score("frozen", self.model, *WORLD)

    def frozen_larger(self) -> Result:
        return self.score("larger", self.larger, *WORLD)

    def usual(self) -> list[Result]:
        return [self.frozen(), self.tested("flow_grpo")]

    def both(self, name: str, *env: object) -> list[Result]:
        """Before and after training in another env."""
        return [self.score(f"{name}-frozen", self.model, *env), self.tested(name, *env)]

    def sft(self, seed: int) -> Result:
        tasks = self.steps * Settings.groups
        with self.turn_of("teacher") as teacher:
            evaluate(teacher, "--planner", IDEAL, "--split", "train", "--limit", tasks, *WORLD)
        # A step sees as many tasks as the others' do, each with the teacher's one episode.
        flags = ("--trajectories", teacher, "--successful-only", "--group-size", 1)
        return self.tested("sft", *flags, *WORLD, seed=seed)

    def score(self, name: str, planner: object, *flags: object) -> Result:
        with self.turn_of(name) as folder:
            evaluate(folder, "--planner", planner, "--limit", self.limit, *flags)
        return read_results(folder)[0]

    def each(self, work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        if self.jobs == 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(len(items)) as pool:
            try:
                return [job.result() for job in [pool.submit(work, item) for item in items]]
            except KeyboardInterrupt:
                self._stopped = True
                raise

    @contextmanager
    def turn_of(self, name: str) -> Iterator[Path]:
        """Wait for a free job, and for any other experiment that is making the same folder."""
        with self._locks[name], self._slots:
            if self._stopped:
                raise KeyboardInterrupt
            yield self.out / name


EXPERIMENTS = (
    *("training", "algorithms", "settings", "modules", "tool_use"),
    *("turns", "backbone", "transfer", "better_tools"),
)


def main(settings: Ablations) -> None:
    if unknown := set(settings.only) - set(EXPERIMENTS):
        raise SystemExit(f"No experiment {unknown.pop()}: choose from {', '.join(EXPERIMENTS)}.")
    settings.out.mkdir(parents=True, exist_ok=True)
    sizes = json.dumps([settings.model, settings.larger, settings.steps, settings.limit])
    if (saved := settings.out / "sizes.json").exists() and saved.read_text() != sizes:
        raise SystemExit(f"{settings.out} was made with {saved.read_text()}: choose another --out.")
    saved.write_text(sizes)
    if settings.jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    writing = threading.Lock()

    def run(name: str) -> None:
        table = getattr(settings, name)()
        with writing:
            write_table(settings.page, name, table)

    settings.each(run, settings.only or EXPERIMENTS)


if __name__ == "__main__":
    main(tyro.cli(Ablations, description=__doc__))
