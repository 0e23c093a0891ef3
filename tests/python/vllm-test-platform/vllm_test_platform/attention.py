"""Paged causal attention in plain PyTorch. It promises nothing about bits, so it is a control."""

from itertools import pairwise

import torch
from vllm.v1.attention.backend import AttentionBackend, AttentionImpl, AttentionMetadataBuilder


class Backend(AttentionBackend):
    supported_dtypes = [torch.float32, torch.float16, torch.bfloat16]
    get_name = staticmethod(lambda: "CUSTOM")
    get_impl_cls = staticmethod(lambda: Impl)
    get_builder_cls = staticmethod(lambda: Builder)
    supports_sliding_window = classmethod(lambda cls: True)


class Builder(AttentionMetadataBuilder):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)

    def build(self, common_prefix_len, common_attn_metadata, fast_build=False):
        return common_attn_metadata


class Impl(AttentionImpl):
    def __init__(
        self,
        num_heads,
        head_size,
        scale,
        num_kv_heads,
        alibi_slopes,
        sliding_window,
        kv_cache_dtype,
        logits_soft_cap=None,
        *_,
        sinks=None,
        **__,
    ):
        if alibi_slopes is not None or logits_soft_cap or sinks is not None:
            raise NotImplementedError("the test platform's attention has no ALiBi, soft cap or sinks")
        self.num_heads, self.head_size, self.num_kv_heads = num_heads, head_size, num_kv_heads
        self.scale, self.window, self.kv_cache_dtype = scale, sliding_window, kv_cache_dtype

    def forward(self, layer, query, key, value, kv_cache, attn_metadata, output, *_, **__):
        if (batch := attn_metadata) is None:  # a profiling run
            return output.zero_()
        keys, values = kv_cache.transpose(1, 2).chunk(2, -1)  # each [pages, page, kv_heads, head_size]
        page, slots = keys.shape[1], batch.slot_mapping[: batch.num_actual_tokens]
        keys[slots // page, slots % page] = key[: len(slots)]
        values[slots // page, slots % page] = value[: len(slots)]
        for (a, b), length, table in zip(
            pairwise(batch.query_start_loc.tolist()),
            batch.seq_lens.tolist(),
            batch.block_table_tensor,
            strict=False,
        ):
            k, v = (cache[table[: -(-length // page)]].flatten(0, 1)[:length] for cache in (keys, values))
            behind = torch.arange(length - (b - a), length)[:, None] - torch.arange(length)
            output[a:b] = torch.nn.functional.scaled_dot_product_attention(
                *(x.transpose(0, 1)[None] for x in (query[a:b], k, v)),
                attn_mask=(behind >= 0) & (behind < (self.window or length)),
                scale=self.scale,
                enable_gqa=True,
            )[0].transpose(0, 1)
        return output
