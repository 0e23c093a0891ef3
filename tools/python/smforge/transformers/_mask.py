"""Gives a layout where transformers asks for a mask, and refuses one that no layout describes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils

from .._errors import UnsupportedError
from ._layout import OWN_MASK, padded_layout


def _is_plain(
    sees: Callable[..., Tensor], batch: int, queries: Tensor, looks_back: bool, looks_ahead: bool
) -> Tensor:
    """Does each query see its neighbours as the layer will? A model's own overlay would change that."""
    rows = torch.arange(batch, device=queries.device)[:, None]
    earlier, later = queries[None, :-1], queries[None, 1:]
    return (
        (sees(rows, 0, later, earlier) | (not looks_back)) & (sees(rows, 0, earlier, later) == looks_ahead)
    ).all()


def layout_for_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    local_size: int | None = None,
    use_vmap: bool = False,
    device: torch.device | str = "cpu",
    config: object = None,
    **others: object,
) -> Tensor:
    if use_vmap:  # transformers sets this for a mask with a model's own overlay
        raise UnsupportedError(OWN_MASK)
    looks_ahead = "allow_is_bidirectional_skip" in others
    if looks_ahead and kv_offset:
        raise UnsupportedError(
            "the cache has dropped keys that a window on both sides needs; give a sequence in one call"
        )
    earlier = q_offset if isinstance(q_offset, Tensor) else torch.full((), q_offset, device=device)
    # Without windows, Qwen2-MoE still makes a mask for one of 0, which no layer takes.
    is_known = local_size == 0 or mask_function in (
        masking_utils.causal_mask_function,
        masking_utils.bidirectional_mask_function,
    )
    is_plain = None
    if q_length > 1 and not is_known:
        looks_back = local_size is None or local_size not in (
            1,
            getattr(config, "attention_chunk_size", None),
        )
        queries = earlier + torch.arange(q_length, device=device)
        is_plain = _is_plain(mask_function, batch_size, queries, looks_back, looks_ahead)
    return padded_layout(
        earlier, batch_size, q_length, kv_length, kv_offset, local_size, attention_mask, is_plain
    )
