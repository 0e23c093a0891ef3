"""smforge.transformers: what it serves and refuses, its engines, and its caches."""

import copy
import io
import subprocess
import sys

import pytest
import torch
import transformers
from form_models import DECODERS
from models import SMOLLM2, WINDOW, Calls, assert_same_bits, in_chunks, make, packed, padded, tokens
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import smforge
from smforge.transformers import from_pretrained, patch

IDS = tokens(70)
SEQUENCES = [IDS, tokens(9, 1), tokens(33, 2)]


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def logits(model, ids=IDS):
    return model(ids[None]).logits[0]


def patched(family="llama", dtype=torch.float32, **changes):
    model = make(family, dtype, **changes)
    patch(model)
    return model


class Own(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_coverage_names_every_linear_layer_norm_activation_and_attention():
    model = make("qwen3")
    coverage = patch(model)
    endings = ("_proj", "norm", "act_fn", "self_attn", "lm_head")
    assert sorted(coverage.served) == sorted(
        name for name, _ in model.named_modules() if name.endswith(endings)
    )
    assert coverage.missed == [] and model.smforge_coverage is coverage


def test_smollm2_answers_with_the_bits_of_rescoring():
    model = from_pretrained(SMOLLM2, device="cpu", dtype=torch.float32)
    assert len(model.smforge_coverage.served) == 30 * 11 + 2
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    result = model.generate(
        **prompt, max_new_tokens=8, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    assert "Paris" in tokenizer.decode(result.sequences[0])
    assert_same_bits(torch.cat(result.logits), logits(model, result.sequences[0, :-1])[-len(result.logits) :])


def test_other_models_are_left_alone():
    model = make("llama")
    twin = type(model)(model.config).eval()
    before, random_state = logits(twin), torch.get_rng_state()
    patch(model.train())
    assert model.training and torch.equal(torch.get_rng_state(), random_state)
    with Calls() as calls:
        assert_same_bits(logits(twin), before)
    assert not calls.seen
    with pytest.raises(smforge.UnsupportedError, match="made from a patched model's config"):
        logits(type(model)(model.config))


def test_a_second_patch_changes_nothing():
    model = make("gpt2", torch.bfloat16)
    first, before = patch(model, "sim:h100"), logits(model, IDS[:4])
    assert patch(model) == first
    assert_same_bits(logits(model, IDS[:4]), before)


def test_a_copy_runs_on_its_own_weights():
    model, stream = patched(), io.BytesIO()
    expected = logits(model)
    torch.save(model, stream)
    copies = copy.deepcopy(model), torch.load(io.BytesIO(stream.getvalue()), weights_only=False)
    for parameter in model.parameters():
        parameter.zero_()
    for each in copies:
        assert_same_bits(logits(each), expected)


def test_a_saved_model_is_a_stock_one(tmp_path):
    patched("gpt2").save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="eager")
    assert_same_bits(logits(loaded), logits(make("gpt2")))


def test_a_gpt2_weight_that_is_stored_transposed_keeps_its_bits():
    model = patched("gpt2")
    expected = logits(model)
    for module in model.modules():
        if isinstance(module, transformers.Conv1D):
            module.weight.data = module.weight.data.T.contiguous().T
    assert_same_bits(logits(model), expected)


def test_it_patches_in_inference_mode_and_follows_a_change_of_type():
    model = make("gpt2")
    with torch.inference_mode():
        patch(model)
    model.bfloat16()
    assert_same_bits(in_chunks(model, IDS, [69, 1]), logits(model))


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (lambda x: x @ torch.eye(208), "mm"),
        (torch.sigmoid, "sigmoid"),
        (lambda x: x - x.mean(0), "mean"),
        (lambda x: torch.add(x, x, alpha=0.3), "add"),
        (lambda x: (torch.view_as_complex(torch.stack([x, x], -1)) * (1 + 2j)).real, "mul"),
    ],
)
def test_a_users_module_is_refused_by_name(function, operator):
    model = make("llama")
    model.model.layers[1].mlp.act_fn = Own(function)
    before = logits(model)
    with pytest.raises(smforge.Error, match=rf"model\.layers\.1\.mlp\.act_fn: Own runs PyTorch's {operator}"):
        patch(model)
    assert_same_bits(logits(model), before)
    assert model.config._attn_implementation == "eager"
    assert patch(model, allow_missed=True).missed == ["model.layers.1.mlp.act_fn"]
    torch.testing.assert_close(logits(model), before, atol=1e-4, rtol=1e-4)
    assert patch(model).missed == ["model.layers.1.mlp.act_fn"]


def test_a_users_model_class_is_watched_but_may_compute_a_loss():
    class Scorer(transformers.LlamaForCausalLM):
        def forward(self, input_ids, scores=False, **options):
            result = super().forward(input_ids, **options)
            return result.logits @ result.logits.mT if scores else result

    model = Scorer(make("llama").config).eval()
    patch(model)
    assert_same_bits(in_chunks(model, IDS, [69, 1]), logits(model))
    assert model(IDS[None], labels=IDS[None]).loss > 0
    with pytest.raises(smforge.Error, match=r"\(Scorer\) runs PyTorch's bmm"):
        model(IDS[None], scores=True)


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_a_cast_model_equals_one_that_was_loaded_in_that_type(family, tmp_path):
    make(family).save_pretrained(tmp_path)
    expected = logits(from_pretrained(tmp_path, "auto", torch.bfloat16))
    cast_first = make(family).bfloat16()
    patch(cast_first)
    for model in (cast_first, copy.deepcopy(patched(family)).to(torch.bfloat16)):
        assert_same_bits(logits(model), expected)


@pytest.mark.parametrize("use_cache", [False, True])
def test_a_gap_in_the_positions_means_what_it_does_in_stock(use_cache):
    model, ids, positions = patched(), IDS[None, :20], (torch.arange(20) + 50 * (torch.arange(20) > 9))[None]
    whole = model(ids, position_ids=positions, use_cache=use_cache).logits
    stock = make("llama")(ids, position_ids=positions, use_cache=use_cache).logits
    torch.testing.assert_close(whole, stock, atol=1e-4, rtol=1e-4)
    if use_cache:
        cache = model(ids[:, :5], position_ids=positions[:, :5]).cache
        assert_same_bits(model(ids[:, 5:], position_ids=positions[:, 5:], cache=cache).logits, whole[:, 5:])


def test_packing_that_would_be_ignored_is_refused():
    model, batch = patched(), packed(SEQUENCES)
    with pytest.raises(smforge.Error, match="leave out the mask"):
        model(**batch, attention_mask=torch.ones_like(batch["input_ids"]))
    with pytest.raises(smforge.Error, match="also pass position_ids"):
        model(batch["input_ids"], cu_seq_lens_q=torch.tensor([0, 70, 79, 112]))


def test_a_padded_batch_generates_past_the_window_when_every_layer_slides():
    model, batch = patched("ministral", layer_types=["sliding_attention"] * 2), padded(SEQUENCES, "left")
    options = {
        "max_new_tokens": 3,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    result = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], **options)
    assert_same_bits(torch.stack(result.logits)[:, 2], logits(model, result.sequences[2, 37:-1])[-3:])


@pytest.mark.parametrize("sizes", [[69, 1], [60, 10]])
def test_a_cache_that_drops_keys_for_a_layer_without_a_window_is_refused(sizes):
    model = patched(sliding_window=WINDOW)
    with pytest.raises(smforge.Error, match="remove sliding_window"):
        in_chunks(model, IDS, sizes, transformers.DynamicCache(config=model.config))


@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_users_module_is_watched_on_every_call(is_added_later):
    model = patched() if is_added_later else make("llama")
    model.model.layers[1].mlp.act_fn = Own(lambda x: x.softmax(-1) if x.shape[1] > 8 else x * 0.5)
    if not is_added_later:
        patch(model)
    assert_same_bits(in_chunks(model, IDS[:8], [7, 1]), logits(model, IDS[:8]))
    with pytest.raises(smforge.Error, match=r"layers\.1\.mlp\.act_fn \(Own\) runs PyTorch's _softmax"):
        logits(model)


def test_a_subclass_of_a_known_layer_keeps_its_own_arithmetic():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = make("llama")
    model.lm_head.__class__ = Doubled
    with pytest.raises(smforge.Error, match="lm_head: Doubled"):
        patch(model)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("llama", {"hidden_act": "mish"}, r"mlp\.act_fn: MishActivation"),
        ("falcon", {"alibi": True}, "ALiBi.*; run this model without smforge$"),
        ("mpt", {"attn_config": {"alibi": False}}, r"blocks\.0\.attn: MptAttention"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "checkpoint's awq weights"),
        ("llama", {"quantization_config": {"quant_method": "hqq"}}, "hqq.*; run this model without smforge$"),
        ("mamba", {}, "state-space"),
    ],
)
def test_what_has_no_kernel_is_refused_by_name(family, changes, message):
    with pytest.raises(smforge.Error, match=message):
        patch(make(family, **changes))


def test_a_vision_tower_is_refused():
    model = make("gemma3")
    patch(model)
    ids = torch.tensor([[5, 1, 1, 1, 1, 6]])
    with pytest.raises(smforge.Error, match="vision_tower.*encode_images"):
        model(input_ids=ids, pixel_values=torch.ones(1, 3, 28, 28), token_type_ids=(ids == 1).long())


def test_calls_that_would_lose_the_bits_are_refused():
    model = patched("gpt2", attn_pdrop=0.1)
    with pytest.raises(smforge.Error, match=r"h\.0\.attn: .* 2-D attention_mask"):
        model(IDS[None], attention_mask=torch.ones(1, 1, 70, 70, dtype=torch.bool))
    with pytest.raises(smforge.Error, match="output_attentions"):
        model(IDS[None], output_attentions=True)
    with pytest.raises(smforge.Error, match="torchrun"):
        model.transformer._replicate_for_data_parallel()  # as nn.DataParallel does on several GPUs
    with pytest.raises(smforge.Error, match="forward-mode"):
        torch.func.jvp(model.lm_head, *[(torch.ones(model.config.hidden_size),)] * 2)
    with pytest.raises(smforge.Error, match="attn_pdrop"):
        logits(model.train())
    model.eval().set_attn_implementation("sdpa")
    with pytest.raises(smforge.Error, match="patch it again"):
        logits(model)
    patch(model)
    assert_same_bits(in_chunks(model, IDS, [69, 1]), logits(model))


@pytest.mark.parametrize("rope_type", ["dynamic", "longrope"])
def test_frequencies_never_follow_the_batch(rope_type):
    factors = {"short_factor": [1.0] * 16, "long_factor": [4.0] * 16, "original_max_position_embeddings": 40}
    rope = {"rope_type": rope_type, "rope_theta": 1e4, "factor": 2.0} | (
        factors if rope_type == "longrope" else {}
    )
    stock = make("llama", rope_parameters=rope, max_position_embeddings=40 if rope_type == "dynamic" else 80)
    model = copy.deepcopy(stock)
    logits(model)  # which leaves the frequencies of a long sequence behind
    patch(model)
    torch.testing.assert_close(logits(model, IDS[:40]), logits(stock, IDS[:40]), atol=1e-4, rtol=1e-4)
    with pytest.raises(smforge.Error, match=f"rotary_emb: from position 40 on, {rope_type}"):
        logits(model, IDS[:41])
    if rope_type == "longrope":
        cured = patched(
            rope_parameters=rope | {"short_factor": factors["long_factor"]}, max_position_embeddings=80
        )
        torch.testing.assert_close(logits(cured), logits(stock), atol=1e-4, rtol=1e-4)


def test_an_encoder_sees_both_ways():
    stock = transformers.AutoModel.from_config(make("bert").config).eval()
    model, batch = copy.deepcopy(stock), padded(SEQUENCES, "right")
    patch(model)
    alone = model(SEQUENCES[2][None]).last_hidden_state[0]
    assert_same_bits(model(**batch).last_hidden_state[2, :33], alone)
    torch.testing.assert_close(alone, stock(SEQUENCES[2][None]).last_hidden_state[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_padded_batch_continues_in_chunks_past_a_window(side):
    model, batch = patched("ministral"), padded([IDS[:40], IDS[:9]], side)
    more = IDS[40:].expand(2, -1)
    ids, mask = torch.cat([batch["input_ids"], more], 1), torch.cat([batch["attention_mask"], more > 0], 1)

    def continued(cache):
        found = []
        for start, end in ((0, 20), (20, 40), (40, 41), (41, 60), (60, 70)):
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, start:end]
            found.append(model(ids[:, start:end], mask[:, :end], positions, cache=cache).logits)
        return torch.cat(found, 1)[1][mask[1].bool()]

    windowed = transformers.DynamicCache(config=model.config)
    if side == "right":
        with pytest.raises(smforge.Error, match=r"pad on the left, or pass a transformers\.DynamicCache\(\)"):
            continued(windowed)
    assert_same_bits(
        continued(windowed if side == "left" else transformers.DynamicCache()),
        logits(model, ids[1][mask[1].bool()]),
    )


def test_long_packed_rows_keep_their_bits():
    model, sequences = patched(max_position_embeddings=2048), [tokens(n, n) for n in (600, 30, 1, 629)]
    rows = [packed(sequences[:2]), packed(sequences[2:])]
    batch = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
    assert_same_bits(
        model(**batch).logits.flatten(0, 1), torch.cat([logits(model, ids) for ids in sequences])
    )


def test_caches_that_share_a_prefix_do_not_disturb_each_other():
    model, other = patched(), tokens(70, 5)
    cache = transformers.DynamicCache()
    in_chunks(model, IDS[:30], [29, 1], cache)
    shallow, deep = copy.copy(cache), copy.deepcopy(cache)
    shallow.layers = [copy.copy(layer) for layer in cache.layers]
    steps = [in_chunks(model, IDS[30:31], [1], cache)]
    for branch in (shallow, deep):
        assert_same_bits(
            in_chunks(model, other[:3], 1, branch), logits(model, torch.cat([IDS[:30], other[:3]]))[30:]
        )
    in_chunks(model, other[:2], 1, cache)
    cache.crop(-2)
    steps.append(in_chunks(model, IDS[31:], 1, cache))
    assert_same_bits(torch.cat(steps), logits(model)[30:])


@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"cache_implementation": "static"}, {"prompt_lookup_num_tokens": 3}]
)
def test_other_ways_to_generate_pick_the_stock_tokens(options):
    prompt = IDS[None, :12].repeat(1, 2)
    found = [
        m.generate(prompt, max_new_tokens=WINDOW, do_sample=False, **options)
        for m in (patched("ministral"), make("ministral"))
    ]
    assert torch.equal(*found)


@pytest.mark.parametrize("is_static", [False, True])
def test_a_decode_step_neither_copies_the_cache_nor_reads_a_value(is_static):
    class Step(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            assert func not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default)
            return func(*args, **(kwargs or {}))

    model, batch = patched(), padded([tokens(400), IDS], "left")
    cache = transformers.StaticCache(model.config, 410) if is_static else transformers.DynamicCache()
    model(**batch, cache=cache)

    def step(length):
        model(
            IDS[:2, None], nn.functional.pad(batch["attention_mask"], (0, length - 400), value=1), cache=cache
        )

    step(401)
    with Step():
        step(402)
    with torch.profiler.profile(profile_memory=True) as profile:
        step(403)
    assert (
        0 < max(event.self_cpu_memory_usage for event in profile.events()) < cache.layers[0].keys.nbytes // 4
    )


def test_the_integrations_own_operators_pass_opcheck():
    model = patched("gemma2", num_hidden_layers=1, layer_types=["sliding_attention"])
    with Calls() as calls:
        model(**padded(SEQUENCES[1:], "left"))
        model(**packed(SEQUENCES[1:]))
    checked = [
        call for call in calls.seen if call[0].overloadpacket.__name__.endswith(("layout", "attention"))
    ]
    assert len({operator for operator, _ in checked}) == 3
    with torch.enable_grad():
        for operator, arguments in checked:
            torch.library.opcheck(
                operator,
                tree_map_only(torch.Tensor, lambda x: x.requires_grad_(x.is_floating_point()), arguments),
            )


@pytest.mark.parametrize("function", ["cos", "sin", "tanh", "log"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_functions_left_to_pytorch_ignore_an_elements_place(function, dtype):
    values = torch.arange(1 << 15, dtype=torch.int16).view(torch.bfloat16).float()
    values = torch.cat([values[(values > 1e-4) & (values < 6e4)], torch.rand(9000) * 9 + 0.01]).to(dtype)
    compute = getattr(torch, function)
    assert_same_bits(torch.cat([compute(part) for part in values.split(7)]), compute(values))


@pytest.mark.parametrize(("device", "target"), [("cpu", "cpu"), ("sim", "sm_86")])
def test_a_models_own_engine_serves_batches_past_its_limit(device, target):
    model, sequences = make("qwen3", torch.bfloat16), [IDS[:19], IDS[30:33]]
    engine = smforge.build(model=model.config.to_dict(), targets=target, dtype="bf16", max_tokens=8)
    patch(model, "cpu" if device == "cpu" else f"sim:{target}")
    expected = torch.cat([logits(model, ids) for ids in sequences])
    patch(model, device, engine=engine, cpu_threads=1)
    batch = padded(sequences, "left")
    assert_same_bits(model(**batch).logits[batch["attention_mask"].bool()], expected)
    assert_same_bits(model(**packed(sequences)).logits[0], expected)


def test_an_engine_of_the_coverages_operations_needs_no_compiler(tmp_path):
    model = make("gpt2", torch.bfloat16)
    model.save_pretrained(tmp_path)
    smforge.build(ops=patch(model).ops, targets="sm_86").save(tmp_path / "all.engine")
    program = (
        "import sys, torch, smforge.transformers as s\n"
        "assert s.from_pretrained(sys.argv[1], 'sim:sm_86')(torch.tensor([[3, 4]])).logits.isfinite().all()"
    )
    variables = {
        "SMFORGE_ENGINE": tmp_path / "all.engine",
        "SMFORGE_NVRTC": tmp_path,
        "SMFORGE_CACHE": tmp_path / "cache",
    }
    subprocess.run(
        [
            "env",
            *(f"{name}={value}" for name, value in variables.items()),
            sys.executable,
            "-c",
            program,
            tmp_path,
        ],
        check=True,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "f16"}, "another model or type"),
        ({"prefix_continuation_bit_exact": False}, "prefix_continuation_bit_exact"),
    ],
)
def test_an_engine_that_would_not_keep_the_bits_is_refused(options, message):
    model = make("llama", torch.bfloat16)
    engine = smforge.build(model=model.config.to_dict(), targets="sm_86", **{"dtype": "bf16"} | options)
    with pytest.raises(smforge.UnsupportedError, match=message):
        patch(model, "sim", engine=engine)


@pytest.mark.parametrize("family", ["llama4_text", "gpt_oss", "deepseek_v32"])
def test_an_engine_serves_a_model_that_keeps_some_layers_in_f32(tmp_path, family):
    make(family, **DECODERS.get(family, {})).save_pretrained(tmp_path)
    engine = smforge.build(model=tmp_path, targets="cpu", dtype="f16")
    model = from_pretrained(tmp_path, dtype=torch.float16, engine=engine)
    expected = from_pretrained(tmp_path, dtype=torch.float16)(IDS[None]).logits
    assert_same_bits(model(IDS[None]).logits, expected)
    with pytest.raises(smforge.UnsupportedError, match="another model or type"):
        from_pretrained(tmp_path, dtype=torch.float32, engine=engine)


def test_a_slice_that_would_round_otherwise_than_an_old_engine_is_refused():
    runner = smforge.torch.Runner("sim", "tests/release/0.1.0/stored.engine")
    q, table = torch.ones(1, 8, 64).half(), torch.tensor([0, 1])
    with pytest.raises(smforge.UnsupportedError, match="attention .* build the engine again"):
        smforge.torch.attention(q, q[None], q[None], table[None], table, table[1:], device=runner)


def test_a_cold_cache_shows_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SMFORGE_CACHE", str(tmp_path))
    for is_cold in (True, False):
        caplog.clear()
        smforge.torch.log_softmax(torch.ones(8), smforge.torch.Runner("sim:t4", cpu_threads=7 + is_cold))
        assert ("compiled 1 of 1 kernels for sm_75" in caplog.text) == is_cold


@pytest.mark.cuda
def test_a_step_on_a_gpu_never_waits_and_replays_in_a_graph():
    model, ids = make("ministral", torch.bfloat16, layer_types=["full_attention"] * 2).cuda(), IDS.cuda()
    patch(model)
    expected, cache = logits(model, ids), transformers.StaticCache(model.config, 80)
    in_chunks(model, ids[:60], [59, 1], cache)
    token, graph = ids[None, 60:61].clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step = model(token, cache=cache).logits
    for position in range(60, 70):
        token.copy_(ids[position])
        graph.replay()
        assert_same_bits(step[0, 0], expected[position])
