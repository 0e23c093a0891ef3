"""Models with recurrent layers inside real vLLM, beside the patched transformers model."""

import pytest
import torch
from models import FAMILIES, make
from recurrent import save_with_fp8_projections
from serving import COMPILED, PROMPT, assert_equals_the_trainer, run_vllm

# A page must hold a state, and the prompt must fill a page to hit the prefix cache.
GRANITE = {"mamba_d_state": 8}
DENSE_GRANITE = GRANITE | {"num_local_experts": 0}
SERVED = ["qwen3_next", "qwen3_5", "granite", "nemotron_h", "quantised", "compiled", "without prefix caching"]


def job(place, **options):
    return {"model": str(place), "prompt": PROMPT, "steps": 3, "options": options}


def saved(folder, family, dtype=torch.bfloat16, quantised=False, **changes):
    place, model = folder / f"{family}-{len(list(folder.iterdir()))}", make(family, dtype, **changes)
    if quantised:
        return save_with_fp8_projections(model, place)
    model.save_pretrained(place)
    return place


def qwen3_5_text(folder, **options):
    return saved(folder, "qwen3_5_text", **FAMILIES["qwen3_5"], **options)


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    nemotron = saved(folder, "nemotron_h")
    jobs = {
        "qwen3_next": job(saved(folder, "qwen3_next")),
        "qwen3_5": job(saved(folder, "qwen3_5"), language_model_only=True),
        "granite": job(saved(folder, "granitemoehybrid", **GRANITE)),
        "nemotron_h": job(nemotron) | {"reload": str(saved(folder, "nemotron_h", initializer_range=0.07))},
        "quantised": job(qwen3_5_text(folder, quantised=True)),
        "compiled": job(qwen3_5_text(folder), **COMPILED),
        "without prefix caching": job(nemotron, enable_prefix_caching=False),
        "narrow states": job(nemotron, mamba_ssm_cache_dtype="bfloat16"),
    }
    return run_vllm(folder, jobs)


@pytest.mark.parametrize("name", SERVED)
def test_every_way_to_serve_gives_the_trainers_logprobs(one_rank, name):
    assert_equals_the_trainer(one_rank[name])


def test_states_in_16_bits_are_refused(one_rank):
    assert "--mamba-ssm-cache-dtype float32" in one_rank["narrow states"]["refusal"]


def test_two_ranks_give_the_same_bits(tmp_path):
    """Both ranks have Granite's one group."""
    places = {
        "qwen3_next": saved(tmp_path, "qwen3_next"),
        "granite": saved(tmp_path, "granitemoehybrid", quantised=True, **DENSE_GRANITE),
    }
    jobs = {name: job(place, tensor_parallel_size=2) for name, place in places.items()}
    for result in run_vllm(tmp_path, jobs).values():
        assert_equals_the_trainer(result)
