"""NVFP4, MXFP4 and MXFP8 where x is quantised too, as on an RTX 5090."""

import re
import zlib
from functools import partial

import checkpoints as write
import numpy as np
import pytest

import smforge

ROWS = (120, 40)  # of two fused layers, which share a tile of scales
N = K = sum(ROWS)
E4M3 = write.e4m3(np.arange(127, dtype=np.uint8))
INPUT_SCALE = np.float32(2**-8)


def calibrated(rng, n, k, modelopt):
    tensors, weights = write.nvfp4(rng, n, k, modelopt)
    stored = {"input_scale": INPUT_SCALE} if modelopt else {"input_global_scale": 1 / INPUT_SCALE}
    return write.Layer(tensors | stored, weights)


CONVENTIONS = {
    "nvfp4": ("nvfp4", partial(calibrated, modelopt=False)),
    "nvfp4-modelopt": ("nvfp4", partial(calibrated, modelopt=True)),
    "mxfp4": ("mxfp4", write.mxfp4),
    "mxfp8": ("mxfp8", write.mxfp8),
}


def gemm(name, activations):
    return {"name": name, "gemm": {"n": N, "k": K, "weight_format": name, "activation_scales": activations}}


@pytest.fixture(scope="module")
def built():
    ops = [gemm(name, name) for name in ("nvfp4", "mxfp4", "mxfp8")]
    return smforge.build(ops=ops, targets="sm_120", dtype="f32", max_tokens=8)


@pytest.fixture(scope="module")
def card(built):
    return built.bind("sim:rtx-5090")


def layers_of(convention):
    op, writer = CONVENTIONS[convention]
    rng = np.random.default_rng(7)
    return op, [writer(rng, rows, K) for rows in ROWS]


def nearest(values, levels):
    """A tie goes to the even code."""
    distances = np.abs(np.abs(values)[..., None] - levels)
    is_nearest = distances == distances.min(-1, keepdims=True)
    return np.sign(values) * levels[(is_nearest * (2 - np.arange(len(levels)) % 2)).argmax(-1)]


def dequantised(x, op, input_scale=INPUT_SCALE):
    groups = x.astype(float).reshape(len(x), -1, 16 if op == "nvfp4" else 32)
    largest = np.abs(groups).max(-1, keepdims=True).clip(1e-30)
    if op == "nvfp4":
        scales = nearest(largest / 6 / input_scale, E4M3) * input_scale
    elif op == "mxfp4":
        scales = 2.0 ** (np.floor(np.log2(largest * 2 / 1.75)) - 2)
    else:
        scales = 2.0 ** np.ceil(np.log2(largest / 448))
    codes = nearest(groups / np.where(scales, scales, np.inf), E4M3 if op == "mxfp8" else write.E2M1[:8])
    return (codes * scales).reshape(x.shape)


def inputs():
    """Few bits make many ties. The rows range from what NVFP4 flushes to what it clamps."""
    rng = np.random.default_rng(1)
    x = rng.integers(-16, 17, (8, K)) * 2.0 ** np.array([-24, -17, -14, -9, -4, -3, -1, 2])[:, None]
    x[3, :32], x[4, 32:64], x[5] = 0, x[4, 32:64].clip(-14 / 16, 14 / 16), rng.normal(size=K)
    return x.astype(np.float32)


def assert_product(y, x, layers):
    weights = np.concatenate([layer.weights for layer in layers])
    assert (np.abs(y - x @ weights.T) <= 2e-6 * (np.abs(x) @ np.abs(weights).T)).all()


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_x_is_quantised_on_the_card_alone_and_fused_layers_keep_their_weights(built, card, convention):
    (op, layers), x = layers_of(convention), inputs()
    for context, expected in ((card, dequantised(x, op)), (built.bind("cpu"), x)):
        assert_product(
            context.gemm(op, x, context.pack(op, *(each.tensors for each in layers))), expected, layers
        )


def test_fused_layers_take_the_input_scale_that_clamps_least(card):
    (op, layers), x = layers_of("nvfp4"), inputs()
    packed = card.pack(op, layers[0].tensors, layers[1].tensors | {"input_global_scale": np.float32(4)})
    assert_product(card.gemm(op, x, packed), dequantised(x, op, 1 / 4), layers)


@pytest.mark.parametrize("convention", ["nvfp4", "mxfp4", "mxfp8"])
def test_a_nan_takes_its_own_row_and_no_other(card, convention):
    (op, layers), x = layers_of(convention), inputs()
    packed = card.pack(op, *(layer.tensors for layer in layers))
    sound = card.gemm(op, x, packed)
    x[2, K - 1] = np.nan
    y = card.gemm(op, x, packed)
    assert np.isnan(y[2]).all()
    assert np.delete(y, 2, 0).tobytes() == np.delete(sound, 2, 0).tobytes()


def test_the_scales_lie_in_tiles_and_the_layout_keeps_its_number(card):
    count = np.arange(N * K // 2).reshape(N, -1)
    scales = np.uint8(count[:, : K // 32] % 11 + 120)
    packed = card.pack("mxfp4", {"weight": np.uint8(count**2 % 251), "weight_scale": scales})
    tiles = np.asarray(packed.data)[-256 * 8 :].reshape(2, 2, 32, 4, 4)
    by_row = tiles.transpose(0, 3, 2, 1, 4).reshape(256, 8)
    assert (by_row == np.pad(scales, [(0, 256 - N), (0, 8 - K // 32)])).all()
    assert (packed.layout, zlib.crc32(packed.data)) == (0x9B56E8C46C2E1, 0x608797E6)


@pytest.mark.parametrize(
    ("convention", "changes", "message"),
    [
        ("nvfp4", {"input_global_scale": None}, "input_global_scale is missing"),
        ("nvfp4-modelopt", {"input_scale": None}, "input_scale is missing"),
        ("nvfp4-modelopt", {"input_scale": np.float32(0)}, "input_scale is 0"),
        ("nvfp4", {"input_scale": np.float32(1)}, "input_global_scale say the same thing"),
        ("nvfp4-modelopt", {"weight_scale_2": np.float32(1e-37)}, "whose product is"),
        (
            "nvfp4",
            {"weight_scale": np.full((40, K // 16), 0xB8, np.uint8)},
            "weight_scale holds -1 for row 0",
        ),
        ("nvfp4", {"weight_scale": np.full((40, K // 16), 1.0625, "f")}, "only E4M3 scales"),
        ("mxfp8", {"weight_scale": np.full((40, K // 32), 3, "f")}, "only powers of two"),
    ],
)
def test_what_tensor_cores_cannot_take_is_refused_by_name(built, card, convention, changes, message):
    op, (first, second) = layers_of(convention)
    changed = {name: x for name, x in (second.tensors | changes).items() if x is not None}
    built.bind("cpu").pack(op, first.tensors, changed)
    with pytest.raises(smforge.InputError, match=re.escape(message)):
        card.pack(op, first.tensors, changed)


def test_the_engine_serves_its_family_with_the_same_bits(built, card):
    (op, layers), x, other = layers_of("nvfp4"), inputs(), built.bind("sim:gb10")
    packed = card.pack(op, *(layer.tensors for layer in layers))
    assert other.gemm(op, x, packed).tobytes() == card.gemm(op, x, packed).tobytes()


def test_x_takes_only_the_weights_own_format():
    with pytest.raises(smforge.Error, match="mxfp4 takes no activation_scales: nvfp4"):
        smforge.build(ops=[gemm("mxfp4", "nvfp4")], targets="cpu")
