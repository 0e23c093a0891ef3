# With `build --every-variant`: the grouped GEMM's variants, for each way of reading x and of multiplying.
targets: [sm_75, sm_89, sm_90, sm_100]
dtype: bf16
overrides: {sm_75: {dtype: f16}}
prefix_continuation_bit_exact: false
tokens: {max: 512}
ops:
  - {name: dense, grouped_gemm: {n: 264, k: 2048, experts: 512, top_k: 10}}
  - {name: heads, grouped_gemm: {n: 264, k: 128, experts: 16, grouping: by_head}}
  - {name: gptq, grouped_gemm: {n: 264, k: 2052, experts: 6, top_k: 2, weight_format: int4, group_size: 32, zero_points: true, act_order: true}}
  - {name: fp8_block, grouped_gemm: {n: 264, k: 2048, experts: 9, top_k: 3, grouping: by_choice, weight_format: fp8_block, activation_scales: block}}
