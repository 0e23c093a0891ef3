# Latent attention for `smforge bench`: DeepSeek V3 on one of eight ranks, and V3.2's indexer and listed keys.
targets: [sm_80, sm_90, sm_120]
dtype: bf16
tokens: {max: 4096}
context: 32768
ops:
  - {name: latent, latent_attention: {heads: 16, head_dim: 576, latent_dim: 512, scale: 0.1352}}
  - {name: listed, latent_attention: {heads: 16, head_dim: 576, latent_dim: 512, scale: 0.1352, top_k: 2048}}
  - {name: indexer, indexer: {heads: 64, head_dim: 128, top_k: 2048}}
