"""Quicker frozen linear layers on x86 processors.

PyTorch sends fp32 products to MKL, which repacks the weights on every call and is slow on AMD.
oneDNN, which PyTorch also ships, can keep them packed.
"""

import platform
from functools import partial
from typing import Any

import torch
from torch import Tensor

MAX_PARAMETERS = 10**9
"""Packed weights are a second copy, so larger models are left alone."""


def pack_frozen_layers(model: torch.nn.Module) -> None:
    """Call this last: the packed copies do not follow later changes to the frozen weights."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return
    if not torch.backends.mkldnn.is_available():
        return
    if sum(p.numel() for p in model.parameters()) > MAX_PARAMETERS:
        return
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and all(
            p.is_cpu and p.dtype == torch.float32 and not p.requires_grad
            for p in layer.parameters()
        ):
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
            layer.forward = partial(_forward, packed, layer.weight, layer.bias)  # type: ignore[method-assign]


def _forward(packed: Tensor, weight: Tensor, bias: Tensor | None, x: Tensor) -> Any:
    if x.requires_grad or not x.numel():  # The packed product has no gradient.
        return torch.nn.functional.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")
