"""What transformers' own class does with a config, in the terms of `smforge plan --json`.

The model is built at full size without its matrices, and run on three tokens. Each linear layer answers with
one fixed row for every token, and attention only records its arguments. No shape comes from a key.
"""

import collections
import inspect
import json
import math
import re
from pathlib import Path

import torch
import transformers
from torch.nn import functional

TOKENS = 3
SMALL = 1 << 17  # values in a tensor that is worth having for real

# The last parts of the names of weights that make up each GEMM.
GEMMS = {
    "qkv": r"[qkv]_proj|qkv_proj|c_attn|query_key_value|Wqkv|self\.(query|key|value)",
    "attn_out": r"o_proj|out_proj|(self_)?(attn|attention|attention\.output)\.(c_proj|dense)",
    "router": r"gate|router",
    "expert_up": r"experts\.gate_up_proj",
    "expert_down": r"experts\.down_proj",
    "shared_expert_up": r"shared_expert\.(gate|up)_proj|shared_mlp\.input_linear",
    "shared_expert_down": r"shared_expert\.down_proj|shared_mlp\.output_linear",
    "mlp_up": r"(gate|up|gate_up)_proj|c_fc|fc1|fc_in|dense_h_to_4h|intermediate\.dense",
    "mlp_down": r"down_proj|c_proj|fc2|fc_out|dense_4h_to_h|output\.dense",
    "lm_head": r"lm_head|embed_out",
    "project_in": r"project_in",
    "project_out": r"project_out",
}
FUNCTIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
}
DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
RELEASED_IN_BF16 = ("gpt_oss", "minimax_m2")  # their configs name no type


def role_of(name):
    name = name.removesuffix(".weight")
    return next((role for role, ends in GEMMS.items() if re.search(rf"(^|\.)({ends})$", name)), None)


def build(config):
    config._attn_implementation = "eager"
    is_encoder = "bert" in config.model_type and not config.is_decoder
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
    is_transposed = isinstance(module, transformers.Conv1D) or getattr(module, "is_transposed", False)
    return (k, n) if is_transposed else (n, k)


def gemms_of(model):
    """Weights that one layer applies to the same input are one GEMM."""
    layers = collections.defaultdict(dict)
    for path, module in model.named_modules():
        for own_name, weight in module.named_parameters(recurse=False):
            role = role_of(f"{path}.{own_name}")
            if role and weight.dim() > 1:
                n, k = matrix_shape(module, weight)
                layer = layers[role].setdefault("".join(re.findall(r"\d+\.", path)[:1]), {"n": 0, "k": k})
                layer["n"] += n
    gemms = {}
    for role, shapes in layers.items():
        gemms[role], *others = shapes.values()
        assert all(other == gemms[role] for other in others)
    for part in ("up", "down"):  # a shared expert is a dense MLP, unless that has another width
        shared = gemms.get(f"shared_expert_{part}")
        if shared and gemms.setdefault(f"mlp_{part}", shared) == shared:
            del gemms[f"shared_expert_{part}"]
    return gemms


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
            model.base_model(torch.full((1, TOKENS), 5), use_cache=False)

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
        elif hasattr(module, "experts"):
            module.forward = lambda x: (x, None) if "GptOss" in type(module).__name__ else x

    def record_attention(self, module, query, key, value, mask, **arguments):
        self.attention_calls.append((module, query, key, mask, arguments))
        return torch.zeros_like(query).transpose(1, 2), None


def window_of(mask):
    """By bisection, how many positions a late token sees; 0 for all."""
    last = 1 << 30

    def sees(position):
        return bool(mask(*torch.tensor([0, 0, last, position])))

    if mask is None or sees(0):
        return 0
    hidden, seen = 0, last
    while seen - hidden > 1:
        middle = (hidden + seen) // 2
        hidden, seen = (hidden, middle) if sees(middle) else (middle, seen)
    return last - hidden


def attention_of(calls):
    by_window = {}
    for module, query, key, mask, arguments in calls:
        by_window[window_of(mask)] = {
            "heads": query.shape[1],
            "kv_heads": key.shape[1],
            "head_dim": query.shape[3],
            "window": window_of(mask),
            "scale": scale_of(module, query, arguments),
            "softcap": arguments.get("softcap") or 0,
            "causal": mask is not None and not mask(*torch.tensor([0, 0, 0, 1])),
        }
    return dict(zip(("attention", "attention_sliding"), map(by_window.get, sorted(by_window)), strict=False))


def scale_of(module, query, arguments):
    if type(module).__name__ == "OPTAttention":  # it scales q itself
        return module.scaling
    return arguments.get("scaling") or 1 / math.sqrt(query.shape[3])


def rotary_of(query, key):
    """All tokens had the same q, so values that differ have turned. A turn keeps the length of each pair."""
    first, last = query[0, :, 0], query[0, :, -1]
    turned = (first != last).any(dim=0).nonzero()
    if len(turned) == 0:
        return {}
    size = int(turned.max()) // 2 * 2 + 2
    lengths = [q[:, :size].reshape(len(q), -1, 2).norm(dim=2) for q in (first, last)]
    shape = {"heads": query.shape[1], "kv_heads": key.shape[1], "head_dim": query.shape[3]}
    return {"rotary": shape | {"rotary_dim": size, "interleaved": torch.allclose(*lengths, atol=1e-4)}}


def norm_of(module):
    weight = getattr(module, "weight", None)
    shape = module.normalized_shape if weight is None else weight.shape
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


def norms_of(model, attention):
    norms = {}
    for path, module in model.named_modules():
        side = re.search(r"\.([qk])_(layer)?norm", path)
        name = f"{side[1]}_norm" if side else "norm"
        if name in norms or not type(module).__name__.endswith("Norm"):
            continue
        norm = norms[name] = norm_of(module) | {"heads": 1}
        if side and norm["width"] == attention["head_dim"]:
            norm["heads"] = attention["heads" if side[1] == "q" else "kv_heads"]
            norm["weight_per_head"] |= ".norms." in path
    return norms


def activation_of(up, down):
    """The function, if one of ours, that turns the results of up into the input of down."""
    is_gated = len(up) == 2 * len(down)
    gate, factor = up.chunk(2) if is_gated else (up, 1)
    errors = {name: (function(gate) * factor - down).abs().max() for name, function in FUNCTIONS.items()}
    best = min(errors, key=errors.get)
    return {"width": len(down), "function": best, "gated": is_gated} if errors[best] < 2e-5 else None


def activations_of(model, run, gemms):
    found = {}
    if "mlp_down" in run.inputs:
        up = torch.cat([row for _, row in sorted(run.outputs["mlp_up"].items())])
        found["activation"] = activation_of(up, run.inputs["mlp_down"].flatten(0, -2)[0])
    experts = next((module.experts for module in model.modules() if hasattr(module, "experts")), None)
    for name, gemm in (("expert", "expert_up"), ("shared_expert", "shared_expert_up"), ("", "mlp_up")):
        name = f"{name}_activation".lstrip("_")
        if experts and gemm in gemms and name not in found:
            up = 2 * torch.randn(1, gemms[gemm]["n"])
            found[name] = activation_of(up[0], experts._apply_gate(up)[0])
    return {name: activation for name, activation in found.items() if activation}


def attention_without_interface(model):
    """Models with ALiBi build their own masks, so their attributes must tell."""
    module = next(module for module in model.modules() if type(module).__name__.endswith("Attention"))
    heads = model.config.num_attention_heads
    scale = getattr(module, "softmax_scale", None) or module.head_dim**-0.5
    shape = {"heads": heads, "kv_heads": heads, "head_dim": module.head_dim}
    return {"attention": shape | {"window": 0, "scale": scale, "softcap": 0, "causal": True}}


def config_of(folder: Path) -> transformers.PreTrainedConfig:
    """As the class that saved the weights reads it, where transformers has that class."""
    config = transformers.AutoConfig.from_pretrained(folder)
    saved_by = getattr(transformers, (config.architectures or ["?"])[0], None)
    if saved_by is None or saved_by.config_class is type(config):
        return config
    keys = json.loads((folder / "config.json").read_text())
    del keys["model_type"]
    return saved_by.config_class(**keys)


def observe(folder):
    """Gives each operation's fields by its name, and the type and context that all of them share."""
    torch.manual_seed(0)
    outer = config_of(folder)
    config = outer.get_text_config()
    usual_dtype = torch.bfloat16 if config.model_type in RELEASED_IN_BF16 else torch.float16
    shared = {"dtype": DTYPES[outer.dtype or config.dtype or usual_dtype]}
    for key in ("max_position_embeddings", "max_seq_len"):
        if hasattr(config, key):
            shared["max_context"] = getattr(config, key)
    model = build(config)
    ops = gemms_of(model)
    run = Run(model)
    ops |= activations_of(model, run, ops)
    ops |= attention_of(run.attention_calls) or attention_without_interface(model)
    for _, query, key, *_ in run.attention_calls:
        ops |= rotary_of(query, key)
    ops |= norms_of(model, ops["attention"])
    ops["cache_write"] = {key: ops["attention"][key] for key in ("kv_heads", "head_dim")}
    return {name: fields | shared for name, fields in ops.items()}
