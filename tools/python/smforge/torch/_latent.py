"""Latent attention and its indexer."""

import torch
from torch import Tensor

from ._functions import CacheScale, Device, device_name

_ops = torch.ops.smforge


def _as_vector(scale: CacheScale, cache: Tensor) -> Tensor | None:
    if isinstance(scale, Tensor):
        return scale.flatten()
    return None if scale is None else torch.full((1,), scale, dtype=torch.float32, device=cache.device)


def latent_attention(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    query_starts: Tensor,
    kv_lengths: Tensor,
    *,
    latent_dim: int,
    scale: float,
    indices: Tensor | None = None,
    max_query_len: int | None = None,
    max_kv_len: int | None = None,
    cache_scale: CacheScale = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """Causal attention of q[..., heads, d] over cache[pages, page_size, d], to [..., heads, latent_dim].

    A cached row is the key, and its first latent_dim values are the value. With indices[..., top_k], a token
    sees only those positions. A cache in float8_e4m3fn holds value / cache_scale.
    """
    return _ops.latent_attention.default(
        q,
        cache,
        block_table,
        query_starts,
        kv_lengths,
        _as_vector(cache_scale, cache),
        indices,
        latent_dim,
        scale,
        max_query_len,
        max_kv_len,
        out_dtype,
        device_name(device),
    )


def indexer(
    q: Tensor,
    weights: Tensor,
    cache: Tensor,
    block_table: Tensor,
    query_starts: Tensor,
    kv_lengths: Tensor,
    *,
    top_k: int,
    scale: float | None = None,
    max_query_len: int | None = None,
    max_kv_len: int | None = None,
    cache_scale: CacheScale = None,
    device: Device = None,
) -> Tensor:
    """The positions [..., top_k] with the highest sum over heads of weights[..., heads] * relu(q . key).

    They rise, and -1 fills the rest. Of equal scores, the lower position wins.
    """
    return _ops.indexer.default(
        q,
        weights,
        cache,
        block_table,
        query_starts,
        kv_lengths,
        _as_vector(cache_scale, cache),
        top_k,
        scale,
        max_query_len,
        max_kv_len,
        device_name(device),
    )
