"""Skips PyTorch's dispatcher where nothing watches a call.

A decode step is hundreds of short calls, and on a CPU the way through an operator takes as long as they do.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function

from .._errors import ArgumentError
from ._kinds import KINDS
from ._runner import runner_named
from ._shapes import Arguments, CallShape

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

_launches: dict[tuple[object, ...], Callable[..., Tensor]] = {}


def is_unwatched(*tensors: Tensor | None) -> bool:
    """Would the operator do nothing but launch?"""
    if (
        torch.compiler.is_dynamo_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_any_autocast_enabled()
        or torch._C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
        or has_torch_function(tensors)
    ):
        return False
    records = torch.is_grad_enabled()
    for x in tensors:
        if x is not None and (type(x) not in _PLAIN_TYPES or x.is_neg() or (records and x.requires_grad)):
            return False
    return True


def launch_directly(
    key: tuple[Any, ...], describe: Callable[[], Arguments], *tensors: Tensor | None, **keywords: object
) -> Any:
    """None if the library cannot take the tensors as they are, so that the operator must.

    key starts with the kind and the tensors' device, and holds all else that the operation follows from.
    describe gives the operator's arguments.
    """
    if (launch := _launches.get(key)) is None:
        if key[1].type == "meta":
            return None
        arguments = describe()
        bound = runner_named(arguments["device"]).find(
            key[1], CallShape(KINDS[key[0]], arguments).operation()
        )
        launch = _launches[key] = partial(getattr(bound.context, key[0]), bound.name)
    try:
        return launch(*tensors, **keywords)
    except ArgumentError:
        return None
