"""smforge.torch on caches in float8_e4m3fn, against PyTorch's own conversions."""

import pytest
import torch
from layer import HEAD_DIM, KV_HEADS, PAGE_SIZE, batch
from models import assert_same_bits

import smforge
import smforge.torch as st

DEVICES = ["cpu", "sim:a100", pytest.param("cuda:0", marks=pytest.mark.cuda)]
FP8 = torch.float8_e4m3fn
SCALES = {"k_scale": torch.tensor([0.3, 0.011]), "v_scale": torch.tensor([0.004, 0.7])}


def quantised(x, scale):
    return (x.float() / scale[:, None]).clamp(-448, 448).to(FP8)


def paged(device="cpu"):
    q, k, v, *tables = map(torch.from_numpy, batch())
    tensors = q, quantised(k, SCALES["k_scale"]), quantised(v, SCALES["v_scale"]), *tables
    return [x.to(place_of(device)) for x in tensors]


def place_of(device):
    return device if device.startswith("cuda") else "cpu"


def scales_on(device):
    return {name: scale.to(place_of(device)) for name, scale in SCALES.items()}


def widened(k, v):
    return k.float() * SCALES["k_scale"][:, None], v.float() * SCALES["v_scale"][:, None]


@pytest.mark.parametrize("device", DEVICES)
def test_cache_write_gives_the_bytes_that_pytorch_does(device):
    k, v = (
        torch.randn(2, PAGE_SIZE, KV_HEADS, HEAD_DIM, generator=torch.Generator().manual_seed(0)).half() * 3
    )
    k[0, 0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    place = place_of(device)
    pool = torch.zeros(2, 2, PAGE_SIZE, KV_HEADS, HEAD_DIM, dtype=FP8, device=place)
    slots = torch.arange(PAGE_SIZE, 2 * PAGE_SIZE, device=place)
    st.cache_write(
        k.to(place), v.to(place), slots, pool[:, 0], pool[:, 1], **scales_on(device), device=device
    )
    expected = torch.stack([quantised(k, SCALES["k_scale"]), quantised(v, SCALES["v_scale"])])
    assert torch.equal(pool[1].cpu().view(torch.uint8), expected.view(torch.uint8))
    assert not pool[0].view(torch.uint8).any()


@pytest.mark.parametrize("device", DEVICES)
def test_attention_reads_the_cache_times_its_scales(device):
    q, k, v, *tables = paged()
    actual = st.attention(*paged(device), **scales_on(device), out_dtype=torch.float32, device=device)
    expected = st.attention(q.float(), *widened(k, v), *tables)
    torch.testing.assert_close(actual.cpu(), expected, atol=2e-3, rtol=2e-3)


def test_one_scale_stands_for_every_head_and_none_for_one():
    expected = st.attention(*paged(), k_scale=torch.full([KV_HEADS], 0.3), v_scale=torch.ones(KV_HEADS))
    for scale in (0.3, torch.tensor(0.3), torch.tensor([0.3]), torch.full([KV_HEADS, 1, 1], 0.3)):
        assert_same_bits(st.attention(*paged(), k_scale=scale), expected)


def test_q_has_a_gradient():
    q, k, v, *tables = paged()
    q = q.float().requires_grad_()
    actual = torch.autograd.grad(st.attention(q, k, v, *tables, **SCALES).sum(), q)
    expected = torch.autograd.grad(st.attention(q, *widened(k, v), *tables).sum(), q)
    torch.testing.assert_close(actual, expected)


def test_compiling_keeps_the_bits():
    def step(q, k, v, *tables):
        new = q[:3, :KV_HEADS]
        st.cache_write(new, -new, torch.arange(3), k, v, **SCALES)
        return st.attention(q, k, v, *tables, k_scale=0.3, v_scale=SCALES["v_scale"])

    assert_same_bits(torch.compile(step, fullgraph=True, backend="aot_eager")(*paged()), step(*paged()))


def test_mistakes_are_named():
    q, k, v, *tables = paged()
    with pytest.raises(smforge.ArgumentError, match="its cache is not fp8"):
        st.attention(q, k.half(), v.half(), *tables, k_scale=2.0)
    with pytest.raises(smforge.ArgumentError, match=r"v_scale\[1\] is nan; give a finite scale"):
        st.attention(q, k, v, *tables, v_scale=torch.tensor([1, torch.nan]))
    with pytest.raises(smforge.ArgumentError, match=r"k_scale\[0\] is 0; give a finite scale"):
        st.cache_write(q[:1, :KV_HEADS], q[:1, :KV_HEADS], torch.arange(1), k, v, k_scale=0.0)
    with pytest.raises(smforge.ArgumentError, match="k_scale"):
        st.attention(q, k, v, *tables, k_scale=torch.ones(KV_HEADS + 1))
    with pytest.raises(smforge.ArgumentError, match="fp8"):
        st.attention(q, k, v.half(), *tables)
