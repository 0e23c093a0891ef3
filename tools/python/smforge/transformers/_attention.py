"""The attention and the mask that transformers calls under the name "smforge"."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface, masking_utils

from .._errors import UnsupportedError
from ..torch._direct import is_unwatched, launch_directly
from ..torch._formulas import masked_attention, visible
from ..torch._functions import autocast
from ..torch._gradients import differentiating
from ..torch._kinds import KINDS
from ..torch._launch import launch
from ..torch._library import define
from ..torch._shapes import Arguments
from ._fp8 import decoded, encoded, scales_of
from ._layout import OWN_MASK, PackedRows, PaddedRows, is_layout, is_packed, padded_layout
from ._spans import KEYWORD, Spans, require_prefixes, span_ends

NAME = "smforge"

_OPTIONS = {
    "window": "int?",
    "chunk": "int?",
    "softcap": "float?",
    "scale": "float?",
    "causal": "bool?",
    "device": "str?",
}
_SCALES = {"k_scale": "Tensor?", "v_scale": "Tensor?"}  # given for an fp8 cache
_FORMS = {"sink_logits": "Tensor?", "span_members": "Tensor?", "spans_are_prefixes": "bool?"}
_PACKED_PAGE_TOKENS = 512
_BACKWARD_QUERIES = 1024
_UNSERVED_KEYWORDS = {"position_bias": "a position bias"}


def _pages_in_a_row(cache: Tensor) -> int | None:
    """None if the rows of the batch are not a whole number of tokens apart."""
    between_rows, _, between_tokens, _ = cache.stride()
    return between_rows // between_tokens if between_tokens and between_rows % between_tokens == 0 else None


def _as_pages(cache: Tensor, shape: tuple[int, ...]) -> Tensor:
    _, between_heads, between_tokens, between_values = cache.stride()
    return cache.as_strided(shape, (between_tokens, between_tokens, between_heads, between_values))


def _unstated_window(module: nn.Module) -> int | None:
    """These two classes leave their window to the mask alone."""
    config: Any = getattr(module, "config", None)
    family = getattr(config, "model_type", None)
    if family == "phimoe" or (
        family == "qwen2_moe" and config.layer_types[module.layer_idx] != "full_attention"
    ):
        return config.sliding_window or None
    return None


def _token_pages(k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, int]:
    """Views of [batch, heads, tokens, d] as pages of one token, and how many pages apart the rows are."""
    batch, heads, tokens, width = k.shape
    apart = 0 if batch == 1 else _pages_in_a_row(k)
    if apart is None or (batch > 1 and apart != _pages_in_a_row(v)):  # only without a cache
        k, v, apart = k.new_empty(k.shape).copy_(k), v.new_empty(v.shape).copy_(v), heads * tokens
    shape = ((batch - 1) * apart + tokens, 1, heads, width)
    return _as_pages(k, shape), _as_pages(v, shape), apart


def _block_table(keys: Tensor, apart: int) -> Tensor:
    if not apart:
        return keys
    return keys + torch.arange(0, len(keys) * apart, apart, dtype=keys.dtype, device=keys.device)[:, None]


def _overlapping_pages(x: Tensor) -> Tensor:
    """A page starts at every token, so that a sequence may too, and its block table stays short."""
    tokens = functional.pad(x.transpose(1, 2).flatten(0, 1), (0, 0, 0, 0, 0, _PACKED_PAGE_TOKENS - 1))
    return tokens.unfold(0, _PACKED_PAGE_TOKENS, 1).movedim(3, 1)


def _launch(
    call: Arguments,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Tensor,
    rows: PaddedRows | PackedRows,
    ends: Tensor | None,
) -> Tensor:
    if call["k_scale"] is not None:
        k, v = k.view(torch.float8_e4m3fn), v.view(torch.float8_e4m3fn)
    tensors = {"q": q, "k": k, "v": v, "block_table": table, "span_ends": ends}
    tensors |= {name: call[name] for name in (*_SCALES, "sink_logits")}
    lengths = {
        "query_starts": rows.query_starts,
        "kv_lengths": rows.kv_lengths,
        "max_query_len": call["q"].shape[2],
    }
    return launch(KINDS["attention"], tensors | lengths | {name: call[name] for name in _OPTIONS})[0]


def _span_ends(call: Arguments, rows: PaddedRows | PackedRows) -> Tensor | None:
    return None if call["span_members"] is None else span_ends(call["span_members"], rows.query_positions)


def _checked_span_ends(call: Arguments, rows: PaddedRows | PackedRows) -> Tensor | None:
    if (ends := _span_ends(call, rows)) is not None and call["spans_are_prefixes"]:
        require_prefixes(ends, rows.query_positions)
    return ends


def _attend(call: Arguments) -> list[Tensor]:
    if call["k_scale"] is not None:
        call = {**call, "k": encoded(call["k"], call["k_scale"]), "v": encoded(call["v"], call["v_scale"])}
    q = call["q"].transpose(1, 2)
    batch, tokens = q.shape[:2]
    if is_packed(call["layout"]):
        packed = PackedRows.read(call["layout"], batch)
        pages = torch.arange(0, tokens, _PACKED_PAGE_TOKENS, dtype=torch.int32, device=q.device)
        k, v = _overlapping_pages(call["k"]), _overlapping_pages(call["v"])
        return [
            _launch(
                call,
                q,
                k,
                v,
                packed.query_starts[:-1, None] + pages,
                packed,
                _checked_span_ends(call, packed),
            )
        ]

    padded = PaddedRows.read(call["layout"], batch, tokens, call["k"].shape[2])
    if padded.keys.shape[1] > call["k"].shape[2] and not (call["window"] or call["chunk"]):
        raise UnsupportedError(
            "the cache has dropped keys that a layer without a sliding window needs; remove sliding_window "
            "from the model's config, or pass a transformers.DynamicCache() made without a config"
        )
    k, v, apart = _token_pages(call["k"], call["v"])
    table = _block_table(padded.keys, apart)
    if tokens == 1:
        return [_launch(call, q, k, v, table, padded, None)]
    rows = padded.rows.view(batch, tokens)
    gathered = q.new_empty(batch * tokens, *q.shape[2:]).index_put_((rows,), q)
    if (ends := _checked_span_ends(call, padded)) is not None:
        ends = ends.new_empty(batch * tokens).index_put_((rows,), ends)
    return [_launch(call, gathered, k, v, table, padded, ends)[rows]]


def _decode_directly(
    q: Tensor, keys: Tensor, values: Tensor, layout: Tensor, options: tuple[Any, ...], sinks: Tensor | None
) -> Tensor | None:
    """The layers of a step share their tables, which the layout keeps meanwhile."""
    q, (k, v, apart) = q.transpose(1, 2), _token_pages(keys, values)
    if (tables := vars(layout).get(name := f"smforge_tables_{apart}")) is None:
        padded = PaddedRows.read(layout, q.shape[0], 1, keys.shape[2])
        tables = vars(layout)[name] = _block_table(padded.keys, apart), padded.query_starts, padded.kv_lengths
    if tables[0].shape[1] > keys.shape[2] and not (options[0] or options[1]):
        return None  # the operator says that the cache has dropped keys
    key = ("attention", q.device, q.dtype, q.shape[2:], k.shape[2], options, sinks is None)
    return launch_directly(
        key,
        lambda: {"q": q, "k": k, "sink_logits": sinks, **dict(zip(_OPTIONS, options, strict=True))},
        q,
        k,
        v,
        *tables,
        max_query_len=1,
        sink_logits=None if sinks is None else sinks.float(),
    )


def _fake_attend(call: Arguments) -> list[Tensor]:
    return [call["q"].new_empty(call["q"].transpose(1, 2).shape)]


def _formula(queries: slice, call: Arguments) -> list[Tensor]:
    q, k, v = call["q"], call["k"], call["v"]
    if call["k_scale"] is not None:
        k, v = decoded(k, call["k_scale"], q.dtype), decoded(v, call["v_scale"], q.dtype)
    rows: PaddedRows | PackedRows
    if is_packed(call["layout"]):
        rows = PackedRows.read(call["layout"], q.shape[0])
    else:
        rows = PaddedRows.read(call["layout"], q.shape[0], q.shape[2], k.shape[2])
    ends = _span_ends(call, rows)
    sees = visible(
        rows.query_positions[:, queries], rows.key_positions, call, None if ends is None else ends[:, queries]
    )
    if isinstance(rows, PackedRows):
        sees = sees & (rows.sequences[:, queries, None] == rows.sequences[:, None])
    return [masked_attention(q[:, :, queries], k, v, sees, call).transpose(1, 2)]


def _gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
    """Takes some queries at a time, so that the mask's memory grows only linearly with the row."""
    tokens, sums = call["q"].shape[2], dict.fromkeys(wanted, 0)
    # A compiled graph must not depend on the number of tokens.
    is_whole = not isinstance(tokens, int) or tokens <= _BACKWARD_QUERIES
    starts = () if is_whole else range(0, tokens, _BACKWARD_QUERIES)
    for queries in [slice(start, start + _BACKWARD_QUERIES) for start in starts] or [slice(None)]:
        found: dict[str, Any] = differentiating(partial(_formula, queries))(
            call, wanted, [upstream[0][:, queries]]
        )
        if is_whole:
            return found
        sums = {name: sums[name] + found[name].float() for name in wanted}
    return {name: torch.as_tensor(total).to(call[name].dtype) for name, total in sums.items()}


# From q, k and v of [batch, heads, tokens, d] to [batch, tokens, heads, d].
_batch_attention = define(
    "batch_attention",
    dict.fromkeys(("q", "k", "v", "layout"), "Tensor") | _OPTIONS | _SCALES | _FORMS,
    _attend,
    _fake_attend,
    _gradients,
)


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
        out = _decode_directly(query, key, value, attention_mask, options, s_aux)
        if out is not None:
            return out, None
    tensors = (*autocast(query, key, value), attention_mask)
    spans: Spans | None = kwargs.get(KEYWORD)
    if spans is None or not causal or (spans.only_in_windows and not window):
        return _batch_attention(*tensors, *options, *scales, s_aux), None
    forms = (s_aux, spans.members, spans.is_prefix)
    if not (spans.is_prefix and window):
        return _batch_attention(*tensors, *options, *scales, *forms), None
    # No window applies within a prefix. Each token always takes the same call, so that its bits are kept.
    prefix = _batch_attention(*tensors, None, *options[1:], *scales, *forms)
    suffix = _batch_attention(*tensors, *options, *scales, s_aux)
    return torch.where(spans.members[..., None, None], prefix, suffix), None


def _is_plain(
    sees: Callable[..., Tensor], batch: int, queries: Tensor, looks_back: bool, looks_ahead: bool
) -> Tensor:
    """Does each query see its neighbours as the layer will? A model's own overlay would change that."""
    rows = torch.arange(batch, device=queries.device)[:, None]
    earlier, later = queries[None, :-1], queries[None, 1:]
    return (
        (sees(rows, 0, later, earlier) | (not looks_back)) & (sees(rows, 0, earlier, later) == looks_ahead)
    ).all()


def _mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    local_size: int | None = None,
    use_vmap: bool = False,
    device: torch.device | str = "cpu",
    config: object = None,
    **others: object,
) -> Tensor:
    if use_vmap:  # transformers sets this for a mask with a model's own overlay
        raise UnsupportedError(OWN_MASK)
    looks_ahead = "allow_is_bidirectional_skip" in others
    if looks_ahead and kv_offset:
        raise UnsupportedError(
            "the cache has dropped keys that a window on both sides needs; give a sequence in one call"
        )
    earlier = q_offset if isinstance(q_offset, Tensor) else torch.full((), q_offset, device=device)
    # Without windows, Qwen2-MoE still makes a mask for one of 0, which no layer takes.
    is_known = local_size == 0 or mask_function in (
        masking_utils.causal_mask_function,
        masking_utils.bidirectional_mask_function,
    )
    is_plain = None
    if q_length > 1 and not is_known:
        looks_back = local_size is None or local_size not in (
            1,
            getattr(config, "attention_chunk_size", None),
        )
        queries = earlier + torch.arange(q_length, device=device)
        is_plain = _is_plain(mask_function, batch_size, queries, looks_back, looks_ahead)
    return padded_layout(
        earlier, batch_size, q_length, kv_length, kv_offset, local_size, attention_mask, is_plain
    )


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, _mask)
