"""What happens to a forward pass's arguments before transformers makes its masks."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import UnsupportedError
from .._models.changes import Changes, Forward, own_forward
from .._models.unfused import call_unfused
from ._attention import NAME
from ._cache import let_grow
from ._layout import packed_layout

_MROPE_AXES_WITH_TEXT = 4  # Qwen's vision-language models put the text's positions before their own three


def _positions_that_may_restart(inputs: dict[str, Any], cache: Any) -> Tensor | None:
    """transformers looks for packed sequences only without a cache, and makes one by default."""
    positions, tokens = inputs.get("position_ids"), inputs.get("input_ids")
    tokens = inputs.get("inputs_embeds") if tokens is None else tokens
    if (
        positions is None
        or tokens is None
        or positions.shape[-1] == 1
        or inputs.get("attention_mask") is not None
    ):
        return None
    if cache is not None and (cache.is_compileable or cache.get_seq_length() > 0):
        return None
    if positions.dim() == 3:
        return positions[0] if positions.shape[0] == _MROPE_AXES_WITH_TEXT else None
    return positions.expand(tokens.shape[:2])


def _forward(
    forward: Forward,
    decoder: nn.Module,
    names: tuple[str, ...],
    is_decoder: bool,
    /,
    *args: object,
    **kwargs: Any,
) -> Any:
    if (chosen := decoder.config._attn_implementation) != NAME:
        raise UnsupportedError(
            f"the model's attention was set to {chosen} after it was patched; patch it again"
        )
    if len(args) > len(names):
        return call_unfused(forward, *args, **kwargs)
    inputs = dict(zip(names, args, strict=False)) | kwargs
    cache = inputs.get("cache", inputs.get("past_key_values"))
    if not torch.compiler.is_compiling():
        let_grow(cache)
    may_mask_images = not is_decoder and inputs.get("token_type_ids") is not None
    if not may_mask_images and (positions := _positions_that_may_restart(inputs, cache)) is not None:
        inputs["attention_mask"] = packed_layout(positions)
    return call_unfused(forward, **inputs)


def prepare_inputs(model: nn.Module, decoder: nn.Module, changes: Changes) -> None:
    """model is the decoder, or a multimodal model around it."""
    forward = own_forward(model)
    parameters = inspect.signature(forward).parameters.values()
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    changes.set_forward(model, _forward, forward, decoder, names, model is decoder)
