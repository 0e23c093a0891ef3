"""Builds, loads and runs smforge engines.

engine = smforge.build("profile.yaml")   # or smforge.load("llama.engine")
context = engine.bind("cuda:0")          # or "cpu", or "sim:rtx-3090"
y = context.gemm("qkv", x, w)
"""

from ._build import Progress, build
from ._context import Context, Route
from ._convert import from_f32, to_f32
from ._engine import Engine, diff, load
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
from ._kernels import Kernel
from ._native import version as __version__
from ._packing import Packed
from ._properties import Capabilities, DeviceProperties, probe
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
    "Kernel",
    "OperatingSystemError",
    "OutOfMemoryError",
    "Packed",
    "Progress",
    "Route",
    "Tensor",
    "UnsupportedError",
    "__version__",
    "build",
    "diff",
    "from_f32",
    "load",
    "probe",
    "to_f32",
]

# Tracebacks and pickles then hold the public names, which outlive the private modules.
for _name in set(__all__) - {"__version__"}:
    globals()[_name].__module__ = __name__
