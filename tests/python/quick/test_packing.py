"""Each convention on disk multiplies as the weights that it means, and a damaged layer is refused by name."""

import re
import zlib
from functools import partial

import checkpoints as write
import numpy as np
import pytest

import smforge

ROWS = (272, 40)  # of two fused layers: more than one task of the packer, and no multiple of a block
N, K = sum(ROWS), 416


def int4(group, **more):
    return {"weight_format": "int4", "group_size": group, **more}


def int8(group, **more):
    return {"weight_format": "int8", "group_size": group, **more}


GEMMS = {
    "int4": int4(32),
    "int4_zeros": int4(128, zero_points=True),
    "v2": int4(128, zero_points=True, gptq_v2=True),
    "int4_by_channel": int4(0, zero_points=True),
    "int4_long_groups": int4(208, zero_points=True),
    "act_order": int4(32, zero_points=True, act_order=True),
    "int8": int8(0, activation_scales="token"),
    "int8_zeros": int8(64, zero_points=True),
    "int8_act_order": int8(32, act_order=True),
    "fp8": {"weight_format": "fp8", "activation_scales": "static"},
    "fp8_block": {"weight_format": "fp8_block", "activation_scales": "block"},
    **{name: {"weight_format": name} for name in ("nvfp4", "mxfp4", "mxfp8")},
}
CONVENTIONS = {
    "awq": ("int4_zeros", partial(write.awq, group=128)),
    "awq-long-groups": ("int4_long_groups", partial(write.awq, group=208)),
    "gptq": ("int4_zeros", partial(write.gptq, group=128)),
    "gptq_v2": ("int4_zeros", partial(write.gptq, group=128, version=2)),
    "gptq_v2-by-default": ("v2", partial(write.gptq, group=128, version=2)),
    "gptq-symmetric": ("int4", partial(write.gptq, group=32, symmetric=True)),
    "gptq-by-channel": ("int4_by_channel", partial(write.gptq, group=0)),
    "gptq-act-order": ("act_order", partial(write.gptq, group=32, order_seed=1)),
    "gptq-8-bits": ("int8_zeros", partial(write.gptq, group=64, bits=8)),
    "words": ("int4", partial(write.packed_integers, group=32, symmetric=True)),
    "words-zeros": ("int4_zeros", partial(write.packed_integers, group=128)),
    "words-8-bits": ("int8_zeros", partial(write.packed_integers, group=64, bits=8)),
    "words-act-order": ("act_order", partial(write.in_act_order, write.packed_integers, group=32)),
    "words-8-bits-act-order": (
        "int8_act_order",
        partial(write.in_act_order, write.packed_integers, group=32, bits=8, symmetric=True),
    ),
    "bytes-4-bits-act-order": (
        "act_order",
        partial(write.in_act_order, write.plain_integers, group=32, bits=4, symmetric=False),
    ),
    "bytes": ("int8", partial(write.plain_integers, group=0)),
    "bytes-zeros": ("int8_zeros", partial(write.plain_integers, group=64, symmetric=False)),
    "bytes-4-bits": ("int4_zeros", partial(write.plain_integers, group=128, bits=4, symmetric=False)),
    "fp8": ("fp8", write.fp8),
    "fp8-by-channel": ("fp8", partial(write.fp8, by_channel=True)),
    "fp8-block": ("fp8_block", write.fp8_block),
    "fp8-block-ue8m0": ("fp8_block", partial(write.fp8_block, ue8m0=True)),
    "nvfp4": ("nvfp4", write.nvfp4),
    "nvfp4-modelopt": ("nvfp4", partial(write.nvfp4, modelopt=True)),
    "mxfp4": ("mxfp4", write.mxfp4),
    "mxfp8": ("mxfp8", write.mxfp8),
}


@pytest.fixture(scope="module")
def quantised():
    ops = [{"name": name, "gemm": {"n": N, "k": K, **keys}} for name, keys in GEMMS.items()]
    ops.append({"name": "dense", "gemm": {"n": N, "k": K}})
    return smforge.build(ops=ops, targets="sm_89", dtype="f16", max_tokens=8)


@pytest.fixture(scope="module")
def host(quantised):
    return quantised.bind("cpu")


@pytest.fixture(scope="module")
def card(quantised):
    return quantised.bind("sim:l4")


def layers_of(convention):
    op, writer = CONVENTIONS[convention]
    rng = np.random.default_rng(7)
    return op, [writer(rng, rows, K) for rows in ROWS]


def named(prefix, layer):
    return {f"{prefix}.{name}": tensor for name, tensor in layer.tensors.items()}


def pack(context, convention):
    op, layers = layers_of(convention)
    version = "gptq_v2" if convention == "gptq_v2" else None
    return context.pack(op, *(layer.tensors for layer in layers), checkpoint_format=version)


def signs(rows):
    """Every way of quantising x keeps these, so only the weights can make an error."""
    return np.random.default_rng(1).integers(-1, 2, (rows, K)).astype(np.float16)


@pytest.mark.parametrize("device", ["host", "card"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_fused_layers_keep_their_own_weights(request, device, convention):
    context, x = request.getfixturevalue(device), signs(8)
    op, layers = layers_of(convention)
    weights = np.concatenate([layer.weights for layer in layers])
    y = context.gemm(op, x, pack(context, convention), out_dtype="f32")
    # A card rounds each unpacked weight to f16, and sums fp8 with 13 bits.
    tolerance = 2e-6 if device == "host" else 5e-4
    assert (np.abs(y - x @ weights.T) <= tolerance * (np.abs(x) @ np.abs(weights).T)).all()


def test_the_packed_bytes_depend_on_nothing_but_the_tensors(quantised, host):
    for convention in CONVENTIONS:
        np.full(1 << 18, 0xA5, np.uint8)  # leaves other bytes in the memory that the next result gets
        first = pack(host, convention).data.tobytes()
        np.full(1 << 18, 0x5A, np.uint8)
        assert pack(quantised.bind("cpu", cpu_threads=1), convention).data.tobytes() == first, convention


@pytest.mark.parametrize(
    ("device", "op", "stored"),
    [
        ("host", "int4_zeros", (0xB8F33D9E006D2, 0x1EE4FF52)),
        ("host", "fp8_block", (0x9CAA70397F614, 0xE7B3901D)),
        ("card", "int4_zeros", (0x58011559A299, 0x704700BE)),
        ("card", "int8_zeros", (0xC1DB335C4D497, 0x56320DC0)),
        ("card", "fp8_block", (0xD1FC3E1ECCEB7, 0x5FB8F221)),
    ],
)
def test_a_stored_layout_number_keeps_its_meaning(request, device, op, stored):
    """Users keep packed weights beside their engines, so other bytes need another packing."""
    count, groups = np.arange(N * K).reshape(N, K), -(-K // GEMMS[op].get("group_size", 128))
    layer = {
        "weight": (count**2 % 13 - 6).astype(np.int8),
        "weight_scale": np.float32(count[:, :groups] % 7 + 1),
    }
    if op == "fp8_block":
        layer = {"weight": np.uint8(count**2 % 127), "weight_scale": layer["weight_scale"][:3]}
    else:
        layer["weight_zero_point"] = np.int8(count[:, :groups] % 5)
    packed = request.getfixturevalue(device).pack(op, layer)
    assert (packed.layout, zlib.crc32(packed.data)) == stored


def test_fused_layers_take_the_largest_input_scale(card):
    op, (first, second) = layers_of("fp8")
    x = signs(1) * np.float16(28)  # the smaller scale would clamp it to 7
    packed = card.pack(op, first.tensors, second.tensors | {"input_scale": np.float32(1 / 16)})
    assert np.allclose(card.gemm(op, x, packed)[:, : ROWS[0]], x @ first.weights.T, atol=0.5, rtol=2e-3)


def test_the_scale_of_a_group_of_zeros_costs_the_others_nothing(card):
    x, (tensors, weights) = signs(4), write.mxfp8(np.random.default_rng(2), N, K)
    tensors["weight_scale"] -= 20
    tensors["weight"][:, 64:96], tensors["weight_scale"][:, 2], weights[:, 64:96] = 0x80, 127, 0
    y = card.gemm("mxfp8", x, card.pack("mxfp8", tensors), out_dtype="f32")
    assert np.allclose(y * 2**20, x @ weights.T, atol=1e-4)


def test_what_changes_nothing_is_accepted(host):
    (op, (first, second)), packed = layers_of("words"), pack(host, "words")
    for more in [{"bias": None}, {"weight_g_idx": np.full(K, -1)}, {"g_idx": np.zeros(0, np.int32)}]:
        assert (host.pack(op, more | first.tensors, second.tensors).data == packed.data).all()
    stored = smforge.Packed(packed.data, np.array(packed.layout))
    assert (host.gemm(op, signs(1), stored) == host.gemm(op, signs(1), packed)).all()


def test_weights_packed_for_anything_else_are_refused(host, card):
    x, packed = signs(1), pack(host, "awq")
    for context, op, w in [
        (card, "int4_zeros", packed),
        (host, "int4_zeros", pack(card, "awq")),
        (card, "fp8", pack(host, "fp8")),
        (host, "int4_zeros", packed._replace(layout=0)),
        (host, "int4_zeros", packed._replace(layout=pack(host, "words").layout)),
        (host, "int4_zeros", np.zeros((N, K), np.float16)),
        (host, "dense", packed),
    ]:
        with pytest.raises(smforge.ArgumentError, match=f"{op}: .*(pack|not quantised)"):
            context.gemm(op, x, w)
    with pytest.raises(smforge.ArgumentError, match="int4_zeros: w has shape"):
        host.gemm("int4_zeros", x, packed._replace(data=packed.data[:-1]))


def without(name):
    return lambda tensors: tensors.pop(f"k_proj.{name}")


def changed(name, change):
    return lambda tensors: tensors.update({f"k_proj.{name}": change(tensors.get(f"k_proj.{name}"))})


def holding(name, value):
    return lambda tensors: tensors[f"k_proj.{name}"].put(-1, value)


@pytest.mark.parametrize(
    ("convention", "damage", "message"),
    [
        ("awq", without("scales"), "k_proj.scales is missing"),
        ("awq", without("qzeros"), "k_proj.qzeros is missing"),
        ("awq", without("qweight"), "has no weight, weight_packed or qweight"),
        ("words", without("weight_scale"), "k_proj.weight_scale is missing"),
        ("fp8", without("input_scale"), "k_proj.input_scale is missing"),
        ("fp8-block", without("weight_scale_inv"), "k_proj.weight_scale_inv is missing"),
        ("nvfp4", without("weight_global_scale"), "k_proj.weight_global_scale is missing"),
        ("nvfp4-modelopt", without("weight_scale_2"), "k_proj.weight_scale_2 is missing"),
        ("gptq-act-order", without("g_idx"), "k_proj.g_idx is missing"),
        (
            "awq",
            changed("scales", np.transpose),
            "k_proj.scales has the shape [40, 4], and must have [4, 40]",
        ),
        ("words", changed("weight_scale", lambda s: s[:, 1:]), "k_proj.weight_scale has the shape [40, 12]"),
        ("words", changed("weight_scale", lambda s: s[:0]), "k_proj.weight_scale has the shape [0, 13]"),
        (
            "words",
            changed("weight_packed", lambda w: w[:, 1:]),
            "k_proj.weight_packed has the shape [40, 51]",
        ),
        ("fp8-block", changed("weight_scale_inv", lambda s: s[0, 0]), "weight_scale_inv has the shape []"),
        ("gptq", changed("qzeros", lambda z: z[1:]), "k_proj.qzeros has the shape [3, 5]"),
        ("gptq", changed("g_idx", lambda g: g[1:]), "k_proj.g_idx has the shape [415]"),
        ("fp8", changed("weight", lambda w: w.astype("e")), "k_proj.weight is of type F16"),
        ("words", changed("weight_scale", lambda s: s.astype("d")), "k_proj.weight_scale is of type"),
        ("awq", holding("scales", np.nan), "k_proj.scales holds nan for row 39"),
        ("fp8-block", holding("weight_scale_inv", np.inf), "k_proj.weight_scale_inv holds inf"),
        ("mxfp8", holding("weight_scale", 255), "k_proj.weight_scale holds nan"),
        ("nvfp4", holding("weight_scale", 127), "k_proj.weight_scale holds nan"),
        ("nvfp4", holding("weight_global_scale", 0), "k_proj.weight_global_scale is 0"),
        ("fp8", changed("input_scale", lambda s: s * np.nan), "k_proj.input_scale is nan"),
        ("fp8", changed("input_zero_point", lambda _: np.int8(3)), "k_proj.input_zero_point is not 0"),
        ("fp8", holding("weight", 255), "k_proj.weight holds a NaN in row 39"),
        ("bytes-4-bits", holding("weight", 8), "k_proj.weight holds a value past 4 bits"),
        ("gptq-act-order", holding("g_idx", 13), "k_proj.g_idx holds 13 at 415, and the groups are 0 to 12"),
        ("gptq", holding("g_idx", -1), "k_proj.g_idx holds -1"),
        ("gptq", holding("g_idx", 0), "k_proj.g_idx gives group 0 more than its share"),
        ("gptq", changed("g_idx", np.flip), "k_proj.g_idx scatters its groups"),
        ("gptq-act-order", changed("g_idx", np.flip), "k_proj.g_idx differs from q_proj.g_idx"),
        ("gptq-symmetric", holding("qzeros", 0), "k_proj.qzeros is not symmetric"),
        (
            "words",
            changed("pre_quant_scale", lambda _: np.ones(K, "f")),
            "pre_quant_scale belongs to no scheme",
        ),
    ],
)
def test_a_damaged_layer_is_refused_by_its_tensors_name(host, card, convention, damage, message):
    op, (first, second) = layers_of(convention)
    damaged = named("k_proj", second)
    damage(damaged)
    for context in (host, card):
        with pytest.raises(smforge.Error, match=re.escape(message)):
            context.pack(op, named("q_proj", first), damaged)


def test_a_wrong_call_is_refused(host, card):
    op, (first, second) = layers_of("gptq")
    short, long = (layer.tensors for layer in reversed(layers_of("fp8-block")[1]))
    for call, message in [
        (lambda: host.pack(op, first.tensors), "272 rows, and the operation's n is 312"),
        (lambda: host.pack(op), "0 layers"),
        (lambda: host.pack(op, named("q", first) | named("k", second)), "give each layer's tensors apart"),
        (lambda: host.pack(op, first.tensors, checkpoint_format="marlin"), "checkpoint_format is 'marlin'"),
        (lambda: host.pack("v2", first.tensors, checkpoint_format="gptq"), "built for gptq_v2"),
        (
            lambda: host.pack(
                op, {"q.qweight": first.tensors["qweight"], "k.scales": first.tensors["scales"]}
            ),
            "different modules",
        ),
        (lambda: host.pack("dense", first.tensors), "no quantised weights"),
        (lambda: card.pack("fp8_block", short, long), "an operation of its own"),
    ]:
        with pytest.raises(smforge.Error, match=re.escape(message)):
            call()


def test_experts_of_numpy_have_the_bits_of_their_dense_layers(host):
    keys = {"n": N, "k": K, "experts": 3, "top_k": 2, **GEMMS["nvfp4"]}
    ops = [{"name": "experts", "grouped_gemm": keys}]
    context = smforge.build(ops=ops, targets="cpu", dtype="f16", max_tokens=8).bind("cpu")
    rng, x, ids = np.random.default_rng(7), signs(2), np.array([[2, 0], [1, 2]], np.int32)
    experts = [[write.nvfp4(rng, rows, K).tensors for rows in ROWS] for _ in range(3)]
    y = context.grouped_gemm("experts", x, context.pack_experts("experts", experts), ids)
    for (token, choice), expert in np.ndenumerate(ids):
        dense = host.gemm("nvfp4", x, host.pack("nvfp4", *experts[expert]))
        assert y[token, choice].tobytes() == dense[token].tobytes()
    with pytest.raises(smforge.ArgumentError, match="call context.pack"):
        host.pack_experts("nvfp4", experts)
