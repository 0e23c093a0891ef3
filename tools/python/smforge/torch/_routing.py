"""Choosing each token's experts, and summing what they give."""

import torch
from torch import Tensor

from ._direct import is_unwatched, launch_directly
from ._functions import Device, device_name


def routing(
    logits: Tensor,
    *,
    top_k: int,
    scoring: str = "softmax",
    bias: Tensor | None = None,
    expert_scale: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    groups_by_max: bool = False,
    normalize: bool = False,
    scale: float | None = None,
    epsilon: float | None = None,
    device: Device = None,
) -> tuple[Tensor, Tensor]:
    """The f32 weights and int32 indices, each [..., top_k], of the best experts by logits[..., experts].

    bias is added to the scores for the choice alone, so it has no gradient.
    """
    options = {
        "top_k": top_k,
        "scoring": scoring,
        "groups": groups,
        "top_groups": top_groups,
        "groups_by_max": groups_by_max,
        "normalize": normalize,
        "scale": scale,
        "epsilon": epsilon or None,
        "device": device_name(device),
    }
    bias = None if bias is None else bias.detach().float()
    expert_scale = None if expert_scale is None else expert_scale.float()
    results = None
    if is_unwatched(logits, bias, expert_scale):
        key = ("routing", logits.device, logits.dtype, logits.shape[-1:], *options.values())
        results = launch_directly(
            key, lambda: {"logits": logits, **options}, logits, bias=bias, expert_scale=expert_scale
        )
    if results is None:
        results = torch.ops.smforge.routing.default(logits, bias, expert_scale, *options.values())
    weights, expert_ids = results
    return weights, expert_ids


def combine(
    x: Tensor,
    weights: Tensor | None = None,
    *,
    expert_ids: Tensor | None = None,
    shared: Tensor | None = None,
    shared_gate: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """Sums x[..., top_k, width] by weights[..., top_k], and adds shared times sigmoid(shared_gate[...]).

    A choice whose entry of expert_ids is negative adds nothing.
    """
    name = device_name(device)
    if out_dtype is None and is_unwatched(x, weights, expert_ids, shared, shared_gate) and x.dim() == 3:
        key = ("combine", x.device, name, x.dtype, x.shape[1:])
        others = {"expert_ids": expert_ids, "shared": shared, "shared_gate": shared_gate}
        if (y := launch_directly(key, lambda: {"x": x, "device": name}, x, weights, **others)) is not None:
            return y
    return torch.ops.smforge.combine.default(x, weights, expert_ids, shared, shared_gate, out_dtype, name)
