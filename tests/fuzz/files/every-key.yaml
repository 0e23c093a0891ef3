%YAML 1.1
---
# The keys and the YAML that the profiles in configs/ do not use.
version: 1
name: "every key"
text_only: yes
trust_model_type: off
x-shared: &shared {dtype: half, tokens: {max: 1_6, opt: [1, "8"]}}
targets:
  - sm_80
  - probe.json
model: models/llama-3-8b.json
<<: *shared
context: 0x400
kv_cache_dtype: auto
tensor_parallel: 2
prefix_continuation_bit_exact: no
require: tensor_cores
exclude: ['*_s3']
min_driver: 580
ptx: True
overrides:
  sm_80: {<<: *shared, timings: timings.json}
ops:
  - name: !!str extra
    attention: {heads: 2, head_dim: 64, scale: 1.25e-1, causal: off}
