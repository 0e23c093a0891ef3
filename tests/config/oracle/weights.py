"""A model at full size without its matrices, and the GEMMs that their shapes make."""

import collections
import re

import torch
import transformers

SMALL = 1 << 17  # values in a tensor that is worth having for real

# The last parts of the names of weights that make up each GEMM. The first that fits counts.
GEMMS = {
    "recurrent_in": r"in_proj(_qkvz|_qkv|_z)?",
    "recurrent_gates": r"in_proj_(ba|b|a)",
    "recurrent_out": r"(linear_attn|mamba|mixer)\.out_proj",
    "qkv_a": r"q_a_proj|kv_a_proj_with_mqa",
    "q_b": r"q_b_proj",
    "kv_b": r"kv_b_proj",
    "indexer_q": r"wq_b",
    "indexer_k": r"wk",
    "indexer_weights": r"weights_proj",
    "qkv": r"[qkv]_proj|qkv_proj|c_attn|query_key_value|Wqkv|self\.(query|key|value)",
    "attn_out": r"o_proj|out_proj|(self_)?(attn|attention|attention\.output)\.(c_proj|dense|Wo)",
    "router": r"gate|router|router\.proj",
    "expert_up": r"experts\.(gate_)?up_proj",
    "expert_down": r"experts\.down_proj",
    "expert_project_in": r"fc1_latent_proj",
    "expert_project_out": r"fc2_latent_proj",
    "shared_expert_up": r"shared_experts?\.(gate|up)_proj|shared_mlp\.input_linear",
    "shared_expert_down": r"shared_experts?\.down_proj|shared_mlp\.output_linear",
    "shared_expert_gate": r"shared_expert_gate",
    "mlp_up": r"(gate|up|gate_up)_proj|c_fc|fc1|fc_in|dense_h_to_4h|intermediate\.dense|Wi",
    "mlp_down": r"down_proj|c_proj|fc2|fc_out|dense_4h_to_h|output\.dense|Wo",
    "layer_input_project": r"per_layer_model_projection",
    "layer_input_gate": r"per_layer_input_gate",
    "layer_input_out": r"per_layer_projection",
    "lm_head": r"lm_head|embed_out",
    "project_in": r"project_in",
    "project_out": r"project_out",
}
NO_GEMMS = r"embed|\bw[tp]e\b|conv1d|bias|norm|pooler|cls\.|lm_head\.dense"


def role_of(name):
    name = name.removesuffix(".weight")
    return next((role for role, ends in GEMMS.items() if re.search(rf"(^|\.)({ends})$", name)), None)


def build(config):
    config._attn_implementation = "eager"
    is_encoder = "bert" in config.model_type and not getattr(config, "is_decoder", False)
    has_head = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_encoder
    with torch.device("meta"):
        maker = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
        model = maker.from_config(config, dtype=torch.float32).eval()
        if not has_head and not is_encoder:  # the text part of a multimodal model, whose head is outside it
            model.lm_head = torch.nn.Linear(*reversed(model.embed_tokens.weight.shape))
    for module in model.modules():
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        if own and all(weight.numel() < SMALL for weight in module.parameters(recurse=False)):
            model._init_weights(module.to_empty(device="cpu", recurse=False))
    return model


def matrix_shape(module, weight):
    n, k = weight.shape[-2:]
    is_transposed = getattr(module, "is_transposed", False) or type(module).__name__ == "Llama4TextExperts"
    return (k, n) if is_transposed or isinstance(module, transformers.Conv1D) else (n, k)


def suffix_of(attention):
    """Gemma 4's sliding layers have heads, and so operations, of their own."""
    return "_sliding" if hasattr(attention, "use_alternative_attention") and attention.is_sliding else ""


def name_in_layer(model, path, role):
    """The operation that takes a role in the layer which holds the module at that path."""
    holder = model.get_submodule(path.rpartition(".")[0])
    if role == "qkv" and hasattr(holder, "kv_b_proj"):
        return "q_b"
    if role == "qkv" and getattr(holder, "is_kv_shared_layer", False):
        role = "query"
    if role.startswith("mlp") and "Gemma4" in type(holder).__name__:
        return role if holder.intermediate_size == model.config.intermediate_size else f"wide_{role}"
    return role + suffix_of(holder)


def gemms_of(model):
    """Weights that one layer applies to the same input are one GEMM. No matrix may be left over."""
    layers = collections.defaultdict(dict)
    for path, module in model.named_modules():
        for own_name, weight in module.named_parameters(recurse=False):
            role = role_of(f"{path}.{own_name}")
            if weight.dim() < 2:
                continue
            if not role:
                assert re.search(NO_GEMMS, f"{path}.{own_name}"), f"no operation multiplies {path}.{own_name}"
                continue
            n, k = matrix_shape(module, weight)
            index = "".join(re.findall(r"\d+\.", path)[:1])
            layers[name_in_layer(model, path, role)].setdefault(index, {"n": 0, "k": k})["n"] += n
    gemms = {}
    for role, shapes in layers.items():
        gemms[role], *others = shapes.values()
        assert all(other == gemms[role] for other in others)
    for part in ("up", "down"):  # a shared expert is a dense MLP, unless that has another width
        shared = gemms.get(f"shared_expert_{part}")
        if shared and gemms.setdefault(f"mlp_{part}", shared) == shared:
            del gemms[f"shared_expert_{part}"]
    return gemms
