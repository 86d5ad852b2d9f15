"""The `agentflow` command. Only the chosen command is imported, so that each starts quickly."""

import importlib
import sys
from dataclasses import fields
from typing import Any

from agentflow_env.errors import InputError, plain_errors

COMMANDS = {
    "train": ("train:train", "Train a planner: with Flow-GRPO, or `train rloo` and the like."),
    "solve": ("solve:Solve", "Answer one question, showing each step."),
    "play": ("solve:Play", "Be the planner yourself."),
    "eval": ("evaluate:Eval", "Score a planner on held-out tasks."),
    "compare": ("compare:Compare", "Set runs against each other, task by task."),
    "rescore": ("rescore:Rescore", "Judge saved answers again."),
    "view": ("view:View", "Write a run as one HTML file, and open it."),
    "list": ("listing:List", "Show the envs and benchmarks."),
    "tasks": ("files:ShowTasks", "Show the tasks of a file, as they were understood."),
    "corpus": ("files:ShowCorpus", "Show the passages of a corpus."),
    "tool": ("tool:RunTool", "Run one tool."),
    "doctor": ("doctor:Doctor", "Check engines, tools, keys and the sandbox."),
    "export": ("export:Export", "Merge a trained adapter into its model."),
    "trust": ("trust:Trust", "Allow the code and servers that a run from elsewhere names."),
}


def load(name: str) -> Any:
    """A dataclass of flags with a `run` method, or a function that takes the arguments."""
    if name not in COMMANDS:
        raise InputError(f"No command {name!r}: choose from {', '.join(COMMANDS)}.")
    module, _, attribute = COMMANDS[name][0].partition(":")
    return getattr(importlib.import_module(f"agentflow_env.cli.{module}"), attribute)


def main() -> None:
    with plain_errors():
        name, *args = sys.argv[1:] or ["--help"]
        if name in ("-h", "--help"):
            print("usage: agentflow COMMAND [FLAGS]; agentflow COMMAND --help lists them.\n")
            print(*(f"  {word:9}{about}" for word, (_, about) in COMMANDS.items()), sep="\n")
        elif isinstance(command := load(name), type):
            import tyro

            from agentflow_env.config import with_config

            args = with_config(args, name, [field.name for field in fields(command)])
            flags: Any = tyro.cli(command, args=args, prog=f"agentflow {name}")
            if getattr(flags, "resume", False):
                # The flags are read again, over the saved settings instead of the defaults.
                flags = tyro.cli(command, args=args, default=flags.earlier())
            flags.run()
        else:
            command(args)
