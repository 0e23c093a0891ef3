"""An engine bound to a device. The launches are inherited, so that no Python code runs on their way."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _native
from ._arguments import count, optional_count
from ._errors import ArgumentError, Error
from ._kernels import Kernel, dimensions, values_for
from ._packing import Experts, Packed, pack, pack_experts
from ._properties import DeviceProperties, read_devices


@dataclass(frozen=True, kw_only=True)
class Route:
    """What runs a call."""

    variant: str
    numerics: str
    tensor_cores: bool


def _sizes(**sizes: int | None) -> list[int]:
    return [optional_count(name, size) for name, size in sizes.items()]


class Context(_native.Context):
    """Comes from Engine.bind. Threads may share one, and `with` closes it."""

    def __init__(self, engine: object, *_options: object) -> None:
        self._engine = engine

    def __enter__(self) -> "Context":
        self._binding()  # raises if it is closed
        return self

    def __exit__(self, raised: object, *_details: object) -> None:
        try:
            self.close()
        except Error as unreported:
            if raised is None:
                raise
            # The block's own exception goes on, for its handler to see.
            warnings.warn(str(unreported), RuntimeWarning, stacklevel=2)

    def close(self) -> None:
        """Waits for calls on other threads and for every launch, and frees the kernels, threads or simulator.

        Any later use raises ArgumentError, but closing again does nothing.
        """
        try:
            self._close()
        finally:
            self._engine = None
            for cached in ("properties", "ops", "kernels"):
                vars(self).pop(cached, None)

    def __repr__(self) -> str:
        if self.closed:
            return "<smforge.Context, closed>"
        return (
            f"<smforge.Context for {self.target} on {'a simulated ' * self.simulated}{self.properties.name}>"
        )

    @property
    def target(self) -> str:
        """Whose plan runs: "sm_86", or "cpu"."""
        return self._binding()[0]

    @property
    def via(self) -> str:
        """The form of code that the device was matched with: "cubin", "ptx" or "cpu"."""
        return self._binding()[1]

    @property
    def simulated(self) -> bool:
        """Is the GPU the simulator's, by "sim:" or by SMFORGE_DRIVER?"""
        return self._binding()[3]

    @cached_property
    def properties(self) -> DeviceProperties:
        """The device, with prefix_continuation_bit_exact as this engine gives it there."""
        return read_devices(self._probe_json())[0]

    @property
    def prefix_continuation_bit_exact(self) -> bool:
        """Does a token get the same bits in prefill and in decode?"""
        return self.properties.prefix_continuation_bit_exact

    @cached_property
    def ops(self) -> dict[str, dict[str, Any]]:
        """Each operation's kind, types, shape, limits and routes, as `smforge inspect --json` gives them."""
        engine, name = self._engine, self.target
        plan = json.loads(_native.plan_json(engine))
        bound = next((target for target in plan["targets"] if target["target"] == name), plan["cpu"])
        return {op["name"]: op for op in bound["ops"]}

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        """The profile's own kernels, by name. The CPU has none."""
        return {name: self._kernel(name) for name in self._kernel_names()}

    def _kernel(self, name: str) -> Kernel:
        entry, alternative, defines, sizes, shared_bytes = self._describe_kernel(name)
        return Kernel(
            name=name,
            entry=entry,
            alternative=alternative,
            defines=tuple(defines),
            parameter_bytes=tuple(sizes),
            max_shared_bytes=shared_bytes,
        )

    def launch(
        self,
        kernel: str,
        /,
        *arguments: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        stream: object = None,
    ) -> None:
        """Launches one of the profile's own kernels.

        A tensor passes its address, and None a null pointer. Values must be typed, as numpy.int32(1) is.
        """
        values = values_for(self.kernels.get(kernel) or self._kernel(kernel), arguments)
        first_tensor = next((value for value in values if not isinstance(value, bytes)), None)
        sizes = dimensions("grid", grid, 0), dimensions("block", block, 1)
        self._launch_kernel(
            kernel, values, first_tensor, *sizes, count("shared_bytes", shared_bytes, 0), stream
        )

    def pack(self, op: str, *layers: Mapping[str, object], checkpoint_format: str | None = None) -> Packed:
        """Packs a GEMM's quantised weights. Each fused layer maps a checkpoint's names to its tensors.

        checkpoint_format is a GPTQ config's, for an operation that does not know it. The data is of the
        first tensor's library, and on its device.
        """
        return pack(self, op, layers, checkpoint_format)

    def pack_experts(self, op: str, experts: Experts, *, checkpoint_format: str | None = None) -> Packed:
        """Packs a grouped GEMM's quantised weights, one expert at a time.

        experts gives each one's layer, or a sequence of the layers that it fuses, and may be a generator. It
        may also be one layer whose tensors have the experts as their first axis.
        """
        self._packed_bytes(op)  # raises for an unknown name
        if self.ops[op]["call"] != "grouped_gemm":
            raise ArgumentError(f"{op}: it is no grouped_gemm operation; call context.pack")
        return pack_experts(self, op, self.ops[op]["experts"], experts, checkpoint_format)

    def workspace_bytes(
        self,
        op: str,
        rows: int | None = None,
        *,
        sequences: int | None = None,
        max_query_len: int | None = None,
        max_kv_len: int | None = None,
        page_size: int = 16,
    ) -> int:
        """Enough for every call of at most these sizes, with that page size.

        rows and max_kv_len are by default the engine's limits, and sequences and max_query_len are rows.
        """
        sizes = _sizes(
            rows=rows or None,
            sequences=sequences,
            max_query_len=max_query_len,
            max_kv_len=max_kv_len,
            page_size=page_size,
        )
        needed = self._workspace_bytes(op, *sizes)
        return 0 if rows == 0 else needed

    def route(
        self,
        op: str,
        rows: int,
        *,
        sequences: int | None = None,
        max_query_len: int | None = None,
        max_kv_len: int | None = None,
        page_size: int = 16,
    ) -> Route:
        """The route that a call of these sizes takes with contiguous tensors."""
        if not rows:
            raise ArgumentError(f"{op}: a call of no rows launches nothing, so it has no route")
        sizes = _sizes(
            rows=rows,
            sequences=sequences,
            max_query_len=max_query_len,
            max_kv_len=max_kv_len,
            page_size=page_size,
        )
        variant, numerics, tensor_cores = self._route(op, *sizes)
        return Route(variant=variant, numerics=numerics, tensor_cores=tensor_cores)
