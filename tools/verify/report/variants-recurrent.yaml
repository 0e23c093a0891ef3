# With `build --every-variant`: the kernels of recurrent layers, in shapes that reach each of their paths.
targets: [sm_75, sm_80, sm_90, sm_120]
dtype: bf16
tokens: {max: 4096}
ops:
  - {name: convolution, convolution: {width: 8192, taps: 4}}
  - {name: odd_width, dtype: f16, convolution: {width: 203, taps: 2}}
  - {name: many_taps, dtype: f32, convolution: {width: 520, taps: 7}}
  - {name: gated_delta, recurrence: {rule: gated_delta, heads: 32, kv_heads: 16, head_dim: 128, value_dim: 128}}
  - {name: odd_heads, dtype: f16, recurrence: {rule: gated_delta, heads: 3, head_dim: 40, value_dim: 56}}
  - {name: mamba2, recurrence: {rule: mamba2, heads: 64, kv_heads: 8, head_dim: 128, value_dim: 64}}
  - name: large_state
    dtype: f32
    recurrence: {rule: mamba2, heads: 2, kv_heads: 1, head_dim: 256, value_dim: 8, step_min: 0.01, step_max: 0.5}
  - {name: gate_after, norm: {width: 128, heads: 32, gate: after}}
  - {name: gate_before, norm: {width: 8200, heads: 2, weight_per_head: true, gate: before}}
  - {name: odd_gate, dtype: f16, norm: {width: 77, type: layer, gate: before}}
