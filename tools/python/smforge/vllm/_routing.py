"""Finds which rows of a checkpoint each of vLLM's layers holds on this rank.

Every family renames, fuses, interleaves and shards its weights in its own way. So the model's own loader is
given each module's row numbers in place of its weights, and they arrive where the rows would.
"""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import nn
from vllm.model_executor.layers.linear import LinearBase, RowParallelLinear
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.model_executor.utils import set_weight_attrs

from .._errors import InputError
from ._linear import own_rows_loader


class Run(NamedTuple):
    """Consecutive rows of one module of the checkpoint."""

    module: str
    rows: range


def _receiver(layer: Any) -> nn.Parameter:
    count, loader = len(layer.weight), layer.weight_loader
    if isinstance(layer, RowParallelLinear):
        count, loader = layer.output_size // layer.tp_size, own_rows_loader(layer)
    numbers = nn.Parameter(torch.zeros(count, dtype=torch.int64, device="cpu"), requires_grad=False)
    set_weight_attrs(numbers, {"weight_loader": loader, "output_dim": 0})
    return numbers


def _runs(numbers: torch.Tensor, modules: list[str], firsts: list[int]) -> list[Run]:
    edges = [0, *((numbers.diff() != 1).nonzero().flatten() + 1).tolist(), len(numbers)]
    runs = []
    for start, end in pairwise(edges):
        index = bisect_right(firsts, int(numbers[start])) - 1
        first = int(numbers[start]) - firsts[index]
        runs.append(Run(modules[index], range(first, first + end - start)))
    return runs


def route(model: nn.Module, rows: Mapping[str, int]) -> dict[nn.Module, list[Run]]:
    """rows has each module's n. The result has the layers that hold any of them."""
    layers = {m: m.weight for m in model.modules() if isinstance(m, LinearBase | ParallelLMHead)}
    # 0 stays where no row arrives, and a gap ends a run at the end of its module.
    firsts = list(accumulate((n + 1 for n in rows.values()), initial=1))
    for layer in layers:
        layer.weight = _receiver(layer)
    for (module, n), first in zip(rows.items(), firsts, strict=False):
        try:
            model.load_weights([(f"{module}.weight", torch.arange(first, first + n, device="cpu"))])
        except (AssertionError, IndexError, KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{module}, with {n} quantised rows, fits no linear layer of {type(model).__name__}; check "
                "that the config is this checkpoint's, and use one that quantises only linear layers"
            ) from error
    routes = {}
    for layer, weight in layers.items():
        numbers, layer.weight = layer.weight.data, weight
        if isinstance(layer, ParallelLMHead):  # vLLM pads the vocabulary
            numbers = numbers[: layer.shard_indices.num_org_elements]
        if numbers.all() and len(numbers):
            routes[layer] = _runs(numbers, list(rows), firsts)
        elif numbers.any():
            known = _runs(numbers[numbers > 0], list(rows), firsts)[0].module
            raise InputError(
                f"{known} is quantised, and the other rows of its fused layer are missing; fetch the "
                "checkpoint again"
            )
    return routes
