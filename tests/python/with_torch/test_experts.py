"""Each family's router and experts alone, and what whole models with experts add to test_families.py."""

import copy
import importlib
import pickle

import peft
import pytest
import torch
import transformers
from models import Calls, assert_same_bits, in_chunks, make, packed, padded, tokens
from torch import nn

import smforge
from smforge._models.audit import auditing
from smforge._models.changes import Changes
from smforge._models.expert_layers import store_rows_contiguously
from smforge._models.routers import FAMILIES
from smforge.torch import Runner
from smforge.transformers import from_pretrained, patch
from smforge.transformers._modules import Mark, serve

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
HIDDEN, EXPERTS, TOP_K = 64, 12, 3
IDS = tokens(30)

_GROUPS = {"n_group": 4, "topk_group": 2, "routed_scaling_factor": 2.5, "n_shared_experts": 1}
# Each has the class of its block, and what its config says besides the sizes.
BLOCKS = {
    "mixtral": ("MixtralSparseMoeBlock", {}),
    "qwen2_moe": ("Qwen2MoeSparseMoeBlock", {}),
    "qwen2_moe+no shared expert": ("Qwen2MoeSparseMoeBlock", {"shared_expert_intermediate_size": 0}),
    "qwen3_moe": ("Qwen3MoeSparseMoeBlock", {"norm_topk_prob": True}),
    "qwen3_moe+relu": ("Qwen3MoeSparseMoeBlock", {"hidden_act": "relu"}),
    "qwen3_vl_moe": ("Qwen3VLMoeTextSparseMoeBlock", {}),
    "qwen3_next": ("Qwen3NextSparseMoeBlock", {}),
    "qwen3_5_moe": ("Qwen3_5MoeSparseMoeBlock", {}),
    "olmoe": ("OlmoeSparseMoeBlock", {}),
    "phimoe": ("PhimoeSparseMoeBlock", {"router_jitter_noise": 0.3}),
    "granitemoe": ("GraniteMoeMoE", {}),
    "granitemoeshared": ("GraniteMoeSharedMoE", {}),
    "granitemoehybrid": ("GraniteMoeHybridMoE", {}),
    "gpt_oss": ("GptOssMLP", {"swiglu_limit": 1.5}),
    "llama4": ("Llama4TextMoe", {}),
    "gemma4": (None, {"top_k_experts": TOP_K}),
    "minimax_m2": ("MiniMaxM2SparseMoeBlock", {}),
    "mistral4": ("Mistral4MoE", _GROUPS),
    "deepseek_v2": ("DeepseekV2Moe", _GROUPS),
    "deepseek_v2+groups": ("DeepseekV2Moe", _GROUPS | {"topk_method": "group_limited_greedy"}),
    "deepseek_v3": ("DeepseekV3MoE", _GROUPS),
    "deepseek_v32": ("DeepseekV32MoE", _GROUPS | {"norm_topk_prob": False}),
    "glm4_moe": ("Glm4MoeMoE", {}),
    "glm4_moe_lite": ("Glm4MoeLiteMoE", _GROUPS),
    "glm_moe_dsa": ("GlmMoeDsaMoE", _GROUPS),
    "nemotron_h": ("NemotronHMoE", _GROUPS),
    "nemotron_h+latent": ("NemotronHMoE", _GROUPS | {"moe_latent_size": 32}),
}
_SIZES = (
    dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), EXPERTS)
    | dict.fromkeys(("intermediate_size", "moe_intermediate_size"), 48)
    | dict.fromkeys(("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"), 80)
    | {"hidden_size": HIDDEN, "num_experts_per_tok": TOP_K, "_experts_implementation": "eager"}
)

every_block = pytest.mark.parametrize("name", BLOCKS)


class Gemma4Block(nn.Module):
    """Its decoder layer calls the two itself."""

    def __init__(self, classes, config):
        super().__init__()
        self.router, self.experts = classes.Gemma4TextRouter(config), classes.Gemma4TextExperts(config)

    def forward(self, x):
        _, weights, ids = self.router(x[0])
        return self.experts(x[0], ids, weights)


def stock_block(name):
    family, (class_name, changes) = name.partition("+")[0], BLOCKS[name]
    config = transformers.AutoConfig.for_model(family).get_text_config()
    for key, value in (_SIZES | changes).items():
        setattr(config, key, value)
    classes = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    block = getattr(classes, class_name)(config) if class_name else Gemma4Block(classes, config)
    torch.manual_seed(1)
    for tensor in block.state_dict().values():
        tensor.normal_(std=0.2).add_(tensor.dim() == 1)
    return block.eval()


def served(block, device=None):
    block = copy.deepcopy(block)
    list(serve(block, Mark("", Runner(device), False), None, Changes(), set()))
    store_rows_contiguously(block)
    return block


def run(block, x):
    y = block(x[None].clone())
    return (y[0] if isinstance(y, tuple) else y).view(x.shape)


def inputs(count, dtype=torch.float32):
    return torch.randn(count, HIDDEN, generator=torch.Generator().manual_seed(2)).to(dtype)


def test_every_family_has_a_block_here():
    assert {name.partition("+")[0] for name in BLOCKS} == set(FAMILIES)


@every_block
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_a_block_gives_the_results_and_gradients_of_its_class(name):
    stock, found = stock_block(name), []
    for block in (served(stock), stock):
        x = inputs(70).requires_grad_()
        y = run(block, x)
        y.sin().mean().backward()
        gradients = {
            key: p.grad for key, p in block.named_parameters() if p.grad is not None and p.grad.any()
        }
        found.append({"y": y / 100, "x": x.grad} | gradients)
    torch.testing.assert_close(*found, atol=1e-6, rtol=1e-3)


@every_block
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@torch.no_grad()
def test_a_block_misses_nothing_and_gives_a_token_the_same_bits_alone(name, dtype):
    block, x = served(stock_block(name).to(dtype)), inputs(70, dtype)
    with auditing(block) as audit:
        run(block, x)
    assert not audit.missed
    assert_same_bits(torch.cat([run(block, part) for part in x.split([1, 1, 5, 63])]), run(block, x))


@pytest.mark.parametrize("name", ["deepseek_v3", "gpt_oss", "llama4"])
@torch.no_grad()
def test_a_block_on_a_simulated_gpu(name):
    stock, x = stock_block(name).bfloat16(), inputs(20, torch.bfloat16)
    block = served(stock, "sim:h100")
    assert_same_bits(torch.cat([run(block, part) for part in x.split([1, 19])]), y := run(block, x))
    expected = run(stock.float(), x.float())
    assert (y - expected).norm() < 0.01 * expected.norm()


@torch.no_grad()
def test_a_router_that_is_kept_in_f32_is_not_rounded():
    router, x = stock_block("deepseek_v3").gate, inputs(70, torch.bfloat16)
    torch.testing.assert_close(served(router)(x)[0], router(x)[0])


@pytest.mark.parametrize("name", ["gpt_oss", "llama4"])
def test_transposed_weights_are_read_where_they_lie_and_still_train(name):
    stock = stock_block(name)
    block, x = served(stock), inputs(9)
    assert block.experts.gate_up_proj.mT.is_contiguous() and block.experts.down_proj.mT.is_contiguous()
    for each in (block, stock):
        optimiser = torch.optim.SGD(each.parameters(), lr=0.1, momentum=0.9, fused=True)
        run(each, x).sin().mean().backward()
        optimiser.step()
    torch.testing.assert_close(block.state_dict(), stock.state_dict())
    block.load_state_dict(stock_block(name).state_dict())
    assert block.bfloat16().experts.down_proj.mT.is_contiguous()


@pytest.mark.parametrize("family", ["mixtral", "qwen2_moe", "granitemoe"])
def test_the_auxiliary_loss_is_stocks(family):
    stock, found = make(family), []
    patch(model := copy.deepcopy(stock))
    for each in (model, stock):
        output = each(IDS[None], labels=IDS[None], output_router_logits=True)
        output.aux_loss.backward()
        routers = {name: p.grad for name, p in each.named_parameters() if p.shape == (6, 128)}
        found.append([output.router_logits, output.loss, routers])
    assert len(routers) == 2
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("family", "backend"), [("qwen2_moe", "inductor"), ("glm4_moe", "aot_eager")])
def test_a_compiled_model_keeps_its_bits_and_has_gradients(family, backend):
    """Inductor takes long over a backward pass, which holds no promise of bits."""
    torch.compiler.reset()
    patch(model := make(family, torch.bfloat16, num_hidden_layers=1, first_k_dense_replace=0))
    with torch.set_grad_enabled(trains := backend != "inductor"):
        logits = torch.compile(model, fullgraph=True, backend=backend)(IDS[None], use_cache=False).logits
    assert_same_bits(logits, model(IDS[None]).logits)
    if trains:
        logits.float().sin().mean().backward()
        assert model.model.layers[0].mlp.gate.weight.grad.any()


@torch.no_grad()
def test_a_layer_is_six_calls_and_the_model_can_be_saved_and_pickled(tmp_path):
    patch(model := make("mixtral"))
    with Calls() as calls:
        model.model.layers[0].mlp(torch.randn(1, 5, 128))
    names = [operator.overloadpacket.__name__ for operator, _ in calls.seen]
    assert names == ["gemm", "routing", "grouped_gemm", "activation", "grouped_gemm", "combine"]
    model.save_pretrained(tmp_path)
    for other in (from_pretrained(tmp_path), pickle.loads(pickle.dumps(model))):
        assert_same_bits(other(IDS[None]).logits, model(IDS[None]).logits)


@pytest.mark.parametrize("family", ["qwen2_moe", "granitemoeshared", "glm4_moe"])
@torch.no_grad()
def test_the_engine_of_a_models_config_serves_it(tmp_path, family):
    make(family, torch.bfloat16).save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, engine=smforge.build(model=tmp_path, targets="cpu"))
    assert_same_bits(model(IDS[None]).logits, from_pretrained(tmp_path)(IDS[None]).logits)


@pytest.mark.parametrize("patches_first", [False, True])
@pytest.mark.parametrize("family", ["mixtral", "qwen3_next", "deepseek_v3"])
def test_lora_on_every_layer_keeps_the_bits_and_trains(family, patches_first):
    """PEFT takes the experts and the router for linear layers, and adds to their weights."""

    def adapted(model):
        torch.manual_seed(1)
        settings = peft.LoraConfig(target_modules="all-linear", r=4, init_lora_weights=False)
        return peft.get_peft_model(model, settings).eval()

    stock, model = adapted(make(family)), make(family)
    if patches_first:
        patch(model)
    model = adapted(model)
    if not patches_first:
        assert not patch(model).missed
    logits = [each(input_ids=IDS[None]).logits[0] for each in (model, stock)]
    with torch.no_grad():
        assert_same_bits(in_chunks(model, IDS, [20, 9, 1]), logits[0].detach())
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for each in logits:
        each.sin().mean().backward()
    gradients = [{name: p.grad for name, p in each.named_parameters()} for each in (model, stock)]
    assert any("experts.lora_A" in name and x.any() for name, x in gradients[0].items() if x is not None)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_what_is_not_served_is_refused_by_name():
    model = make("qwen3_moe")
    router = model.model.layers[1].mlp.gate

    class OwnRouter(type(router)):
        def forward(self, x):
            return super().forward(x)

    router.__class__ = OwnRouter
    with pytest.raises(smforge.UnsupportedError, match=r"layers\.1\.mlp\.gate: OwnRouter"):
        patch(model)
    with pytest.raises(smforge.UnsupportedError, match=r"experts\.act_fn: MishActivation"):
        patch(make("mixtral", hidden_act="mish"))
    patch(model := make("phimoe"))
    with pytest.raises(smforge.UnsupportedError, match="at random in training"):
        model.train()(IDS[None])
    block = stock_block("gpt_oss")
    block.experts.alpha = 1.0
    with pytest.raises(smforge.UnsupportedError, match="swiglu_alpha is 1.0"):
        served(block)


@torch.no_grad()
def test_granite_with_its_real_weights():
    text = "Experts share the work. The capital of France is"
    ids = transformers.AutoTokenizer.from_pretrained(GRANITE)(text, return_tensors="pt").input_ids[0]
    model = transformers.AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32)
    expected = model(ids[None]).logits[0]
    assert not patch(model).missed
    torch.testing.assert_close(model(ids[None]).logits[0], expected, atol=1e-3, rtol=1e-3)
    for dtype in (torch.float32, torch.bfloat16):
        whole = model.to(dtype)(ids[None]).logits[0]
        assert whole[-1].argmax() == expected[-1].argmax()
        assert_same_bits(in_chunks(model, ids, [len(ids) - 2, 1, 1]), whole)
        assert_same_bits(model(**padded([ids[:3], ids], "left")).logits[1], whole)
        assert_same_bits(model(**packed([ids[4:], ids])).logits[0, -len(ids) :], whole)
