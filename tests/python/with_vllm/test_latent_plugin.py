"""Models with latent attention inside real vLLM, beside the patched transformers model."""

import pytest
import torch
from models import make
from quantisers import LATENT, written
from serving import COMPILED, PROMPT, assert_equals_the_trainer, run_vllm

FAMILIES = ["deepseek_v2", "deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa"]


def job(place, **options):
    return {"model": str(place), "prompt": PROMPT, "steps": 3, "options": options}


def saved(folder, family, dtype=torch.bfloat16, **changes):
    place = folder / f"{family}-{len(list(folder.iterdir()))}"
    if family != "deepseek_v2":  # real configs say so, and vLLM reads it
        changes |= {"topk_method": "noaux_tc", "scoring_func": "sigmoid"}
    make(family, dtype, **changes).save_pretrained(place)
    return place


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    jobs = {family: job(saved(folder, family)) for family in FAMILIES}
    jobs["deepseek_v3"]["reload"] = str(saved(folder, "deepseek_v3", initializer_range=0.07))
    jobs |= {name: job(written(LATENT) / name, dtype="bfloat16") for name in LATENT}
    jobs["f16"] = job(jobs["awq-latent"]["model"])
    jobs["compiled"] = job(
        saved(folder, "deepseek_v32", num_hidden_layers=1), kv_cache_dtype="fp8", **COMPILED
    )
    jobs["transformers' code"] = job(jobs["deepseek_v3"]["model"], model_impl="transformers")
    jobs["normalised"] = job(saved(folder, "deepseek_v2", norm_topk_prob=True))
    jobs["sigmoid"] = job(saved(folder, "deepseek_v2", scoring_func="sigmoid"))
    jobs["neighbours"] = job(saved(folder, "deepseek_v32", indexer_rope_interleave=True))
    return run_vllm(folder, jobs)


@pytest.mark.parametrize("name", [*FAMILIES, *LATENT])
def test_every_way_to_serve_gives_the_trainers_logprobs(one_rank, name):
    assert_equals_the_trainer(one_rank[name], dtype=torch.bfloat16)


def test_so_does_a_compiled_model_with_an_fp8_cache(one_rank):
    assert_equals_the_trainer(one_rank["compiled"], kv_cache_dtype="fp8")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("transformers' code", "in vLLM's transformers backend"),
        ("f16", "rescales for float16"),
        ("normalised", "norm_topk_prob: True"),
        ("sigmoid", "scoring_func: sigmoid"),
        ("neighbours", "indexer_rope_interleave: True"),
    ],
)
def test_what_would_round_otherwise_is_refused(one_rank, name, cause):
    assert cause in one_rank[name]["refusal"]


def test_two_ranks_give_the_same_bits(tmp_path):
    jobs = {
        "indexed": job(saved(tmp_path, "glm_moe_dsa", torch.float32), tensor_parallel_size=2, dtype="float32")
    }
    assert_equals_the_trainer(run_vllm(tmp_path, jobs)["indexed"])
