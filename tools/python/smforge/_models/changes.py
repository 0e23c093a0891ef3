"""Changes to one model's own modules. No class is touched, so other models are left alone."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, update_wrapper
from typing import Any

from torch import nn

Forward = Callable[..., Any]


def _forward_attribute(module: nn.Module) -> str:
    """Accelerate's hooks, which move tensors between devices, keep the module's own forward aside."""
    return "_old_forward" if "_old_forward" in vars(module) else "forward"


def own_forward(module: nn.Module) -> Forward:
    """The bound forward that the module had before smforge changed it."""
    forward = getattr(module, _forward_attribute(module))
    return getattr(forward, "smforge_replaces", forward)


def forward_function(module: nn.Module) -> object:
    forward = own_forward(module)
    return getattr(forward, "__func__", forward)


def code_of(module: nn.Module) -> str:
    """The name of the forward that it runs, if that is a transformers model's. Remote code reuses names."""
    function = forward_function(module)
    is_transformers = (getattr(function, "__module__", None) or "").startswith("transformers.models.")
    return getattr(function, "__qualname__", "") if is_transformers else ""


class Changes(ExitStack):
    """Undoes every change when the `with` block ends, unless pop_all() has kept them."""

    def set(self, owner: object, name: str, value: object) -> None:
        attributes = vars(owner)
        if name in attributes:
            self.callback(attributes.__setitem__, name, attributes[name])
        else:
            self.callback(attributes.pop, name, None)
        attributes[name] = value

    def set_forward(self, module: nn.Module, function: Forward, *first_arguments: object) -> None:
        """A partial, unlike a closure, follows the module through copy.deepcopy and pickle."""
        replaced = own_forward(module)
        forward = update_wrapper(partial(function, *first_arguments), replaced, updated=())
        vars(forward)["smforge_replaces"] = replaced
        self.set(module, _forward_attribute(module), forward)
