"""Latent attention and the indexer on a batch's layout, over transformers' cache where it lies."""

from functools import partial

import torch
from torch import Tensor

from ..torch._formulas import listed, masked_latent_attention
from ..torch._gradients import differentiating_by_queries
from ..torch._kinds import KINDS
from ..torch._launch import launch
from ..torch._library import define
from ..torch._shapes import Arguments
from ._fp8 import decoded, encoded
from ._layout import PackedRows, PaddedRows, is_packed
from ._pages import block_table, overlapping_pages, packed_block_table, token_pages

_BY_TOKEN = ("q", "weights", "indices")
_BACKWARD_QUERIES = 256


def _run(kind: str, call: Arguments) -> list[Tensor]:
    """Tensors by token are [batch, tokens, ...], and the cache is [batch, 1, keys, d]."""
    (batch, tokens), cache, layout = call["q"].shape[:2], call["cache"], call["layout"]
    arguments = {**call, "max_query_len": tokens}
    if call["cache_scale"] is not None:
        cache = encoded(cache, call["cache_scale"])
    rows: PackedRows | PaddedRows
    order = None
    if is_packed(layout):
        rows, pages = PackedRows.read(layout, batch), overlapping_pages(cache)
        table = packed_block_table(rows)
    else:
        rows = PaddedRows.read(layout, batch, tokens, cache.shape[2])
        pages, _, apart = token_pages(cache, cache)
        table = block_table(rows.keys, apart)
        order = rows.rows.view(batch, tokens) if tokens > 1 else None
    for name in _BY_TOKEN if order is not None else ():
        if (x := call.get(name)) is not None:
            arguments[name] = x.new_empty(batch * tokens, *x.shape[2:]).index_put_((order,), x)
    arguments |= {
        "cache": pages[:, :, 0] if call["cache_scale"] is None else pages[:, :, 0].view(torch.float8_e4m3fn),
        "block_table": table,
        "query_starts": rows.query_starts,
        "kv_lengths": rows.kv_lengths,
    }
    del arguments["layout"]
    (result,) = launch(KINDS[kind], arguments)
    return [result if order is None else result[order]]


def _seen(queries: slice, call: Arguments) -> Tensor:
    """[batch, queries, keys]"""
    (batch, tokens), keys = call["q"].shape[:2], call["cache"].shape[2]
    if is_packed(call["layout"]):
        packed = PackedRows.read(call["layout"], batch)
        key_positions = query_positions = packed.query_positions
        is_own = packed.sequences[:, queries, None] == packed.sequences[:, None]
    else:
        padded = PaddedRows.read(call["layout"], batch, tokens, keys)
        key_positions, query_positions = padded.key_positions.long(), padded.query_positions
        is_own = key_positions[:, None] >= 0
    sees = is_own & (key_positions[:, None] <= query_positions[:, queries, None])
    if call["indices"] is None:
        return sees
    by_position = listed(call["indices"][:, queries], keys)
    return sees & by_position.gather(2, key_positions.clamp(min=0)[:, None].expand(by_position.shape))


def _formula(queries: slice, call: Arguments) -> list[Tensor]:
    q, cache, scale = call["q"], call["cache"], call["cache_scale"]
    rows = cache if scale is None else decoded(cache, scale, q.dtype)
    return [masked_latent_attention(q[:, queries], rows[:, 0], _seen(queries, call), call)]


_BATCH = {"q": "Tensor", "cache": "Tensor", "layout": "Tensor"}
_LAST = {"cache_scale": "Tensor?", "device": "str?"}

batch_latent_attention = define(
    "batch_latent_attention",
    _BATCH | {"latent_dim": "int", "scale": "float", "indices": "Tensor?"} | _LAST,
    partial(_run, "latent_attention"),
    lambda call: [call["q"].new_empty(*call["q"].shape[:-1], call["latent_dim"])],
    differentiating_by_queries(_formula, _BACKWARD_QUERIES),
)

batch_indexer = define(
    "batch_indexer",
    _BATCH | {"weights": "Tensor", "top_k": "int"} | _LAST,
    partial(_run, "indexer"),
    lambda call: [call["q"].new_empty(*call["q"].shape[:2], call["top_k"], dtype=torch.int32)],
)
