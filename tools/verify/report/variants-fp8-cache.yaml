# With `build --every-variant`: every attention variant for an fp8 KV cache, on one target of each kind of code.
targets: [sm_75, sm_80, sm_90, sm_120]
dtype: bf16
prefix_continuation_bit_exact: false
tokens: {max: 1024}
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: attention, weight_dtype: fp8, attention: {heads: 8, kv_heads: 2, head_dim: 128}}
