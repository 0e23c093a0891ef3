# Each kind, and each form that takes other inputs. Turing's PTX runs on every later card.
targets: [sm_75]
dtype: f16
tokens: {max: 40, opt: [40]}
context: 700
ops:
  - {name: gemm, gemm: {n: 72, k: 520}}
  - {name: gptq, gemm: {n: 40, k: 416, weight_format: int4, group_size: 32, zero_points: true, act_order: true}}
  - {name: grouped, grouped_gemm: {n: 40, k: 128, experts: 20, top_k: 4}}
  - {name: attention, attention: {heads: 4, kv_heads: 2, head_dim: 64, window: 200, spans: true, sinks: true}}
  - {name: latent, latent_attention: {heads: 16, head_dim: 128, latent_dim: 64, scale: 0.1}}
  - {name: listed, weight_dtype: fp8, latent_attention: {heads: 16, head_dim: 128, latent_dim: 64, scale: 0.1, top_k: 600}}
  - {name: indexer, indexer: {heads: 16, head_dim: 64, top_k: 48}}
  - {name: norm, norm: {width: 64, heads: 3, type: layer, gate: after}}
  - {name: rotary, rotary: {heads: 3, kv_heads: 1, head_dim: 64, rotary_dim: 32}}
  - {name: activation, activation: {width: 200, function: gelu_tanh, gated: true}}
  - {name: cache_write, weight_dtype: fp8, cache_write: {kv_heads: 2, head_dim: 64}}
  - {name: quantize, quantize: {width: 264}}
  - {name: log_softmax, log_softmax: {width: 5000}}
  - {name: routing, routing: {experts: 64, top_k: 6, scoring: sigmoid, groups: 8, top_groups: 3, normalize: true}}
  - {name: combine, combine: {width: 136, top_k: 4}}
  - {name: convolution, convolution: {width: 136, taps: 4}}
  - {name: delta, recurrence: {rule: gated_delta, heads: 6, kv_heads: 3, head_dim: 32, value_dim: 40}}
  - {name: mamba2, recurrence: {rule: mamba2, heads: 4, kv_heads: 1, head_dim: 32, value_dim: 16}}
