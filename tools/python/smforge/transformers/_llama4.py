"""Llama 4's attention.

transformers' multiplies complex numbers, whose rounding may depend on their place in a tensor, and takes its
temperature from positions that count padding.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .._models.changes import Changes, code_of
from .._models.unfused import call_unfused
from ._attention import attention

Turns = tuple[Tensor, Tensor, Tensor]  # cos and sin in f32, and the positions


def _turns(module: nn.Module, x: Tensor, position_ids: Tensor) -> Turns:
    positions = position_ids[..., None, None].float()
    angles = positions * module.inv_freq.to(x.device, torch.float32)
    return angles.cos() * module.attention_scaling, angles.sin() * module.attention_scaling, positions


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x[..., 0::2].float(), x[..., 1::2].float()
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2).to(x.dtype)


def _attend(
    module: nn.Module,
    hidden_states: Tensor,
    position_embeddings: Turns,
    attention_mask: Tensor | None,
    cache: Any = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    q, k, v = (
        layer(hidden_states).unflatten(-1, (-1, module.head_dim))
        for layer in (module.q_proj, module.k_proj, module.v_proj)
    )
    cos, sin, positions = (each.to(q.device) for each in position_embeddings)
    if module.use_rope:
        q, k = _rotate(q, cos, sin), _rotate(k, cos, sin)
    elif module.attn_temperature_tuning:
        steps = torch.floor((positions + 1.0) / module.floor_scale)
        q = (q * (torch.log(steps + 1.0) * module.attn_scale + 1.0)).to(q.dtype)
    if hasattr(module, "qk_norm"):
        q, k = module.qk_norm(q.float()).to(q.dtype), module.qk_norm(k.float()).to(k.dtype)
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    if cache is not None:
        k, v = cache.update(k, v, module.layer_idx, kwargs=kwargs)
    dropout = module.attention_dropout if module.training else 0.0
    out, _ = attention(module, q, k, v, attention_mask, dropout, module.scaling, **kwargs)
    return module.o_proj(out.flatten(-2)), None


_FORWARDS: dict[str, Any] = {
    "Llama4TextRotaryEmbedding.forward": _turns,
    "Llama4TextAttention.forward": _attend,
}


def serve_llama4(module: nn.Module, changes: Changes) -> bool:
    """Gives False for any other module."""
    if forward := _FORWARDS.get(code_of(module)):
        changes.set_forward(module, call_unfused, forward, module)
    return forward is not None
