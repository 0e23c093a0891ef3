# bench-gpu.yaml without bit-exactness, for `smforge bench --against`.
targets: current
model: models/llama-3-8b.json
tokens: {max: 16384, opt: [1, 2048]}
context: 131072
prefix_continuation_bit_exact: false
overrides:
  sm_75: {dtype: f16}
