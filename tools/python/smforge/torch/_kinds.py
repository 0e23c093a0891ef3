"""The library's tables of kinds and operands, as PyTorch's operators need them."""

import json
from dataclasses import dataclass
from typing import Any

import torch

from .. import _native

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int32": torch.int32,
    "int64": torch.int64,
}

_SCHEMA_TYPES = {"integer": "int", "real": "float", "flag": "bool", "choice": "str"}
# No axis is named after this field, but the width of the tables gives it.
_IMPLIED_FIELDS = {"rotary_dim"}
# These describe packed weights, which have an operator of their own.
_IMPLIED_FIELDS |= {"weight_format", "group_size", "zero_points", "act_order", "gptq_v2", "activation_scales"}
# Each of these flags is set if the call gives that operand.
FLAGGED_OPERANDS = {"sinks": "sink_logits", "spans": "span_ends"}
_IMPLIED_FIELDS |= set(FLAGGED_OPERANDS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Operand:
    name: str
    shape: tuple[str, ...]
    dtype: torch.dtype | None  # None where it follows the operation's type
    stride: str  # operands that name the same one must agree; empty for a contiguous tensor
    is_required: bool
    may_be_none: bool
    is_written: bool
    is_result: bool
    has_rows: bool  # its first axis counts the call's rows, and stands for any leading axes
    is_vector_aligned: bool
    skips_padding: bool
    may_drop_heads: bool

    @property
    def is_cache(self) -> bool:
        return self.shape[0] == "pages"


@dataclass(frozen=True, eq=False, kw_only=True)
class Kind:
    name: str
    operands: tuple[Operand, ...]
    fields: tuple[str, ...]
    options: dict[str, str]  # the schema's type of each argument that no tensor's shape gives
    bounds: tuple[str, ...]  # the options that a launch takes, and that are no part of the operation
    output_dtype: torch.dtype | None


def _operand(parameter: dict[str, Any], rows: str) -> Operand:
    table = parameter["operand"]
    return Operand(
        name=parameter["name"],
        shape=tuple(table["shape"]),
        dtype=None if table["format"] in ("input", "output") else DTYPES[table["format"]],
        stride=table["stride"],
        is_required=parameter["required"],
        may_be_none=table["may_be_none"],
        is_written=table["written"],
        is_result=parameter["returned"],
        has_rows=table["shape"][0] == rows,
        is_vector_aligned=table["vector_aligned"],
        skips_padding=table["skips_padding"],
        may_drop_heads=table["may_drop_heads"],
    )


def _kind(table: dict[str, Any]) -> Kind:
    parameters = table["parameters"]
    rows = parameters[0]["operand"]["shape"][0]
    operands = tuple(_operand(parameter, rows) for parameter in parameters if "operand" in parameter)
    given = (x for x in operands if not x.is_result and (x.is_required or not x.is_written))
    implied = {axis for operand in given for axis in operand.shape} | _IMPLIED_FIELDS
    options = {
        field["key"]: _SCHEMA_TYPES[field["type"]] for field in table["fields"] if field["key"] not in implied
    }
    bounds = tuple(parameter["name"] for parameter in parameters if parameter["type"] == "integer")
    options |= dict.fromkeys(bounds, "SymInt")
    if any(parameter["name"] == "out_dtype" for parameter in parameters):
        options["out_dtype"] = "ScalarType"
    return Kind(
        name=table["name"],
        operands=operands,
        fields=tuple(field["key"] for field in table["fields"]),
        options=options,
        bounds=bounds,
        output_dtype=table["output_dtype"] and DTYPES[table["output_dtype"]],
    )


KINDS = {table["name"]: _kind(table) for table in json.loads(_native.tables_json())["kinds"]}
