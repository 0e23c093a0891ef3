"""Where a batch's tokens are, in the place of an attention mask.

A token's bits follow its position among the real tokens of its sequence. A layout gives these positions, and
the tables by which the kernels read transformers' cache where it lies. It is made once for each forward pass,
without waiting for the device, and is one int32 tensor of four axes, which transformers passes on unchanged.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .._errors import UnsupportedError
from ..torch._library import define
from ..torch._shapes import Arguments

_PACKED_TABLES = 3

OWN_MASK = (
    "smforge's attention serves causal, windowed, chunked and full masks, with padding or packing, and this "
    "mask is another kind; pass a 2-D attention_mask, or position_ids that restart with each packed sequence"
)
_FORGOTTEN_KEYS = (
    "the cache has dropped keys that are still within the sliding window, since it counted padding among "
    "the tokens; pad on the left, or pass a transformers.DynamicCache() made without a config"
)


def require(holds: Tensor, message: str) -> None:
    if holds.is_cuda:
        torch._assert_async(holds, f"smforge: {message}")
    elif not holds:
        raise UnsupportedError(message)


def _checked(call: Arguments) -> list[Tensor]:
    require(call["holds"], call["message"])
    return [call["x"].clone()]


# Gives x, once the condition holds. A compiled graph would drop a check whose result is unused.
checked = define(
    "checked",
    {"x": "Tensor", "holds": "Tensor", "message": "str"},
    _checked,
    lambda call: [call["x"].clone()],
)


class PaddedRows(NamedTuple):
    """Each row of the batch is one sequence, with padding anywhere. Padding has the position -1."""

    query_starts: Tensor
    kv_lengths: Tensor
    query_positions: Tensor  # [batch, queries]
    key_positions: Tensor  # [batch, keys]
    rows: Tensor  # where each query goes, so that the real ones come first
    keys: Tensor  # [batch, positions]: the index in the cache of each position's key

    @staticmethod
    def read(layout: Tensor, batch: int, queries: int, keys: int) -> "PaddedRows":
        sizes = [batch + 1, batch, batch * queries, batch * keys, batch * queries]
        if layout.shape[-1] < sum(sizes) + batch * keys:
            raise UnsupportedError(OWN_MASK)
        parts = layout.view(-1).split_with_sizes([*sizes, layout.shape[-1] - sum(sizes)])
        return PaddedRows(
            parts[0],
            parts[1],
            parts[2].view(batch, -1),
            parts[3].view(batch, -1),
            parts[4],
            parts[5].view(batch, -1),
        )


class PackedRows(NamedTuple):
    """Rows hold several sequences. There is an entry for each token, and those past the last are empty."""

    query_starts: Tensor
    kv_lengths: Tensor
    sequences: Tensor  # [batch, tokens]: the one that each token belongs to

    @staticmethod
    def read(layout: Tensor, batch: int) -> "PackedRows":
        starts, lengths, sequences = layout[0, 0]
        return PackedRows(starts, lengths[:-1], sequences[:-1].view(batch, -1))

    @property
    def query_positions(self) -> Tensor:
        indices = torch.arange(self.sequences.numel(), device=self.sequences.device)
        return indices.view(self.sequences.shape) - self.query_starts[self.sequences]

    @property
    def key_positions(self) -> Tensor:
        return self.query_positions


def is_layout(mask: object) -> bool:
    return isinstance(mask, Tensor) and mask.dtype == torch.int32 and mask.shape[:2] == (1, 1)


def is_packed(layout: Tensor) -> bool:
    return bool(layout.shape[2] == _PACKED_TABLES)


def _padded_layout(call: Arguments) -> list[Tensor]:
    batch, queries, dropped = call["batch"], call["queries"], call["dropped"]
    extent = dropped + call["keys"]
    indices = torch.arange(extent, device=call["earlier"].device)
    is_real = (indices < call["earlier"] + queries).expand(batch, -1)
    if (mask := call["mask"]) is not None:
        is_real = is_real & functional.pad(mask, (0, extent - mask.shape[1]))
    counts = is_real.cumsum(1)
    positions = torch.where(is_real, counts - 1, -1)
    keys = indices.new_zeros(batch, extent + 1)
    keys.scatter_(1, positions + 1, (indices - dropped).clamp(min=0).expand(batch, -1))
    query_positions = positions[:, indices[:queries] + call["earlier"]]

    if call["is_plain"] is not None:
        require(call["is_plain"], OWN_MASK)
    if dropped and mask is not None and call["window"]:  # attention itself refuses a layer without one
        first_needed = (query_positions - call["window"] + 1).clamp(min=0)
        require(
            ((first_needed >= counts[:, dropped - 1, None]) | (query_positions < 0)).all(), _FORGOTTEN_KEYS
        )

    # In decode, a padding token runs too, so that no query has to move.
    runs = ((query_positions >= 0) | (queries == 1)).flatten()
    running = runs.cumsum(0)
    rows = torch.where(runs, running, running[-1] + (~runs).cumsum(0)) - 1
    starts = functional.pad(running[queries - 1 :: queries], (1, 0))
    tables = PaddedRows(
        starts, counts[:, -1].clamp(min=1), query_positions, positions[:, dropped:], rows, keys[:, 1:]
    )
    return [torch.cat([table.flatten() for table in tables]).int().view(1, 1, 1, -1)]


def _fake_padded_layout(call: Arguments) -> list[Tensor]:
    size = call["batch"] * (2 + 2 * call["queries"] + 2 * call["keys"] + call["dropped"]) + 1
    return [call["earlier"].new_empty((1, 1, 1, size), dtype=torch.int32)]


# earlier counts the tokens before the queries, and dropped those that a windowed cache no longer holds.
padded_layout = define(
    "padded_layout",
    {"earlier": "Tensor"}
    | dict.fromkeys(("batch", "queries", "keys", "dropped"), "SymInt")
    | {"window": "int?", "mask": "Tensor?", "is_plain": "Tensor?"},
    _padded_layout,
    _fake_padded_layout,
)


def _packed_layout(call: Arguments) -> list[Tensor]:
    positions = call["positions"]
    starts_anew = positions.diff() != 1 if call["splits_at_gaps"] else positions.diff() <= 0
    is_first = functional.pad(starts_anew, (1, 0), value=True).flatten()
    sequences = is_first.cumsum(0) - 1
    starts = torch.searchsorted(sequences, torch.arange(len(sequences) + 1, device=positions.device))
    tables = [starts, functional.pad(starts.diff(), (0, 1)), functional.pad(sequences, (0, 1))]
    return [torch.stack(tables).int()[None, None]]


packed_layout = define(
    "packed_layout",
    {"positions": "Tensor", "splits_at_gaps": "bool"},
    _packed_layout,
    lambda call: [
        call["positions"].new_empty((1, 1, _PACKED_TABLES, call["positions"].numel() + 1), dtype=torch.int32)
    ],
)
