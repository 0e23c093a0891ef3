"""Phi-3.5-MoE's rotary embedding, which derives its frequencies in every call and waits for the host."""

import torch
from torch import Tensor, nn

from .changes import code_of


def is_phimoe_rotary(module: nn.Module) -> bool:
    return code_of(module) == "PhimoeRotaryEmbedding.forward"


def phimoe_rotary(module: nn.Module, x: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
    """With the frequencies and the scale of short sequences."""
    rope = module.config.rope_parameters
    scale = module.attention_scaling if rope["rope_type"] == "default" else rope["short_mscale"]
    angles = position_ids[..., None].float() * module.inv_freq.float()
    both = torch.cat([angles, angles], -1)
    return (both.cos() * scale).to(x.dtype), (both.sin() * scale).to(x.dtype)
