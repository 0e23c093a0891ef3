"""An fp8 KV cache in transformers' own caches. They hold it as uint8, which all of their operators take."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel

from .._models.checkpoint import Checkpoint
from ..torch._library import define
from ..torch._shapes import Arguments

_LARGEST = torch.finfo(torch.float8_e4m3fn).max


def _encode(call: Arguments) -> list[Tensor]:
    """Rounds as cache_write does."""
    scaled = (call["x"].float() / call["scale"][:, None, None]).clamp(-_LARGEST, _LARGEST)
    return [scaled.to(torch.float8_e4m3fn).contiguous().view(torch.uint8)]


# From [batch, heads, tokens, d]. It is an operator so that Inductor keeps its division.
_to_fp8 = define(
    "to_fp8_cache",
    {"x": "Tensor", "scale": "Tensor"},
    _encode,
    lambda call: [call["x"].new_empty(call["x"].shape, dtype=torch.uint8)],
)


def encoded(x: Tensor, scale: Tensor) -> Tensor:
    return x if x.dtype == torch.uint8 else _to_fp8(x.detach(), scale)


def decoded(x: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """What attention reads. A gradient passes straight through the rounding."""
    values = (encoded(x, scale).view(torch.float8_e4m3fn).float() * scale[:, None, None]).to(dtype)
    return values if x.dtype == torch.uint8 else values + (x - x.detach())


def scales_of(module: nn.Module) -> tuple[Tensor, Tensor] | tuple[None, None]:
    if (bits := module._buffers.get("smforge_cache_scales")) is None:
        return None, None
    scales = bits.view(torch.float32)
    return scales[0], scales[1]


class _Encoding:
    """What one attention module sees in place of the cache."""

    def __init__(self, cache: Cache, scales: tuple[Any, Any]) -> None:
        self._cache, self._scales = cache, scales

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *args: object, **kwargs: object) -> Any:
        """Bytes carry no gradient, so a layer that needs one stays wide. Attention then rounds it."""
        (k_scale, v_scale), layers = self._scales, self._cache.layers
        held = layers[layer_idx] if layer_idx < len(layers) and layers[layer_idx].is_initialized else None
        holds_bytes = held is not None and held.keys.dtype == torch.uint8
        if not (keys.requires_grad or values.requires_grad):
            if held is None or holds_bytes:
                keys, values = encoded(keys, k_scale), encoded(values, v_scale)
        elif held is not None and holds_bytes:
            held.keys = decoded(held.keys, k_scale, keys.dtype)
            held.values = decoded(held.values, v_scale, values.dtype)
        return self._cache.update(keys, values, layer_idx, *args, **kwargs)


def _wrap_cache(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    def wrapped(value: object) -> object:
        return _Encoding(value, scales_of(module)) if isinstance(value, Cache) else value

    return tuple(wrapped(value) for value in args), {name: wrapped(value) for name, value in kwargs.items()}


def _kv_heads(config: Any) -> int:
    if getattr(config, "new_decoder_architecture", False):  # Falcon
        return int(config.num_kv_heads)
    if getattr(config, "multi_query", False) or getattr(config, "kv_lora_rank", None):
        return 1
    return int(getattr(config, "num_key_value_heads", None) or config.num_attention_heads)


def use_fp8_cache(decoder: PreTrainedModel, checkpoint: Checkpoint | None) -> None:
    place, by_layer_type = next(decoder.parameters()).device, dict[object, Tensor]()
    for module in decoder.modules():
        if type(module).__name__.endswith("Attention") and getattr(module, "layer_idx", None) is not None:
            heads = _kv_heads(decoder.config.per_layer_config[module.layer_idx])
            scales = checkpoint.cache_scales(module.layer_idx, heads) if checkpoint else torch.ones(2, heads)
            if hasattr(module, "kv_b_proj"):  # a latent has the keys' scale, and an indexer's key none
                scales[1] = 1
            if getattr(module, "is_kv_shared_layer", False):  # it reads what the last of its type wrote
                scales = by_layer_type[module.layer_type].clone()
            by_layer_type[getattr(module, "layer_type", None)] = scales
            # As integers, they stay in f32 through model.to(dtype).
            bits = scales.float().view(torch.int32).to(place)
            module.register_buffer("smforge_cache_scales", bits, persistent=checkpoint is not None)
            module.register_forward_pre_hook(_wrap_cache, with_kwargs=True)
