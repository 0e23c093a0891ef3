"""Patched models whose attention has sinks, chunks, spans, wide heads or a window on both sides."""

import copy
import pickle

import pytest
import torch
import transformers
from form_models import (
    DECODERS,
    ENCODERS,
    IMAGE,
    IMAGE_TOKENS,
    WITH_IMAGES,
    colpali,
    decoder,
    encoder,
    with_images,
)
from models import assert_same_bits, in_chunks, packed, padded, tokens
from test_families import SEQUENCES, ways_to_batch
from torch.nn.utils.rnn import pad_sequence

import smforge
from smforge.transformers import encode_images, from_pretrained, patch

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
STEPS = {"max_new_tokens": 3, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}


def assert_close_with_gradients(stock, run):
    """run(model) gives the values of the real tokens."""
    model = copy.deepcopy(stock)
    assert not patch(model).missed
    found = [run(each) for each in (model, stock)]
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)
    for values in found:
        values.sin().mean().backward()
    gradients = [{name: p.grad for name, p in each.named_parameters()} for each in (model, stock)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("name", DECODERS)
@both_types
@torch.no_grad()
def test_a_token_has_the_same_bits_however_it_is_batched(name, dtype):
    model = decoder(name, dtype)
    assert not patch(model).missed
    found = ways_to_batch(model, SEQUENCES)
    for logits in found.values():
        assert_same_bits(logits, found["alone"])
    ids, sizes = SEQUENCES[0], [3, 17, 13, 1, 24] + [1] * 17
    for cache in (None, transformers.StaticCache(model.config, max_cache_len=90)):
        assert_same_bits(in_chunks(model, ids, sizes, cache), found["alone"][: len(ids)])
    assert_same_bits(model(**packed(SEQUENCES), logits_to_keep=1).logits[0], found["alone"][-1:])


@pytest.mark.parametrize("name", DECODERS)
def test_logits_and_gradients_are_close_to_stock(name):
    batch = padded(SEQUENCES, "right")  # stock Llama 4 counts left padding into its temperature
    assert_close_with_gradients(
        decoder(name), lambda model: model(**batch).logits[batch["attention_mask"].bool()]
    )


@pytest.mark.parametrize("name", ["gpt_oss", "llama4_text", "gemma4_text+shared"])
@torch.no_grad()
def test_generate_gives_the_bits_that_rescoring_does(name):
    model = decoder(name)
    patch(model)
    model = pickle.loads(pickle.dumps(model))
    batch = padded(SEQUENCES, "left")
    result = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], **STEPS)
    for row, prompt in enumerate(SEQUENCES):
        ids = torch.cat([prompt, result.sequences[row, -3:-1]])
        assert_same_bits(torch.stack(result.logits)[:, row], model(ids[None]).logits[0, -3:])


@pytest.mark.parametrize("name", ["gpt_oss", "gemma4_text"])
@torch.no_grad()
def test_the_bits_hold_on_a_simulated_gpu(name):
    model = decoder(name, torch.bfloat16)
    patch(model, "sim:h100")
    ids = SEQUENCES[0][:27]
    whole = model(ids[None]).logits[0]
    assert_same_bits(in_chunks(model, ids, [25, 1, 1]), whole)
    patch(model, "cpu")
    assert (whole - model(ids[None]).logits[0]).abs().mean() < 0.05


@pytest.mark.parametrize("name", ["gemma4_text", "gemma4_text+shared"])
@torch.no_grad()
def test_an_fp8_cache_with_heads_that_differ_by_layer(name, tmp_path):
    decoder(name).save_pretrained(tmp_path)
    model, ids = from_pretrained(tmp_path, kv_cache_dtype="fp8"), SEQUENCES[2]
    whole = model(ids[None], use_cache=False).logits[0]
    assert_same_bits(in_chunks(model, ids, [30, 8, 1, 1]), whole)
    assert 0 < (whole - from_pretrained(tmp_path)(ids[None]).logits[0]).abs().mean() < 0.3


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_with_a_window_on_both_sides(name):
    stock, batch = encoder(name), padded(SEQUENCES, "left")

    def states(model):
        return model(**batch).last_hidden_state[batch["attention_mask"].bool()]

    assert_close_with_gradients(stock, states)
    for model in (encoder(name, torch.bfloat16), stock):
        patch(model)
        with torch.no_grad():
            alone = torch.cat([model(ids[None]).last_hidden_state[0] for ids in SEQUENCES])
            assert_same_bits(states(model), alone)
            assert_same_bits(model(**packed(SEQUENCES)).last_hidden_state[0], alone)


class Prompts:
    """Three prompts with four images. One prompt ends with an image and the next starts with one."""

    def __init__(self, name):
        image = torch.full((IMAGE_TOKENS,), IMAGE)
        self.is_gemma4 = name == "gemma4"
        if name.startswith("paligemma"):
            self.ids = [torch.cat([image, image, tokens(30)]), image, torch.cat([image, tokens(9, 1)])]
            self.types = [(torch.arange(len(ids)) >= 11).long() for ids in self.ids]
        else:
            self.ids = [
                torch.cat([tokens(5), image, tokens(25), image]),
                image,
                torch.cat([image, tokens(9, 1)]),
            ]
            self.types = [(ids == IMAGE).long() for ids in self.ids]
        shape = (4, 16, 12) if self.is_gemma4 else (4, 3, 28, 28)
        self.pixels = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        self.keyword = "mm_token_type_ids" if self.is_gemma4 else "token_type_ids"

    def images(self, model, chosen=slice(None)):
        pixels = self.pixels[chosen].to(model.dtype)
        grid = torch.cartesian_prod(torch.arange(4), torch.arange(4)).expand(len(pixels), -1, -1)
        options = {"image_position_ids": grid} if self.is_gemma4 else {}
        if not hasattr(model, "smforge_coverage"):
            return {"pixel_values": pixels, **options}
        return {"mm_encoder_outputs": encode_images(model, pixels, **options)}

    def alone(self, model, index):
        chosen = [slice(2), slice(2, 3), slice(3, 4)][index]
        return {"input_ids": self.ids[index][None], self.keyword: self.types[index][None]} | self.images(
            model, chosen
        )

    def padded(self, model, side):
        types = pad_sequence(self.types, batch_first=True, padding_side=side)
        return padded(self.ids, side) | {self.keyword: types} | self.images(model)

    def packed(self, model):
        return packed(self.ids) | {self.keyword: torch.cat(self.types)[None]} | self.images(model)


@pytest.mark.parametrize("name", WITH_IMAGES)
def test_images_are_masked_as_stock_masks_them(name):
    prompts = Prompts(name)

    def logits(model):
        batch = prompts.padded(model, "left")
        return model(**batch).logits[batch["attention_mask"].bool()]

    assert_close_with_gradients(with_images(name), logits)


@pytest.mark.parametrize("name", WITH_IMAGES)
@both_types
@torch.no_grad()
def test_a_prompt_with_images_has_the_same_bits_in_any_batch(name, dtype):
    model, prompts = with_images(name, dtype), Prompts(name)
    assert any(op.get("attention", {}).get("spans") for op in patch(model).ops)
    calls = [prompts.alone(model, index) for index in range(3)]
    alone = torch.cat(
        [
            model(**call, position_ids=torch.arange(call["input_ids"].shape[1])[None]).logits[0]
            for call in calls
        ]
    )
    for side in ("left", "right"):
        batch = prompts.padded(model, side)
        assert_same_bits(model(**batch).logits[batch["attention_mask"].bool()], alone)
    assert_same_bits(model(**prompts.packed(model)).logits[0], alone)


@pytest.mark.parametrize(
    ("name", "cache"),
    [("gemma3", "static"), ("gemma4", "dynamic"), ("paligemma", "static"), ("paligemma+2", "dynamic")],
)
@torch.no_grad()
def test_generate_after_an_image_gives_the_bits_that_rescoring_does(name, cache):
    model, prompts = with_images(name), Prompts(name)
    patch(model)
    call = prompts.alone(model, 0)
    result = model.generate(**call, **STEPS, cache_implementation=cache, suppress_tokens=[IMAGE])
    text = torch.full((1, 2), int(name.startswith("paligemma")))
    call |= {
        "input_ids": result.sequences[:, :-1],
        prompts.keyword: torch.cat([call[prompts.keyword], text], 1),
    }
    assert_same_bits(torch.cat(result.logits), model(**call).logits[0, -3:])


@torch.no_grad()
def test_a_prompt_may_be_cut_between_images_but_not_within_one():
    model, prompts = with_images("gemma3"), Prompts("gemma3")
    patch(model)
    ids, types = prompts.ids[0][None], prompts.types[0][None]
    whole = model(**prompts.alone(model, 0)).logits[0]
    assert_same_bits(model(ids[:, :5]).logits[0], whole[:5])
    first = model(ids[:, :9], token_type_ids=types, **prompts.images(model, slice(1)))
    rest = model(ids[:, 9:], token_type_ids=types, cache=first.cache, **prompts.images(model, slice(1, 2)))
    assert_same_bits(torch.cat([first.logits[0], rest.logits[0]]), whole)
    with pytest.raises(smforge.UnsupportedError, match="those of the whole sequence"):
        model(ids[:, 2:], token_type_ids=types[:, 2:], cache=model(ids[:, :2]).cache)
    with pytest.raises(smforge.UnsupportedError, match="only a part of an image"):
        model(ids[:, :7], token_type_ids=types)
    with pytest.raises(smforge.UnsupportedError, match="only a part of an image"):
        model(ids[:, 7:], token_type_ids=types, cache=model(ids[:, :7]).cache)


@torch.no_grad()
def test_a_second_prefix_is_refused():
    model = with_images("paligemma")
    patch(model)
    with pytest.raises(smforge.UnsupportedError, match="prefix first"):
        model(tokens(5)[None], token_type_ids=torch.tensor([[0, 0, 1, 0, 0]]))


def test_colpali():
    model, prompts = colpali(), Prompts("paligemma")

    def embeddings(model):
        batch = prompts.padded(model, "right")
        return model(**batch).embeddings[batch["attention_mask"].bool()]

    assert_close_with_gradients(model, embeddings)
    patch(model)
    alone = model(**prompts.alone(model, 2), position_ids=torch.arange(13)[None]).embeddings[0]
    assert_same_bits(embeddings(model)[-13:].detach(), alone.detach())


@pytest.mark.parametrize("name", ["llama4_text", "gemma4"])
@torch.no_grad()
def test_compiling_keeps_the_bits(name):
    model = (with_images if name in WITH_IMAGES else decoder)(name, torch.bfloat16)
    patch(model)
    batch = padded(SEQUENCES[::2], "left") | {"use_cache": False}
    if name in WITH_IMAGES:
        batch["mm_token_type_ids"] = (torch.arange(75) // 9 % 2).expand(2, -1)
    is_real = batch["attention_mask"].bool()
    compiled = torch.compile(model, fullgraph=True)
    assert_same_bits(compiled(**batch).logits[is_real], model(**batch).logits[is_real])
