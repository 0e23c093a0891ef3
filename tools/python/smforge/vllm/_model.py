"""Puts the model that vLLM loads on smforge's kernels, or refuses to start."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from vllm.config import set_current_vllm_config
from vllm.distributed import get_pp_group
from vllm.forward_context import set_forward_context
from vllm.logger import init_logger
from vllm.model_executor.custom_op import CustomOp
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.linear import LinearBase, RowParallelLinear, UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod
from vllm.model_executor.model_loader.reload import record_metadata_for_reloading
from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

from .. import __version__
from .._errors import UnsupportedError
from .._models.audit import Audit, auditing
from .._models.changes import Changes, own_forward
from .._models.checkpoint import Checkpoint, is_quantised
from .._models.expert_layers import serve_experts
from .._models.layers import serve_layer
from .._models.phimoe import is_phimoe_rotary, phimoe_rotary
from .._models.stored_experts import stored_experts
from .._models.unfused import call_unfused
from ..torch import Runner, log_softmax
from . import (
    _attention,
    _expert_weights,
    _experts,
    _families,
    _latent,
    _linear,
    _logprobs,
    _quantised,
    _recurrent,
    _rotary,
    _rows,
    _settings,
)
from ._latent_cache import RowCache

_log = init_logger("vllm.smforge")  # vLLM shows only the loggers below its own
# vLLM's own code for these adds, scales or masks otherwise than transformers' does.
_ROUND_OTHERWISE = ("cohere", "cohere2", "falcon", "minimax_m2", "ministral3", "opt", "phimoe")
_CURE = "serve a model without them, or unset SMFORGE_VLLM"


def _unserved_options(config: Any, checkpoint: Checkpoint | None) -> Iterator[str]:
    """Each with its cure."""
    model, parallel, attention = config.model_config, config.parallel_config, config.attention_config
    if config.lora_config:
        yield "vLLM's LoRA layers (--enable-lora); merge the adapter into the weights"
    if model.quantization_config or (model.quantization and not (checkpoint and checkpoint.method)):
        yield "weights that vLLM quantises at load; leave out --quantization and load a quantised checkpoint"
    if checkpoint is None and is_quantised(model.hf_config.to_json_string(use_diff=False).encode()):
        yield "quantisation that the checkpoint's config.json does not describe; put its settings there"
    if (cache := config.cache_config.cache_dtype) not in _attention.Backend.supported_kv_cache_dtypes:
        yield f"a cache in {cache}; set kv_cache_dtype to auto or fp8"
    if config.cache_config.kv_sharing_fast_prefill:
        yield "prefill that skips the layers which share a cache; leave out --kv-sharing-fast-prefill"
    if config.speculative_config:
        yield "speculative decoding; leave out --speculative-config"
    if parallel.decode_context_parallel_size * parallel.prefill_context_parallel_size > 1:
        yield "context parallelism; use tensor parallelism"
    is_vllms_choice = model.hf_text_config.model_type == "gemma4_text"  # for its wide heads
    if attention.backend_per_kind or not (
        is_vllms_choice or attention.backend in (None, AttentionBackendEnum.CUSTOM)
    ):
        yield "another attention backend; leave out --attention-backend"
    if model.runner_type != "generate":
        yield "a model that does not generate; use --runner generate"
    if model.is_multimodal_model and not model.multimodal_config.language_model_only:
        yield "image or audio inputs; serve a text model"
    if model.hf_config.model_type in _ROUND_OTHERWISE and model.model_impl == "vllm":
        yield "vLLM's own code for this family; leave out --model-impl"
    yield from _recurrent.unserved_options(config)
    yield from _latent.unserved_options(config)
    yield from _rotary.unserved_lengths(model.hf_text_config, model.max_model_len)


def _runner() -> Runner:
    return Runner(_settings.device())


def _configure(config: Any, checkpoint: Checkpoint | None) -> None:
    """Before the model is built."""
    if unserved := next(_unserved_options(config, checkpoint), None):
        raise UnsupportedError(f"smforge cannot serve {unserved}, or unset SMFORGE_VLLM")
    if config.model_config.hf_config.model_type in _ROUND_OTHERWISE:
        config.model_config.model_impl = "transformers"
    _families.follow_the_config(config.model_config)
    config.model_config.quantization = None
    if checkpoint and checkpoint.has_fp8_cache and config.cache_config.cache_dtype == "auto":
        config.cache_config.cache_dtype = "fp8"
    register_backend(AttentionBackendEnum.CUSTOM, f"{_attention.__name__}.Backend")
    config.attention_config.backend = AttentionBackendEnum.CUSTOM
    # This is part of the key of vLLM's compile cache, which must not give back a stock model's graph.
    identity = f"{__version__} {_runner().name} all_reduce={_settings.keeps_all_reduce()}"
    config.additional_config = {**config.additional_config, "smforge": identity}


def _reshard(model: nn.Module) -> None:
    """Before the weights are loaded, since it decides how they are laid out."""
    runner, widths = _runner(), _linear.whole_widths(model)
    for layer in model.modules():
        method = type(getattr(layer, "quant_method", None))
        if isinstance(layer, LinearBase) and method is UnquantizedLinearMethod:
            layer.quant_method = _linear.LinearMethod(runner, widths[layer])
            if (
                isinstance(layer, RowParallelLinear)
                and layer.tp_size > 1
                and not _settings.keeps_all_reduce()
            ):
                _linear.shard_by_columns(layer)
        elif method is UnquantizedEmbeddingMethod:
            layer.quant_method = _linear.HeadMethod(runner)
    record_metadata_for_reloading(model)


def create(loader: object, config: Any, create_model: Callable[[], nn.Module]) -> nn.Module:
    """Builds the model with its quantised weights. vLLM then loads the dense ones."""
    checkpoint = _quantised.open_checkpoint(loader, config.model_config)
    _configure(config, checkpoint)
    stored = {} if checkpoint is None else stored_experts(checkpoint)
    create_model = partial(_expert_weights.create_by_rows, create_model, stored, config.parallel_config)
    create_model = _latent.replacing_attention(config, _runner())(create_model)
    if checkpoint is None:
        model = _recurrent.prepare(create_model(), config)
    else:
        with _quantised.weights_deferred() as deferred:
            model = create_model()
        _recurrent.prepare(model, config)
        packed = _quantised.load_packed(model, checkpoint, _runner(), config.model_config)
        for layer, allocate in deferred.items():
            if layer not in packed:
                allocate()
        _latent.load_quantised(model, checkpoint)
    for layer in model.modules():
        if isinstance(layer, Attention) and isinstance(layer.impl, _attention.Impl):
            layer.impl.take_chunks(layer)
            layer.impl.load_scales(layer, checkpoint, config.model_config.model_arch_config)
    _families.keep_rows_in_order(model)
    _experts.prepare(model, config.model_config, _runner())
    _reshard(model)
    return model


def _serve_module(module: nn.Module, runner: Runner, config: Any, changes: Changes) -> bool:
    if isinstance(module, CustomOp):
        method = _rows.served_method(module, runner) or _rotary.served_method(
            module, config.model_config.hf_text_config, config.model_config.dtype
        )
        if method:
            module._forward_method = method
            changes.set_forward(module, call_unfused, own_forward(module))
        return method is not None
    if is_phimoe_rotary(module):
        changes.set_forward(module, call_unfused, partial(phimoe_rotary, module))
        return True
    if isinstance(module, Attention) and isinstance(module.impl, _attention.Impl):
        module.impl.runner = runner
        return not module.impl.unserved
    return (
        isinstance(module, LinearBase | MoERunner | RowCache)
        or serve_layer(module, runner, None, changes)
        or serve_experts(module, runner, changes)
    )


def _dry_run(model: nn.Module, config: Any, memory: torch.device, layers: list[Attention]) -> Audit:
    zeros, group = torch.zeros(2, dtype=torch.long, device=memory), get_pp_group()
    like = zeros.to(config.model_config.dtype)
    earlier = None if group.is_first_rank else model.make_empty_intermediate_tensors(2, like.dtype, memory)
    positions = zeros.repeat(3, 1) if config.model_config.uses_mrope else zeros
    with (
        set_current_vllm_config(config),
        set_forward_context(None, config, skip_compiled=True),
        auditing(model) as audit,
    ):
        hidden = model(input_ids=zeros, positions=positions, intermediate_tensors=earlier)
        if group.is_last_rank:
            model.compute_logits(hidden)
        for layer in layers:
            layer.impl.rehearse(layer, like)
        for cache in model.modules():
            if isinstance(cache, RowCache):
                cache.rehearse(like)
    return audit


def serve(model: nn.Module, config: Any) -> nn.Module:
    """After the weights are loaded, and before vLLM compiles the model or captures its graphs."""
    runner, memory, changes = _runner(), next(model.parameters()).device, Changes()
    served, unknown = {}, {}
    slices = {each for layer in model.modules() for each in getattr(layer, "slices", nn.Module()).modules()}
    recurrent = _recurrent.serve(model, runner, config, changes)
    for name, module in model.named_modules():
        if module in slices:  # their layer runs them
            continue
        if module in recurrent or _serve_module(module, runner, config, changes):
            served[name] = module
        elif isinstance(module, CustomOp | AttentionLayerBase):
            unknown[name] = module
        elif name and not hasattr(module, "do_not_compile"):  # vLLM compiles such a module's own class
            changes.set_forward(module, call_unfused, own_forward(module))
    _families.serve_per_layer_inputs(model, runner, changes)

    audit = Audit(
        missed={name: _attention_cause(m) for name, m in unknown.items() if isinstance(m, AttentionLayerBase)}
    )
    audit.refuse_misses(_CURE)
    audit = _dry_run(model, config, memory, [m for m in served.values() if isinstance(m, Attention)])
    # On a GPU these may launch Triton kernels, which a dry run does not see.
    for name, module in unknown.items():
        if module in audit.reached:
            audit.missed.setdefault(name, f"{type(module).__name__} has no kernel here")
    audit.refuse_misses(_CURE)

    runner.prepare(memory, audit.needs[memory], of_model=True)
    _logprobs.serve(runner, memory)
    with auditing(nn.Module()) as sampler:
        for dtype in (config.model_config.dtype, torch.float32):  # raw logits, and processed ones
            log_softmax(torch.empty(config.model_config.get_vocab_size(), dtype=dtype, device=memory), runner)
    runner.prepare(memory, sampler.needs[memory])
    audit.needs[memory] += sampler.needs[memory]
    heads = {name: m for name, m in model.named_modules(remove_duplicate=False) if name.endswith("lm_head")}
    audit.served = dict.fromkeys(served | heads)
    model.smforge_coverage = audit.coverage()
    _report(served | heads, runner, memory, model.smforge_coverage.ops)
    return model


def _attention_cause(layer: nn.Module) -> str:
    features = getattr(getattr(layer, "impl", None), "unserved", None)
    return (
        f"its attention needs {', '.join(features)}"
        if features
        else f"{type(layer).__name__} has no kernel here"
    )


def _report(served: dict[str, nn.Module], runner: Runner, memory: torch.device, ops: object) -> None:
    counts = Counter(type(module).__name__ for module in served.values())
    listed = ", ".join(f"{count} {name}" for name, count in counts.items())
    _log.info(
        "smforge %s serves %s and the logprobs, on %s", __version__, listed, _settings.device() or memory
    )
    _log.debug("smforge's operations, as a profile's ops: %s", json.dumps(ops))
    if _settings.keeps_all_reduce():
        _log.warning(
            "with SMFORGE_VLLM_ALL_REDUCE, the bits depend on the number of ranks, and may on the batch"
        )
