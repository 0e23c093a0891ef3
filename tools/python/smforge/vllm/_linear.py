"""vLLM's linear layers, with the same bits for any number of ranks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from vllm.distributed import tensor_model_parallel_all_gather
from vllm.model_executor.layers.linear import (
    LinearBase,
    QKVParallelLinear,
    RowParallelLinear,
    UnquantizedLinearMethod,
)
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, UnquantizedEmbeddingMethod
from vllm.model_executor.utils import set_weight_attrs

from .._errors import UnsupportedError
from .._models.layers import fused_width
from ..torch import Runner, gemm


class _PlainWeights:
    def process_weights_after_loading(self, layer: object) -> None:
        """The weights stay as the checkpoint has them, so a reload in place leaves nothing stale."""


class LinearMethod(_PlainWeights, UnquantizedLinearMethod):
    def __init__(self, runner: Runner, whole_n: int) -> None:
        super().__init__()
        self.runner, self.whole_n = runner, whole_n

    def apply(self, layer: LinearBase, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return gemm(x, layer.weight, bias, whole_n=self.whole_n, device=self.runner)


class HeadMethod(_PlainWeights, UnquantizedEmbeddingMethod):
    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        """vLLM pads the vocabulary, which must not change the width that the bits follow."""
        vocabulary = layer.org_vocab_size
        bias = None if bias is None else bias[:vocabulary]
        logits = gemm(x, layer.weight[:vocabulary], bias, whole_n=vocabulary, device=self.runner)
        padding = len(layer.weight) - logits.shape[-1]
        return functional.pad(logits, (0, padding)) if padding and layer.tp_size > 1 else logits


def _unsharded_width(layer: LinearBase) -> int:
    if isinstance(layer, QKVParallelLinear):  # its output_size counts the KV heads that several ranks repeat
        keys_and_values = layer.total_num_kv_heads * (layer.head_size + layer.v_head_size)
        return int(layer.total_num_heads * layer.head_size + keys_and_values)
    return int(getattr(layer, "unsharded_width", layer.output_size))


def whole_widths(model: nn.Module) -> dict[nn.Module, int]:
    """The whole_n of each linear layer, and of the head."""
    widths = {}
    for parent in model.modules():
        for name, layer in parent.named_children():
            if isinstance(layer, LinearBase):
                widths[layer] = fused_width(name, parent._modules, "output_size") or _unsharded_width(layer)
            elif isinstance(layer, ParallelLMHead):
                widths[layer] = layer.org_vocab_size
    return widths


def _load_own_rows(rank: int, param: Tensor, loaded_weight: Tensor) -> None:
    param.data.copy_(loaded_weight.narrow(0, rank * param.shape[0], param.shape[0]))


def own_rows_loader(layer: RowParallelLinear) -> Callable[[Tensor, Tensor], None]:
    if layer.output_size % layer.tp_size:
        raise UnsupportedError(
            f"{layer.prefix}: its {layer.output_size} outputs cannot be divided among {layer.tp_size} ranks; "
            "choose a tensor_parallel_size that divides them"
        )
    loader = partial(_load_own_rows, layer.tp_rank)
    vars(loader)["__name__"] = _load_own_rows.__name__  # vLLM's reloading reads it
    return loader


def _gathering_forward(layer: RowParallelLinear, input_: Tensor) -> Any:
    x = tensor_model_parallel_all_gather(input_.contiguous()) if layer.input_is_parallel else input_
    bias = (
        None if layer.skip_bias_add or layer.bias is None else layer.bias.chunk(layer.tp_size)[layer.tp_rank]
    )
    y = tensor_model_parallel_all_gather(layer.quant_method.apply(layer, x, bias))
    if not layer.reduce_results and layer.tp_rank > 0:  # the model adds the ranks' results itself
        y = torch.zeros_like(y)
    return (y, layer.bias if layer.skip_bias_add else None) if layer.return_bias else y


def gather_around(layer: RowParallelLinear) -> None:
    layer.forward = partial(_gathering_forward, layer)


def shard_by_columns(layer: RowParallelLinear) -> None:
    """Gives each rank whole dot products for some outputs, since a sum across ranks changes the bits."""
    loader = own_rows_loader(layer)
    rows = layer.weight.new_empty(layer.output_size // layer.tp_size, layer.input_size)
    layer.weight = nn.Parameter(rows, requires_grad=False)
    set_weight_attrs(layer.weight, {"weight_loader": loader, "output_dim": 0})
    gather_around(layer)
