"""What a release promises. `python tests/test_surface.py` prints it, for surface.txt.

A line may be added to that file. None that has been released may go or change.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import gymnasium as gym

import agentflow_env
from agentflow_env import cli, learners
from agentflow_env.cli.train import ALGORITHMS
from agentflow_env.engines.engine import Engine
from agentflow_env.engines.local import LocalModel
from agentflow_env.engines.served import ServedModel
from agentflow_env.envs_registry import toolbox
from agentflow_env.envs_registry.judges import JUDGES
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.learners.settings import Settings, flag
from agentflow_env.tools.qa_search import make_qa_search

TOOL_SETTINGS = {
    "search": (toolbox.make_search, 3),
    "python": (toolbox.Sandbox, 0),
    "python_coder": (toolbox.Sandbox, 0),
    "base_generator": (toolbox.make_base_generator, 1),
    "google_search": (toolbox.make_google_search, 1),
    "wikipedia_search": (toolbox.make_wikipedia_search, 0),
    "web_search": (toolbox.make_web_search, 1),
    "mcp": (toolbox.make_mcp_tools, 1),
}


def parameters(function):
    for own in inspect.signature(function).parameters.values():
        if own.name != "self":
            yield f"({own.name}{'=' * (own.default is not own.empty)})"


def members(thing):
    yield ""
    if inspect.isfunction(thing):
        yield from parameters(thing)
    elif inspect.isclass(thing) and thing.__module__.startswith("agentflow_env"):
        if thing is agentflow_env.AgentFlowEnv:
            yield from parameters(thing)
        if dataclasses.is_dataclass(thing) and not issubclass(thing, Settings):
            # A field that is not compared is a cache of ours.
            yield from (f".{field.name}" for field in dataclasses.fields(thing) if field.compare)
        for name, member in vars(thing).items():
            if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                yield from (f".{name}{rest}" for rest in members(member))


def names(kind):
    return {field.name for field in dataclasses.fields(kind)}


def surface():
    inside = [f"learners.{module.name}" for module in pkgutil.iter_modules(learners.__path__)]
    for path in ["", *(f".{name}" for name in [*inside, "envs_registry.world.planners"])]:
        module = importlib.import_module(f"agentflow_env{path}")
        for name in getattr(module, "__all__", ()):
            yield from (f"{module.__name__}.{name}{m}" for m in members(getattr(module, name)))
    yield from (f"gym.make {name}" for name in gym.registry if name.startswith("AgentFlow-"))
    yield from (f"gym.make {name}=" for name in names(EnvSettings))
    for module in ("search", "maths", "mixed"):
        recipe = importlib.import_module(f"agentflow_env.envs_registry.{module}").RECIPE
        yield from (f"gym.make {name}=" for name in recipe.options)
    yield "gym.make source="
    yield from (f"gym.make judge={name}" for name in JUDGES)
    yield from (f"gym.make tools={name}" for name in toolbox.BUILT_IN)
    for tool, (make, filled_in) in TOOL_SETTINGS.items():
        yield from (
            f"tool_args {tool}.{n}" for n in [*inspect.signature(make).parameters][filled_in:]
        )
    yield from (
        f"tool_args search.{n}" for n in [*inspect.signature(make_qa_search).parameters][3:]
    )
    own = names(Engine).union(*(inspect.signature(k).parameters for k in (LocalModel, ServedModel)))
    yield from (f"engine_args {name}" for name in own - {"name", "options"})
    for command in cli.COMMANDS.keys() - {"train"}:
        yield f"agentflow {command}"
        for field in dataclasses.fields(cli.load(command)):
            placed = "Positional" in str(field.type)
            yield f"agentflow {command} {field.name.upper() if placed else flag(field.name)}"
    yield from (f"agentflow train {flag(name)}" for name in names(Settings))
    for name, kind in ALGORITHMS.items():
        own = names(getattr(importlib.import_module(f"agentflow_env.learners.{name}"), kind))
        yield from (f"agentflow train {name} {flag(field)}" for field in own - names(Settings))


def test_the_public_names_flags_and_ids_are_those_listed():
    listed = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert sorted(set(surface())) == listed


def test_every_runnable_algorithm_is_a_command(root):
    files = {path.stem for path in root.glob("learners/*.py") if "__main__" in path.read_text()}
    assert files == ALGORITHMS.keys()


def test_the_package_is_typed():
    assert Path(agentflow_env.__file__).with_name("py.typed").exists()


def test_the_import_and_the_help_load_nothing_slow(python):
    for start in (["-c", "import agentflow_env"], ["-m", "agentflow_env.cli", "--help"]):
        done = python("-X", "importtime", *start)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "gymnasium" in loaded
        assert not loaded & {"torch", "transformers", "scipy", "openai", "matplotlib", "tyro"}


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
