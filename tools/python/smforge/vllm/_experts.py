"""vLLM's layers of experts. Each rank computes whole dot products, so their number changes no bit."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN
from vllm.distributed import tensor_model_parallel_all_gather
from vllm.model_executor.layers.fused_moe.config import RoutedScaleMode
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.linear import LinearBase, RowParallelLinear
from vllm.model_executor.utils import set_weight_attrs

from .._errors import UnsupportedError
from .._models.experts import Activation, gpt_oss_activation, run_experts
from .._models.layers import activation_function
from .._models.routers import FAMILIES, Rule, choose, gemma4_router_input, router_logits, routing_keys
from ..torch import Runner
from ._expert_weights import projection
from ._families import family_of

_ACTIVATION_KEYS = ("mlp_hidden_act", "hidden_activation", "hidden_act")


def _rule(config: Any) -> Rule:
    if (family := FAMILIES.get(name := family_of(config))) is None:
        raise UnsupportedError(f"smforge does not know how {name} chooses its experts; unset SMFORGE_VLLM")
    return family.rule


def _activation(config: Any, moe: Any) -> Activation:
    if moe.activation.value == "swigluoai":
        return gpt_oss_activation(getattr(config, "swiglu_alpha", 1.702), getattr(config, "swiglu_limit", 7))
    name = next(getattr(config, key) for key in _ACTIVATION_KEYS if hasattr(config, key))
    if (function := activation_function(ACT2FN[name])) is None:
        raise UnsupportedError(f"smforge has no kernel for experts with {name}; unset SMFORGE_VLLM")
    return Activation(function, moe.is_act_and_mul)


def _keys(rule: Rule, config: Any, experts: RoutedExperts) -> dict[str, Any]:
    """From the config, as in transformers. vLLM's own classes read some of it otherwise."""
    router = SimpleNamespace(
        norm_topk_prob=getattr(config, "norm_topk_prob", experts.renormalize),
        num_group=getattr(config, "n_group", None),
        topk_group=getattr(config, "topk_group", None),
        routed_scaling_factor=getattr(config, "routed_scaling_factor", 1),
        router_jitter_noise=getattr(config, "router_jitter_noise", 0),
        topk_method=getattr(config, "topk_method", "greedy") if config.model_type == "deepseek_v2" else None,
    )
    return routing_keys(rule, router, experts.top_k)


def _other_routing(rule: Rule, config: Any) -> Iterator[str]:
    """vLLM obeys these keys, and transformers does not. So no choice would equal both stacks'."""
    methods = ("noaux_tc",) if rule.has_bias else ("greedy", "group_limited_greedy")
    known: dict[str, tuple[object, ...]] = {"scoring_func": (rule.scoring,), "topk_method": methods}
    if rule.normalizes is not None:
        known["norm_topk_prob"] = (rule.normalizes,)
    for key, values in known.items():
        if (value := getattr(config, key, None)) not in (None, *values):
            yield f"{key}: {value}, which is not this family's; correct the config"


def _unserved(layer: MoERunner, config: Any, routes_itself: bool) -> Iterator[str]:
    """Each with its cure."""
    moe, experts, rule = layer.moe_config, layer.routed_experts, _rule(config)
    if rule.has_groups:
        yield from _other_routing(rule, config)
    if experts.expert_map_manager.num_fused_shared_experts or moe.require_partial_expert_execution:
        yield "shared or substituted experts among the routed ones; turn that option off"
    if routes_itself and rule.has_bias and experts.e_score_correction_bias is None:
        yield "a router whose bias vLLM leaves out; set topk_method: noaux_tc in the config"
    if routes_itself and isinstance(experts.custom_routing_function, partial):
        yield "a router that vLLM's transformers backend did not recognise; leave out --model-impl"
    if layer.routed_scale_mode is RoutedScaleMode.OUTPUT_FP16_GUARD and moe.in_dtype == torch.float16:
        yield "a residual that vLLM rescales for float16; use --dtype bfloat16"


def _first(result: Any) -> Tensor:
    """A linear layer may also give its bias."""
    return torch.as_tensor(result[0] if isinstance(result, tuple) else result)


class _Served:
    """Takes the place of a MoERunner's forward. It is no module, so vLLM's loaders pass it by."""

    def __init__(self, layer: MoERunner, config: Any, runner: Runner) -> None:
        self.layer, self.runner, self.rule = layer, runner, _rule(config)
        self.activation = _activation(config, layer.moe_config)
        self.keys = _keys(self.rule, config, layer.routed_experts)
        self.rank, self.ranks = layer.moe_config.tp_rank, layer.moe_config.tp_size
        self.shared = self.shared_gate = None
        if layer.shared_experts is not None:
            self._take_shared(layer.shared_experts._layer)
        # Gemma 4's router gives vLLM one of its methods.
        self.router = getattr(layer.routed_experts.custom_routing_function, "__self__", None)

    def _take_shared(self, mlp: nn.Module) -> None:
        """The gate moves into the combining kernel, and the result becomes whole on every rank."""
        self.shared = mlp
        for name in ("expert_gate", "gate"):
            if (gate := mlp._modules.get(name)) is not None:
                self.shared_gate = gate
                setattr(mlp, name, None)
        for linear in mlp.modules():
            if isinstance(linear, RowParallelLinear):
                linear.reduce_results = True

    def _gathered(self, x: Tensor) -> Tensor:
        return x if self.ranks == 1 else torch.as_tensor(tensor_model_parallel_all_gather(x))

    def _activate(self, x: Tensor) -> Tensor:
        return self._gathered(self.activation.apply(self.runner, x))

    def chosen(
        self,
        hidden_states: Tensor,
        topk_ids: Tensor,
        topk_weights: Tensor,
        shared: Tensor | None = None,
        shared_gate: Tensor | None = None,
    ) -> Tensor:
        """The forward where a router of transformers has chosen."""
        experts = self.layer.routed_experts
        share = run_experts(
            self.runner,
            projection(experts, "up"),
            self._activate,
            projection(experts, "down"),
            hidden_states,
            topk_ids,
            topk_weights,
            weighs_input=self.rule.weighs_input,
            shared=None if shared is None else shared.chunk(self.ranks, -1)[self.rank],
            shared_gate=shared_gate,
        )
        return self._gathered(share)

    def forward(self, hidden_states: Tensor, router_logits: Tensor, input_ids: object = None) -> Tensor:
        layer, x = self.layer, hidden_states
        logits = router_logits if layer.gate is None else _first(layer.gate(x))
        bias = layer.routed_experts.e_score_correction_bias if self.rule.has_bias else None
        bias = bias if bias is None or self.rule.keeps_f32 else bias.to(x.dtype)  # as transformers holds it
        scale = None if self.router is None else self.router.per_expert_scale
        weights, ids = choose(self.runner, logits, self.keys, bias, scale)
        shared = None if self.shared is None else self.shared(x)
        if layer.routed_input_transform is None:
            gate = None if self.shared_gate is None else _first(self.shared_gate(x))
            y = self.chosen(x, ids, weights, shared, gate)
        else:
            latent = self.chosen(_first(layer.routed_input_transform(x)), ids, weights)
            y = _first(layer.routed_output_transform(latent))
            y = y if shared is None else y + shared
        is_summed_later = layer.moe_config.skip_final_all_reduce and self.rank > 0
        return torch.zeros_like(y) if is_summed_later else y


def _gate(gate: GateLinear, runner: Runner, x: Tensor) -> Any:
    """GateLinear has kernels of its own for few rows."""
    if gate.weight is None:  # it is packed
        logits = gate.quant_method.apply(gate, x, gate.bias)
    else:
        logits = router_logits(runner, x, gate.weight, gate.bias)
    return (logits, None) if gate.return_bias else logits


def _gemma4_router(router: nn.Module, x: Tensor) -> Tensor:
    return _first(router.proj(gemma4_router_input(router, x)))


def _router(linear: LinearBase, runner: Runner, keys: dict[str, Any], x: Tensor) -> tuple[Tensor, ...]:
    """vLLM takes a router of transformers that derives from nn.Linear for a plain linear layer."""
    logits = router_logits(runner, x, linear.weight, linear.bias)
    return logits, *choose(runner, logits, keys, None)


def prepare(model: nn.Module, model_config: Any, runner: Runner) -> None:
    """Before the weights are loaded, since the routers' take the type that they have in transformers."""
    config = model_config.hf_text_config
    layers = {x: block for block in model.modules() for x in block.children() if isinstance(x, MoERunner)}
    for layer, block in layers.items():
        routes_itself = not hasattr(layer, "_moe_state")
        if unserved := next(_unserved(layer, config, routes_itself), None):
            raise UnsupportedError(
                f"{layer.layer_name}: smforge cannot serve {unserved}, or unset SMFORGE_VLLM"
            )
        served = _Served(layer, config, runner)
        layer.forward = served.forward if routes_itself else served.chosen
        if not routes_itself and isinstance(linear := getattr(block, "router", None), LinearBase):
            linear.forward = partial(_router, linear, runner, served.keys)
        if served.router is not None:
            served.router.forward = partial(_gemma4_router, served.router)
    for gate in model.modules() if layers else ():
        if isinstance(gate, GateLinear):
            gate.forward = partial(_gate, gate, runner)
            if gate.weight is not None:
                dtype = torch.float32 if _rule(config).keeps_f32 else model_config.dtype
                # A plain parameter, since the compiler cannot read the type of vLLM's subclass.
                gate.weight = nn.Parameter(gate.weight.data.to(dtype), requires_grad=False)
                set_weight_attrs(gate.weight, {"weight_loader": gate.weight_loader})
