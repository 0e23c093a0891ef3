"""The experts of a quantised checkpoint, whether it has a module for each or stacks them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .._errors import InputError, UnsupportedError
from ..torch import Runner, pack_experts
from .checkpoint import EXPERT, Checkpoint, Format, module_and_role
from .packed import DenseStack, PackedStack
from .shards import BLOCK_SCALE_ROWS, take_rows

Layer = dict[str, Tensor]

# Which grouped GEMM a stored matrix belongs to, and its place among that one's rows.
_PLACES = {
    **dict.fromkeys(("gate_up_proj", "gate_proj", "w1", "input_linear"), ("up", 0)),
    **dict.fromkeys(("up_proj", "w3"), ("up", 1)),
    **dict.fromkeys(("down_proj", "w2", "output_linear"), ("down", 0)),
}


@dataclass(frozen=True, kw_only=True)
class Shape:
    """Of a whole grouped GEMM, as the model has it."""

    experts: int
    n: int
    k: int
    top_k: int
    dtype: torch.dtype
    is_transposed: bool  # its family stacks matrices of [k, n]


@dataclass
class _Matrix:
    """One matrix of every expert, such as gate_proj."""

    checkpoint: Checkpoint
    modules: dict[int | None, str] = field(default_factory=dict)  # by expert; None has a stack of them all

    def keys(self, experts: int) -> Format | None:
        first = next(iter(self.modules.values()))
        if None not in self.modules and self.modules.keys() != set(range(experts)):
            odd = min(self.modules.keys() ^ set(range(experts)), key=lambda index: index or 0)
            name = re.sub(r"\d+(?=\.\w+$)", str(odd), first)
            raise InputError(
                f"{name} is {'beyond' if odd in self.modules else 'missing from'} the model's {experts} "
                "experts; fetch the checkpoint again, and check that the config is its own"
            )
        formats = self.checkpoint.formats
        for module in self.modules.values():
            if formats.get(module) != formats.get(first):
                raise UnsupportedError(
                    f"{module} and {first} differ in format, and one GEMM runs them; use a checkpoint that "
                    "quantises a layer's experts alike"
                )
        return formats.get(first)

    def layers(self, shape: Shape) -> Iterator[Layer]:
        if None not in self.modules:
            return (self.checkpoint.tensors(self.modules[expert]) for expert in range(shape.experts))
        return self._unstacked(self.modules[None], shape)

    def _unstacked(self, module: str, shape: Shape) -> Iterator[Layer]:
        stacks = {
            module_and_role(name)[1]: self.checkpoint.read(name) for name in self.checkpoint.names(module)
        }
        for role, stack in stacks.items():
            if stack.numel() != 1 and stack.shape[:1] != (shape.experts,):
                raise InputError(
                    f"the {role} of {module} has the shape {list(stack.shape)}, which does not fit "
                    f"{shape.experts} experts; check that the config is this checkpoint's"
                )
        codes = stacks.get("weight")
        turns = codes is not None and (
            shape.is_transposed or (shape.n != shape.k and codes.shape[1:] == (shape.k, shape.n))
        )
        for expert in range(shape.experts):
            own = {role: stack if stack.numel() == 1 else stack[expert] for role, stack in stacks.items()}
            yield {f"{module}.{role}": x.T if turns and x.dim() == 2 else x for role, x in own.items()}

    def orders(self) -> list[list[int]]:
        """Each expert's g_idx."""
        modules = (self.modules[expert] for expert in sorted(self.modules, key=lambda index: index or 0))
        names = (name for module in modules for name in self.checkpoint.names(module))
        return [self.checkpoint.read(name).tolist() for name in names if name.endswith("g_idx")]


@dataclass
class StoredProjection:
    """What one layer's grouped GEMM multiplies by."""

    checkpoint: Checkpoint
    role: str
    matrices: dict[int, _Matrix] = field(default_factory=dict)

    def modules(self) -> list[str]:
        return [module for matrix in self.matrices.values() for module in matrix.modules.values()]

    def is_a_dense_stack(self) -> bool:
        return all(
            matrix.modules.keys() == {None} and matrix.modules[None] not in self.checkpoint.formats
            for matrix in self.matrices.values()
        )

    def load(
        self, shape: Shape, wanted: Sequence[range], runner: Runner, memory: torch.device
    ) -> nn.ModuleList:
        """The stacks that hold these of its rows. There are two where gate and up cannot share a GEMM."""
        matrices = [self.matrices[place] for place in sorted(self.matrices)]
        height = shape.n // len(matrices)
        runs = [
            (matrix, own)
            for rows in wanted
            for index, matrix in enumerate(matrices)
            if (own := range(max(rows.start - index * height, 0), min(rows.stop - index * height, height)))
        ]
        formats = [matrix.keys(shape.experts) for matrix, _ in runs]
        keys = formats[0] or {}
        are_fused = (
            formats[0] == formats[-1]
            and not (keys.get("weight_format") == "fp8_block" and len(runs[0][1]) % BLOCK_SCALE_ROWS)
            and not (keys.get("act_order") and runs[0][0].orders() != runs[-1][0].orders())
        )
        groups = (
            [(runs, formats[0])] if are_fused else [([run], x) for run, x in zip(runs, formats, strict=True)]
        )
        stacks = nn.ModuleList(self._stack(*group, shape, height, runner, memory) for group in groups)
        stacks.whole_n = shape.n
        return stacks

    def _stack(
        self,
        runs: list[tuple[_Matrix, range]],
        keys: Format | None,
        shape: Shape,
        height: int,
        runner: Runner,
        memory: torch.device,
    ) -> nn.Module:
        def rows_of(matrix: _Matrix, rows: range) -> Iterator[Layer]:
            for layer in matrix.layers(shape):
                yield take_rows(layer if keys else _checked(layer, height, shape.k), rows, height, keys)

        n, experts = sum(len(rows) for _, rows in runs), zip(*(rows_of(*run) for run in runs), strict=True)
        if keys is None:
            weights = torch.empty((shape.experts, n, shape.k), dtype=shape.dtype, device=memory)
            for own, layers in zip(weights, experts, strict=True):
                own.copy_(torch.cat([x for layer in layers for x in layer.values()]))
            return DenseStack(weights)
        grouping = "by_token" if self.role == "up" else "by_choice"
        packed = pack_experts(
            experts,
            experts=shape.experts,
            n=n,
            k=shape.k,
            dtype=shape.dtype,
            whole_n=shape.n,
            checkpoint_format=self.checkpoint.checkpoint_format,
            top_k=shape.top_k,
            grouping=grouping,
            device=runner,
            **keys,
        )
        row = (shape.k,) if self.role == "up" else (shape.top_k, shape.k)
        return PackedStack(packed._replace(data=packed.data.to(memory)), runner, row, shape.top_k)


def _checked(layer: Layer, n: int, k: int) -> Layer:
    for name, tensor in layer.items():
        if not name.endswith(".weight") or tensor.shape != (n, k):
            raise InputError(
                f"{name} has the shape {list(tensor.shape)}, where a weight of [{n}, {k}] alone belongs; "
                "check that the config is this checkpoint's"
            )
    return layer


def stored_experts(checkpoint: Checkpoint) -> dict[tuple[int, str], StoredProjection]:
    """By layer and role. It leaves out dense stacks, which the model's own loader reads."""
    found: dict[tuple[int, str], StoredProjection] = {}
    for module, layer in checkpoint.decoder_modules():
        if match := EXPERT.search(module):
            role, place = _PLACES[match["matrix"] or match["stack"]]
            projection = found.setdefault((layer, role), StoredProjection(checkpoint, role))
            expert = None if match["expert"] is None else int(match["expert"])
            projection.matrices.setdefault(place, _Matrix(checkpoint)).modules[expert] = module
    return {key: projection for key, projection in found.items() if not projection.is_a_dense_stack()}
