# With `build --every-variant`: the grouped GEMM's variants on dense weights, on one target of each kind of code.
targets: [sm_75, sm_80, sm_90]
dtype: bf16
overrides: {sm_75: {dtype: f16}}
prefix_continuation_bit_exact: false
tokens: {max: 512}
ops:
  - {name: up, grouped_gemm: {n: 520, k: 2048, experts: 512, top_k: 10}}
  - {name: absorb, grouped_gemm: {n: 264, k: 128, experts: 16, grouping: by_head}}
