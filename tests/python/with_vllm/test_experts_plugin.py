"""Models with experts inside real vLLM, beside the patched transformers model."""

import pytest
import torch
from models import make
from quantisers import GPT_OSS, written
from serving import COMPILED, PROMPT, assert_equals_the_trainer, run_vllm

# vLLM runs transformers' code for the first three, and its own for the others.
FAMILIES = ["qwen2_moe", "phimoe", "minimax_m2", "qwen3_moe", "granitemoe", "glm4_moe"]
QUANTISED = ["gptq-act-order-experts", "ct-mixed-experts", "fp8-stacks"]


def job(place, **options):
    return {"model": str(place), "prompt": PROMPT, "steps": 3, "options": options}


def saved(folder, family, dtype=torch.bfloat16, **changes):
    place = folder / f"{family}-{len(list(folder.iterdir()))}"
    make(family, dtype, **changes).save_pretrained(place)
    return place


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    jobs = {family: job(saved(folder, family)) for family in FAMILIES}
    jobs["qwen3_moe"]["reload"] = str(saved(folder, "qwen3_moe", initializer_range=0.07))
    jobs |= {name: job(written(QUANTISED) / name) for name in QUANTISED}
    jobs["compiled"] = job(
        saved(folder, "glm4_moe", num_hidden_layers=1, first_k_dense_replace=0), **COMPILED
    )
    jobs["expert parallel"] = job(jobs["qwen3_moe"]["model"], enable_expert_parallel=True)
    return run_vllm(folder, jobs)


@pytest.mark.parametrize("name", [*FAMILIES, *QUANTISED, "compiled"])
def test_every_way_to_serve_gives_the_trainers_logprobs(one_rank, name):
    assert_equals_the_trainer(one_rank[name])


def test_expert_parallelism_is_refused(one_rank):
    assert "smforge cannot serve expert parallelism" in one_rank["expert parallel"]["refusal"]


def test_two_ranks_give_the_same_bits(tmp_path):
    jobs = {
        "dense": job(saved(tmp_path, "qwen2_moe", torch.float32), tensor_parallel_size=2, dtype="float32"),
        "biased": job(saved(tmp_path, "gpt_oss", **GPT_OSS), tensor_parallel_size=2),
    } | {
        name: job(written([name]) / name, tensor_parallel_size=2) for name in ("awq-experts", "mxfp4-stacks")
    }
    jobs["dense"]["reload"] = str(saved(tmp_path, "qwen2_moe", torch.float32, initializer_range=0.07))
    for result in run_vllm(tmp_path, jobs).values():
        assert_equals_the_trainer(result)
