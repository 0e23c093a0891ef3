# fp8 GEMMs with a scale for each token and each channel. Their output and attention stay bf16.
name: llama-3-8b-fp8
targets: [l4, h100]
model: models/llama-3-8b.json
dtype: fp8
require: [fp8]
