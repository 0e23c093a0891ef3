"""The attention and the mask that transformers calls under the name "smforge"."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from .._errors import UnsupportedError
from ..torch._direct import is_unwatched
from ..torch._functions import autocast
from ._batch_attention import batch_attention, decode_directly
from ._fp8 import scales_of
from ._layout import OWN_MASK, is_layout
from ._mask import layout_for_mask
from ._spans import KEYWORD, Spans

NAME = "smforge"

_UNSERVED_KEYWORDS = {"position_bias": "a position bias"}


def _unstated_window(module: nn.Module) -> int | None:
    """These two classes leave their window to the mask alone."""
    config: Any = getattr(module, "config", None)
    family = getattr(config, "model_type", None)
    if family == "phimoe" or (
        family == "qwen2_moe" and config.layer_types[module.layer_idx] != "full_attention"
    ):
        return config.sliding_window or None
    return None


def _chunk_of(module: nn.Module) -> int | None:
    config, layer = getattr(module, "config", None), getattr(module, "layer_idx", None)
    types = getattr(config, "layer_types", None)
    is_chunked = config and types and layer is not None and types[layer] == "chunked_attention"
    return module.config.attention_chunk_size if is_chunked else None


def _window_on_both_sides(module: nn.Module, given: int) -> int:
    """transformers' mask reaches the config's window on each side, whatever a layer tells FlashAttention."""
    window = int(module.config.sliding_window) + 1
    if given != window and getattr(module.config, "is_causal", True):
        raise UnsupportedError(
            f"{module._smforge.name}: its window is causal, but the layer is not; set is_causal to False "
            "in the config, or turn use_bidirectional_attention off"
        )
    return window


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    is_causal: bool | None = None,
    s_aux: Tensor | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if (mark := getattr(module, "_smforge", None)) is None:
        raise UnsupportedError(
            "this model was made from a patched model's config; patch it too, or call its "
            'set_attn_implementation("sdpa")'
        )
    sliding_window = sliding_window or _unstated_window(module)
    if dropout:
        raise UnsupportedError(
            f"{mark.name}: smforge's attention has no dropout; call model.eval(), or load the model with its "
            "attention_dropout (in GPT-2, attn_pdrop) at 0"
        )
    for keyword, feature in _UNSERVED_KEYWORDS.items():
        if kwargs.get(keyword) is not None:
            raise UnsupportedError(f"{mark.name}: smforge's attention cannot serve {feature}")
    if not is_layout(attention_mask):
        raise UnsupportedError(f"{mark.name}: {OWN_MASK}")
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    window = (
        _window_on_both_sides(module, sliding_window) if sliding_window and not causal else sliding_window
    )
    options = (window, _chunk_of(module), softcap, scaling, causal, mark.runner.name)
    scales = scales_of(module)
    if scales[0] is None and is_unwatched(query, key, value, s_aux) and query.shape[2] == 1:
        out = decode_directly(query, key, value, attention_mask, options, s_aux)
        if out is not None:
            return out, None
    tensors = (*autocast(query, key, value), attention_mask)
    spans: Spans | None = kwargs.get(KEYWORD)
    if spans is None or not causal or (spans.only_in_windows and not window):
        return batch_attention(*tensors, *options, *scales, s_aux), None
    forms = (s_aux, spans.members, spans.is_prefix)
    if not (spans.is_prefix and window):
        return batch_attention(*tensors, *options, *scales, *forms), None
    # No window applies within a prefix. Each token always takes the same call, so that its bits are kept.
    prefix = batch_attention(*tensors, None, *options[1:], *scales, *forms)
    suffix = batch_attention(*tensors, *options, *scales, s_aux)
    return torch.where(spans.members[..., None, None], prefix, suffix), None


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, layout_for_mask)
