"""Sinks, chunks and Gemma 4's text model inside real vLLM, beside the patched transformers model."""

import pytest
import torch
from form_models import decoder
from serving import PROMPT, assert_equals_the_trainer, run_vllm

FP8 = {"kv_cache_dtype": "fp8"}
# vLLM lengthens the pages of narrower layers until they are as large, and a prefix hit needs a whole one.
SHORT_PAGES = {"block_size": 8, "num_gpu_blocks_override": 256}
# Each has a model, its type and changes to its config, and vLLM's options.
JOBS = {
    "sinks": ("gpt_oss", torch.bfloat16, {}, {}),
    "chunks": ("llama4_text+experts", torch.bfloat16, {"attention_chunk_size": 64}, {}),
    "chunks within a page": ("llama4_text", torch.bfloat16, {}, {}),
    "wide heads": ("gemma4_text", torch.float32, {}, SHORT_PAGES),
    "experts beside an MLP": ("gemma4_text+experts", torch.bfloat16, {}, SHORT_PAGES),
    "a shared cache": ("gemma4_text+shared", torch.bfloat16, {}, SHORT_PAGES),
    "a shared fp8 cache": ("gemma4_text+shared", torch.bfloat16, {}, SHORT_PAGES | FP8),
    "fast prefill": ("gemma4_text+shared", torch.bfloat16, {}, {"kv_sharing_fast_prefill": True}),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, jobs = tmp_path_factory.mktemp("forms"), {}
    for number, (name, (model, dtype, changes, options)) in enumerate(JOBS.items()):
        decoder(model, dtype, **changes).save_pretrained(folder / str(number))
        options = {"dtype": str(dtype).removeprefix("torch."), "num_gpu_blocks_override": 64} | options
        jobs[name] = {"model": str(folder / str(number)), "prompt": PROMPT, "steps": 4, "options": options}
    return run_vllm(folder, jobs)


@pytest.mark.parametrize("name", [name for name in JOBS if name != "fast prefill"])
def test_every_way_to_serve_gives_the_trainers_logprobs(results, name):
    assert_equals_the_trainer(results[name], **(FP8 if "fp8" in name else {}))


def test_prefill_that_skips_layers_is_refused(results):
    assert "--kv-sharing-fast-prefill" in results["fast prefill"]["refusal"]
