"""Attention on a batch's layout, over transformers' cache where it lies."""

from typing import Any

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ..torch._direct import launch_directly
from ..torch._formulas import masked_attention, visible
from ..torch._gradients import differentiating_by_queries
from ..torch._kinds import KINDS
from ..torch._launch import launch
from ..torch._library import define
from ..torch._shapes import Arguments
from ._fp8 import decoded, encoded
from ._layout import PackedRows, PaddedRows, is_packed
from ._pages import block_table, overlapping_pages, packed_block_table, token_pages
from ._spans import require_prefixes, span_ends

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
_BACKWARD_QUERIES = 1024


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
        k, v = overlapping_pages(call["k"]), overlapping_pages(call["v"])
        return [_launch(call, q, k, v, packed_block_table(packed), packed, _checked_span_ends(call, packed))]

    padded = PaddedRows.read(call["layout"], batch, tokens, call["k"].shape[2])
    if padded.keys.shape[1] > call["k"].shape[2] and not (call["window"] or call["chunk"]):
        raise UnsupportedError(
            "the cache has dropped keys that a layer without a sliding window needs; remove sliding_window "
            "from the model's config, or pass a transformers.DynamicCache() made without a config"
        )
    k, v, apart = token_pages(call["k"], call["v"])
    table = block_table(padded.keys, apart)
    if tokens == 1:
        return [_launch(call, q, k, v, table, padded, None)]
    rows = padded.rows.view(batch, tokens)
    gathered = q.new_empty(batch * tokens, *q.shape[2:]).index_put_((rows,), q)
    if (ends := _checked_span_ends(call, padded)) is not None:
        ends = ends.new_empty(batch * tokens).index_put_((rows,), ends)
    return [_launch(call, gathered, k, v, table, padded, ends)[rows]]


def decode_directly(
    q: Tensor, keys: Tensor, values: Tensor, layout: Tensor, options: tuple[Any, ...], sinks: Tensor | None
) -> Tensor | None:
    """The layers of a step share their tables, which the layout keeps meanwhile."""
    q, (k, v, apart) = q.transpose(1, 2), token_pages(keys, values)
    if (tables := vars(layout).get(name := f"smforge_tables_{apart}")) is None:
        padded = PaddedRows.read(layout, q.shape[0], 1, keys.shape[2])
        tables = vars(layout)[name] = block_table(padded.keys, apart), padded.query_starts, padded.kv_lengths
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


# From q, k and v of [batch, heads, tokens, d] to [batch, tokens, heads, d].
batch_attention = define(
    "batch_attention",
    dict.fromkeys(("q", "k", "v", "layout"), "Tensor") | _OPTIONS | _SCALES | _FORMS,
    _attend,
    _fake_attend,
    differentiating_by_queries(_formula, _BACKWARD_QUERIES),
)
