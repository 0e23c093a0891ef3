"""How each family chooses its experts. Adding one is a row of FAMILIES."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..torch import Runner, gemm, routing


class Rule(NamedTuple):
    scoring: str = "softmax"
    normalizes: bool | None = False  # None leaves that to norm_topk_prob
    has_groups: bool = False  # and a routed_scaling_factor
    has_bias: bool = False  # for the choice alone
    keeps_f32: bool = False  # transformers loads the router's tensors in f32, whatever the model's type
    weighs_input: bool = False


class Family(NamedTuple):
    """The classes are those of transformers."""

    router: str
    rule: Rule
    block: str | None = None  # which adds a shared expert


_ALWAYS, _ASKED = Rule(normalizes=True), Rule(normalizes=None)
_OF_CHOSEN = Rule("top_softmax")
_DEEPSEEK = Rule("sigmoid", None, has_groups=True, has_bias=True, keeps_f32=True)

FAMILIES = {
    "mixtral": Family("MixtralTopKRouter", _ALWAYS),
    "qwen2_moe": Family("Qwen2MoeTopKRouter", _ASKED, "Qwen2MoeSparseMoeBlock"),
    "qwen3_moe": Family("Qwen3MoeTopKRouter", _ASKED),
    "qwen3_vl_moe": Family("Qwen3VLMoeTextTopKRouter", _ALWAYS),
    "qwen3_next": Family("Qwen3NextTopKRouter", _ASKED, "Qwen3NextSparseMoeBlock"),
    "qwen3_5_moe": Family("Qwen3_5MoeTopKRouter", _ALWAYS, "Qwen3_5MoeSparseMoeBlock"),
    "olmoe": Family("OlmoeTopKRouter", _ASKED),
    "phimoe": Family("PhimoeTopKRouter", Rule("sparse_mixer")),
    "granitemoe": Family("GraniteMoeTopKRouter", _OF_CHOSEN),
    "granitemoeshared": Family("GraniteMoeSharedTopKRouter", _OF_CHOSEN),
    "granitemoehybrid": Family("GraniteMoeHybridTopKRouter", _OF_CHOSEN),
    "gpt_oss": Family("GptOssTopKRouter", _OF_CHOSEN),
    "llama4": Family("Llama4Router", Rule("top_sigmoid", weighs_input=True), "Llama4TextMoe"),
    "gemma4": Family("Gemma4TextRouter", _ALWAYS),
    "minimax_m2": Family("MiniMaxM2TopKRouter", Rule("sigmoid", True, has_bias=True)),
    "mistral4": Family("Mistral4TopkRouter", Rule(normalizes=None, has_groups=True), "Mistral4MoE"),
    "deepseek_v2": Family("DeepseekV2TopkRouter", Rule(has_groups=True, keeps_f32=True), "DeepseekV2Moe"),
    "deepseek_v3": Family("DeepseekV3TopkRouter", _DEEPSEEK, "DeepseekV3MoE"),
    "deepseek_v32": Family("DeepseekV32TopkRouter", _DEEPSEEK, "DeepseekV32MoE"),
    "glm4_moe": Family("Glm4MoeTopkRouter", _DEEPSEEK, "Glm4MoeMoE"),
    "glm4_moe_lite": Family("Glm4MoeLiteTopkRouter", _DEEPSEEK, "Glm4MoeLiteMoE"),
    "glm_moe_dsa": Family("GlmMoeDsaTopkRouter", _DEEPSEEK, "GlmMoeDsaMoE"),
    "nemotron_h": Family("NemotronHTopkRouter", _DEEPSEEK, "NemotronHMoE"),
}


def routing_keys(rule: Rule, router: Any, top_k: int) -> dict[str, Any]:
    """The keywords of `routing`. router has the attributes of transformers' class."""
    normalizes = router.norm_topk_prob if rule.normalizes is None else rule.normalizes
    keys = {"top_k": top_k, "scoring": rule.scoring, "normalize": bool(normalizes)}
    if rule.scoring == "sparse_mixer":  # it takes two, whatever the config says
        keys.update(top_k=2, epsilon=float(router.router_jitter_noise))
    if rule.has_groups:
        keys.update(scale=float(router.routed_scaling_factor))
        method = getattr(router, "topk_method", None)  # only DeepSeek V2 has a choice
        if method != "greedy":
            keys.update(groups=router.num_group, top_groups=router.topk_group, groups_by_max=bool(method))
    return keys


def router_logits(runner: Runner, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """In f32, since logits that are rounded to 16 bits often tie."""
    if weight.dtype == torch.float32 and not torch.is_autocast_enabled(x.device.type):
        return gemm(x.float(), weight, bias, device=runner)
    return gemm(x, weight, bias, out_dtype=torch.float32, device=runner)


def gemma4_router_input(router: nn.Module, x: Tensor) -> Tensor:
    scaled: Tensor = router.norm(x) * router.scale * router.hidden_size**-0.5
    return scaled


def choose(
    runner: Runner, logits: Tensor, keys: dict[str, Any], bias: Tensor | None, scale: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each token's weights and experts."""
    return routing(logits.float(), bias=bias, expert_scale=scale, device=runner, **keys)
