"""Quantised experts in transformers, against the packages that wrote them."""

import copy
import json
import pickle

import pytest
import torch
import transformers
from models import assert_same_bits, in_chunks, make, packed, tokens
from quantisers import (
    DEQUANTISED,
    EXPERTS,
    LLAMA4,
    changed_copy,
    save_stacks,
    stacks,
    stored_tensors,
    written,
)

import smforge
from smforge.transformers import from_pretrained, patch

IDS = tokens(24)
EXPERT = "model.layers.1.mlp.experts.{}.down_proj.{}"


@pytest.fixture(scope="module")
def folder():
    return written(EXPERTS)


def stock(place, scratch):
    """transformers' own model in f32, from the weights that the format's package dequantised."""
    weights = torch.load(place / DEQUANTISED)
    quantised = tuple(weights)
    stored = [name for name in stored_tensors(place) if not name.endswith("bias")]
    renamed = {name: name.replace(".block_sparse_moe.experts", ".mlp.experts") for name in stored}
    changes = {name: None for name in stored if renamed[name].startswith(quantised)}
    for name, x in weights.items():
        changes[name if x.dim() == 3 and name.endswith("_proj") else f"{name}.weight"] = x.contiguous()
    dense = changed_copy(place, scratch / "dense", changes)
    config = json.loads((dense / "config.json").read_text())
    del config["quantization_config"]
    (dense / "config.json").write_text(json.dumps(config))
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        dense, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"]
    return model


def relative_error(actual, expected):
    return float((actual.float() - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", EXPERTS)
@torch.no_grad()
def test_the_experts_stay_packed_and_compute_what_their_package_dequantises(folder, tmp_path, name):
    model, report = from_pretrained(folder / name, dtype=torch.float32, output_loading_info=True)
    assert not report["unexpected_keys"]
    expected = stock(folder / name, tmp_path)(IDS[None]).logits
    # compressed-tensors dequantises to bf16, which may also change a token's experts.
    errors = (model(IDS[None]).logits - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.median() < 0.02 if name.startswith("ct") else errors.max() < 1e-5

    model = from_pretrained(folder / name)
    whole = model(IDS[None]).logits[0]
    assert_same_bits(in_chunks(model, IDS, [20, 3, 1]), whole)
    assert_same_bits(model(**packed([IDS[7:], IDS])).logits[0, -len(IDS) :], whole)
    held = sum(x.nbytes for x in model.parameters())
    assert held <= 1.3 * sum(x.nbytes for x in stored_tensors(folder / name).values())


_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic"}
_NEMOTRON = {
    "layers_block_type": ["attention", "moe"],
    "num_key_value_heads": 2,
    "head_dim": 32,
    "moe_intermediate_size": 48,
    "moe_shared_expert_intermediate_size": 80,
}


def _granites(name, stack):
    block, _, last = name.partition(".experts.")
    return {f"{block}.{'output' if last == 'down_proj' else 'input'}_linear": stack}


def _apart(name, stack):
    experts, _, last = name.rpartition(".")
    parts = ("gate_proj", "up_proj") if last == "gate_up_proj" else (last,)
    return {
        f"{experts}.{expert}.{part}": rows
        for expert, matrix in enumerate(stack)
        for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True)
    }


@pytest.mark.parametrize(
    ("family", "changes", "modules_of"),
    [
        ("granitemoeshared", {}, _granites),
        ("llama4_text", LLAMA4, lambda name, stack: _apart(name, stack.mT)),
        ("nemotron_h", _NEMOTRON, _apart),
    ],
)
@torch.no_grad()
def test_other_names_on_disk(tmp_path, family, changes, modules_of):
    model, stored = make(family, **changes), {}
    for name, stack in stacks(model).items():
        for module, weights in modules_of(name, stack).items():
            scale = weights.abs().amax((-2, -1), keepdim=True) / 448
            codes = (weights / scale).to(torch.float8_e4m3fn)
            stored |= {f"{module}.weight": codes, f"{module}.weight_scale": scale}
            weights.copy_(codes.float() * scale)
    save_stacks(model, tmp_path, stored, _FP8)
    loaded, report = from_pretrained(tmp_path, output_loading_info=True)
    assert not report["unexpected_keys"]
    assert relative_error(loaded(IDS[None]).logits, model(IDS[None], use_cache=False).logits) < 1e-5


def test_a_quantised_model_trains_its_router_and_can_be_copied_and_compiled(folder):
    model = from_pretrained(folder / "fp8-block-experts")
    logits = model(IDS[None]).logits
    logits.float().sin().mean().backward()
    assert model.model.layers[0].mlp.gate.weight.grad.any()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), compiled):
            assert_same_bits(other(IDS[None], use_cache=False).logits, logits)


@pytest.mark.parametrize(
    ("name", "device", "tolerance"),
    [
        ("awq-experts", "sim:rtx-3090", 0.01),
        ("ct-nvfp4-experts", "sim:rtx-5090", 0.12),
    ],  # its x keeps two bits
)
@torch.no_grad()
def test_on_the_simulator(folder, tmp_path, name, device, tolerance):
    model = from_pretrained(folder / name, device)
    whole = model(IDS[None, :6]).logits[0]
    assert_same_bits(in_chunks(model, IDS[:6], [5, 1]), whole)
    assert relative_error(whole, stock(folder / name, tmp_path)(IDS[None, :6]).logits[0]) < tolerance


def test_experts_in_another_devices_layout_are_refused(folder):
    model = from_pretrained(folder / "fp8-stacks")
    model.model.layers[1].mlp.experts.down_stacks[0].layout += 1
    with pytest.raises(smforge.ArgumentError, match="grouped_gemm: .* another kind of device"):
        patch(model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            dict.fromkeys(EXPERT.format(4, last) for last in ("weight", "weight_scale_inv")),
            r"experts\.4\.down_proj is missing from the model's 6 experts",
        ),
        ({EXPERT.format(4, "weight_scale_inv"): None}, r"experts\.4\.down_proj\.weight_scale_inv is missing"),
        ({EXPERT.format(6, "weight"): torch.zeros(128, 128)}, r"experts\.6\.down_proj is beyond"),
        (
            {EXPERT.format(4, "weight"): torch.zeros(128, 128), EXPERT.format(4, "weight_scale_inv"): None},
            r"experts\.4\.down_proj .*differ in format",
        ),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(folder, tmp_path, changes, message):
    with pytest.raises(smforge.Error, match=message):
        from_pretrained(changed_copy(folder / "fp8-block-experts", tmp_path / "damaged", changes))
