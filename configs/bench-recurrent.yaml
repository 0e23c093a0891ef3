# A recurrent layer of Qwen3.5 9B and one of Nemotron-H 8B, for `smforge bench --section recurrent`.
targets: [sm_75, sm_80, sm_86, sm_89, sm_90, sm_120]
dtype: bf16
tokens: {max: 2048}
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: qwen_recurrent_in, gemm: {n: 12288, k: 4096}}
  - {name: qwen_recurrent_gates, gemm: {n: 64, k: 4096}}
  - {name: qwen_convolution, convolution: {width: 8192, taps: 4}}
  - {name: qwen_recurrence, recurrence: {rule: gated_delta, heads: 32, kv_heads: 16, head_dim: 128, value_dim: 128}}
  - {name: qwen_recurrent_norm, norm: {width: 128, heads: 32, gate: after}}
  - {name: qwen_recurrent_out, gemm: {n: 4096, k: 4096}}
  - {name: nemotron_recurrent_in, gemm: {n: 18560, k: 4096}}
  - {name: nemotron_convolution, convolution: {width: 10240, taps: 4}}
  - {name: nemotron_recurrence, recurrence: {rule: mamba2, heads: 128, kv_heads: 8, head_dim: 128, value_dim: 64}}
  - {name: nemotron_recurrent_norm, norm: {width: 1024, heads: 8, weight_per_head: true, gate: before}}
  - {name: nemotron_recurrent_out, gemm: {n: 4096, k: 8192}}
