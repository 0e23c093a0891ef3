"""What a model's experts do, in the terms of a plan."""

import inspect

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import smforge.torch

TOKENS = 64
ROUTING_KEYS = ("top_k", "scoring", "groups", "top_groups", "groups_by_max", "normalize", "scale", "epsilon")


def block_of(model):
    return next((module for module in model.modules() if hasattr(module, "experts")), None)


class Answer(TorchFunctionMode):
    """Gives these logits in place of any linear layer's result."""

    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return self.logits.clone() if function is functional.linear else function(*args, **(kwargs or {}))


def route(model, logits):
    """The weight that the model's own router gives each expert, and 0 for those that it does not choose."""
    block = block_of(model)
    router = getattr(block, "gate", None) or block.router
    for module in router.modules():
        vars(module).pop("forward", None)
        for name, weight in module.named_parameters(recurse=False):
            setattr(module, name, torch.nn.Parameter(torch.ones(weight.shape[-1:])))
    if hasattr(router, "e_score_correction_bias"):
        router.e_score_correction_bias = torch.zeros(())
    bias = [0] * ("e_score_correction_bias" in inspect.signature(router.forward).parameters)
    with Answer(logits), torch.no_grad():
        results = router(torch.ones(len(logits), model.config.hidden_size), *bias)
    if len(results) == 2:  # Llama 4 gives every expert's weight
        return results[0]
    return torch.zeros_like(logits).scatter(1, results[2], results[1])


def assert_routes_alike(model, op):
    logits = torch.randn(TOKENS, op["experts"])
    weights, ids = smforge.torch.routing(logits, **{key: op[key] for key in ROUTING_KEYS})
    torch.testing.assert_close(torch.zeros_like(logits).scatter(1, ids.long(), weights), route(model, logits))


def experts_of(model, gemms):
    if not block_of(model):
        return {}
    experts = gemms["router"]["n"]
    top_k = int((route(model, torch.randn(1, experts)) != 0).sum())
    choices = {"experts": experts, "top_k": top_k}
    return {
        "routing": choices | {"dtype": "f32"},
        "grouped_up": gemms["expert_up"] | choices | {"grouping": "by_token"},
        "grouped_down": gemms["expert_down"] | choices | {"grouping": "by_choice"},
        "combine": {"width": gemms["expert_down"]["n"], "top_k": top_k},
    }


def apply_gate(experts, up):
    if type(experts).__name__ == "Llama4TextExperts":
        gate, factor = up.chunk(2, dim=-1)
        return experts.act_fn(gate) * factor
    return experts._apply_gate(up) if hasattr(experts, "gate_up_proj") else experts.act_fn(up)
