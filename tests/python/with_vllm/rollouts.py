"""Runs in a process of its own. Serves each job's model with real vLLM, and saves what it answered.

usage: rollouts.py JOBS.json RESULTS.json
"""

import json
import sys
import traceback
from pathlib import Path
from unittest.mock import Mock

import torch
from vllm import LLM, SamplingParams
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.model_executor.layers.fused_moe import config as experts_config
from vllm.model_executor.models import registry

BUDGET, PAGE = 128, 64
DEFAULTS = {
    "enforce_eager": True,
    "max_model_len": 256,
    "max_num_batched_tokens": BUDGET,
    "max_num_seqs": 4,
    "num_gpu_blocks_override": 24,
}


def generated(llm, prompts, steps, keeps_cache=False):
    """The tokens and logprobs that follow the last prompt."""
    if not keeps_cache:
        assert llm.reset_prefix_cache()
    sampling = SamplingParams(temperature=0, max_tokens=steps, logprobs=0, ignore_eos=True, detokenize=False)
    result = llm.generate([{"prompt_token_ids": each} for each in prompts], sampling, use_tqdm=False)[-1]
    may_hit = keeps_cache and llm.llm_engine.vllm_config.cache_config.enable_prefix_caching
    assert (result.num_cached_tokens >= PAGE) == may_hit
    answer = result.outputs[0]
    return [
        [token, step[token].logprob] for token, step in zip(answer.token_ids, answer.logprobs, strict=True)
    ]


def rescored(llm, prompt, tokens):
    assert llm.reset_prefix_cache()
    sampling = SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=0, detokenize=False)
    (result,) = llm.generate([{"prompt_token_ids": prompt + tokens}], sampling, use_tqdm=False)
    return [
        [token, step[token].logprob]
        for token, step in zip(tokens, result.prompt_logprobs[len(prompt) :], strict=True)
    ]


def ways_to_serve(llm, prompt, steps):
    alone = generated(llm, [prompt], steps)
    return {
        "alone": alone,
        "on a prefix-cache hit": generated(llm, [prompt], steps, keeps_cache=True),
        "in a batch": generated(llm, [prompt[5:8], prompt[9:26], prompt], steps),
        "in chunks": generated(llm, [prompt[::-1] + prompt[: BUDGET - len(prompt) - 37], prompt], steps),
        "rescored": rescored(llm, prompt, [token for token, _ in alone]),
    }


def answer(job):
    try:
        llm = LLM(job["model"], skip_tokenizer_init=True, **DEFAULTS | job.get("options", {}))
    except Exception as refusal:
        traceback.print_exc()
        cleanup_dist_env_and_memory()
        return {"refusal": f"{type(refusal).__name__}: {refusal}"}
    result = {"first": ways_to_serve(llm, job["prompt"], job["steps"])}
    if "reload" in job:
        llm.collective_rpc("reload_weights", kwargs={"weights_path": job["reload"]})
        result["reloaded"] = ways_to_serve(llm, job["prompt"], job["steps"])
    if "refused reload" in job:
        try:
            llm.collective_rpc("reload_weights", kwargs={"weights_path": job["refused reload"]})
        except Exception as refusal:
            result["reload's refusal"] = str(refusal)
        result["after the refusal"] = ways_to_serve(llm, job["prompt"], job["steps"])
    llm.llm_engine.engine_core.shutdown()
    return result


if __name__ == "__main__":
    registry._run_in_subprocess = lambda inspect: inspect()  # which would import vLLM again for each family
    torch.accelerator.empty_cache = torch.accelerator.empty_host_cache = lambda: None  # they need a GPU
    FixFunctionalizationPass.__call__ = lambda *_: (
        None
    )  # it only rewrites vLLM's CUDA operators, and needs them
    # Experts without a gate are for the platforms that vLLM knows by name.
    experts_config.current_platform = Mock(wraps=experts_config.current_platform, is_xpu=lambda: True)
    for name in ("qwen2_vl.image_processing_qwen2_vl", "qwen3_vl.video_processing_qwen3_vl"):
        sys.modules[f"transformers.models.{name}"] = Mock()  # Qwen3.5 imports them, and they need torchvision
    jobs = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps({name: answer(job) for name, job in jobs.items()}))
