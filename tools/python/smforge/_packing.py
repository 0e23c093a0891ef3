"""Hands a checkpoint's tensors to the library's packer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import ArgumentError
from ._tensors import dtype_text, torch_of

_SAFETENSORS_TYPES = {
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e8m0fnu": "F8_E8M0",
    "float4_e2m1fn_x2": "U8",
    "int8": "I8",
    "uint8": "U8",
    "uint16": "U16",
    "int32": "I32",
    "uint32": "U32",
    "int64": "I64",
}


class Packed(NamedTuple):
    """Quantised weights, which a GEMM takes in place of w. Both parts can be stored, and `data` moved."""

    data: Any
    """A vector of uint8."""
    layout: int
    """What the bytes mean. An operation that needs another layout refuses them."""


def _on_host(name: str, tensor: object) -> tuple[Any, int]:
    """The tensor, copied only if it is on a GPU or not contiguous, and its address."""
    held: Any = tensor
    if torch_of(held):
        if held.is_meta:
            raise ArgumentError(f"{name} is on the meta device; load its values first")
        held = held.detach().cpu().resolve_neg().contiguous()
        return held, held.data_ptr()
    if not isinstance(held, np.ndarray | np.generic):
        raise TypeError(f"{name} must be a tensor of NumPy or PyTorch, not {type(held).__name__}")
    held = np.require(held, held.dtype.newbyteorder("="), "C")
    return held, held.ctypes.data


def pack(
    context: _native.Context, op: str, layers: Sequence[Mapping[str, object]], checkpoint_format: str | None
) -> Packed:
    described: list[list[tuple[str, str, int, int, int]]] = []
    kept: list[object] = []
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise TypeError(
                f"a layer must map its tensors' names to them, and not be a {type(layer).__name__}"
            )
        described.append([])
        for name, tensor in layer.items():
            if tensor is None:  # as a module gives a bias that it lacks
                continue
            held, address = _on_host(name, tensor)
            shape, dtype = np.array(held.shape, np.int64), dtype_text(held.dtype)
            kept += (held, shape)
            # An empty tensor may have no address. It is refused for its shape.
            entry = (name, _SAFETENSORS_TYPES.get(dtype, dtype), shape.ctypes.data, len(shape))
            described[-1].append((*entry, address or shape.ctypes.data))
    like: Any = next((tensor for layer in layers for tensor in layer.values() if tensor is not None), None)
    size, torch = context._packed_bytes(op), torch_of(like)
    data: Any = torch.empty(size, dtype=torch.uint8, device="cpu") if torch else np.empty(size, np.uint8)
    layout = context._pack(op, described, checkpoint_format, _on_host("data", data)[1], size)
    return Packed(data.to(like.device) if torch else data, layout)
