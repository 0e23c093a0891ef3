"""What recurrent layers need beyond the promises of every family."""

import copy
import pickle

import pytest
import torch
import transformers
from models import assert_same_bits, in_chunks, make, packed, padded, tokens
from recurrent import save_with_fp8_projections

import smforge
from smforge.transformers import from_pretrained, patch

IDS, SEQUENCES = tokens(40), [tokens(length, seed) for seed, length in enumerate((21, 1, 9))]
GREEDY = {"max_new_tokens": 8, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}

either_rule = pytest.mark.parametrize("family", ["qwen3_5", "nemotron_h"])


def patched(family, dtype=torch.float32, device=None):
    patch(model := make(family, dtype), device)
    return model


def alone(model):
    return torch.cat([model(input_ids=ids[None]).logits[0] for ids in SEQUENCES])


@either_rule
@torch.no_grad()
def test_the_cache_is_stocks_and_is_updated_where_it_lies(family):
    stock, model = make(family), patched(family)
    expected = stock(input_ids=IDS[None]).logits
    for first, second in ((stock, model), (model, stock)):
        cache = first(input_ids=IDS[None, :30]).cache
        torch.testing.assert_close(
            second(IDS[None, 30:], cache=cache).logits, expected[:, 30:], atol=1e-4, rtol=1e-4
        )
    model = patched(family, torch.bfloat16)
    layer = (cache := model(input_ids=IDS[None]).cache).layers[0]
    state, before = layer.recurrent_states[0], layer.recurrent_states[0].clone()
    model(input_ids=IDS[None, :1], cache=cache)
    assert (
        layer.recurrent_states[0] is state and state.dtype == torch.float32 and not torch.equal(state, before)
    )


@either_rule
@pytest.mark.parametrize("side", ["left", "right"])
@torch.no_grad()
def test_padding_in_any_chunk_reaches_no_state(family, side):
    model, batch = patched(family), padded(SEQUENCES, side)
    logits, cache, mask = [], None, batch["attention_mask"]
    for first, end in ((0, 2), (2, 3), (3, 13), (13, 14), (14, 21)):
        own = {name: x[:, first:end] for name, x in batch.items()} | {"attention_mask": mask[:, :end]}
        output = model(**own, cache=cache, use_cache=True)
        logits, cache = [*logits, output.logits], output.cache
    assert_same_bits(torch.cat(logits, 1)[mask.bool()], alone(model))


@either_rule
@torch.no_grad()
def test_rows_that_come_with_their_positions_continue_from_the_cache(family):
    model, ids = patched(family), IDS.view(2, 20)
    cache = model(input_ids=ids[:, :19], position_ids=torch.arange(19).expand(2, -1)).cache
    assert_same_bits(model(input_ids=ids[:, 19:], cache=cache).logits, model(input_ids=ids).logits[:, 19:])


@either_rule
@torch.no_grad()
def test_beams_and_assisted_decoding(family):
    stock, model = make(family), patched(family)
    beams = {"max_new_tokens": 5, "do_sample": False, "num_beams": 3}
    assert torch.equal(model.generate(IDS[None], **beams), stock.generate(IDS[None], **beams))
    prompt = model.generate(IDS[None], **GREEDY).sequences[:, -12:].repeat(1, 3)  # so that there are guesses
    plain, assisted = (
        model.generate(prompt, **GREEDY, **more) for more in ({}, {"prompt_lookup_num_tokens": 3})
    )
    assert_same_bits(torch.stack(assisted.logits), torch.stack(plain.logits))


@either_rule
@torch.no_grad()
def test_a_cache_is_rolled_back_to_the_same_bits(family):
    model = patched(family)
    cache = transformers.DynamicCache(config=model.config)
    cache.activate_past_recording(recurrent_states_to_keep=3)
    for guess in (torch.cat([IDS[:2], IDS[:3]]), torch.cat([IDS[2:20], IDS[:3]])):
        model(input_ids=guess[None], cache=cache)
        cache.crop(-3)
    assert_same_bits(
        model(input_ids=IDS[None, 20:], cache=cache).logits, model(input_ids=IDS[None]).logits[:, 20:]
    )


@either_rule
@torch.no_grad()
def test_the_bits_hold_on_a_simulated_gpu(family):
    model = patched(family, torch.bfloat16, "sim:h100")
    expected, batch = alone(model), padded(SEQUENCES, "left")
    assert_same_bits(model(**batch).logits[batch["attention_mask"].bool()], expected)
    assert_same_bits(model(**packed(SEQUENCES)).logits[0], expected)
    assert_same_bits(in_chunks(model, SEQUENCES[0], [2, 17, 1, 1]), expected[:21])
    stock = make(family, torch.bfloat16)(input_ids=SEQUENCES[0][None]).logits[0]
    assert (expected[:21] - stock).norm() < 0.1 * stock.norm()


def gradients(model, logits):
    model.zero_grad()
    logits.float().sin().mean().backward()
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


@either_rule
def test_gradients_are_the_same_packed_checkpointed_and_through_the_cache(family):
    model = patched(family).train()
    expected = gradients(model, alone(model))
    chunks = torch.cat([in_chunks(model, ids, 8) for ids in SEQUENCES])
    torch.testing.assert_close(gradients(model, chunks), expected, atol=2e-6, rtol=1e-3)
    model.activation_checkpointing_enable()
    torch.testing.assert_close(
        gradients(model, model(**packed(SEQUENCES)).logits), expected, atol=2e-6, rtol=1e-3
    )


def test_autocast_trains_f32_weights():
    model = patched("granitemoehybrid").train()
    expected = gradients(model, model(IDS[None]).logits)["model.layers.0.mamba.A_log"]
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(IDS[None]).logits
    assert (gradients(model, logits)["model.layers.0.mamba.A_log"] - expected).norm() < 0.3 * expected.norm()


def compiled_pair(family, backend):
    torch.compiler.reset()
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    patch(model := make(family, torch.bfloat16, **layers))
    return model, torch.compile(model, fullgraph=True, backend=backend)


@torch.no_grad()
def test_a_compiled_model_decodes_with_the_same_bits():
    model, compiled = compiled_pair("qwen3_5_moe_text", "inductor")
    cache = transformers.StaticCache(model.config, 50)
    steps = [in_chunks(model, IDS[:37], 37, cache), in_chunks(compiled, IDS[37:], 1, cache)]
    assert_same_bits(torch.cat(steps), model(IDS[None]).logits[0])


def test_a_compiled_model_trains_on_packed_sequences():
    pair = compiled_pair("granitemoehybrid", "aot_eager")
    eager, logits = (each(**packed(SEQUENCES), use_cache=False).logits for each in pair)
    assert_same_bits(logits, eager)
    expected, found = gradients(pair[0], eager), gradients(pair[0], logits)
    assert all((found[name] - x).norm() <= 0.05 * x.norm() for name, x in expected.items())


@either_rule
@torch.no_grad()
def test_quantised_projections(family, tmp_path):
    dequantised = make(family)
    model = from_pretrained(save_with_fp8_projections(dequantised, tmp_path))
    assert sum(p.dtype == torch.uint8 for p in model.parameters()) >= 4
    logits = model(input_ids=IDS[None]).logits[0]
    torch.testing.assert_close(logits, dequantised(input_ids=IDS[None]).logits[0], atol=1e-4, rtol=1e-4)
    assert_same_bits(in_chunks(model, IDS, [30, 9, 1]), logits)


@torch.no_grad()
def test_a_model_can_be_copied_and_pickled():
    model = patched("qwen3_next")
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same_bits(other(IDS[None]).logits, model(IDS[None]).logits)


def test_what_is_not_served_is_refused_by_name():
    model = patched("qwen3_next")
    layer = model.model.layers[0].linear_attn
    layer.conv1d = torch.nn.Sequential(layer.conv1d)
    with pytest.raises(smforge.UnsupportedError, match="linear_attn.conv1d is a Sequential"):
        model(IDS[None])
    model = make("qwen3_next")
    model.model.layers[0].linear_attn.activation = "gelu"
    with pytest.raises(smforge.UnsupportedError, match="GatedDeltaNet uses gelu"):
        patch(model)
