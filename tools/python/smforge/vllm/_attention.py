"""vLLM's attention backend. Its paged cache, tables and lengths go to the kernels as they are."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)

from .._errors import UnsupportedError
from ..torch import Runner, attention, cache_write


class Backend(AttentionBackend):
    supported_dtypes: ClassVar[list[torch.dtype]] = [torch.float32, torch.float16, torch.bfloat16]

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type["Impl"]:
        return Impl

    @staticmethod
    def get_builder_cls() -> type["Builder"]:
        return Builder

    @classmethod
    def supports_sliding_window(cls) -> bool:
        return True

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True


class Builder(AttentionMetadataBuilder):
    # A graph fixes max_query_len, which chooses the launches. The lengths are read from device memory.
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> CommonAttentionMetadata:
        if common_attn_metadata.causal is not True or common_attn_metadata.mm_req_doc_ranges:
            raise UnsupportedError("smforge's attention in vLLM is causal, and this batch needs another mask")
        return common_attn_metadata


class Impl(AttentionImpl):
    runner: Runner  # set when the model is served

    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: object,
        sliding_window: int | None,
        kv_cache_dtype: str,
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        **others: object,
    ) -> None:
        self.num_heads, self.num_kv_heads, self.head_size, self.scale = (
            num_heads,
            num_kv_heads,
            head_size,
            scale,
        )
        self.kv_cache_dtype = kv_cache_dtype
        self._options: dict[str, Any] = {"window": sliding_window, "softcap": logits_soft_cap, "scale": scale}
        wanted = others | {
            "ALiBi": alibi_slopes,
            "a shared cache": kv_sharing_target_layer_name,
            f"{attn_type} attention": None if attn_type == AttentionType.DECODER else True,
            f"a cache in {kv_cache_dtype}": None
            if kv_cache_dtype in Backend.supported_kv_cache_dtypes
            else True,
        }
        self.unserved = [feature for feature, value in wanted.items() if value is not None]

    def rehearse(self, like: Tensor) -> None:
        """Makes the calls of a step. In a dry run, vLLM has no cache yet and gives forward no batch."""
        q, k = (like.new_zeros(1, heads, self.head_size) for heads in (self.num_heads, self.num_kv_heads))
        table = like.new_zeros(2, dtype=torch.int32)
        cache_write(k, k, table[:1], k[None], k[None], device=self.runner)
        attention(q, k[None], k[None], table[None], table, table[:1], **self._options, device=self.runner)

    def forward(
        self,
        layer: object,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: CommonAttentionMetadata | None,
        output: Tensor,
        **_: object,
    ) -> Tensor:
        output.zero_()  # a graph's padding rows stay unwritten, and would carry old memory on
        if (batch := attn_metadata) is None:  # vLLM is measuring its memory
            return output
        rows = batch.num_actual_tokens
        keys, values = kv_cache.transpose(1, 2).chunk(2, -1)
        cache_write(key[:rows], value[:rows], batch.slot_mapping[:rows], keys, values, device=self.runner)
        tables = (
            batch.block_table_tensor[: batch.num_reqs],
            batch.query_start_loc[: batch.num_reqs + 1],
            batch.seq_lens[: batch.num_reqs],
        )
        # max_kv_len is left at what the block table holds, so that a graph serves every replay.
        torch.ops.smforge.attention_into.default(
            query[:rows],
            keys,
            values,
            *tables,
            None,
            output[:rows],
            **self._options,
            max_query_len=min(batch.max_query_len, rows),
            device=self.runner.name,
        )
        return output
