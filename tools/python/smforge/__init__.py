"""Builds, loads and runs smforge engines.

engine = smforge.build("profile.yaml")   # or smforge.load("llama.engine")
context = engine.bind("cuda:0")          # or "cpu", or "sim:rtx-3090"
y = context.gemm("qkv", x, w)
"""

from ._build import build
from ._context import Context, Route
from ._convert import from_f32, to_f32
from ._engine import Engine, load
from ._errors import (
    ArgumentError,
    CompilerError,
    DriverError,
    EngineWarning,
    Error,
    InputError,
    OperatingSystemError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._native import version as __version__
from ._properties import Capabilities, DeviceProperties
from ._tensors import Tensor

__all__ = [
    "ArgumentError",
    "Capabilities",
    "CompilerError",
    "Context",
    "DeviceProperties",
    "DriverError",
    "Engine",
    "EngineWarning",
    "Error",
    "InputError",
    "OperatingSystemError",
    "OutOfMemoryError",
    "Route",
    "Tensor",
    "UnsupportedError",
    "__version__",
    "build",
    "from_f32",
    "load",
    "to_f32",
]
