"""The grouped GEMM with keywords, and the packing of its experts."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import islice

import torch
from torch import Tensor

from .. import _packing
from .._errors import ArgumentError
from ._direct import is_unwatched, launch_directly
from ._functions import Device, autocast, device_name, packed_memory
from ._packed import packed_operation, without_name
from ._packed_experts import PackedExperts, grouped_operation, packed_grouped_gemm
from ._runner import runner_named


def _grouping(x: Tensor, expert_ids: Tensor | None) -> str:
    if expert_ids is None:
        return "by_head"
    if expert_ids.dim() == 0 or x.dim() - expert_ids.dim() not in (0, 1):
        raise ArgumentError(
            f"grouped_gemm: x has shape {list(x.shape)} and expert_ids {list(expert_ids.shape)}; give "
            "expert_ids[..., top_k], with x[..., k] or x[..., top_k, k]"
        )
    return "by_token" if x.dim() == expert_ids.dim() else "by_choice"


def grouped_gemm(
    x: Tensor,
    w: Tensor | PackedExperts,
    expert_ids: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    input_weights: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    whole_n: int | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """[..., top_k, n]: for each id e of expert_ids[..., top_k], a row of x @ w[e].T + bias[e].

    x is [..., k] or [..., top_k, k], and w [experts, n, k]. A negative id gives zeros. Without ids, row j of
    x[..., experts, k] takes w[j].
    """
    name, grouping = device_name(device), _grouping(x, expert_ids)
    if isinstance(w, PackedExperts):
        if x_scale is not None or w_scale is not None or whole_n is not None:
            raise ArgumentError(
                "grouped_gemm: packed weights have their own scales and whole_n; give those to pack_experts"
            )
        return packed_grouped_gemm(x, w, grouping, expert_ids, bias, input_weights, out_dtype, name)
    if not isinstance(w, Tensor):
        raise ArgumentError(
            f"grouped_gemm: w is a {type(w).__name__}; give a tensor, or what pack_experts returns"
        )
    is_plain = x_scale is None and w_scale is None and out_dtype is None
    # The library would read a second axis of size 1 as more tokens.
    is_flat = x.dim() == 2 if grouping == "by_token" else x.dim() == 3 and x.shape[1] > 1
    if is_plain and is_flat and is_unwatched(x, w, expert_ids, bias, input_weights):
        options = {"x": x, "w": w, "expert_ids": expert_ids, "grouping": grouping, "whole_n": whole_n}
        top_k = None if expert_ids is None else expert_ids.shape[-1]
        key = ("grouped_gemm", x.device, name, x.dtype, w.shape, top_k, grouping, whole_n)
        y = launch_directly(
            key, lambda: options | {"device": name}, x, w, expert_ids, bias=bias, input_weights=input_weights
        )
        if y is not None:
            return y
    if x_scale is not None and grouping == "by_token":
        x_scale = x_scale.unsqueeze(-1)
    cast_x, cast_w, bias = autocast(x, w, bias)
    result: Tensor = torch.ops.smforge.grouped_gemm.default(
        cast_x, cast_w, expert_ids, bias, input_weights, x_scale, w_scale, whole_n, grouping, out_dtype, name
    )
    return result


def _count(source: _packing.Experts) -> int:
    if isinstance(source, Mapping):
        return max((len(x) for x in source.values() if isinstance(x, Tensor) and x.dim() > 0), default=0)
    if not isinstance(source, Sized):
        raise ArgumentError("pack_experts: a generator does not say how many experts it has; give experts")
    return len(source)


def _with_memory(source: _packing.Experts, name: str | None) -> tuple[_packing.Experts, torch.device]:
    """Looks at the first expert, and keeps it only until it is packed."""
    if isinstance(source, Mapping):
        return source, packed_memory(name, [source])
    rest = iter(source)
    held = list(islice(rest, 1))

    def experts() -> Iterator[_packing.Layer | Sequence[_packing.Layer]]:
        while held:
            yield held.pop()
        yield from rest

    return experts(), packed_memory(name, held[0] if held and isinstance(held[0], Sequence) else held)


def pack_experts(
    source: _packing.Experts,
    *,
    n: int,
    k: int,
    dtype: torch.dtype,
    weight_format: str,
    experts: int | None = None,
    group_size: int | None = None,
    zero_points: bool = False,
    act_order: bool = False,
    activation_scales: str = "none",
    whole_n: int | None = None,
    checkpoint_format: str | None = None,
    top_k: int | None = None,
    grouping: str = "by_token",
    device: Device = None,
) -> PackedExperts:
    """Packs quantised experts of [n, k] for x of that dtype, one at a time.

    source gives each expert's layer, or a sequence of the layers that it fuses, and may be a generator. It
    may also be one layer whose tensors have the experts as their first axis. device is as for `pack`. The
    result serves any call; with that call's top_k and grouping, no other kernels are built.
    """
    name, count = device_name(device), _count(source) if experts is None else experts
    source, place = _with_memory(source, name)
    memory = torch.empty(0, device=place).device  # cuda becomes cuda:N
    keys = {
        "weight_format": weight_format,
        "group_size": group_size,
        "zero_points": zero_points,
        "act_order": act_order,
        "activation_scales": activation_scales,
    }
    dense = packed_operation(n, k, whole_n, dtype, keys)
    choices = top_k or (count if grouping == "by_head" else 1)
    bound = runner_named(name).find(memory, grouped_operation(dense, count, choices, grouping))
    with without_name(bound):
        data, layout = _packing.pack_experts(
            bound.context, bound.name, count, source, checkpoint_format, memory
        )
    return PackedExperts(torch.as_tensor(data, device=memory), layout, dense, dtype, count)
