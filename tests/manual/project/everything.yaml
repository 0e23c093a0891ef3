# Has one of each thing that a report can show, and compiles few kernels.
targets: sm_86
dtype: f16
tokens: {max: 8}
context: 16
ops:
  - {name: project, gemm: {n: 64, k: 64}}
  - {name: attend, attention: {heads: 2, kv_heads: 1, head_dim: 64}}
  - {name: norm, norm: {width: 64, epsilon: 1e-6}}
  - {name: turn, rotary: {heads: 2, kv_heads: 1, head_dim: 64}}
  - {name: act, activation: {width: 64, function: silu, limit: 7}}
  - {name: experts, grouped_gemm: {n: 16, k: 16, experts: 2}}
  - {name: route, routing: {experts: 8, top_k: 2}}
  - {name: mix, convolution: {width: 64, taps: 4}}
  - {name: recur, recurrence: {rule: mamba2, heads: 2, head_dim: 8, value_dim: 8, step_min: 0.5, step_max: 2.5}}
  - {name: latent, latent_attention: {heads: 2, head_dim: 48, latent_dim: 32, scale: 0.2}}
kernels:
  - name: argmax
    source: kernels/argmax.cu
    defines: {THREADS: 128}
    alternatives:
      - {require: tma, defines: {HAS_REDUX: 1}}
      - {require: fp16, defines: {HAS_REDUX: 0}}
