"""vLLM's norms and activations. They round where transformers' layers do, so that the bits are equal."""

from functools import partial
from typing import Any

from torch import Tensor, nn
from vllm.model_executor.layers import activation as activations
from vllm.model_executor.layers import layernorm

from .._models.layers import NormFields, run_activation, run_norm
from ..torch import Runner

_NO_WEIGHTS = nn.Module()
_ACTIVATIONS = {
    activations.GELU.forward_native: "gelu",
    activations.GELUTanh.forward_native: "gelu_tanh",
    activations.NewGELU.forward_native: "gelu_tanh",
    activations.FastGELU.forward_native: "gelu_tanh",
    activations.ReLUSquaredActivation.forward_native: "relu2",
}


def _gated(runner: Runner, function: str, x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return run_activation(runner, function, gate) * up


def _norm(
    module: nn.Module, runner: Runner, fields: NormFields, x: Tensor, residual: Tensor | None = None
) -> Any:
    if residual is None:
        return run_norm(module, runner, fields, x)
    total = residual + x
    return run_norm(module, runner, fields, total), total


def _weightless(runner: Runner, fields: NormFields, x: Tensor, residual: Tensor | None = None) -> Any:
    return _norm(_NO_WEIGHTS, runner, fields, x, residual)


def served_method(module: nn.Module, runner: Runner) -> Any:
    """What takes the place of a CustomOp's method for its platform, or None if it is not known here."""
    # By their code, since subclasses such as TPAwareRMSNorm only add to forward.
    native = getattr(type(module), "forward_native", None)
    if native is layernorm.RMSNorm.forward_native and module.variance_size_override is None:
        fields = ("rms", module.variance_epsilon, False)
        return (
            partial(_norm, module, runner, fields)
            if module.has_weight
            else partial(_weightless, runner, fields)
        )
    if native is layernorm.GemmaRMSNorm.forward_native:
        return partial(_norm, module, runner, ("rms", module.variance_epsilon, True))
    if native is layernorm.LayerNorm.forward_native:
        return partial(_norm, module, runner, ("layer", module.eps, False))
    if native is activations.SiluAndMul.forward_native:
        return partial(_gated, runner, "silu")
    if native is activations.GeluAndMul.forward_native:
        return partial(_gated, runner, "gelu_tanh" if module.approximate == "tanh" else "gelu")
    if native in _ACTIVATIONS:
        return partial(run_activation, runner, _ACTIVATIONS[native])
    return None
