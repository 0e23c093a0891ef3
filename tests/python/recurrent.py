"""A recurrent layer's operations for one sequence, token by token, and a checkpoint that quantises it."""

import json
import re

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional


def convolved(x, weight, bias, state):
    rows = torch.cat([state, x])
    y = functional.conv1d(rows.T, weight[:, None], bias, groups=len(weight)).T
    return functional.silu(y), rows[-len(state) :]


def recurred(q, k, v, a, a_log, dt_bias, state, rule, b=None, d=0, step_min=0, step_max=torch.inf):
    steps = functional.softplus(a + dt_bias).clamp(step_min, step_max)
    if rule == "gated_delta":
        q, k = (x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt() for x in (q, k))
        q = q / q.shape[-1] ** 0.5
    q, k = (x.repeat_interleave(v.shape[1] // x.shape[1], 1) for x in (q, k))
    rows = []
    for t, step in enumerate(steps):
        state = state * (-a_log.exp() * step).exp()[:, None, None]
        if rule == "gated_delta":
            write = b[t].sigmoid()[:, None] * (v[t] - torch.einsum("hvk,hk->hv", state, k[t]))
        else:
            write = step[:, None] * v[t]
        state = state + write[:, :, None] * k[t][:, None]
        rows.append(torch.einsum("hvk,hk->hv", state, q[t]) + (d * v[t].T).T)
    return torch.stack(rows), state


def save_with_fp8_projections(model, place):
    """As in Qwen3.6, a and b stay dense beside qkv and z. The model gets the dequantised weights."""
    model.save_pretrained(place)
    tensors, is_quantised = (
        load_file(place / "model.safetensors"),
        re.compile(r"(in_proj(_qkv|_z)?|out_proj)\.weight$"),
    )
    for name in filter(is_quantised.search, list(tensors)):
        tensors[name], tensors[f"{name}_scale_inv"] = _in_fp8(tensors[name])
    save_file(tensors, place / "model.safetensors", {"format": "pt"})
    for name, weight in model.named_parameters():
        if is_quantised.search(name):
            codes, scale = _in_fp8(weight.data)
            weight.data.copy_(codes.float() * scale)
    dense = [
        name.removesuffix(".weight") for name, x in tensors.items() if x.dim() > 1 and x.element_size() > 1
    ]
    settings = {"quant_method": "fp8", "activation_scheme": "dynamic", "modules_to_not_convert": dense}
    config = json.loads((place / "config.json").read_text()) | {"quantization_config": settings}
    (place / "config.json").write_text(json.dumps(config))
    return place


def _in_fp8(weight):
    scale = weight.float().abs().max() / 448
    return (weight.float() / scale).to(torch.float8_e4m3fn), scale
