"""Loads a quantised checkpoint. transformers reads its dense tensors, and this packs the others."""

import copy
import logging
import re
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._errors import InputError, UnsupportedError
from .._models.checkpoint import Checkpoint
from .._models.latent import held_dense
from .._models.layers import fused_width, is_linear
from .._models.packed import PackedLinear
from ..torch import Runner
from ..torch._packed import pack_for, packed_operation
from ._experts import ExpertLoader

_METHOD = "smforge"
_log = logging.getLogger("smforge")


@register_quantization_config(_METHOD)
class Request(QuantizationConfigMixin):
    """Stands in for the checkpoint's own settings while it loads, so that transformers calls Quantiser."""

    def __init__(self, config_file: str, quant_method: str = _METHOD) -> None:
        self.config_file, self.quant_method = config_file, quant_method


def _sizes(layer: nn.Module | None) -> tuple[int, int] | None:
    """k and n, if it is a linear layer."""
    if isinstance(layer, Conv1D):
        return layer.nx, layer.nf
    return (layer.in_features, layer.out_features) if layer is not None and is_linear(layer) else None


@register_quantizer(_METHOD)
class Quantiser(HfQuantizer):
    is_trainable = is_compileable = True  # adapters train
    checkpoint: Checkpoint

    def is_serializable(self) -> bool:
        """transformers' refusal sends the user to the log for the reason."""
        _log.warning("smforge's packed weights cannot be saved, but an adapter can; keep their checkpoint")
        return False

    def _process_model_before_weight_loading(self, model: PreTrainedModel, **context: Any) -> None:
        self.checkpoint = checkpoint = Checkpoint(
            self.quantization_config.config_file, context["checkpoint_files"]
        )
        self._layers: dict[str, tuple[str, str]] = {}  # each module's name in the model, and its operation
        renamings = [each for each in get_model_conversion_mapping(model) if isinstance(each, WeightRenaming)]
        modules, expected = dict(model.named_modules()), model.state_dict()

        def renamed(key: str) -> str:
            return str(rename_source_key(key, renamings, [], model.base_model_prefix, expected)[0])

        taken = {renamed(name) for name in checkpoint.attention_scales}
        for stored, keys in checkpoint.linear_formats().items():
            name = renamed(f"{stored}.weight").removesuffix(".weight")
            parent, _, last = name.rpartition(".")
            if parent not in modules:  # such as a draft head; transformers reports its tensors as unexpected
                continue
            if (sizes := _sizes(modules.get(name))) is None:
                raise UnsupportedError(
                    f"{checkpoint.names(stored)[0]} belongs to no linear layer of {type(model).__name__}; "
                    "use a checkpoint that quantises only those"
                )
            whole_n = fused_width(last, modules[parent]._modules)
            self._layers[stored] = (
                name,
                packed_operation(sizes[1], sizes[0], whole_n, model.config.dtype, keys),
            )
            model.set_submodule(name, PackedLinear(*sizes, modules[name].bias))
            taken |= {f"{name}.{each.rpartition('.')[2]}" for each in checkpoint.names(stored)}
            taken |= {*checkpoint.names(stored), *map(renamed, checkpoint.names(stored))}
            if model.all_tied_weights_keys.pop(f"{name}.weight", None):  # the head has weights of its own
                model.config.tie_word_embeddings = False
        self._experts = ExpertLoader(model, checkpoint)
        ignored = set(model._keys_to_ignore_on_load_unexpected or ()) | self._experts.ignored_keys
        model._keys_to_ignore_on_load_unexpected = ignored | {f"^{re.escape(name)}$" for name in taken}

    def pack(self, model: PreTrainedModel, runner: Runner, memory: torch.device) -> None:
        runner.prepare(memory, [operation for _, operation in self._layers.values()])
        for stored, (name, operation) in self._layers.items():
            layers = [self.checkpoint.tensors(stored)]
            packed = pack_for(operation, layers, self.checkpoint.checkpoint_format, memory, runner.name)
            model.get_submodule(name).hold(packed, runner)
            if name.endswith(".kv_b_proj"):
                model.set_submodule(name, held_dense([model.get_submodule(name)]))
        self._experts.load(model, runner, memory)


def load_packed(
    loader: Any,
    name_or_folder: object,
    config: PreTrainedConfig,
    config_file: str,
    runner: Runner,
    memory: torch.device,
    options: dict[str, Any],
) -> tuple[PreTrainedModel, dict[str, Any]]:
    """Also gives transformers' report on the tensors."""
    if options.get("device_map") is not None:
        raise UnsupportedError("quantised weights are packed for one device; pass device, not device_map")
    settings, config = getattr(config, "quantization_config", None), copy.deepcopy(config)
    config.quantization_config = Request(config_file).to_dict()
    model, report = loader.from_pretrained(name_or_folder, config=config, output_loading_info=True, **options)
    if missing := report["missing_keys"]:
        raise InputError(
            f"{min(missing)} is missing, and {type(model).__name__} would get random values for it; fetch "
            "the checkpoint again, and check that the config is its own"
        )
    if settings is None:
        del model.config.quantization_config
    else:
        model.config.quantization_config = settings
    model.hf_quantizer.pack(model, runner, memory)
    for inner in model.modules():
        if isinstance(inner, PreTrainedModel):  # so that it too refuses to be saved
            inner.hf_quantizer = model.hf_quantizer
    return model, report
