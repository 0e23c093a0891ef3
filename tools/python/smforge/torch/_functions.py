"""The operators with keywords, and with PyTorch's habits such as autocast."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import torch
from torch import Tensor

from .._errors import ArgumentError
from . import _operators  # noqa: F401, since importing it defines the operators
from ._direct import is_unwatched, launch_directly
from ._packed import PackedWeight, pack_for, packed_gemm, packed_operation
from ._runner import Runner

Device: TypeAlias = Runner | torch.device | str | None
CacheScale: TypeAlias = Tensor | float | None

_ops = torch.ops.smforge


def device_name(device: Device) -> str | None:
    return device.name if isinstance(device, Runner) else None if device is None else str(device)


def autocast(*tensors: Tensor | None) -> tuple[Tensor | None, ...]:
    """Casts as torch.autocast does for a matrix product."""
    place = getattr(tensors[0], "device", None)
    if place is None or place.type == "meta" or not torch.is_autocast_enabled(place.type):
        return tensors
    dtype = torch.get_autocast_dtype(place.type)
    return tuple(x if x is None or x.element_size() == 1 else x.to(dtype) for x in tensors)


def _by_head(scale: CacheScale, cache: Tensor) -> Tensor | None:
    """Repeats a scale of the whole cache for each of its heads."""
    heads = cache.shape[-2:-1]
    if isinstance(scale, Tensor):
        return scale.reshape(()).expand(heads) if scale.numel() == 1 else scale.flatten()
    return None if scale is None else torch.full(heads, scale, dtype=torch.float32, device=cache.device)


def packed_memory(name: str | None, layers: Iterable[object]) -> torch.device:
    first = next((x for layer in layers if isinstance(layer, Mapping) for x in layer.values()), None)
    own = first.device if isinstance(first, Tensor) and not first.is_meta else torch.device("cpu")
    return torch.device(name.split()[0]) if name and name.startswith("cuda") else own


def pack(
    *layers: Mapping[str, Tensor],
    n: int,
    k: int,
    dtype: torch.dtype,
    weight_format: str,
    group_size: int | None = None,
    zero_points: bool = False,
    act_order: bool = False,
    activation_scales: str = "none",
    whole_n: int | None = None,
    checkpoint_format: str | None = None,
    device: Device = None,
) -> PackedWeight:
    """Packs quantised weights of [n, k] for x of that dtype. Each fused layer maps names to its tensors.

    device is by default that of the first tensor. A CUDA device also takes tensors from the host.
    """
    name = device_name(device)
    memory = packed_memory(name, layers)
    keys = {
        "weight_format": weight_format,
        "group_size": group_size,
        "zero_points": zero_points,
        "act_order": act_order,
        "activation_scales": activation_scales,
    }
    return pack_for(packed_operation(n, k, whole_n, dtype, keys), layers, checkpoint_format, memory, name)


def gemm(
    x: Tensor,
    w: Tensor | PackedWeight,
    bias: Tensor | None = None,
    *,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    whole_n: int | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """x[..., k] @ w[n, k].T + bias, as torch.nn.functional.linear. For a weight of [k, n], pass weight.T."""
    name = device_name(device)
    if isinstance(w, PackedWeight):
        if x_scale is not None or w_scale is not None or whole_n is not None:
            raise ArgumentError("gemm: packed weights have their own scales and whole_n; give those to pack")
        return packed_gemm(x, w, bias, out_dtype, name)
    if x_scale is None and w_scale is None and out_dtype is None and is_unwatched(x, w, bias):
        key = ("gemm", x.device, name, x.dtype, w.shape, whole_n)
        y = launch_directly(
            key, lambda: {"x": x, "w": w, "whole_n": whole_n, "device": name}, x, w, bias=bias
        )
        if y is not None:
            return y
    return _ops.gemm.default(*autocast(x, w, bias), x_scale, w_scale, whole_n, out_dtype, name)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    block_table: Tensor,
    query_starts: Tensor,
    kv_lengths: Tensor,
    *,
    window: int | None = None,
    softcap: float | None = None,
    scale: float | None = None,
    causal: bool = True,
    chunk: int | None = None,
    sink_logits: Tensor | None = None,
    span_ends: Tensor | None = None,
    max_query_len: int | None = None,
    max_kv_len: int | None = None,
    k_scale: CacheScale = None,
    v_scale: CacheScale = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """Attention of q[..., heads, d] over caches of [pages, page_size, kv_heads, d].

    sink_logits[heads] join the softmax. A token sees up to the position in span_ends[...], unless that is 0.
    A cache in float8_e4m3fn holds value / scale, with one scale or one for each KV head; by default 1.
    """
    scales = _by_head(k_scale, k), _by_head(v_scale, v)
    tables, bounds = (block_table, query_starts, kv_lengths), (max_query_len, max_kv_len)
    options = (window, softcap, scale, causal, *bounds, out_dtype, device_name(device))
    return _ops.attention.default(q, k, v, *tables, *options, *scales, sink_logits, span_ends, chunk)


def norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    type: str = "rms",
    epsilon: float = 1e-5,
    weight_plus_one: bool = False,
    z: Tensor | None = None,
    gate: str | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """Normalises the last axis. A weight of [heads, width] has a row for each index of the axis before it.

    With a residual, first adds x to that in place, and normalises the sum. With z, gate says whether
    silu(z) multiplies the values "before" they are normalised, or "after".
    """
    per_head = (weight is not None and weight.dim() == 2) or (bias is not None and bias.dim() == 2)
    fields, name = (type, epsilon, weight_plus_one, per_head), device_name(device)
    if residual is not None:
        out = x.new_empty(x.shape, dtype=out_dtype)
        _ops.norm_into.default(x, weight, bias, residual, out, *fields, name, z, gate)
        return out
    if not per_head and out_dtype is None and z is None and gate is None and is_unwatched(x, weight, bias):
        options = {
            "type": type,
            "epsilon": epsilon,
            "weight_plus_one": weight_plus_one,
            "weight_per_head": False,
        }
        key = ("norm", x.device, name, x.dtype, x.shape[-1:], fields)
        y = launch_directly(key, lambda: {"x": x, **options, "device": name}, x, weight, bias=bias)
        if y is not None:
            return y
    return _ops.norm.default(x, weight, bias, *fields, out_dtype, name, z, gate)


def rotary(
    q: Tensor,
    k: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: bool = False,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> tuple[Tensor, Tensor]:
    """Gives q and k, each [..., heads, d], rotated by rows of tables of [positions, rotary_dim / 2]."""
    turned_q, turned_k = _ops.rotary.default(
        q, k, positions, cos, sin, interleaved, out_dtype, device_name(device)
    )
    return turned_q, turned_k


def activation(
    x: Tensor,
    up: Tensor | None = None,
    *,
    function: str,
    gated: bool = False,
    limit: float | None = None,
    interleaved: bool = False,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """function(x), times up if there is one. If gated without up, x holds the gate and then up.

    If interleaved, x holds them in turn. A limit first cuts x off from above, and up from both sides.
    """
    name = device_name(device)
    fields = function, gated or interleaved or up is not None, limit, interleaved
    if up is None and out_dtype is None and is_unwatched(x):
        options = dict(zip(("function", "gated", "limit", "interleaved"), fields, strict=True))
        key = ("activation", x.device, name, x.dtype, x.shape[-1:], fields)
        y = launch_directly(key, lambda: {"x": x, **options, "device": name}, x)
        if y is not None:
            return y
    return _ops.activation.default(x, up, *fields, out_dtype, name)


def cache_write(
    k: Tensor,
    v: Tensor | None,
    slots: Tensor,
    k_cache: Tensor,
    v_cache: Tensor | None,
    *,
    k_scale: CacheScale = None,
    v_scale: CacheScale = None,
    device: Device = None,
) -> None:
    """Copies each token's key and value into its slot of the caches, in place. v and v_cache may be None.

    A cache in float8_e4m3fn gets value / scale, with one scale or one for each KV head; by default 1.
    """
    scales = _by_head(k_scale, k_cache), _by_head(v_scale, k_cache)
    _ops.cache_write.default(k, v, slots, k_cache, v_cache, device_name(device), *scales)


def quantize(
    x: Tensor, *, out_dtype: torch.dtype | None = None, device: Device = None
) -> tuple[Tensor, Tensor]:
    """The x and the x_scale of an fp8 gemm."""
    values, scale = _ops.quantize.default(x, out_dtype, device_name(device))
    return values, scale


def log_softmax(logits: Tensor, device: Device = None) -> Tensor:
    """Log-probabilities over the last axis, in f32."""
    return _ops.log_softmax.default(logits, device_name(device))
