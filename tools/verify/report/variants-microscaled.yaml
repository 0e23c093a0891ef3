# With `build --every-variant`: NVFP4, MXFP4 and MXFP8 with x quantised too, dense and grouped.
targets: [sm_100, sm_120]
dtype: bf16
prefix_continuation_bit_exact: false
tokens: {max: 512}
ops:
  - {name: nvfp4, gemm: {n: 576, k: 2880, weight_format: nvfp4, activation_scales: nvfp4}}
  - {name: mxfp4, gemm: {n: 576, k: 2880, weight_format: mxfp4, activation_scales: mxfp4}}
  - {name: mxfp8, gemm: {n: 520, k: 2091, weight_format: mxfp8, activation_scales: mxfp8}}
  - {name: nvfp4_experts, grouped_gemm: {n: 264, k: 2080, experts: 16, top_k: 4, weight_format: nvfp4, activation_scales: nvfp4}}
  - {name: mxfp4_experts, grouped_gemm: {n: 264, k: 2091, experts: 16, top_k: 4, grouping: by_choice, weight_format: mxfp4, activation_scales: mxfp4}}
  - {name: mxfp8_experts, grouped_gemm: {n: 264, k: 2080, experts: 16, top_k: 4, weight_format: mxfp8, activation_scales: mxfp8}}
