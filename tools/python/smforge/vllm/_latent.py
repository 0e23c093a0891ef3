"""Latent attention in vLLM's DeepSeek and GLM models. It replaces their whole attention module.

vLLM's own expands the latents in prefill, fuses the projections, and quantises the indexer. This one has the
layers of transformers' class, and runs the code that a patched model does.
"""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch import Tensor, nn
from vllm.distributed import get_tensor_model_parallel_world_size
from vllm.model_executor.layers.layernorm import RMSNorm
from vllm.model_executor.layers.linear import ColumnParallelLinear, ReplicatedLinear, RowParallelLinear
from vllm.model_executor.models.utils import extract_layer_index

from .._errors import UnsupportedError
from .._models.checkpoint import Checkpoint
from .._models.latent import FAMILIES, Angles, finish, held_dense, project
from ..torch import Runner
from ._families import family_of
from ._latent_cache import IndexerCache, LatentCache
from ._rotary import angle_table

_IN_VLLMS_OWN_CODE = ("deepseek_v2", "deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa")
_REPLACED = (
    "vllm.model_executor.models.deepseek_v2.DeepseekV2MLAAttention",
    "vllm.model_executor.models.glm4_moe_lite.Glm4MoeLiteMLAAttention",
)


def unserved_options(config: Any) -> Iterator[str]:
    """Each with its cure."""
    model, text = config.model_config, config.model_config.hf_text_config
    if not getattr(text, "kv_lora_rank", None):
        return
    if family_of(text) not in _IN_VLLMS_OWN_CODE:
        yield f"the latent attention of {text.model_type}; serve DeepSeek V2 to V3.2, Kimi K2 or GLM"
    elif (pairs := getattr(text, "indexer_rope_interleave", None)) not in (
        None,
        FAMILIES[family_of(text)].interleaves_indexer,
    ):
        yield f"indexer_rope_interleave: {pairs}, which is not this family's; correct the config"
    if model.using_transformers_backend():
        yield "latent attention in vLLM's transformers backend; leave out --model-impl"
    if not model.use_mla:
        yield "latent attention in its expanded form; unset VLLM_MLA_DISABLE"
    if "shared" in getattr(text, "indexer_types", ()) and config.parallel_config.pipeline_parallel_size > 1:
        yield "layers that share an indexer across pipeline stages; use tensor parallelism"
    if model.dtype == torch.float16 and getattr(text, "routed_scaling_factor", 1) != 1:
        yield "a residual that vLLM rescales for float16; use --dtype bfloat16"


class _Angles(nn.Module):
    """The table of transformers' rotary embedding, which all layers share."""

    def __init__(self, embedding: Any, positions: int, dtype: torch.dtype) -> None:
        super().__init__()
        like = torch.empty(0, dtype=dtype)
        table = angle_table(embedding.inv_freq, embedding.attention_scaling, positions, like)
        self.table = nn.Buffer(table, persistent=False)

    def forward(self, positions: Tensor) -> Angles:
        return Angles(*self.table[positions].chunk(2, -1))


class _Reference:
    """What transformers' classes make of the config."""

    def __init__(self, config: Any) -> None:
        name, own = family_of(text := config.model_config.hf_text_config), transformers.CONFIG_MAPPING
        self.family = FAMILIES[name]
        self.config = (
            text if type(text) is own[name] else own[name].from_dict(text.to_dict() | {"model_type": name})
        )
        classes = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
        self._attention = getattr(classes, self.family.attention)
        with torch.device("cpu"):
            rotary = getattr(classes, self.family.attention.replace("Attention", "RotaryEmbedding"))(
                self.config
            )
        dtype = torch.float32 if self.family.turns_in_f32 else config.model_config.dtype
        self.angles = _Angles(rotary, config.model_config.max_model_len, dtype)

    def layer(self, index: int) -> Any:
        with torch.device("meta"):
            return self._attention(self.config, index)


def _like(stock: nn.Module, name: str, prefix: str, reduces: bool = True) -> nn.Module:
    """The layer of that name, for vLLM's loader to fill. Heads are divided among the ranks."""
    layer = stock.get_submodule(name)
    if isinstance(layer, nn.LayerNorm):
        return nn.LayerNorm(layer.normalized_shape, layer.eps)
    if not isinstance(layer, nn.Linear):
        return RMSNorm(len(layer.weight), layer.variance_epsilon)
    options = {"bias": layer.bias is not None, "prefix": f"{prefix}.{name}", "return_bias": False}
    if name == "o_proj":
        return RowParallelLinear(layer.in_features, layer.out_features, reduce_results=reduces, **options)
    is_by_head = name in ("q_proj", "q_b_proj", "kv_b_proj")
    return (ColumnParallelLinear if is_by_head else ReplicatedLinear)(
        layer.in_features, layer.out_features, **options
    )


class _Indexer(nn.Module):
    def __init__(self, stock: Any, vllm_config: Any, runner: Runner, prefix: str) -> None:
        super().__init__()
        self.n_heads, self.head_dim = stock.n_heads, stock.head_dim
        for name, _ in stock.named_children():
            self.add_module(name, _like(stock, name, prefix))
        self.k_cache = IndexerCache(
            vllm_config, runner, f"{prefix}.k_cache", stock.n_heads, stock.head_dim, stock.index_topk
        )


class LatentAttention(nn.Module):
    """A subclass for each model gives it `reference` and `runner`. vLLM's decoder layer passes the rest."""

    reference: _Reference
    runner: Runner

    def __init__(
        self,
        vllm_config: Any,
        prefix: str,
        topk_indices_buffer: Tensor | None = None,
        reduce_results: bool = True,
        **_: object,
    ) -> None:
        super().__init__()
        stock = self.reference.layer(extract_layer_index(prefix))
        heads, rest = divmod(stock.num_heads, ranks := get_tensor_model_parallel_world_size())
        if rest:
            raise UnsupportedError(f"{prefix}: {ranks} ranks cannot share {stock.num_heads} heads; use fewer")
        for size in ("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"):
            setattr(self, size, getattr(stock, size))
        self.config, self.family, self.angles = stock.config, self.reference.family, self.reference.angles
        for name, _layer in stock.named_children():
            if name != "indexer":
                self.add_module(name, _like(stock, name, prefix, reduce_results))
        self.indices = None  # the keys that the latest indexer chose
        if hasattr(stock, "indexer"):
            self.indices = topk_indices_buffer
            self.indexer = stock.indexer and _Indexer(
                stock.indexer, vllm_config, self.runner, f"{prefix}.indexer"
            )
        top_k = 0 if self.indices is None else self.indices.shape[1]
        width = stock.kv_lora_rank + stock.qk_rope_head_dim
        self.attn = LatentCache(
            vllm_config, self.runner, f"{prefix}.attn", heads, width, top_k, stock.kv_lora_rank, stock.scaling
        )

    def forward(
        self, positions: Tensor, hidden_states: Tensor, llama_4_scaling: Tensor | None = None
    ) -> Tensor:
        linear = self.kv_b_proj
        expansion = linear.slices[0].weight if linear.weight is None else linear.weight
        q, row, index = project(
            self, self.family, self.runner, expansion, hidden_states, self.angles(positions), llama_4_scaling
        )
        indices = None if self.indices is None else self.indices[: q.shape[0]]
        if index is not None:
            self.indexer.k_cache(index.q, index.key, index.weights, indices)
        attended = q.new_empty(*q.shape[:-1], self.kv_lora_rank)
        self.attn(q, row, row if indices is None else indices, attended)
        return finish(self, self.runner, expansion, attended)


@contextmanager
def replacing_attention(config: Any, runner: Runner) -> Iterator[None]:
    """Build the model inside this."""
    with ExitStack() as stack:
        if getattr(config.model_config.hf_text_config, "kv_lora_rank", None):
            attributes = {"reference": _Reference(config), "runner": runner}
            replacement = type(LatentAttention.__name__, (LatentAttention,), attributes)
            # This derives its class from the first, which must still be vLLM's.
            importlib.import_module(_REPLACED[-1].rpartition(".")[0])
            for name in _REPLACED:
                stack.enter_context(patch(name, replacement))
        yield


def load_quantised(model: nn.Module, checkpoint: Checkpoint) -> None:
    """After the weights are packed."""
    for layer in model.modules():
        if not isinstance(layer, LatentAttention):
            continue
        if layer.kv_b_proj.weight is None:
            layer.kv_b_proj.slices = nn.ModuleList([held_dense(list(layer.kv_b_proj.slices))])
        if layer.attn.cache_scale is not None:
            layer.attn.cache_scale.copy_(
                checkpoint.cache_scales(extract_layer_index(layer.attn.layer_name), 1)[0]
            )
