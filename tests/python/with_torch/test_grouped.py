"""The grouped GEMM as a PyTorch operator, on dense and packed experts."""

import weakref

import checkpoints
import numpy as np
import pytest
import torch
from models import assert_same_bits

import smforge
from smforge.torch import gemm, grouped_gemm, pack, pack_experts

EXPERTS, TOP_K, N, K = 5, 3, 48, 256
# Expert 3 stays empty, and one token takes an expert twice.
IDS = torch.tensor([[0, 4, 1], [2, 2, -1], [4, 0, 1], [-1, -1, -1], [1, 4, 2], [4, 1, 0]]).view(2, 3, TOP_K)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def formula(x, w, ids, bias=None, input_weights=None):
    rows = x.unsqueeze(-2).expand(*ids.shape, -1) if x.dim() == ids.dim() else x
    rows = rows if input_weights is None else rows * input_weights[..., None]
    y = torch.einsum("...k,...nk->...n", rows, w[ids]) + (0 if bias is None else bias[ids])
    return y * (ids >= 0)[..., None]


def assert_dense_bits(y, x, weights, **options):
    for expert, w in enumerate(weights):
        chosen = expert == IDS
        assert_same_bits(y[chosen], gemm(x, w, **options)[chosen.nonzero(as_tuple=True)[:2]])
    assert not y[IDS < 0].any()


def assert_same_gradients(actual, expected, inputs):
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)
    found, wanted = (torch.autograd.grad(y, inputs, upstream) for y in (actual, expected))
    torch.testing.assert_close(found, wanted, atol=2e-4, rtol=1e-4)


def tensors_of(layer):
    return {name: torch.from_numpy(np.array(tensor)) for name, tensor in layer.tensors.items()}


def weights_of(layers):
    return torch.from_numpy(np.stack([layer.weights for layer in layers])).float()


@pytest.mark.parametrize(
    ("dtype", "device"), [(torch.float32, None), (torch.bfloat16, None), (torch.float16, "sim:rtx-3090")]
)
def test_each_pair_has_the_dense_bits(dtype, device):
    x, w = torch.randn(2, 3, K, dtype=dtype), torch.randn(EXPERTS, N, K, dtype=dtype)
    y = grouped_gemm(x, w, IDS, device=device)
    assert_dense_bits(y, x, w, device=device)
    assert_same_bits(grouped_gemm(x[1], w, IDS[1].int(), device=device), y[1])
    assert grouped_gemm(x[:0], w, IDS[:0], device=device).shape == (0, 3, TOP_K, N)


@pytest.mark.parametrize("row", [(K,), (TOP_K, K)])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients_are_the_formulas(row, is_compiled):
    shapes = (2, 3, *row), (EXPERTS, N, K), (EXPERTS, N), IDS.shape
    inputs = x, w, bias, weights = [torch.randn(shape, requires_grad=True) for shape in shapes]
    call = torch.compile(grouped_gemm, fullgraph=True, backend="aot_eager") if is_compiled else grouped_gemm
    y = call(x, w, IDS, bias, input_weights=weights)
    assert_same_bits(y.detach(), grouped_gemm(x, w, IDS, bias, input_weights=weights).detach())
    assert_same_gradients(y, formula(x, w, IDS, bias, weights), inputs)


@pytest.mark.parametrize("device", [None, "sim:rtx-3090"])
def test_by_head_reads_views(device):
    """As latent attention does: part of each head's query, and of each head's rows of a weight."""
    dtype = torch.float16 if device else torch.float32
    q, rows = torch.randn(7, 4, 96, dtype=dtype), torch.randn(4, 80, 64, dtype=dtype)
    y = grouped_gemm(q[..., :64], rows[:, 32:], device=device)
    for head in range(4):
        assert_same_bits(y[:, head], gemm(q[:, head, :64], rows[head, 32:], device=device))


def test_by_head_has_gradients():
    x, w = torch.randn(2, 3, 4, 64, requires_grad=True), torch.randn(4, 64, 24, requires_grad=True)
    assert_same_gradients(grouped_gemm(x, w.mT), torch.einsum("...hk,hkn->...hn", x, w), (x, w))


def test_fp8_tensors_take_their_scales():
    x, w = (torch.randn(shape).to(torch.float8_e4m3fn) for shape in ((2, 3, K), (EXPERTS, N, K)))
    x_scale, w_scale = torch.rand(2, 3), torch.rand(EXPERTS, N)
    y = grouped_gemm(x, w, IDS, x_scale=x_scale, w_scale=w_scale, out_dtype=torch.float32)
    expected = formula(x.float() * x_scale[..., None], w.float() * w_scale[..., None], IDS)
    torch.testing.assert_close(y, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "device"), [(torch.float32, None), (torch.float16, "sim:rtx-3090")])
def test_each_expert_fuses_its_gate_and_up_and_has_its_own_act_order(dtype, device):
    rng = np.random.default_rng(0)
    parts = [[checkpoints.gptq(rng, N // 2, K, 64, order_seed=e) for _ in "gu"] for e in range(EXPERTS)]
    layers = [[tensors_of(part) for part in expert] for expert in parts]
    options = {"n": N, "k": K, "dtype": dtype, "weight_format": "int4", "group_size": 64, "device": device}
    options |= {"zero_points": True, "act_order": True}
    x = torch.randn(2, 3, K, dtype=dtype)
    y = grouped_gemm(x, pack_experts(layers, top_k=TOP_K, **options), IDS, device=device)
    assert_dense_bits(y, x, [pack(*expert, **options) for expert in layers], device=device)
    w = torch.stack([weights_of(expert).flatten(0, 1) for expert in parts])
    torch.testing.assert_close(y.float(), formula(x.float(), w, IDS), atol=0.03 if device else 1e-4, rtol=0)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_stacked_blocks_and_scales_pack_and_have_gradients(is_compiled):
    rng = np.random.default_rng(0)
    layers = [checkpoints.mxfp4(rng, N, K) for _ in range(EXPERTS)]
    stacked = {name: torch.stack([tensors_of(each)[name] for each in layers]) for name in layers[0].tensors}
    w = pack_experts(stacked, n=N, k=K, dtype=torch.float32, weight_format="mxfp4")
    shapes = (2, 3, K), (EXPERTS, N), IDS.shape
    inputs = x, bias, weights = [torch.randn(shape, requires_grad=True) for shape in shapes]
    call = torch.compile(grouped_gemm, fullgraph=True, backend="aot_eager") if is_compiled else grouped_gemm
    y = call(x, w, IDS, bias, input_weights=weights)
    assert_same_gradients(y, formula(x, weights_of(layers), IDS, bias, weights), inputs)


def int8_layer():
    return {"weight": torch.randint(-127, 128, (N, K), dtype=torch.int8), "weight_scale": torch.rand(N, 1)}


INT8 = {"n": N, "k": K, "dtype": torch.float32, "weight_format": "int8"}


def test_a_generator_is_read_one_expert_at_a_time():
    alive = weakref.WeakSet()

    def read():
        assert not alive
        layer = int8_layer()
        alive.add(layer["weight"])
        return layer

    assert pack_experts((read() for _ in range(EXPERTS)), experts=EXPERTS, **INT8).experts == EXPERTS


def test_misuse_is_refused():
    x, w = torch.randn(2, 3, K), torch.randn(EXPERTS, N, K)
    with pytest.raises(smforge.Error, match="expert"):
        grouped_gemm(x, w, IDS + 1)
    with pytest.raises(smforge.ArgumentError, match=r"give expert_ids\[..., top_k\]"):
        grouped_gemm(x[0], w, IDS)
    with pytest.raises(smforge.ArgumentError, match="give experts"):
        pack_experts(iter([int8_layer()]), **INT8)
    with pytest.raises(smforge.ArgumentError, match="it has 3 experts, and 2 were given"):
        pack_experts([int8_layer(), int8_layer()], experts=3, **INT8)
    with pytest.raises(smforge.Error, match=r"weight_scale.*\(in expert 1\)"):
        pack_experts([int8_layer(), {"weight": int8_layer()["weight"]}], **INT8)
    with pytest.raises(smforge.ArgumentError, match="packed for torch.float32"):
        grouped_gemm(x.half(), pack_experts([int8_layer()] * EXPERTS, **INT8), IDS)
