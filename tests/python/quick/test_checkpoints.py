"""Quantised checkpoints' configs, as a build and a loader see them."""

import json
from pathlib import Path

import pytest

import smforge
from smforge import _native

LLAMA = {
    "model_type": "llama",
    "hidden_size": 128,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "vocab_size": 16,
}
UP = ("model.layers.0.mlp.up_proj", "Linear")


def test_a_loader_sees_the_files_beside_a_config(tmp_path: Path) -> None:
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "desc_act": true, "group_size": 32}')
    keys = {
        "weight_format": "int4",
        "group_size": 32,
        "zero_points": False,
        "act_order": True,
        "activation_scales": "none",
    }
    assert _native.module_formats(tmp_path, [UP, ("lm_head", "Linear")]) == {
        "formats": [keys, None],
        "method": "gptq",
        "checkpoint_format": "gptq",
        "fp8_cache": False,
    }
    smforge.build(ops=[{"name": "up", "gemm": {"n": 128, "k": 128, **keys}}], targets="cpu")
    assert _native.module_formats(json.dumps(LLAMA).encode(), [UP])["formats"] == [None]


def test_a_loader_is_refused_what_a_build_is() -> None:
    config = json.dumps(LLAMA | {"quantization_config": {"quant_method": "awq", "version": "gemv"}})
    with pytest.raises(smforge.UnsupportedError, match="version 'gemv'"):
        _native.module_formats(config.encode(), [UP])


def test_the_caches_type_is_a_keyword() -> None:
    with pytest.raises(smforge.InputError, match="kv_cache_dtype is bf16"):
        smforge.build(model=LLAMA, targets="cpu", dtype="f16", kv_cache_dtype="bf16")
