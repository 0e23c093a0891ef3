"""vLLM's backend for recurrent layers. It only finds each request's slot; the layers launch the kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionMetadataBuilder,
    CommonAttentionMetadata,
)
from vllm.v1.attention.backends.utils import NULL_BLOCK_ID, mamba_get_block_table_tensor

from .._models.recurrent import Sequences


class Step(NamedTuple):
    rows: int
    sequences: Sequences


class Backend(AttentionBackend):
    @staticmethod
    def get_name() -> str:
        return "SMFORGE_RECURRENT"

    @staticmethod
    def get_builder_cls() -> type["Builder"]:
        return Builder

    @classmethod
    def is_ssm(cls) -> bool:
        return True

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True


class Builder(AttentionMetadataBuilder):
    # A graph fixes max_query_len, which chooses the kernel, and the addresses of the tables.
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH

    def __init__(self, spec: Any, layer_names: list[str], config: Any, device: torch.device) -> None:
        super().__init__(spec, layer_names, config, device)
        most = max(
            config.scheduler_config.max_num_seqs, config.compilation_config.max_cudagraph_capture_size or 0
        )
        self._slots: Tensor = torch.empty(2, most, dtype=torch.int32, device=device)

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> Step:
        """On a prefix-cache hit, vLLM has already copied the prefix's state into the request's own block."""
        batch, requests = common_attn_metadata, common_attn_metadata.num_reqs
        starts, lengths = batch.query_start_loc[: requests + 1], batch.seq_lens[:requests]
        caches_prefixes = self.vllm_config.cache_config.enable_prefix_caching
        table = batch.block_table_tensor[:requests]
        blocks = mamba_get_block_table_tensor(table, lengths, self.kv_cache_spec, caches_prefixes, 0)[:, 0]
        reads, writes = self._slots[:, :requests]
        # Padding and rehearsals all have the null block.
        writes.copy_(torch.where(blocks == NULL_BLOCK_ID, -1, blocks))
        reads.copy_(torch.where(lengths > starts.diff(), writes, -1))
        return Step(batch.num_actual_tokens, Sequences(starts, reads, writes, batch.max_query_len))
