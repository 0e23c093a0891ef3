"""The grouped GEMM on quantised weights: its operator, and its gradient."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import ArgumentError
from ._direct import is_unwatched
from ._grouped_gradients import Found, Pairs, pairs_by_expert
from ._launch import converted, is_only_noted
from ._library import define
from ._packed import aligned, in_type, run_packed, times_weights
from ._runner import runner_named
from ._shapes import Arguments


class PackedExperts(NamedTuple):
    """Quantised experts for one type of x and one kind of device. `grouped_gemm` takes them in place of w."""

    data: Tensor
    """A vector of uint8, in equal parts. Each starts with the data of that expert's PackedWeight."""
    layout: int
    """What the bytes mean. A device that needs another layout refuses them."""
    operation: str
    """As JSON: the dense GEMM of one expert, as an entry of a profile's ops without its name."""
    dtype: torch.dtype
    """The type of x."""
    experts: int


@cache
def _fields(operation: str) -> dict[str, Any]:
    return dict(json.loads(operation)["gemm"])


@cache
def grouped_operation(dense: str, experts: int, top_k: int, grouping: str) -> str:
    entry = json.loads(dense)
    fields = entry.pop("gemm") | {"experts": experts, "grouping": grouping, "top_k": top_k}
    return json.dumps(entry | {"grouped_gemm": fields})


def _empty_result(call: Arguments) -> list[Tensor]:
    x, ids, fields = call["x"], call["expert_ids"], _fields(call["operation"])
    top_k = call["experts"] if ids is None else ids.shape[-1]
    row = (fields["k"],) if call["grouping"] == "by_token" else (top_k, fields["k"])
    if x.shape[-len(row) :] != row:
        wanted = ", ".join(map(str, row))
        raise ArgumentError(f"grouped_gemm: x has shape {list(x.shape)}, and must have [..., {wanted}]")
    pairs = (*x.shape[: -len(row)], top_k)
    for name in ("expert_ids", "input_weights"):
        if call[name] is not None and call[name].shape != pairs:
            raise ArgumentError(
                f"grouped_gemm: {name} has shape {list(call[name].shape)}, and must have {list(pairs)}"
            )
    return [x.new_empty((*pairs, fields["n"]), dtype=call["out_dtype"])]


def _multiply(call: Arguments) -> list[Tensor]:
    x, (y,) = call["x"], _empty_result(call)
    top_k, n = y.shape[-2:]
    operation = grouped_operation(call["operation"], call["experts"], top_k, call["grouping"])
    if is_only_noted(x.device, operation):
        return [y.zero_()]
    bound = runner_named(call["device"]).find(x.device, operation)
    packed = call["packed"], call["layout"]
    bias = None if call["bias"] is None else aligned(call["bias"], call["bias"].element_size())
    rows = {"x": x.reshape(-1, *x.shape[y.dim() - 2 :]), "out": y.view(-1, top_k, n)}
    for name, dtype in (("expert_ids", torch.int32), ("input_weights", torch.float32)):
        if (given := call[name]) is not None:
            rows[name] = aligned(converted(given, dtype).reshape(-1, top_k), dtype.itemsize)
    tokens, most = len(rows["x"]), bound.max_tokens
    for start in range(0, max(tokens, 1), most):
        part = rows if tokens <= most else {name: each[start : start + most] for name, each in rows.items()}
        part["x"] = aligned(part["x"], bound.alignment_bytes)
        run_packed("grouped_gemm", bound, packed=packed, bias=bias, **part)
    return [y]


_WEIGHTS = {"packed": "Tensor", "layout": "int", "operation": "str", "experts": "int"}


def _empty_products(call: Arguments) -> list[Tensor]:
    return [call["rows"].new_empty((call["rows"].shape[0], _fields(call["operation"])["k"]))]


def _products(call: Arguments) -> list[Tensor]:
    """rows[p] @ w[ids[p]], or zeros. Only the experts in use are unpacked, some columns at a time."""
    y, matrices = _empty_products(call)[0].zero_(), call["packed"].view(call["experts"], -1)
    bound = runner_named(call["device"]).find(y.device, call["operation"])
    matrices = matrices[:, : bound.context._packed_bytes(bound.name)]
    for expert, pairs in pairs_by_expert(call["ids"], call["experts"]):
        weight = matrices[expert], call["layout"], call["operation"], call["device"]
        y[pairs] = times_weights(call["rows"][pairs], *weight).to(y.dtype)
    return [y]


def _of_products(call: Arguments, _wanted: list[str], upstream: Sequence[Tensor]) -> Found:
    weights, ids = [call[name] for name in _WEIGHTS], call["ids"][:, None]
    return {"rows": _operator(upstream[0], *weights, "by_token", ids, None, None, None, call["device"])[:, 0]}


_packed_products = define(
    "packed_expert_products",
    {"rows": "Tensor", **_WEIGHTS, "ids": "Tensor", "device": "str?"},
    _products,
    _empty_products,
    _of_products,
)


def _gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> Found:
    pairs, weights = Pairs(call, call["experts"]), [call[name] for name in _WEIGHTS]
    return pairs.gradients(
        wanted,
        pairs.flat(upstream[0].to(call["x"].dtype)),
        lambda rows: _packed_products(rows, *weights, pairs.ids, call["device"]),
    )


_PARAMETERS = {
    "x": "Tensor",
    **_WEIGHTS,
    "grouping": "str",
    "expert_ids": "Tensor?",
    "bias": "Tensor?",
    "input_weights": "Tensor?",
    "out_dtype": "ScalarType?",
    "device": "str?",
}
_operator = define("packed_grouped_gemm", _PARAMETERS, _multiply, _empty_result, _gradients)


def packed_grouped_gemm(
    x: Tensor,
    w: PackedExperts,
    grouping: str,
    expert_ids: Tensor | None,
    bias: Tensor | None,
    input_weights: Tensor | None,
    out_dtype: torch.dtype | None,
    device: str | None,
) -> Tensor:
    x, bias = in_type("grouped_gemm", w.dtype, x, bias)
    weights = w.data, w.layout, w.operation, w.experts
    values = x, *weights, grouping, expert_ids, bias, input_weights, out_dtype, device
    if is_unwatched(x, w.data, expert_ids, bias, input_weights) and not x.is_meta:
        return _multiply(dict(zip(_PARAMETERS, values, strict=True)))[0]
    return _operator(*values)
