"""From a call's arguments to the operation that it needs, and to the shapes of its results."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from .._errors import ArgumentError
from ._kinds import DTYPES, FLAGGED_OPERANDS, Kind, Operand

Arguments = Mapping[str, Any]
Shape = tuple[int, ...]

_FLOAT_NAMES = {dtype: name for name, dtype in DTYPES.items() if dtype.is_floating_point}


class CallShape:
    """Reads only shapes and types, which may be symbolic."""

    def __init__(self, kind: Kind, arguments: Arguments) -> None:
        self.kind = kind
        self._has_heads = bool(arguments.get("weight_per_head"))
        self._has_heads |= arguments.get("grouping") in ("by_choice", "by_head")
        self._out_dtype = arguments.get("out_dtype")
        self._bias_dtype = getattr(arguments.get("bias"), "dtype", None)
        self.values: dict[str, Any] = {name: arguments.get(name) for name in kind.options}
        self.values |= {
            flag: True for flag, name in FLAGGED_OPERANDS.items() if arguments.get(name) is not None
        }
        first = arguments[kind.operands[0].name]
        self.dtype: torch.dtype = first.dtype
        if self.dtype not in _FLOAT_NAMES:
            raise ArgumentError(
                f"{kind.name}: no kernel takes {self.dtype}; convert {kind.operands[0].name} to "
                "torch.float32, torch.float16 or torch.bfloat16"
            )
        self._has_fp8_cache = False
        for operand in kind.operands:
            if (tensor := arguments.get(operand.name)) is not None:
                self._read_axes(operand, tensor.shape)
                self._has_fp8_cache |= operand.is_cache and tensor.dtype == torch.float8_e4m3fn
        self.leading: Shape = tuple(first.shape[: first.dim() - len(self.row_axes(kind.operands[0]))])
        if kind.name == "rotary":
            self.values["rotary_dim"] = 2 * arguments["cos"].shape[-1]
        elif arguments.get("grouping") == "by_head":
            self.values.setdefault("top_k", self.values["experts"])
        elif kind.name == "grouped_gemm" and "top_k" not in self.values:
            raise ArgumentError("grouped_gemm: give expert_ids, or set grouping to by_head")
        elif kind.name == "activation":
            holds_both_halves = self.values["gated"] and arguments.get("up") is None
            self.values["width"] = first.shape[-1] // 2 if holds_both_halves else first.shape[-1]

    def row_axes(self, operand: Operand) -> tuple[str, ...]:
        """The operand's axes, without the one that counts rows."""
        if operand.may_drop_heads and not self._has_heads:
            return operand.shape[-1:]
        return operand.shape[operand.has_rows :]

    def _read_axes(self, operand: Operand, shape: Shape) -> None:
        axes = self.row_axes(operand)
        if len(shape) < len(axes) or (len(shape) > len(axes) and not operand.has_rows):
            wanted = ", ".join(("...",) * operand.has_rows + axes)
            raise ArgumentError(
                f"{self.kind.name}: {operand.name} has shape {list(shape)}, and must have [{wanted}]"
            )
        for axis, size in zip(axes, shape[len(shape) - len(axes) :], strict=True):
            self.values.setdefault(axis, size)

    def result_shape(self, operand: Operand) -> Shape:
        return self.leading + tuple(self.values[axis] for axis in self.row_axes(operand))

    def result_dtype(self, operand: Operand) -> torch.dtype:
        return operand.dtype or self._out_dtype or self._output_dtype()

    def _output_dtype(self) -> torch.dtype:
        if self._out_dtype not in (None, torch.float32):  # any operation can also give f32
            return self._out_dtype
        if self.dtype == torch.float8_e4m3fn:
            return self._bias_dtype or torch.bfloat16
        return self.kind.output_dtype or self.dtype

    def operation(self) -> str:
        """As JSON: an entry of a profile's ops, without its name."""
        if (output := _FLOAT_NAMES.get(self._output_dtype())) is None:
            raise ArgumentError(f"{self.kind.name}: no kernel gives {self._output_dtype()}")
        fields = {key: value for key in self.kind.fields if (value := self.values.get(key)) is not None}
        cache = {"weight_dtype": "fp8"} if self._has_fp8_cache else {}
        types = {"dtype": _FLOAT_NAMES[self.dtype], **cache, "output_dtype": output}
        return json.dumps({**types, self.kind.name: fields})
