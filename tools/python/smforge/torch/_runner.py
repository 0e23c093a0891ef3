"""Finds or builds the kernels that calls need, and keeps them bound."""

import ctypes
import hashlib
import json
import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from .._arguments import optional_count, optional_flag
from .._build import Progress, build
from .._context import Context
from .._engine import Engine, StrPath, load
from .._errors import ArgumentError, EngineWarning, UnsupportedError
from ._matching import GivenEngine

_MOST_TOKENS, _LONGEST_CONTEXT = 1 << 20, 1 << 24  # the largest that a profile may give

_log = logging.getLogger("smforge")
_lock = threading.RLock()
_runners: dict[str, "Runner"] = {}


@dataclass(frozen=True, slots=True)
class BoundOperation:
    context: Context
    name: str
    max_tokens: int
    alignment_bytes: int


def profile_ops(operations: Iterable[str]) -> list[dict[str, Any]]:
    entries = [json.loads(operation) for operation in operations]
    return [{"name": f"{list(entry)[-1]}_{number}", **entry} for number, entry in enumerate(entries)]


@cache
def _openmp_team() -> int | None:
    """The address of GOMP_parallel in the OpenMP library that PyTorch runs on, if it runs on one."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return None if function is None else ctypes.cast(function, ctypes.c_void_p).value


def _show(progress: Progress) -> None:
    if not progress.was_cached:
        _log.warning(
            "smforge: compiled %d of %d kernels for %s", progress.done, progress.total, progress.target
        )


@contextmanager
def _warnings_logged() -> Iterator[None]:
    """The planner's advice is for whoever wrote the profile, and here nobody did."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EngineWarning)
        yield
    for warning in caught:
        _log.info("%s", warning.message)


class Runner:
    """A device, and where its kernels come from. Pass one as `device` to any function here."""

    name: str
    """Stands for this runner as the `device` of an operator in torch.ops.smforge."""
    _device: str | None
    _engine: Engine | None
    _cpu_threads: int | None
    _self_check: bool | None
    _bound: dict[tuple[torch.device, str], BoundOperation]
    _given: dict[str, GivenEngine]

    def __new__(
        cls,
        device: object = None,
        engine: Engine | StrPath | None = None,
        cpu_threads: int | None = None,
        self_check: bool | None = None,
    ) -> "Runner":
        """Equal arguments give the same runner, whose kernels stay loaded for as long as a graph may run.

        device is by default each call's own, engine the file in SMFORGE_ENGINE, and cpu_threads PyTorch's.
        self_check is that of Engine.bind.
        """
        source = engine or os.environ.get("SMFORGE_ENGINE") or None
        loaded = source if source is None or isinstance(source, Engine) else load(source)
        place = None if device is None or device == "auto" else str(device)
        name = place or "auto"
        if loaded:
            name += f" engine={hashlib.sha256(loaded.to_bytes()).hexdigest()[:16]}"
        if threads := optional_count("cpu_threads", cpu_threads):
            name += f" cpu_threads={threads}"
        if optional_flag("self_check", self_check) >= 0:
            name += f" self_check={int(bool(self_check))}"
        with _lock:
            if name not in _runners:
                self = _runners[name] = super().__new__(cls)
                self.name, self._device, self._engine, self._cpu_threads = (
                    name,
                    place,
                    loaded,
                    threads or None,
                )
                self._self_check, self._bound, self._given = self_check, {}, {}
            return _runners[name]

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Runner, (self._device, self._engine, self._cpu_threads, self._self_check)

    def __deepcopy__(self, _memo: object) -> "Runner":
        return self

    def __repr__(self) -> str:
        return f"<smforge.torch.Runner {self.name}>"

    def synchronize(self) -> None:
        """Waits for every launch, and raises a kernel's fault or a bad index."""
        for context in {bound.context for bound in list(self._bound.values())}:
            context.synchronize()

    def find(self, memory: torch.device, operation: str) -> BoundOperation:
        if (memory, operation) not in self._bound:
            self.prepare(memory, [operation])
        return self._bound[memory, operation]

    def prepare(self, memory: torch.device, operations: Iterable[str], *, of_model: bool = False) -> None:
        """Binds these operations for tensors in that memory. A given engine must be that model's."""
        place = self._place(memory)
        with _lock:
            wanted = list(dict.fromkeys(operations))
            given = self._given_engine(place)
            if given and of_model:
                given.check_serves(wanted, profile_ops(wanted))
            missing = [operation for operation in wanted if (memory, operation) not in self._bound]
            if given and missing:
                for operation, name in zip(list(missing), given.find(profile_ops(missing)), strict=True):
                    if name:
                        self._keep(memory, operation, given.context, name)
                        missing.remove(operation)
            if missing:
                entries = profile_ops(missing)
                context = self._bind(self._build(place, entries), place)
                if given:
                    given.check_same_arithmetic(context)
                for operation, entry in zip(missing, entries, strict=True):
                    self._keep(memory, operation, context, entry["name"])

    def _keep(self, memory: torch.device, operation: str, context: Context, name: str) -> None:
        plan = context.ops[name]
        self._bound[memory, operation] = BoundOperation(
            context, name, plan["max_tokens"], plan["alignment_bytes"]
        )

    def _place(self, memory: torch.device) -> str:
        """The device to bind for tensors in that memory."""
        place = str(memory) if self._device in (None, memory.type) else self._device
        if place is None or not place.startswith(("cpu", "cuda", "sim")):
            raise ArgumentError(f"'{place}' is no device; give cpu, cuda:N, or sim:NAME as in sim:rtx-3090")
        if str(memory) != (place if place.startswith("cuda") else "cpu"):
            raise ArgumentError(
                f"the tensors are on {memory}, and the device is {place}; move them, or leave the device out"
            )
        if memory.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise UnsupportedError("kernels cannot be loaded while a graph is captured; run it once first")
        return place

    def _given_engine(self, place: str) -> GivenEngine | None:
        if self._engine and place not in self._given:
            self._given[place] = GivenEngine(self._bind(self._engine, place))
        return self._given.get(place)

    def _build(self, place: str, entries: list[dict[str, Any]]) -> Engine:
        def build_for(target: str) -> Engine:
            with _warnings_logged():
                return build(
                    ops=entries,
                    targets=target,
                    max_tokens=_MOST_TOKENS,
                    context=_LONGEST_CONTEXT,
                    progress=_show,
                )

        if self._engine:  # its code may be for an older architecture, and slices must round as it does
            return build_for(self._given[place].context.target)
        if place.startswith("cuda"):
            with torch.cuda.device(place):
                torch.cuda.synchronize()  # which makes the device's context current on this thread
                return build_for("current")
        if place.startswith("cpu"):
            return build_for("cpu")
        if not (card := place.partition(":")[2]):
            raise ArgumentError("say which card to simulate, as in sim:h100")
        return build_for(card)

    def _bind(self, engine: Engine, place: str) -> Context:
        team = _openmp_team() if place.startswith("cpu") else None
        context = engine.bind(
            place, cpu_threads=1 if team else self._cpu_threads, self_check=self._self_check
        )
        if team:
            context._borrow_threads(team, self._cpu_threads or 0)
        context._take_leading_axes()
        return context


@cache
def runner_named(device: str | None) -> Runner:
    """The runner for an operator's `device`, which is a device or a runner's name."""
    if device is None or not any(f" {key}=" in device for key in ("engine", "cpu_threads", "self_check")):
        return Runner(device)
    if device not in _runners:
        raise ArgumentError(f"this process has no runner '{device}'; make it with smforge.torch.Runner first")
    return _runners[device]
