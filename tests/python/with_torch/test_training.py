"""A patched model trains, and compiles, with the same bits."""

import copy

import peft
import pytest
import torch
import transformers
from models import Calls, assert_same_bits, in_chunks, make, packed, padded, tokens
from torch.distributed.fsdp import fully_shard

from smforge.transformers import patch

IDS = tokens(40)
SEQUENCES = [IDS, tokens(9, 1)]


def gradients(model, batch):
    model.zero_grad()
    model(**batch, labels=batch["input_ids"], use_cache=False).loss.backward()
    return {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


def assert_close_gradients(actual, expected):
    assert any(grad.abs().max() > 1e-4 for grad in expected.values())
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-3)


@torch.no_grad()
def assert_decode_equals_prefill(model):
    assert_same_bits(in_chunks(model.eval(), IDS, [38, 1, 1]), model(input_ids=IDS[None]).logits[0])


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_an_optimisers_step_leaves_no_stale_copy(family):
    model = make(family)
    parameters, state = dict(model.named_parameters()), copy.deepcopy(model.state_dict())
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
    patch(model)
    assert all(parameter is parameters[name] for name, parameter in model.named_parameters())
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0, check_stride=True)
    before = model.train()(IDS[None]).logits
    gradients(model, packed(SEQUENCES))
    optimiser.step()
    for parameter in model.parameters():
        parameter.data *= 0.99  # which bumps no version
    fresh = make(family)
    fresh.load_state_dict(model.state_dict())
    patch(fresh)
    assert not torch.equal(model(IDS[None]).logits, before)
    assert_same_bits(model(IDS[None]).logits[0], in_chunks(fresh, IDS, [39, 1]))


@pytest.mark.parametrize("layout", ["packed", "padded"])
def test_a_long_rows_backward_never_holds_a_whole_mask(layout):
    stock, sequences = make("llama", num_hidden_layers=1).train(), [tokens(2300), tokens(300, 1)]
    model = copy.deepcopy(stock)
    patch(model)
    batch = packed(sequences) if layout == "packed" else {"input_ids": sequences[0][None]}
    with torch.profiler.profile(profile_memory=True) as profile:
        found = gradients(model, batch)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 4 * 2300**2
    assert_close_gradients(found, gradients(stock, batch))


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_gradient_checkpointing(is_reentrant):
    stock = make("gemma2").train()
    model = copy.deepcopy(stock)
    patch(model)
    model.gradient_checkpointing_enable({"use_reentrant": is_reentrant})
    assert_close_gradients(gradients(model, packed(SEQUENCES)), gradients(stock, packed(SEQUENCES)))


def test_autocast_trains_f32_weights():
    stock = make("qwen3").train()
    model = copy.deepcopy(stock)
    patch(model)
    with torch.autocast("cpu", torch.bfloat16):
        found = gradients(model, packed(SEQUENCES))
        assert model(IDS[None]).logits.dtype == torch.bfloat16
        assert_decode_equals_prefill(model)
    torch.testing.assert_close(found, gradients(stock, packed(SEQUENCES)), atol=0.02, rtol=0.05)


@pytest.mark.parametrize("is_patched_first", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_lora(family, is_patched_first):
    def adapted(model):
        torch.manual_seed(1)
        options = {
            "target_modules": "all-linear",
            "init_lora_weights": False,
            "fan_in_fan_out": family == "gpt2",
        }
        return peft.get_peft_model(model, peft.LoraConfig(r=4, task_type="CAUSAL_LM", **options))

    model = make(family)
    if is_patched_first:
        patch(model)
    model, stock = adapted(model), adapted(make(family))
    if not is_patched_first:
        assert any("lora_A" in name for name in patch(model).served)
    assert_close_gradients(gradients(model, packed(SEQUENCES)), gradients(stock, packed(SEQUENCES)))
    with Calls() as calls:
        assert_decode_equals_prefill(model)
    assert not {"aten.mm.default", "aten.addmm.default"} & calls.names
    assert_decode_equals_prefill(model.merge_and_unload())


@pytest.mark.parametrize("is_patched_first", [False, True])
def test_fsdp(tmp_path, monkeypatch, is_patched_first):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    whole, model = make("llama").train(), make("llama").train()
    patch(whole)
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        if is_patched_first:
            patch(model)
        mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (1,))
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)
        sharded = list(model.parameters())
        if not is_patched_first:
            patch(model)
        assert all(a is b for a, b in zip(model.parameters(), sharded, strict=True))
        found = {name: grad.full_tensor() for name, grad in gradients(model, packed(SEQUENCES)).items()}
        assert_close_gradients(found, gradients(whole, packed(SEQUENCES)))
        assert_same_bits(model(IDS[None]).logits, whole(IDS[None]).logits)
    finally:
        torch.distributed.destroy_process_group()


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda model, **options: torch.compile(model, fullgraph=True, **options)


# Between them, these have every kind of elementwise arithmetic that the families do.
@pytest.mark.parametrize("family", ["gemma2", "granite", "cohere", "ministral3", "falcon", "opt"])
@torch.no_grad()
def test_a_compiled_model_keeps_its_bits(compiled, family):
    model, batch = make(family, torch.bfloat16, num_hidden_layers=2), padded(SEQUENCES, "left")
    patch(model)
    assert_same_bits(compiled(model)(**batch).logits, model(**batch).logits)


@torch.no_grad()
def test_a_compiled_model_decodes_with_its_bits(compiled):
    model = make("llama", num_hidden_layers=1)
    patch(model)
    expected, step = model(IDS[None]).logits[0], compiled(model)
    for cache in (transformers.StaticCache(model.config, 50), transformers.DynamicCache()):
        prefix = in_chunks(model, IDS[:36], 36, cache)
        assert_same_bits(torch.cat([prefix, in_chunks(step, IDS[36:], 1, cache)]), expected)


# Hugging Face's kernels package sets a global in each attention layer, which a checkpoint otherwise refuses.
@torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True)
def test_a_compiled_model_trains(compiled):
    model, batch = make("granite", torch.bfloat16, num_hidden_layers=1).train(), packed(SEQUENCES)
    patch(model)
    model.gradient_checkpointing_enable()
    expected = {name: grad.clone() for name, grad in gradients(model, batch).items()}
    model.zero_grad()
    output = compiled(model)(**batch, labels=batch["input_ids"], use_cache=False)
    output.loss.backward()
    assert_same_bits(output.logits, model(**batch, use_cache=False).logits)
    for name, parameter in model.named_parameters():
        assert (parameter.grad - expected[name]).norm() < 0.03 * expected[name].norm()
