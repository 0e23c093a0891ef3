"""The operations of a recurrent layer, with keywords."""

import math

import torch
from torch import Tensor

from .._errors import ArgumentError
from ._functions import Device, device_name

_ops = torch.ops.smforge


def _tables(
    leading: torch.Size,
    place: torch.device,
    has_state: bool,
    query_starts: Tensor | None,
    read_slots: Tensor | None,
    write_slots: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """In the operators' order. Without query_starts, the last leading axis runs along each sequence."""
    if (read_slots is None) != (write_slots is None) or (read_slots is not None and not has_state):
        raise ArgumentError(
            "give state with both read_slots and write_slots, or with neither if sequence i has slot i"
        )
    if query_starts is None:
        length = leading[-1] if leading else 1
        query_starts = torch.arange(math.prod(leading[:-1]) + 1, dtype=torch.int32, device=place) * length
    if read_slots is None or write_slots is None:
        own = torch.arange(query_starts.shape[0] - 1, dtype=torch.int32, device=place)
        read_slots = write_slots = own if has_state else torch.full_like(own, -1)
    return read_slots, write_slots, query_starts


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    query_starts: Tensor | None = None,
    state: Tensor | None = None,
    read_slots: Tensor | None = None,
    write_slots: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """SiLU of the causal convolution of x[..., tokens, width] by weight[width, taps].

    state[slots, taps - 1, width] is updated in place. Without one, every sequence starts fresh.
    """
    tables = _tables(x.shape[:-1], x.device, state is not None, query_starts, read_slots, write_slots)
    if state is None:
        unused = x.new_zeros(1, weight.shape[-1] - 1, x.shape[-1])
        return _ops.convolution.default(x, weight, *tables, bias, unused, out_dtype, device_name(device))[0]
    out = x.new_zeros(x.shape, dtype=out_dtype)
    _ops.convolution_into.default(x, weight, *tables, state, bias, out, device_name(device))
    return out


def recurrence(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor | None = None,
    *,
    rule: str,
    a_log: Tensor,
    dt_bias: Tensor,
    d: Tensor | None = None,
    step_min: float | None = None,
    step_max: float | None = None,
    query_starts: Tensor | None = None,
    state: Tensor | None = None,
    read_slots: Tensor | None = None,
    write_slots: Tensor | None = None,
    max_query_len: int | None = None,
    out_dtype: torch.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """ "gated_delta" or "mamba2", for q and k of [..., tokens, kv_heads, d] and v of [..., heads, dv].

    state[slots, heads, dv, d], in f32, is updated in place. Without one, every sequence starts fresh.
    """
    tables = _tables(q.shape[:-2], q.device, state is not None, query_starts, read_slots, write_slots)
    longest = q.shape[-3] if query_starts is None and q.dim() > 2 else max_query_len
    options = (rule, step_min or None, None if step_max == math.inf else step_max, longest)
    name = device_name(device)
    if state is None:
        unused = v.new_zeros(1, *v.shape[-2:], k.shape[-1], dtype=torch.float32)
        inputs = (q, k, v, a, a_log, dt_bias, *tables, b, d, unused)
        return _ops.recurrence.default(*inputs, *options, out_dtype, name)[0]
    out = v.new_zeros(v.shape, dtype=out_dtype)
    _ops.recurrence_into.default(q, k, v, a, a_log, dt_bias, *tables, state, b, d, out, *options, name)
    return out
