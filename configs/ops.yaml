# Single operations, without a model.
name: ops
targets: [sm_80, sm_90]
dtype: f16
tokens: {max: 2048}
context: 16384
ops:
  - {name: adapter, gemm: {n: 64, k: 4096}}
  - {name: local, attention: {heads: 32, kv_heads: 8, head_dim: 128, window: 4096}}
