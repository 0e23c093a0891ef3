"""The linear layers, norms and activations of torch.nn and of transformers, on smforge's operators."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import activations
from transformers.pytorch_utils import Conv1D

from ..torch import Runner, activation, gemm, norm
from .changes import Changes, Forward, code_of, forward_function
from .packed import PackedLinear
from .unfused import call_unfused

# A serving stack fuses these, and a column's bits follow the fused width.
_FUSED_GROUPS = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)

_ACTIVATIONS = {
    nn.SiLU.forward: "silu",
    activations.SiLUActivation.forward: "silu",
    activations.GELUActivation.forward: "gelu",
    activations.GELUTanh.forward: "gelu_tanh",
    activations.NewGELUActivation.forward: "gelu_tanh",
    activations.FastGELUActivation.forward: "gelu_tanh",
    activations.AccurateGELUActivation.forward: "gelu_tanh",
    activations.ReLUSquaredActivation.forward: "relu2",
}

_PROBED_WIDTH = 8  # of a norm without weights, which takes any

NormFields = tuple[str, float, bool]  # type, epsilon, weight_plus_one
_norms_by_class: dict[object, NormFields | None] = {}


def fused_group(name: str) -> tuple[str, ...]:
    return next((group for group in _FUSED_GROUPS if name in group), ())


def fused_width(name: str, siblings: Mapping[str, Any], size: str = "out_features") -> int | None:
    """The whole_n of the linear layer of that name, or None if it is fused with no other."""
    group = fused_group(name)
    # Where keys are values too, a server stacks k twice.
    layers = {"v_proj": siblings.get("k_proj"), **siblings}
    widths = [getattr(layers.get(member), size, 0) for member in group]
    return sum(widths) if group and all(widths) else None


def _linear(module: nn.Linear, runner: Runner, whole_n: int | None, input: Tensor) -> Tensor:
    return gemm(input, module.weight, module.bias, whole_n=whole_n, device=runner)


def _conv1d(module: Conv1D, runner: Runner, x: Tensor) -> Tensor:
    return gemm(x, module.weight.T, module.bias, device=runner)


def run_activation(runner: Runner, function: str, input: Tensor) -> Tensor:
    return activation(input, function=function, device=runner)


class _ServedActivations(TorchFunctionMode):
    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.runner = runner

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.sigmoid:
            return run_activation(self.runner, "sigmoid", args[0])
        if func is nn.functional.gelu and (kwargs or {}).get("approximate") == "tanh":
            return run_activation(self.runner, "gelu_tanh", args[0])
        return func(*args, **(kwargs or {}))


def with_served_activations(runner: Runner, forward: Forward, /, *args: object, **kwargs: object) -> Any:
    """For a layer that calls PyTorch's sigmoid or GELU itself, as attention with an output gate does."""
    with _ServedActivations(runner):
        return call_unfused(forward, *args, **kwargs)


def run_norm(module: nn.Module, runner: Runner, fields: NormFields, x: Tensor) -> Tensor:
    weight, bias = getattr(module, "weight", None), getattr(module, "bias", None)
    norm_type, epsilon, plus_one = fields
    if weight is not None and weight.dtype != x.dtype:  # as under autocast, or where norms are kept in f32
        wide_bias = None if bias is None else bias.float()
        y = norm(
            x.float(),
            weight.float(),
            wide_bias,
            type=norm_type,
            epsilon=epsilon,
            weight_plus_one=plus_one,
            device=runner,
        )
        return y.to(x.dtype)
    return norm(x, weight, bias, type=norm_type, epsilon=epsilon, weight_plus_one=plus_one, device=runner)


def _identify_norm(module: nn.Module, epsilon: float, shape: tuple[int, ...]) -> NormFields | None:
    """Each family has a class of its own, so this sees what it computes, with epsilon near the variance."""
    values = (
        torch.arange(3 * torch.Size(shape).numel(), dtype=torch.float32, device="cpu").sin().view(3, *shape)
    )
    x = (values[:1] + 0.5) * epsilon**0.5
    parameters = {name: values[1 + (name == "bias")] for name, _ in module.named_parameters()}
    probe = copy.copy(module)
    vars(probe).update(_parameters={**module._parameters, **parameters})
    given = type(module).forward(probe, x)
    for norm_type, centred in (("rms", x), ("layer", x - x.mean(-1, keepdim=True))):
        unit = centred * (centred.square().mean(-1, keepdim=True) + epsilon).rsqrt()
        for plus_one in (False, True):
            expected = unit * (parameters.get("weight", 1) + plus_one) + parameters.get("bias", 0)
            if torch.allclose(given, expected, atol=1e-4):
                return norm_type, epsilon, plus_one
    return None


def _norm_fields(module: nn.Module, function: Any) -> NormFields | None:
    if function in (nn.LayerNorm.forward, nn.RMSNorm.forward):
        is_served = len(module.normalized_shape) == 1 and module.eps
        return (
            ("layer" if function is nn.LayerNorm.forward else "rms", module.eps, False) if is_served else None
        )
    if not code_of(module) or not type(module).__name__.endswith("Norm") or module._modules:
        return None
    epsilon = getattr(module, "variance_epsilon", getattr(module, "eps", 1e-5))
    shape = getattr(getattr(module, "weight", None), "shape", None) or getattr(
        module, "normalized_shape", None
    )
    if not shape and type(module).__name__.endswith("RMSNorm") and not module._parameters:
        shape = (_PROBED_WIDTH,)
    if not shape or not epsilon:
        return None
    key = (function, epsilon, len(shape), *(name for name, _ in module.named_parameters()))
    if key not in _norms_by_class:
        _norms_by_class[key] = _identify_norm(module, epsilon, tuple(shape))
    return _norms_by_class[key]


def is_linear(module: nn.Module) -> bool:
    function = forward_function(module)
    return function is nn.Linear.forward or getattr(function, "__qualname__", "") == "FalconLinear.forward"


def activation_function(module: nn.Module) -> str | None:
    function = forward_function(module)
    if function is nn.GELU.forward:
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    return _ACTIVATIONS.get(function)


def serve_layer(module: nn.Module, runner: Runner, whole_n: int | None, changes: Changes) -> bool:
    """Gives False if the module is no layer that is known here."""
    function = forward_function(module)
    if function is PackedLinear.forward:
        changes.set(module, "runner", runner)
    elif is_linear(module):
        changes.set_forward(module, _linear, module, runner, whole_n)
    elif function is Conv1D.forward:
        changes.set_forward(module, _conv1d, module, runner)
    elif name := activation_function(module):
        changes.set_forward(module, run_activation, runner, name)
    elif fields := _norm_fields(module, function):
        changes.set_forward(module, run_norm, module, runner, fields)
    else:
        return False
    return True
