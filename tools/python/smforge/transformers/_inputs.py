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
from ._layout import checked, packed_layout
from ._recurrent import has_recurrent_layers
from ._sequences import add_rows
from ._spans import Rule, rule_of, take_spans

_MROPE_AXES_WITH_TEXT = 4  # Qwen's vision-language models put the text's positions before their own three
_INDEXED = "indexed_attention"
_PACKED_BESIDE_A_MASK = (
    "position_ids restart within a row, but with an attention_mask its sequences would see each other; "
    "leave out the mask to pack them"
)


def _text_positions(inputs: dict[str, Any]) -> Tensor | None:
    """[batch, tokens], if the call has several tokens and gives their positions."""
    positions, tokens = inputs.get("position_ids"), inputs.get("input_ids")
    tokens = inputs.get("inputs_embeds") if tokens is None else tokens
    if positions is None or tokens is None or positions.shape[-1] == 1:
        return None
    if positions.dim() == 3:
        return positions[0] if positions.shape[0] == _MROPE_AXES_WITH_TEXT else None
    return positions.expand(tokens.shape[:2])


def _uses_cache(inputs: dict[str, Any], decoder: nn.Module) -> bool:
    """As transformers decides it."""
    wanted = inputs.get("use_cache")
    is_checkpointed = (
        getattr(decoder, "gradient_checkpointing", False) and decoder.training and torch.is_grad_enabled()
    )
    return not is_checkpointed and (getattr(decoder.config, "use_cache", False) if wanted is None else wanted)


def _lay_out_packed_rows(inputs: dict[str, Any], cache: Any, decoder: nn.Module) -> None:
    """transformers looks for packed sequences only without a cache, and makes one by default."""
    positions, mask = _text_positions(inputs), inputs.get("attention_mask")
    if positions is None:
        if inputs.get("cu_seq_lens_q") is not None and len(inputs["cu_seq_lens_q"]) > 2:
            raise UnsupportedError("cu_seq_lens_q does not pack sequences here; also pass position_ids")
    elif mask is None:
        if cache is None or not (cache.is_compileable or cache.get_seq_length() > 0):
            # With a cache, a gap must not split a sequence, since it would not in a later chunk.
            splits_at_gaps = cache is None and not _uses_cache(inputs, decoder)
            layout = packed_layout(positions, splits_at_gaps)
            # A model with an indexer makes a mask of its own from anything but a dict.
            is_indexed = _INDEXED in (getattr(decoder.config, "layer_types", None) or ())
            inputs["attention_mask"] = {_INDEXED: layout} if is_indexed else layout
    elif isinstance(mask, Tensor) and mask.shape == positions.shape:
        restarts = (positions[:, 1:] == 0) & (positions[:, :-1] > 0) & (mask[:, 1:] * mask[:, :-1] != 0)
        inputs["attention_mask"] = checked(mask, ~restarts.any(), _PACKED_BESIDE_A_MASK)


def _forward(
    forward: Forward,
    decoder: nn.Module,
    names: tuple[str, ...],
    is_decoder: bool,
    spans: Rule | None,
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
    if inputs.get("output_attentions", decoder.config.output_attentions):
        raise UnsupportedError(
            "smforge's attention never forms its weights; ask a stock model for output_attentions"
        )
    if spans:
        take_spans(spans, inputs, cache)
    if is_decoder and "logits_to_keep" in names:  # Gemma 4 would drop queries, and slice the layout as a mask
        inputs["logits_to_keep"] = 0
    if is_decoder or inputs.get("token_type_ids") is None:  # otherwise the model may mask images
        _lay_out_packed_rows(inputs, cache, decoder)
    if is_decoder and decoder._smforge_is_recurrent:
        add_rows(inputs)
    return call_unfused(forward, **inputs)


def prepare_inputs(model: nn.Module, decoder: nn.Module, changes: Changes) -> None:
    """model is the decoder, or a multimodal model around it."""
    changes.set(decoder, "_smforge_is_recurrent", has_recurrent_layers(decoder))
    forward = own_forward(model)
    parameters = inspect.signature(forward).parameters.values()
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    changes.set_forward(model, _forward, forward, decoder, names, model is decoder, rule_of(model))
