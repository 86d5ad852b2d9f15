"""The `agentflow` command."""

import tyro

from agentflow_env.cli.evaluate import Eval
from agentflow_env.cli.export import Export
from agentflow_env.errors import plain_errors


def main() -> None:
    with plain_errors():
        command: Eval | Export = tyro.extras.subcommand_cli_from_dict(
            {"eval": Eval, "export": Export},
            prog="agentflow",
            description="Score and export planners.",
        )
        command.run()
