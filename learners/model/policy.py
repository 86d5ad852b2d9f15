"""The planner's language model: loading it, running it and saving it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor

from agentflow_env import models
from agentflow_env.errors import InputError, first_line
from agentflow_env.linear import pack_frozen_layers

LORA_TARGETS = ("q_proj", "v_proj", "o_proj", "down_proj")


class Policy:
    """A causal chat model. Trained weights are fp32, and dropout is always off."""

    def __init__(
        self,
        name: str,
        lora_rank: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        dense: bool = False,
        lora_layers: float = 1.0,
    ) -> None:
        """`lora_rank` is None to train nothing, and 0 to train every weight."""
        self.device = models.choose_device(device)
        dtypes = {"fp32": torch.float32, "bf16": torch.bfloat16}
        self.dtype = dtypes.get(precision) or models.quickest_dtype(self.device)
        self.tokenizer, model = _load(name, torch.float32 if lora_rank == 0 else self.dtype)
        self.config = model.config.get_text_config()
        self.context: int | None = getattr(self.config, "max_position_embeddings", None)
        self.end_ids: list[int] = model.generation_config.eos_token_id or []
        self.decode = models.Decoder(self.tokenizer)
        self.dense = dense or not models.takes_any_mask(model)
        if self.dense and not dense:
            logging.getLogger("agentflow_env").warning(
                "%s does not suit the prefix tree's mask: using slower dense rows.", name
            )
        self.model: Any = (
            _make_trainable(model, name, lora_rank, lora_layers).to(self.device).eval()
        )
        pack_frozen_layers(self.model)
        self.parameters = [p for p in self.model.parameters() if p.requires_grad]
        self._reference: list[Tensor] = []

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def logits(
        self,
        tokens: list[int],
        wanted: list[int],
        depths: list[int] | None = None,
        visible: NDArray[np.bool_] | None = None,
        cache: Any = None,
    ) -> Tensor:
        """Logits at the `wanted` places of one row, or of a tree with its depths and mask."""
        inputs: dict[str, Any] = {"use_cache": cache is not None}
        if visible is not None:
            # Floats, since eager attention adds the mask and would misread booleans.
            mask = torch.zeros(visible.shape, dtype=self.dtype, device=self.device)
            mask.masked_fill_(self.tensor(~visible), torch.finfo(self.dtype).min)
            inputs.update(attention_mask=mask[None, None], position_ids=self.tensor([depths]))
        if cache is not None:
            inputs["cache"] = cache
        places = self.tensor(wanted).long()
        with self.autocast():
            output = self.model(input_ids=self.tensor([tokens]), logits_to_keep=places, **inputs)
        logits: Tensor = output.logits[0]
        # A few architectures ignore `logits_to_keep`.
        return (logits if len(logits) == len(wanted) else logits[places]).float()

    def fix_reference(self) -> None:
        """Keep the present weights as the reference. With LoRA that copies the adapter alone."""
        self._reference = [p.detach().clone() for p in self.parameters]

    @contextmanager
    def as_reference(self) -> Iterator[None]:
        """Run the model with the reference's weights."""

        def swap() -> None:
            for i, parameter in enumerate(self.parameters):
                parameter.data, self._reference[i] = self._reference[i], parameter.data

        swap()
        try:
            yield
        finally:
            swap()

    def save(self, folder: Path) -> None:
        """Write what plain `peft` or `transformers` loads."""
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def restore(self, folder: Path) -> None:
        """Take the trained weights from a folder that `save` wrote."""
        if isinstance(self.model, peft.PeftModel):
            weights = load_file(folder / "adapter_model.safetensors")
            peft.set_peft_model_state_dict(self.model, weights)
        else:
            self.model.load_state_dict(_load(str(folder), torch.float32)[1].state_dict())


def _is_adapter(name: str) -> bool:
    return (Path(name) / "adapter_config.json").is_file()


def _load(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    if _is_adapter(name):
        try:
            name = str(peft.PeftConfig.from_pretrained(name).base_model_name_or_path)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read {name}: {first_line(error)}. Restore it.") from None
    return models.load_chat_model(name, dtype)


def _make_trainable(model: Any, name: str, lora_rank: int | None, lora_layers: float) -> Any:
    if _is_adapter(name):
        model = peft.PeftModel.from_pretrained(model, name, is_trainable=bool(lora_rank))
        if lora_rank:
            if (rank := model.peft_config["default"].r) != lora_rank:
                raise InputError(f"{name} has rank {rank}: pass --lora-rank {rank}.")
            return model
        model = model.merge_and_unload()
    if not lora_rank:
        return model.requires_grad_(lora_rank == 0)
    layers = {path.rpartition(".")[2] for path, _ in model.named_modules()}
    usual = layers >= set(LORA_TARGETS)
    depth = model.config.get_text_config().num_hidden_layers
    first = int(depth * (1 - lora_layers))
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=lora_rank,
        lora_alpha=2 * lora_rank,
        target_modules=list(LORA_TARGETS) if usual else "all-linear",
        layers_to_transform=list(range(first, depth)) if usual and first else None,
    )
    return peft.get_peft_model(model, config)
