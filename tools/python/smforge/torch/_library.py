"""Defines operators in torch.ops.smforge, whose kernels take their arguments by name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ._gradients import Gradients
from ._shapes import Arguments

Kernel = Callable[[Arguments], list[Tensor]]

_library = torch.library.Library("smforge", "FRAGMENT")


def _by_position(kernel: Kernel, names: list[str]) -> Callable[..., Any]:
    absent = dict.fromkeys(names)

    def call(*values: object) -> object:
        if torch.autograd.forward_ad._current_level >= 0:  # PyTorch would drop the tangents in silence
            raise UnsupportedError(
                "smforge's operators have no forward-mode derivative; use backward() or torch.autograd.grad"
            )
        # The dispatcher leaves out the last arguments where they have their default, which is None.
        results = kernel(absent | dict(zip(names, values, strict=False)))
        return results[0] if len(results) == 1 else tuple(results) or None

    return call


def _define(name: str, parameters: dict[str, str], results: int, kernel: Kernel, fake: Kernel) -> Any:
    names = list(parameters)
    required = max(index for index, key in enumerate(names) if not parameters[key].endswith("?"))
    listed = [f"{parameters[key]} {key}{'=None' * (index > required)}" for index, key in enumerate(names)]
    returned = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    _library.define(f"{name}({', '.join(listed)}) -> {returned}", tags=torch.Tag.pt2_compliant_tag)
    _library.impl(name, _by_position(kernel, names), "CompositeExplicitAutograd")
    torch.library.register_fake(f"smforge::{name}", _by_position(fake, names), lib=_library)
    return getattr(torch.ops.smforge, name).default


def define(
    name: str,
    parameters: dict[str, str],
    kernel: Kernel,
    fake: Kernel,
    gradients: Gradients | None = None,
    results: int = 1,
) -> Any:
    """An operator that changes no argument. parameters has each one's type in a schema, by name."""
    operator = _define(name, parameters, results, kernel, fake)
    if gradients is None:
        return operator
    tensors = [key for key, schema_type in parameters.items() if schema_type.startswith("Tensor")]

    def save(ctx: Any, inputs: tuple[object, ...], output: object) -> None:
        ctx.options = dict(zip(parameters, inputs, strict=True))
        ctx.save_for_backward(*[ctx.options.pop(key) for key in tensors])

    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        needs = dict(zip(parameters, ctx.needs_input_grad, strict=False))
        call = ctx.options | dict(zip(tensors, ctx.saved_tensors, strict=True))
        found = gradients(call, [key for key in needs if needs[key]], upstream)
        return tuple(found.get(key) for key in needs)

    torch.library.register_autograd(f"smforge::{name}", backward, setup_context=save, lib=_library)
    return operator


def define_mutating(name: str, parameters: dict[str, str], kernel: Kernel, differentiable: Kernel) -> Any:
    """An operator without results. Where autograd must follow it, `differentiable` does the same work."""
    operator = _define(name, parameters, 0, kernel, lambda _: [])
    recorded = _by_position(differentiable, list(parameters))

    def autograd(*values: object) -> None:
        if torch.is_grad_enabled() and any(isinstance(v, Tensor) and v.requires_grad for v in values):
            recorded(*values)
        else:
            with torch._C._AutoDispatchBelowAutograd():
                operator(*values)

    _library.impl(name, autograd, "Autograd")
    return operator
