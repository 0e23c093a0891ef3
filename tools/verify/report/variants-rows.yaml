# With `build --every-variant`: every row kernel, in shapes that reach each of its paths.
targets: [sm_75, sm_80, sm_90, sm_120]
dtype: bf16
tokens: {max: 1024}
ops:
  - {name: rms, norm: {width: 4096}}
  - {name: wider_than_registers, norm: {width: 8200, type: layer, epsilon: 1e-6}}
  - {name: per_head, norm: {width: 128, heads: 5, weight_plus_one: true}}
  - {name: odd_width, dtype: f16, norm: {width: 1101, heads: 3, type: layer, weight_per_head: true}}
  - {name: halves, rotary: {heads: 32, kv_heads: 8, head_dim: 128}}
  - {name: partial, dtype: f32, rotary: {heads: 3, head_dim: 80, rotary_dim: 20, interleaved: true}}
  - {name: interleaved, dtype: f16, rotary: {heads: 3, head_dim: 80, rotary_dim: 32, interleaved: true}}
  - {name: silu, activation: {width: 5632, function: silu, gated: true}}
  - {name: gelu, dtype: f32, activation: {width: 3072, function: gelu}}
  - {name: gelu_tanh, activation: {width: 3001, function: gelu_tanh, gated: true}}
  - {name: relu, dtype: f16, activation: {width: 63, function: relu}}
  - {name: squared_relu, activation: {width: 1856, function: relu2}}
  - {name: output_gate, dtype: f32, activation: {width: 256, function: sigmoid, gated: true, limit: 10}}
  - {name: swiglu_oai, activation: {width: 2880, function: swiglu_oai, gated: true, limit: 7, interleaved: true}}
  - {name: cache_write, cache_write: {kv_heads: 3, head_dim: 64}}
  - {name: quantize, quantize: {width: 8968}}
  - {name: logprobs, log_softmax: {width: 262208}}
  - {name: odd_vocabulary, dtype: f16, log_softmax: {width: 50257}}
  - {name: few_classes, dtype: f32, log_softmax: {width: 12}}
  - {name: fp8_write, weight_dtype: fp8, cache_write: {kv_heads: 3, head_dim: 72}}
  - {name: odd_fp8_write, dtype: f32, weight_dtype: fp8, cache_write: {kv_heads: 2, head_dim: 7}}
