"""What the extension leaves to Python: the habits of each tensor library. It never imports PyTorch."""

import sys
from typing import Any, Protocol

import numpy as np

from ._errors import ArgumentError

VERSIONED = {"max_version": (1, 3)}

# In the order of smf_dtype. NumPy has neither bf16 nor fp8, so unsigned integers hold their bits.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(np.uint16),
    "fp8": np.dtype(np.uint8),
    "uint8": np.dtype(np.uint8),
    "int32": np.dtype(np.int32),
}
NUMPY_TYPES_BY_VALUE = (None, *NUMPY_TYPES.values())
_TORCH_TYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "uint8": "uint8",
    "int32": "int32",
}

_CUDA_DEVICE_TYPES = (2, 13)  # device and managed memory
_LEGACY_STREAM = 1
_NO_SYNCHRONISATION = -1


class Tensor(Protocol):
    """Anything that DLPack can describe, such as a NumPy array or a PyTorch tensor."""

    def __dlpack__(self) -> object: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def torch_of(tensor: object) -> Any:
    """The module torch if the tensor is one of its own, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(tensor, torch.Tensor) else None


def mark_overwritten(tensor: object) -> None:
    if torch := torch_of(tensor):
        torch.autograd.graph.increment_version(tensor)


def _is_on_cuda(tensor: Tensor) -> bool:
    return tensor.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES


def _capsule(tensor: Any, stream: int, is_named: bool) -> object:
    options = {}
    if _is_on_cuda(tensor):
        # PyTorch leaves the order of its streams to its users. Otherwise the stream must wait for the tensor.
        is_ordered = torch_of(tensor) and (is_named or stream == current_stream(tensor))
        options["stream"] = _NO_SYNCHRONISATION if is_ordered else stream or _LEGACY_STREAM
    try:
        return tensor.__dlpack__(**options, **VERSIONED)
    except TypeError:
        return tensor.__dlpack__(**options)


def export(name: str, tensor: Any, stream: int, is_named: bool) -> object:
    """A DLPack capsule of the tensor, for use on that stream."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"{name} must be a tensor with __dlpack__, not {type(tensor).__name__}")
    try:
        return _capsule(tensor.detach() if torch_of(tensor) else tensor, stream, is_named)
    except (BufferError, RuntimeError, ValueError) as error:
        cure = ""
        if isinstance(tensor, np.ndarray) and tensor.dtype.name in ("bfloat16", "float8_e4m3fn"):
            cure = f"; pass its bits, as {name}.view(numpy.uint{8 * tensor.itemsize})"
        raise ArgumentError(f"{name} cannot be shared through DLPack: {error}{cure}") from error


def empty(name: str, like: Any, shape: tuple[int, ...], dtype: str, stream: int | None) -> object:
    """A new tensor beside another. The stream is None where it is the current one."""
    if torch := torch_of(like):
        torch_type = getattr(torch, _TORCH_TYPES[dtype])
        if stream is None:
            return like.new_empty(shape, dtype=torch_type)
        # The allocator hands freed memory straight on to the stream that it was allocated on.
        with torch.cuda.stream(_torch_stream(torch, stream, like.device)):
            return like.new_empty(shape, dtype=torch_type)
    if _is_on_cuda(like):
        raise ArgumentError(f"on a GPU, only PyTorch tensors are allocated for you; pass {name}=")
    return np.empty(shape, NUMPY_TYPES[dtype])


def _torch_stream(torch: Any, handle: int, device: object) -> object:
    is_legacy = handle in (0, _LEGACY_STREAM)
    return torch.cuda.default_stream(device) if is_legacy else torch.cuda.ExternalStream(handle, device)


def stream_handle(stream: Any) -> int:
    """The CUstream of a stream of PyTorch, CuPy or cuda.core, or of a plain handle."""
    if hasattr(stream, "cuda_stream"):
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        stream = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, int) or isinstance(stream, bool) or stream < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return stream


def current_stream(tensor: Any) -> int:
    """For tensors without DLPack's exchange table, which PyTorch has from 2.10 on."""
    torch = torch_of(tensor)
    return stream_handle(torch.cuda.current_stream(tensor.device)) if torch and tensor.is_cuda else 0


def dtype_text(dtype: Any) -> str:
    """The name of a data type of NumPy or PyTorch."""
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
