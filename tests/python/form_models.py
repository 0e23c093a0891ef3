"""Small seeded models whose attention has sinks, chunks, spans, wide heads or a window on both sides."""

import copy

import torch
import transformers
from models import VOCABULARY, WINDOW, make

IMAGE, IMAGE_TOKENS = 1, 4  # the placeholder's id, and how many an image takes

_HEADS = {"num_key_value_heads": 2, "head_dim": 32}
_LLAMA4 = _HEADS | {
    "intermediate_size_mlp": 208,
    "attention_chunk_size": 20,
    "no_rope_layers": [1, 0],
    "floor_scale": 16,
    "num_local_experts": 4,
    "interleave_moe_layer_step": 3,
}
_GEMMA4 = _HEADS | {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
    "global_head_dim": 64,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 3.0,
}
DECODERS = {
    "gpt_oss": _HEADS
    | {"sliding_window": WINDOW, "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 64},
    "llama4_text": _LLAMA4,
    "llama4_text+experts": _LLAMA4 | {"interleave_moe_layer_step": 2, "use_qk_norm": False},
    "gemma4_text": _GEMMA4
    | {"global_head_dim": 512, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gemma4_text+shared": _GEMMA4
    | {
        "num_hidden_layers": 4,
        "layer_types": _GEMMA4["layer_types"] * 2,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 24,
        "vocab_size_per_layer_input": VOCABULARY,
    },
    "gemma4_text+experts": _GEMMA4
    | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 48},
}

_TEXT = _HEADS | {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 208,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "eos_token_id": None,
}
_TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_SIGLIP = _TOWER | {"image_size": 28, "patch_size": 14}
# Windows are shorter than an image or a prefix, where the families' masks differ.
_SHORT_WINDOW = {"sliding_window": 3, "layer_types": ["sliding_attention", "full_attention"]}
_PALIGEMMA = {
    "text_config": _TEXT | {"model_type": "gemma"},
    "vision_config": _SIGLIP | {"model_type": "siglip_vision_model"},
    "projection_dim": 128,
    "image_token_index": IMAGE,
}
WITH_IMAGES = {
    "gemma3": {
        "text_config": _TEXT | _SHORT_WINDOW,
        "vision_config": _SIGLIP,
        "mm_tokens_per_image": IMAGE_TOKENS,
        "image_token_index": IMAGE,
    },
    "gemma4": {
        "text_config": _TEXT | _GEMMA4 | _SHORT_WINDOW | {"use_bidirectional_attention": "vision"},
        "vision_config": _TOWER
        | {
            "num_key_value_heads": 2,
            "head_dim": 16,
            "patch_size": 2,
            "pooling_kernel_size": 2,
            "position_embedding_size": 8,
        },
        "image_token_id": IMAGE,
    },
    "paligemma": _PALIGEMMA,
    "paligemma+2": _PALIGEMMA | {"text_config": _TEXT | _SHORT_WINDOW | {"model_type": "gemma2"}},
}
ENCODERS = {
    "modernbert": _TEXT
    | {
        "local_attention": 16,
        "global_attn_every_n_layers": 2,
        "bos_token_id": 1,
        "cls_token_id": 1,
        "sep_token_id": 2,
    },
    "gemma3_text": _TEXT | _SHORT_WINDOW | {"sliding_window": 16, "use_bidirectional_attention": True},
    "mistral": _TEXT | {"sliding_window": 8, "is_causal": False},
}


def decoder(name, dtype=torch.float32, **changes):
    return make(name, dtype, **DECODERS[name] | changes)


def _seeded(loader, name, options, dtype):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name.partition("+")[0], **copy.deepcopy(options))
    model = loader.from_config(config, dtype=dtype, attn_implementation="eager").eval()
    with torch.no_grad():  # norms start as ones, and Gemma 3's projector as zeros
        for parameter in model.parameters():
            if parameter.dim() == 1 or not parameter.any():
                parameter += 0.2 * torch.randn(parameter.shape)
    return model


def with_images(name, dtype=torch.float32):
    return _seeded(transformers.AutoModelForImageTextToText, name, WITH_IMAGES[name], dtype)


def encoder(name, dtype=torch.float32):
    return _seeded(transformers.AutoModel, name, ENCODERS[name], dtype)


def colpali():
    options = {"vlm_config": _PALIGEMMA | {"model_type": "paligemma"}, "embedding_dim": 24}
    return _seeded(transformers.AutoModelForPreTraining, "colpali", options, torch.float32)
