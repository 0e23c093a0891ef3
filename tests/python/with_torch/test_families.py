"""What a patched model of each family promises."""

import copy

import pytest
import torch
import transformers
from models import FAMILIES, Calls, assert_same_bits, in_chunks, make, packed, padded, tokens

from smforge.transformers import patch

SEQUENCES = [tokens(length, seed) for seed, length in enumerate((75, 1, 40))]
ARITHMETIC = (
    "mm",
    "matmul",
    "linear",
    "attention",
    "softmax",
    "norm",
    "mean",
    "rsqrt",
    "silu",
    "gelu",
    "sigmoid",
)

every_family = pytest.mark.parametrize("family", FAMILIES)


def ways_to_batch(model, sequences):
    """The logits of all the sequences' tokens, in turn, by the name of each way."""
    found = {"alone": torch.cat([model(input_ids=ids[None]).logits[0] for ids in sequences])}
    for side in ("left", "right"):
        batch = padded(sequences, side)
        found[side] = model(**batch).logits[batch["attention_mask"].bool()]
    for use_cache in (False, True):
        found[f"packed, use_cache={use_cache}"] = model(**packed(sequences), use_cache=use_cache).logits[0]
    return found


@every_family
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@torch.no_grad()
def test_a_token_has_the_same_bits_however_it_is_batched(family, dtype):
    model = make(family, dtype)
    assert not patch(model).missed
    found = ways_to_batch(model, SEQUENCES)
    for logits in found.values():
        assert_same_bits(logits, found["alone"])
    ids, sizes = SEQUENCES[0], [3, 30, 1, 29] + [1] * 12
    assert_same_bits(in_chunks(model, ids, sizes), found["alone"][: len(ids)])
    static = transformers.StaticCache(model.config, max_cache_len=90)
    assert_same_bits(in_chunks(model, ids, sizes, static), found["alone"][: len(ids)])


@torch.no_grad()
def test_a_stock_model_fails_that_check():
    found = ways_to_batch(make("llama"), SEQUENCES)
    assert not torch.equal(found["left"], found["alone"])


@every_family
def test_logits_and_gradients_are_close_to_stock(family):
    stock = make(family)
    model = copy.deepcopy(stock)
    patch(model)
    batch = padded(SEQUENCES, "left")
    logits, trains = [], family != "phimoe"  # which draws its experts at random in training
    for each in (stock, model):
        with Calls() as calls:
            logits.append(each.train(trains)(**batch).logits[batch["attention_mask"].bool()])
        logits[-1].sin().mean().backward()
    assert "smforge.gemm.default" in calls.names
    assert not [
        name for name in calls.names if name.startswith("aten") and any(x in name for x in ARITHMETIC)
    ]
    torch.testing.assert_close(logits[1], logits[0], atol=1e-4, rtol=1e-4)
    gradients = [{name: p.grad for name, p in each.named_parameters()} for each in (model, stock)]
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-3)


@every_family
@torch.no_grad()
def test_generate_gives_the_bits_that_rescoring_does(family):
    model = make(family)
    patch(model)
    batch = padded(SEQUENCES, "left")
    del batch["position_ids"]
    options = {
        "max_new_tokens": 4,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    result = model.generate(**batch, **options)
    for row, prompt in enumerate(SEQUENCES):
        ids = torch.cat([prompt, result.sequences[row, -4:-1]])
        assert_same_bits(torch.stack(result.logits)[:, row], model(input_ids=ids[None]).logits[0, -4:])


@pytest.mark.parametrize("family", ["qwen3", "gemma2", "gpt2", "qwen2_moe"])
@torch.no_grad()
def test_the_bits_hold_on_a_simulated_gpu(family):
    stock = make(family, torch.bfloat16)
    model = copy.deepcopy(stock)
    patch(model, "sim:h100")
    sequences = [SEQUENCES[0][:34], SEQUENCES[2][:5]]
    found = ways_to_batch(model, sequences)
    for logits in found.values():
        assert_same_bits(logits, found["alone"])
    assert_same_bits(in_chunks(model, sequences[0], [20, 12, 1, 1]), found["alone"][:34])
    torch.testing.assert_close(found["alone"][:34], stock(sequences[0][None]).logits[0], atol=0.15, rtol=0)
