# With `build --every-variant`: every format of quantised weights.
targets: [sm_75, sm_86, sm_89, sm_90, sm_100, sm_120]
dtype: bf16
overrides: {sm_75: {dtype: f16}}
prefix_continuation_bit_exact: false
tokens: {max: 1024}
ops:
  - {name: awq, gemm: {n: 576, k: 2880, weight_format: int4, group_size: 128, zero_points: true}}
  - {name: gptq, gemm: {n: 1032, k: 3420, weight_format: int4, group_size: 32, act_order: true}}
  - {name: int8, gemm: {n: 576, k: 2880, weight_format: int8, group_size: 64, zero_points: true}}
  - {name: w8a8, gemm: {n: 576, k: 3420, weight_format: int8, activation_scales: token}}
  - {name: fp8, gemm: {n: 576, k: 2880, weight_format: fp8, activation_scales: static}}
  - {name: fp8_block, gemm: {n: 576, k: 2880, weight_format: fp8_block, activation_scales: block_ue8m0}}
  - {name: nvfp4, gemm: {n: 576, k: 2880, weight_format: nvfp4}}
  - {name: mxfp4, gemm: {n: 576, k: 2880, weight_format: mxfp4}}
  - {name: mxfp8, gemm: {n: 576, k: 2880, weight_format: mxfp8}}
