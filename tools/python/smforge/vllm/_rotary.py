"""The rotary embedding of vLLM's own models, with transformers' frequencies and roundings."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.rotary_embedding import MRotaryEmbedding, RotaryEmbedding
from vllm.transformers_utils.config import iter_rope_parameters

_COMPARED_POSITIONS, _TOLERANCE = 256, 2**-6


def unserved_lengths(config: Any, max_model_len: int) -> Iterator[str]:
    """Past these lengths, the frequencies follow the batch, or are not the trainer's. Each has its cure."""
    for rope in iter_rope_parameters(config):
        if rope["rope_type"] == "dynamic":
            limit, cure = config.max_position_embeddings, "use a static rope_type, such as yarn"
        elif rope["rope_type"] == "longrope" and list(rope["short_factor"]) != list(rope["long_factor"]):
            limit, cure = rope["original_max_position_embeddings"], "set short_factor to long_factor"
        elif rope.get("short_mscale") != rope.get("long_mscale"):
            limit, cure = rope["original_max_position_embeddings"], "set short_mscale to long_mscale"
        else:
            continue
        if max_model_len > limit:
            yield (
                f"{rope['rope_type']} rotary embedding past {limit} tokens; pass --max-model-len {limit}, or "
                f"{cure} in the model's config"
            )


def _transformers_frequencies(config: Any) -> list[tuple[Tensor, float]]:
    """The frequencies and the scale for each type of layer, as the family's own class computes them."""
    home = type(config).__module__
    if not home.startswith("transformers.models."):
        return []
    classes = vars(importlib.import_module(home.replace(".configuration_", ".modeling_")))
    found = []
    for name, embedding_class in classes.items():
        if name.endswith("RotaryEmbedding") and "Vision" not in name:
            with torch.device("cpu"):
                embedding = embedding_class(config)
            for buffer, frequencies in embedding.named_buffers():
                prefix = buffer.removesuffix("inv_freq")
                if hasattr(embedding, f"{prefix}attention_scaling"):
                    found.append((frequencies, getattr(embedding, f"{prefix}attention_scaling")))
    return found


def angle_table(frequencies: Tensor, scale: float, positions: int, like: Tensor) -> Tensor:
    angles = torch.arange(positions, device=like.device)[:, None].float() * frequencies.to(like.device)
    return torch.cat([angles.cos() * scale, angles.sin() * scale], -1).to(like.dtype)


def _rotate(module: RotaryEmbedding, by_halves: bool, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    heads = x.reshape(cos.shape[0], -1, module.head_size)
    turning = heads[..., : module.rotary_dim]
    a, b = turning.chunk(2, -1) if by_halves else (turning[..., 0::2], turning[..., 1::2])
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], -2 if by_halves else -1)
    turned = turned.flatten(-2).to(x.dtype)
    if module.rotary_dim < module.head_size:
        turned = torch.cat([turned, heads[..., module.rotary_dim :]], -1)
    return turned.view(x.shape)


def _forward(
    module: RotaryEmbedding, by_halves: bool, positions: Tensor, query: Tensor, key: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    if isinstance(module, MRotaryEmbedding) and positions.dim() == 2:
        positions = positions[0]  # a token of text has the same position along every axis
    cos, sin = module.cos_sin_cache[positions.flatten(), None].chunk(2, -1)
    return _rotate(module, by_halves, query, cos, sin), None if key is None else _rotate(
        module, by_halves, key, cos, sin
    )


def served_method(module: nn.Module, config: Any, dtype: torch.dtype) -> Any:
    """None for another module, or for a table that is not transformers'."""
    if getattr(type(module), "forward_native", None) not in (
        RotaryEmbedding.forward_native,
        MRotaryEmbedding.forward_native,
    ):
        return None
    own = module.cos_sin_cache
    start = own[:_COMPARED_POSITIONS]
    candidates = [each for each in _transformers_frequencies(config) if 2 * len(each[0]) == own.shape[1]]
    errors = [float((angle_table(*each, len(start), own) - start).abs().max()) for each in candidates]
    if not errors or min(errors) > _TOLERANCE:
        return None
    is_llama4 = config.model_type == "llama4_text"  # it turns neighbours, in f32
    like = own.new_empty(0, dtype=torch.float32 if is_llama4 else dtype)
    own.data = angle_table(*candidates[errors.index(min(errors))], len(own), like)
    return partial(_forward, module, module.is_neox_style and not is_llama4)
