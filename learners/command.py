"""An algorithm's command line."""

import sys
from collections.abc import Sequence
from dataclasses import fields

import tyro

from agentflow_env import trust
from agentflow_env.config import with_config
from agentflow_env.errors import plain_errors
from agentflow_env.flags import as_flags
from agentflow_env.learners.algorithm import Algorithm
from agentflow_env.learners.keeping.folder import read_config
from agentflow_env.learners.loop import train

__all__ = ["main"]


def main(kind: type[Algorithm], args: Sequence[str] | None = None) -> None:
    """Read the algorithm's settings from `args` or the command line, and train."""
    with plain_errors():
        args = sys.argv[1:] if args is None else args
        args = with_config(args, "train", [field.name for field in fields(kind)])
        algorithm = tyro.cli(kind, args=args)
        if algorithm.resume and algorithm.run_dir is not None:
            # The flags are read again, over the run's own settings instead of the defaults.
            trust.require(algorithm.run_dir, config := read_config(algorithm.run_dir))
            if config["algorithm"] == kind.__name__:
                default = kind(**config["settings"], **as_flags(config["env_kwargs"]))
                algorithm = tyro.cli(kind, args=args, default=default)
        else:
            # tyro passes every setting, so only the flags tell which ones the user gave.
            algorithm.fill_defaults(_named_settings(args))
        train(algorithm)


def _named_settings(args: Sequence[str]) -> set[str]:
    flags = [arg.partition("=")[0] for arg in args if arg.startswith("--")]
    return {flag[2:].replace("-", "_").removeprefix("no_") for flag in flags}
