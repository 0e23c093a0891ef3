"""Which operations of a user's engine serve a call."""

from typing import Any

import numpy as np

from .._build import build
from .._context import Context
from .._errors import UnsupportedError
from ._kinds import KINDS

Plan = dict[str, Any]

_TYPES = ("call", "dtype", "weight_dtype", "output_dtype")
_ANY_TYPE = (*_TYPES[1:], "weight_format")
# These fields choose which values are computed, and never how. Operations that differ in nothing else are
# slices of each other, such as k_proj and a fused qkv.
_SLICING_FIELDS = {
    "gemm": ("n",),
    "grouped_gemm": ("n", "experts", "top_k", "grouping"),
    "attention": ("heads", "kv_heads", "spans"),
    "latent_attention": ("heads",),
    "norm": ("heads",),
    "activation": ("width", "gated"),
    "combine": ("width",),
    "cache_write": ("kv_heads",),
    "convolution": ("width",),
    "recurrence": ("heads", "kv_heads"),
}


def _key(plan: Plan, ignored: tuple[str, ...] = ()) -> tuple[object, ...]:
    values = [plan.get(key) for key in (*_TYPES, *KINDS[plan["call"]].fields) if key not in ignored]
    return tuple(np.float32(value) if isinstance(value, float) else value for value in values)


def _arithmetic(plan: Plan, ignored: tuple[str, ...] = ()) -> tuple[object, ...]:
    return _key(plan, _SLICING_FIELDS.get(plan["call"], ()) + ignored)


def _settled(entries: list[Plan]) -> list[Plan]:
    """The entries as a plan shows them, with every default filled in."""
    return list(build(ops=entries, targets="cpu").plan["cpu"]["ops"])


class GivenEngine:
    def __init__(self, context: Context) -> None:
        if not context.prefix_continuation_bit_exact:
            raise UnsupportedError(
                "the engine does not give the same bits in prefill and decode on this device; build it with "
                "prefix_continuation_bit_exact: true"
            )
        self.context = context
        self._names = {_key(plan): name for name, plan in context.ops.items()}
        self._wholes = {_arithmetic(plan): name for name, plan in context.ops.items()}

    def find(self, entries: list[Plan]) -> list[str | None]:
        return [self._names.get(_key(plan)) for plan in _settled(entries)]

    def check_serves(self, operations: list[str], entries: list[Plan]) -> None:
        """The engine must hold each operation, or one of which that is a slice."""
        plans = _settled(entries)
        # A 16-bit model keeps some routers and norms in f32, which its engine has in the model's type.
        is_narrow = any(plan["dtype"] != "f32" for plan in plans)
        widened = {_arithmetic(plan, _ANY_TYPE) for plan in self.context.ops.values()} if is_narrow else set()
        for operation, plan in zip(operations, plans, strict=True):
            is_widened = plan["dtype"] == "f32" and _arithmetic(plan, _ANY_TYPE) in widened
            if _arithmetic(plan) not in self._wholes and not is_widened:
                raise UnsupportedError(
                    f"the engine is for another model or type, since it has nothing like {operation}; leave "
                    "it out, or build it with this model's smforge_coverage.ops"
                )

    def check_same_arithmetic(self, added: Context) -> None:
        """An engine of an earlier release may round otherwise than the slices that were built beside it."""
        for name, plan in added.ops.items():
            whole = self._wholes.get(_arithmetic(plan))
            if whole and added.route(name, 1).numerics != self.context.route(whole, 1).numerics:
                raise UnsupportedError(
                    f"a slice of the engine's {whole} is needed, and this release's kernels for it round "
                    "otherwise; build the engine again"
                )
