# With `build --every-variant`: every fp8 kernel variant.
targets: [sm_89, sm_90, sm_100, sm_120]
dtype: fp8
require: [fp8]
prefix_continuation_bit_exact: false
tokens: {max: 1024}
ops:
  - {name: gemm, gemm: {n: 1032, k: 4096}}
