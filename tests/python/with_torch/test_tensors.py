"""PyTorch's tensors, on every kind of device."""

import pytest
import torch
from layer import HEAD_DIM, KV_HEADS, PAGE_SIZE, K, N, assert_close, attend, batch, product, values

import smforge

GPU = pytest.param("cuda:0", marks=pytest.mark.cuda)
everywhere = pytest.mark.parametrize("device", ["cpu", "sim:rtx-4090", GPU])


def place(array, device):
    return torch.as_tensor(array).to(device if device.startswith("cuda") else "cpu")


class BeforeExchangeTables(torch.Tensor):
    """As tensors were until PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


@everywhere
@pytest.mark.parametrize("kind", [torch.Tensor, BeforeExchangeTables])
def test_parameters_and_views(bind, device, kind):
    x, w = values(7, 2 * K), values(N, K)
    view, weight = place(x, device)[1:, K:].as_subclass(kind), place(w, device).as_subclass(kind)
    y = bind(device).gemm("linear", view, weight.requires_grad_(), out_dtype=torch.float32)
    assert (y.dtype, y.device, y.requires_grad) == (torch.float32, view.device, False)
    assert_close(y.cpu(), product(x[1:, K:], w), 1e-4)


@everywhere
def test_attention(bind, device):
    call = batch()
    assert_close(bind(device).attention("attend", *(place(a, device) for a in call)).cpu(), attend(call)[0])


@everywhere
def test_bf16_through_fp8_and_back(device):
    ops = [
        {"name": "quantize", "dtype": "bf16", "quantize": {"width": K}},
        {"name": "linear", "dtype": "fp8", "output_dtype": "bf16", "gemm": {"n": N, "k": K}},
    ]
    engine = smforge.build(ops=ops, targets="current" if device == "cuda:0" else "sm_89", max_tokens=N)
    context = engine.bind(device)
    x, x_scale = context.quantize("quantize", place(values(3, K), device).bfloat16())
    w, w_scale = context.quantize("quantize", place(values(N, K), device).bfloat16())
    y = context.gemm("linear", x, w, x_scale=x_scale, w_scale=w_scale)
    assert (x.dtype, y.dtype) == (torch.float8_e4m3fn, torch.bfloat16)
    x, w = ((a.float() * scale[:, None]).cpu().numpy() for a, scale in [(x, x_scale), (w, w_scale)])
    assert_close(x, values(3, K), 0.07)
    assert_close(y.float().cpu(), product(x, w), 0.02)


@everywhere
def test_refusals(bind, device):
    x, w = place(values(2, K), device), place(values(N, K), device)
    with pytest.raises(smforge.ArgumentError, match="x is bf16, and must be f16"):
        bind(device).gemm("linear", x.bfloat16(), w)
    with pytest.raises(smforge.ArgumentError, match="x has stride 0"):
        bind(device).gemm("linear", x[:1].expand(2, K), w)
    with pytest.raises(smforge.ArgumentError, match="w cannot be shared through DLPack"):
        bind(device).gemm("linear", x, w.to("meta"))


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_cache_past_two_to_the_31_elements(bind, device):
    """On the host, only the pages that get written take memory."""
    context, call = bind(device), batch()
    page = (PAGE_SIZE, KV_HEADS, HEAD_DIM)
    first = 2**31 // torch.Size(page).numel() + 1
    whole = torch.empty(first + 2 * len(call.k), *page, dtype=torch.float16, device=device)
    keys, vals = whole[: -len(call.k)], whole[len(call.k) :]
    q, k, v, table, starts, lengths = (place(array, device) for array in call)
    for index in range(len(k)):
        slots = torch.arange(PAGE_SIZE, device=device) + (first + index) * PAGE_SIZE
        context.cache_write("store", k[index], v[index], slots, keys, vals)
    assert torch.equal(keys[first:], k) and torch.equal(vals[first:], v)
    far = context.attention("attend", q, keys, vals, table + first, starts, lengths, out_dtype="f32")
    assert torch.equal(far, context.attention("attend", q, k, v, table, starts, lengths, out_dtype="f32"))
