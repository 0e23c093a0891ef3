"""Serves, trusts or watches each module of a model, also one that is added later."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from .._errors import UnsupportedError
from .._models.audit import Watch, is_watching
from .._models.changes import Changes, Forward, forward_function, own_forward
from .._models.expert_layers import serve_experts
from .._models.layers import fused_width, serve_layer
from .._models.unfused import call_unfused
from ..torch import Runner
from ._adapters import allow_adapted_weights
from ._latent import serve_latent
from ._llama4 import serve_llama4
from ._recurrent import serve_recurrent
from ._retrieval import serve_retrieval
from ._rotary import fix_frequencies

CURE = "replace them with layers of torch.nn, or accept that with allow_missed=True"

# The Python modules whose layers compute nothing across a row, or only wrap a model.
_PLAIN_HOMES = (
    "torch.nn.modules.module",
    "torch.nn.modules.container",
    "torch.nn.modules.dropout",
    "torch.nn.modules.sparse",
    "torch.nn.parallel.distributed",
    "torch.distributed.",
    "peft.peft_model",
    "peft.tuners.tuners_utils",
)


@dataclass(frozen=True)
class Mark:
    """Every module of a patched model has one, as `_smforge`."""

    name: str
    runner: Runner
    allows_misses: bool


def _home(module: nn.Module) -> str:
    return getattr(forward_function(module), "__module__", None) or ""


def is_plain(module: nn.Module) -> bool:
    is_lora = _home(module) == "peft.tuners.lora.layer" and type(module).__name__ == "Linear"
    return (
        _home(module).startswith(_PLAIN_HOMES)
        or forward_function(module) in (nn.Identity.forward, nn.ReLU.forward)
        or (is_lora and not module.lora_variant)
        or isinstance(module, torch._dynamo.OptimizedModule)
    )


def _watched(module: nn.Module, forward: Forward, /, *args: object, **kwargs: object) -> Any:
    """Another batch may take another branch of code that smforge does not know."""
    described = f"{module._smforge.name} ({module.__class__.__name__})"
    if torch.compiler.is_compiling():
        if not hasattr(module, "_smforge_has_run"):
            raise UnsupportedError(f"{described} has not been checked yet; run it once before compiling it")
        return call_unfused(forward, *args, **kwargs)
    if not is_watching():
        return forward(*args, **kwargs)
    if isinstance(module, PreTrainedModel) and kwargs.get("labels") is not None:
        return forward(*args, **kwargs)  # the loss is PyTorch's
    sees_images = getattr(module, "main_input_name", None) == "pixel_values" or "pixel_values" in kwargs
    cure = "pass mm_encoder_outputs from smforge.transformers.encode_images" if sees_images else "avoid it"

    def refuse(operator: str | None) -> None:
        if operator:
            raise UnsupportedError(
                f"{described} runs PyTorch's {operator}, so a token's bits would depend on its batch; "
                f"{cure}, or accept that by patching with allow_missed=True"
            )

    with Watch(refuse):
        result = forward(*args, **kwargs)
    module._smforge_has_run = True
    return result


def serve(
    module: nn.Module, mark: Mark, whole_n: int | None, changes: Changes, towers: set[nn.Module]
) -> Iterator[nn.Module]:
    """Serves the layers of this tree, and yields the other modules that have arithmetic of their own."""
    changes.set(module, "_smforge", replace(mark, name=mark.name or type(module).__name__))
    if module in towers:
        yield module
        return
    is_served = (
        serve_layer(module, mark.runner, whole_n, changes)
        or serve_experts(module, mark.runner, changes)
        or serve_recurrent(module, mark.runner, changes)
        or serve_latent(module, mark.runner, changes)
        or fix_frequencies(module, mark.name, changes)
        or serve_llama4(module, changes)
        or serve_retrieval(module, mark.runner, changes)
    )
    allow_adapted_weights(module, changes)
    if not is_served and not is_plain(module):
        yield module
    for name, child in module.named_children():
        inherited = whole_n if name == "base_layer" else None  # PEFT's name for the layer that it wraps
        yield from serve(
            child, _child_mark(mark, name), inherited or fused_width(name, module._modules), changes, towers
        )


def _child_mark(parent: Mark, name: str) -> Mark:
    return replace(parent, name=f"{parent.name}.{name}".lstrip("."))


def trust_or_watch(module: nn.Module, has_run: bool, changes: Changes) -> None:
    """transformers' own code is trusted once a dry run has shown what it does."""
    is_trusted = has_run and _home(module).startswith("transformers.")
    if has_run:
        changes.set(module, "_smforge_has_run", True)
    if is_trusted or module._smforge.allows_misses:
        changes.set_forward(module, call_unfused, own_forward(module))
    else:
        changes.set_forward(module, _watched, module, own_forward(module))


def _adopt(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """Serves a module that is added to a patched model, such as a LoRA adapter."""
    if child is None or "_smforge" not in vars(parent):
        return
    known = {module: dict(vars(module)) for module in child.modules() if "_smforge" in vars(module)}
    siblings: Mapping[str, Any] = {**parent._modules, name: child}
    changes = Changes()
    for module in list(
        serve(child, _child_mark(parent._smforge, name), fused_width(name, siblings), changes, set())
    ):
        trust_or_watch(module, False, changes)
    for module, attributes in known.items():
        vars(module).update(attributes)


nn.modules.module.register_module_module_registration_hook(_adopt)
