"""The arithmetic of a layer's experts, which both serving stacks share so that their bits are equal."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._errors import UnsupportedError
from ..torch import Runner, activation, combine, grouped_gemm

_SWIGLU_ALPHA = 1.702


class Projection(NamedTuple):
    """One of the two grouped GEMMs."""

    weights: Tensor | nn.ModuleList  # [experts, n, k], or the stacks that hold its rows in turn
    bias: Tensor | None
    whole_n: int | None = None

    def apply(self, runner: Runner, x: Tensor, ids: Tensor, input_weights: Tensor | None = None) -> Tensor:
        is_whole = isinstance(self.weights, Tensor)
        results = [
            grouped_gemm(
                x,
                w,
                ids,
                self.bias,
                input_weights=input_weights,
                whole_n=self.whole_n if isinstance(w, Tensor) else None,
                device=runner,
            )
            for w in ([self.weights] if is_whole else [stack.matrices() for stack in self.weights])
        ]
        return results[0] if len(results) == 1 else torch.cat(results, -1)


class Activation(NamedTuple):
    function: str
    gated: bool
    limit: float | None = None
    interleaved: bool = False

    def apply(self, runner: Runner, x: Tensor) -> Tensor:
        function, gated, limit, interleaved = self
        return activation(
            x, function=function, gated=gated, limit=limit, interleaved=interleaved, device=runner
        )


def gpt_oss_activation(alpha: float, limit: float) -> Activation:
    if alpha != _SWIGLU_ALPHA:
        raise UnsupportedError(
            f"swiglu_alpha is {alpha}, and smforge's kernel has gpt-oss's {_SWIGLU_ALPHA}; run this model "
            "without smforge"
        )
    return Activation("swiglu_oai", True, float(limit), True)


def run_experts(
    runner: Runner,
    up: Projection,
    activate: Callable[[Tensor], Tensor],
    down: Projection,
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    *,
    weighs_input: bool,
    shared: Tensor | None,
    shared_gate: Tensor | None,
) -> Tensor:
    """x is [tokens, k], and shared_gate the logits of [tokens, 1]."""
    hidden = activate(up.apply(runner, x, ids, weights if weighs_input else None))
    return combine(
        down.apply(runner, hidden, ids),
        None if weighs_input else weights,
        shared=shared,
        shared_gate=None if shared_gate is None else shared_gate[:, 0],
        device=runner,
    )
