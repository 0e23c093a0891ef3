"""Hands a checkpoint's tensors to the library's packer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._errors import ArgumentError, Error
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


Layer: TypeAlias = Mapping[str, Any]
# One layer whose tensors' first axis counts the experts; or for each expert its layer, or those it fuses.
Experts: TypeAlias = Layer | Iterable[Layer | Sequence[Layer]]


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


def _unstacked(layer: Layer, count: int) -> Iterator[Layer]:
    """A tensor without axes serves every expert."""
    given = {name: tensor for name, tensor in layer.items() if tensor is not None}
    for name, tensor in given.items():
        if np.ndim(tensor) > 0 and len(tensor) != count:
            raise ArgumentError(
                f"{name} has the shape {list(tensor.shape)}, and its first axis must count the {count} "
                "experts; give stacked tensors, or a list with each expert's layer"
            )
    for expert in range(count):
        yield {name: tensor[expert] if np.ndim(tensor) > 0 else tensor for name, tensor in given.items()}


def pack_experts(
    context: _native.Context,
    op: str,
    count: int,
    experts: Experts,
    checkpoint_format: str | None,
    memory: object = None,
) -> Packed:
    """Holds one expert's tensors at a time. memory is the result's device, by default the first tensor's."""
    whole: Any = None
    done = layout = 0
    for given in _unstacked(experts, count) if isinstance(experts, Mapping) else experts:
        if done == count:
            raise ArgumentError(
                f"{op}: it has {count} experts, and more were given; check the config's count"
            )
        layers = given if isinstance(given, Sequence) else [given]
        try:
            data, layout = pack(context, op, layers, checkpoint_format)
        except Error as error:
            raise type(error)(f"{error} (in expert {done})") from None
        del given, layers  # or they would live while the next expert is read
        if whole is None and (torch := torch_of(data)):
            whole = torch.empty((count, len(data)), dtype=torch.uint8, device=memory or data.device)
        elif whole is None:
            whole = np.empty((count, len(data)), np.uint8)
        whole[done] = data
        done += 1
    if done < count:
        raise ArgumentError(f"{op}: it has {count} experts, and {done} were given; give them all, in order")
    return Packed(whole.reshape(-1), layout)
