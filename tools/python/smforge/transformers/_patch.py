"""Puts a transformers model on smforge's kernels."""

import copy
import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch
import transformers
from torch import nn

from .. import _native
from .._build import build
from .._engine import Engine, StrPath
from .._errors import ArgumentError, EngineWarning, InputError, UnsupportedError
from .._models.audit import Coverage, auditing
from .._models.changes import Changes, own_forward
from .._models.expert_layers import store_rows_contiguously
from .._models.packed import Packed
from .._models.unfused import call_unfused
from ..torch import Runner
from . import _attention
from ._inputs import prepare_inputs
from ._modules import CURE, Mark, is_plain, serve, trust_or_watch
from ._quantiser import Quantiser
from ._spans import rule_of, serve_spans

_ADVICE_FOR_PROFILES = re.compile(r";[^;]* (under ops:( instead of naming the model|$)|with kv_cache_dtype:)")


def _outermost(model: object) -> transformers.PreTrainedModel:
    """The model itself, or the one inside wrappers such as PEFT's."""
    while isinstance(model, nn.Module) and not isinstance(model, transformers.PreTrainedModel):
        children = list(model.children())
        if len(children) != 1 or not is_plain(model):
            break
        model = children[0]
    if not isinstance(model, transformers.PreTrainedModel):
        raise ArgumentError(f"{type(model).__name__} is no transformers model; patch the one that it holds")
    return model


def check_family(config: transformers.PreTrainedConfig) -> None:
    """Refuses what smforge.build does. The dry run, not the config, says what the classes compute."""
    described = json.loads(config.to_json_string(use_diff=False)) | {"architectures": None, "auto_map": None}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EngineWarning)
        try:
            build({"text_only": True, "trust_model_type": True}, model=described, targets="cpu", dtype="f32")
        except (InputError, UnsupportedError) as error:
            raise type(error)(
                _ADVICE_FOR_PROFILES.sub("; run this model without smforge", str(error))
            ) from None


def _refuse_foreign_quantisation(model: transformers.PreTrainedModel) -> None:
    """Another loader's modules run its own kernels, or hold the codes without their scales."""
    if isinstance(getattr(model, "hf_quantizer", None), Quantiser):
        return
    stored = _native.module_formats(model.config.to_json_string(use_diff=False).encode(), [])
    config_file = Path(model.name_or_path, "config.json")
    if not stored["method"] and model.name_or_path and config_file.is_file():
        # transformers reads no settings from beside the config, and takes the codes for weights.
        beside = _native.module_formats(config_file, [])
        if beside["method"] and not _native.module_formats(config_file.read_bytes(), [])["method"]:
            stored = beside
    if stored["method"] or stored["fp8_cache"]:
        what = f"{stored['method']} weights" if stored["method"] else "fp8 KV cache"
        raise UnsupportedError(
            f"smforge serves this checkpoint's {what} only if it loads the model itself; use "
            "smforge.transformers.from_pretrained"
        )


def _check_packing(model: nn.Module) -> None:
    layers = {(m.layout, m.weight.device): m for m in model.modules() if isinstance(m, Packed)}
    for layer in layers.values():
        layer.check_device()


def find_decoder(model: transformers.PreTrainedModel) -> transformers.PreTrainedModel:
    """The innermost model that holds the tokens' embedding."""
    embedding = model.get_input_embeddings()
    models = [each for each in model.modules() if isinstance(each, transformers.PreTrainedModel)]
    return [each for each in models if embedding in each.modules()][-1]


def _select_attention(model: nn.Module, decoder: transformers.PreTrainedModel, changes: Changes) -> None:
    """Models that were made from one config share it, so this one gets a copy."""
    if decoder.config._attn_implementation == _attention.NAME or not decoder._can_set_attn_implementation():
        return
    copies: dict[int, Any] = {}
    for module in model.modules():
        if isinstance(config := vars(module).get("config"), transformers.PreTrainedConfig):
            changes.set(module, "config", copy.deepcopy(config, copies))
    decoder.config._attn_implementation = _attention.NAME


@contextmanager
def _resharding(model: nn.Module) -> Iterator[None]:
    """After a forward pass, FSDP leaves gathered parameters in place of those that an optimiser needs."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp and any(isinstance(module, fsdp.FullyShardedDataParallel) for module in model.modules()):
        raise UnsupportedError(
            "the model is inside FSDP's FullyShardedDataParallel; patch it before wrapping it"
        )
    try:
        yield
    finally:
        for module in model.modules():
            if fsdp and isinstance(module, fsdp.FSDPModule):
                module.reshard()


def _refuse_replicas() -> NoReturn:
    """A replica is a shallow copy, whose patched layers would run on the original's weights."""
    raise UnsupportedError(
        "nn.DataParallel cannot replicate a patched model; start one process for each GPU with torchrun, or "
        "leave one GPU in CUDA_VISIBLE_DEVICES"
    )


def _align(model: nn.Module) -> None:
    """A weight that is mapped from a file may lie at an odd address, and each call would then copy it."""
    for parameter in model.parameters():
        if type(parameter) is nn.Parameter and parameter.data_ptr() % parameter.element_size():
            parameter.data = parameter.data.clone()


def patch(
    model: nn.Module,
    device: object = None,
    *,
    engine: Engine | StrPath | None = None,
    cpu_threads: int | None = None,
    self_check: bool | None = None,
    allow_missed: bool = False,
) -> Coverage:
    """Gives each token the same bits in any batch, in prefill and in decode. It changes the model in place.

    device is by default the model's, or "cpu" or "sim:h100" for a model on the host. If a module cannot be
    served, this raises an error that names it and leaves the model as it was, unless allow_missed is set.
    """
    outermost = _outermost(model)
    check_family(outermost.config)
    _refuse_foreign_quantisation(outermost)
    decoder = find_decoder(outermost)
    is_repeated = "_smforge" in vars(decoder) and (device, engine, cpu_threads, self_check) == (None,) * 4
    runner = decoder._smforge.runner if is_repeated else Runner(device, engine, cpu_threads, self_check)
    allow_missed |= is_repeated and decoder._smforge.allows_misses
    models = [each for each in model.modules() if isinstance(each, transformers.PreTrainedModel)]
    towers: set[nn.Module] = {each for each in models if decoder not in each.modules()}
    place = next(decoder.parameters()).device
    if place.type == "meta":
        raise ArgumentError("the model's weights are on the meta device; load them, and then patch it")

    with Changes() as changes:
        _select_attention(model, decoder, changes)
        changes.set(decoder, "_replicate_for_data_parallel", _refuse_replicas)
        others = list(dict.fromkeys(serve(model, Mark("", runner, allow_missed), None, changes, towers)))
        for module in others:
            changes.set_forward(module, call_unfused, own_forward(module))
        span_types = serve_spans(model, decoder, changes)
        for each in models:
            if span_types and each not in towers and rule_of(each):
                prepare_inputs(each, decoder, changes)
        with _resharding(model), auditing(model) as audit:
            ones = torch.ones((1, 2), dtype=torch.long, device=place)
            outermost(input_ids=ones, attention_mask=ones, use_cache=False)
            for keyword, span_type in span_types.items():
                outermost(input_ids=ones, attention_mask=ones, use_cache=False, **{keyword: ones * span_type})
        if not allow_missed:
            audit.refuse_misses(CURE)
        for memory, operations in audit.needs.items():
            runner.prepare(memory, operations, of_model=True)
        _check_packing(model)
        for module in others:
            trust_or_watch(
                module, module in audit.reached or (module in models and module not in towers), changes
            )
        if decoder.config._attn_implementation == _attention.NAME:
            for each in models:
                if each not in towers and each.base_model is each:
                    prepare_inputs(each, decoder, changes)
        changes.pop_all()
    _align(model)
    store_rows_contiguously(model)
    model.smforge_coverage = coverage = audit.coverage()
    return coverage
