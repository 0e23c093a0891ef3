"""The sampler's log-softmax."""

import importlib
from functools import partial

import torch
from torch import Tensor

from ..torch import Runner, log_softmax
from ._hooks import find

_NAME = "compute_token_logprobs"
_CPU_HOMES = ("vllm.v1.worker.cpu.logprob",)
_GPU_HOMES = ("vllm.v1.worker.gpu.sample.logprob", "vllm.v1.worker.gpu.sample.prompt_logprob")
_ROWS_AT_ONCE = 64  # vLLM sets no memory aside for whole rows of logprobs


def compute_token_logprobs(runner: Runner, logits: Tensor, token_ids: Tensor) -> Tensor:
    parts = zip(logits.split(_ROWS_AT_ONCE), token_ids.long().split(_ROWS_AT_ONCE), strict=True)
    return torch.cat([log_softmax(rows, runner).gather(-1, ids) for rows, ids in parts])


def serve(runner: Runner, memory: torch.device) -> None:
    for home in _GPU_HOMES + (_CPU_HOMES if memory.type == "cpu" else ()):
        find(home, _NAME)
        setattr(importlib.import_module(home), _NAME, partial(compute_token_logprobs, runner))
