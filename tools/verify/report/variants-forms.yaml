# With `build --every-variant`: attention's other forms and its widest heads, on one target of each kind of code.
targets: [sm_75, sm_90, sm_100, sm_120]
dtype: bf16
tokens: {max: 512}
context: 2304
overrides:
  sm_75: {dtype: f16}
ops:
  - {name: images, attention: {heads: 4, kv_heads: 2, head_dim: 64, window: 200, spans: true, sinks: true}}
  - {name: local, weight_dtype: fp8, attention: {heads: 3, kv_heads: 1, head_dim: 32, window: 65, chunk: 300, causal: false}}
  - {name: wide, attention: {heads: 8, kv_heads: 1, head_dim: 512}}
