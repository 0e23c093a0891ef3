"""transformers' routers, experts and the blocks that join them, on smforge's operators."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from transformers.utils.output_capturing import _active_collector

from .._errors import UnsupportedError
from ..torch import Runner
from .changes import Changes, forward_function
from .experts import Activation, Projection, gpt_oss_activation, run_experts
from .layers import activation_function, is_linear
from .packed import PackedStack
from .routers import FAMILIES, Family, Rule, choose, gemma4_router_input, router_logits, routing_keys

Routed = tuple[Tensor, Tensor, Tensor]


def _identify(module: nn.Module) -> tuple[Family | None, str]:
    """The family and the class whose forward the module runs. A subclass may have another."""
    function = forward_function(module)
    home = (getattr(function, "__module__", None) or "").split(".")
    family = FAMILIES.get(home[2]) if home[:2] == ["transformers", "models"] else None
    return family, getattr(function, "__qualname__", "").removesuffix(".forward")


def is_experts(module: nn.Module) -> bool:
    family, name = _identify(module)
    return family is not None and name.endswith("Experts")


def weight_names(experts: nn.Module) -> dict[str, str]:
    return {"up": "gate_up_proj" if getattr(experts, "has_gate", True) else "up_proj", "down": "down_proj"}


def is_transposed(experts: nn.Module) -> bool:
    """Whether its weights are [experts, k, n]. Only Llama 4's class does not say."""
    return bool(getattr(experts, "is_transposed", True))


def _route(module: nn.Module, rule: Rule, runner: Runner, x: Tensor, bias: Tensor | None = None) -> Routed:
    if rule.scoring == "sparse_mixer" and module.training:
        raise UnsupportedError(
            f"{type(module).__name__} draws its experts at random in training; call model.eval(), which "
            "still gives gradients"
        )
    logits = router_logits(runner, x.reshape(-1, x.shape[-1]), module.weight, getattr(module, "bias", None))
    if rule.has_bias and bias is None:
        bias = module.e_score_correction_bias
    weights, ids = choose(runner, logits, routing_keys(rule, module, module.top_k), bias)
    return (weights, logits, ids) if rule.weighs_input else (logits, weights, ids)  # as outputs are recorded


def _route_gemma4(module: nn.Module, rule: Rule, runner: Runner, x: Tensor) -> Routed:
    scaled = gemma4_router_input(module, x)
    if is_linear(module.proj):
        logits = router_logits(runner, scaled, module.proj.weight, None)
    else:  # it is packed, or has an adapter
        logits = module.proj(scaled).float()
    keys = routing_keys(rule, module, module.config.top_k_experts)
    weights, ids = choose(runner, logits, keys, None, module.per_expert_scale)
    # Its router_logits are probabilities, which nothing in the model reads.
    is_recorded = "router_logits" in (_active_collector.get() or ())
    return logits.softmax(-1) if is_recorded else logits, weights, ids


def _projection(module: nn.Module, role: str, name: str) -> Projection:
    bias = getattr(module, f"{name}_bias") if getattr(module, "has_bias", False) else None
    if (stacks := module._modules.get(f"{role}_stacks")) is not None:
        return Projection(stacks, bias, stacks.whole_n)
    weights = getattr(module, name)
    return Projection(weights.mT if is_transposed(module) else weights, bias)


def _by_own_module(module: nn.Module, x: Tensor) -> Tensor:
    """For an activation without a kernel, which the audit then names."""
    if not getattr(module, "has_gate", True):
        return torch.as_tensor(module.act_fn(x))
    gate, up = x.chunk(2, -1)
    return torch.as_tensor(module.act_fn(gate) * up)


def _activation(module: nn.Module, runner: Runner) -> Callable[[Tensor], Tensor]:
    if not hasattr(module, "act_fn"):
        return partial(gpt_oss_activation(module.alpha, module.limit).apply, runner)
    if function := activation_function(module.act_fn):
        return partial(Activation(function, getattr(module, "has_gate", True)).apply, runner)
    return partial(_by_own_module, module)


def _experts(
    module: nn.Module,
    rule: Rule,
    runner: Runner,
    activate: Callable[[Tensor], Tensor],
    hidden_states: Tensor,
    top_k_index: Tensor,
    top_k_weights: Tensor,
    shared: Tensor | None = None,
    shared_gate: Tensor | None = None,
) -> Tensor:
    up, down = (_projection(module, role, name) for role, name in weight_names(module).items())
    return run_experts(
        runner,
        up,
        activate,
        down,
        hidden_states,
        top_k_index,
        top_k_weights,
        weighs_input=rule.weighs_input,
        shared=shared,
        shared_gate=shared_gate,
    )


def _block(module: nn.Module, shared_name: str | None, hidden_states: Tensor) -> Tensor:
    x = hidden_states.reshape(-1, hidden_states.shape[-1])
    _, weights, ids = module.gate(x)
    shared = getattr(module, shared_name)(x) if shared_name else None
    if isinstance(getattr(module, "fc1_latent_proj", nn.Identity()), nn.Identity):
        gate = module.shared_expert_gate(x) if shared_name == "shared_expert" else None
        y = module.experts(x, ids, weights, shared=shared, shared_gate=gate)
    else:
        y = module.fc2_latent_proj(module.experts(module.fc1_latent_proj(x), ids, weights))
        y = y if shared is None else y + shared
    return torch.reshape(y, hidden_states.shape)


def _llama4_block(module: nn.Module, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
    x = hidden_states.reshape(-1, hidden_states.shape[-1])
    weights, logits, ids = module.router(x)
    return module.experts(x, ids, weights, shared=module.shared_expert(x)), logits


def _shared_name(block: nn.Module) -> str | None:
    """None for a shared expert of no width."""
    name = "shared_expert" if hasattr(block, "shared_expert") else "shared_experts"
    return name if getattr(getattr(getattr(block, name), "down_proj", None), "in_features", 1) else None


def serve_experts(module: nn.Module, runner: Runner, changes: Changes) -> bool:
    """Gives False if the module is no router, stack of experts or block that is known here."""
    family, name = _identify(module)
    if isinstance(module, PackedStack):
        changes.set(module, "runner", runner)
    elif family is None:
        return False
    elif name == family.router:
        route = _route_gemma4 if hasattr(module, "proj") else _route
        changes.set_forward(module, route, module, family.rule, runner)
    elif name == family.block and family.rule.weighs_input:
        changes.set_forward(module, _llama4_block, module)
    elif name == family.block:
        changes.set_forward(module, _block, module, _shared_name(module))
    elif is_experts(module):
        if getattr(module, "_is_expert_parallel", False):
            raise UnsupportedError(
                f"{name} is divided among ranks, whose sum would change the bits; load the model without "
                "expert parallelism"
            )
        changes.set_forward(module, _experts, module, family.rule, runner, _activation(module, runner))
    else:
        return False
    return True


def store_rows_contiguously(model: nn.Module) -> None:
    """Weights of [experts, k, n] keep their shape and values, in memory that kernels read without a copy."""
    for module in model.modules():
        if not (is_experts(module) and is_transposed(module)):
            continue
        for name in weight_names(module).values():
            if type(weights := module._parameters.get(name)) is nn.Parameter:
                weights.data = weights.data.mT.contiguous().mT
                if weights.grad is not None:
                    weights.grad = weights.grad.mT.contiguous().mT
