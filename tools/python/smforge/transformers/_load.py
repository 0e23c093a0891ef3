"""Loads a model, quantised or not, and patches it."""

from typing import Any

import torch
import transformers
from transformers.utils import CONFIG_NAME, cached_file

from .._engine import Engine, StrPath
from .._errors import ArgumentError, InputError
from .._models.checkpoint import SIDE_FILES, is_a_quantisers, is_quantised
from .._tensors import dtype_text
from ..torch import Runner
from ..torch._kinds import DTYPES
from ._fp8 import use_fp8_cache
from ._patch import check_family, find_decoder, patch
from ._quantiser import load_packed

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)


def _quantised_config(name_or_folder: StrPath, options: dict[str, Any]) -> str | None:
    """The path of config.json, if it or a file beside it quantises the weights or the cache."""
    if options.get("quantization_config") or options.get("gguf_file"):  # transformers then loads it itself
        return None
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    config_file, *_ = [
        cached_file(name_or_folder, name, _raise_exceptions_for_missing_entries=False, **hub)
        for name in (CONFIG_NAME, *SIDE_FILES)
    ]
    return config_file if config_file and is_quantised(config_file) else None


def _kimi_k2_config(name_or_folder: StrPath, options: dict[str, Any]) -> transformers.PreTrainedConfig | None:
    """Kimi K2 is DeepSeek V3 under a name for which transformers would run the checkpoint's code."""
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    described, _ = transformers.PreTrainedConfig.get_config_dict(name_or_folder, **hub)
    if described.get("model_type") != "kimi_k2":
        return None
    return transformers.DeepseekV3Config.from_dict(
        described | {"model_type": "deepseek_v3", "auto_map": None}
    )


def _loader_for(config: transformers.PreTrainedConfig) -> Any:
    """The class that saved the checkpoint, such as a classifier; else a language model."""
    if getattr(config, "auto_map", None) and config.model_type != "kimi_k25":
        return transformers.AutoModelForCausalLM
    saver = getattr(transformers, next(iter(config.architectures or ()), ""), None)
    if getattr(saver, "config_class", None) is type(config):
        return saver
    is_causal_lm = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal_lm else transformers.AutoModelForImageTextToText


def _refuse_unread_scales(report: dict[str, Any]) -> None:
    if unread := sorted(filter(is_a_quantisers, report["unexpected_keys"])):
        raise InputError(
            f"{unread[0]} is a quantiser's, and no settings say how to read it; fetch the checkpoint again, "
            "with its quantization_config or the file beside its config"
        )


def _wants_fp8(kv_cache_dtype: object, dtype: torch.dtype, by_default: bool) -> bool:
    if kv_cache_dtype == "auto":
        return by_default
    name = dtype_text(kv_cache_dtype)
    chosen = DTYPES.get(name) or getattr(torch, name, None)
    if chosen not in (torch.float8_e4m3fn, dtype):
        raise ArgumentError(f"kv_cache_dtype is {name}; give auto, fp8, or the model's own {dtype}")
    return bool(chosen == torch.float8_e4m3fn)


def from_pretrained(
    name_or_folder: StrPath,
    device: object = None,
    dtype: torch.dtype | str = "auto",
    *,
    kv_cache_dtype: torch.dtype | str = "auto",
    engine: Engine | StrPath | None = None,
    cpu_threads: int | None = None,
    self_check: bool | None = None,
    allow_missed: bool = False,
    **options: Any,
) -> transformers.PreTrainedModel:
    """Loads a model onto the device, and patches it. Other options go to transformers' loader.

    Quantised weights stay so, packed for this device and dtype. The cache is by default the checkpoint's.
    """
    wants_report = options.pop("output_loading_info", False)
    if options.get("quantization_config") is None:  # None would replace the checkpoint's own
        options.pop("quantization_config", None)
    if not options.keys() & {"config", "gguf_file"} and (kimi := _kimi_k2_config(name_or_folder, options)):
        options["config"] = kimi
    given = options.get("config")
    config = given or transformers.AutoConfig.from_pretrained(name_or_folder, **options)
    check_family(config)  # before any weight is downloaded
    loader = _loader_for(config)
    place = str(device) if str(device).startswith("cuda") else "cpu"
    checkpoint = None
    if config_file := _quantised_config(name_or_folder, options):
        # A config that was read here has taken the options that name its attributes.
        others = {
            key: x for key, x in options.items() if key != "config" and (given or not hasattr(config, key))
        }
        runner, memory = Runner(device, engine, cpu_threads, self_check), torch.empty(0, device=place).device
        model, report = load_packed(
            loader, name_or_folder, config, config_file, runner, memory, others | {"dtype": dtype}
        )
        checkpoint = model.hf_quantizer.checkpoint
    else:
        model, report = loader.from_pretrained(
            name_or_folder, dtype=dtype, output_loading_info=True, **options
        )
        _refuse_unread_scales(report)
    if place != "cpu":
        model.to(place)
    if _wants_fp8(kv_cache_dtype, model.dtype, checkpoint is not None and checkpoint.has_fp8_cache):
        use_fp8_cache(find_decoder(model), checkpoint)
    patch(
        model,
        device,
        engine=engine,
        cpu_threads=cpu_threads,
        self_check=self_check,
        allow_missed=allow_missed,
    )
    return (model, report) if wants_report else model
