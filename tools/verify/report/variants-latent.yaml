# With `build --every-variant`: latent attention and its indexer, on one target for each size of shared memory.
targets: [sm_75, sm_80, sm_89, sm_90]
dtype: f16
tokens: {max: 256}
context: 1200
ops:
  - {name: latent, latent_attention: {heads: 20, head_dim: 576, latent_dim: 512, scale: 0.0625}}
  - {name: listed, weight_dtype: fp8, latent_attention: {heads: 64, head_dim: 320, latent_dim: 256, scale: 0.09, top_k: 600}}
  - {name: indexer, indexer: {heads: 32, head_dim: 128, top_k: 100}}
