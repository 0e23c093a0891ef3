"""Quantised checkpoints in transformers, against the packages that wrote them."""

import copy
import json
import pickle
from pathlib import Path
from typing import Any

import peft
import pytest
import torch
import transformers
from models import FAMILIES, SMOLLM2, assert_same_bits, in_chunks, make, packed, padded, tokens
from quantisers import DEQUANTISED, LARGE, SMALL, changed_copy, fp8, stored_tensors, written

import smforge
from smforge.transformers import from_pretrained, patch

IDS = tokens(40)
K_PROJ = "model.layers.1.self_attn.k_proj"


@pytest.fixture(scope="module")
def folder() -> Path:
    return written([*SMALL, *LARGE])


def stock(place: Path) -> Any:
    """transformers' own model in f32, with the weights that the format's package dequantised."""
    config = transformers.AutoConfig.from_pretrained(place)
    vars(config).pop("quantization_config", None)
    config.tie_word_embeddings &= "lm_head" not in torch.load(place / DEQUANTISED)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    weights = {f"{name}.weight": x for name, x in torch.load(place / DEQUANTISED).items()}
    missing = model.load_state_dict(stored_tensors(place) | weights, strict=False).missing_keys
    assert missing in ([], ["lm_head.weight"] * config.tie_word_embeddings)
    return model


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual.float() - expected).norm() / expected.norm())


def size(tensors: Any) -> int:
    return sum(x.nbytes for x in tensors)


@pytest.mark.parametrize("name", SMALL)
@torch.no_grad()
def test_each_weight_is_what_its_package_dequantises(folder: Path, name: str) -> None:
    model = from_pretrained(folder / name, dtype=torch.float32, kv_cache_dtype=torch.float32)
    weights = torch.load(folder / name / DEQUANTISED)
    assert {n for n, m in model.named_modules() if hasattr(m, "layout")} == set(weights)
    rounding = 2**-8 if name.startswith("ct") else 2**-22  # compressed-tensors dequantises to bf16
    for module, expected in weights.items():
        layer = model.get_submodule(module)
        actual = smforge.torch.gemm(torch.eye(layer.in_features), layer.packed()).T
        torch.testing.assert_close(actual, expected.float(), rtol=rounding, atol=0, msg=module)
    if "vl" not in name:
        error = relative_error(model(IDS[None]).logits, stock(folder / name)(IDS[None]).logits)
        assert error < max(4 * rounding, 1e-5)


def assert_same_bits_in_any_batch(model: Any, ids: torch.Tensor) -> torch.Tensor:
    whole, other = model(input_ids=ids[None], use_cache=False).logits[0], tokens(5, 1)
    assert_same_bits(in_chunks(model, ids, [len(ids) - 5, 3, 1, 1]), whole)
    assert_same_bits(model(**padded([other, ids[:-3]], "left")).logits[1], whole[:-3])
    assert_same_bits(model(**packed([other, ids])).logits[0, 5:], whole)
    return whole


@pytest.mark.parametrize("name", SMALL)
@torch.no_grad()
def test_the_weights_stay_small_and_keep_the_bits(folder: Path, name: str) -> None:
    model = from_pretrained(folder / name)
    assert not model.smforge_coverage.missed
    assert_same_bits_in_any_batch(model, IDS)
    assert size([*model.parameters(), *model.buffers()]) <= 1.3 * size(stored_tensors(folder / name).values())


@pytest.mark.parametrize(
    ("name", "device", "arithmetic", "tolerance"),
    [
        ("gptq-act-order", "sim:rtx-3090", "unpack", 0.005),
        ("modelopt-fp8", "sim:h100", "native", 0.2),  # x and the cache keep four bits
        ("modelopt-nvfp4", "sim:rtx-5090", "native", 0.5),  # x keeps two
    ],
)
@torch.no_grad()
def test_on_the_simulator(folder: Path, name: str, device: str, arithmetic: str, tolerance: float) -> None:
    model = from_pretrained(folder / name, device)
    logits = assert_same_bits_in_any_batch(model, IDS[:12])
    assert relative_error(logits, stock(folder / name)(IDS[None, :12]).logits[0]) < tolerance
    layer = model.get_submodule(K_PROJ)
    bound = layer.runner.find(layer.weight.device, layer.operation)
    assert f"-{arithmetic}-" in bound.context.route(bound.name, 1).numerics


def test_fused_layers_share_their_largest_input_scale(folder: Path) -> None:
    model, stored = (
        from_pretrained(folder / "ct-fp8-static", "sim:h100"),
        stored_tensors(folder / "ct-fp8-static"),
    )
    names = [f"model.layers.1.self_attn.{letter}_proj" for letter in "qkv"]
    assert len({stored[f"{name}.input_scale"].item() for name in names}) == 3
    layers = [{key: x for key, x in stored.items() if key.startswith(name)} for name in names]
    options = {"weight_format": "fp8", "activation_scales": "static", "device": "sim:h100"}
    fused = smforge.torch.pack(*layers, n=256, k=128, dtype=torch.bfloat16, **options)
    x = torch.randn(2, 128, dtype=torch.bfloat16)
    apart = torch.cat([model.get_submodule(name)(x) for name in names], 1)
    assert_same_bits(apart, smforge.torch.gemm(x, fused, device="sim:h100"))


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_every_family_loads_quantised(tmp_path: Path, family: str) -> None:
    expected, source = make(family), make(family)
    for name, layer in list(source.named_modules()):
        if isinstance(layer, transformers.Conv1D):  # quantisers store it as a linear layer
            source.set_submodule(name, linear := torch.nn.Linear(layer.nx, layer.nf))
            linear.weight.data, linear.bias = layer.weight.T, layer.bias
    for name, weight in fp8(source, tmp_path, weight_block_size=None).items():
        layer = expected.get_submodule(name)
        layer.weight.copy_(weight.T if isinstance(layer, transformers.Conv1D) else weight)
    logits = from_pretrained(tmp_path)(input_ids=IDS[None]).logits
    assert relative_error(logits, expected(input_ids=IDS[None]).logits) < 1e-5


@pytest.mark.parametrize("family", ["gemma2", "gpt2", "gpt_bigcode", "gpt_neox", "falcon", "falcon+grouped"])
@torch.no_grad()
def test_a_dense_model_takes_an_fp8_cache(tmp_path: Path, family: str) -> None:
    make(family, torch.bfloat16).save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, kv_cache_dtype="fp8")
    assert {layer.keys.dtype for layer in model(IDS[None]).cache.layers} == {torch.uint8}
    assert_same_bits_in_any_batch(model, IDS)


@pytest.mark.parametrize("name", LARGE)
def test_smollm2_still_answers(folder: Path, name: str) -> None:
    model, tokenizer = from_pretrained(folder / name), transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    inputs = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**inputs, max_new_tokens=10, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    assert "Paris" in tokenizer.decode(answer)
    assert size(model.parameters()) <= 1.05 * size(stored_tensors(folder / name).values())


@pytest.mark.parametrize("name", ["ct-fp8-channel", "modelopt-fp8"])
@torch.no_grad()
def test_the_cache_holds_fp8_with_the_checkpoints_scales(folder: Path, name: str) -> None:
    model, wide = (from_pretrained(folder / name, kv_cache_dtype=each) for each in ("auto", "bf16"))
    narrow_layer, wide_layer = (each(IDS[None]).cache.layers[0] for each in (model, wide))
    for kind, letter in (("keys", "k"), ("values", "v")):
        stored = stored_tensors(folder / name).items()
        (scale,) = (x for key, x in stored if ".0." in key and key.endswith(f"{letter}_scale"))
        scaled = getattr(wide_layer, kind).float() / scale.float().view(-1, 1, 1)
        expected = scaled.clamp(-448, 448).to(torch.float8_e4m3fn)
        assert torch.equal(getattr(narrow_layer, kind), expected.view(torch.uint8))
    assert 0 < relative_error(model(IDS[None]).logits, wide(IDS[None]).logits.float()) < 0.1


def test_an_fp8_cache_generates_compiles_and_trains_with_the_same_bits(folder: Path) -> None:
    model = from_pretrained(folder / "awq", kv_cache_dtype="fp8")  # which has no scales
    options = {
        "max_new_tokens": 4,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    for cache in ("dynamic", "static"):
        generated = model.generate(IDS[None], cache_implementation=cache, **options)
        whole = model(generated.sequences[:, :-1]).logits[0]
        assert_same_bits(torch.cat(generated.logits), whole[-4:].float())
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=True)(IDS[None, :-1])
        assert_same_bits(compiled.logits[0], whole[: len(IDS) - 1])
    assert compiled.cache.layers[0].keys.dtype == torch.uint8
    assert_same_bits(model(IDS[None, -1:], cache=compiled.cache).logits[0, 0], whole[len(IDS) - 1])
    assert model.generate(IDS[None], num_beams=2, max_new_tokens=2).shape == (1, len(IDS) + 2)


@pytest.mark.parametrize(("cache", "tolerance"), [(torch.float32, 1e-4), ("fp8", 0.3)])
def test_lora_has_the_gradients_of_the_dequantised_model(folder: Path, cache: Any, tolerance: float) -> None:
    place, gradients = folder / "gptq-act-order", []
    for base in (from_pretrained(place, dtype=torch.float32, kv_cache_dtype=cache), stock(place)):
        torch.manual_seed(0)
        model = peft.get_peft_model(base, peft.LoraConfig(target_modules="all-linear"))
        model(IDS[None], labels=IDS[None]).loss.backward()
        gradients.append({name: x.grad for name, x in model.named_parameters() if "lora_B" in name})
    assert len(gradients[0]) == 14
    for name, expected in gradients[1].items():
        assert relative_error(gradients[0][name], expected) < tolerance, name


@torch.no_grad()
def test_copies_keep_the_bits_and_other_layouts_are_refused(folder: Path, tmp_path: Path) -> None:
    model = from_pretrained(folder / "ct-fp8-static", attention_dropout=0.5, local_files_only=True)
    assert model.config.attention_dropout == 0.5
    logits = model(IDS[None]).logits
    model.load_state_dict(model.state_dict())
    for same in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.to(torch.bfloat16)):
        assert_same_bits(same(IDS[None]).logits, logits)
    with pytest.raises(smforge.ArgumentError, match="packed for another kind of device"):
        patch(model, "sim:h100")
    with pytest.raises(smforge.ArgumentError, match="q_proj.weight was not packed for this layer"):
        model.load_state_dict(from_pretrained(folder / "ct-w8a8").state_dict())
    for whole_or_inner in (model, model.model):
        with pytest.raises(ValueError, match="not serializable"):
            whole_or_inner.save_pretrained(tmp_path)
    with pytest.raises(smforge.ArgumentError, match="packed for torch.bfloat16"):
        model.to(torch.float32)(IDS[None])


def test_patch_refuses_transformers_own_quantised_modules(folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "ct-int4")
    with pytest.raises(smforge.UnsupportedError, match="compressed-tensors weights.*from_pretrained"):
        patch(model)


@pytest.mark.parametrize(
    ("name", "tensor", "value"),
    [
        ("fp8-block", f"{K_PROJ}.weight_scale_inv", None),
        ("fp8-block", f"{K_PROJ}.weight_scale_inv", torch.ones(3, 3)),
        ("fp8-block", f"{K_PROJ}.weight_scale_inv", torch.full((1, 1), torch.inf)),
        ("fp8-block", "lm_head.weight_scale_inv", torch.ones(2, 1)),
        ("fp8-tensor", f"{K_PROJ}.activation_scale", torch.tensor(torch.nan)),
        ("fp8-tensor", f"{K_PROJ}.activation_scale", None),
        ("gptq-act-order", f"{K_PROJ}.g_idx", torch.full((128,), 4, dtype=torch.int32)),
        ("awq", f"{K_PROJ}.qzeros", None),
        ("awq", "model.layers.0.mlp.act_fn.scales", torch.ones(256)),
        ("modelopt-nvfp4", f"{K_PROJ}.pre_quant_scale", torch.ones(128)),
        ("modelopt-fp8", f"{K_PROJ}.k_scale", torch.tensor(0.0)),
        ("modelopt-fp8", "model.layers.1.self_attn.v_proj.v_scale", None),
        ("awq", "model.layers.1.input_layernorm.weight", None),
    ],
)
def test_a_bad_tensor_is_named(folder: Path, tmp_path: Path, name: str, tensor: str, value: Any) -> None:
    damaged = changed_copy(folder / name, tmp_path / "damaged", {tensor: value})
    with pytest.raises(smforge.Error) as refusal:
        from_pretrained(damaged)
    assert (tensor if value is not None else tensor.replace("activation", "input")) in str(refusal.value)


def test_a_missing_layer_or_missing_settings_are_refused(folder: Path, tmp_path: Path) -> None:
    layer = dict.fromkeys(name for name in stored_tensors(folder / "awq") if name.startswith(K_PROJ))
    with pytest.raises(smforge.InputError, match=f"{K_PROJ}.* is missing"):
        from_pretrained(changed_copy(folder / "awq", tmp_path / "no layer", layer))
    place = changed_copy(folder / "gptq", tmp_path / "no settings", {})
    with pytest.raises(smforge.UnsupportedError, match="gptq weights.*from_pretrained"):
        patch(transformers.AutoModelForCausalLM.from_pretrained(place))
    (place / "quantize_config.json").rename(tmp_path / "settings")
    with pytest.raises(smforge.InputError, match="qweight is a quantiser's, and no settings"):
        from_pretrained(place)
    (tmp_path / "settings").rename(place / "quantize_config.json")
    (place / "model.safetensors").write_bytes((place / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(smforge.InputError, match="model.safetensors is damaged"):
        from_pretrained(place)


@torch.no_grad()
def test_the_caches_scales_are_the_decoders_own_and_travel_with_its_state(
    folder: Path, tmp_path: Path
) -> None:
    place = folder / "modelopt-fp8"
    model, report = from_pretrained(place, quantization_config=None, output_loading_info=True)
    assert not report["unexpected_keys"]
    logits = model(IDS[None]).logits
    scales = {name: x for name, x in stored_tensors(place).items() if name.endswith(("k_scale", "v_scale"))}
    renamed = dict.fromkeys(scales) | {name[:-7] + "output_scale": x for name, x in scales.items()}
    draft = {"mtp.layers.0.self_attn.k_proj.k_scale": torch.tensor(64.0)}
    assert_same_bits(
        from_pretrained(changed_copy(place, tmp_path / "a", renamed | draft))(IDS[None]).logits, logits
    )
    other = from_pretrained(changed_copy(place, tmp_path / "b", dict.fromkeys(scales)))
    assert not torch.equal(other(IDS[None]).logits, logits)
    other.load_state_dict(model.state_dict())
    assert_same_bits(other(IDS[None]).logits, logits)


@torch.no_grad()
def test_a_classifier_keeps_its_class_and_its_head(folder: Path, tmp_path: Path) -> None:
    score = torch.randn(2, 128)
    place = changed_copy(folder / "awq", tmp_path / "reward", {"lm_head.weight": None, "score.weight": score})
    config = json.loads((place / "config.json").read_text())
    config["architectures"] = [config["architectures"][0].replace("CausalLM", "SequenceClassification")]
    (place / "config.json").write_text(json.dumps(config))
    hidden = from_pretrained(folder / "awq", dtype=torch.float32).model(IDS[None]).last_hidden_state
    logits = from_pretrained(place, dtype=torch.float32)(IDS[None]).logits
    assert relative_error(logits, hidden[:, -1] @ score.T) < 1e-5


def test_a_bad_setting_is_named(folder: Path, tmp_path: Path) -> None:
    with pytest.raises(smforge.ArgumentError, match="kv_cache_dtype is fp8_e5m2"):
        from_pretrained(folder / "awq", kv_cache_dtype="fp8_e5m2")
    with pytest.raises(smforge.UnsupportedError, match="not device_map"):
        from_pretrained(folder / "awq", device_map="auto")
    place = changed_copy(folder / "gptq", tmp_path / "three bits", {})
    (place / "quantize_config.json").write_text(json.dumps({"bits": 3, "desc_act": False}))
    with pytest.raises(smforge.UnsupportedError, match="bits"):
        from_pretrained(place)
