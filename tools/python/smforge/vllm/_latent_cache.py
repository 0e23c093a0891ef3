"""The layers that own a paged cache with one row for each token: latent attention's, and the indexer's."""

from typing import Any

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.attention import mla_attention  # noqa: F401, since it defines the operator
from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase
from vllm.utils.torch_utils import _encode_layer_name
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import MLAAttentionSpec

from ..torch import Runner, cache_write
from ._attention import FP8_CACHES, Backend


class RowCache(nn.Module, AttentionLayerBase):
    """Its calls go through vLLM's operator for latent attention, at which vLLM splits its graphs."""

    writes_kv_cache, hisparse_cache = True, None  # that operator asks
    cache_scale: Tensor | None

    def __init__(self, config: Any, runner: Runner, name: str, heads: int, width: int, top_k: int) -> None:
        super().__init__()
        self.runner, self.layer_name = runner, name
        self.num_heads, self.head_size, self.top_k = heads, width, top_k
        is_fp8 = config.cache_config.cache_dtype in FP8_CACHES
        self.stored_dtype = torch.uint8 if is_fp8 else config.model_config.dtype
        self.register_buffer(
            "cache_scale", torch.ones(1, dtype=torch.float32) if is_fp8 else None, persistent=False
        )
        self.kv_cache = torch.tensor([])
        config.compilation_config.static_forward_context[name] = self

    def get_attn_backend(self) -> type[Backend]:
        return Backend

    def get_kv_cache_config(self, vllm_config: Any) -> Any:
        spec = MLAAttentionSpec(
            block_size=vllm_config.cache_config.block_size,
            num_kv_heads=1,
            max_tp_shards=1,
            head_size=self.head_size,
            dtype=self.stored_dtype,
        )
        return FullAttentionManager.layer_config(spec)

    def bind_kv_cache(self, kv_cache: Tensor) -> None:
        self.kv_cache = kv_cache.squeeze(1)

    def forward(self, q: Tensor, row: Tensor, by_token: Tensor, output: Tensor) -> None:
        """Stores each token's row, and fills output. by_token is the kernel's other input by token."""
        torch.ops.vllm.unified_mla_attention_with_output(
            q, row, by_token, output, _encode_layer_name(self.layer_name)
        )

    def forward_impl(
        self,
        q: Tensor,
        row: Tensor,
        by_token: Tensor,
        cache: Tensor,
        batch: CommonAttentionMetadata | None,
        output: Tensor,
        **_: object,
    ) -> None:
        output.zero_()  # a graph's padding rows stay unwritten, and would carry old memory on
        if batch is None:  # vLLM is measuring its memory
            return
        rows, sequences = batch.num_actual_tokens, batch.num_reqs
        tables = (
            batch.block_table_tensor[:sequences],
            batch.query_start_loc[: sequences + 1],
            batch.seq_lens[:sequences],
        )
        tensors = (x[:rows] for x in (q, row, by_token, output, batch.slot_mapping))
        self._step(*tensors, cache=cache, tables=tables, longest=min(batch.max_query_len, rows))

    def rehearse(self, like: Tensor) -> None:
        """Makes the calls of a step. In a dry run, vLLM has no cache yet and gives no batch."""
        q, table = like.new_zeros(1, self.num_heads, self.head_size), like.new_zeros(2, dtype=torch.int32)
        cache = like.new_zeros(1, 1, self.head_size, dtype=self.stored_dtype)
        self._step(
            q,
            q[:, 0],
            *self._examples(q),
            table[:1],
            cache=cache,
            tables=(table[None], table, table[:1]),
            longest=1,
        )

    def _step(self, *tensors: Tensor, cache: Tensor, tables: tuple[Tensor, ...], longest: int) -> None:
        q, row, by_token, output, slots = tensors
        if self.cache_scale is not None:  # vLLM holds an fp8 cache as bytes
            cache = cache.view(torch.float8_e4m3fn)
        cache_write(
            row[:, None], None, slots, cache[:, :, None], None, k_scale=self.cache_scale, device=self.runner
        )
        # max_kv_len is left at what the block table holds, so that a graph serves every replay.
        options = {"cache_scale": self.cache_scale, "max_query_len": longest, "device": self.runner.name}
        options |= dict(zip(("block_table", "query_starts", "kv_lengths"), tables, strict=True))
        self._launch(by_token, output, q=q, cache=cache, **options)

    def _examples(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """by_token and output, for one token."""
        raise NotImplementedError

    def _launch(self, by_token: Tensor, output: Tensor, **options: object) -> None:
        raise NotImplementedError


class LatentCache(RowCache):
    def __init__(
        self,
        config: Any,
        runner: Runner,
        name: str,
        heads: int,
        width: int,
        top_k: int,
        rank: int,
        scale: float,
    ) -> None:
        super().__init__(config, runner, name, heads, width, top_k)
        self.rank, self.scale = rank, scale

    def _examples(self, q: Tensor) -> tuple[Tensor, Tensor]:
        return q.new_zeros(1, self.top_k, dtype=torch.int32), q.new_zeros(1, self.num_heads, self.rank)

    def _launch(self, by_token: Tensor, output: Tensor, **options: object) -> None:
        torch.ops.smforge.latent_attention_into.default(
            indices=by_token if self.top_k else None,
            out=output,
            latent_dim=self.rank,
            scale=self.scale,
            **options,
        )


class IndexerCache(RowCache):
    def _examples(self, q: Tensor) -> tuple[Tensor, Tensor]:
        return q.new_zeros(1, self.num_heads, dtype=torch.float32), q.new_zeros(
            1, self.top_k, dtype=torch.int32
        )

    def _launch(self, by_token: Tensor, output: Tensor, **options: object) -> None:
        torch.ops.smforge.indexer_into.default(
            weights=by_token, indices=output, scores=None, top_k=self.top_k, **options
        )
