# Attention's other forms in their models' shapes, for `smforge bench`.
targets: [sm_75, sm_80, sm_86, sm_89, sm_90, sm_100, sm_120]
dtype: bf16
tokens: {max: 4096}
context: 32768
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: gpt_oss, attention: {heads: 64, kv_heads: 8, head_dim: 64, sinks: true}}
  - {name: llama4, attention: {heads: 40, kv_heads: 8, head_dim: 128, chunk: 8192}}
  - {name: modernbert, attention: {heads: 12, head_dim: 64, window: 65, causal: false}}
  - {name: gemma3, attention: {heads: 32, kv_heads: 16, head_dim: 128, spans: true}}
  - {name: gemma4, attention: {heads: 32, kv_heads: 4, head_dim: 512}}
