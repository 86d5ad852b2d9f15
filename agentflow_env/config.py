"""`--config FILE`: flags from a TOML file, under those of the command line."""

import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path

from agentflow_env.errors import InputError
from agentflow_env.files import read_text
from agentflow_env.flags import as_pairs

COMMANDS = ("train", "eval", "solve", "play", "tool", "doctor")


def with_config(arguments: Sequence[str], command: str, known: Collection[str]) -> list[str]:
    """The arguments, with the file's top level and its table for this command added."""
    args = [p for a in arguments for p in (a.split("=", 1) if a.startswith("--config=") else [a])]
    if "--config" not in args[:-1]:
        return args
    path = Path(args[args.index("--config") + 1])
    try:
        saved = tomllib.loads(read_text(path, "the config"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    tables = {name: saved.pop(name) for name in COMMANDS if isinstance(saved.get(name), dict)}
    # Flags go before a `--`, which would make them text.
    end = args.index("--") if "--" in args else len(args)
    args, rest = args[:end], args[end:]
    for key, value in [*tables.get(command, {}).items(), *saved.items()]:
        if key.replace("-", "_") not in known or key == "config":
            raise InputError(
                f"{path}: `{command}` has no setting `{key}`. Check it against --help; "
                f"one that is for another command goes in its table, such as [train]."
            )
        flag = "--" + key.replace("_", "-")
        off = "--no-" + flag[2:]
        names = (arg.replace("_", "-").split("=")[0] for arg in args)
        given = [i for i, name in enumerate(names) if name in (flag, off)]
        if given and isinstance(value, dict):
            # Tables are merged name by name, and the later pair wins.
            args[given[-1] : given[-1] + 1] = [
                flag,
                *as_pairs(value),
                *args[given[-1]].split("=", 1)[1:],
            ]
        elif isinstance(value, dict | list):
            items = as_pairs(value) if isinstance(value, dict) else map(str, value)
            args += [] if given else [flag, *items]
        elif not given:
            args.append((flag if value else off) if isinstance(value, bool) else f"{flag}={value}")
    return args + rest
