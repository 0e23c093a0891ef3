"""Keeps a rotary embedding's frequencies from following the batch, or the model's type."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._models.changes import Changes, Forward, code_of, own_forward
from .._models.phimoe import is_phimoe_rotary, phimoe_rotary
from .._models.unfused import call_unfused
from ._layout import checked

_NARROW_TYPES = (torch.bfloat16, torch.float16)
_CURES = {
    "dynamic": "load it with a static rope_type, such as yarn",
    "longrope": "set short_factor to long_factor in its rope_parameters, as vLLM does for long texts",
    "mscale": "set short_mscale to long_mscale in its rope_parameters",
}


def _forward(
    forward: Forward,
    limit: int,
    message: str,
    x: Tensor,
    position_ids: Tensor,
    *args: object,
    **kwargs: object,
) -> Any:
    positions = checked(position_ids, (position_ids < limit).all(), message)
    return call_unfused(forward, x, positions, *args, **kwargs)


def _deepseek_v2_forward(module: nn.Module, x: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Its own are complex numbers, whose products PyTorch rounds by their place in the batch."""
    angles = position_ids[..., None].float() * module.inv_freq.to(x.device).float()
    return angles.cos() * module.attention_scaling, angles.sin() * module.attention_scaling


def _apply_in_f32(module: nn.Module, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
    """Stands in for Module._apply, through which `to` and `bfloat16` would round the frequencies."""

    def move(tensor: Tensor) -> Tensor:
        converted = convert(tensor)
        return converted if converted.dtype == tensor.dtype else tensor.to(converted.device)

    return type(module)._apply(module, move, recurse)


def _keep_in_f32(module: nn.Module, changes: Changes) -> None:
    """A model that was cast to 16 bits must equal one that was loaded so, as vLLM's is."""
    with torch.device("cpu"):
        exact = dict(type(module)(module.config).named_buffers())
    restored = {
        name: exact[name].to(held.device)
        for name, held in module.named_buffers()
        if name in exact
        and not held.is_meta
        and any(torch.equal(held.float().cpu(), exact[name].to(dtype).float()) for dtype in _NARROW_TYPES)
    }
    changes.set(module, "_buffers", module._buffers | restored)
    changes.set(module, "_apply", partial(_apply_in_f32, module))


def fix_frequencies(module: nn.Module, name: str, changes: Changes) -> bool:
    """Keeps the frequencies of short sequences, and refuses positions that would get others.

    Gives False for any other module.
    """
    if not hasattr(module, "original_max_seq_len"):
        return False
    if type(module).__module__.startswith("transformers."):
        _keep_in_f32(module, changes)
    is_by_layer = isinstance(module.rope_type, dict)
    parameters = module.config.rope_parameters
    by_layer = {key: parameters[key] for key in module.rope_type} if is_by_layer else {"": parameters}
    limits = {}
    for key, rope in by_layer.items():
        if rope["rope_type"] not in _CURES:
            continue
        prefix = f"{key}_" if key else ""
        frequencies = {f"{prefix}inv_freq": getattr(module, f"{prefix}original_inv_freq").clone()}
        changes.set(module, "_buffers", module._buffers | frequencies)
        changes.set(module, "rope_type", module.rope_type | {key: "default"} if is_by_layer else "default")
        if rope["rope_type"] == "dynamic":
            limits[module.original_max_seq_len] = "dynamic"
        elif list(rope["short_factor"]) != list(rope["long_factor"]):
            limits[rope["original_max_position_embeddings"]] = "longrope"
    forward = own_forward(module)
    if is_phimoe := is_phimoe_rotary(module):
        changes.set_forward(module, call_unfused, forward := partial(phimoe_rotary, module))
        if parameters.get("short_mscale") != parameters.get("long_mscale"):
            limits.setdefault(parameters["original_max_position_embeddings"], "mscale")
    if is_complex := code_of(module) == "DeepseekV2RotaryEmbedding.forward":
        changes.set_forward(module, call_unfused, forward := partial(_deepseek_v2_forward, module))
    if not limits:
        return is_phimoe or is_complex
    limit, rope_type = min(limits.items())
    message = (
        f"{name}: from position {limit} on, {rope_type} rotary embedding changes every token of the batch, "
        f"so no bits can be kept; stay below that, or {_CURES[rope_type]}"
    )
    changes.set_forward(module, _forward, forward, limit, message)
    return True
