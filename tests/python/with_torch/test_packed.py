"""The GEMM on packed weights, as a PyTorch operator."""

import pytest
import torch
from models import Calls, assert_same_bits

import smforge
from smforge.torch import PackedWeight, gemm, pack

N, K = 40, 1100  # backward takes the columns in two parts


def quantised(dtype: torch.dtype = torch.float32, **options: object) -> tuple[PackedWeight, torch.Tensor]:
    torch.manual_seed(0)
    codes, scales = torch.randint(-127, 128, (N, K), dtype=torch.int8), torch.rand(N, 1) / 500
    layer = {"weight": codes, "weight_scale": scales, "input_scale": torch.tensor(0.003)}
    return pack(layer, n=N, k=K, dtype=dtype, weight_format="int8", **options), codes * scales


def test_any_leading_axes_and_layout_give_the_same_bits() -> None:
    (w, dense), x, bias = quantised(), torch.randn(2, 3, K), torch.randn(N)
    y = gemm(x, w, bias)
    torch.testing.assert_close(y, x @ dense.T + bias, atol=1e-4, rtol=0)
    assert_same_bits(gemm(x[1, 2], w, bias), y[1, 2])
    assert_same_bits(gemm(x.mT.contiguous().mT, w, bias.repeat_interleave(2)[::2]), y)
    assert gemm(x[:0], w).shape == (0, 3, N)


def test_the_operator_passes_opcheck_and_compiles_with_the_same_bits() -> None:
    (w, _), x, bias = quantised(), torch.randn(2, 3, K), torch.randn(N)
    with Calls() as calls:
        y = gemm(x, w, bias)
    ((operator, (_, *weight, _)),) = calls.seen
    torch.library.opcheck(operator, (x.requires_grad_(), *weight, bias.requires_grad_()))
    assert_same_bits(torch.compile(gemm, fullgraph=True)(x, w, bias).detach(), y)


@pytest.mark.parametrize(
    ("dtype", "device", "tolerance"), [(torch.float32, None, 1e-5), (torch.float16, "sim:rtx-3090", 4e-3)]
)
def test_x_and_the_bias_have_gradients(dtype: torch.dtype, device: str | None, tolerance: float) -> None:
    """The card quantises x, with a static scale that would clamp an input of 1."""
    w, dense = quantised(dtype, activation_scales="static", device=device)
    x, bias = (torch.randn(shape, dtype=dtype, requires_grad=True) for shape in ((3, K), (N,)))
    upstream = torch.randn(3, N, dtype=dtype)
    gemm(x, w, bias, device=device).backward(upstream)
    torch.testing.assert_close(x.grad.float(), upstream.float() @ dense, atol=tolerance, rtol=0)
    torch.testing.assert_close(bias.grad, upstream.sum(0))


def test_autocast_casts_to_the_type_that_was_packed_for() -> None:
    (w, _), x = quantised(torch.bfloat16), torch.randn(3, K)
    with torch.autocast("cpu"):
        assert_same_bits(gemm(x, w), gemm(x.bfloat16(), w))
    assert gemm(x.bfloat16(), w, out_dtype=torch.float32).dtype == torch.float32


def test_misuse_is_refused() -> None:
    (w, _), x = quantised(torch.float16, activation_scales="token"), torch.randn(3, K).half()
    with pytest.raises(smforge.ArgumentError, match="packed for torch.float16"):
        gemm(x.float(), w)
    with pytest.raises(smforge.ArgumentError, match=rf"must have \[..., {K}\]"):
        gemm(x[:, 1:], w)
    with pytest.raises(smforge.ArgumentError, match="give those to pack"):
        gemm(x, w, whole_n=80)
    with pytest.raises(smforge.ArgumentError, match="packed for another kind of device"):
        gemm(x, w, device="sim:rtx-3090")
