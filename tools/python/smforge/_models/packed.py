"""A linear layer that holds packed weights."""

from typing import Any

import torch
from torch import Tensor, nn

from .._errors import ArgumentError
from ..torch import PackedWeight, Runner, gemm


class PackedLinear(nn.Linear):
    """It is an nn.Linear so that PEFT adapts it. Its weight is a vector of bytes, which hold() gives it."""

    def __init__(self, in_features: int, out_features: int, bias: nn.Parameter | None = None) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        # This is no parameter, so that no loader fills it. Some models still initialise it.
        self.weight = torch.empty(out_features, in_features, device="meta")
        self.register_parameter("bias", bias)

    def hold(self, packed: PackedWeight, runner: Runner) -> None:
        self.weight = nn.Parameter(packed.data, requires_grad=False)
        self.layout, self.operation, self.input_dtype = packed.layout, packed.operation, packed.dtype
        self.runner = runner

    def packed(self) -> PackedWeight:
        return PackedWeight(self.weight, self.layout, self.operation, self.input_dtype)

    def forward(self, input: Tensor) -> Tensor:
        return gemm(input, self.packed(), self.bias, device=self.runner)

    def check_device(self) -> None:
        """A call of no rows launches nothing, but is refused where the device needs another layout."""
        with torch.no_grad():
            self.forward(self.weight.new_empty((0, self.in_features), dtype=self.input_dtype))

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
