"""transformers' caches of [batch, heads, tokens, d], as the pages and tables that the kernels read."""

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import PackedRows

_PACKED_PAGE_TOKENS = 512


def _pages_in_a_row(cache: Tensor) -> int | None:
    """None if the rows of the batch are not a whole number of tokens apart."""
    between_rows, _, between_tokens, _ = cache.stride()
    return between_rows // between_tokens if between_tokens and between_rows % between_tokens == 0 else None


def _as_pages(cache: Tensor, shape: tuple[int, ...]) -> Tensor:
    _, between_heads, between_tokens, between_values = cache.stride()
    return cache.as_strided(shape, (between_tokens, between_tokens, between_heads, between_values))


def token_pages(k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, int]:
    """Views of [batch, heads, tokens, d] as pages of one token, and how many pages apart the rows are."""
    batch, heads, tokens, width = k.shape
    apart = 0 if batch == 1 else _pages_in_a_row(k)
    if apart is None or (batch > 1 and apart != _pages_in_a_row(v)):  # only without a cache
        k, v, apart = k.new_empty(k.shape).copy_(k), v.new_empty(v.shape).copy_(v), heads * tokens
    shape = ((batch - 1) * apart + tokens, 1, heads, width)
    return _as_pages(k, shape), _as_pages(v, shape), apart


def block_table(keys: Tensor, apart: int) -> Tensor:
    if not apart:
        return keys
    return keys + torch.arange(0, len(keys) * apart, apart, dtype=keys.dtype, device=keys.device)[:, None]


def overlapping_pages(x: Tensor) -> Tensor:
    """A page starts at every token, so that a sequence may too, and its block table stays short."""
    tokens = functional.pad(x.transpose(1, 2).flatten(0, 1), (0, 0, 0, 0, 0, _PACKED_PAGE_TOKENS - 1))
    return tokens.unfold(0, _PACKED_PAGE_TOKENS, 1).movedim(3, 1)


def packed_block_table(rows: PackedRows) -> Tensor:
    """For overlapping pages."""
    starts, tokens = rows.query_starts, rows.sequences.shape[1]
    firsts = torch.arange(0, tokens, _PACKED_PAGE_TOKENS, dtype=starts.dtype, device=starts.device)
    return starts[:-1, None] + firsts
