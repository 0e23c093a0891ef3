"""Where the plug-in enters vLLM. A hook that is missed shows no error, so each is checked first."""

import importlib
from functools import cache, partial, reduce, wraps
from typing import Any

import vllm

from .._errors import UnsupportedError

SUPPORTED_RELEASE = "0.36"

_LOADER = "vllm.model_executor.model_loader.base_loader"
_MODEL_CONFIGS = "vllm.model_executor.models.config"
_QWEN3_5 = [
    f"Qwen3_5{size}For{task}" for size in ("", "Moe") for task in ("CausalLM", "ConditionalGeneration")
]
_HOOKS = {
    _LOADER: "BaseModelLoader.create_model BaseModelLoader.load_model",
    "vllm.config": "ModelConfig._verify_quantization VllmConfig._get_quantization_config",
    "vllm.model_executor.model_loader.default_loader": "DefaultModelLoader._prepare_weights",
    "vllm.model_executor.model_loader.reload": "record_metadata_for_reloading",
    "vllm.model_executor.custom_op": "CustomOp.dispatch_forward",
    "vllm.model_executor.layers.fused_moe.routed_experts": "RoutedExperts._get_quant_method",
    "vllm.model_executor.layers.fused_moe.runner.moe_runner": "MoERunner.forward",
    "vllm.model_executor.layers.attention.mla_attention": "unified_mla_attention_with_output",
    "vllm.model_executor.layers.linear": "UnquantizedLinearMethod.apply RowParallelLinear.forward",
    "vllm.model_executor.layers.vocab_parallel_embedding": "UnquantizedEmbeddingMethod.apply",
    _MODEL_CONFIGS: "MambaModelConfig.verify_and_update_config",
    "vllm.transformers_utils.config": "iter_rope_parameters",
    "vllm.v1.attention.backends.registry": "register_backend AttentionBackendEnum.CUSTOM",
}
_GENERIC_CLASSES = {
    "DeepseekV32ForCausalLM": "DeepseekV3ForCausalLM",
    "GlmMoeDsaForCausalLM": "GlmMoeDsaForCausalLM",
}


def _unknown(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"smforge does not know the hooks of vLLM {vllm.__version__}: {what}; install vLLM "
        f"{SUPPORTED_RELEASE}, or unset SMFORGE_VLLM"
    )


def find(module_name: str, name: str) -> Any:
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module_name))
    except (ImportError, AttributeError) as error:
        raise _unknown(f"{module_name}.{name} is missing") from error


@cache
def install() -> None:
    if not vllm.__version__.startswith(f"{SUPPORTED_RELEASE}."):
        raise _unknown("they change with every release")
    for module_name, names in _HOOKS.items():
        for name in names.split():
            find(module_name, name)
    loader = find(_LOADER, "BaseModelLoader")
    create_model, load_model = loader.create_model, loader.load_model

    # Only a worker loads a model, so the other processes never import the rest.
    @wraps(create_model)
    def create_served_model(self: object, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
        from ._model import create

        return create(self, vllm_config, partial(create_model, self, vllm_config, model_config, prefix))

    @wraps(load_model)
    def load_served_model(self: object, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
        from ._model import serve

        return serve(load_model(self, vllm_config, model_config, prefix), vllm_config)

    loader.create_model, loader.load_model = create_served_model, load_served_model
    _refuse_other_loaders(find("vllm.model_executor.model_loader", "_LOAD_FORMAT_TO_MODEL_LOADER"), loader)
    _prepare_recurrent_models()
    # On a GPU vLLM has other classes for these, whose fused kernels pass by every layer.
    for architecture, generic in _GENERIC_CLASSES.items():
        find("vllm", "ModelRegistry").register_model(
            architecture, f"vllm.model_executor.models.deepseek_v2:{generic}"
        )
    # vLLM would refuse a format that it has no kernel for on this device, and requantise fused layers.
    find("vllm.config", "ModelConfig")._verify_quantization = lambda _self: None
    find("vllm.config", "VllmConfig")._get_quantization_config = staticmethod(lambda *_: None)


def _prepare_recurrent_models() -> None:
    """Every process sizes the cache's pages by these, so they cannot wait for a worker."""
    configs = find(_MODEL_CONFIGS, "MambaModelConfig")
    update = configs.verify_and_update_config

    def with_f32_states(vllm_config: Any) -> None:
        if vllm_config.cache_config.mamba_ssm_cache_dtype == "auto":
            vllm_config.cache_config.mamba_ssm_cache_dtype = "float32"
        update(vllm_config)

    configs.verify_and_update_config = staticmethod(with_f32_states)
    # On a GPU, vLLM has other code for Qwen3.5, whose fused kernels no hook reaches.
    for name in _QWEN3_5:
        vllm.ModelRegistry.register_model(name, f"vllm.model_executor.models.qwen3_5:{name}")


def _refuse_other_loaders(loaders: dict[str, Any], base: Any) -> None:
    """A loader that builds the model in its own way would pass by both hooks."""

    def refuse(self: Any, *_arguments: object, **_keywords: object) -> None:
        raise UnsupportedError(
            f"smforge cannot serve a model that {type(self).__name__} loads; use --load-format auto, or "
            "unset SMFORGE_VLLM"
        )

    for loader in loaders.values():
        if loader.load_model is not base.load_model or loader.create_model is not base.create_model:
            loader.load_model = refuse
