"""Where vLLM's own code for Llama 4 and Gemma 4 would round otherwise than transformers' does."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .._models.changes import Changes, Forward, own_forward
from .._models.layers import run_activation
from .._models.unfused import call_unfused
from ..torch import Runner


def follow_the_config(model_config: Any) -> None:
    """Before the model is built. vLLM would decide Llama 4's temperature by max_model_len."""
    if (text := model_config.hf_text_config).model_type == "llama4_text":
        model_config.override_generation_config.setdefault(
            "attn_temperature_tuning", text.attn_temperature_tuning
        )


def _unpermuted(name: str, weight: Tensor) -> tuple[str, Tensor]:
    return name, weight


def keep_rows_in_order(model: nn.Module) -> None:
    """Before the weights are loaded. vLLM would reorder Llama 4's q and k, and so each score's terms."""
    for owner in model.modules():
        if type(owner).__name__ == "Llama4ForCausalLM" and hasattr(owner, "permute_qk_weight_for_rotary"):
            owner.permute_qk_weight_for_rotary = _unpermuted


class _ServedGelu(TorchFunctionMode):
    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.runner = runner

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.gelu and (kwargs or {}).get("approximate") == "tanh":
            return run_activation(self.runner, "gelu_tanh", args[0])
        return func(*args, **(kwargs or {}))


def _with_served_gelu(runner: Runner, forward: Forward, /, *args: object, **kwargs: object) -> Any:
    with _ServedGelu(runner):
        return call_unfused(forward, *args, **kwargs)


def serve_per_layer_inputs(model: nn.Module, runner: Runner, changes: Changes) -> None:
    """For Gemma 4's, vLLM calls PyTorch's GELU, and rounds two scales to the model's type."""
    for module in model.modules():
        name = type(module).__name__
        if name == "Gemma4DecoderLayer" and module.per_layer_input_gate is not None:
            changes.set_forward(module, _with_served_gelu, runner, own_forward(module))
        elif name == "Gemma4SelfDecoderLayers":
            changes.set(module, "per_layer_input_scale", 2.0**-0.5)
            changes.set(module, "per_layer_projection_scale", module.config.hidden_size**-0.5)
