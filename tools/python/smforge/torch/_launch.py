"""Runs one call on PyTorch's tensors, whatever their leading axes, layout, index type and number of rows."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import ArgumentError, UnsupportedError
from ._kinds import Kind, Operand
from ._runner import BoundOperation, runner_named
from ._shapes import Arguments, CallShape, Shape
from ._states import has_states, run_in_parts

_MOST_CACHED_CALLS = 4096
_INT32 = torch.iinfo(torch.int32)

Needs = dict[tuple[torch.device, str], None]
_needs: ContextVar[Needs | None] = ContextVar("needs", default=None)


@contextmanager
def dry_run() -> Iterator[Needs]:
    """Calls only record their tensors' device and their operation, and give zeros."""
    needs: Needs = {}
    token = _needs.set(needs)
    try:
        yield needs
    finally:
        _needs.reset(token)


def is_only_noted(memory: torch.device, operation: str) -> bool:
    """Records a call, if this is a dry run."""
    if (needs := _needs.get()) is not None:
        needs[memory, operation] = None
    return needs is not None


@dataclass(frozen=True, slots=True)
class _Call:
    """What follows from the shapes and types of a call's arguments."""

    operation: str
    rows: int
    # For each tensor that is given or created: its shape as the caller sees it, and as the library does.
    tensors: list[tuple[Operand, Shape, Shape, torch.dtype]]
    bounds: dict[str, int]
    share_a_stride: list[tuple[str, str]]


_calls: dict[tuple[object, ...], _Call] = {}


def _describe(kind: Kind, arguments: Arguments) -> _Call:
    call = CallShape(kind, arguments)
    rows, tensors = math.prod(call.leading), []
    for operand in kind.operands:
        given = arguments.get(operand.name)
        if given is None and not operand.is_result:
            continue
        shape = flat = call.result_shape(operand) if given is None else tuple(given.shape)
        if operand.has_rows:
            split = len(shape) - len(call.row_axes(operand))
            _check_leading(kind, operand, shape[:split], call.leading)
            shape, flat = call.leading + shape[split:], (rows, *shape[split:])
        tensors.append((operand, shape, flat, call.result_dtype(operand) if given is None else given.dtype))
    strided = [operand for operand, *_ in tensors if operand.stride]
    pairs = [(a.name, b.name) for a in strided for b in strided if a.stride == b.stride and a.name < b.name]
    bounds = {name: arguments[name] for name in kind.bounds if arguments.get(name) is not None}
    return _Call(call.operation(), rows, tensors, bounds, pairs)


def _check_leading(kind: Kind, operand: Operand, own: Shape, leading: Shape) -> None:
    pairs = zip(reversed(own), reversed(leading), strict=False)
    broadcasts = len(own) <= len(leading) and all(size in (1, wanted) for size, wanted in pairs)
    if own != leading and (operand.is_written or not broadcasts):
        raise ArgumentError(
            f"{kind.name}: {operand.name} has the leading axes {list(own)}, and must have those of "
            f"{kind.operands[0].name}, {list(leading)}"
        )


def converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point != tensor.dtype.is_floating_point:
        return tensor  # the library names the mistake
    if tensor.dtype == torch.int64:  # an index that is out of range must not wrap into it
        tensor = tensor.clamp(_INT32.min, _INT32.max)
    return tensor.to(dtype)


def _is_usable(tensor: Tensor, operand: Operand, vector_bytes: int) -> bool:
    alignment = vector_bytes if operand.is_vector_aligned else tensor.element_size()
    if tensor.data_ptr() % alignment:
        return False
    if tensor.is_contiguous():
        return True
    *outer, (width, step) = zip(tensor.shape, tensor.stride(), strict=True)
    return (
        bool(operand.stride)
        and (step == 1 or width == 1)
        and all(
            size == 1 or (stride >= width and stride * tensor.element_size() % alignment == 0)
            for size, stride in outer
        )
    )


def _rows(call: _Call, flat: dict[str, Any], start: int, count: int) -> dict[str, Any]:
    rows = {op.name: flat[op.name][start : start + count] for op, *_ in call.tensors if op.has_rows}
    return flat | rows


def _by_sequences(
    part: dict[str, Any], starts: Tensor, lengths: Tensor, most: int
) -> Iterator[dict[str, Any]]:
    for first in range(0, len(lengths), most):
        yield part | {
            "query_starts": starts[first : first + most + 1],
            "kv_lengths": lengths[first : first + most],
            "block_table": part["block_table"][first : first + most],
        }


def _attention_parts(call: _Call, flat: dict[str, Any], most: int) -> Iterator[dict[str, Any]]:
    """A sequence that crosses from one part into the next is prefilled in chunks, with the same bits."""
    starts, lengths = flat["query_starts"], flat["kv_lengths"]
    for start in range(0, call.rows, most):
        part = _rows(call, flat, start, most)
        end = min(start + most, call.rows)
        # Only the last part may keep a start that is past the rows, so that it is reported.
        own_starts = starts.clamp(start, end if end < call.rows else None)
        is_causal = '"causal": false' not in call.operation
        own_lengths = lengths - (starts - own_starts)[1:].clamp(min=0) if is_causal else lengths
        if "max_query_len" in part:
            part["max_query_len"] = min(part["max_query_len"], end - start)
        yield from _by_sequences(part, own_starts - start, own_lengths, most)


def _whole_sequences(call: _Call, flat: dict[str, Any], most: int) -> Iterator[dict[str, Any]]:
    """Parts overlap by the longest sequence, and each takes those that start before the next part does."""
    starts, longest = flat["query_starts"], min(flat.get("max_query_len", call.rows), call.rows)
    if longest > most:
        raise UnsupportedError(
            "attention: a token sees later ones, so its sequence's new tokens must fit the engine's "
            f"{most}; give a max_query_len within that, or raise tokens.max in the profile"
        )
    stride = most - longest + 1
    for start in range(0, call.rows, stride):
        part = _rows(call, flat, start, most)
        edges = [torch.where(starts >= row, starts, starts[-1]).amin() for row in (start, start + stride)]
        own_starts = (starts.clamp(*edges) - start) * (edges[0] < edges[1])
        yield from _by_sequences(part, own_starts, flat["kv_lengths"], most)


def _looks_ahead(call: _Call) -> bool:
    """Does a token need both its own position and later keys? A chunk gives only one of them."""
    fields = json.loads(call.operation).get("attention", {})
    is_local = fields.get("window") or fields.get("chunk")
    return bool(fields.get("spans") or (is_local and fields.get("causal") is False))


def _run(kind: Kind, call: _Call, bound: BoundOperation, flat: dict[str, Any]) -> None:
    method: Callable[..., object] = getattr(bound.context, kind.name)
    most = bound.max_tokens
    if "kv_lengths" in flat and max(call.rows, len(flat["kv_lengths"])) > most:
        for part in (_whole_sequences if _looks_ahead(call) else _attention_parts)(call, flat, most):
            method(bound.name, **part)
    elif has_states(kind) and max(call.rows, len(flat["write_slots"])) > most:
        run_in_parts(kind, partial(method, bound.name), flat, most)
    elif call.rows > most:
        for start in range(0, call.rows, most):
            method(bound.name, **_rows(call, flat, start, most))
    else:
        method(bound.name, **flat)


def launch(kind: Kind, arguments: Arguments) -> list[Tensor]:
    """Writes to the tensors that are given for that, and gives the results that were not."""
    key = (kind, *[(v.shape, v.dtype) if isinstance(v, Tensor) else v for v in arguments.values()])
    if (call := _calls.get(key)) is None:
        if len(_calls) >= _MOST_CACHED_CALLS:
            _calls.clear()
        call = _calls[key] = _describe(kind, arguments)
    first = arguments[kind.operands[0].name]
    if is_only_noted(first.device, call.operation):
        created = [each for each in call.tensors if arguments.get(each[0].name) is None]
        return [first.new_zeros(shape, dtype=dtype) for _, shape, _, dtype in created]

    bound = runner_named(arguments["device"]).find(first.device, call.operation)
    flat: dict[str, Any] = dict(call.bounds)
    flat |= {x.name: None for x in kind.operands if x.may_be_none and arguments.get(x.name) is None}
    results, copied_outputs = [], []
    for operand, shape, flat_shape, dtype in call.tensors:
        if (given := arguments.get(operand.name)) is None:
            results.append(
                (first.new_zeros if operand.skips_padding else first.new_empty)(shape, dtype=dtype)
            )
            flat[operand.name] = results[-1].view(flat_shape)
            continue
        tensor = given
        if operand.dtype not in (None, dtype) and not operand.is_written:
            tensor = converted(tensor, operand.dtype)
        if tensor.shape != flat_shape:
            tensor = (tensor if tensor.shape == shape else tensor.expand(shape)).reshape(flat_shape)
        if not _is_usable(tensor, operand, bound.alignment_bytes):
            tensor = tensor.clone(memory_format=torch.contiguous_format)
        if operand.is_written and tensor.data_ptr() != given.data_ptr():
            copied_outputs.append((given, tensor))
        flat[operand.name] = tensor
    for a, b in call.share_a_stride:
        if flat[a].stride(0) != flat[b].stride(0):
            flat[a], flat[b] = flat[a].contiguous(), flat[b].contiguous()
    _run(kind, call, bound, flat)
    for given, tensor in copied_outputs:
        given.copy_(tensor.view(given.shape))
    return results
