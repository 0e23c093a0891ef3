"""examples/generate.py against transformers, and the bits of its logits."""

import copy
import sys

import generate
import pytest
import torch
import transformers
from generate import Model, Sequence

SIMULATED = "sim:rtx-3090"
QUESTION = "Explain in a few sentences why the sky is blue."
REPEATS = 5  # enough keys for a decode to split them; shorter prompts agree even without the flag


@pytest.fixture(scope="module")
def source():
    return generate.read_model(generate.DEFAULT_MODEL, "f32")


@pytest.fixture(scope="module")
def prompt():
    return generate.encode(transformers.AutoTokenizer.from_pretrained(generate.DEFAULT_MODEL), QUESTION)


@pytest.fixture(scope="module")
def on_cpu(source):
    return Model(source, "cpu", cache_tokens=1024)


@pytest.fixture(scope="module")
def first_layers():
    """Two layers of the model in bf16, and the logits of the first 1024 tokens of its vocabulary."""
    cut = generate.read_model(generate.DEFAULT_MODEL, "bf16")
    del cut.model.layers[2:]
    cut.lm_head.weight = torch.nn.Parameter(cut.lm_head.weight[:1024])
    cut.config.update({"vocab_size": 1024, "tie_word_embeddings": False})
    return cut


def reference_logits(source, prompt):
    with torch.no_grad():
        return source(torch.tensor([prompt])).logits[0, -1]


def bits(logits):
    assert logits.dtype == torch.float32 and logits.isfinite().all()
    return logits.view(torch.int32)


def in_chunks(model, prompt, *cuts):
    sequence = Sequence()
    for start, end in zip((0, *cuts), (*cuts, None), strict=True):
        logits = model.forward([(sequence, prompt[start:end])])
    return logits[0]


def assert_every_way_gives_the_same_bits(model, prompt):
    """Gives the logits."""
    decoding = Sequence()
    model.forward([(decoding, prompt[:3])])
    neighbours = [(Sequence(), prompt[:-19:-1]), (Sequence(), prompt), (decoding, prompt[3:4])]
    ways = {
        "chunked prefill": in_chunks(model, prompt, 7, len(prompt) - 18),
        "a step on a cached prefix": in_chunks(model, prompt, len(prompt) - 1),
        "a batch": model.forward(neighbours)[1],
    }
    whole = in_chunks(model, prompt)
    assert model.context.prefix_continuation_bit_exact
    assert [way for way, logits in ways.items() if not torch.equal(bits(logits), bits(whole))] == []
    return whole


def assert_near(logits, expected, share):
    """Within that share of the logits' spread."""
    assert (logits.cpu() - expected).abs().max() < share * expected.std()


def test_logits_agree_with_transformers(on_cpu, source, prompt):
    torch.testing.assert_close(in_chunks(on_cpu, prompt), reference_logits(source, prompt), rtol=0, atol=5e-4)


def test_32_greedy_tokens_are_the_same(on_cpu, source, prompt):
    expected = source.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[0, len(prompt) :]
    assert len(expected) == 32
    assert list(on_cpu.generate(prompt, 32)) == expected.tolist()


def test_bits_of_the_whole_model_on_the_cpu(on_cpu, prompt):
    assert_every_way_gives_the_same_bits(on_cpu, prompt)


def test_bits_of_the_first_layers_on_a_simulated_gpu(first_layers, prompt):
    prompt = REPEATS * prompt
    logits = assert_every_way_gives_the_same_bits(Model(first_layers, SIMULATED, cache_tokens=1024), prompt)
    assert_near(logits, reference_logits(copy.deepcopy(first_layers).float(), prompt), 0.1)


def test_without_the_flag_bits_differ_until_prefill_rows_is_followed(first_layers, prompt):
    prompt = REPEATS * prompt
    model = Model(first_layers, SIMULATED, cache_tokens=1024, bit_exact=False)
    assert not model.context.prefix_continuation_bit_exact
    assert model.context.prefill_rows(len(prompt)) == len(prompt) - 1

    def first_run_and_repeat(run):
        """A repeated prompt finds all but its last token in the cache."""
        sequence = Sequence()
        first = run(sequence)
        sequence.length -= 1
        return bits(first), bits(model.forward([(sequence, prompt[-1:])])[0])

    assert not torch.equal(*first_run_and_repeat(lambda sequence: model.forward([(sequence, prompt)])[0]))
    assert torch.equal(*first_run_and_repeat(lambda sequence: model.prefill(sequence, prompt)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_a_random_llama_with_a_long_prompt(device):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 512,
        "intermediate_size": 1024,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=2, vocab_size=1000, initializer_range=0.04)
    source = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    prompt = torch.randint(1000, [1100]).tolist()
    model = Model(source, device, cache_tokens=6144)
    logits = assert_every_way_gives_the_same_bits(model, prompt)
    assert_near(logits, reference_logits(source.float(), prompt), 0.2)
    assert next(model.generate(prompt, 2)) == logits.argmax()


def test_the_script(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["generate.py", "What is the capital of France?", "--tokens", "10"])
    generate.main()
    assert "Paris" in capsys.readouterr().out


def test_the_script_names_a_wrong_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["generate.py", "--model", str(tmp_path)])
    with pytest.raises(SystemExit, match="generate.py: "):
        generate.main()
