# A GEMM of smforge's, and a kernel of your own that picks each row's token from its logits.
name: greedy-head
targets: [sm_75, sm_86, sm_90]
dtype: f16
tokens: {max: 16}
ops:
  - {name: lm_head, gemm: {n: 32000, k: 1024}}
kernels:
  - name: argmax
    source: kernels/argmax.cu
    defines: {THREADS: 128}
    alternatives:
      - {require: SubgroupReduce, defines: {HAS_REDUX: 1}}
      - {defines: {HAS_REDUX: 0}}
