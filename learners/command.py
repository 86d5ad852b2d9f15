"""An algorithm's command line."""

import sys
from dataclasses import fields

import tyro

from agentflow_env.config import with_config
from agentflow_env.errors import plain_errors
from agentflow_env.flags import as_flags
from agentflow_env.learners.algorithm import Algorithm
from agentflow_env.learners.keeping.folder import read_config
from agentflow_env.learners.loop import train


def main(kind: type[Algorithm]) -> None:
    """Read the algorithm's settings from the flags, and train."""
    with plain_errors():
        args = with_config(sys.argv[1:], "train", [field.name for field in fields(kind)])
        algorithm = tyro.cli(kind, args=args)
        if algorithm.resume and algorithm.run_dir is not None:
            # The flags are read again, over the run's own settings instead of the defaults.
            config = read_config(algorithm.run_dir)
            if config["algorithm"] == kind.__name__:
                default = kind(**config["settings"], **as_flags(config["env_kwargs"]))
                algorithm = tyro.cli(kind, args=args, default=default)
        train(algorithm)
