"""An algorithm's command line."""

from dataclasses import fields
from typing import Any

import tyro

from agentflow_env.errors import plain_errors
from agentflow_env.files import to_json
from agentflow_env.flags import EnvFlags
from agentflow_env.learners.algorithm import Algorithm
from agentflow_env.learners.folder import read_config
from agentflow_env.learners.loop import train

_STYLE = (tyro.conf.FlagCreatePairsOff,)


def main(kind: type[Algorithm]) -> None:
    """Read the algorithm's settings from the flags, and train."""
    with plain_errors():
        algorithm = tyro.cli(kind, config=_STYLE)
        if algorithm.resume and algorithm.run_dir is not None:
            # The flags are read again, over the run's own settings instead of the defaults.
            config = read_config(algorithm.run_dir)
            saved: dict[str, Any] = {}
            others = []
            named = {field.name for field in fields(EnvFlags)}
            for name, value in config["env_kwargs"].items():
                if name in named:
                    saved[name] = tuple(value) if isinstance(value, list) else value
                else:
                    others.append(f"{name}={to_json(value)}")
            if config["algorithm"] == kind.__name__:
                default = kind(**config["settings"], **saved, env_args=tuple(others))
                algorithm = tyro.cli(kind, default=default, config=_STYLE)
        train(algorithm)
