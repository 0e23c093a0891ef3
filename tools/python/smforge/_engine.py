"""A plan and its compiled kernels."""

import json
import os
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native
from ._arguments import comma_list, optional_count, optional_flag, optional_text
from ._context import Context
from ._errors import ArgumentError, EngineWarning, UnsupportedError

StrPath = str | os.PathLike[str]

_SIMULATOR = os.fsencode(Path(__file__).with_name("libsmforge-sim.so"))
_DEVICE = re.compile(r"(?P<cpu>cpu(:0)?)|cuda(:(?P<ordinal>[0-9]{1,6}))?|sim(:(?P<simulated>[^,]*))?")
_CPU, _CURRENT_GPU = -1, -2  # as ordinals


class Engine:
    """Comes from build or load. Only bind touches CUDA."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<smforge.Engine {self.plan['name']} for {', '.join(self.targets) or 'cpu'}>"

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return load, (self.to_bytes(),)

    @cached_property
    def _plan_json(self) -> str:
        return _native.plan_json(self._handle)

    @property
    def plan(self) -> dict[str, Any]:
        """A new copy of the document that `smforge inspect --json` prints."""
        return dict(json.loads(self._plan_json))

    @property
    def targets(self) -> list[str]:
        """The GPU targets, such as "sm_86"."""
        return [target["target"] for target in self.plan["targets"]]

    @property
    def profile_digest(self) -> str:
        """Stands for the profile, but for its targets and metadata. Empty in an engine of release 0.1.0."""
        return str(self.plan["profile_digest"])

    @property
    def metadata(self) -> dict[str, str]:
        """A new copy of what the profile and the build recorded, such as a commit."""
        return dict(self.plan["metadata"])

    def save(self, path: StrPath) -> None:
        """Replaces the file atomically: after any failure an existing one is as it was."""
        _native.save(self._handle, path)

    def to_bytes(self) -> bytes:
        return _native.to_bytes(self._handle)

    def check(
        self,
        devices: str | Sequence[str] | None = None,
        *,
        fleet: StrPath | None = None,
        driver: str | int | None = None,
    ) -> dict[str, Any]:
        """Would it run on these, such as "t4@535, l4", and on the cards of an inventory file?

        Gives what `smforge check --json` prints.
        """
        if devices is None and fleet is None:
            raise ArgumentError('no device was given; give devices, such as "t4@535, l4", or a fleet file')
        text = _native.check_json(self._handle, comma_list(devices), optional_text(driver), fleet)
        return dict(json.loads(text))

    def bind(
        self,
        device: object,
        *,
        target: str | None = None,
        forbid_compatible_cubin: bool = False,
        forbid_ptx: bool = False,
        check_pointers: bool = False,
        cpu_threads: int | None = None,
        self_check: bool | None = None,
    ) -> Context:
        """Loads the kernels on "cuda:N", "cpu", a torch.device, or a simulated GPU such as "sim:rtx-3090".

        "cuda" alone is this thread's current GPU, and "sim" a typical card of the engine's first target.
        A real GPU's kernels are checked on small cases, unless self_check or SMFORGE_SELF_CHECK says no.
        """
        options = (
            target,
            forbid_compatible_cubin,
            forbid_ptx,
            check_pointers,
            optional_count("cpu_threads", cpu_threads),
            optional_flag("self_check", self_check),
        )
        ordinal, simulated = self._place(str(device), target)
        context = Context(self._handle, ordinal, _SIMULATOR, simulated, *options)
        if warning := context._binding()[2]:
            warnings.warn(warning, EngineWarning, stacklevel=2)
        return context

    def _place(self, device: str, target: str | None) -> tuple[int, str | None]:
        """An ordinal, and the card to simulate if any."""
        parts = _DEVICE.fullmatch(device)
        if parts is None:
            raise ArgumentError(f"'{device}' is no device; give cpu, cuda:N, or sim:NAME as in sim:rtx-3090")
        if not device.startswith("sim"):
            return _CPU if parts["cpu"] else int(parts["ordinal"] or _CURRENT_GPU), None
        card = parts["simulated"] or target or next(iter(self.targets), None)
        if card is None:
            raise UnsupportedError("the engine has no GPU target to simulate; bind it to cpu")
        return 0, card


def load(source: StrPath | bytes | bytearray | memoryview) -> Engine:
    """Reads an engine file, or the bytes of one. An engine is executable code: load only those you trust."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Engine(_native.from_bytes(bytes(source)))
    return Engine(_native.open_engine(source))


def diff(
    before: Engine,
    after: Engine,
    *,
    devices: str | Sequence[str] | None = None,
    fleet: StrPath | None = None,
    driver: str | int | None = None,
) -> dict[str, Any]:
    """What changed, on these devices or on every card and driver. As `smforge diff --json` prints it."""
    if driver is not None and devices is None and fleet is None:
        raise ArgumentError("a driver is that of some devices; give devices too")
    text = _native.diff_json(before._handle, after._handle, comma_list(devices), optional_text(driver), fleet)
    return dict(json.loads(text))
