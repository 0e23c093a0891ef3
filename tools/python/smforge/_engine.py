"""A plan and its compiled kernels."""

import json
import os
import re
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native
from ._context import Context
from ._errors import ArgumentError, EngineWarning

StrPath = str | os.PathLike[str]

_SIMULATOR = os.fsencode(Path(__file__).with_name("libsmforge-sim.so"))
_DEVICE = re.compile(r"(?P<cpu>cpu)|cuda(:(?P<ordinal>[0-9]{1,6}))?|sim(:(?P<simulated>[^,]*))?")


class Engine:
    """Comes from build or load. Only bind touches CUDA."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<smforge.Engine {self.plan['name']} for {', '.join(self.targets)}>"

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return load, (self.to_bytes(),)

    @cached_property
    def plan(self) -> dict[str, Any]:
        """The document that `smforge inspect --json` prints."""
        return dict(json.loads(_native.plan_json(self._handle)))

    @property
    def targets(self) -> list[str]:
        return [target["target"] for target in self.plan["targets"]]

    def save(self, path: StrPath) -> None:
        """Replaces the file atomically: after any failure an existing one is as it was."""
        _native.save(self._handle, path)

    def to_bytes(self) -> bytes:
        return _native.to_bytes(self._handle)

    def bind(
        self,
        device: object,
        *,
        target: str | None = None,
        forbid_compatible_cubin: bool = False,
        forbid_ptx: bool = False,
        cpu_threads: int = 0,
    ) -> Context:
        """Loads the kernels on "cuda:N", "cpu", a torch.device, or a simulated GPU such as "sim:rtx-3090".

        "sim:" alone is a typical card of the engine's first target.
        """
        name = str(device)
        parts = _DEVICE.fullmatch(name)
        if parts is None:
            raise ArgumentError(f"'{name}' is no device; give cpu, cuda:N, or sim:NAME as in sim:rtx-3090")
        ordinal = -1 if parts["cpu"] else int(parts["ordinal"] or 0)
        simulated = (parts["simulated"] or target or self.targets[0]) if name.startswith("sim") else None
        options = (target, forbid_compatible_cubin, forbid_ptx, cpu_threads)
        context = Context(self._handle, ordinal, _SIMULATOR, simulated, *options)
        if warning := context._binding()[2]:
            warnings.warn(warning, EngineWarning, stacklevel=2)
        return context


def load(source: StrPath | bytes) -> Engine:
    """Reads an engine file, or the bytes of one. An engine is executable code: load only those you trust."""
    return Engine(_native.from_bytes(source) if isinstance(source, bytes) else _native.open_engine(source))
