"""Latent attention in transformers. A cache's keys hold the latent rows, and its values the indexer's."""

from typing import Any

import torch
from torch import Tensor, nn

from .._errors import UnsupportedError
from .._models.changes import Changes, code_of
from .._models.latent import FAMILIES, Angles, Family, finish, project
from .._models.unfused import call_unfused
from ..torch import Runner
from ..torch._functions import autocast
from ._fp8 import scales_of
from ._latent_batch import batch_indexer, batch_latent_attention
from ._layout import OWN_MASK, is_layout, padded_layout

_BY_FORWARD = {f"{family.attention}.forward": family for family in FAMILIES.values()}


def _expansion(layer: Any, like: Tensor) -> Tensor:
    """kv_b_proj's weight. A wrapper, such as an adapter, gives it as its result for the identity."""
    linear = layer.kv_b_proj
    if type(linear) is nn.Linear and linear.bias is None and "_old_forward" not in vars(linear):
        return linear.weight
    if any(name.endswith("bias") for name, _ in linear.named_parameters()):
        raise UnsupportedError(f"{layer._smforge.name}: a bias in kv_b_proj cannot be absorbed; leave it out")
    columns = torch.arange(layer.kv_lora_rank, device=like.device)
    weight: Tensor = linear((columns[:, None] == columns).to(like.dtype)).T
    return weight


def _layout_of_counts(counts: Tensor, queries: int) -> Tensor:
    """A model with an indexer makes its own mask: the real tokens before each place, aligned to the right."""
    batch, keys = counts.shape[0], counts.shape[1] - 1
    unused = (counts[0] < 0).sum()
    places = (torch.arange(keys + 1, device=counts.device) + unused).clamp(max=keys)
    is_real = counts[:, places].diff() > 0
    return padded_layout(keys - unused - queries, batch, queries, keys, 0, None, is_real, None)


def _layout(layer: Any, mask: Any, queries: int) -> Tensor:
    if is_layout(mask):
        return torch.as_tensor(mask)
    if not (hasattr(layer, "indexer") and isinstance(mask, Tensor) and mask.dim() == 2):
        raise UnsupportedError(f"{layer._smforge.name}: {OWN_MASK}")
    if torch.compiler.is_compiling():
        return _layout_of_counts(mask, queries)
    if "smforge_layout" not in vars(mask):  # the layers of a step share it
        vars(mask)["smforge_layout"] = _layout_of_counts(mask, queries)
    return torch.as_tensor(vars(mask)["smforge_layout"])


def _query_factor(config: Any, position_ids: Tensor) -> Tensor | None:
    if config.model_type != "mistral4":
        return None
    rope = config.rope_parameters
    periods = torch.floor(position_ids / rope["original_max_position_embeddings"])
    factor: Tensor = 1 + rope["llama_4_scaling_beta"] * torch.log(1 + periods)
    return factor[..., None, None]


def _forward(
    layer: Any,
    family: Family,
    runner: Runner,
    /,
    hidden_states: Tensor,
    *,
    position_embeddings: tuple[Tensor, Tensor],
    attention_mask: Tensor | None = None,
    cache: Any = None,
    prev_topk_indices: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor | None, ...]:
    if layer.training and layer.attention_dropout:
        raise UnsupportedError(
            f"{layer._smforge.name}: smforge's attention has no dropout; call model.eval(), or load the "
            "model with its attention_dropout at 0"
        )
    layout, expansion = (
        _layout(layer, attention_mask, hidden_states.shape[1]),
        _expansion(layer, hidden_states),
    )
    angles = Angles(*(table[..., : layer.qk_rope_head_dim // 2] for table in position_embeddings))
    factor = _query_factor(layer.config, others.get("position_ids"))
    q, row, index = project(layer, family, runner, expansion, hidden_states, angles, factor)
    rows, keys = row[:, None], (row[..., :0].detach() if index is None else index.key.to(row.dtype))[:, None]
    if (cache := others.get("past_key_values") if cache is None else cache) is not None:
        rows, keys = cache.update(rows, keys, layer.layer_idx)
    row_scale, key_scale = scales_of(layer)
    indices = prev_topk_indices
    if index is not None:
        top_k = layer.indexer.index_topk
        indices = batch_indexer(index.q, keys.detach(), layout, index.weights, top_k, key_scale, runner.name)
    elif hasattr(layer, "indexer") and indices is None:
        raise UnsupportedError(
            f"{layer._smforge.name} shares an earlier layer's keys, and none has an indexer"
        )
    attended = batch_latent_attention(
        *autocast(q, rows), layout, layer.kv_lora_rank, layer.scaling, indices, row_scale, runner.name
    )
    result = finish(layer, runner, expansion, attended)
    return (result, None, indices) if hasattr(layer, "skip_topk") else (result, None)


def serve_latent(module: nn.Module, runner: Runner, changes: Changes) -> bool:
    """Gives False for any other module."""
    if (family := _BY_FORWARD.get(code_of(module))) is None:
        return False
    changes.set_forward(module, call_unfused, _forward, module, family, runner)
    return True
