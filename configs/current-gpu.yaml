# For the GPU in this machine, planned with its own SM count and bandwidth.
targets: current
model: models/llama-3-8b.json
tokens: {max: 4096, opt: [1, 2048]}
overrides:
  sm_75: {dtype: f16}
