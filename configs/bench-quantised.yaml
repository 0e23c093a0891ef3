# Quantised operations beside dense ones of the same shape, for `smforge bench`: Llama 3 8B's mlp_up and attention.
targets: [sm_75, sm_80, sm_86, sm_89, sm_90, sm_100, sm_120]
dtype: bf16
tokens: {max: 2048, opt: [1, 16, 2048]}
context: 131072
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: dense, gemm: {n: 28672, k: 4096}}
  - {name: int4, gemm: {n: 28672, k: 4096, weight_format: int4, group_size: 128, zero_points: true}}
  - {name: nvfp4, gemm: {n: 28672, k: 4096, weight_format: nvfp4}}
  - {name: mxfp4, gemm: {n: 28672, k: 4096, weight_format: mxfp4}}
  - {name: int8, gemm: {n: 28672, k: 4096, weight_format: int8, activation_scales: token}}
  - {name: fp8, gemm: {n: 28672, k: 4096, weight_format: fp8, activation_scales: token}}
  - {name: fp8_block, gemm: {n: 28672, k: 4096, weight_format: fp8_block, activation_scales: block}}
  - {name: mxfp8, gemm: {n: 28672, k: 4096, weight_format: mxfp8}}
  - {name: nvfp4_a4, gemm: {n: 28672, k: 4096, weight_format: nvfp4, activation_scales: nvfp4}}
  - {name: mxfp4_a4, gemm: {n: 28672, k: 4096, weight_format: mxfp4, activation_scales: mxfp4}}
  - {name: mxfp8_a8, gemm: {n: 28672, k: 4096, weight_format: mxfp8, activation_scales: mxfp8}}
  - {name: cache, attention: {heads: 32, kv_heads: 8, head_dim: 128}}
  - {name: fp8_cache, weight_dtype: fp8, attention: {heads: 32, kv_heads: 8, head_dim: 128}}
