"""Which operations of a user's engine serve a call."""

from typing import Any

import numpy as np

from .._build import build
from .._context import Context
from .._errors import UnsupportedError
from ._kinds import KINDS

Plan = dict[str, Any]

_TYPES = ("call", "dtype", "weight_dtype", "output_dtype")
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


def _arithmetic(plan: Plan) -> tuple[object, ...]:
    return _key(plan, _SLICING_FIELDS.get(plan["call"], ()))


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

    def _is_its_router_in_f32(self, plan: Plan) -> bool:
        """transformers keeps some routers in f32, and a model's engine has them in the model's type."""
        router = self.context.ops.get("router")
        is_alike = router and all(plan.get(key) == router.get(key) for key in ("call", "n", "k"))
        return bool(is_alike and plan["dtype"] == "f32")

    def check_serves(self, operations: list[str], entries: list[Plan]) -> None:
        """The engine must hold each operation, or one of which that is a slice."""
        for operation, plan in zip(operations, _settled(entries), strict=True):
            if _arithmetic(plan) not in self._wholes and not self._is_its_router_in_f32(plan):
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
