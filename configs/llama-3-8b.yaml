# One engine for a mixed fleet, from Turing to Blackwell.
targets: [sm_75, sm_80, sm_86, sm_89, sm_90, sm_120]
model: models/llama-3-8b.json
overrides:
  sm_75: {dtype: f16} # Turing's tensor cores have no bf16
