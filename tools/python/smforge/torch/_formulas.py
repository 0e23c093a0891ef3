"""Each operation in PyTorch's own arithmetic. Only backward runs these, to differentiate them."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ._grouped_gradients import scaled_grouped_gemm
from ._recurrent_formulas import convolution, recurrence
from ._shapes import Arguments

_FP8_MAX = 448
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "relu2": lambda x: x.relu().square(),
    "sigmoid": torch.sigmoid,
    "swiglu_oai": lambda x: x * torch.sigmoid(1.702 * x),
}
_SCORES_OF_CHOSEN: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "sqrt_softplus": lambda x: functional.softplus(x).clamp(min=torch.finfo(x.dtype).tiny).sqrt(),
    "top_softmax": lambda x: x.softmax(-1),
    "top_sigmoid": torch.sigmoid,
}


def masked_attention(q: Tensor, k: Tensor, v: Tensor, sees: Tensor, call: Arguments) -> Tensor:
    """Tensors are [batch, heads, tokens, d], and sees is [batch, queries, keys]. Padding sees no key."""
    is_query, is_key = sees.any(2)[:, None, :, None], sees.any(1)[:, None, :, None]
    group = q.shape[1] // k.shape[1]
    q = torch.where(is_query, q, 0)
    k, v = (torch.where(is_key, x, 0).repeat_interleave(group, 1) for x in (k, v))  # the rest may be NaN
    mask = sees[:, None] | ~is_query
    softcap, sinks = call["softcap"], call.get("sink_logits")
    if softcap or sinks is not None:
        scores = q.float() @ k.float().mT * (call["scale"] or q.shape[-1] ** -0.5)
        scores = (torch.tanh(scores / softcap) * softcap if softcap else scores).masked_fill(
            ~mask, -torch.inf
        )
        if sinks is not None:
            scores = torch.cat([scores, sinks.float()[:, None, None].expand(*scores.shape[:-1], 1)], -1)
        out = scores.softmax(-1)[..., : k.shape[2]].to(v.dtype) @ v
    else:
        out = functional.scaled_dot_product_attention(q, k, v, mask, scale=call["scale"])
    return torch.where(is_query, out, 0)


def visible(
    query_positions: Tensor, key_positions: Tensor, call: Arguments, span_ends: Tensor | None = None
) -> Tensor:
    """[batch, queries, keys], from positions that are negative for padding."""
    queries, keys = query_positions[:, :, None], key_positions[:, None, :]
    sees = (queries >= 0) & (keys >= 0)
    if call["causal"] is not False:
        sees = sees & (keys <= (queries if span_ends is None else queries.maximum(span_ends[..., None] - 1)))
    if chunk := call.get("chunk"):
        sees = sees & (keys // chunk == queries // chunk)
    if window := call["window"]:  # a matrix of distances would take eight times the mask's bytes
        sees = sees & (keys > queries - window)
        if call["causal"] is False:
            sees = sees & (keys - window < queries)
    return sees


def _pages(call: Arguments, name: str, table: Tensor) -> Tensor:
    """[sequences, keys, kv_heads, d] of a cache, in q's type."""
    cache, scale = call[name], call[f"{name}_scale"]
    values = cache[table.clamp(0, cache.shape[0] - 1)].flatten(1, 2)
    if scale is not None:  # a stale NaN must not reach the scale's gradient
        values = values.float().nan_to_num() * scale[:, None]
    return values.to(call["q"].dtype)


def _attention(call: Arguments) -> list[Tensor]:
    q, table = call["q"].reshape(-1, *call["q"].shape[-2:]), call["block_table"].long()
    starts, lengths = call["query_starts"].long()[:, None], call["kv_lengths"].long()[:, None]
    rows = starts[:-1] + torch.arange(call["max_query_len"] or q.shape[0], device=q.device)
    is_query = rows < starts[1:]
    if call["max_kv_len"]:
        table = table[:, : -(-call["max_kv_len"] // call["k"].shape[1])]
    k, v = _pages(call, "k", table), _pages(call, "v", table)
    keys = torch.arange(k.shape[1], device=q.device)
    positions, rows = torch.where(is_query, lengths - (starts[1:] - rows), -1), torch.where(is_query, rows, 0)
    ends = (
        None if call["span_ends"] is None else call["span_ends"].expand(call["q"].shape[:-2]).flatten()[rows]
    )
    sees = visible(positions, torch.where(keys < lengths, keys, -1), call, ends)
    queries, k, v = (x.transpose(1, 2) for x in (q[rows], k, v))
    out = masked_attention(queries, k, v, sees, call).transpose(1, 2)
    return [torch.zeros_like(q).index_add(0, rows.flatten(), out.flatten(0, 1)).view(call["q"].shape)]


def listed(indices: Tensor, keys: int) -> Tensor:
    """[..., keys]: whether each position is among the indices."""
    marks = indices.new_zeros(*indices.shape[:-1], keys + 1, dtype=torch.bool)
    return marks.scatter(-1, indices.long().clamp(-1, keys - 1) + 1, True)[..., 1:]


def masked_latent_attention(q: Tensor, rows: Tensor, sees: Tensor, call: Arguments) -> Tensor:
    """From q of [batch, queries, heads, d] and rows of [batch, keys, d]. All heads share the rows."""
    is_query = sees.any(2)[..., None, None]
    rows = torch.where(sees.any(1)[..., None], rows, 0).float()  # the rest may be NaN
    scores = torch.einsum("bqhd,bkd->bqhk", torch.where(is_query, q, 0).float(), rows) * call["scale"]
    weights = scores.masked_fill(~sees[:, :, None] & is_query, -torch.inf).softmax(-1)
    return torch.where(is_query, torch.einsum("bqhk,bkd->bqhd", weights, rows[..., : call["latent_dim"]]), 0)


def _latent_attention(call: Arguments) -> list[Tensor]:
    q, table = call["q"].reshape(-1, *call["q"].shape[-2:]), call["block_table"].long()
    starts, lengths = call["query_starts"].long()[:, None], call["kv_lengths"].long()[:, None]
    tokens = starts[:-1] + torch.arange(call["max_query_len"] or q.shape[0], device=q.device)
    is_query = tokens < starts[1:]
    if call["max_kv_len"]:
        table = table[:, : -(-call["max_kv_len"] // call["cache"].shape[1])]
    rows = _pages(call, "cache", table)
    positions = torch.where(is_query, lengths - (starts[1:] - tokens), -1)
    sees = torch.arange(rows.shape[1], device=q.device) <= positions[..., None]
    tokens = torch.where(is_query, tokens, 0)
    if (indices := call["indices"]) is not None:
        sees = sees & listed(
            indices.expand(*call["q"].shape[:-2], -1).reshape(q.shape[0], -1)[tokens], rows.shape[1]
        )
    out = masked_latent_attention(q[tokens], rows, sees, call).flatten(0, 1)
    whole = out.new_zeros(q.shape[0], *out.shape[1:]).index_add(0, tokens.flatten(), out)
    return [whole.view(*call["q"].shape[:-1], -1)]


def _scaled_gemm(call: Arguments) -> list[Tensor]:
    y = call["x"].float() @ call["w"].float().T * call["x_scale"][..., None] * call["w_scale"]
    return [y if call["bias"] is None else y + call["bias"]]


def _norm(call: Arguments) -> list[Tensor]:
    gate = None if call["z"] is None else functional.silu(call["z"].float())
    x = call["x"].float() * gate if call["gate"] == "before" else call["x"].float()
    if call["type"] == "layer":
        x = x - x.mean(-1, keepdim=True)
    y = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + (call["epsilon"] or 1e-5))
    if call["weight"] is not None:
        y = y * (call["weight"].float() + (1 if call["weight_plus_one"] else 0))
    y = y if call["bias"] is None else y + call["bias"]
    return [y * gate if call["gate"] == "after" else y]


def _rotary(call: Arguments) -> list[Tensor]:
    positions = call["positions"].long()[..., None]
    cos, sin = (call[table].float()[positions.clamp(min=0)] for table in ("cos", "sin"))
    half, results = cos.shape[-1], []
    for x in (call["q"].float(), call["k"].float()):
        turning = x[..., : 2 * half]
        a, b = (turning[..., 0::2], turning[..., 1::2]) if call["interleaved"] else turning.chunk(2, -1)
        turned = torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if call["interleaved"] else -2)
        whole = torch.cat([turned.flatten(-2), x[..., 2 * half :]], -1)
        results.append(torch.where(positions[..., None] >= 0, whole, 0))
    return results


def _activation(call: Arguments) -> list[Tensor]:
    x, up = call["x"], call["up"]
    if call["gated"] and up is None:
        x, up = (x[..., 0::2], x[..., 1::2]) if call["interleaved"] else x.chunk(2, -1)
    if limit := call["limit"]:
        x, up = x.clamp(max=limit), None if up is None else up.clamp(-limit, limit)
    if call["function"] == "swiglu_oai":
        up = up.float() + 1
    y = _FUNCTIONS[call["function"]](x.float())
    return [y if up is None else y * up]


def _cache_write(call: Arguments) -> list[Tensor]:
    results = []
    for rows, cache in ((call["k"], call["k_cache"]), (call["v"], call["v_cache"])):
        if rows is None:
            results.append(call["k"].new_empty(0))
            continue
        slots, by_slot = call["slots"].long().expand(rows.shape[:-2]).flatten(), cache.flatten(0, 1)
        with_spare = torch.cat([by_slot, by_slot[:1]])  # padding goes to the last slot
        written = with_spare.index_put((slots.clamp(min=-1),), rows.reshape(-1, *rows.shape[-2:]))
        results.append(written[:-1].view(cache.shape))
    return results


def _quantize(call: Arguments) -> list[Tensor]:
    x = call["x"].float()
    scale = (x.abs().amax(-1) / _FP8_MAX).clamp(min=torch.finfo(torch.float32).tiny)
    return [x / scale[..., None], scale]


def _mixed(logits: Tensor, chosen: Tensor, jitter: float) -> Tensor:
    """Each choice's softmax among the logits that are close to its own, and not chosen before it."""
    is_chosen = chosen[..., None] == torch.arange(logits.shape[-1], device=logits.device)
    top, rest = logits.gather(-1, chosen)[..., None], logits[..., None, :]
    is_far = (top - rest) / torch.maximum(rest.abs(), top) > 2 * jitter
    is_out = is_far | (is_chosen.cumsum(-2) > is_chosen)
    return torch.where(is_out, -torch.inf, rest).softmax(-1).gather(-1, chosen[..., None])[..., 0]


def _routing(call: Arguments) -> list[Tensor]:
    with torch.no_grad():  # PyTorch's own top k might settle a close call otherwise than forward did
        _, expert_ids = torch.ops.smforge.routing.default(**call)
    logits, chosen, scoring = call["logits"].float(), expert_ids.long(), call["scoring"] or "softmax"
    if scoring == "sparse_mixer":
        weights = _mixed(logits, chosen, call["epsilon"] or 0)
    elif scoring == "softmax":
        weights = logits.softmax(-1).gather(-1, chosen)
    else:
        weights = _SCORES_OF_CHOSEN[scoring](logits.gather(-1, chosen))
    if call["normalize"]:
        weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
    if call["expert_scale"] is not None:
        weights = weights * call["expert_scale"][chosen]
    return [weights * (call["scale"] or 1), expert_ids]


def _combine(call: Arguments) -> list[Tensor]:
    x, shared = call["x"].float(), call["shared"]
    if call["expert_ids"] is not None:
        x = torch.where(call["expert_ids"][..., None] >= 0, x, 0)
    y = (x if call["weights"] is None else x * call["weights"][..., None]).sum(-2)
    if shared is not None and call["shared_gate"] is not None:
        shared = shared * call["shared_gate"].float().sigmoid()[..., None]
    return [y if shared is None else y + shared]


FORMULAS: dict[str, Callable[[Arguments], list[Tensor]]] = {
    "gemm": _scaled_gemm,
    "grouped_gemm": scaled_grouped_gemm,
    "attention": _attention,
    "latent_attention": _latent_attention,
    "norm": _norm,
    "rotary": _rotary,
    "activation": _activation,
    "cache_write": _cache_write,
    "quantize": _quantize,
    "convolution": convolution,
    "recurrence": recurrence,
    "routing": _routing,
    "combine": _combine,
    "log_softmax": lambda call: [call["x"].float().log_softmax(-1)],
}
