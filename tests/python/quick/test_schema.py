"""The profile's JSON Schema agrees with the reader."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from smforge import _native

jsonschema = pytest.importorskip("jsonschema")
yaml = pytest.importorskip("yaml")

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("SMF_BUILD_DIR", ROOT / "build")) / "smforge"
SCHEMA = json.loads((ROOT / "configs/profile.schema.json").read_text())
GEMM = "ops: [{name: a, gemm: {n: 16, k: 16}}]"

CASES = {
    True: [
        GEMM,
        "ops: {name: a, dtype: half, gemm: {n: '16', k: 1_024}}",
        "ops: [{name: a, gemm: {n: 16, k: 16, whole_n: 48}}]",
        "ops: [{name: a, attention: {heads: 4, kv_heads: 2, head_dim: 64, causal: no}}]",
        "ops: [{name: a, attention: {heads: 1, head_dim: 64, window: 9, softcap: 5, scale: 0.5}}]",
        "ops: [{name: a, norm: {width: 8, type: layer, epsilon: 1e-6, weight_plus_one: true}}]",
        "ops: [{name: a, rotary: {heads: 2, head_dim: 8, rotary_dim: 4, interleaved: true}}]",
        "ops: [{name: a, activation: {width: 8, function: gelu, gated: true}}]",
        "ops: [{name: a, cache_write: {kv_heads: 1, head_dim: 8}}, {name: b, quantize: {width: 8}}]",
        f"{GEMM}\nversion: 1\nname: x\ntokens: 64\ncontext: 16777216",
        f"{GEMM}\ntext_only: true\ntrust_model_type: no",
        f"{GEMM}\nmetadata: {{commit: 9f2c1e0, build: 17, nightly: true}}\nunchecked_kernels: []",
        f"{GEMM}\nrequire: fp16\nmin_driver: 12.4\nptx: off",
        f"{GEMM}\nx-base: &base {{tokens: {{max: 9, opt: 1}}}}\noverrides: {{sm_86: *base}}",
        *(f"{GEMM}\ndtype: {dtype}" for dtype in SCHEMA["definitions"]["dtype"]["enum"]),
    ],
    False: [
        f"{GEMM}\nversion: 2",
        "ops: [{name: a, gemm: {n: 16, k: 16, whole_n: 0}}]",
        f"{GEMM}\ndtpye: f16",
        f"{GEMM}\nmetadata: [a]",
        f"{GEMM}\nmetadata: {{a: {{b: c}}}}",
        f"{GEMM}\nmetadata: {{a=b: c}}",
        f"{GEMM}\nmetadata: {{a: null}}",
        f"{GEMM}\ndtype: int4",
        f"{GEMM}\nptx: maybe",
        f"{GEMM}\ntokens: 0",
        f"{GEMM}\ntokens: {{max: 1048577}}",
        f"{GEMM}\ncontext: 16777217",
        f"{GEMM}\noverrides: {{sm_86: {{model: x}}}}",
        f"{GEMM}\nkernels: [{{source: a.cu}}]",
        "ops: [{gemm: {n: 16, k: 16}}]",
        "ops: [{name: a}]",
        "ops: [{name: a b, gemm: {n: 16, k: 16}}]",
        "ops: [{name: a, gemm: {n: 16}}]",
        "ops: [{name: a, gemm: {m: 1, n: 16, k: 16}}]",
        "ops: [{name: a, gemm: {n: 16, k: 16}, quantize: {width: 8}}]",
        "ops: [{name: a, attention: {heads: 1025, head_dim: 64}}]",
        "ops: [{name: a, attention: {heads: 1, head_dim: 64, scale: 0}}]",
    ],
}


def schema_accepts(text):
    return jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_it_is_a_schema():
    jsonschema.Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_the_example_profiles_are_valid(path):
    assert schema_accepts(path.read_text())


@pytest.mark.parametrize(("is_valid", "body"), [(key, body) for key in CASES for body in CASES[key]])
def test_both_give_the_same_verdict(is_valid, body, tmp_path):
    profile = tmp_path / "profile.yaml"
    profile.write_text(f"targets: [8.6]\n{body}\n")
    result = subprocess.run([PROGRAM, "plan", profile], capture_output=True, text=True)
    assert result.returncode == (0 if is_valid else 2), result.stderr
    assert schema_accepts(profile.read_text()) == is_valid


def keys_in(node):
    if isinstance(node, dict):
        return set(node.get("properties", ())).union(*map(keys_in, node.values()))
    return set().union(*map(keys_in, node)) if isinstance(node, list) else set()


def test_both_know_the_same_keys():
    sources = "".join(path.read_text() for path in ROOT.glob("src/config/profile/*.c"))
    keys = set(re.findall(r'\{\s*"(\w+)",\s*(?:smf_)?(?:read|note)_', sources))
    for kind in json.loads(_native.tables_json())["kinds"]:
        keys |= {kind["name"], *(field["key"] for field in kind["fields"])}
    assert keys == keys_in(SCHEMA)


def test_the_schema_and_the_stubs_follow_from_the_tables():
    result = subprocess.run(
        [sys.executable, ROOT / "tools/regenerate", "--check"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
