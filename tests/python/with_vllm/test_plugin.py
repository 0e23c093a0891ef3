"""The plug-in inside real vLLM, beside the patched transformers model."""

import subprocess
import sys

import huggingface_hub
import pytest
import torch
from models import SMOLLM2, make
from serving import COMPILED, PROMPT, assert_equals_the_trainer, environment, run_vllm, trainers_logprobs

import smforge.transformers

IN_VLLMS_OWN_CODE = ["qwen3", "mistral", "gemma2", "gemma3_text", "granite", "glm4", "gpt2"]
FAMILIES = ["llama", "qwen2", "phi3", "olmo2", "cohere2", "opt", "falcon", "ministral3", *IN_VLLMS_OWN_CODE]
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
DYNAMIC = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 8.0}
LONGROPE = DYNAMIC | {
    "rope_type": "longrope",
    "short_factor": [1.0] * 16,
    "long_factor": [1.0 + index for index in range(16)],
    "original_max_position_embeddings": 64,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vllm")


def job(folder, family, dtype=torch.bfloat16, reloads=False, options=None, **changes):
    place = folder / f"{family}-{len(list(folder.iterdir()))}"
    model = make(family, dtype, **changes)
    model.save_pretrained(place)
    described = {
        "model": str(place),
        "prompt": PROMPT,
        "steps": 6,
        "options": {"dtype": str(dtype).removeprefix("torch.")} | (options or {}),
    }
    if reloads:
        smforge.transformers.patch(model)
        model(torch.tensor([PROMPT]), labels=torch.tensor([PROMPT])).loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.5).step()
        model.save_pretrained(place / "trained")
        described["reload"] = str(place / "trained")
    return described


def smollm2_job():
    place = huggingface_hub.snapshot_download(SMOLLM2, allow_patterns=["config.json", "model.safetensors"])
    return {"model": place, "prompt": PROMPT, "steps": 16}


@pytest.fixture(scope="module")
def one_rank(folder):
    jobs = {family: job(folder, family, reloads=family in ("llama", "qwen3")) for family in FAMILIES}
    jobs |= {
        "smollm2": smollm2_job(),
        "llama in f32": job(folder, "llama", torch.float32, rope_parameters=LLAMA_3),
        "qwen3 in f32": job(folder, "qwen3", torch.float32, rope_parameters=LLAMA_3),
        "lora": job(folder, "qwen3", options={"enable_lora": True}),
        "f32 head": job(folder, "qwen3", options={"hf_overrides": {"head_dtype": "float32"}}),
        "mish": job(folder, "llama", hidden_act="mish"),
        "alibi": job(folder, "bloom"),
        "dynamic": job(folder, "llama", rope_parameters=DYNAMIC, max_position_embeddings=64),
        "longrope": job(folder, "llama", rope_parameters=LONGROPE),
        "long factors": job(
            folder, "llama", rope_parameters=LONGROPE | {"short_factor": LONGROPE["long_factor"]}
        ),
    }
    return run_vllm(folder, jobs)


@pytest.mark.parametrize("name", [*FAMILIES, "smollm2", "llama in f32", "qwen3 in f32", "long factors"])
def test_every_way_to_serve_gives_the_trainers_logprobs(one_rank, name):
    assert_equals_the_trainer(one_rank[name])


def test_it_logs_what_it_serves(one_rank):
    assert any(
        " serves " in line and " 30 Attention," in line for line in one_rank["smollm2"]["log"].splitlines()
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lora", "LoRA"),
        ("f32 head", "logits_processor"),
        ("mish", "layers.0.mlp.act_fn"),
        ("alibi", "ALiBi"),
        ("dynamic", "--max-model-len 64"),
        ("longrope", "set short_factor"),
    ],
)
def test_it_refuses_to_start_where_it_misses_a_layer(one_rank, name, cause):
    assert one_rank[name]["refusal"].startswith("UnsupportedError") and cause in one_rank[name]["refusal"]


def test_without_the_variable_the_bits_differ(folder):
    (result,) = run_vllm(folder, {"control": smollm2_job()}, SMFORGE_VLLM="").values()
    assert result["first"]["rescored"] != result["first"]["alone"]
    assert " serves " not in result["log"]


def test_a_simulated_h100_in_the_engines_own_process(folder):
    jobs = {"qwen3": job(folder, "qwen3", num_hidden_layers=1) | {"steps": 3}}
    results = run_vllm(folder, jobs, SMFORGE_VLLM_DEVICE="sim:h100", VLLM_ENABLE_V1_MULTIPROCESSING="1")
    assert_equals_the_trainer(results["qwen3"], "sim:h100")


def test_any_number_of_ranks_gives_the_same_bits(folder):
    """With four ranks, each of the two KV heads is on two of them."""
    jobs = {
        "llama": job(
            folder,
            "llama",
            torch.float32,
            reloads=True,
            options={"tensor_parallel_size": 2},
            attention_bias=True,
        ),
        "qwen3": job(folder, "qwen3", torch.float32, reloads=True, options={"tensor_parallel_size": 4}),
    }
    for result in run_vllm(folder, jobs).values():
        assert_equals_the_trainer(result)


def test_the_switch_for_speed_gives_close_logprobs_with_other_bits(folder):
    jobs = {"qwen3": job(folder, "qwen3", torch.float32, options={"tensor_parallel_size": 2})}
    (result,) = run_vllm(folder, jobs, SMFORGE_VLLM_ALL_REDUCE="1").values()
    steps = result["first"]["alone"]
    expected = trainers_logprobs(result["model"], steps, None)
    assert steps != expected
    torch.testing.assert_close(torch.tensor(steps), torch.tensor(expected), atol=1e-4, rtol=0)


def test_vllms_compiled_mode_keeps_the_bits(folder):
    jobs = {
        family: job(folder, family, options=COMPILED, num_hidden_layers=1) for family in ("llama", "granite")
    }
    jobs["granite from vLLM's cache"] = jobs["granite"]
    for result in run_vllm(folder, jobs).values():
        assert_equals_the_trainer(result)
        assert "Dynamo bytecode transform" in result["log"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("vllm.__version__ = '0.37.0'", "does not know the hooks of vLLM 0.37.0"),
        (
            "import vllm.model_executor.layers.linear as l; del l.RowParallelLinear",
            "RowParallelLinear.forward is missing",
        ),
        ("import os; os.environ['SMFORGE_VLLM'] = 'please'", "SMFORGE_VLLM is 'please'"),
    ],
)
def test_it_refuses_a_vllm_that_it_does_not_know(folder, change, message):
    program = f"import vllm.plugins; {change}; vllm.plugins.load_general_plugins()"
    process = subprocess.run(
        [sys.executable, "-c", program], env=environment(folder), text=True, capture_output=True, check=False
    )
    assert process.returncode != 0 and message in process.stderr


def test_the_example_shows_the_difference(folder):
    place = huggingface_hub.snapshot_download(
        SMOLLM2, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"
    )
    command = [sys.executable, "examples/logprobs.py", "--vllm", "--model", place]
    output = subprocess.run(
        command, env=environment(folder), text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    assert "With smforge, 12 of 12 are equal" in output
    assert "Without smforge" in output and "differs" in output
