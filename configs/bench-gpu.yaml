# Llama 3 8B with limits that take every case of `smforge bench`.
targets: current
model: models/llama-3-8b.json
tokens: {max: 16384, opt: [1, 2048]}
context: 131072
overrides:
  sm_75: {dtype: f16}
