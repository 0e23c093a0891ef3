"""Backward, in PyTorch's own kernels. Its bits may depend on the batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ._shapes import Arguments

Formula = Callable[[Arguments], list[Tensor]]
# From a call's arguments, the names of those that need a gradient, and the gradients of its results.
Gradients = Callable[[Arguments, list[str], Sequence[Tensor]], dict[str, Tensor | None]]


def differentiating(formula: Formula) -> Gradients:
    """Runs the formula again in backward, so that forward saves only its inputs."""

    def gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
        if any(
            tensor.dtype == torch.float8_e4m3fn for tensor in (*upstream, *(call[name] for name in wanted))
        ):
            raise UnsupportedError(
                "a gradient in fp8 would be rounded away; detach the fp8 tensors, and train in 16 or 32 bits"
            )
        is_differentiated_again = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = {
                name: call[name].view_as(call[name])
                if is_differentiated_again
                else call[name].detach().requires_grad_()
                for name in wanted
            }
            pairs = zip(formula({**call, **inputs}), upstream, strict=True)
            results, weights = zip(
                *((y, grad.to(y.dtype)) for y, grad in pairs if y.requires_grad), strict=True
            )
            found = torch.autograd.grad(
                results,
                list(inputs.values()),
                weights,
                create_graph=is_differentiated_again,
                allow_unused=True,
            )
        return dict(zip(wanted, found, strict=True))

    return gradients


def differentiating_by_queries(formula: Callable[[slice, Arguments], list[Tensor]], most: int) -> Gradients:
    """For attention to [batch, queries, ...]. Some queries at a time keep the mask's memory linear."""

    def gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
        tokens = upstream[0].shape[1]
        if not isinstance(tokens, int) or tokens <= most:  # a compiled graph must not depend on their number
            return differentiating(partial(formula, slice(None)))(call, wanted, upstream)
        sums: dict[str, Any] = dict.fromkeys(wanted, 0)
        for queries in (slice(start, start + most) for start in range(0, tokens, most)):
            part = differentiating(partial(formula, queries))
            found: dict[str, Any] = part(call, wanted, [upstream[0][:, queries]])
            sums = {name: sums[name] + found[name].float() for name in wanted}
        return {name: total.to(call[name].dtype) for name, total in sums.items()}

    return gradients


def of_plain_gemm(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
    x, w = call["x"], call["w"]
    rows = upstream[0].to(x.dtype).reshape(-1, w.shape[0])
    return {
        "x": (rows @ w).view(x.shape) if "x" in wanted else None,
        "w": rows.T @ x.reshape(-1, w.shape[1]) if "w" in wanted else None,
        "bias": rows.sum(0) if "bias" in wanted else None,
    }
