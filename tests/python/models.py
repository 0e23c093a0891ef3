"""Small seeded models of every decoder family, and ways to batch the same tokens."""

import copy

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

VOCABULARY, WINDOW = 200, 24
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# A width of 208 is no multiple of a vector, where PyTorch's own activations depend on the batch.
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 208,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
_GROUPED = {"num_key_value_heads": 2}
_HEADS = _GROUPED | {"head_dim": 32}
_WINDOWED = _HEADS | {"sliding_window": WINDOW}
_MIXED = _WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}
_NO_DROPOUT = {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
_MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}}
_YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 16.0,
    "original_max_position_embeddings": 32,
    "llama_4_scaling_beta": 0.1,
}
_CHOICES = _GROUPED | {"num_experts_per_tok": 2}
_EXPERTS = _CHOICES | {"num_local_experts": 6, "intermediate_size": 48}
_NARROW_EXPERTS = _CHOICES | {"num_experts": 6, "moe_intermediate_size": 48}
_DELTA = _HEADS | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 24,
}
_DELTA_EXPERTS = _NARROW_EXPERTS | {"shared_expert_intermediate_size": 80}
_PARTIAL_MROPE = {
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    }
}
RECURRENT_FAMILIES = {
    "qwen3_next": _DELTA | _DELTA_EXPERTS,
    "qwen3_5": _DELTA | _PARTIAL_MROPE,
    "qwen3_5_moe_text": _DELTA | _DELTA_EXPERTS | _PARTIAL_MROPE,
    "granitemoehybrid": _EXPERTS
    | {
        "layer_types": ["linear_attention", "full_attention"],
        "attention_multiplier": 0.2,
        "shared_intermediate_size": 80,
        "mamba_n_heads": 16,
        "mamba_d_state": 24,
        "mamba_chunk_size": 32,
    },
    "nemotron_h": _CHOICES
    | {
        "head_dim": 32,
        "num_hidden_layers": 5,
        "layers_block_type": ["linear_attention", "mlp", "full_attention", "moe", "linear_attention"],
        "mamba_num_heads": 8,
        "mamba_head_dim": 16,
        "n_groups": 2,
        "ssm_state_size": 24,
        "chunk_size": 32,
        "time_step_limit": [0.01, 0.2],
        "n_routed_experts": 6,
        "moe_intermediate_size": 48,
        "moe_shared_expert_intermediate_size": 80,
    },
}
_LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 48,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 48,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
}
_INDEXED = _LATENT | {"index_topk": 20, "index_n_heads": 16, "index_head_dim": 32}
_DEEPSEEK_YARN = {key: x for key, x in _YARN.items() if "llama" not in key} | {
    "mscale": 1.0,
    "mscale_all_dim": 0.7,
}
FAMILIES = {
    **RECURRENT_FAMILIES,
    "llama": _HEADS,
    "smollm3": _GROUPED | {"no_rope_layer_interval": 2},
    "mistral": _WINDOWED,
    "ministral": _MIXED,
    "ministral3": _HEADS | {"rope_parameters": _YARN},
    "qwen2": _MIXED | {"use_sliding_window": True},
    "qwen3": _HEADS,
    "qwen2_vl": _GROUPED | _MROPE,
    "qwen2_5_vl": _GROUPED | _MROPE,
    "qwen3_vl": _HEADS | _MROPE,
    "gemma": _HEADS,
    "gemma2": _MIXED
    | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 20},
    "gemma3_text": _MIXED,
    "gemma3": _MIXED,
    "granite": _GROUPED
    | {
        "attention_multiplier": 0.2,
        "residual_multiplier": 0.3,
        "embedding_multiplier": 3.0,
        "logits_scaling": 1.7,
    },
    "phi": {},
    "phi+qk_layernorm": {"qk_layernorm": True},
    "phi3": _GROUPED | {"sliding_window": WINDOW},
    "glm": _HEADS,
    "glm4": _HEADS,
    "olmo": _GROUPED | {"clip_qkv": 1.0},
    "olmo2": _GROUPED,
    "olmo3": _MIXED,
    "cohere": _GROUPED | {"use_qk_norm": True, "logit_scale": 0.7},
    "cohere2": _MIXED,
    "stablelm": _GROUPED | {"qk_layernorm": True, "use_parallel_residual": True},
    "starcoder2": _GROUPED | {"sliding_window": WINDOW},
    "gpt2": _NO_DROPOUT,
    "gpt_bigcode": _NO_DROPOUT,
    "gptj": {"rotary_dim": 16},
    "gpt_neox": {},
    "opt": {"ffn_dim": 208, "word_embed_proj_dim": 64, "dropout": 0.0, "init_std": 0.08},
    "falcon": {},
    "falcon+grouped": {"new_decoder_architecture": True, "num_kv_heads": 2},
    "deepseek_v2": _LATENT | {"q_lora_rank": None, "rope_parameters": _DEEPSEEK_YARN},
    "deepseek_v3": _LATENT | {"rope_parameters": _DEEPSEEK_YARN, "n_group": 3, "topk_group": 2},
    "deepseek_v32": _INDEXED,
    "glm4_moe_lite": _LATENT | {"rope_interleave": False},
    "glm_moe_dsa": _INDEXED | {"num_hidden_layers": 3, "indexer_types": ["full", "shared", "full"]},
    "mistral4": _LATENT | {"rope_parameters": _YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    "mixtral": _EXPERTS,
    "phimoe": _EXPERTS | {"router_jitter_noise": 0.3, "sliding_window": WINDOW, "lm_head_bias": True},
    "minimax_m2": _EXPERTS | _HEADS,
    "granitemoe": _EXPERTS | {"attention_multiplier": 0.2},
    "granitemoeshared": _EXPERTS | {"attention_multiplier": 0.2, "shared_intermediate_size": 80},
    "olmoe": _CHOICES | {"num_experts": 6, "intermediate_size": 48},
    "qwen2_moe": _NARROW_EXPERTS | {"shared_expert_intermediate_size": 80},
    "qwen2_moe+window": _NARROW_EXPERTS
    | {
        "shared_expert_intermediate_size": 80,
        "use_sliding_window": True,
        "sliding_window": WINDOW,
        "mlp_only_layers": [0],
    },
    "qwen3_moe": _NARROW_EXPERTS | _HEADS | {"norm_topk_prob": True},
    "qwen3_vl_moe": _NARROW_EXPERTS | _HEADS | _MROPE | {"mlp_only_layers": [0]},
    "glm4_moe": _CHOICES
    | _HEADS
    | {
        "n_routed_experts": 6,
        "moe_intermediate_size": 48,
        "n_group": 3,
        "topk_group": 2,
        "routed_scaling_factor": 1.5,
    },
}
_QWEN_TOWER = {"depth": 1, "hidden_size": 32, "num_heads": 2}
_TOWERS = {
    "qwen2_vl": _QWEN_TOWER | {"embed_dim": 32, "hidden_size": 128},
    "qwen2_5_vl": _QWEN_TOWER | {"intermediate_size": 32, "out_hidden_size": 128},
    "qwen3_vl": _QWEN_TOWER
    | {"intermediate_size": 32, "out_hidden_size": 128, "deepstack_visual_indexes": []},
    "gemma3": {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 28,
        "patch_size": 14,
    },
}
_TOWERS["qwen3_5"] = _TOWERS["qwen3_vl"]
_TOWERS["qwen3_vl_moe"] = _TOWERS["qwen3_vl"]


def make(family, dtype=torch.float32, **changes):
    model_type = family.partition("+")[0]
    options = copy.deepcopy(_SIZES | FAMILIES.get(family, {}) | changes)
    loader = transformers.AutoModelForCausalLM
    if model_type in _TOWERS:
        options = {"text_config": options, "vision_config": _TOWERS[model_type]}
        if model_type == "gemma3":
            options |= {"mm_tokens_per_image": 4, "image_token_index": 1}
        loader = transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **options)
    # No Auto class gives Mistral 4's decoder alone.
    build = transformers.Mistral4ForCausalLM._from_config if model_type == "mistral4" else loader.from_config
    model = build(config, dtype=dtype, attn_implementation="eager").eval()
    with torch.no_grad():  # norms start as ones and biases as zeros, which would hide their misuse
        for name, parameter in model.named_parameters():
            if parameter.dim() == 1 or "norm" in name or name.endswith("_bias"):
                parameter += 0.2 * torch.randn(parameter.shape)
            if name.endswith("linear_attn.A_log"):  # or the state would be forgotten within a token
                parameter -= 4
        for name, buffer in model.named_buffers():
            if name.endswith("e_score_correction_bias"):
                buffer += 0.2 * torch.randn(buffer.shape)
    return model


def tokens(length, seed=0):
    return torch.randint(2, VOCABULARY, (length,), generator=torch.Generator().manual_seed(seed))


def in_chunks(model, ids, sizes, cache=None):
    """The logits of one sequence, from a forward pass for each size."""
    logits = []
    for chunk in ids[None].split(sizes, 1):
        output = model(input_ids=chunk, cache=cache, use_cache=True)
        cache = output.cache
        logits.append(output.logits[0])
    return torch.cat(logits)


def padded(sequences, side):
    ids = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_side=side)
    mask = (ids != 0).long()
    return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}


def packed(sequences):
    positions = torch.cat([torch.arange(len(each)) for each in sequences])
    return {"input_ids": torch.cat(sequences)[None], "position_ids": positions[None]}


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype and actual.shape == expected.shape and expected.isfinite().all()
    as_integers = {2: torch.int16, 4: torch.int32}[expected.element_size()]
    differing = (actual.view(as_integers) != expected.view(as_integers)).sum().item()
    assert differing == 0, f"{differing} of {expected.numel()} values differ"


class Calls(TorchDispatchMode):
    """Records every operator's name, and each call of smforge's with a copy of its arguments."""

    def __init__(self):
        super().__init__()
        self.names, self.seen = set(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(str(func))
        if func.namespace == "smforge":
            self.seen.append((func, tree_map_only(torch.Tensor, lambda x: x.detach().clone(), args)))
        return func(*args, **(kwargs or {}))
