"""An engine's settings, and the one way to ask it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from agentflow_env.boundary import count, current_ledger, recorded, resolve, seeded_rng
from agentflow_env.calls.deadline import waiting
from agentflow_env.calls.keys import redact
from agentflow_env.calls.ledger import Ledger
from agentflow_env.engines.request import Messages, Reply, Request
from agentflow_env.errors import Fatal, InputError, Outage, Overflow, ToolError, require_number

Spec = str | Callable[[Messages], Any] | Mapping[str, Any]
"""A model's name, a function of chat messages, or a dict with `model` and settings."""


@dataclass
class Engine:
    """A model with its settings. Make one with `make_engine`."""

    model: str | Callable[[Messages], Any]
    temperature: float | None = 0.0
    max_tokens: int | None = None
    input_price: float = 0.0
    output_price: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)
    """The settings of its kind of engine."""

    def __post_init__(self) -> None:
        require_number("temperature", self.temperature or 0, 0)
        require_number("max_tokens", 1 if self.max_tokens is None else self.max_tokens, 1, True)
        require_number("input_price", self.input_price, 0)
        require_number("output_price", self.output_price, 0)
        self.name: str = self.model if isinstance(self.model, str) else _name(self.model)
        self._send: Callable[[Request], Reply] = self._call_function

    def connect(self, replaying: bool) -> None:
        """Load the model or find the key, so that neither can fail hours into a run."""
        if not isinstance(self.model, str):
            _check_options(self.name, lambda model: None, self.options)
        elif self.model.startswith("openai:"):
            from agentflow_env.engines.served import ServedModel, shared_model

            _check_options(self.name, ServedModel, self.options)
            if not replaying:
                self._send = shared_model(self.model, self.options).send
        else:
            from agentflow_env.engines.local import LocalModel, shared_local_model

            _check_options(self.name, LocalModel, self.options)
            if not replaying:
                self._send = shared_local_model(self.model, **self.options).send

    def ask(self, request: Request) -> str:
        """The reply's text. The engine's own settings replace the request's."""
        limit = self.max_tokens or request.max_tokens
        request = replace(request, temperature=self.temperature, max_tokens=limit)
        if self.temperature != 0:
            seed = int(seeded_rng(repr(request)).integers(2**31))
            request = replace(request, seed=seed)

        def send() -> list[Any]:
            budget = current_ledger().budget
            budget.check()
            with waiting():
                text, cut, read, written = self._send(request)
            if (budget.cost or budget.tokens) and not read:
                raise Fatal(f"{self.name} reports no tokens, so no budget can hold: remove it.")
            cost = (read * self.input_price + written * self.output_price) / 1e6
            count(input_tokens=read, output_tokens=written, cost=cost)
            return [redact(text), cut]

        # With its seed, a sampled request names one reply too.
        about = {"engine": self.name, "extra": self.options.get("extra_body"), **asdict(request)}
        try:
            text, cut = recorded(about, send, deterministic=True)
        except ToolError as error:  # An engine's only refusal, which a recording keeps as text.
            raise Overflow(str(error)) from None
        count(replies=1, cut=int(cut))
        return str(text)

    def _call_function(self, request: Request) -> Reply:
        assert callable(self.model)
        try:
            text = resolve(self.model(request.messages))
        except (Fatal, Outage):
            raise
        except Exception as error:  # Inside a tool, it would be taken for the planner's fault.
            raise Outage(f"{self.name}: {type(error).__name__}: {error}") from error
        if not isinstance(text, str):
            raise Fatal(f"The engine {self.name} returned {text!r:.80}: return the reply's text.")
        return Reply(text)


_SHARED = [f.name for f in fields(Engine) if f.name != "options"]


def as_settings(spec: Spec | None) -> dict[str, Any]:
    if isinstance(spec, Mapping):
        return dict(spec)
    return {} if spec is None else {"model": spec}


def make_engine(settings: Mapping[str, Any], ledger: Ledger) -> Engine:
    """An engine that is ready for use. In a replay it loads nothing and needs no key."""
    model = settings.get("model")
    if not (callable(model) or (isinstance(model, str) and model.strip())):
        raise InputError(f"An engine is a Hugging Face id or openai:MODEL[@URL], not {model!r}.")
    options = {name: value for name, value in settings.items() if name not in _SHARED}
    engine = Engine(**{k: v for k, v in settings.items() if k in _SHARED}, options=options)
    served = engine.name.startswith("openai:")
    if ledger.budget.cost and served and not {"input_price", "output_price"} & settings.keys():
        raise InputError(
            f"A budget needs the prices of {engine.name} for a million tokens: "
            "pass --engine-args input_price=... output_price=... (for a planner, --planner-args), "
            "with 0 for a free server."
        )
    engine.connect(ledger.replaying)
    return engine


def _check_options(name: str, kind: Callable[..., Any], options: Mapping[str, Any]) -> None:
    known = _SHARED[1:] + list(inspect.signature(kind).parameters)[1:]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(
            f"{name} has no setting {', '.join(unknown)}. It has {', '.join(known)}. "
            "Keys go in the environment or in .env."
        )


def _name(function: Callable[..., Any]) -> str:
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", type(function).__name__)
    return f"{name}, line {code.co_firstlineno}" if code and "<" in name else name
