"""vLLM's gated delta nets and Mamba 2 layers. Its states go to the kernels as they are.

Each layer's convolution and recurrence stay behind vLLM's own operator, at which it cuts its graphs.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from vllm.distributed import get_tensor_model_parallel_world_size, tensor_model_parallel_all_gather
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.mamba.mamba_utils import is_conv_state_dim_first
from vllm.model_executor.model_loader.weight_utils import sharded_weight_loader
from vllm.model_executor.utils import set_weight_attrs
from vllm.utils.torch_utils import _encode_layer_name

from .._errors import UnsupportedError
from .._models.changes import Changes, own_forward
from .._models.layers import with_served_activations
from .._models.recurrent import Mixer, Sequences, check_activation, gated_norm, step_limits_of
from ..torch import Runner
from . import _states

_GATED_DELTA, _MAMBA2 = "QwenGatedDeltaNetAttention", "MambaMixer2"
# Other families share these layers, and may scale or norm around them otherwise than transformers does.
_FAMILIES = ("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text", "granitemoehybrid", "nemotron_h")


def unserved_options(config: Any) -> Iterator[str]:
    """Each with its cure."""
    cache, model = config.cache_config, config.model_config
    if model.hf_text_config.model_type not in _FAMILIES:
        return
    if cache.mamba_ssm_cache_dtype != "float32":
        yield f"recurrent states in {cache.mamba_ssm_cache_dtype}; pass --mamba-ssm-cache-dtype float32"
    if cache.mamba_cache_dtype not in ("auto", str(model.dtype).removeprefix("torch.")):
        yield f"convolution states in {cache.mamba_cache_dtype}; leave out --mamba-cache-dtype"
    if cache.use_replayssm:
        yield "states that are replayed; leave out --use-replayssm"
    if is_conv_state_dim_first():
        yield "convolution states with their channels first; set VLLM_SSM_CONV_STATE_LAYOUT to SD"


def _layers(model: nn.Module, config: Any) -> list[Any]:
    is_known = config.model_config.hf_text_config.model_type in _FAMILIES
    return [each for each in model.modules() if is_known and type(each).__name__ in (_GATED_DELTA, _MAMBA2)]


def _a_log_name(layer: nn.Module) -> str:
    return "A" if type(layer).__name__ == _MAMBA2 else "A_log"


def _backend() -> type[_states.Backend]:
    return _states.Backend


def _no_checkpoints() -> None:
    """vLLM then ends a chunk wherever it wants to keep a state."""


def prepare(model: nn.Module, config: Any) -> nn.Module:
    """Before the weights are loaded."""
    for layer in _layers(model, config):
        layer.get_attn_backend, layer.get_cache_checkpoint_alignment = _backend, _no_checkpoints
        # transformers holds A_log itself, in the model's type. vLLM would keep it in f32, or its exponential.
        a_log = nn.Parameter(torch.empty_like(layer.dt_bias), requires_grad=False)
        set_weight_attrs(a_log, {"weight_loader": sharded_weight_loader(0)})
        setattr(layer, _a_log_name(layer), a_log)
        if repeated := getattr(layer, "n_groups", 0) - getattr(layer, "model_n_groups", 0):
            projection = layer.in_proj  # every rank has a copy of the one group
            projection.unsharded_width = projection.output_size - 2 * repeated * layer.ssm_state_size
            projection.weight_loader = projection.weight.weight_loader
    return model


def _mix(
    layer: Any, mixer: Mixer, runner: Runner, inputs: tuple[Tensor, Tensor, Tensor | None], out: Tensor
) -> None:
    a_log, steps = getattr(layer, _a_log_name(layer)), get_forward_context().attn_metadata
    if steps is None:  # a rehearsal, for which vLLM has no states yet
        y = mixer.apply(runner, layer, a_log, inputs, Sequences())
    else:
        rows, sequences = steps[layer.prefix]
        own: Any = tuple(each if each is None else each[:rows] for each in inputs)
        y = mixer.apply(runner, layer, a_log, own, sequences, layer.kv_cache)
    out[: len(y)] = y.view(len(y), *out.shape[1:])
    if len(y) < len(out):  # a graph's padding rows would carry old memory on
        out[len(y) :] = 0


def _mamba2_core(layer: Any, mixer: Mixer, runner: Runner, projected_states: Tensor, output: Tensor) -> None:
    _, x, a = mixer.split_mamba2(projected_states)
    _mix(layer, mixer, runner, (x, a, None), output)


def _gated_delta_core(
    layer: Any, mixer: Mixer, runner: Runner, mixed_qkv: Tensor, b: Tensor, a: Tensor, core_attn_out: Tensor
) -> None:
    _mix(layer, mixer, runner, (mixed_qkv, a, b), core_attn_out)


def _gated_delta(layer: Any, mixer: Mixer, hidden_states: Tensor) -> Tensor:
    qkvz, ba = layer.in_proj_qkvz(hidden_states)[0], layer.in_proj_ba(hidden_states)[0]
    if layer.gqa_interleaved_layout:
        z, x, a, b = mixer.split_interleaved(qkvz, ba)
    else:
        x, z = qkvz.split([qkvz.shape[-1] - mixer.value_width, mixer.value_width], -1)
        b, a = ba.chunk(2, -1)
    y = x.new_empty(x.shape[0], mixer.heads, mixer.value_dim)
    torch.ops.vllm.qwen_gdn_attention_core(x, b, a, y, _encode_layer_name(layer.prefix))
    out: Tensor = layer.out_proj(layer.norm(y, z.reshape(y.shape)).flatten(-2))[0]
    return out


def _gated_delta_norm(norm: Any, runner: Runner, x: Tensor, z: Tensor) -> Tensor:
    return gated_norm(runner, "after", x.shape[-1], norm.eps, norm.weight, x, z)


def _mamba2_norm(norm: Any, runner: Runner, x: Tensor, gate: Tensor) -> Tensor:
    """Ranks that share a group gather it, since a sum across them would change the bits."""
    normalise = partial(gated_norm, runner, "before", norm.group_size, norm.variance_epsilon)
    if norm.n_groups % norm.tp_size == 0:
        return normalise(norm.weight, x, gate)
    whole = [tensor_model_parallel_all_gather(each.contiguous()) for each in (norm.weight, x, gate)]
    return normalise(*whole).chunk(norm.tp_size, -1)[norm.tp_rank]


def _serve_gated_delta(layer: Any, runner: Runner, changes: Changes) -> None:
    check_activation(layer.norm, layer.norm.activation)
    if layer.beta_scale != 1:
        raise UnsupportedError("smforge cannot serve linear_allow_neg_eigval; unset SMFORGE_VLLM")
    heads = layer.num_v_heads // layer.tp_size, layer.num_k_heads // layer.tp_size
    mixer = Mixer("gated_delta", *heads, layer.head_k_dim, layer.head_v_dim)
    layer._forward_core = partial(_gated_delta_core, layer, mixer, runner)
    layer.norm._forward_method = partial(_gated_delta_norm, layer.norm, runner)
    changes.set_forward(layer, _gated_delta, layer, mixer)


def _serve_mamba2(layer: Any, runner: Runner, config: Any) -> None:
    ranks = get_tensor_model_parallel_world_size()
    limits = step_limits_of(getattr(config.model_config.hf_text_config, "time_step_limit", None))
    sizes = layer.num_heads // ranks, layer.n_groups // ranks, layer.ssm_state_size, layer.head_dim
    layer.conv_ssm_forward = partial(_mamba2_core, layer, Mixer("mamba2", *sizes, limits), runner)
    layer.norm._forward_method = partial(_mamba2_norm, layer.norm, runner)


def serve(model: nn.Module, runner: Runner, config: Any, changes: Changes) -> set[nn.Module]:
    """Gives the modules that it has served."""
    served = set()
    for layer in _layers(model, config):
        check_activation(layer, layer.activation)
        if type(layer).__name__ == _MAMBA2:
            _serve_mamba2(layer, runner, config)
        else:
            _serve_gated_delta(layer, runner, changes)
        served |= {layer, layer.norm}
    for module in model.modules():
        if type(module).__name__ == "Qwen3NextAttention":
            module.use_fused_qk_norm_rope_gate = module.use_fused_output_gate = False
            changes.set_forward(module, with_served_activations, runner, own_forward(module))
            served.add(module)
    return served
