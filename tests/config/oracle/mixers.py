"""What a model's recurrent layers and latent attention do, in the terms of a plan."""

import inspect
import math

import torch
from torch.nn import functional


def first_with(model, attribute):
    return next((module for module in model.modules() if getattr(module, attribute, None) is not None), None)


def gated_norm_of(norm, width):
    """Its groups show in which outputs one input changes, and its gate in the outputs for ones."""
    ones, z = torch.ones(1, len(norm.weight)), torch.randn(1, len(norm.weight))
    bumped = ones.clone()
    bumped[0, 0] = 3
    with torch.no_grad():
        group = int((norm(ones, ones) != norm(bumped, ones)).sum())
        is_after = torch.allclose(norm(ones, z), functional.silu(z), atol=1e-3)
    return {
        "heads": width // group,
        "width": group,
        "type": "rms",
        "epsilon": norm.variance_epsilon,
        "weight_plus_one": False,
        "weight_per_head": len(norm.weight) > group,
        "gate": "after" if is_after else "before",
    }


def recurrent_of(model, gemms):
    layer = first_with(model, "A_log")
    if not layer:
        return {}
    heads, width = len(layer.A_log), gemms["recurrent_out"]["k"]
    recurrence = {"heads": heads, "value_dim": width // heads}
    if hasattr(layer, "D"):
        least, most = layer.time_step_limit
        recurrence |= {"rule": "mamba2", "kv_heads": layer.n_groups, "head_dim": layer.ssm_state_size}
        recurrence |= {"step_min": least, "step_max": most if math.isfinite(most) else 0}
    else:
        recurrence |= {"rule": "gated_delta", "kv_heads": layer.num_k_heads, "head_dim": layer.head_k_dim}
    return {
        "convolution": {"width": layer.conv1d.out_channels, "taps": layer.conv1d.kernel_size[0]},
        "recurrence": recurrence | {"kind": recurrence["rule"]},
        "recurrent_norm": gated_norm_of(layer.norm, width),
    }


def is_interleaved(before, after):
    """A turn keeps the lengths of its pairs, up to one factor. transformers may move the pairs to halves."""
    pairs = functional.normalize(before.view(-1, 2).norm(dim=1), dim=0)
    layouts = after.view(-1, 2).norm(dim=1), after.view(2, -1).norm(dim=0)
    return any(torch.allclose(pairs, functional.normalize(each, dim=0), atol=1e-4) for each in layouts)


def indexer_of(indexer, rope, norm_of):
    shape = {"heads": indexer.n_heads, "head_dim": indexer.head_dim}
    interleaved = "interleave(" in inspect.getsource(type(indexer).forward)
    return {
        "indexer": shape | {"top_k": indexer.index_topk, "scale": indexer.softmax_scale},
        "indexer_norm": norm_of(indexer.k_norm),
        "indexer_rotary": shape | {"kv_heads": 1, "rotary_dim": rope, "interleaved": interleaved},
        "indexer_cache_write": {"kv_heads": 1, "head_dim": indexer.head_dim},
    }


def latent_of(model, run, norm_of):
    layer, query, _, _, arguments = run.attention_calls[-1]
    heads, rank = query.shape[1], layer.kv_b_proj.in_features
    rope = layer.kv_a_proj_with_mqa.out_features - rank
    nope = query.shape[3] - rope
    by_head = {"experts": heads, "top_k": heads, "grouping": "by_head"}
    (projected,) = run.outputs["q_b" if layer.q_b_proj else "qkv"].values()
    interleaved = is_interleaved(projected[nope : nope + rope], query[0, 0, -1, nope:])
    indexer = getattr(first_with(model, "indexer"), "indexer", None)
    attention = {"heads": heads, "head_dim": rank + rope, "latent_dim": rank, "scale": arguments["scaling"]}
    ops = {
        "attention": attention | {"kind": "attention", "top_k": indexer.index_topk if indexer else 0},
        "absorb_q": by_head | {"n": rank, "k": nope},
        "absorb_v": by_head | {"n": layer.kv_b_proj.out_features // heads - nope, "k": rank},
        "rotary": {
            "heads": heads,
            "kv_heads": 1,
            "head_dim": rope,
            "rotary_dim": rope,
            "interleaved": interleaved,
        },
        "cache_write": {"kv_heads": 1, "head_dim": rank + rope},
        "kv_a_norm": norm_of(layer.kv_a_layernorm),
    }
    if layer.q_a_layernorm:
        ops["q_a_norm"] = norm_of(layer.q_a_layernorm)
    return ops | (indexer_of(indexer, rope, norm_of) if indexer else {})
