# Experts beside dense GEMMs of one expert's shape, for `smforge bench`. Their sizes are those of Qwen3-30B-A3B,
# Mixtral 8x7B, gpt-oss-20b and one of DeepSeek V3's eight ranks.
targets: [sm_80, sm_89, sm_90, sm_100, sm_120]
dtype: bf16
tokens: {max: 8192, opt: [1, 16, 2048]}
ops:
  - {name: qwen_up, grouped_gemm: {n: 1536, k: 2048, experts: 128, top_k: 8}}
  - {name: qwen_up_dense, gemm: {n: 1536, k: 2048}}
  - {name: mixtral_down, grouped_gemm: {n: 4096, k: 14336, experts: 8, top_k: 2, grouping: by_choice}}
  - {name: mixtral_down_dense, gemm: {n: 4096, k: 14336}}
  - {name: gpt_oss_up, grouped_gemm: {n: 5760, k: 2880, experts: 32, top_k: 4, weight_format: mxfp4}}
  - {name: gpt_oss_up_dense, gemm: {n: 5760, k: 2880, weight_format: mxfp4}}
  - name: qwen_nvfp4_up
    grouped_gemm: {n: 1536, k: 2048, experts: 128, top_k: 8, weight_format: nvfp4, activation_scales: nvfp4}
  - {name: qwen_nvfp4_up_dense, gemm: {n: 1536, k: 2048, weight_format: nvfp4, activation_scales: nvfp4}}
  - name: deepseek_up
    grouped_gemm: {n: 512, whole_n: 4096, k: 7168, experts: 256, top_k: 8, weight_format: fp8_block, activation_scales: block}
  - {name: deepseek_up_dense, gemm: {n: 512, whole_n: 4096, k: 7168, weight_format: fp8_block, activation_scales: block}}
  - {name: qwen_routing, dtype: f32, routing: {experts: 128, top_k: 8, normalize: true}}
  - name: deepseek_routing
    dtype: f32
    routing: {experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, normalize: true, scale: 2.5}
  - {name: qwen_combine, combine: {width: 2048, top_k: 8}}
