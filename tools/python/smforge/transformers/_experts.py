"""Takes a quantised checkpoint's experts from transformers' loader, and packs them."""

import re

import torch
from torch import nn
from transformers import PreTrainedModel

from .._models.checkpoint import Checkpoint
from .._models.expert_layers import is_experts, is_transposed, weight_names
from .._models.stored_experts import Shape, StoredProjection, stored_experts
from ..torch import Runner

_TOP_K_KEYS = ("num_experts_per_tok", "top_k_experts")


class ExpertLoader:
    def __init__(self, model: PreTrainedModel, checkpoint: Checkpoint) -> None:
        """Before the weights are loaded."""
        self.ignored_keys: set[str] = set()  # as regular expressions
        self._waiting: list[tuple[str, str, StoredProjection, Shape]] = []
        stored, config = stored_experts(checkpoint), model.config.get_text_config()
        for name, module in model.named_modules():
            for role, attribute in weight_names(module).items() if is_experts(module) else ():
                if (projection := stored.get((int(re.findall(r"\.(\d+)\.", name)[-1]), role))) is None:
                    continue
                weights = module._parameters.pop(attribute).data
                setattr(module, attribute, weights)  # no loader fills this, but some models initialise it
                experts, n, k = (weights.mT if is_transposed(module) else weights).shape
                shape = Shape(
                    experts=experts,
                    n=n,
                    k=k,
                    top_k=next(getattr(config, key) for key in _TOP_K_KEYS if hasattr(config, key)),
                    dtype=model.config.dtype,
                    is_transposed=is_transposed(module),
                )
                self._waiting.append((name, attribute, projection, shape))
                parent = re.sub(r"(\.\d+)?\.\w+$", "", projection.modules()[0])
                self.ignored_keys |= {rf"^{re.escape(each)}\.(?!router)" for each in (name, parent)}

    def load(self, model: nn.Module, runner: Runner, memory: torch.device) -> None:
        while self._waiting:
            name, attribute, projection, shape = self._waiting.pop()
            module = model.get_submodule(name)
            delattr(module, attribute)
            stacks = projection.load(shape, [range(shape.n)], runner, memory)
            module.add_module(f"{projection.role}_stacks", stacks)
