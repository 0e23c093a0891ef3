"""What the operators of the kinds with a pool of states need beyond the others."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import ArgumentError
from ._gradients import Formula, Gradients, differentiating
from ._kinds import Kind
from ._library import define
from ._shapes import Arguments

_TABLES = ("query_starts", "read_slots", "write_slots")
_AUTOGRAD_KEYS = (torch._C.DispatchKey.AutogradFunctionality, torch._C.DispatchKey.ADInplaceOrView)


def has_states(kind: Kind) -> bool:
    return any(operand.name == "write_slots" for operand in kind.operands)


def opaque_gradients(kind: Kind, parameters: dict[str, str], formula: Formula) -> Gradients:
    """The formula's loops follow the batch's tables, so a compiler sees backward as one operator."""
    floats = [name for name in parameters if parameters[name].startswith("Tensor") and name not in _TABLES]
    differentiate = differentiating(formula)

    def fake(call: Arguments) -> list[Tensor]:
        wanted = call["wanted"].split()
        return [
            call[x].new_empty(call[x].shape) if x in wanted else call["y_grad"].new_empty(0) for x in floats
        ]

    def kernel(call: Arguments) -> list[Tensor]:
        include = torch._C._SetExcludeDispatchKeyGuard  # an operator's kernel runs with autograd turned off
        with include(_AUTOGRAD_KEYS[0], False), include(_AUTOGRAD_KEYS[1], False), torch.no_grad():
            found = differentiate(call, call["wanted"].split(), (call["y_grad"], call["state_grad"]))
        return [
            room.zero_() if (gradient := found.get(name)) is None else room.copy_(gradient)
            for name, room in zip(floats, fake(call), strict=True)
        ]

    own = {"wanted": "str", "y_grad": "Tensor", "state_grad": "Tensor"}
    backward = define(f"{kind.name}_backward", own | parameters, kernel, fake, results=len(floats))

    def gradients(call: Arguments, wanted: list[str], upstream: Sequence[Tensor]) -> dict[str, Tensor | None]:
        if torch.is_grad_enabled():  # it is differentiated again
            return differentiate(call, wanted, upstream)
        found = backward(" ".join(wanted), *upstream, *(call[name] for name in parameters))
        return {name: gradient for name, gradient in zip(floats, found, strict=True) if name in wanted}

    return gradients


def _check_tables(name: str, flat: dict[str, Any], rows: int) -> list[tuple[int, int, int, int]]:
    """Gives the sequences that have tokens. No part sees all of them, so the library cannot check these."""
    starts, reads, writes = (flat[table].tolist() for table in _TABLES)
    if (
        starts != sorted(starts)
        or starts[0] < 0
        or starts[-1] > rows
        or not len(starts) - 1 == len(reads) == len(writes)
    ):
        raise ArgumentError(
            f"{name}: query_starts must rise within 0 to {rows}, with one entry more than the slots"
        )
    sequences = [each for each in zip(starts, starts[1:], reads, writes, strict=False) if each[0] < each[1]]
    written = [write for *_, write in sequences if write >= 0]
    read_by_others = {read for *_, read, write in sequences if read != write}
    if any(max(each[2:]) >= len(flat["state"]) for each in sequences):
        raise ArgumentError(f"{name}: a slot is past the state's {len(flat['state'])}; give -1 for none")
    if len(set(written)) < len(written) or read_by_others.intersection(written):
        raise ArgumentError(f"{name}: two sequences use a slot that one writes; give each its own to write")
    return sequences


def run_in_parts(kind: Kind, run: Callable[..., object], flat: dict[str, Any], most: int) -> None:
    """For a call past the engine's limit. It waits for the device, to read the tables."""
    by_token = [operand.name for operand in kind.operands if operand.has_rows and operand.name in flat]
    state = flat["state"]

    def run_part(sequences: list[tuple[int, int, int, int]], pool: Tensor) -> None:
        firsts, ends, reads, writes = zip(*sequences, strict=True)
        tables = ([row - firsts[0] for row in (firsts[0], *ends)], reads, writes)
        own = {name: flat["query_starts"].new_tensor(x) for name, x in zip(_TABLES, tables, strict=True)}
        run(**flat | own | {name: flat[name][firsts[0] : ends[-1]] for name in by_token} | {"state": pool})

    waiting: list[tuple[int, int, int, int]] = []
    for first, end, read, write in _check_tables(kind.name, flat, len(flat[by_token[0]])):
        if waiting and end - waiting[0][0] > most:
            run_part(waiting, state)
            waiting = []
        if end - first <= most:
            waiting.append((first, end, read, write))
            continue
        carried = state[read : read + 1].clone() if read >= 0 else torch.zeros_like(state[:1])
        for start in range(first, end, most):
            run_part([(start, min(start + most, end), 0, 0)], carried)
        if write >= 0:
            state[write] = carried[0]
    if waiting:
        run_part(waiting, state)
