"""`smforge plan` against transformers, for every known family and for published and altered configs."""

import csv
import functools
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from experts import assert_routes_alike
from observe import ALIASES, observe

HERE = Path(__file__).parent
SMFORGE = Path(os.environ["SMF_BUILD_DIR"], "smforge")
CASES = json.loads((HERE / "cases.json").read_text())
DATA = Path(os.environ["SMF_SHARED_DIR"], "data")
PUBLISHED = sorted((DATA / "models").glob("*.json"))
NEEDS = Path(os.environ["SMF_SHARED_DIR"], "served", "needs.tsv")
SERVED = list(csv.DictReader(NEEDS.read_text().splitlines(), delimiter="\t")) if NEEDS.exists() else []
OTHER_MAKERS = {
    "modernbert": transformers.AutoModelForMaskedLM,
    "mistral4": transformers.AutoModelForPreTraining,
}
# Their classes fail on their own defaults.
NEEDED_KEYS = {
    "ministral": {"head_dim": 128},
    "glm4_moe": {"head_dim": 128},
    "deepseek_v2": {"num_experts_per_tok": 6},
}


def plan(config, folder):
    (folder / "config.json").write_text(json.dumps(config))
    command = [SMFORGE, "plan", "--model", folder, "--target", "cpu", "--json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_agrees(config, folder):
    result = plan(config, folder)
    assert result.returncode == 0, result.stderr
    ours = {op["name"]: op for op in json.loads(result.stdout)["cpu"]["ops"]}
    model, theirs = observe(folder)
    assert set(ours) ^ set(theirs) == set()
    differences = [
        f"{name}.{key} is {ours[name][key]}, not {value}"
        for name, fields in theirs.items()
        for key, value in fields.items()
        if ours[name][key] != (pytest.approx(value, rel=1e-5, abs=0) if isinstance(value, float) else value)
    ]
    assert not differences, differences
    if "routing" in ours:
        assert_routes_alike(model, ours["routing"])


@functools.cache
def known_types():
    command = [SMFORGE, "plan", "--model", "/dev/stdin", "--target", "cpu"]
    result = subprocess.run(command, input='{"model_type": "?"}', capture_output=True, text=True, check=False)
    return re.search(r"known types are (.*)", result.stderr)[1].split(", ")


@pytest.mark.parametrize("model_type", known_types())
def test_a_config_that_leaves_out_every_default(model_type, tmp_path):
    defaults = transformers.AutoConfig.for_model(ALIASES.get(model_type, model_type))
    text = defaults.get_text_config()
    config = {"model_type": model_type}
    if text is defaults:
        config |= {"hidden_size": text.hidden_size, "num_attention_heads": text.num_attention_heads}
        config |= {"num_hidden_layers": 6}
    else:
        config |= {"text_config": {"num_hidden_layers": 6}}
    assert_agrees(config | NEEDED_KEYS.get(model_type, {}), tmp_path)


@pytest.mark.parametrize("model_type", [name for name in known_types() if not name.endswith("_text")])
def test_a_list_of_transformers_own_modules_reaches_every_gemm(model_type, tmp_path):
    """Experts and routers are left out, since transformers renames them as it loads a checkpoint."""
    config = transformers.AutoConfig.for_model(
        ALIASES.get(model_type, model_type), **NEEDED_KEYS.get(model_type, {})
    )
    text = config.get_text_config()
    maker = transformers.AutoModelForCausalLM if text is config else transformers.AutoModelForImageTextToText
    maker = OTHER_MAKERS.get(model_type, maker)
    with torch.device("meta"):
        names = [name for name, _ in maker.from_config(config).named_modules() if name]
    scheme = {
        "quant_method": "compressed-tensors",
        "config_groups": {"all": {"targets": names, "weights": {}}},
    }
    result = plan(
        json.loads(config.to_json_string(use_diff=False)) | {"quantization_config": scheme}, tmp_path
    )
    assert result.returncode == 0, result.stderr
    gemms = [op for op in json.loads(result.stdout)["cpu"]["ops"] if op["kind"] == "gemm"]
    dense = {op["name"] for op in gemms if op["weight_format"] != "int8"}
    assert gemms and dense <= {"router", "expert_up", "expert_down"}


@pytest.mark.parametrize("name", CASES)
def test_a_sibling_or_an_altered_config(name, tmp_path):
    assert_agrees(CASES[name], tmp_path)


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_a_published_config(path, tmp_path):
    config = json.loads(path.read_text())
    if config.get("model_type") not in known_types():
        assert "other" in json.loads((DATA / "model-shapes.json").read_text())[path.stem]
        result = plan(config, tmp_path)
        assert result.returncode == 2 and "is not supported" in result.stderr, result.stderr
    else:
        assert_agrees(config, tmp_path)


def without_quantisation(config):
    """Formats split an operation by layers, and have tests of their own."""
    return {
        key: without_quantisation(value) if key == "text_config" else value
        for key, value in config.items()
        if key not in ("quantization_config", "compression_config")
    }


@pytest.mark.parametrize("model", SERVED, ids=lambda model: model["name"])
def test_a_served_checkpoint_is_planned_rightly_or_refused(model: dict[str, str], tmp_path: Path) -> None:
    folder = NEEDS.parent / model["name"]
    command = [SMFORGE, "plan", "--model", folder, "--target", "h100", "--strict"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if "compressed_kv" in model["needs"]:
        assert result.returncode == 2 and "is not supported: it " in result.stderr
        return
    assert result.returncode == 0, result.stderr
    assert_agrees(without_quantisation(json.loads((folder / "config.json").read_text())), tmp_path)


def wrapper_types() -> list[str]:
    table = (HERE.parents[2] / "src/config/model/wrappers.c").read_text()
    return " ".join(re.findall(r'^    \{"([\w ]+)", "', table, re.MULTILINE)).split()


@pytest.mark.parametrize("model_type", [each for each in wrapper_types() if each != "colpali"])
def test_a_wrapper_whose_text_config_leaves_out_every_default(model_type: str, tmp_path: Path) -> None:
    assert_agrees({"model_type": model_type, "text_config": {"num_hidden_layers": 6}}, tmp_path)
