"""Quantised checkpoints inside real vLLM, beside the patched transformers model."""

from pathlib import Path
from typing import Any

import pytest
import torch
from quantisers import SMALL, changed_copy, written
from serving import COMPILED, PROMPT, assert_equals_the_trainer, run_vllm

# One of each way to store rows, to fuse them, and to scale the cache.
ONE_RANK = [
    "awq",
    "awq-falcon",
    "gptq",
    "gptq-v2",
    "gptq-act-order",
    "ct-int4-zeros",
    "modelopt-fp8",
    "modelopt-nvfp4",
]
TWO_RANKS = ["awq", "ct-fp8-channel", "ct-fp8-block", "ct-mixed"]
SCALES = "model.layers.1.self_attn.k_proj.scales"
DOWN_PROJ = [f"model.layers.1.mlp.down_proj.{last}" for last in ("qweight", "qzeros", "scales")]


@pytest.fixture(scope="module")
def folder() -> Path:
    return written(SMALL)


def job(place: Path, **options: object) -> dict[str, Any]:
    return {"model": str(place), "prompt": PROMPT, "steps": 3, "options": options}


@pytest.fixture(scope="module")
def one_rank(folder: Path, tmp_path_factory: pytest.TempPathFactory) -> Any:
    scratch = tmp_path_factory.mktemp("vllm")
    dense = changed_copy(folder / "gptq", scratch / "no settings", {})
    (dense / "quantize_config.json").unlink()
    jobs = {name: job(folder / name) for name in ONE_RANK} | {
        "fp8 cache": job(folder / "ct-int4", kv_cache_dtype="fp8", quantization="compressed-tensors"),
        "16-bit cache": job(folder / "ct-fp8-static", kv_cache_dtype="bfloat16"),
        "compiled": job(folder / "ct-mixed", kv_cache_dtype="fp8", **COMPILED),
        "no scales": job(changed_copy(folder / "awq", scratch / "no scales", {SCALES: None})),
        "no layer": job(changed_copy(folder / "awq", scratch / "no layer", dict.fromkeys(DOWN_PROJ))),
        "at load": job(dense, quantization="fp8"),
        "e5m2": job(folder / "awq", kv_cache_dtype="fp8_e5m2"),
    }
    jobs["gptq"]["refused reload"] = jobs["gptq"]["model"]
    return run_vllm(scratch, jobs)


@pytest.mark.parametrize("name", ONE_RANK)
def test_every_way_to_serve_gives_the_trainers_logprobs(one_rank: Any, name: str) -> None:
    assert_equals_the_trainer(one_rank[name])


@pytest.mark.parametrize("name", ["fp8 cache", "16-bit cache", "compiled"])
def test_kv_cache_dtype_overrides_the_checkpoint(one_rank: Any, name: str) -> None:
    assert_equals_the_trainer(one_rank[name], kv_cache_dtype=one_rank[name]["options"]["kv_cache_dtype"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no scales", SCALES),
        ("no layer", "layers.1.mlp.down_proj"),
        ("at load", "--quantization"),
        ("e5m2", "kv_cache_dtype"),
    ],
)
def test_it_refuses_to_start(one_rank: Any, name: str, cause: str) -> None:
    assert cause in one_rank[name]["refusal"]


def test_a_reload_is_refused_and_leaves_the_model_as_it_was(one_rank: Any) -> None:
    assert "restart vLLM" in one_rank["gptq"]["reload's refusal"]
    assert one_rank["gptq"]["after the refusal"] == one_rank["gptq"]["first"]


def test_two_ranks_give_the_same_bits(folder: Path, tmp_path: Path) -> None:
    jobs = {name: job(folder / name, tensor_parallel_size=2) for name in TWO_RANKS}
    for result in run_vllm(tmp_path, jobs).values():
        assert_equals_the_trainer(result)


def test_a_card_that_quantises_x_gives_the_trainers_logprobs(folder: Path, tmp_path: Path) -> None:
    """The first has a static scale for each fused module, and the second blocks that cannot be fused."""
    jobs = {name: job(folder / name) | {"steps": 2} for name in ("fp8-tensor", "ct-fp8-block")}
    for result in run_vllm(tmp_path, jobs, SMFORGE_VLLM_DEVICE="sim:h100").values():
        assert_equals_the_trainer(result, "sim:h100")


def test_nvfp4_quantises_x_by_the_trainers_input_scales(folder: Path, tmp_path: Path) -> None:
    jobs = {"nvfp4": job(folder / "ct-nvfp4") | {"steps": 2}}
    results = run_vllm(tmp_path, jobs, SMFORGE_VLLM_DEVICE="sim:rtx-5090")
    assert_equals_the_trainer(results["nvfp4"], "sim:rtx-5090")


def test_a_split_inside_a_word_is_refused() -> None:
    from smforge import UnsupportedError
    from smforge._models.shards import take_rows

    layer = {"up.qweight": torch.zeros(32, 3, dtype=torch.int32)}
    with pytest.raises(UnsupportedError, match="up.qweight holds 8 rows in a word.*tensor_parallel_size"):
        take_rows(layer, range(12, 24), 24, {"weight_format": "int4"})
