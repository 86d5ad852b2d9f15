"""The `agentflow` command."""

import sys
from dataclasses import fields
from typing import Any

import tyro

from agentflow_env.cli.compare import Compare
from agentflow_env.cli.doctor import Doctor
from agentflow_env.cli.evaluate import Eval
from agentflow_env.cli.export import Export
from agentflow_env.cli.files import ShowCorpus, ShowTasks
from agentflow_env.cli.rescore import Rescore
from agentflow_env.cli.solve import Play, Solve
from agentflow_env.cli.suites import List
from agentflow_env.cli.tool import RunTool
from agentflow_env.cli.view import View
from agentflow_env.config import with_config
from agentflow_env.errors import plain_errors

COMMANDS: dict[str, Any] = {
    "solve": Solve,
    "play": Play,
    "eval": Eval,
    "compare": Compare,
    "rescore": Rescore,
    "view": View,
    "list": List,
    "tasks": ShowTasks,
    "corpus": ShowCorpus,
    "tool": RunTool,
    "doctor": Doctor,
    "export": Export,
}


def main() -> None:
    with plain_errors():
        args = sys.argv[1:]
        if args and args[0] in COMMANDS:
            args = with_config(args, args[0], [field.name for field in fields(COMMANDS[args[0]])])
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS, args=args, prog="agentflow", description="Use, score and export planners."
        ).run()
