"""A batch with each sequence's real tokens in a row, since padding must not reach a recurrent state."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import PackedRows, is_layout, is_packed

KEYWORD = "smforge_rows"  # transformers hands it down to every layer


class Rows(NamedTuple):
    """Row i of the batch has slot i of a cache."""

    query_starts: Tensor
    read_slots: Tensor
    write_slots: Tensor
    places: Tensor | None = None  # where each token goes, if any has to move


def _packed(layout: Tensor, batch: int, tokens: int) -> Rows:
    """A cache is still empty, and gets the state of each row's last sequence."""
    packed = PackedRows.read(layout, batch)
    starts = packed.query_starts
    if not torch.compiler.is_compiling():  # each entry takes blocks of a launch, even an empty one
        starts = starts[: int(packed.sequences[-1, -1]) + 2]
    ends = starts[1:]
    return Rows(starts, torch.full_like(ends, -1), torch.where(ends % tokens == 0, ends // tokens - 1, -1))


def rows_of(mask: object, like: Tensor) -> Rows:
    """like is [batch, tokens, ...]. A mask is a packed layout, or has a column for each token so far."""
    batch, tokens = like.shape[:2]
    if isinstance(mask, Tensor) and is_layout(mask) and is_packed(mask):
        return _packed(mask, batch, tokens)
    own = torch.arange(batch + 1, dtype=torch.int32, device=like.device)
    if not isinstance(mask, Tensor):
        return Rows(own * tokens, own[:-1], own[:-1])
    is_real = mask[:, -tokens:].to(like.device) != 0
    if tokens == 1:  # padding runs too, so that no token has to move
        return Rows(own, own[:-1], torch.where(is_real[:, 0], own[:-1], -1))
    is_real = is_real.flatten()
    earlier = is_real.cumsum(0)
    places = torch.where(is_real, earlier, earlier[-1] + (~is_real).cumsum(0)) - 1
    return Rows(functional.pad(earlier[tokens - 1 :: tokens], (1, 0)).int(), own[:-1], own[:-1], places)


def add_rows(inputs: dict[str, object]) -> None:
    """Once a pass. transformers' own mask for these layers knows no packing, and no padding in decode."""
    mask, tokens = inputs.get("attention_mask"), inputs.get("input_ids")
    tokens = inputs.get("inputs_embeds") if tokens is None else tokens
    if isinstance(tokens, Tensor) and not isinstance(mask, dict):
        is_known = isinstance(mask, Tensor) and (mask.dim() == 2 or (is_layout(mask) and is_packed(mask)))
        if is_known or mask is None:
            inputs[KEYWORD] = rows_of(mask, tokens)
