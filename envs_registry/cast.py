"""Which model plays which role."""

from collections.abc import Callable, Mapping
from typing import Any

from agentflow_env.calls.ledger import Ledger
from agentflow_env.engines.engine import as_settings, make_engine
from agentflow_env.envs_registry.judges import JUDGES, default_judge
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.errors import InputError
from agentflow_env.modules import Tool
from agentflow_env.modules.analyzer import model_analyzer
from agentflow_env.modules.executor import model_executor
from agentflow_env.modules.generator import model_generator
from agentflow_env.modules.judge import model_judge
from agentflow_env.modules.prompting import VARIABLES, Model, Prompts
from agentflow_env.modules.verifier import model_verifier
from agentflow_env.names import load_callable
from agentflow_env.observation import list_tools

ROLES = ("analyzer", "executor", "verifier", "generator", "judge")
TOOLS_WITH_MODELS = ("base_generator", "python_coder", "web_search", "search")
_ONLY_IF_ASKED = ("judge", "search")


class Cast:
    """Hands out the models that the settings name, and no others."""

    def __init__(self, settings: EnvSettings) -> None:
        self._settings, self._used = settings, set[str]()
        self._engines: dict[str, dict[str, Any]] = {}
        self.prompts = Prompts(settings.prompts)
        self.ledger = Ledger(
            settings.record, settings.replay, settings.budget, settings.token_budget
        )
        if unknown := sorted(settings.engines.keys() - {*ROLES, *TOOLS_WITH_MODELS}):
            raise InputError(
                f"engines has no place for {', '.join(unknown)}: "
                f"choose from {', '.join(ROLES + TOOLS_WITH_MODELS)}."
            )

    def engine_settings(self, part: str, asked: bool = False) -> dict[str, Any] | None:
        """A part's own settings, over those of `engine` unless it names another model."""
        settings = self._settings
        if part not in settings.engines and (
            settings.engine is None or (part in _ONLY_IF_ASKED and not asked)
        ):
            return None
        own = as_settings(settings.engines.get(part))
        inherited = {} if "model" in own else as_settings(settings.engine)
        self._used |= {part, "engine_args", *(["engine"] if inherited else [])}
        shared = dict(settings.engine_args)
        if settings.engine and not inherited:
            shared.pop("api_key_env", None)  # That key is the shared engine's host's.
        return {**shared, **inherited, **own}

    def model(self, part: str, asked: bool = False) -> Model | None:
        chosen = self.engine_settings(part, asked)
        if chosen is None:
            return None
        engine = make_engine(chosen, self.ledger)
        self._engines[part] = {"temperature": engine.temperature, **chosen, "model": engine.name}
        return Model(engine, self.prompts)

    def needed_model(self, part: str) -> Model:
        if not (model := self.model(part, asked=True)):
            raise InputError(f"{part} needs a model: pass --engine, or --engines {part}=MODEL.")
        return model

    def modules(self, tools: Mapping[str, Tool], judge: str) -> dict[str, Any]:
        """The env's arguments for each role that is not left to a rule. `judge` is the env's."""
        listed = list_tools(tools)
        builders: dict[str, Callable[[Model], Any]] = {
            "analyzer": lambda model: model_analyzer(model, listed),
            "executor": model_executor,
            "verifier": model_verifier,
            "generator": model_generator,
            "judge": lambda model: model_judge(model, default_judge(judge)),
        }
        chosen: dict[str, Any] = {"judge": default_judge(judge)}
        for role, build in builders.items():
            given = getattr(self._settings, role)
            if role == "judge" and isinstance(given, str) and given in JUDGES:
                chosen[role] = JUDGES[given]
            elif given == ("rule" if role == "analyzer" else "none"):
                raise InputError(f"The {role} cannot be {given!r}: see --help for its choices.")
            elif given not in (None, "model", "rule", "none"):
                chosen[role] = load_callable(given)
            elif given == "model":
                chosen[role] = build(self.needed_model(role))
            elif given is None and (model := self.model(role)):
                chosen[role] = build(model)
        if "executor" in self._used:
            turns = self.prompts.render("planner", tools=listed)
            chosen["long_instructions"] = "\n\n".join(turn["content"] for turn in turns)
        return chosen

    def describe(self, judge: str) -> dict[str, Any]:
        """The modules, engines and prompts in use, for a result to record."""
        modules = {}
        for role in ROLES:
            given = getattr(self._settings, role)
            usual = {"analyzer": "none", "judge": judge}.get(role, "rule")
            name = (
                getattr(given, "__qualname__", type(given).__name__) if callable(given) else given
            )
            modules[role] = (
                "model" if role in self._engines else usual if name in (None, "rule") else name
            )
        used = {part if part in VARIABLES else "read_passages" for part in self._engines}
        used |= {"planner"} if "executor" in used else set()
        prompts = {name: self.prompts.text(name) for name in sorted(used)}
        return {**modules, "engines": self._engines, "prompts": prompts}

    def refuse_idle_settings(self) -> None:
        settings = self._settings
        idle = [f"engines.{part}" for part in settings.engines if part not in self._used]
        idle += [
            n for n in ("engine", "engine_args") if getattr(settings, n) and n not in self._used
        ]
        idle += ["prompts"] if settings.prompts and not self._used else []
        if idle:
            raise InputError(
                f"Nothing would use {', '.join(idle)}: remove it, or add the engine or tool "
                "that it is meant for."
            )
