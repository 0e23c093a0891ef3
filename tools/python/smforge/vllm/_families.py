"""Where vLLM's names for a family, or its code for Llama 4 and Gemma 4, differ from transformers'."""

from typing import Any

from torch import Tensor, nn

from .._models.changes import Changes, own_forward
from .._models.layers import with_served_activations
from ..torch import Runner


def family_of(config: Any) -> str:
    """The name of transformers' module for a text config."""
    name = config.model_type.removesuffix("_text")
    return "deepseek_v3" if name in ("kimi_k2", "kimi_k25") else str(name)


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


def serve_per_layer_inputs(model: nn.Module, runner: Runner, changes: Changes) -> None:
    """For Gemma 4's, vLLM calls PyTorch's GELU, and rounds two scales to the model's type."""
    for module in model.modules():
        name = type(module).__name__
        if name == "Gemma4DecoderLayer" and module.per_layer_input_gate is not None:
            changes.set_forward(module, with_served_activations, runner, own_forward(module))
        elif name == "Gemma4SelfDecoderLayers":
            changes.set(module, "per_layer_input_scale", 2.0**-0.5)
            changes.set(module, "per_layer_projection_scale", module.config.hidden_size**-0.5)
