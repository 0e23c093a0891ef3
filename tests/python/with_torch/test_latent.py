"""Latent attention in transformers. test_families.py has what holds for every family."""

import copy
import json

import peft
import pytest
import torch
import transformers
from models import Calls, assert_same_bits, in_chunks, make, packed, padded, tokens
from quantisers import DEQUANTISED, LATENT, stored_tensors, written

import smforge
from smforge.transformers import from_pretrained, patch

IDS = tokens(45)


def with_patched(stock, device=None):
    model = copy.deepcopy(stock)
    patch(model, device)
    return stock, model


def same_bits_in_any_batch(model, ids=IDS):
    whole = model(ids[None], use_cache=False).logits[0]
    assert_same_bits(in_chunks(model, ids, [len(ids) - 4, 3, 1]), whole)
    assert_same_bits(model(**padded([ids[:5], ids[:-3]], "left")).logits[1], whole[:-3])
    assert_same_bits(model(**packed([ids[:5], ids])).logits[0, 5:], whole)
    return whole


def relative_error(actual, expected):
    return float((actual.float() - expected).norm() / expected.norm())


@pytest.mark.parametrize(("family", "key_width"), [("deepseek_v3", 0), ("deepseek_v32", 32)])
@torch.no_grad()
def test_the_cache_holds_one_latent_row_for_each_token(family, key_width):
    _, model = with_patched(make(family))
    for layer in model(IDS[None]).cache.layers:
        assert layer.keys.shape == (1, 1, len(IDS), 32 + 16)
        assert layer.values.shape == (1, 1, len(IDS), key_width)


@pytest.mark.parametrize("family", ["deepseek_v32", "glm_moe_dsa"])
@torch.no_grad()
def test_the_indexer_picks_the_keys_that_transformers_does(family):
    stock, model = with_patched(make(family))
    expected = []
    for module in stock.modules():
        if type(module).__name__.endswith("Indexer"):
            module.register_forward_hook(lambda _module, _inputs, indices: expected.append(indices[0]))
    stock(IDS[None])
    with Calls() as calls:
        model(IDS[None])
    found = [operator(*arguments)[0] for operator, arguments in calls.seen if "indexer" in str(operator)]
    assert len(found) == 2
    for ours, theirs in zip(found, expected, strict=True):
        for position in range(len(IDS)):  # transformers fills a short list with later positions
            assert ours[position][: position + 1].tolist() == sorted(
                theirs[position][: position + 1].tolist()
            )


def test_a_step_of_training_reaches_the_absorbed_weight():
    models = with_patched(make("deepseek_v3"))
    before = models[1](IDS[None]).logits
    for each in models:
        each(IDS[None], labels=IDS[None]).loss.backward()
        weight = each.model.layers[0].self_attn.kv_b_proj.weight
        weight.data -= weight.grad  # which leaves its version as it was
    expected, found = (each(IDS[None]).logits for each in models)
    assert (found - before).abs().max() > 0.01
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_an_adapter_on_the_absorbed_weight_trains():
    gradients = []
    for base in with_patched(make("deepseek_v3")):
        torch.manual_seed(0)
        model = peft.get_peft_model(
            base, peft.LoraConfig(target_modules=["kv_b_proj"], init_lora_weights=False)
        )
        model(IDS[None], labels=IDS[None]).loss.backward()
        gradients.append({name: x.grad for name, x in model.named_parameters() if x.requires_grad})
    assert len(gradients[0]) == 4
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-3)
    with torch.no_grad():
        same_bits_in_any_batch(model)


def test_a_bias_on_the_absorbed_weight_is_refused():
    model = make("deepseek_v3")
    linear = model.model.layers[1].self_attn.kv_b_proj
    linear.bias = torch.nn.Parameter(torch.ones(linear.out_features))
    with pytest.raises(smforge.UnsupportedError, match=r"layers\.1\.self_attn: a bias in kv_b_proj"):
        patch(model)


@pytest.mark.parametrize(
    ("family", "backend"),
    [("deepseek_v2", "aot_eager"), ("mistral4", "aot_eager"), ("glm_moe_dsa", "inductor")],
)
def test_a_compiled_model_keeps_its_bits(family, backend):
    torch.compiler.reset()
    changes = {"indexer_types": ["full", "shared"]} if family == "glm_moe_dsa" else {}
    _, model = with_patched(
        make(family, torch.bfloat16, num_hidden_layers=2, first_k_dense_replace=2, **changes)
    )
    batch = padded([IDS, IDS[:9]], "left")
    with torch.set_grad_enabled(backend == "aot_eager"):
        logits = torch.compile(model, fullgraph=True, backend=backend)(**batch).logits
        assert_same_bits(logits, model(**batch).logits)


@torch.no_grad()
def test_the_bits_hold_on_a_simulated_gpu():
    stock = make("deepseek_v32", torch.bfloat16, num_hidden_layers=1)
    stock, model = with_patched(stock, "sim:h100")
    logits = same_bits_in_any_batch(model, IDS[:26])
    assert relative_error(logits, stock(IDS[None, :26]).logits[0].float()) < 0.1


@pytest.mark.parametrize("family", ["deepseek_v3", "glm_moe_dsa"])
@torch.no_grad()
def test_the_cache_may_hold_fp8(tmp_path, family):
    make(family, torch.bfloat16, first_k_dense_replace=3, index_topk=64).save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, kv_cache_dtype="fp8")
    assert {layer.keys.dtype for layer in model(IDS[None]).cache.layers} == {torch.uint8}
    wide = from_pretrained(tmp_path)(IDS[None]).logits[0].float()
    assert 0 < relative_error(same_bits_in_any_batch(model), wide) < 0.15


@pytest.mark.parametrize("name", LATENT)
@torch.no_grad()
def test_a_quantised_checkpoint_computes_what_its_package_dequantises(name):
    place = written(LATENT) / name
    every_key = {"index_topk": 64} if name.startswith("ct") else {}  # or rounding would change the choice
    config = transformers.AutoConfig.from_pretrained(place, **every_key)
    del config.quantization_config
    stock = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    weights = {f"{module}.weight": x for module, x in torch.load(place / DEQUANTISED).items()}
    assert not stock.load_state_dict(stored_tensors(place) | weights, strict=False).missing_keys
    logits = from_pretrained(place, dtype=torch.float32, **every_key)(IDS[None]).logits
    # compressed-tensors dequantises to bf16.
    assert relative_error(logits, stock(IDS[None]).logits) < (0.02 if name.startswith("ct") else 1e-5)
    same_bits_in_any_batch(from_pretrained(place))


@torch.no_grad()
def test_kimi_k2_loads_as_deepseek_v3(tmp_path):
    stock, model = with_patched(make("deepseek_v3"))
    stock.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"model_type": "kimi_k2", "auto_map": {"AutoConfig": "configuration_deepseek.DeepseekV3Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same_bits(from_pretrained(tmp_path)(IDS[None]).logits, model(IDS[None]).logits)


@pytest.mark.parametrize(("wrapper", "family"), [("kimi_k25", "deepseek_v3"), ("mistral3", "mistral4")])
@torch.no_grad()
def test_the_text_of_a_model_with_a_vision_tower(tmp_path, wrapper, family):
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        wrapper, text_config=make(family).config.to_dict(), vision_config=tower, projection_hidden_size=32
    )
    stock = transformers.AutoModelForImageTextToText.from_config(config).eval()
    stock.save_pretrained(tmp_path)
    logits = same_bits_in_any_batch(from_pretrained(tmp_path))
    torch.testing.assert_close(logits, stock(IDS[None]).logits[0], atol=1e-4, rtol=1e-4)
