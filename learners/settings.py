"""The settings that every algorithm shares. Each field is a command-line flag."""

import inspect
import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from agentflow_env import starter
from agentflow_env.errors import InputError
from agentflow_env.flags import EnvFlags
from agentflow_env.learners.defaults import QA_DEFAULTS, default_env
from agentflow_env.named_planners import DEFAULT_ENV


@dataclass
class Settings(EnvFlags):
    env_id: str = DEFAULT_ENV
    """Any Gymnasium env of text. For one of your own, module:Id-v0. Without it, the starter and
    the planners that were trained in AgentFlow-QA-v0 get that env, which has defaults of its own
    for some flags: see docs/training.md."""
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A causal chat model: starter, a Hugging Face id or folder, or a run to train further."""
    run_dir: Path | None = None
    """Where to write. Without it, a new folder under runs/."""
    resume: bool = False
    """Go on with the run in --run-dir, with its settings."""
    seed: int = 0
    """Every random choice follows from this."""
    steps: int = 35
    """Batches to collect and learn from."""
    groups: int = 6
    """Tasks in a batch."""
    group_size: int = 6
    """Episodes of each task."""
    temperature: float = 0.8
    """For sampling in training. Evaluation takes the likeliest token."""
    max_action_tokens: int | None = None
    """The longest action. Without it, the env's hint."""
    learning_rate: float | None = None
    """AdamW's peak rate. Without it, 2.5e-4 for LoRA and 1e-6 for full weights."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the rate falls towards 0 over the steps."""
    warmup_steps: int = 3
    """Steps over which the rate first rises."""
    epochs: int = 1
    """Times that each batch is learned from."""
    minibatches: int = 1
    """Updates in each epoch."""
    max_grad_norm: float = 1.0
    """A longer gradient is scaled down to this."""
    lora_rank: int = 16
    """The adapter's rank; its alpha is twice this. 0 trains every weight."""
    lora_share: float = 0.6
    """The top share of layers that get an adapter. The backward pass ends below them."""
    device: str = "auto"
    """cpu, cuda, mps, or the best one here."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """For computing; auto is bf16 on CUDA. Trained weights are always fp32."""
    dense: bool = False
    """Use dense rows instead of the prefix tree."""
    max_nodes: int = 512
    """Tokens in one training pass, beside those that all rows share. Lower it to save memory."""
    gradient_checkpointing: bool = False
    """Run each layer again in the backward pass, to save memory."""
    fsdp: bool = False
    """Under torchrun, shard the weights with FSDP2. Without it, each rank has a whole copy."""
    vllm: str | None = None
    """The address of a vLLM server that samples in place of this process."""
    run_ahead: bool = False
    """With --vllm, sample the next batch during the update."""
    importance_cap: float = 2.0
    """A token's loss is weighted by the trainer's probability over the sampler's, up to this."""
    barrier: bool = True
    """Episodes take their turns in lock-step. Without it, a slow tool holds up only its own."""
    eval_every: int = 10
    """Steps between scores on the validation split."""
    eval_limit: int | None = None
    """Score at most this many validation and test tasks."""
    save_every: int = 5
    """Steps between checkpoints."""
    keep_last: int = 3
    """Checkpoints to keep, beside the best one."""
    task_replay: float = 0.0
    """The largest share of a batch that replays tasks whose latest group had a signal. With 0,
    all tasks come up equally often."""

    samples_episodes: ClassVar[bool] = True
    """Whether the algorithm learns from episodes that it plays."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note which settings are given, since `__init__` cannot tell one from its default."""
        settings = super().__new__(cls)
        positional = [field.name for field in fields(cls)][: len(args)]
        vars(settings)["_given"] = {*positional, *kwargs}
        return settings

    def __post_init__(self) -> None:
        self.fill_defaults(vars(self)["_given"])
        for name in (field.name for field in fields(self)):
            if any(inspect.isfunction(vars(kind).get(name)) for kind in type(self).__mro__):
                raise InputError(f"The setting `{name}` hides a method of that name: rename it.")
        self.require(1, "steps", "groups", "epochs", "minibatches", "max_nodes", "keep_last")
        self.require(1, "eval_every", "save_every", "eval_limit", "max_action_tokens")
        self.require(1, "group_size", "importance_cap")
        self.require(0, "seed", "warmup_steps", "lora_rank", "learning_rate")
        self.require(1e-6, "temperature", "max_grad_norm")
        self.require(1e-6, "lora_share", most=1)
        self.require(0, "task_replay", most=1)
        if self.vllm and not self.lora_rank:
            raise InputError("--vllm is sent adapters: give --lora-rank 1 or more.")

    @property
    def in_qa_env(self) -> bool:
        return self.env_id.rpartition(":")[2] == starter.ENV_ID

    def fill_defaults(self, given: Collection[str]) -> None:
        """Give the settings that are not `given` the defaults that suit the model and the env."""

        def is_open(name: str) -> bool:
            # An algorithm that declares a setting again, or sets it, has chosen its own default.
            declared = [vars(kind)[name] for kind in type(self).__mro__ if name in vars(kind)]
            return name not in given and declared == [getattr(self, name)]

        if is_open("env_id"):
            self.env_id = default_env(self.model)
        if self.in_qa_env and self.samples_episodes:
            for name, value in QA_DEFAULTS.items():
                if is_open(name) and (name != "learning_rate" or self.lora_rank):
                    setattr(self, name, value)

    def require(self, least: float, *names: str, most: float = 1e18) -> None:
        """Refuse a value below `least` or above `most`."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                bound = f"{most:g} or less" if value > most else f"{least:g} or more"
                raise InputError(f"{flag(name)} must be {bound}, not {value}.")

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        peak = self.learning_rate
        if peak is None:
            peak = 2.5e-4 if self.lora_rank else 1e-6
        if step <= self.warmup_steps:
            return peak * step / self.warmup_steps
        done = (step - 1 - self.warmup_steps) / (self.steps - self.warmup_steps)
        shapes = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return peak * shapes[self.schedule]

    def to_config(self) -> dict[str, Any]:
        """What a run folder keeps of these settings."""
        left_out = {"run_dir", "resume", *(f.name for f in fields(EnvFlags))}
        own = {name: value for name, value in asdict(self).items() if name not in left_out}
        return {"algorithm": type(self).__name__, "env_kwargs": self.env_kwargs(), "settings": own}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
