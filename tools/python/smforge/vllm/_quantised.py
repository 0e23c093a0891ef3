"""Gives vLLM's layers packed weights. vLLM builds a dense model, so its own quantisers never run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase, RowParallelLinear, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.base_config import QuantizeMethodBase
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, VocabParallelEmbedding
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.transformers_utils.repo_utils import get_hf_file_to_dict, try_get_local_file

from .._errors import InputError, UnsupportedError
from .._models.checkpoint import INPUT_SCALES, SIDE_FILES, Checkpoint, Format, is_quantised
from .._models.packed import PackedLinear
from .._models.shards import BLOCK_SCALE_ROWS, take_rows
from ..torch import Runner, gemm
from ..torch._packed import pack_for, packed_operation
from . import _expert_weights, _linear
from ._hooks import find
from ._routing import Run, route

_NO_RELOAD = "smforge cannot reload a model with quantised weights; restart vLLM with the new checkpoint"


def open_checkpoint(loader: object, model_config: Any) -> Checkpoint | None:
    """None if neither its weights nor its cache are quantised."""
    name, revision = model_config.model, model_config.revision
    if not isinstance(config_file := try_get_local_file(name, "config.json", revision), Path):
        return None
    for side_file in SIDE_FILES:
        get_hf_file_to_dict(side_file, name, revision)  # which downloads it, if it is there
    if not is_quantised(config_file):
        return None
    if not isinstance(loader, DefaultModelLoader):
        raise UnsupportedError(
            f"smforge cannot serve quantised weights that {type(loader).__name__} loads; use "
            "--load-format auto"
        )
    return Checkpoint(config_file, loader._prepare_weights(name, None, revision, True, None)[1])


def _allocate_with_own_loader(layer: Any, allocate: Callable[[], None]) -> None:
    """A model may have replaced the weight's loader since it made the layer."""
    loader = layer.weight.weight_loader
    allocate()
    layer.weight.weight_loader = loader


@contextmanager
def weights_deferred() -> Iterator[dict[nn.Module, Callable[[], None]]]:
    """Linear layers that are made inside this take no memory. It gives the call that allocates each."""
    create = UnquantizedLinearMethod.create_weights
    deferred: dict[nn.Module, Callable[[], None]] = {}

    def create_on_meta(method: object, layer: nn.Module, *args: object, **kwargs: object) -> None:
        allocate = partial(create, method, layer, *args, **kwargs)
        if layer.prefix.endswith("conv1d"):  # it only holds a convolution's weights, which its owner reshapes
            allocate()
            return
        deferred[layer] = partial(_allocate_with_own_loader, layer, allocate)
        with torch.device("meta"):
            allocate()

    UnquantizedLinearMethod.create_weights = create_on_meta
    try:
        yield deferred
    finally:
        UnquantizedLinearMethod.create_weights = create


class PackedMethod(QuantizeMethodBase):
    """Runs each slice of a layer. Most layers have one."""

    def __init__(self, runner: Runner, whole_n: int, padding: int) -> None:
        self.runner, self.whole_n, self.padding = runner, whole_n, padding

    def create_weights(self, layer: nn.Module, *args: object, **kwargs: object) -> None:
        raise UnsupportedError(_NO_RELOAD)

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        results, start = [], 0
        for part in layer.slices:
            own_bias = None if bias is None else bias[start : start + part.out_features]
            start += part.out_features
            if isinstance(part, PackedLinear):
                results.append(gemm(x, part.packed(), own_bias, device=self.runner))
            else:
                results.append(gemm(x, part.weight, own_bias, whole_n=self.whole_n, device=self.runner))
        y = results[0] if len(results) == 1 else torch.cat(results, -1)
        return functional.pad(y, (0, self.padding)) if self.padding else y


@dataclass
class _Slice:
    """Runs that one operation computes."""

    keys: Format | None
    layers: list[dict[str, Tensor]]
    n: int

    def takes(self, keys: Format | None, tensors: dict[str, Tensor]) -> bool:
        if keys != self.keys or (keys and keys["weight_format"] == "fp8_block" and self.n % BLOCK_SCALE_ROWS):
            return False
        return _treatment_of_x(tensors) == _treatment_of_x(self.layers[0])


def _treatment_of_x(tensors: dict[str, Tensor]) -> list[object]:
    endings = ("g_idx", *(f".{last}" for last in INPUT_SCALES))
    return [tensors[name].flatten().tolist() for name in sorted(tensors) if name.endswith(endings)]


def _slices(checkpoint: Checkpoint, runs: list[Run]) -> list[_Slice]:
    whole = {module: checkpoint.tensors(module) for module in dict.fromkeys(run.module for run in runs)}
    slices: list[_Slice] = []
    for module, rows in runs:
        keys = checkpoint.formats.get(module)
        tensors = take_rows(whole[module], rows, checkpoint.rows(module), keys)
        if not slices or not slices[-1].takes(keys, tensors):
            slices.append(_Slice(keys, [], 0))
        slices[-1].layers.append(tensors)
        slices[-1].n += len(rows)
    return slices


def _dense(part: _Slice, k: int, dtype: torch.dtype, memory: torch.device) -> nn.Linear:
    weights = {name: x for layer in part.layers for name, x in layer.items() if name.endswith(".weight")}
    for name, weight in weights.items():
        if weight.shape[1] != k:
            raise InputError(f"{name} must have {k} columns; check that the config is this checkpoint's")
    rows = [layer[name].to(memory, dtype) for layer in part.layers for name in layer if name in weights]
    linear = nn.Linear(k, part.n, bias=False, device="meta")
    linear.weight = nn.Parameter(torch.cat(rows), requires_grad=False)
    return linear


def _pack_layer(
    layer: Any, runs: list[Run], whole_n: int, checkpoint: Checkpoint, runner: Runner, dtype: torch.dtype
) -> None:
    is_head, memory = isinstance(layer, ParallelLMHead), torch.empty(0).device
    k, held_rows = layer.embedding_dim if is_head else layer.input_size, len(layer.weight)
    layer.weight, layer.slices = None, nn.ModuleList()
    for part in _slices(checkpoint, runs):
        if part.keys is None:
            layer.slices.append(_dense(part, k, dtype, memory))
            continue
        operation = packed_operation(part.n, k, whole_n, dtype, part.keys)
        layer.slices.append(packed := PackedLinear(k, part.n))
        packed.hold(
            pack_for(operation, part.layers, checkpoint.checkpoint_format, memory, runner.name), runner
        )
    padding = held_rows - sum(len(run.rows) for run in runs) if is_head and layer.tp_size > 1 else 0
    layer.quant_method = PackedMethod(runner, whole_n, padding)
    if isinstance(layer, RowParallelLinear) and layer.tp_size > 1:
        _linear.gather_around(layer)


@cache
def _refuse_reloads() -> None:
    """vLLM takes the model apart before it calls load_weights, so a refusal must come earlier."""
    worker = find("vllm.v1.worker.gpu_worker", "Worker")
    reload_weights = find("vllm.v1.worker.gpu_worker", "Worker.reload_weights")

    @wraps(reload_weights)
    def reload_dense_weights(self: Any, *args: object, **kwargs: object) -> Any:
        if hasattr(self.get_model(), "smforge_is_quantised"):
            raise UnsupportedError(_NO_RELOAD)
        return reload_weights(self, *args, **kwargs)

    worker.reload_weights = reload_dense_weights


@contextmanager
def _refusing_missing_tensors(model: nn.Module) -> Iterator[None]:
    """vLLM does not check these layers, and would serve whatever their memory held."""
    expected = {
        f"{name}.{own}": parameter
        for name, layer in model.named_modules()
        if isinstance(layer, LinearBase | VocabParallelEmbedding | RoutedExperts)
        for own, parameter in layer.named_parameters(recurse=False)
    }
    for parameter in expected.values():
        parameter.data.fill_(torch.nan)
    yield
    for name, parameter in expected.items():
        if parameter.numel() and parameter.data.max().isnan():
            raise InputError(f"the checkpoint lacks {name}, or a part of it; fetch the checkpoint again")


def load_packed(
    model: nn.Module, checkpoint: Checkpoint, runner: Runner, model_config: Any
) -> set[nn.Module]:
    """Gives the layers that now hold their weights. The model's own loader then skips their tensors."""
    modules = [
        each for module in checkpoint.linear_formats() for each in (module, *checkpoint.siblings(module))
    ]
    routes = route(model, {module: checkpoint.rows(module) for module in modules})
    for layer, whole_n in _linear.whole_widths(model).items():
        if layer in routes:
            _pack_layer(layer, routes[layer], whole_n, checkpoint, runner, model_config.dtype)
    taken = {name for module in modules for name in checkpoint.names(module)} | {*checkpoint.attention_scales}
    taken |= _expert_weights.load_stored(model, model_config, runner)
    load_weights, has_loaded = model.load_weights, False

    def load_the_others(weights: Iterable[tuple[str, Tensor]]) -> Any:
        nonlocal has_loaded
        if has_loaded:
            raise UnsupportedError(_NO_RELOAD)
        has_loaded = True
        with _refusing_missing_tensors(model):
            return load_weights((name, tensor) for name, tensor in weights if name not in taken)

    model.load_weights, model.smforge_is_quantised = load_the_others, True
    _refuse_reloads()
    return set(routes)
