"""The paper's experiments at a laptop's size, and the algorithms side by side.

python benchmarks/ablations.py --two-wiki FOLDER

It takes hours. Stop it at any time: what is finished in --out is kept, and a run goes on from its
last checkpoint. --only runs some experiments. The page holds all that have been finished.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt
import tyro
from measure import ROOT, evaluate, train
from two_wiki import FLAGS as TWO_WIKI_FLAGS

from agentflow_env.envs_registry.examples import EXAMPLES
from agentflow_env.evaluation.folder import Result, read_lines, read_results
from agentflow_env.evaluation.stats import interval, paired_interval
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
Table = list[list[str]]


@dataclass
class Ablations:
    two_wiki: Path
    """The folder that benchmarks/two_wiki.py takes."""
    only: tuple[str, ...] = ()
    """Any of training, algorithms, modules, tool_use, turns, backbone, transfer, better_tools."""
    out: Path = Path("runs/ablations")
    page: Path = ROOT / "docs/ablations.md"
    model: str = Settings.model
    larger: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    steps: int = 16
    limit: int = 100
    """Test tasks."""

    def training(self) -> Table:
        """Flow-GRPO, frozen planners, and SFT on a scripted ideal teacher. Three seeds."""
        rows = {
            "frozen": [self.run("flow_grpo")[0]],
            "frozen, larger": [self.score("larger", self.larger, *WORLD)],
            "SFT": [self.sft(seed)[1] for seed in range(3)],
            "Flow-GRPO": [self.run("flow_grpo", seed=seed)[1] for seed in range(3)],
        }
        return [["planner", "accuracy", "each seed"]] + [
            [name, accuracy(*results), ", ".join(f"{r.summary['accuracy']:.2f}" for r in results)]
            for name, results in rows.items()
        ]

    def algorithms(self) -> Table:
        """One seed. Each has its own default bounds, and none is tuned."""
        table = gains({name: self.run(name) for name in ALGORITHMS} | {"sft": self.sft(0)})
        draw({name: self.out / f"{name}-0" for name in (*ALGORITHMS, "sft")}, self.page)
        return table

    def modules(self) -> Table:
        """One seed, and equal steps and batches."""
        alone = self.run("monolithic", "--env-id", "AgentFlow-Monolithic-v0", *WORLD)
        return gains({"with modules": self.run("flow_grpo"), "one policy": alone})

    def tool_use(self) -> Table:
        """One seed. Shares of the test episodes' turns."""
        maths = self.run("maths", "--env-id", "AgentFlow-Math-v0")
        table = [["env", "figure", "before", "after"]]
        for env, results in {"Search": self.run("flow_grpo"), "Math": maths}.items():
            before, after = (result.summary["behaviour"] for result in results)
            shown = [name for name in before if name.startswith(("tool", "bad"))]
            table += [[env, name, f"{before[name]:.3f}", f"{after[name]:.3f}"] for name in shown]
        return table

    def turns(self) -> Table:
        """One seed, trained with 3 turns on chains of 2, and tested on chains of up to 4."""
        table = [["turns", "accuracy"]]
        for turns in (3, 5, 7, 10):
            flags = (*WORLD, "hops=4", "--max-turns", turns)
            table.append(
                [str(turns), accuracy(self.score(f"turns-{turns}", self.trained(), *flags))]
            )
        return table

    def backbone(self) -> Table:
        """One seed."""
        larger = self.run("backbone", "--model", self.larger, *WORLD)
        return gains({self.model: self.run("flow_grpo"), self.larger: larger})

    def transfer(self) -> Table:
        """One seed, trained on the generated world. Both planners get the changed env's prompt."""
        adapter, examples = self.out / "adapter", self.out / "renamed.jsonl"
        best, own_prompt = best_checkpoint(self.trained()), shutil.ignore_patterns("planner.json")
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
        return gains(
            {
                name: [self.score(f"{name}-{when}", p, *flags) for when, p in planners.items()]
                for name, flags in changes.items()
            }
        )

    def better_tools(self) -> Table:
        """One seed, trained on 2Wiki's chains. Only the tool changes."""
        tasks = ("--tasks", self.two_wiki / "chain-train.jsonl")
        tests = ("--eval-tasks", self.two_wiki / "chain-test.jsonl")
        flags = (*tasks, *tests, *self.corpus(), *TWO_WIKI_FLAGS, "--steps", self.steps)
        usual, planner = self.run("2wiki", *flags)[1], self.out / "2wiki-0"
        changes = {"reader": "deepset/roberta-base-squad2", "retriever": "hybrid"}
        return gains(
            {
                f"{part}: {new}": [
                    usual,
                    self.score(
                        part, planner, "--tool-args", "search.guess=true", f"search.{part}={new}"
                    ),
                ]
                for part, new in changes.items()
            }
        )

    def corpus(self) -> tuple[object, ...]:
        return "--corpus", self.two_wiki / "corpus.jsonl.gz"

    def run(self, name: str, *flags: object, seed: int = 0) -> list[Result]:
        """Before and after. Two updates a batch, or the ratio would stay 1."""
        script = ROOT / f"learners/{name if name in (*ALGORITHMS, 'sft') else 'flow_grpo'}.py"
        usual = ("--model", self.model, "--seed", seed, "--steps", self.steps, "--minibatches", 2)
        scoring = ("--eval-limit", self.limit, "--eval-every", max(1, self.steps // 2))
        folder = self.out / f"{name}-{seed}"
        train(folder, *usual, *scoring, *(flags or WORLD), script=script, timed=False)
        return read_results(folder)

    def trained(self) -> Path:
        self.run("flow_grpo")
        return self.out / "flow_grpo-0"

    def sft(self, seed: int) -> list[Result]:
        teacher, tasks = self.out / "teacher", self.steps * Settings.groups * Settings.group_size
        evaluate(teacher, "--planner", IDEAL, "--split", "train", "--limit", tasks, *WORLD)
        return self.run("sft", "--trajectories", teacher, "--successful-only", *WORLD, seed=seed)

    def score(self, name: str, planner: object, *flags: object) -> Result:
        evaluate(self.out / name, "--planner", planner, "--limit", self.limit, *flags)
        return read_results(self.out / name)[0]


EXPERIMENTS: dict[Callable[[Ablations], Table], str] = {
    Ablations.training: "Training in the flow, against frozen planners and SFT",
    Ablations.algorithms: "The algorithms",
    Ablations.modules: "Modules, against one policy with its whole history",
    Ablations.tool_use: "Tool errors and tool choice",
    Ablations.turns: "More turns at test time",
    Ablations.backbone: "A larger backbone",
    Ablations.transfer: "New tools and tasks",
    Ablations.better_tools: "Better tools, with no retraining",
}


def rewards(result: Result) -> list[float]:
    return [0.0 if episode.outage else episode.reward for episode in result.episodes]


def accuracy(*seeds: Result) -> str:
    """With an interval over tasks, each of which counts with its mean over the seeds."""
    means = [fmean(task) for task in zip(*map(rewards, seeds), strict=True)]
    return "{:.2f} ({:.2f} to {:.2f})".format(fmean(means), *interval(means))


def gains(rows: dict[str, list[Result]]) -> Table:
    table = [["", "before", "after", "gain"]]
    for name, (before, after) in rows.items():
        changes = [new - old for old, new in zip(rewards(before), rewards(after), strict=True)]
        gain = "{:+.2f} ({:+.2f} to {:+.2f})".format(fmean(changes), *paired_interval(changes))
        table.append([name, accuracy(before), accuracy(after), gain])
    return table


def draw(folders: dict[str, Path], page: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
    for name, folder in folders.items():
        rows, played = list(read_lines(folder / "metrics.jsonl")), 0
        for row in rows:
            row["played"] = played = played + row.get("batch_episodes", 0)
        for axis, key in zip(axes, ("reward", "validation/accuracy"), strict=True):
            # SFT's reward is its teacher's.
            points = [
                (r["played"], r[key]) for r in rows if key in r and (name, key) != ("sft", "reward")
            ]
            axis.plot([x for x, _ in points], [y for _, y in points], marker=".", label=name)
    for axis, title in zip(axes, ("Reward of each batch", "Held-out accuracy"), strict=True):
        axis.set(title=title, xlabel="episodes", ylim=(0, 1.04))
        axis.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(page.with_name("algorithms.png"), dpi=130)


def main(settings: Ablations) -> None:
    names = [experiment.__name__ for experiment in EXPERIMENTS]
    if unknown := set(settings.only) - set(names):
        raise SystemExit(f"No experiment {unknown.pop()}: choose from {', '.join(names)}.")
    sections = [settings.out / f"{name}.md" for name in names]
    for (experiment, title), section in zip(EXPERIMENTS.items(), sections, strict=True):
        if settings.only and section.stem not in settings.only:
            continue
        header, *rows = (f"| {' | '.join(row)} |" for row in experiment(settings))
        table = "\n".join([header, "|---" * header.count(" |") + "|", *rows])
        plot = "\n![Reward against episodes](algorithms.png)\n" * (section.stem == "algorithms")
        section.write_text(f"## {title}\n\n{experiment.__doc__}\n\n{table}\n{plot}")
        opening = (
            "# The paper's experiments, small\n\n"
            "`python benchmarks/ablations.py` writes this page. "
            f"Each run is {settings.steps} steps of two updates, in the generated world with "
            f"distractors, and is scored on {settings.limit} test tasks. Intervals are at 95%.\n"
        )
        done = [path.read_text() for path in sections if path.exists()]
        settings.page.write_text("\n".join([opening, *done]))


if __name__ == "__main__":
    main(tyro.cli(Ablations, description=__doc__))
