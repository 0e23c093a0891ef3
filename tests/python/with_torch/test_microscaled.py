"""x in NVFP4, MXFP4 and MXFP8, against compressed-tensors and in its checkpoints."""

import pytest
import torch
from compressed_tensors.quantization import fake_quantize, preset_name_to_scheme
from compressed_tensors.quantization.utils import compute_dynamic_scales_and_zp
from models import assert_same_bits
from quantisers import stored_tensors, written

from smforge.torch import gemm, pack
from smforge.transformers import from_pretrained

CARD, K = "sim:rtx-5090", 128


def identity(name: str) -> dict[str, torch.Tensor]:
    ones = torch.eye(K, dtype=torch.uint8)
    if name == "mxfp8":
        return {"weight": ones * 0x38, "weight_scale": torch.ones(K, K // 32)}
    codes = {"weight": ones[:, ::2] * 0x02 + ones[:, 1::2] * 0x20}
    if name == "mxfp4":
        return codes | {"weight_scale": torch.ones(K, K // 32)}
    scales = {"weight_global_scale": torch.tensor(1.0), "input_global_scale": torch.tensor(300.0)}
    return codes | scales | {"weight_scale": torch.ones(K, K // 16)}


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8"])
def test_x_is_quantised_as_compressed_tensors_does_it(name: str) -> None:
    torch.manual_seed(0)
    x, layer = torch.randn(16, K) * torch.logspace(-3, 1, 16)[:, None], identity(name)
    settings, whole = preset_name_to_scheme(name, []).input_activations, layer.get("input_global_scale")
    scale, zero = compute_dynamic_scales_and_zp(x[None], settings, None, global_scale=whole)
    expected = fake_quantize(x[None], scale, zero, settings, global_scale=whole)[0]
    w = pack(layer, n=K, k=K, dtype=torch.float32, weight_format=name, activation_scales=name, device=CARD)
    torch.testing.assert_close(gemm(x, w, device=CARD), expected, rtol=1e-6, atol=0)


def test_fused_layers_share_the_input_scale_that_clamps_least() -> None:
    place = written(["ct-nvfp4"]) / "ct-nvfp4"
    model, stored = from_pretrained(place, CARD), stored_tensors(place)
    names = [f"model.layers.1.self_attn.{letter}_proj" for letter in "qkv"]
    assert len({stored[f"{name}.input_global_scale"].item() for name in names}) == 3
    layers = [{key: x for key, x in stored.items() if key.startswith(name)} for name in names]
    options = {"weight_format": "nvfp4", "activation_scales": "nvfp4", "device": CARD}
    fused = pack(*layers, n=256, k=K, dtype=torch.bfloat16, **options)
    x = torch.randn(2, K, dtype=torch.bfloat16)
    apart = torch.cat([model.get_submodule(name)(x) for name in names], 1)
    assert apart.any()
    assert_same_bits(apart, gemm(x, fused, device=CARD))
