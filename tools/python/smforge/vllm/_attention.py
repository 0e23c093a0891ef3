"""vLLM's attention backend. Its paged cache, tables and lengths go to the kernels as they are."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from vllm.distributed import get_tensor_model_parallel_rank, get_tensor_model_parallel_world_size
from vllm.model_executor.models.utils import extract_layer_index
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)

from .._errors import UnsupportedError
from .._models.checkpoint import Checkpoint
from ..torch import Runner, attention, cache_write

FP8_CACHES = ("fp8", "fp8_e4m3")


class Backend(AttentionBackend):
    supported_dtypes: ClassVar[list[torch.dtype]] = [torch.float32, torch.float16, torch.bfloat16]
    supported_kv_cache_dtypes: ClassVar[list[str]] = ["auto", "float16", "bfloat16", *FP8_CACHES]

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
    def supports_sink(cls) -> bool:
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
        sinks: Tensor | None = None,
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
        self._options["sink_logits"] = sinks
        self._writes_cache = kv_sharing_target_layer_name is None
        wanted = others | {
            "ALiBi": alibi_slopes,
            f"{attn_type} attention": None if attn_type == AttentionType.DECODER else True,
            f"a cache in {kv_cache_dtype}": None
            if kv_cache_dtype in Backend.supported_kv_cache_dtypes
            else True,
        }
        self.unserved = [feature for feature, value in wanted.items() if value is not None]

    def take_chunks(self, layer: nn.Module) -> None:
        """vLLM would pass each chunk as a sequence of its own, and so lose the positions that bits follow."""
        if chunk := getattr(layer, "attention_chunk_size", None):
            layer.attn_backend, self._options["chunk"] = Backend, chunk

    def load_scales(self, layer: nn.Module, checkpoint: Checkpoint | None, architecture: Any) -> None:
        """An fp8 cache gets those of this rank's heads, in a buffer, which outlives vLLM's sleep."""
        if self.kv_cache_dtype not in FP8_CACHES:
            return
        scales = torch.ones(2, self.num_kv_heads, dtype=torch.float32)
        if checkpoint:
            index = extract_layer_index(layer.kv_sharing_target_layer_name or layer.layer_name)
            total_kv_heads = architecture[index].total_num_kv_heads
            first = (
                get_tensor_model_parallel_rank() * total_kv_heads // get_tensor_model_parallel_world_size()
            )
            stored = checkpoint.cache_scales(index, total_kv_heads)
            scales.copy_(stored[:, first : first + self.num_kv_heads])
        layer.register_buffer("smforge_cache_scales", scales, persistent=False)

    def _scales(self, layer: Any) -> dict[str, Any]:
        if self.kv_cache_dtype not in FP8_CACHES:
            return {}
        return dict(zip(("k_scale", "v_scale"), layer.smforge_cache_scales, strict=True))

    def rehearse(self, layer: nn.Module, like: Tensor) -> None:
        """Makes the calls of a step. In a dry run, vLLM has no cache yet and gives forward no batch."""
        q, k = (like.new_zeros(1, heads, self.head_size) for heads in (self.num_heads, self.num_kv_heads))
        table = like.new_zeros(2, dtype=torch.int32)
        scales = self._scales(layer)
        page = k[None].to(torch.float8_e4m3fn) if scales else k[None]
        cache_write(k, k, table[:1], page, page, **scales, device=self.runner)
        attention(q, page, page, table[None], table, table[:1], **self._options, **scales, device=self.runner)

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
        if scales := self._scales(layer):  # vLLM holds an fp8 cache as bytes
            kv_cache = kv_cache.view(torch.float8_e4m3fn)
        keys, values = kv_cache.transpose(1, 2).chunk(2, -1)
        if self._writes_cache:
            cache_write(
                key[:rows],
                value[:rows],
                batch.slot_mapping[:rows],
                keys,
                values,
                **scales,
                device=self.runner,
            )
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
            **scales,
            max_query_len=min(batch.max_query_len, rows),
            device=self.runner.name,
        )
        return output
