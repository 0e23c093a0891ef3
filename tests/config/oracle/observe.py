"""What transformers' own class does with a config, in the terms of `smforge plan --json`.

The model is built at full size without its matrices, and run on three tokens. Each linear layer answers with
one fixed row for every token, and attention only records its arguments. No shape comes from a key.
"""

import collections
import copy
import inspect
import math
import re
from pathlib import Path

import torch
import transformers
from experts import apply_gate, block_of, experts_of
from mixers import first_with, latent_of, recurrent_of
from torch.nn import functional
from weights import build, gemms_of, matrix_shape, role_of, suffix_of

import smforge.torch

TOKENS = 3
TOKEN_LIMIT = 8192  # a plan's default
FUNCTIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
    "relu2": lambda x: functional.relu(x) ** 2,
}
DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
ALIASES = {"kimi_k2": "deepseek_v3"}  # which transformers reads only inside Kimi K2.5
RELEASED_IN_BF16 = ("gpt_oss", "minimax_m2")  # their configs name no type


class Run:
    """One forward pass, and what the layers were given in it."""

    def __init__(self, model):
        self.attention_calls = []
        self.inputs, self.outputs = {}, collections.defaultdict(dict)
        for path, module in model.named_modules():
            self.stand_in_for(path, module)
        transformers.AttentionInterface.register("record", self.record_attention)
        transformers.AttentionMaskInterface.register("record", lambda mask_function, **_: mask_function)
        has_interface = hasattr(inspect.getmodule(model), "ALL_ATTENTION_FUNCTIONS")
        if has_interface and not getattr(model.base_model, "use_alibi", False):
            model.config._attn_implementation = "record"
        with torch.no_grad():
            getattr(model, "model", model.base_model)(
                torch.full((1, TOKENS), 5), use_cache=False, output_hidden_states=True
            )

    def stand_in_for(self, path, module):
        def answer(x, *_, **__):
            is_table = isinstance(module, torch.nn.Embedding)
            width = module.weight.shape[1] if is_table else matrix_shape(module, module.weight)[0]
            row = 2 * torch.randn(width)
            self.inputs[role_of(path)] = x
            self.outputs[role_of(path)][path.rpartition(".")[2]] = row
            return row.expand(*(x.shape if is_table else x.shape[:-1]), width).clone()

        if isinstance(module, (torch.nn.Linear, torch.nn.Embedding, transformers.Conv1D)):
            module.forward = answer
        elif hasattr(module, "self_attn") and hasattr(module, "experts"):  # Gemma 4's layer holds its own
            module.enable_moe_block = False
        elif hasattr(module, "experts"):
            module.forward = lambda x: (x, None) if re.match("GptOss|Llama4", type(module).__name__) else x
        elif hasattr(module, "A_log"):
            module.forward = lambda hidden_states, *_, **__: hidden_states
        elif path.endswith(".indexer"):
            module.forward = lambda **_: torch.zeros(1, TOKENS, 1, dtype=torch.int32)

    def record_attention(self, module, query, key, value, mask, **arguments):
        self.attention_calls.append((module, query, key, mask, arguments))
        return torch.ones(*query.shape[:3], value.shape[3]).transpose(1, 2), None


def reach_of(mask, last):
    """By bisection, how many positions the token at that one sees, up to itself; 0 for all."""

    def sees(position):
        return bool(mask(*torch.tensor([0, 0, last, position])))

    if mask is None or sees(0):
        return 0
    hidden, seen = 0, last
    while seen - hidden > 1:
        middle = (hidden + seen) // 2
        hidden, seen = (hidden, middle) if sees(middle) else (middle, seen)
    return last - hidden


def locality_of(mask):
    """A window moves with the token. A chunk stays, and its last token sees all of it."""
    late = 1 << 30
    reach = reach_of(mask, late)
    if reach == reach_of(mask, late + 1):
        return {"window": reach, "chunk": 0}
    return {"window": 0, "chunk": reach_of(mask, late - reach)}


def attention_of(calls):
    ops = {}
    has_full = any(not reach_of(call[3], 1 << 30) for call in calls)
    for module, query, key, mask, arguments in calls:
        locality = locality_of(mask)
        kind = "_sliding" if locality["window"] else "_chunked" if locality["chunk"] else ""
        keys = {"kv_heads": key.shape[1], "head_dim": query.shape[3]}
        ops[f"attention{kind if has_full else ''}"] = (keys | locality) | {
            "heads": query.shape[1],
            "scale": scale_of(module, query, arguments),
            "softcap": arguments.get("softcap") or 0,
            "causal": mask is not None and not mask(*torch.tensor([0, 0, 0, 1])),
            "sinks": arguments.get("s_aux") is not None,
        }
        ops[f"cache_write{suffix_of(module)}"] = keys
        ops |= rotary_of(module, query, key) | head_norms_of(module, query, key)
    return ops


def scale_of(module, query, arguments):
    if type(module).__name__ == "OPTAttention":  # it scales q itself
        return module.scaling
    return arguments.get("scaling") or 1 / math.sqrt(query.shape[3])


def rotary_of(module, query, key):
    """All tokens had the same q, so values that differ have turned. A turn keeps the length of each pair."""
    first, last = query[0, :, 0], query[0, :, -1]
    turned = (first != last).any(dim=0).nonzero()
    if len(turned) == 0:
        return {}
    size = int(turned.max()) // 2 * 2 + 2
    if hasattr(module, "use_alternative_attention"):  # Gemma 4's tables turn some pairs by no angle
        size = query.shape[3]
    lengths = [q[:, :size].reshape(len(q), -1, 2).norm(dim=2) for q in (first, last)]
    shape = {"heads": query.shape[1], "kv_heads": key.shape[1], "head_dim": query.shape[3]}
    layout = {"rotary_dim": size, "interleaved": torch.allclose(*lengths, atol=1e-4)}
    return {f"rotary{suffix_of(module)}": shape | layout}


def norm_of(module, width=None):
    weight = getattr(module, "weight", None)
    shape = getattr(module, "normalized_shape", (width,)) if weight is None else weight.shape
    signs = torch.tensor([1.0, -1.0]).repeat(math.prod(shape) // 2).reshape(shape)
    plus_one = weight is not None and not weight.any()
    with torch.no_grad():
        return {
            "width": shape[-1],
            "type": "layer" if module(signs + 5).mean() < 0.5 else "rms",
            "epsilon": (1e-12 / module(1e-12 * signs).max().item()) ** 2,
            "weight_plus_one": plus_one,
            "weight_per_head": len(shape) > 1,
        }


def head_norms_of(attention, query, key):
    norms = {}
    for path, module in attention.named_modules():
        sides = re.match(r"([qk]+)_(layer)?norm", path)
        for side in sides[1] if sides and type(module).__name__.endswith("Norm") else "":
            _, heads, _, head_dim = (query if side == "q" else key).shape
            norm = norms[f"{side}_norm{suffix_of(attention)}"] = norm_of(module, head_dim) | {"heads": 1}
            if norm["width"] == head_dim:
                norm["heads"] = heads
                norm["weight_per_head"] |= ".norms." in path
    return norms


def norms_of(model):
    inner = r"attn\.|attention\.[qk]|mamba\.|mixer\."
    modules = (module for path, module in model.named_modules() if not re.search(inner, path))
    norm = next(module for module in modules if type(module).__name__.endswith("Norm"))
    norms = {"norm": norm_of(norm) | {"heads": 1}}
    if holder := first_with(model, "per_layer_projection_norm"):
        norms["layer_input_norm"] = norm_of(holder.per_layer_projection_norm) | {"heads": len(holder.layers)}
    return norms


def activation_of(up, down):
    """The function, if one of ours, that turns the results of up into the input of down."""
    is_gated = len(up) == 2 * len(down)
    gate, factor = up.chunk(2) if is_gated else (up, 1)
    errors = {name: (function(gate) * factor - down).abs().max() for name, function in FUNCTIONS.items()}
    best = min(errors, key=errors.get)
    return {"width": len(down), "function": best, "gated": is_gated} if errors[best] < 2e-5 else None


def clamped_swiglu_of(experts, width):
    up = 8 * torch.randn(1, width)
    fields = {"function": "swiglu_oai", "gated": True, "limit": experts.limit, "interleaved": True}
    torch.testing.assert_close(smforge.torch.activation(up, **fields), apply_gate(experts, up))
    return fields | {"width": width // 2}


def activations_of(model, run, gemms):
    found = {}
    if "mlp_down" in run.inputs:
        up = torch.cat([row for _, row in sorted(run.outputs["mlp_up"].items())])
        last = activation_of(up, run.inputs["mlp_down"].flatten(0, -2)[0])
        for name, gemm in (("activation", "mlp_down"), ("wide_activation", "wide_mlp_down")):
            found[name] = last and gemm in gemms and last | {"width": gemms[gemm]["k"]}
        if "layer_input_out" in gemms:
            found["layer_input_activation"] = last | {"width": gemms["layer_input_out"]["k"]}
    experts = getattr(block_of(model), "experts", None)
    for name, gemm in (("expert", "expert_up"), ("shared_expert", "shared_expert_up"), ("", "mlp_up")):
        name = f"{name}_activation".lstrip("_")
        if hasattr(experts, "alpha") and gemm in gemms:
            found[name] = clamped_swiglu_of(experts, gemms[gemm]["n"])
        elif experts and gemm in gemms and name not in found:
            up = 2 * torch.randn(1, gemms[gemm]["n"])
            found[name] = activation_of(up[0], apply_gate(experts, up)[0])
    if "shared_expert_down" in run.inputs and not experts:
        up = run.outputs["shared_expert_up"]["input_linear"]
        found["activation"] = activation_of(up, run.inputs["shared_expert_down"].flatten(0, -2)[0])
    return {name: activation for name, activation in found.items() if activation}


def output_gate_of(run):
    """Attention gave ones, so what reaches the next GEMM is the gate's function alone."""
    gated = run.inputs["attn_out"].flatten(0, -2)[0] if run.attention_calls else torch.ones(1)
    if (gated == 1).all():
        return {}
    heads = run.attention_calls[-1][1].shape[1]
    torch.testing.assert_close(
        gated, run.outputs["qkv"]["q_proj"].view(heads, 2, -1)[:, 1].sigmoid().flatten()
    )
    return {"attention_gate": {"width": len(gated), "function": "sigmoid", "gated": True}}


def attention_without_interface(model):
    """Models with ALiBi build their own masks, so their attributes must tell."""
    module = next(module for module in model.modules() if type(module).__name__.endswith("Attention"))
    heads = model.config.num_attention_heads
    scale = getattr(module, "softmax_scale", None) or module.head_dim**-0.5
    shape = {"heads": heads, "kv_heads": heads, "head_dim": module.head_dim}
    return {
        "attention": shape | {"window": 0, "scale": scale, "softcap": 0, "causal": True},
        "cache_write": {"kv_heads": heads, "head_dim": module.head_dim},
    }


def config_of(folder: Path) -> transformers.PreTrainedConfig:
    """As the class that saved the weights reads it, where transformers has that class."""
    keys, _ = transformers.PreTrainedConfig.get_config_dict(folder)
    model_type = keys.pop("model_type")
    if model_type in ALIASES:
        config = transformers.AutoConfig.for_model(ALIASES[model_type], **copy.deepcopy(keys))
    else:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    saved_by = getattr(transformers, (config.architectures or ["?"])[0], None)
    if saved_by is None or saved_by.config_class is type(config):
        return config
    return saved_by.config_class(**keys)


def observe(folder):
    """Gives the model, and each operation's fields by its name."""
    torch.manual_seed(0)
    outer = config_of(folder)
    config = outer.get_text_config()
    if config.model_type != outer.model_type and outer.model_type in ("paligemma", "colpali"):
        config.use_bidirectional_attention = None  # the wrapper's own mask overrides it
    usual_dtype = torch.bfloat16 if config.model_type in RELEASED_IN_BF16 else torch.float16
    shared = {"dtype": DTYPES[outer.dtype or config.dtype or usual_dtype]}
    for key in ("max_position_embeddings", "max_seq_len"):
        if hasattr(config, key):
            shared["max_context"] = getattr(config, key)
    model = build(config)
    ops = gemms_of(model)
    run = Run(model)
    ops |= activations_of(model, run, ops) | norms_of(model) | output_gate_of(run)
    if ops.pop("kv_b", None):
        ops |= latent_of(model, run, norm_of)
    elif "qkv" in ops:
        ops |= attention_of(run.attention_calls) or attention_without_interface(model)
    ops |= recurrent_of(model, ops) | experts_of(model, ops)
    if hasattr(outer, "vlm_config"):  # ColPali
        ops["project_out"] = {"n": outer.embedding_dim, "k": ops.pop("lm_head")["k"]}
        ops["embedding_norm"] = {"width": outer.embedding_dim, "dtype": "f32"}
    choices = ops.get("routing", {}).get("top_k", 1)
    ops.get("expert_activation", {})["max_tokens"] = TOKEN_LIMIT * choices
    return model, {name: shared | fields for name, fields in ops.items()}
