"""Random layers in each convention on disk, with the weights that they mean. The tests in with_torch take
theirs from the formats' own packages."""

from typing import NamedTuple

import numpy as np

AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Layer(NamedTuple):
    tensors: dict
    weights: np.ndarray


def e4m3(codes):
    exponent, fraction = (codes >> 3 & 15).astype(int), (codes & 7) / 8
    magnitude = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    return np.where(codes & 128, -magnitude, magnitude)


def words(values, bits, order=slice(None)):
    """Packs the last axis into int32, from the lowest bits on."""
    per_word = 32 // bits
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % per_word)]).astype(np.uint32)
    fields = padded.reshape(len(values), -1, per_word)[..., order]
    return np.bitwise_or.reduce(fields << np.arange(0, 32, bits, dtype=np.uint32), axis=2).view(np.int32)


def spread(by_group, group, k):
    return by_group.astype(float)[:, np.arange(k) // (group or k)]


def integers(rng, n, k, bits, group, symmetric):
    """Unsigned codes, zero points and scales."""
    shape = n, -(-k // (group or k))
    zeros = np.full(shape, 1 << bits - 1) if symmetric else rng.integers(0, 1 << bits, shape)
    return (
        rng.integers(0, 1 << bits, (n, k)),
        zeros,
        (rng.uniform(0.3, 2, shape) / 2**bits).astype(np.float16),
    )


def awq(rng, n, k, group):
    codes, zeros, scales = integers(rng, n, k, 4, group, False)
    tensors = {
        "qweight": words(codes.T, 4, AWQ_ORDER),
        "qzeros": words(zeros.T, 4, AWQ_ORDER),
        "scales": scales.T,
    }
    return Layer(tensors, (codes - spread(zeros, group, k)) * spread(scales, group, k))


def gptq(rng, n, k, group, bits=4, symmetric=False, version=1, order_seed=None):
    codes, zeros, scales = integers(rng, n, k, bits, group, symmetric)
    g_idx = np.arange(k, dtype=np.int32) // (group or k)
    if order_seed is not None:
        g_idx = np.random.default_rng(order_seed).permutation(g_idx)
    tensors = {
        "qweight": words(codes, bits).T,
        "qzeros": words((zeros.T - (version == 1)) % (1 << bits), bits),
        "scales": scales.T,
        "g_idx": g_idx,
    }
    return Layer(tensors, (codes - zeros[:, g_idx]) * scales[:, g_idx].astype(float))


def packed_integers(rng, n, k, group, bits=4, symmetric=False):
    codes, zeros, scales = integers(rng, n, k, bits, group, symmetric)
    tensors = {"weight_packed": words(codes, bits), "weight_scale": scales, "weight_shape": np.array([n, k])}
    if not symmetric:
        tensors["weight_zero_point"] = words(zeros.T, bits).T
    return Layer(tensors, (codes - spread(zeros, group, k)) * spread(scales, group, k))


def in_act_order(writer, rng, n, k, group, **options):
    """Scatters the columns of one of compressed-tensors' layers, and gives their groups."""
    tensors, weights = writer(rng, n, k, group, **options)
    columns, bits = np.random.default_rng(1).permutation(k), options.get("bits", 4)
    if "weight" in tensors:
        tensors["weight"] = tensors["weight"][:, columns]
    else:
        codes = tensors["weight_packed"][..., None] >> np.arange(0, 32, bits) & (1 << bits) - 1
        tensors["weight_packed"] = words(codes.reshape(n, -1)[:, columns], bits)
    return Layer(tensors | {"weight_g_idx": columns // group}, weights[:, columns])


def plain_integers(rng, n, k, group, bits=8, symmetric=True):
    codes, zeros, scales = integers(rng, n, k, bits, group, symmetric)
    midpoint = 1 << bits - 1
    tensors = {"weight": (codes - midpoint).astype(np.int8), "weight_scale": scales}
    if not symmetric:
        tensors["weight_zero_point"] = (zeros - midpoint).astype(np.int8)
    return Layer(tensors, (codes - spread(zeros, group, k)) * spread(scales, group, k))


def fp8_codes(rng, n, k):
    return (rng.integers(0, 127, (n, k)) | rng.integers(0, 2, (n, k)) << 7).astype(np.uint8)


def fp8(rng, n, k, by_channel=False):
    codes = fp8_codes(rng, n, k)
    scales = rng.uniform(0.001, 0.004, (n, 1) if by_channel else ()).astype(np.float32)
    tensors = {"weight": codes, "weight_scale": scales, "input_scale": np.float32(1 / 64)}
    return Layer(tensors, e4m3(codes) * scales)


def fp8_block(rng, n, k, ue8m0=False):
    codes, shape = fp8_codes(rng, n, k), (-(-n // 128), -(-k // 128))
    stored = (
        rng.integers(116, 120, shape, np.uint8) if ue8m0 else rng.uniform(0.001, 0.004, shape).astype("f")
    )
    scales = 2.0 ** (stored - 127.0) if ue8m0 else stored
    weights = e4m3(codes) * spread(scales, 128, k)[np.arange(n) // 128]
    return Layer({"weight": codes, "weight_scale_inv": stored}, weights)


def fp4_codes(rng, n, k):
    codes = rng.integers(0, 16, (n, k), np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4, E2M1[codes]


def nvfp4(rng, n, k, modelopt=False):
    pairs, values = fp4_codes(rng, n, k)
    scales, overall = rng.integers(90, 127, (n, k // 16), np.uint8), np.float32(rng.uniform(1000, 4000))
    tensors = (
        {"weight": pairs, "weight_scale_2": 1 / overall}
        if modelopt
        else {"weight_packed": pairs, "weight_global_scale": overall[None]}
    )
    return Layer(tensors | {"weight_scale": scales}, values * spread(e4m3(scales), 16, k) / overall)


def mxfp4(rng, n, k):
    pairs, values = fp4_codes(rng, n, k)
    scales = rng.integers(120, 126, (n, k // 32), np.uint8)
    tensors = {"down_proj_blocks": pairs.reshape(n, -1, 16), "down_proj_scales": scales}
    return Layer(tensors, values * spread(2.0 ** (scales - 127.0), 32, k))


def mxfp8(rng, n, k):
    codes, scales = fp8_codes(rng, n, k), rng.integers(114, 120, (n, k // 32), np.uint8)
    return Layer(
        {"weight": codes, "weight_scale": scales}, e4m3(codes) * spread(2.0 ** (scales - 127.0), 32, k)
    )
