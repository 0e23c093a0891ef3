"""A grouped GEMM's backward, in PyTorch's own kernels.

Its two products sort the pairs and multiply once for each expert in use. They read the counts on the host, so
they are operators, which a compiler does not look into.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ._library import define
from ._shapes import Arguments

Found = dict[str, Tensor | None]


def pairs_by_expert(ids: Tensor, experts: int) -> Iterator[tuple[int, Tensor]]:
    """Each expert in use, with the indices of its pairs. Other ids are left out."""
    groups = torch.where((ids >= 0) & (ids < experts), ids, experts)
    counts = torch.bincount(groups, minlength=experts + 1).tolist()
    parts = groups.argsort(stable=True).split(counts)
    return ((expert, parts[expert]) for expert in range(experts) if counts[expert])


def _empty_products(call: Arguments) -> list[Tensor]:
    return [call["rows"].new_empty((call["rows"].shape[0], call["w"].shape[2]))]


def _products(call: Arguments) -> list[Tensor]:
    """rows[p] @ w[ids[p]], or zeros."""
    y = _empty_products(call)[0].zero_()
    for expert, pairs in pairs_by_expert(call["ids"], len(call["w"])):
        y[pairs] = (call["rows"][pairs] @ call["w"][expert]).to(y.dtype)
    return [y]


def _of_products(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> Found:
    rows, w, ids = call["rows"], call["w"], call["ids"]
    return {
        "rows": _expert_products(upstream[0], w.mT, ids) if "rows" in wanted else None,
        "w": _expert_sums(rows, upstream[0], ids, w.shape[0]) if "w" in wanted else None,
    }


def _empty_sums(call: Arguments) -> list[Tensor]:
    return [call["a"].new_empty((call["experts"], call["a"].shape[1], call["b"].shape[1]))]


def _sums(call: Arguments) -> list[Tensor]:
    """For each expert, a[pairs].T @ b[pairs]."""
    w = _empty_sums(call)[0].zero_()
    for expert, pairs in pairs_by_expert(call["ids"], call["experts"]):
        w[expert] = call["a"][pairs].T @ call["b"][pairs]
    return [w]


def _of_sums(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> Found:
    return {
        "a": _expert_products(call["b"], upstream[0].mT, call["ids"]) if "a" in wanted else None,
        "b": _expert_products(call["a"], upstream[0], call["ids"]) if "b" in wanted else None,
    }


_expert_products = define(
    "expert_products",
    {"rows": "Tensor", "w": "Tensor", "ids": "Tensor"},
    _products,
    _empty_products,
    _of_products,
)
_expert_sums = define(
    "expert_sums",
    {"a": "Tensor", "b": "Tensor", "ids": "Tensor", "experts": "SymInt"},
    _sums,
    _empty_sums,
    _of_sums,
)


class Pairs:
    """A call's tensors, with one row for each pair of a token and a choice."""

    def __init__(self, call: Arguments, experts: int) -> None:
        x, ids = call["x"], call["expert_ids"]
        self.call, self.experts = call, experts
        self.is_by_token = call["grouping"] in (None, "by_token")
        self.x: Tensor = x.unsqueeze(-2) if self.is_by_token else x
        ids = torch.arange(experts, device=x.device) if ids is None else ids.long()
        self.shape = (*self.x.shape[:-2], ids.shape[-1])
        self.ids: Tensor = ids.expand(self.shape).flatten()
        self.has_expert = (self.ids >= 0) & (self.ids < experts)

    def flat(self, tensor: Tensor) -> Tensor:
        """Pairs without an expert get zeros, since their own values may be NaN."""
        rows = tensor.expand((*self.shape, tensor.shape[-1])).reshape(-1, tensor.shape[-1])
        return torch.where(self.has_expert[:, None], rows, 0)

    def of_experts(self, table: Tensor) -> Tensor:
        return torch.where(self.has_expert[:, None], table[self.ids.clamp(0, self.experts - 1)], 0)

    def inputs(self) -> Tensor:
        x, weights = self.flat(self.x), self.call["input_weights"]
        return x if weights is None else (x * self.flat(weights.float()[..., None])).to(x.dtype)

    def gradients(
        self, wanted: list[str], upstream: Tensor, times_weights: Callable[[Tensor], Tensor]
    ) -> Found:
        """All but w's. times_weights multiplies each pair's row of upstream by its expert's matrix."""
        found: Found = {}
        weights = self.call["input_weights"]
        if "bias" in wanted:
            sums = upstream.new_zeros((self.experts, upstream.shape[1]), dtype=torch.float32)
            found["bias"] = sums.index_add(0, self.ids.clamp(0, self.experts - 1), upstream.float())
        if "x" not in wanted and "input_weights" not in wanted:
            return found
        rows = times_weights(upstream)
        if "input_weights" in wanted:
            products = (rows.float() * self.flat(self.x)).sum(-1)
            found["input_weights"] = products.view(self.shape).sum_to_size(weights.shape)
        if "x" in wanted:
            rows = rows if weights is None else rows * self.flat(weights.float()[..., None])
            rows = rows.view(*self.shape, rows.shape[-1])
            found["x"] = rows.sum(-2) if self.is_by_token else rows
        return found


def of_plain_grouped_gemm(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> Found:
    w = call["w"]
    pairs = Pairs(call, w.shape[0])
    rows = pairs.flat(upstream[0].to(w.dtype))
    if call["expert_ids"] is None:  # every token takes every matrix, so nothing needs sorting
        by_head = rows.view(-1, *w.shape[:2]).transpose(0, 1)
        found = pairs.gradients(wanted, rows, lambda _: (by_head @ w).transpose(0, 1).flatten(0, 1))
        x = pairs.x.reshape(-1, w.shape[0], w.shape[2]).transpose(0, 1)
        return found | {"w": by_head.mT @ x if "w" in wanted else None}
    found = pairs.gradients(wanted, rows, lambda _: _expert_products(rows, w, pairs.ids))
    return found | {"w": _expert_sums(rows, pairs.inputs(), pairs.ids, w.shape[0]) if "w" in wanted else None}


def scaled_grouped_gemm(call: Arguments) -> list[Tensor]:
    """The formula for x and w in fp8."""
    pairs = Pairs(call, call["w"].shape[0])
    y = _expert_products(pairs.flat(pairs.x.float()), call["w"].float().mT, pairs.ids)
    y = y * pairs.flat(call["x_scale"][..., None]) * pairs.of_experts(call["w_scale"])
    y = y if call["bias"] is None else y + pairs.of_experts(call["bias"])
    return [y.view(*pairs.shape, y.shape[-1])]
