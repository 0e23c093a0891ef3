"""A layer of latent attention around its kernels, in the absorbed form. Both stacks run this code.

A layer has the attributes of transformers' classes. Tensors have any leading axes of tokens.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..torch import Runner, grouped_gemm
from ..torch._packed import dequantised
from .packed import PackedLinear


@dataclass(frozen=True)
class Family:
    attention: str  # the name of its class in transformers
    turns_in_f32: bool = False
    reads_rope_interleave: bool = False  # the others' rotary pairs are always neighbours
    interleaves_indexer: bool = False  # whether the indexer's rotary pairs are neighbours


FAMILIES = {
    "deepseek_v2": Family("DeepseekV2Attention", turns_in_f32=True),
    "deepseek_v3": Family("DeepseekV3Attention", reads_rope_interleave=True),
    "deepseek_v32": Family("DeepseekV32Attention"),
    "glm4_moe_lite": Family("Glm4MoeLiteAttention", reads_rope_interleave=True),
    "glm_moe_dsa": Family("GlmMoeDsaAttention", interleaves_indexer=True),
    "mistral4": Family("Mistral4Attention", reads_rope_interleave=True),
}


class Angles(NamedTuple):
    """Each [..., pairs]. Their type is the one that the products are rounded to."""

    cos: Tensor
    sin: Tensor


class IndexerInputs(NamedTuple):
    q: Tensor  # [..., heads, d]
    weights: Tensor  # f32 [..., heads]
    key: Tensor  # [..., d]


class Inputs(NamedTuple):
    q: Tensor  # [..., heads, rank + rope]
    row: Tensor  # [..., rank + rope]: what the cache holds
    indexer: IndexerInputs | None


def _rotated(x: Tensor, angles: Angles, interleaved: bool) -> Tensor:
    """Of x[..., heads, 2 * pairs]. The result has each pair's values apart, in queries and keys alike."""
    cos, sin = angles.cos[..., None, :], angles.sin[..., None, :]
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def _by_head(layer: Any, expansion: Tensor) -> tuple[Tensor, ...]:
    """Views of kv_b_proj's weight: [heads, nope, rank] for the keys, and [heads, v, rank] for the values."""
    sizes = [layer.qk_nope_head_dim, layer.v_head_dim]
    return tuple(expansion.unflatten(0, (-1, sum(sizes))).split(sizes, 1))


def _index(indexer: Any, x: Tensor, q_latent: Tensor, angles: Angles, interleaved: bool) -> IndexerInputs:
    def turned(heads: Tensor) -> Tensor:
        rope = 2 * angles.cos.shape[-1]
        return torch.cat([_rotated(heads[..., :rope], angles, interleaved), heads[..., rope:]], -1)

    q = turned(indexer.wq_b(q_latent).unflatten(-1, (-1, indexer.head_dim)))
    key = turned(indexer.k_norm(indexer.wk(x))[..., None, :])[..., 0, :]
    weight = indexer.weights_proj.weight  # transformers keeps it in f32 in an f16 model
    weights = indexer.weights_proj(x.float() if weight is not None and weight.dtype == torch.float32 else x)
    return IndexerInputs(q, weights.float() * indexer.n_heads**-0.5, key)


def project(
    layer: Any,
    family: Family,
    runner: Runner,
    expansion: Tensor,
    x: Tensor,
    angles: Angles,
    query_factor: Tensor | None = None,
) -> Inputs:
    """expansion is kv_b_proj's weight. It is read in every call, so that no copy of it can go stale."""
    q_latent = x if layer.q_lora_rank is None else layer.q_a_layernorm(layer.q_a_proj(x))
    q = (layer.q_proj if layer.q_lora_rank is None else layer.q_b_proj)(q_latent)
    nope, rank, rope = layer.qk_nope_head_dim, layer.kv_lora_rank, layer.qk_rope_head_dim
    q_nope, q_rope = q.unflatten(-1, (-1, nope + rope)).split([nope, rope], -1)
    latent, k_rope = layer.kv_a_proj_with_mqa(x).split([rank, rope], -1)
    interleaved = not family.reads_rope_interleave or layer.config.rope_interleave
    q_rope, k_rope = (
        _rotated(q_rope, angles, interleaved),
        _rotated(k_rope[..., None, :], angles, interleaved),
    )
    if query_factor is not None:
        q_nope, q_rope = q_nope * query_factor.to(q.dtype), q_rope * query_factor.to(q.dtype)
    absorbed = grouped_gemm(q_nope, _by_head(layer, expansion)[0].mT, device=runner)
    row = torch.cat([layer.kv_a_layernorm(latent).to(q.dtype), k_rope[..., 0, :]], -1)
    indexer = None
    if getattr(layer, "indexer", None) is not None:
        with torch.no_grad():
            indexer = _index(layer.indexer, x, q_latent, angles, family.interleaves_indexer)
    return Inputs(torch.cat([absorbed, q_rope], -1), row, indexer)


def finish(layer: Any, runner: Runner, expansion: Tensor, attended: Tensor) -> Tensor:
    """From attention's result of [..., heads, rank] to the layer's."""
    heads = grouped_gemm(attended, _by_head(layer, expansion)[1], device=runner)
    result: Tensor = layer.o_proj(heads.flatten(-2))
    return result


def held_dense(parts: list[nn.Module]) -> nn.Linear:
    """kv_b_proj from its rows, packed or not. Absorption needs its transpose, which no format packs."""
    rows = [
        dequantised(part.packed(), part.runner.name) if isinstance(part, PackedLinear) else part.weight
        for part in parts
    ]
    weight = torch.cat(rows)
    linear = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    return linear
