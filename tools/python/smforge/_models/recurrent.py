"""The arithmetic of a recurrent layer, which both serving stacks share so that their bits are equal."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import UnsupportedError
from ..torch import Runner, convolution, norm, recurrence


class Sequences(NamedTuple):
    """The tables of a batch. Without slots, every sequence starts fresh and no state is kept."""

    query_starts: Tensor | None = None
    read_slots: Tensor | None = None
    write_slots: Tensor | None = None
    max_query_len: int | None = None


class Mixer(NamedTuple):
    """A layer's convolution and recurrence, in the sizes of one rank."""

    rule: str
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    step_limits: tuple[float, float] = (0.0, math.inf)

    @property
    def key_width(self) -> int:
        return self.kv_heads * self.head_dim

    @property
    def value_width(self) -> int:
        return self.heads * self.value_dim

    def apply(
        self,
        runner: Runner,
        layer: nn.Module,
        a_log: Tensor,
        inputs: tuple[Tensor, Tensor, Tensor | None],
        batch: Sequences,
        states: Sequence[Tensor | None] = (None, None),
    ) -> Tensor:
        """From the convolution's input, a and b, to [..., heads, value_dim]."""
        x, a, b = inputs
        tables: dict[str, Any] = {"query_starts": batch.query_starts, "device": runner}
        if states[0] is not None:
            tables |= {"read_slots": batch.read_slots, "write_slots": batch.write_slots}
        bias = None if layer.conv1d.bias is None else layer.conv1d.bias.to(x.dtype)
        mixed = convolution(x, layer.conv1d.weight.to(x.dtype).flatten(1), bias, state=states[0], **tables)
        if self.rule == "gated_delta":
            q, k, v = mixed.split([self.key_width, self.key_width, self.value_width], -1)
        else:
            v, k, q = mixed.split([self.value_width, self.key_width, self.key_width], -1)
        return recurrence(
            q.unflatten(-1, (self.kv_heads, self.head_dim)),
            k.unflatten(-1, (self.kv_heads, self.head_dim)),
            v.unflatten(-1, (self.heads, self.value_dim)),
            a,
            b,
            rule=self.rule,
            a_log=a_log,
            dt_bias=layer.dt_bias,
            d=layer.D if self.rule == "mamba2" else None,
            step_min=self.step_limits[0],
            step_max=self.step_limits[1],
            state=states[1],
            max_query_len=batch.max_query_len,
            **tables,
        )

    def split_mamba2(self, projected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """z, the convolution's input and a, from in_proj."""
        z, x, a = projected.split([self.value_width, self.value_width + 2 * self.key_width, self.heads], -1)
        return z, x, a

    def split_interleaved(self, qkvz: Tensor, ba: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """z, the convolution's input, a and b, from projections that go by key head, as Qwen3-Next's do."""
        group = self.value_width // self.kv_heads
        *qkv, z = qkvz.unflatten(-1, (self.kv_heads, -1)).split(
            [self.head_dim, self.head_dim, group, group], -1
        )
        b, a = ba.unflatten(-1, (self.kv_heads, -1)).chunk(2, -1)
        return z.flatten(-2), torch.cat([part.flatten(-2) for part in qkv], -1), a.flatten(-2), b.flatten(-2)


def step_limits_of(limits: Sequence[float] | None) -> tuple[float, float]:
    """From a config's time_step_limit."""
    return (float(limits[0]), float(limits[1])) if limits else (0.0, math.inf)


def check_activation(layer: nn.Module, name: str) -> None:
    if name not in ("silu", "swish"):
        raise UnsupportedError(
            f"{type(layer).__name__} uses {name}, and smforge's recurrent layers have only SiLU; run this "
            "model without smforge"
        )


def gated_norm(
    runner: Runner, gate: str, width: int, epsilon: float, weight: Tensor, x: Tensor, z: Tensor
) -> Tensor:
    """Normalises each run of that width along the last axis, whose whole length the weight has."""
    if x.shape[-1] != width:
        parts = [each.unflatten(-1, (-1, width)) for each in (weight, x, z)]
        return gated_norm(runner, gate, width, epsilon, *parts).flatten(-2)
    if weight.dtype != x.dtype:  # as under autocast, or where norms are kept in f32
        return gated_norm(runner, gate, width, epsilon, weight.float(), x.float(), z.float()).to(x.dtype)
    return norm(x, weight, z=z, gate=gate, epsilon=epsilon, device=runner)
