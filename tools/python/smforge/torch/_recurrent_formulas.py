"""The operations of a recurrent layer in PyTorch's own arithmetic, for backward to differentiate.

Each gives y and the pool of states afterwards. They read the batch's tables on the host.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ._shapes import Arguments

# Backward keeps one state for each chunk, where token by token it would keep one for each token.
_CHUNK = 64
_L2_NORM_EPSILON = 1e-6


class _Sequence(NamedTuple):
    first: int
    end: int
    read_slot: int
    write_slot: int


def _sequences(call: Arguments) -> list[_Sequence]:
    """Those that have tokens, longest first."""
    starts, reads, writes = (call[name].tolist() for name in ("query_starts", "read_slots", "write_slots"))
    found = [each for each in map(_Sequence, starts, starts[1:], reads, writes) if each.first < each.end]
    return sorted(found, key=lambda each: each.first - each.end)


def _indices(values: list[int], like: Tensor) -> Tensor:
    return torch.tensor(values, dtype=torch.long, device=like.device)


def _first_states(state: Tensor, sequences: list[_Sequence]) -> Tensor:
    slots = _indices([each.read_slot for each in sequences], state)
    is_saved = (slots >= 0).view(-1, *[1] * (state.dim() - 1))
    return torch.where(is_saved, state[slots.clamp(min=0)], 0)  # a slot that nobody reads may hold NaN


def _stored(state: Tensor, sequences: list[_Sequence], last_states: Tensor) -> Tensor:
    kept = [index for index, each in enumerate(sequences) if each.write_slot >= 0]
    slots = _indices([sequences[index].write_slot for index in kept], state)
    return state.index_put((slots,), last_states[_indices(kept, state)].to(state.dtype))


def convolution(call: Arguments) -> list[Tensor]:
    x, state, sequences = call["x"].reshape(-1, call["x"].shape[-1]), call["state"], _sequences(call)
    weight, past = call["weight"].float(), state.shape[1]
    firsts = _indices([each.first for each in sequences], x)
    lengths = _indices([each.end - each.first for each in sequences], x)
    table = torch.cat([x, _first_states(state, sequences).flatten(0, 1)]).float()

    def rows_at(owners: Tensor, positions: Tensor) -> Tensor:
        """Positions count from a sequence's first new token, and earlier ones are in its state."""
        return table[positions + torch.where(positions < 0, len(x) + (owners + 1) * past, firsts[owners])]

    owners = torch.repeat_interleave(lengths)
    positions = torch.arange(len(owners), device=x.device) - (lengths.cumsum(0) - lengths)[owners]
    sums = 0 if call["bias"] is None else call["bias"].float()
    for tap in range(past + 1):
        sums = sums + weight[:, tap] * rows_at(owners, positions - past + tap)
    y = table.new_zeros(x.shape).index_put(
        (firsts[owners] + positions,), functional.silu(torch.as_tensor(sums))
    )
    each, latest = torch.arange(len(sequences), device=x.device), torch.arange(-past, 0, device=x.device)
    last_states = rows_at(each[:, None], lengths[:, None] + latest)
    return [y.view(call["x"].shape), _stored(state, sequences, last_states)]


def _chunk(state: Tensor, is_gated_delta: bool, *tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Gives y and the next state. The tokens' tensors are [sequences, heads, tokens, values]."""
    q, k, v, log_decay, strength = tokens
    totals = log_decay.cumsum(2)
    is_later = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=q.device).triu(1)
    between = (totals - totals.mT).masked_fill(is_later, -torch.inf).exp()
    if is_gated_delta:  # each write depends on the earlier ones, through a triangular system
        news = strength * (v - totals.exp() * (k @ state.mT))
        overlaps = strength * between * (k @ k.mT)
        writes = torch.linalg.solve_triangular(overlaps, news, upper=False, unitriangular=True)
    else:
        writes = strength * v
    y = totals.exp() * (q @ state.mT) + (between * (q @ k.mT)) @ writes
    return y, totals[:, :, -1:].exp() * state + (writes * between[:, :, -1:].mT).mT @ k


def recurrence(call: Arguments) -> list[Tensor]:
    sequences, is_gated_delta = _sequences(call), call["rule"] == "gated_delta"
    all_v = call["v"].reshape(-1, *call["v"].shape[-2:]).float()
    longest = sequences[0].end - sequences[0].first if sequences else 1
    size = min(_CHUNK, longest)
    # Round r has the r-th chunk of each sequence that is so long, and those are the first ones.
    rounds = [
        [(each.first + done, each.end) for each in sequences if each.first + done < each.end]
        for done in range(0, longest, size)
    ]
    firsts, ends = (_indices([chunk[i] for chunks in rounds for chunk in chunks], all_v) for i in (0, 1))
    rows = firsts[:, None] + torch.arange(size, device=all_v.device)
    is_live = rows < ends[:, None]

    def gathered(name: str, axes: int) -> Tensor:
        """[chunks, heads, tokens, values]. Past a sequence's end its last token repeats, without effect."""
        x = call[name].expand(*call["q"].shape[:-2], *call[name].shape[-axes:])
        x = x.reshape(len(all_v), x.shape[-axes], -1)
        return x[rows.minimum(ends[:, None] - 1)].float().transpose(1, 2)

    q, k, v = (gathered(name, 2) for name in "qkv")
    step = functional.softplus(gathered("a", 1) + call["dt_bias"].float()[:, None, None])
    step = step.clamp(call["step_min"] or 0, call["step_max"] or torch.inf) * is_live[:, None, :, None]
    strength = gathered("b", 1).sigmoid() * is_live[:, None, :, None] if is_gated_delta else step
    if is_gated_delta:
        q, k = (x * (x.square().sum(-1, keepdim=True) + _L2_NORM_EPSILON).rsqrt() for x in (q, k))
        q = q * q.shape[-1] ** -0.5
    q, k = (x.repeat_interleave(v.shape[1] // x.shape[1], 1) for x in (q, k))
    log_decay = -call["a_log"].float().exp()[:, None, None] * step

    counts = [len(chunks) for chunks in rounds]
    state, results, last_states = _first_states(call["state"], sequences), [], []
    by_round = zip(*(x.split(counts) for x in (q, k, v, log_decay, strength)), strict=True)
    for tokens, continuing in zip(by_round, [*counts[1:], 0], strict=True):
        y, state = _chunk(state, is_gated_delta, *tokens)
        results.append(y)
        if continuing < len(state):
            state, finished = state.split([continuing, len(state) - continuing])
            last_states.append(finished)
    y = torch.cat(results)
    y = y if call["d"] is None else y + call["d"].float()[:, None, None] * v
    y = torch.zeros_like(all_v).index_put((rows[is_live],), y.transpose(1, 2)[is_live])
    return [
        y.view(call["v"].shape),
        _stored(call["state"], sequences, torch.cat([state, *last_states[::-1]])),
    ]
