# Llama 3 8B in f32, for `smforge bench --on cpu`. Every engine has a plan for the CPU, whatever its targets.
targets: sm_80
model: models/llama-3-8b.json
dtype: f32
