# A small engine with every kind of record: tensor maps, a user's kernel, and each kind of operation.
name: every-record
targets: [sm_80, sm_90]
metadata: {commit: 9f2c1e0, note: ""}
unchecked_kernels: argmax
dtype: f16
tokens: {max: 32}
context: 2048
ops:
  - {name: split, gemm: {n: 16, k: 4096, whole_n: 48}}
  - {name: scaled, dtype: fp8, gemm: {n: 64, k: 128}}
  - {name: packed, gemm: {n: 20, k: 100, weight_format: int4, group_size: 32, zero_points: true, act_order: true}}
  - {name: native, gemm: {n: 16, k: 200, weight_format: fp8_block, activation_scales: block}}
  - {name: attention, attention: {heads: 2, kv_heads: 1, head_dim: 64, window: 1024, softcap: 30}}
  - {name: norm, norm: {width: 24, heads: 2, type: layer, weight_plus_one: true, weight_per_head: true}}
  - {name: rotary, rotary: {heads: 2, kv_heads: 1, head_dim: 16, rotary_dim: 8, interleaved: true}}
  - {name: activation, activation: {width: 40, function: gelu_tanh, gated: true}}
  - {name: cache_write, cache_write: {kv_heads: 1, head_dim: 64}}
  - {name: latent, latent_attention: {heads: 3, head_dim: 48, latent_dim: 32, scale: 0.2, top_k: 24}}
  - {name: index, indexer: {heads: 3, head_dim: 32, top_k: 24}}
  - {name: quantize, quantize: {width: 128}}
  - {name: routing, routing: {experts: 12, top_k: 3, scoring: sigmoid, groups: 4, top_groups: 2, normalize: true, scale: 2.5}}
  - {name: experts, grouped_gemm: {n: 24, k: 32, experts: 5, top_k: 3, grouping: by_choice}}
  - {name: combine, combine: {width: 24, top_k: 3}}
  - {name: logprobs, log_softmax: {width: 100}}
  - {name: convolution, convolution: {width: 24, taps: 4}}
  - {name: recurrence, recurrence: {rule: mamba2, heads: 2, kv_heads: 1, head_dim: 8, value_dim: 8, step_max: 9}}
kernels:
  - name: argmax
    source: ../../../configs/kernels/argmax.cu
    defines: {THREADS: 128}
    alternatives:
      - {targets: sm_75, defines: {HAS_REDUX: 0}}
      - {require: tma, defines: {HAS_REDUX: 1}}
      - {defines: {HAS_REDUX: 0}}
