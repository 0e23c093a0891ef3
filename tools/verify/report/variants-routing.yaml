# With `build --every-variant`: every way of choosing experts, and both kernels that combine them.
targets: [sm_75, sm_80, sm_90, sm_120]
dtype: bf16
tokens: {max: 1024}
ops:
  - {name: qwen3_next, routing: {experts: 512, top_k: 10, normalize: true}}
  - {name: deepseek_v3, dtype: f32, routing: {experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, normalize: true, scale: 2.5}}
  - {name: deepseek_v2, dtype: f32, routing: {experts: 160, top_k: 6, groups: 8, top_groups: 3, groups_by_max: true, scale: 16}}
  - {name: largest, dtype: f16, routing: {experts: 1024, top_k: 32, scoring: sqrt_softplus, groups: 4, top_groups: 2}}
  - {name: granite, routing: {experts: 40, top_k: 8, scoring: top_softmax}}
  - {name: llama4, routing: {experts: 16, top_k: 1, scoring: top_sigmoid}}
  - {name: phimoe, routing: {experts: 16, top_k: 2, scoring: sparse_mixer, epsilon: 0.1}}
  - {name: combine, combine: {width: 2048, top_k: 10}}
  - {name: odd_combine, dtype: f16, combine: {width: 301, top_k: 3}}
