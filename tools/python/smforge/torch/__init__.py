"""Every operation as a PyTorch operator. Importing this registers torch.ops.smforge.

y = smforge.torch.gemm(x, weight, bias)
logprobs = smforge.torch.log_softmax(logits)
"""

from ._functions import activation, attention, cache_write, gemm, log_softmax, norm, pack, quantize, rotary
from ._grouped import grouped_gemm, pack_experts
from ._latent import indexer, latent_attention
from ._packed import PackedWeight
from ._packed_experts import PackedExperts
from ._recurrent import convolution, recurrence
from ._routing import combine, routing
from ._runner import Runner

__all__ = [
    "PackedExperts",
    "PackedWeight",
    "Runner",
    "activation",
    "attention",
    "cache_write",
    "combine",
    "convolution",
    "gemm",
    "grouped_gemm",
    "indexer",
    "latent_attention",
    "log_softmax",
    "norm",
    "pack",
    "pack_experts",
    "quantize",
    "recurrence",
    "rotary",
    "routing",
]

PackedExperts.__module__ = PackedWeight.__module__ = Runner.__module__ = __name__
