"""A quantised checkpoint's tensors, read one module at a time. The library reads its config."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .. import _native
from .._engine import StrPath
from .._errors import InputError, UnsupportedError
from .layers import fused_group

Format = dict[str, Any]  # the keys of a profile's gemm that describe its weights

# The library looks for these beside config.json, so they must be downloaded with it.
SIDE_FILES = _native.quantisation_files()

_DENSE_TYPES = ("F64", "F32", "F16", "BF16")
_ONLY_IF_QUANTISED = ("qweight", "qzeros", "scales", "weight_packed", "weight_scale", "weight_scale_inv")
_INPUT_DIVISOR = "input_global_scale"  # the reciprocal of a scale
INPUT_SCALES = ("input_scale", "activation_scale", _INPUT_DIVISOR)
_IN_A_LAYER = re.compile(r"(.*?)\.\d+\.")
# AutoFP8 stores the cache's scales as those of its projections' outputs.
_ATTENTION_SCALE = re.compile(r"\.\d+\.(?:.+\.)?(q|k|v|kv|prob)_(?:proj\.output_)?(scale|zero_point)$")
_TOWER = re.compile("vision|visual|audio")
# A matrix of one expert, or a stack of them all.
EXPERT = re.compile(
    r"\.experts\.(?:(?P<expert>\d+)\.)?(?P<matrix>(?:gate_up|gate|up|down)_proj|w[123])$"
    r"|\.block_sparse_moe\.(?P<stack>(?:input|output)_linear)$"
)
# A stack is a bare parameter, so its other tensors are joined to its name, as in down_proj_blocks.
_OF_A_STACK = re.compile(r"(.*\.experts\.(?:gate_up|up|down)_proj)(?:_(\w+))?")
_STACK_ROLES = {None: "weight", "scale": "weight_scale", "scale_inv": "weight_scale_inv"}


def is_quantised(config: StrPath | bytes) -> bool:
    """Of the weights or the cache. A scheme that no kernel reads is refused."""
    facts = _native.module_formats(config, [])
    return bool(facts["method"] or facts["fp8_cache"])


def module_and_role(tensor_name: str) -> tuple[str, str]:
    if match := _OF_A_STACK.fullmatch(tensor_name):
        return match[1], _STACK_ROLES.get(match[2], match[2])
    module, _, role = tensor_name.rpartition(".")
    return module, role


def is_a_quantisers(tensor_name: str) -> bool:
    return module_and_role(tensor_name)[1] in _ONLY_IF_QUANTISED


def _open(file: str) -> Any:
    """The file is not mapped, since its pages would then stay in memory beside the packed weights."""
    try:
        return safe_open(file, "pt", backend="pread")
    except SafetensorError as error:
        raise InputError(f"{file} is damaged ({error}); fetch it again") from None


def _is_usable_scale(scale: Tensor) -> bool:
    values = scale.float()
    return bool((values.isfinite() & (values >= torch.finfo(torch.float32).tiny)).all())


class Checkpoint:
    """Modules go by the names that the files give them."""

    def __init__(self, config: StrPath, files: Iterable[StrPath]) -> None:
        self._files: dict[str, str] = {}
        self._shapes: dict[str, list[int]] = {}
        self._names: dict[str, list[str]] = {}  # of each module's tensors, but for its bias
        self.attention_scales: list[str] = []
        stored_quantised = {}
        for file in map(str, files):
            if not file.endswith(".safetensors"):
                raise UnsupportedError(
                    f"{Path(file).name}: quantised weights are read only from safetensors; convert it"
                )
            with _open(file) as opened:
                for name in opened.offset_keys():
                    header, (module, last) = opened.get_slice(name), module_and_role(name)
                    self._files[name], self._shapes[name] = file, header.get_shape()
                    if _ATTENTION_SCALE.search(name):
                        self.attention_scales.append(name)
                    elif last != "bias":
                        self._names.setdefault(module, []).append(name)
                    if is_a_quantisers(name) or (last == "weight" and header.get_dtype() not in _DENSE_TYPES):
                        stored_quantised[module] = name

        # Lists of modules often omit one that stays dense, so the tensors say which are quantised.
        # The library takes a shared expert's gate to be among those, unless it is asked about a part of it.
        asked = [
            f"{name}.linear" if name.endswith(".shared_expert_gate") else name for name in stored_quantised
        ]
        facts = _native.module_formats(config, [(module, "Linear") for module in asked])
        self.method: str | None = facts["method"]
        self.checkpoint_format: str | None = facts["checkpoint_format"]
        self.has_fp8_cache: bool = facts["fp8_cache"]
        self.formats: dict[str, Format] = dict(zip(stored_quantised, facts["formats"], strict=True))
        for module, name in stored_quantised.items():
            if self.formats[module] is None:
                raise InputError(
                    f"{name} is a quantiser's, and the config quantises no linear layer {module}; check that "
                    "the config is this checkpoint's, and use one that quantises only linear layers"
                )

    def linear_formats(self) -> dict[str, Format]:
        """Without the experts'."""
        return {module: keys for module, keys in self.formats.items() if not EXPERT.search(module)}

    def decoder_modules(self) -> Iterator[tuple[str, int]]:
        """Each with the index of its layer."""
        in_a_layer = re.compile(rf"{re.escape(self._decoder_layers)}\.(\d+)\.")
        return ((module, int(match[1])) for module in self._names if (match := in_a_layer.match(module)))

    def has(self, name: str) -> bool:
        return name in self._files

    def names(self, module: str) -> list[str]:
        return self._names[module]

    def read(self, name: str) -> Tensor:
        with torch.device("cpu"), _open(self._files[name]) as opened:
            tensor: Tensor = opened.get_tensor(name)
        return tensor

    def rows(self, module: str) -> int:
        """The n of a linear layer."""
        for last in ("qweight", "weight_packed", "weight"):
            if len(shape := self._shapes.get(f"{module}.{last}", [])) == 2:
                return shape[0] if last != "qweight" else shape[1] * (8 if self.method == "awq" else 1)
        raise InputError(
            f"{self._names[module][0]} has no matrix beside it named weight, weight_packed or qweight; fetch "
            "the checkpoint again, or use one that quantises only linear layers"
        )

    def siblings(self, module: str) -> list[str]:
        """The modules that a serving stack fuses with this one."""
        parent, dot, name = module.rpartition(".")
        others = (f"{parent}{dot}{other}" for other in fused_group(name) if other != name)
        return [other for other in others if other in self._names]

    def tensors(self, module: str) -> dict[str, Tensor]:
        """A fused GEMM quantises x once, so its modules all get the largest of their static scales."""
        tensors = {name: self.read(name) for name in self._names[module]}
        keys = self.formats.get(module)
        if keys and keys["activation_scales"] in ("static", "nvfp4") and (own := self._input_scale(module)):
            alike = [other for other in self.siblings(module) if self.formats.get(other) == keys]
            scales = [self.read(name) for other in (module, *alike) if (name := self._input_scale(other))]
            if all(scale.numel() == 1 and _is_usable_scale(scale) for scale in scales):  # else pack names it
                tensors[own] = (min if own.endswith(_INPUT_DIVISOR) else max)(scales, key=float)
        return tensors

    def _input_scale(self, module: str) -> str | None:
        return next((name for last in INPUT_SCALES if (name := f"{module}.{last}") in self._files), None)

    @cached_property
    def _decoder_layers(self) -> str:
        """The name of their list. A draft head has a shorter one."""
        found = (_IN_A_LAYER.match(name) for name in self._files if not _TOWER.search(name))
        return next((name for name, _ in Counter(each[1] for each in found if each).most_common(1)), "")

    def cache_scales(self, layer: int, kv_heads: int) -> Tensor:
        """f32 [2, kv_heads]: the scales of that layer's keys and values in an fp8 cache, or 1."""
        scales = torch.ones(2, kv_heads, dtype=torch.float32, device="cpu")
        sources: dict[str, str] = {}
        own = [name for name in self.attention_scales if name.startswith(f"{self._decoder_layers}.{layer}.")]
        for name in sorted(own, key=lambda name: "output_" not in name):  # k_scale and v_scale win
            tensors, role = _ATTENTION_SCALE.findall(name)[0]
            if tensors not in ("k", "v", "kv"):
                continue
            stored = self.read(name).float().flatten()
            if role == "zero_point":
                if stored.any():
                    raise UnsupportedError(f"{name} is not 0, as an fp8 cache needs; use a 16-bit cache")
            elif len(stored) not in (1, kv_heads) or not _is_usable_scale(stored):
                raise InputError(
                    f"{name} must hold 1 or {kv_heads} finite values above 0; fetch the checkpoint again, or "
                    "use a 16-bit cache"
                )
            else:
                scales[["kv".index(letter) for letter in tensors]] = stored
                sources |= dict.fromkeys(tensors, name)
        if len(sources) == 1:
            ((letter, name),) = sources.items()
            missing = name.replace(f".{letter}_", ".v_" if letter == "k" else ".k_")
            raise InputError(f"{missing} is missing; fetch the checkpoint again, or use a 16-bit cache")
        return scales
