"""transformers' gated delta nets and Mamba 2 layers, on its own caches."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._errors import UnsupportedError
from .._models.changes import Changes, code_of, own_forward
from .._models.layers import with_served_activations
from .._models.recurrent import Mixer, Sequences, check_activation, gated_norm, step_limits_of
from ..torch import Runner
from ._layout import require
from ._sequences import KEYWORD, Rows, rows_of

# What each family's classes start with, and the class of its recurrent layer. Adding a family is a row.
_FAMILIES = {
    "Qwen3Next": "GatedDeltaNet",
    "Qwen3_5": "GatedDeltaNet",
    "Qwen3_5Moe": "GatedDeltaNet",
    "GraniteMoeHybrid": "MambaLayer",
    "NemotronH": "Mamba2Mixer",
}
_RULES = {
    family: "gated_delta" if name == "GatedDeltaNet" else "mamba2" for family, name in _FAMILIES.items()
}
_LAYERS = {f"{family}{name}.forward": _RULES[family] for family, name in _FAMILIES.items()}
_NORMS = {f"{family}RMSNormGated.forward": rule for family, rule in _RULES.items()}
_GATED_ATTENTION = {f"{family}Attention.forward" for family, rule in _RULES.items() if rule == "gated_delta"}

Inputs = tuple[Tensor, Tensor, Tensor | None]


def has_recurrent_layers(model: nn.Module) -> bool:
    return any(code_of(module) in _LAYERS for module in model.modules())


def _project(module: nn.Module, mixer: Mixer, hidden: Tensor) -> tuple[Tensor, Inputs]:
    if mixer.rule == "mamba2":
        z, x, a = mixer.split_mamba2(module.in_proj(hidden))
        return z, (x, a, None)
    if hasattr(module, "in_proj_qkvz"):
        z, x, a, b = mixer.split_interleaved(module.in_proj_qkvz(hidden), module.in_proj_ba(hidden))
        return z, (x, a, b)
    return module.in_proj_z(hidden), (
        module.in_proj_qkv(hidden),
        module.in_proj_a(hidden),
        module.in_proj_b(hidden),
    )


def _as_kernels_have_it(mixer: Mixer, state: Tensor) -> Tensor:
    """Also the reverse. transformers' gated delta net has its keys before its values."""
    return state.mT if mixer.rule == "gated_delta" else state


def _new_state(mixer: Mixer, batch: int, like: Tensor) -> Tensor:
    return like.new_zeros(batch, mixer.heads, mixer.value_dim, mixer.head_dim, dtype=torch.float32)


def _latest(rows: Tensor, count: int) -> Tensor:
    """From [batch, width, any] to [batch, count, width]."""
    return functional.pad(rows, (count, 0))[..., -count:].mT.contiguous()


def _replace(states: dict[int, Tensor], state: Tensor) -> None:
    states[0] = state
    if not torch.compiler.is_compiling():
        torch._dynamo.mark_static_address(state)


def _cached_states(module: nn.Module, mixer: Mixer, cache: Any, hidden: Tensor, x: Tensor) -> list[Tensor]:
    """Views of the cache's tensors, which keep transformers' shapes and take the kernels' order in memory."""
    cache.get_conv_state(module.layer_idx)  # which refuses a cache without such a layer
    layer, (batch, tokens), taps = cache.layers[module.layer_idx], hidden.shape[:2], module.conv_kernel_size
    if not layer.is_conv_states_initialized[0]:
        layer.lazy_initialization(conv_states=x.new_empty(batch, x.shape[-1], 0), conv_kernel_size=taps)
    if not layer.is_recurrent_states_initialized[0]:
        layer.lazy_initialization(recurrent_states=_as_kernels_have_it(mixer, _new_state(mixer, batch, x)))
    # Beam search and stock layers leave them in another order.
    if layer.conv_states[0].shape[-1] != taps or not layer.conv_states[0].mT.is_contiguous():
        _replace(layer.conv_states, _latest(layer.conv_states[0], taps).mT)
    state = _as_kernels_have_it(mixer, layer.recurrent_states[0])
    if state.dtype != torch.float32 or not state.is_contiguous():
        state = state.float().contiguous()
        _replace(layer.recurrent_states, _as_kernels_have_it(mixer, state))
    layer.has_previous_state[0] = True
    layer.cumulative_length_linear.add_(tokens)
    return [layer.conv_states[0].mT[:, 1:], state]


def _recording(
    module: nn.Module, mixer: Mixer, runner: Runner, cache: Any, inputs: Inputs, rows: Rows
) -> Tensor:
    """A cache that can be rolled back keeps every row of x, and the state after each late token."""
    index, taps, x = module.layer_idx, module.conv_kernel_size, inputs[0]
    batch, tokens = x.shape[:2]
    require(
        (rows.query_starts.diff() == tokens).all() & (rows.write_slots >= 0).all(),
        "a cache that can be rolled back takes no padding or packing; use a batch of one sequence",
    )
    earlier, saved = cache.get_conv_state(index), cache.get_recurrent_state(index)
    state = _new_state(mixer, batch, x)
    if saved is not None:
        state.copy_(_as_kernels_have_it(mixer, saved))
    states = [_latest(x.mT[..., :0] if earlier is None else earlier, taps - 1), state]
    cache.update_conv_state(x.mT, index, conv_kernel_size=taps)
    kept = min(cache.get_recurrent_states_to_keep(index), tokens - 1)
    results, history = [], []
    for first, end in zip([0, *range(tokens - kept, tokens)], range(tokens - kept, tokens + 1), strict=True):
        own: Any = tuple(each if each is None else each[:, first:end] for each in inputs)
        results.append(mixer.apply(runner, module, module.A_log, own, Sequences(), states))
        history.append(_as_kernels_have_it(mixer, state.clone()))
    cache.update_recurrent_state(history, index)
    return torch.cat(results, 1)


def _forward(
    module: nn.Module,
    mixer: Mixer,
    runner: Runner,
    hidden_states: Tensor,
    cache: Any = None,
    attention_mask: Tensor | None = None,
    **kwargs: Any,
) -> Tensor:
    if module.conv1d.__class__ is not nn.Conv1d:
        raise UnsupportedError(
            f"{module._smforge.name}.conv1d is a {module.conv1d.__class__.__name__} of your own, and "
            "smforge reads only its weights; put adapters on linear layers"
        )
    cache = kwargs.get("cache_params", cache)
    hidden, rows = hidden_states, kwargs.get(KEYWORD) or rows_of(attention_mask, hidden_states)
    if rows.places is not None:
        flat = hidden.flatten(0, 1)
        hidden = torch.empty_like(flat).index_put_((rows.places,), flat).view(hidden.shape)
    z, inputs = _project(module, mixer, hidden)
    if cache is not None and cache.is_recording_past(module.layer_idx):
        y = _recording(module, mixer, runner, cache, inputs, rows)
    else:
        states = (None, None) if cache is None else _cached_states(module, mixer, cache, hidden, inputs[0])
        sequences = Sequences(rows.query_starts, rows.read_slots, rows.write_slots, hidden.shape[1])
        y = mixer.apply(runner, module, module.A_log, inputs, sequences, states)
    y = y if mixer.rule == "gated_delta" else y.flatten(-2)
    out: Tensor = module.out_proj(module.norm(y, z.reshape(y.shape)).flatten(2))
    return out if rows.places is None else out.flatten(0, 1)[rows.places].view(out.shape)


def _norm(module: nn.Module, rule: str, runner: Runner, hidden_states: Tensor, gate: Tensor) -> Tensor:
    side, width = (
        ("after", module.weight.shape[0]) if rule == "gated_delta" else ("before", module.group_size)
    )
    return gated_norm(runner, side, width, module.variance_epsilon, module.weight, hidden_states, gate)


def _mixer_of(module: nn.Module, rule: str) -> Mixer:
    check_activation(module, module.activation)
    if rule == "gated_delta":
        return Mixer(rule, module.num_v_heads, module.num_k_heads, module.head_k_dim, module.head_v_dim)
    limits = step_limits_of(module.time_step_limit)
    return Mixer(rule, module.num_heads, module.n_groups, module.ssm_state_size, module.head_dim, limits)


def serve_recurrent(module: nn.Module, runner: Runner, changes: Changes) -> bool:
    """Gives False if the module is no recurrent layer, gated norm or gated attention that is known here."""
    code = code_of(module)
    if code in _LAYERS:
        changes.set_forward(module, _forward, module, _mixer_of(module, _LAYERS[code]), runner)
    elif code in _NORMS:
        changes.set_forward(module, _norm, module, _NORMS[code], runner)
    elif code in _GATED_ATTENTION:
        changes.set_forward(module, with_served_activations, runner, own_forward(module))
    else:
        return False
    return True
