"""The weights of vLLM's experts. A rank holds some rows of both matrices, each with the whole of k."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.models.utils import extract_layer_index
from vllm.model_executor.utils import set_weight_attrs

from .._errors import InputError, UnsupportedError
from .._models.experts import Projection
from .._models.stored_experts import Shape, StoredProjection
from ..torch import Runner

Stored = dict[tuple[int, str], StoredProjection]

_PREFIXES = {"up": "w13", "down": "w2"}
_TRANSPOSED = ("gpt_oss", "llama4_text")
_GPT_OSS_DOWN = re.compile(r"(.*\.experts)\.down_proj(_bias)?")


def _sizes(moe: Any, role: str) -> tuple[int, int]:
    """n and k, over all ranks."""
    if role == "up":
        return moe.intermediate_size * (2 if moe.is_act_and_mul else 1), moe.hidden_dim
    return moe.hidden_dim, moe.intermediate_size


def _own_rows(moe: Any, role: str) -> list[range]:
    """A rank's gates, and then the ups that they meet."""
    has_halves = role == "up" and moe.is_act_and_mul and moe.activation.value != "swigluoai"
    n = _sizes(moe, role)[0]
    height = n // 2 if has_halves else n
    share = height // moe.tp_size
    return [range(top + moe.tp_rank * share, top + (moe.tp_rank + 1) * share) for top in range(0, n, height)]


def _load_own_rows(
    rank: int,
    param: Tensor,
    loaded_weight: Tensor,
    weight_name: str,
    shard_id: str,
    expert_id: int,
    return_success: bool = False,
) -> bool:
    """It is given one expert's tensor, or the stack of them all."""
    rows = loaded_weight.T if shard_id == "gpt_oss_w2" and loaded_weight.dim() == 2 else loaded_weight
    is_stack = rows.dim() == param.dim()
    own = rows.narrow(int(is_stack), rank * param.shape[1], param.shape[1])
    (param.data if is_stack else param.data[expert_id]).copy_(own)
    return True


class _Method(FusedMoEMethodBase):
    """The weights stay as the checkpoint has them, so a reload in place leaves nothing stale."""

    def __init__(self, moe: Any, stored: dict[str, StoredProjection]) -> None:
        super().__init__(moe)
        self.stored = stored

    def create_weights(self, layer: Any, params_dtype: torch.dtype, weight_loader: Any, **_: object) -> None:
        moe = self.moe
        if moe.hidden_dim % moe.tp_size:
            raise UnsupportedError(
                f"{layer.layer_name}: its {moe.hidden_dim} outputs cannot be divided among {moe.tp_size} "
                "ranks; choose a tensor_parallel_size that divides them"
            )
        own_loader = partial(_load_own_rows, moe.tp_rank)
        vars(own_loader)["__name__"] = _load_own_rows.__name__  # vLLM's reloading reads it
        for role, prefix in _PREFIXES.items():
            n, k = _sizes(moe, role)
            rows = (moe.num_experts, n // moe.tp_size)
            shapes = {"weight": (*rows, k), "bias": rows} if moe.has_bias else {"weight": (*rows, k)}
            for name, shape in shapes.items() if role not in self.stored else ():
                parameter = nn.Parameter(torch.empty(shape, dtype=params_dtype), requires_grad=False)
                set_weight_attrs(parameter, {"weight_loader": weight_loader if role == "up" else own_loader})
                layer.register_parameter(f"{prefix}_{name}", parameter)

    def get_fused_moe_quant_config(self, layer: object) -> None:
        return None

    def process_weights_after_loading(self, layer: object) -> None:
        return None


def _by_expert(weights: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """vLLM's gpt-oss cuts a stack along k itself, but leaves a single expert to the parameter's loader."""
    for name, tensor in weights:
        if match := _GPT_OSS_DOWN.fullmatch(name):
            last = "w2_bias" if match[2] else "w2_weight"
            yield from ((f"{match[1]}.{expert}.{last}", own) for expert, own in enumerate(tensor))
        else:
            yield name, tensor


def create_by_rows(create_model: Callable[[], nn.Module], stored: Stored, parallel: Any) -> nn.Module:
    """Builds the model with this layout. The experts that `load_stored` reads take no memory before."""

    def method(_layer: object, prefix: str, _quantisation: object, moe: Any) -> _Method:
        if parallel.enable_expert_parallel or parallel.enable_eplb or parallel.data_parallel_size > 1:
            raise UnsupportedError(
                "smforge cannot serve expert parallelism, or experts under data parallelism, since a sum "
                "across ranks changes the bits; use tensor parallelism alone, or unset SMFORGE_VLLM"
            )
        own = {role: x for role in _PREFIXES if (x := stored.get((extract_layer_index(prefix), role)))}
        return _Method(moe, own)

    stock, RoutedExperts._get_quant_method = RoutedExperts._get_quant_method, method
    try:
        model = create_model()
    finally:
        RoutedExperts._get_quant_method = stock
    if type(model).__name__ == "GptOssForCausalLM":
        load_weights = model.load_weights
        model.load_weights = lambda weights: load_weights(_by_expert(weights))
    return model


def _own_bias(stored: StoredProjection, shape: Shape, rows: list[range]) -> tuple[str, Tensor]:
    name = f"{stored.modules()[0]}_bias"
    if not stored.checkpoint.has(name) or (bias := stored.checkpoint.read(name)).shape != (
        shape.experts,
        shape.n,
    ):
        raise InputError(
            f"{name} is missing, or is not [{shape.experts}, {shape.n}]; fetch the checkpoint again"
        )
    return name, torch.cat([bias[:, each.start : each.stop] for each in rows], 1)


def load_stored(model: nn.Module, model_config: Any, runner: Runner) -> set[str]:
    """Packs this rank's rows of a quantised checkpoint's experts, and gives the names of their tensors."""
    taken, memory = set(), torch.empty(0).device
    for layer in [module for module in model.modules() if isinstance(module, RoutedExperts)]:
        moe = layer.moe_config
        for role, stored in layer.quant_method.stored.items():
            n, k = _sizes(moe, role)
            shape = Shape(
                experts=moe.num_experts,
                n=n,
                k=k,
                top_k=layer.top_k,
                dtype=model_config.dtype,
                is_transposed=model_config.hf_text_config.model_type in _TRANSPOSED,
            )
            stacks = stored.load(shape, _own_rows(moe, role), runner, memory)
            stacks.register_buffer("bias", None)
            if moe.has_bias:
                name, bias = _own_bias(stored, shape, _own_rows(moe, role))
                stacks.bias = bias.to(memory, shape.dtype)
                taken.add(name)
            layer.add_module(f"{role}_stacks", stacks)
            taken |= {name for module in stored.modules() for name in stored.checkpoint.names(module)}
    return taken


def projection(layer: RoutedExperts, role: str) -> Projection:
    whole_n = _sizes(layer.moe_config, role)[0]
    if (stacks := layer._modules.get(f"{role}_stacks")) is not None:
        return Projection(stacks, stacks.bias, whole_n)
    bias = getattr(layer, f"{_PREFIXES[role]}_bias") if layer.moe_config.has_bias else None
    return Projection(getattr(layer, f"{_PREFIXES[role]}_weight"), bias, whole_n)
