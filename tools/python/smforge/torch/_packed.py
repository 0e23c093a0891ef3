"""The GEMM on quantised weights: packing them, its operator, and its gradient."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import ArgumentError, Error
from ._direct import is_unwatched
from ._kinds import DTYPES
from ._launch import is_only_noted
from ._library import define
from ._runner import BoundOperation, runner_named
from ._shapes import Arguments

_TYPE_NAMES = {DTYPES[name]: name for name in ("f32", "f16", "bf16")}
_ROW_BLOCK, _SCALE_BYTES = 16, 4  # of the packed layout, which starts with a scale for each row
_EXACT_CODE = 16  # this many static scales quantise to 16 in fp8 and int8, even once rounded to 16 bits
_BACKWARD_COLUMNS = 1024


class PackedWeight(NamedTuple):
    """Quantised weights for one type of x and one kind of device. `gemm` takes them in place of w."""

    data: Tensor
    """A vector of uint8."""
    layout: int
    """What the bytes mean. A device that needs another layout refuses them."""
    operation: str
    """As JSON: an entry of a profile's ops, without its name."""
    dtype: torch.dtype
    """The type of x."""


def packed_operation(
    n: int, k: int, whole_n: int | None, dtype: torch.dtype, keys: Mapping[str, object]
) -> str:
    """keys are those of a profile's gemm that describe the weights."""
    if (name := _TYPE_NAMES.get(dtype)) is None:
        raise ArgumentError(f"pack: x cannot be {dtype}; use torch.float32, torch.float16 or torch.bfloat16")
    fields = {"n": n, "k": k, "whole_n": whole_n, **keys}
    given = {key: value for key, value in fields.items() if value is not None}
    return json.dumps({"dtype": name, "output_dtype": name, "gemm": given})


@cache
def _sizes(operation: str) -> tuple[int, int]:
    fields = json.loads(operation)["gemm"]
    return fields["n"], fields["k"]


@contextmanager
def without_name(bound: BoundOperation) -> Iterator[None]:
    """Takes the operation's name out of an error, since it is none that the user gave."""
    try:
        yield
    except Error as error:
        message = str(error).removeprefix(f"{bound.name}: ").replace(bound.name, "the operation")
        raise type(error)(message) from None


def pack_for(
    operation: str,
    layers: Sequence[Mapping[str, Tensor]],
    checkpoint_format: str | None,
    memory: torch.device,
    device: str | None,
) -> PackedWeight:
    memory = torch.empty(0, device=memory).device  # cuda becomes cuda:N
    bound = runner_named(device).find(memory, operation)
    with without_name(bound):
        data, layout = bound.context.pack(bound.name, *layers, checkpoint_format=checkpoint_format)
    return PackedWeight(
        torch.as_tensor(data, device=memory), layout, operation, DTYPES[json.loads(operation)["dtype"]]
    )


def aligned(x: Tensor, alignment: int) -> Tensor:
    is_usable = x.is_contiguous() and x.data_ptr() % alignment == 0
    return x if is_usable else x.clone(memory_format=torch.contiguous_format)


def run_packed(
    kind: str, bound: BoundOperation, x: Tensor, packed: tuple[Tensor, int], **options: Any
) -> Tensor:
    try:
        y: Tensor = getattr(bound.context, kind)(bound.name, x, packed, **options)
    except ArgumentError as error:
        if "layout" not in str(error):
            raise
        raise ArgumentError(
            f"{kind}: the weights were packed for another kind of device than {bound.context.target}; pack "
            "them, or load their checkpoint, with this one as the device"
        ) from error
    return y


def _empty_result(call: Arguments) -> list[Tensor]:
    x, (n, k) = call["x"], _sizes(call["operation"])
    if x.dim() == 0 or x.shape[-1] != k:
        raise ArgumentError(f"gemm: x has shape {list(x.shape)}, and must have [..., {k}]")
    return [x.new_empty((*x.shape[:-1], n), dtype=call["out_dtype"])]


def _multiply(call: Arguments) -> list[Tensor]:
    x, (y,) = call["x"], _empty_result(call)
    if is_only_noted(x.device, call["operation"]):
        return [y.zero_()]
    bound = runner_named(call["device"]).find(x.device, call["operation"])
    packed = call["packed"], call["layout"]
    bias = None if call["bias"] is None else aligned(call["bias"], call["bias"].element_size())
    rows, out, most = x.reshape(-1, x.shape[-1]), y.view(-1, y.shape[-1]), bound.max_tokens
    if len(rows) <= most:
        run_packed("gemm", bound, aligned(rows, bound.alignment_bytes), packed, bias=bias, out=out)
        return [y]
    for part, written in zip(rows.split(most), out.split(most), strict=True):
        run_packed("gemm", bound, aligned(part, bound.alignment_bytes), packed, bias=bias, out=written)
    return [y]


def _exact_input(packed: Tensor, operation: str) -> Tensor:
    """A value that the kernel does not round or clamp where it quantises x."""
    start = -(-_sizes(operation)[0] // _ROW_BLOCK) * _ROW_BLOCK * _SCALE_BYTES
    static_scale = packed[start : start + _SCALE_BYTES].clone().view(torch.float32)
    return torch.where(static_scale > 0, static_scale * _EXACT_CODE, 1)


def _columns(
    packed: Tensor, layout: int, operation: str, dtype: torch.dtype, device: str | None
) -> Iterator[Tensor]:
    """The kernel gives some columns of w at a time, from rows of the identity."""
    one = _exact_input(packed, operation).to(dtype)
    indices = torch.arange(_sizes(operation)[1], device=packed.device)
    for chosen in indices.split(_BACKWARD_COLUMNS):
        identity = (chosen[:, None] == indices) * one
        yield (_operator(identity, packed, layout, operation, None, torch.float32, device) / one).to(dtype).T


def times_weights(rows: Tensor, packed: Tensor, layout: int, operation: str, device: str | None) -> Tensor:
    """rows[m, n] @ w"""
    return torch.cat([rows @ part for part in _columns(packed, layout, operation, rows.dtype, device)], 1)


def dequantised(w: PackedWeight, device: str | None) -> Tensor:
    """[n, k], in the type of x."""
    return torch.cat(list(_columns(w.data, w.layout, w.operation, w.dtype, device)), 1).contiguous()


def _gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
    x = call["x"]
    rows = upstream[0].to(x.dtype).reshape(-1, _sizes(call["operation"])[0])
    weight = call["packed"], call["layout"], call["operation"], call["device"]
    return {
        "x": times_weights(rows, *weight).view(x.shape) if "x" in wanted else None,
        "bias": rows.sum(0) if "bias" in wanted else None,
    }


_PARAMETERS = {
    "x": "Tensor",
    "packed": "Tensor",
    "layout": "int",
    "operation": "str",
    "bias": "Tensor?",
    "out_dtype": "ScalarType?",
    "device": "str?",
}
_operator = define("packed_gemm", _PARAMETERS, _multiply, _empty_result, _gradients)


def in_type(kind: str, dtype: torch.dtype, x: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Casts under autocast to the type that the weights were packed for, and else refuses any other."""
    if not x.is_meta and torch.is_autocast_enabled(x.device.type):
        x, bias = x.to(dtype), None if bias is None else bias.to(dtype)
    if x.dtype != dtype:
        raise ArgumentError(
            f"{kind}: x is {x.dtype}, and the weights were packed for {dtype}; convert x, or pack them or "
            "load their checkpoint with that dtype"
        )
    return x, bias


def packed_gemm(
    x: Tensor, w: PackedWeight, bias: Tensor | None, out_dtype: torch.dtype | None, device: str | None
) -> Tensor:
    x, bias = in_type("gemm", w.dtype, x, bias)
    values = x, w.data, w.layout, w.operation, bias, out_dtype, device
    if is_unwatched(x, w.data, bias) and not x.is_meta:
        return _multiply(dict(zip(_PARAMETERS, values, strict=True)))[0]
    return _operator(*values)
