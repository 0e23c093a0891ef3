"""PEFT's LoRA on experts and routers, which it adds to their weights in each call."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import nn

from .._models.audit import unwatched
from .._models.changes import Changes


@contextmanager
def _adapted(wrapper: Any, adapters: list[str]) -> Iterator[None]:
    with ExitStack() as stack:
        with unwatched():  # PyTorch's product of the two factors sees no token
            stack.enter_context(type(wrapper)._activate_lora(wrapper, adapters))
            getattr(wrapper.get_base_layer(), wrapper.parameter_name)  # PEFT keeps this sum for the call
        yield


def allow_adapted_weights(module: nn.Module, changes: Changes) -> None:
    if hasattr(type(module), "_activate_lora") and type(module).__module__.startswith("peft."):
        changes.set(module, "_activate_lora", partial(_adapted, module))
