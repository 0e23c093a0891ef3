# With `build --every-variant`: every 16-bit kernel variant, on one target of each kind of code.
targets: [sm_75, sm_80, sm_90, sm_100, sm_120]
dtype: bf16
prefix_continuation_bit_exact: false
tokens: {max: 1024}
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: gemm, gemm: {n: 1032, k: 4096}}
  - {name: attention, attention: {heads: 8, kv_heads: 2, head_dim: 128}}
