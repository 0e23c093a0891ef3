"""Rotary embeddings that change their frequencies with the longest sequence of the batch."""

from typing import Any

from torch import Tensor, nn

from .._models.changes import Changes, Forward, own_forward
from .._models.unfused import call_unfused
from ..torch._library import define
from ..torch._shapes import Arguments
from ._layout import require

_CURES = {
    "dynamic": "load it with a static rope_type, such as yarn",
    "longrope": "set short_factor to long_factor in its rope_parameters, as vLLM does for long texts",
}


def _check(call: Arguments) -> list[Tensor]:
    require(call["positions"].max() < call["limit"], call["message"])
    return [call["positions"].clone()]


_positions_below = define(
    "positions_below",
    {"positions": "Tensor", "limit": "int", "message": "str"},
    _check,
    lambda call: [call["positions"].clone()],
)


def _forward(
    forward: Forward,
    limit: int,
    message: str,
    x: Tensor,
    position_ids: Tensor,
    *args: object,
    **kwargs: object,
) -> Any:
    return call_unfused(forward, x, _positions_below(position_ids, limit, message), *args, **kwargs)


def fix_frequencies(module: nn.Module, name: str, changes: Changes) -> bool:
    """Keeps the frequencies of short sequences, and refuses positions that would get others.

    Gives False for any other module.
    """
    if not hasattr(module, "original_max_seq_len"):
        return False
    is_by_layer = isinstance(module.rope_type, dict)
    parameters = module.config.rope_parameters
    by_layer = {key: parameters[key] for key in module.rope_type} if is_by_layer else {"": parameters}
    limits = {}
    for key, rope in by_layer.items():
        if rope["rope_type"] not in _CURES:
            continue
        prefix = f"{key}_" if key else ""
        frequencies = {f"{prefix}inv_freq": getattr(module, f"{prefix}original_inv_freq").clone()}
        changes.set(module, "_buffers", module._buffers | frequencies)
        changes.set(module, "rope_type", module.rope_type | {key: "default"} if is_by_layer else "default")
        if rope["rope_type"] == "dynamic":
            limits[module.original_max_seq_len] = "dynamic"
        elif list(rope["short_factor"]) != list(rope["long_factor"]):
            limits[rope["original_max_position_embeddings"]] = "longrope"
    if not limits:
        return False
    limit, rope_type = min(limits.items())
    message = (
        f"{name}: from position {limit} on, {rope_type} rotary embedding changes every token of the batch, "
        f"so no bits can be kept; stay below that, or {_CURES[rope_type]}"
    )
    changes.set_forward(module, _forward, own_forward(module), limit, message)
    return True
