# A small decoder layer, for the tests in this folder and for the program under threads/.
targets: [sm_80, sm_90]
dtype: f16
tokens: {max: 64}
context: 4096
ops:
  - {name: project, gemm: {n: 256, k: 128}}
  - {name: attention, attention: {heads: 2, kv_heads: 1, head_dim: 64}}
  - {name: cache_write, cache_write: {kv_heads: 1, head_dim: 64}}
