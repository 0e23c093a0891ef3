"""An engine bound to a device. The launches are inherited, so that no Python code runs on their way."""

import json
from functools import cached_property
from typing import Any, NamedTuple

from . import _native
from ._errors import ArgumentError
from ._properties import Capabilities, DeviceProperties


class Route(NamedTuple):
    """What runs a call."""

    variant: str
    numerics: str
    tensor_cores: bool


class Context(_native.Context):
    """Comes from Engine.bind. Threads may share one."""

    def __init__(self, engine: object, *_options: object) -> None:
        self._engine = engine

    def __repr__(self) -> str:
        return f"<smforge.Context for {self.target} on {self.properties.name}>"

    @property
    def target(self) -> str:
        """Whose plan runs: "sm_86", or "cpu"."""
        return self._binding()[0]

    @property
    def via(self) -> str:
        """The form of code that the device was matched with: "cubin", "ptx" or "cpu"."""
        return self._binding()[1]

    @cached_property
    def properties(self) -> DeviceProperties:
        """The device, with prefix_continuation_bit_exact as this engine gives it there."""
        (device,) = json.loads(self._probe_json())["devices"]
        return DeviceProperties(
            **device["properties"],
            backend=device["backend"],
            capabilities=Capabilities(**device["capabilities"]),
            flags=frozenset(device["flags"]),
        )

    @property
    def prefix_continuation_bit_exact(self) -> bool:
        """Does a token get the same bits in prefill and in decode?"""
        return self.properties.prefix_continuation_bit_exact

    @cached_property
    def ops(self) -> dict[str, dict[str, Any]]:
        """Each operation's kind, types, shape, limits and routes, as `smforge inspect --json` gives them."""
        plan = json.loads(_native.plan_json(self._engine))
        bound = next((target for target in plan["targets"] if target["target"] == self.target), plan["cpu"])
        return {op["name"]: op for op in bound["ops"]}

    def workspace_bytes(
        self,
        op: str,
        rows: int | None = None,
        *,
        sequences: int = 0,
        max_query_len: int = 0,
        max_kv_len: int = 0,
        page_size: int = 16,
    ) -> int:
        """Enough for every call of at most these sizes. Those left out are the engine's limits."""
        rows = self._max_tokens(op) if rows is None else rows
        return self._workspace_bytes(op, rows, sequences, max_query_len, max_kv_len, page_size)

    def route(
        self,
        op: str,
        rows: int,
        *,
        sequences: int = 0,
        max_query_len: int = 0,
        max_kv_len: int = 0,
        page_size: int = 16,
    ) -> Route:
        """The route that a call of these sizes takes with contiguous tensors."""
        if rows == 0:
            raise ArgumentError(f"{op}: a call of 0 rows launches nothing, so it has no route")
        return Route(*self._route(op, rows, sequences, max_query_len, max_kv_len, page_size))
