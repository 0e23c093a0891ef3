tokens: {max: 8}
ops:
  - {name: projection, gemm: {n: 64, k: 64}}
