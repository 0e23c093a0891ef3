# The cost scripts run on this in CI. sm_90's kernels take tensor maps, and sm_80's do not.
targets: [sm_80, sm_90]
tokens: {max: 8}
ops: [{name: projection, gemm: {n: 64, k: 64}}]
