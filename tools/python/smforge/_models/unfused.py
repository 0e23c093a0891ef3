"""Keeps a model's elementwise arithmetic as it is in eager mode while it is compiled.

Inductor fuses such operations without the roundings between them, and has its own cos, tanh and division.
So each becomes an operator that it cannot see into.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..torch._gradients import differentiating
from ..torch._library import define
from ..torch._shapes import Arguments
from .changes import Forward

_NARROW_TYPES = (torch.float16, torch.bfloat16)
_FUNCTIONS = ("add", "sub", "mul", "div", "cos", "sin", "tanh", "log")
_METHODS = (
    {name: name for name in (*_FUNCTIONS, "__rsub__", "__rdiv__")}
    | {f"__{name}__": name for name in ("add", "sub", "mul")}
    | {"__radd__": "add", "__rmul__": "mul", "__truediv__": "div", "__rtruediv__": "__rdiv__"}
)
_IN_PLACE_METHODS = {f"{name}_": name for name in _FUNCTIONS} | {
    "__iadd__": "add",
    "__isub__": "sub",
    "__imul__": "mul",
    "__itruediv__": "div",
}


def _compute(call: Arguments) -> list[Tensor]:
    others = [other for other in (call["other"], call["scalar"]) if other is not None]
    return [getattr(call["x"], call["method"])(*others)]


_elementwise = define(
    "elementwise",
    {"method": "str", "x": "Tensor", "other": "Tensor?", "scalar": "Scalar?"},
    _compute,
    _compute,
    differentiating(_compute),
)


class _Unfused(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if func is torch.ops.higher_order.tag_activation_checkpoint:  # its body would run outside this mode
            return func(partial(call_unfused, args[0]), *args[1:], **(kwargs or {}))
        if name == "float" and not kwargs and getattr(args[0], "dtype", None) in _NARROW_TYPES:
            return _elementwise(name, args[0], None, None)  # or the rounding just before it would be dropped
        method = _METHODS.get(name) or _IN_PLACE_METHODS.get(name)
        if method is None or kwargs or not isinstance(args[0], Tensor):
            return func(*args, **(kwargs or {}))
        x, other = args[0], args[1] if len(args) > 1 else None
        is_tensor = isinstance(other, Tensor)
        is_float = x.is_floating_point() or (
            other.is_floating_point() if isinstance(other, Tensor) else isinstance(other, float)
        )
        if not is_float and method in ("add", "sub", "mul", "__rsub__"):
            return func(*args)
        operand = x.clone() if name in _IN_PLACE_METHODS and x.requires_grad else x  # backward saves it
        result = _elementwise(method, operand, other if is_tensor else None, None if is_tensor else other)
        return x.copy_(result) if name in _IN_PLACE_METHODS else result


def call_unfused(forward: Forward, /, *args: object, **kwargs: object) -> Any:
    if not torch.compiler.is_compiling():
        return forward(*args, **kwargs)
    with _Unfused():
        return forward(*args, **kwargs)
