"""transformers' dynamic cache copies itself to append a token. These layers keep room for more instead."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCompressedLayer, DynamicLayer, DynamicSlidingWindowLayer

_LEAST_ROOM = 64


@dataclass(eq=False)
class _Room:
    """Nothing before `end` is written again, so every view that was handed out keeps its values."""

    buffers: list[Tensor]
    end: int
    held: tuple[Tensor, ...] = ()  # the layer's keys and values, until it is cropped, reordered or copied


def _can_append(layer: Any, keys: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and not torch.is_grad_enabled()
        and layer.is_initialized
        and layer.keys.dim() == keys.dim()
        and (layer.keys.shape[0], layer.keys.dtype, layer.keys.device)
        == (keys.shape[0], keys.dtype, keys.device)
    )


def _has_room(layer: Any, room: _Room, tokens: int) -> bool:
    return (
        room.held[0] is layer.keys
        and room.held[1] is layer.values
        and room.end + tokens <= room.buffers[0].shape[2]
        and room.buffers[0].is_inference() == torch.is_inference_mode_enabled()
    )


def _append(layer: Any, keys: Tensor, values: Tensor, most_kept: int | None) -> tuple[Tensor, Tensor]:
    held, tokens = layer.keys.shape[2], keys.shape[2]
    room = getattr(layer, "room", None)
    if room is None or not _has_room(layer, room, tokens):
        capacity = held + tokens + max(held // 4, _LEAST_ROOM)
        room = layer.room = _Room([], held)
        for old in (layer.keys, layer.values):
            room.buffers.append(old.new_empty(*old.shape[:2], capacity, old.shape[3]))
            room.buffers[-1].narrow(2, 0, held).copy_(old)
    for buffer, new in zip(room.buffers, (keys, values), strict=True):
        buffer.narrow(2, room.end, tokens).copy_(new)
    room.end += tokens
    all_keys, all_values = (
        buffer.narrow(2, room.end - held - tokens, held + tokens) for buffer in room.buffers
    )
    room.held = (all_keys, all_values)
    if most_kept:
        room.held = (all_keys[:, :, -most_kept:], all_values[:, :, -most_kept:])
    layer.keys, layer.values = room.held
    return all_keys, all_values


class GrowingLayer(DynamicLayer):
    def update(self, key_states: Tensor, value_states: Tensor, *args: object, **kwargs: object) -> Any:
        if not _can_append(self, key_states):
            return super().update(key_states, value_states, *args, **kwargs)
        return _append(self, key_states, value_states, None)


class GrowingWindowLayer(DynamicSlidingWindowLayer):
    def update(self, key_states: Tensor, value_states: Tensor, *args: object, **kwargs: object) -> Any:
        if self.record_past or not _can_append(self, key_states):
            return super().update(key_states, value_states, *args, **kwargs)
        self.cumulative_length += key_states.shape[2]
        return _append(self, key_states, value_states, self.sliding_window - 1)


class GrowingIndexedLayer(DynamicCompressedLayer, GrowingLayer):
    pass


_GROWING = {
    DynamicLayer: GrowingLayer,
    DynamicSlidingWindowLayer: GrowingWindowLayer,
    DynamicCompressedLayer: GrowingIndexedLayer,
}


def let_grow(cache: object) -> None:
    for layer in getattr(cache, "layers", ()):
        if type(layer) in _GROWING:
            layer.__class__ = _GROWING[type(layer)]
