"""Modules that hold packed weights."""

from typing import Any

import torch
from torch import Tensor, nn

from .._errors import ArgumentError
from ..torch import PackedExperts, PackedWeight, Runner, gemm, grouped_gemm


class Packed(nn.Module):
    """Its weight is a vector of bytes, which hold() gives it."""

    def hold(self, packed: PackedWeight | PackedExperts, runner: Runner) -> None:
        self.weight = nn.Parameter(packed.data, requires_grad=False)
        self.layout, self.operation, self.input_dtype = packed.layout, packed.operation, packed.dtype
        self.runner = runner

    def check_device(self) -> None:
        """A call of no rows launches nothing, but is refused where the device needs another layout."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if "weight" in self._parameters:
            destination[f"{prefix}weight_layout"] = torch.tensor(self.layout)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Two layouts may have the same size, so the bytes alone would be misread."""
        layout = state_dict.pop(f"{prefix}weight_layout", None)
        if f"{prefix}weight" in state_dict and (layout is None or int(layout) != self.layout):
            raise ArgumentError(
                f"{prefix}weight was not packed for this layer's format, type and kind of device; load its "
                "checkpoint with smforge.transformers.from_pretrained"
            )
        super()._load_from_state_dict(state_dict, prefix, *others)


class PackedLinear(Packed, nn.Linear):
    """It is an nn.Linear so that PEFT adapts it."""

    def __init__(self, in_features: int, out_features: int, bias: nn.Parameter | None = None) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        # This is no parameter, so that no loader fills it. Some models still initialise it.
        self.weight = torch.empty(out_features, in_features, device="meta")
        self.register_parameter("bias", bias)

    def packed(self) -> PackedWeight:
        return PackedWeight(self.weight, self.layout, self.operation, self.input_dtype)

    def forward(self, input: Tensor) -> Tensor:
        return gemm(input, self.packed(), self.bias, device=self.runner)

    def check_device(self) -> None:
        with torch.no_grad():
            self.forward(self.weight.new_empty((0, self.in_features), dtype=self.input_dtype))


class PackedStack(Packed):
    """One matrix of every expert. A token's part of x has the shape `row`."""

    def __init__(self, packed: PackedExperts, runner: Runner, row: tuple[int, ...], top_k: int) -> None:
        super().__init__()
        self.hold(packed, runner)
        self.experts, self.row, self.top_k = packed.experts, row, top_k

    def matrices(self) -> PackedExperts:
        return PackedExperts(self.weight, self.layout, self.operation, self.input_dtype, self.experts)

    def check_device(self) -> None:
        x = self.weight.new_empty((0, *self.row), dtype=self.input_dtype)
        grouped_gemm(x, self.matrices(), x.new_empty((0, self.top_k), dtype=torch.int32), device=self.runner)


class DenseStack(nn.Module):
    """The same, where a quantised checkpoint leaves that matrix alone."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=False)

    def matrices(self) -> Tensor:
        return self.weight
