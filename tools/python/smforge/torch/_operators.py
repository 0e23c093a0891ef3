"""Two operators for each kind of operation: one gives new tensors, and one writes into the caller's."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ._formulas import FORMULAS
from ._gradients import differentiating, of_plain_gemm
from ._grouped_gradients import of_plain_grouped_gemm
from ._kinds import KINDS, Kind, Operand
from ._launch import launch
from ._library import define, define_mutating
from ._shapes import Arguments, CallShape
from ._states import has_states, opaque_gradients


def _options(kind: Kind) -> dict[str, str]:
    return {name: f"{schema_type}?" for name, schema_type in kind.options.items()} | {"device": "str?"}


def _scales_last(parameters: dict[str, str]) -> dict[str, str]:
    """A call without these rarer arguments can then give all the others by position."""
    rare = ("k_scale", "v_scale", "sink_logits", "span_ends", "chunk", "z", "gate")
    return dict(sorted(parameters.items(), key=lambda item: item[0] in rare))


def _gradients(
    kind: Kind, call: Arguments, wanted: list[str], upstream: Sequence[Tensor]
) -> dict[str, Tensor | None]:
    if kind.name == "gemm" and call["x_scale"] is None:
        return of_plain_gemm(call, wanted, upstream)
    if kind.name == "grouped_gemm" and call["x_scale"] is None:
        return of_plain_grouped_gemm(call, wanted, upstream)
    return differentiating(FORMULAS[kind.name])(call, wanted, upstream)


def _define_operators(kind: Kind) -> None:
    results = [operand for operand in kind.operands if operand.is_result]
    caches = [operand for operand in kind.operands if operand.is_written and operand.is_required]
    inputs = [operand for operand in kind.operands if not operand.is_written] + caches
    parameters = {
        each.name: "Tensor" if each.is_required and not each.may_be_none else "Tensor?" for each in inputs
    }
    parameters = _scales_last(parameters | _options(kind))

    def run_on_copies(call: Arguments) -> list[Tensor]:
        copies = {cache.name: call[cache.name].clone() for cache in caches if call[cache.name] is not None}
        return launch(kind, {**call, **copies}) + [or_empty(call, copies.get(cache.name)) for cache in caches]

    def or_empty(call: Arguments, cache: Tensor | None) -> Tensor:
        return call[inputs[0].name].new_empty(0) if cache is None else cache

    def fake(call: Arguments) -> list[Tensor]:
        shape, first = CallShape(kind, call), call[inputs[0].name]
        created = [first.new_empty(shape.result_shape(y), dtype=shape.result_dtype(y)) for y in results]
        return created + [torch.empty_like(or_empty(call, call[cache.name])) for cache in caches]

    functional = define(
        kind.name if results else f"{kind.name}_copy",
        parameters,
        run_on_copies if caches else partial(launch, kind),
        fake,
        opaque_gradients(kind, parameters, FORMULAS[kind.name])
        if has_states(kind)
        else partial(_gradients, kind),
        len(results + caches),
    )

    def write_differentiably(call: Arguments) -> list[Tensor]:
        if call.get("lse") is not None:
            raise UnsupportedError("attention's lse has no gradient; ask for it under torch.no_grad()")
        if call.get("scores") is not None:
            raise UnsupportedError(
                "the indexer's scores have no gradient; ask for them under torch.no_grad()"
            )
        values: dict[str, Any] = {name: call.get(name) for name in parameters}
        if call.get("residual") is not None:
            values["x"] = call["residual"].add_(call["x"])
        for operand in inputs:  # backward needs them as they were, and an output may overwrite them
            if values[operand.name] is not None and (operand.has_rows or operand.is_written):
                values[operand.name] = values[operand.name].clone()
        if "out_dtype" in values:
            values["out_dtype"] = call[results[0].name].dtype
        computed = functional(*values.values())
        for output, tensor in zip(results + caches, _as_tuple(computed), strict=True):
            if call[output.name] is None:
                continue
            call[output.name].copy_(
                _keeping_padding(call, output, tensor) if output.skips_padding else tensor
            )
        return []

    define_mutating(
        f"{kind.name}_into" if results else kind.name,
        _scales_last(
            {operand.name: _mutable_type(kind, operand) for operand in kind.operands}
            | {name: schema_type for name, schema_type in _options(kind).items() if name != "out_dtype"}
        ),
        partial(launch, kind),
        write_differentiably,
    )


def _as_tuple(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _keeping_padding(call: Arguments, output: Operand, new: Tensor) -> Tensor:
    """A launch leaves the rows of padding tokens as they are."""
    old, row_axes = call[output.name], len(output.shape) - 1
    if "positions" in call:
        return torch.where(call["positions"][..., None, None] >= 0, new, old)
    if "query_starts" in call:
        rows = torch.arange(math.prod(old.shape[:-row_axes]), device=old.device)
        rows = rows.view(*old.shape[:-row_axes], *[1] * row_axes)
        return torch.where((rows >= call["query_starts"][0]) & (rows < call["query_starts"][-1]), new, old)
    return new


def _mutable_type(kind: Kind, operand: Operand) -> str:
    alias = f"({chr(ord('a') + kind.operands.index(operand))}!)" if operand.is_written else ""
    is_always_given = (operand.is_required and not operand.may_be_none) or operand.is_result
    return f"Tensor{alias}{'' if is_always_given else '?'}"


for _kind in KINDS.values():
    _define_operators(_kind)
