"""Checkpoints that the formats' own packages write, each beside those packages' dequantisation of it.

usage: quantisers.py FOLDER NAME...
They patch PyTorch and transformers, so written() runs them in a process of their own.
"""

import copy
import fcntl
import hashlib
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any

import torch
import transformers
from models import SMOLLM2, make, tokens
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

ROOT = Path(__file__).parents[2]
PACKAGES = ROOT / ".deps" / "quantisers"
DEQUANTISED = "dequantised.pt"

Weights = dict[str, Tensor]  # each quantised module's [n, k], as its package dequantises it


def _layers(model: nn.Module, skipped: Iterable[str] = ("lm_head",)) -> dict[str, nn.Linear]:
    modules = model.named_modules()
    skipped = (*skipped, "weights_proj", "router")
    return {n: m for n, m in modules if isinstance(m, nn.Linear) and not any(part in n for part in skipped)}


def _save(model: Any, folder: Path, stored: dict[str, dict[str, Tensor]], settings: object) -> None:
    """In small shards, so that some modules lie in two."""
    state = {name: x for name, x in model.state_dict().items() if name.removesuffix(".weight") not in stored}
    if "lm_head" in stored:  # save_pretrained would look for the weight that it is tied to
        model._tied_weights_keys = None
    state |= {f"{module}.{name}": x.contiguous() for module in stored for name, x in stored[module].items()}
    model.save_pretrained(folder, state_dict=state, max_shard_size="100KB")
    if settings:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))


def _module(name: str) -> Any:
    """AutoAWQ's and AutoGPTQ's __init__ import models that transformers no longer has, so none is run."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:depth]), ModuleType(".".join(parts[:depth])))
        package.__path__ = [str(PACKAGES.joinpath(*parts[:depth]))]
    return importlib.import_module(name)


def _on_a_grid(layer: nn.Linear, bits: int, groups: Tensor, sym: bool) -> tuple[nn.Linear, Tensor, Tensor]:
    """The layer rounded by AutoGPTQ's quantiser, and its scales and zero points of [n, groups]."""
    quantiser = _module("auto_gptq.quantization.quantizer").Quantizer()
    quantiser.configure(bits, perchannel=True, sym=sym)
    rounded, scales, zeros = copy.deepcopy(layer).float(), [], []
    for group in range(int(groups.max()) + 1):
        values = rounded.weight[:, groups == group]
        quantiser.find_params(values, weight=True)
        quantiser.scale = quantiser.scale.half().float()
        quantiser.zero.clamp_(min=1)  # the first format cannot store 0
        rounded.weight[:, groups == group] = quantiser.quantize(values)
        scales.append(quantiser.scale)
        zeros.append(quantiser.zero)
    return rounded, torch.cat(scales, 1), torch.cat(zeros, 1)


def awq(model: Any, folder: Path, group: int = 32, skipped: tuple[str, ...] = ()) -> Weights:
    gemm, stored, weights = _module("awq.modules.linear.gemm"), {}, {}
    for name, layer in _layers(model.half(), ("lm_head", *skipped)).items():
        rounded, scales, zeros = _on_a_grid(layer, 4, torch.arange(layer.in_features) // group, False)
        packed = gemm.WQLinear_GEMM.from_linear(rounded, 4, group, scales=scales.T, zeros=zeros.T)
        stored[name] = packed.state_dict()
        weights[name] = gemm.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, group).T
    settings = {"quant_method": "awq", "bits": 4, "group_size": group, "zero_point": True, "version": "gemm"}
    _save(model, folder, stored, settings | {"modules_to_not_convert": list(skipped) or None})
    return weights


def gptq(model: Any, folder: Path, in_side_file: bool = False, **changes: Any) -> Weights:
    settings = {"bits": 4, "group_size": 32, "sym": False, "desc_act": False} | changes
    packer, stored, weights = _module("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear, {}, {}
    bits, size = settings["bits"], settings["group_size"]
    for name, layer in _layers(model.half(), () if settings.get("lm_head") else ("lm_head",)).items():
        k = layer.in_features
        groups = (torch.randperm(k) if settings["desc_act"] else torch.arange(k)) // (size if size > 0 else k)
        rounded, scales, zeros = _on_a_grid(layer, bits, groups, settings["sym"])
        packed = packer(bits, size, k, layer.out_features, False)
        rounded.bias = None
        packed.pack(rounded, scales, zeros, groups.int())
        weights[name] = packed(torch.eye(k)).T
        stored[name] = packed.state_dict() | {"scales": packed.scales.half()}
        if settings.get("checkpoint_format") == "gptq_v2":  # AutoGPTQ writes only v1, which stores zero - 1
            stored[name]["qzeros"] += 0x11111111
    _save(model, folder, stored, None if in_side_file else settings | {"quant_method": "gptq"})
    if in_side_file:
        (folder / "quantize_config.json").write_text(json.dumps(settings))
    return weights


def fp8(model: Any, folder: Path, **options: Any) -> Weights:
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = transformers.FineGrainedFP8Config(**options)
    owner, stored, weights = SimpleNamespace(quantization_config=config), {}, {}
    for index, (name, layer) in enumerate(_layers(model).items()):
        codes, scales = Fp8Quantize(owner).convert({"layer.weight": layer.weight}).values()
        weights[name] = Fp8Dequantize(owner)._dequantize_one(codes, scales, torch.float32)
        stored[name] = {"weight": codes, "weight_scale_inv": scales}
        if config.activation_scheme == "static":
            stored[name]["activation_scale"] = torch.tensor(0.02 + 0.003 * index)
    _save(model, folder, stored, json.loads(config.to_json_string(use_diff=False)))
    return weights


def _calibrate(layer: Any) -> None:
    """Gives compressed-tensors the ranges that llm-compressor's observers would."""
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    args, weight = layer.quantization_scheme.weights, layer.weight
    rows, columns = args.block_structure or (1, args.group_size or weight.shape[1])
    if args.strategy == "tensor":
        rows = weight.shape[0]
    pool = partial(nn.functional.max_pool2d, kernel_size=(rows, columns), ceil_mode=True)
    low, high = -pool(-weight[None])[0], pool(weight[None])[0]
    if hasattr(layer, "weight_global_scale"):
        layer.weight_global_scale.copy_(generate_gparam(weight.min(), weight.max()))
    scales, zeros = calculate_qparams(low, high, args, getattr(layer, "weight_global_scale", None))
    layer.weight_scale.copy_(scales.view(layer.weight_scale.shape))
    if hasattr(layer, "weight_zero_point"):
        layer.weight_zero_point.copy_(zeros.view(layer.weight_zero_point.shape))


def compressed(
    model: Any,
    folder: Path,
    presets: dict[str, list[str]],
    ignore: tuple[str, ...] = ("lm_head",),
    group: int | None = None,
    cache: str | None = None,
) -> Weights:
    from compressed_tensors import ModelCompressor, quantization

    groups = {name: quantization.preset_name_to_scheme(name, targets) for name, targets in presets.items()}
    for scheme in groups.values():
        scheme.weights.group_size = scheme.weights.group_size and (group or scheme.weights.group_size)
    cache_scheme = cache and {"num_bits": 8, "type": "float", "strategy": cache}
    config = quantization.QuantizationConfig(
        config_groups=groups, ignore=ignore, kv_cache_scheme=cache_scheme
    )
    for layer in model.model.layers:  # it knows attention by this argument, which transformers has renamed
        layer.self_attn.forward = MethodType(lambda _, past_key_values: None, layer.self_attn)
    quantization.apply_quantization_config(model, config)
    layers = {name: m for name, m in _layers(model, ()).items() if hasattr(m, "quantization_scheme")}
    for layer in layers.values():
        _calibrate(layer)
    for name, x in model.named_parameters():
        if name.endswith(("input_scale", "input_global_scale", "k_scale", "v_scale")):
            x.uniform_(*((100, 300) if name.endswith("global_scale") else (0.02, 0.06)))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name: layer.weight.data for name, layer in layers.items()}


def modelopt(model: Any, folder: Path, recipe: str, has_fp8_cache: bool = False) -> Weights:
    """As its early releases do, it leaves the settings to hf_quant_config.json if there is an fp8 cache."""
    from modelopt.torch import export, quantization
    from modelopt.torch.export.quant_utils import from_quantized_weight

    config = copy.deepcopy(getattr(quantization, recipe))
    if has_fp8_cache:
        config = quantization.update_quant_cfg_with_kv_cache_quant(
            config, quantization.FP8_KV_CFG["quant_cfg"]
        )
    shapes = {name: layer.weight.shape for name, layer in _layers(model).items()}
    model.config.architectures = [type(model).__name__]
    quantization.quantize(model, config, lambda calibrated: calibrated(tokens(64)[None]))
    export.export_hf_checkpoint(model, export_dir=folder)
    if has_fp8_cache:
        described = json.loads((folder / "config.json").read_text())
        del described["quantization_config"]
        (folder / "config.json").write_text(json.dumps(described))
    stored, weights = load_file(folder / "model.safetensors"), {}
    for name, shape in shapes.items():
        codes, scale = stored[f"{name}.weight"], stored[f"{name}.weight_scale"]
        if (whole := stored.get(f"{name}.weight_scale_2")) is None:
            weights[name] = from_quantized_weight(codes, scale, "fp8", torch.float32)
        else:
            tensor = quantization.qtensor.NVFP4QTensor(shape, torch.float32, codes)
            weights[name] = tensor.dequantize(scale=scale, double_scale=whole, block_sizes={-1: 16})
    return weights


def stacks(model: Any) -> dict[str, Tensor]:
    return {name: x for name, x in model.named_parameters() if x.dim() == 3}


def save_stacks(model: Any, folder: Path, stored: dict[str, Tensor], settings: object) -> None:
    model.config.architectures, model.config.quantization_config = [type(model).__name__], settings
    model.config.save_pretrained(folder)
    state = {name: x for name, x in model.state_dict().items() if name not in stacks(model)}
    state = {name: x.contiguous() for name, x in (state | stored).items()}
    save_file(state, folder / "model.safetensors", {"format": "pt"})


def fp8_stacks(model: Any, folder: Path) -> Weights:
    """As Mistral Small 4 stores its experts: stacked, with a scale for each."""
    stored, weights = {}, {}
    for name, stack in stacks(model).items():
        scales = stack.float().abs().amax((1, 2), keepdim=True) / 448
        stored[name], stored[f"{name}_scale_inv"] = (stack / scales).to(torch.float8_e4m3fn), scales
        stored[f"{name}_activation_scale"] = 0.02 + scales.flatten()
        weights[name] = stored[name].float() * scales
    save_stacks(model, folder, stored, {"quant_method": "fp8", "activation_scheme": "static"})
    return weights


def mxfp4_stacks(model: Any, folder: Path) -> Weights:
    """As gpt-oss stores its experts. Its quantiser needs Triton, so the codes are random."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    stored, weights = {}, {}
    for name, stack in stacks(model).items():
        experts, k, n = stack.shape
        blocks = stored[f"{name}_blocks"] = torch.randint(256, (experts, n, k // 32, 16), dtype=torch.uint8)
        scales = stored[f"{name}_scales"] = torch.randint(120, 123, (experts, n, k // 32), dtype=torch.uint8)
        weights[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
        model.get_parameter(f"{name}_bias").normal_(std=0.2)
    skipped = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"]
    save_stacks(model, folder, stored, {"quant_method": "mxfp4", "modules_to_not_convert": skipped})
    return weights


def _apart(make_model: Callable[[], Any], names: str = "gate_proj up_proj down_proj") -> Callable[[], Any]:
    """The model with linear layers for each expert, which is how quantisers see it."""

    def made() -> Any:
        model = make_model()
        for name in {name.rpartition(".")[0] for name in stacks(model)}:
            stack, experts = model.get_submodule(name), nn.ModuleList()
            for up, down in zip(stack.gate_up_proj, stack.down_proj, strict=True):
                experts.append(nn.ModuleDict())
                for last, weight in zip(names.split(), (*up.chunk(2), down), strict=True):
                    experts[-1][last] = nn.Linear(*weight.shape[::-1], bias=False)
                    experts[-1][last].weight = nn.Parameter(weight.clone())
            model.set_submodule(name, experts)
        return model

    return made


def _preset(name: str, **options: Any) -> Callable[..., Weights]:
    return partial(compressed, presets={name: ["Linear"]}, **options)


def _small(family: str = "llama", **changes: Any) -> Callable[[], Any]:
    return partial(make, family, torch.bfloat16, **{"intermediate_size": 256} | changes)


def _smollm2() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2)


_WHOLE_BLOCKS = _small(head_dim=64)  # transformers quantises no others
_MIXED = {
    "FP8_DYNAMIC": [r"re:.*\.q_proj", r"re:.*\.down_proj"],
    "W4A16": [r"re:.*\.(v|o|gate|up)_proj", "lm_head"],
}
SMALL = {
    "fp8-tensor": (_small("qwen3"), partial(fp8, weight_block_size=None, activation_scheme="static")),
    "fp8-block": (_WHOLE_BLOCKS, fp8),
    "fp8-ue8m0": (_WHOLE_BLOCKS, partial(fp8, scale_fmt="ue8m0")),
    "awq": (_small("qwen2"), partial(awq, skipped=("layers.1.mlp.up_proj",))),
    "awq-falcon": (_small("falcon+grouped"), awq),
    "awq-qwen2-vl": (_small("qwen2_vl"), partial(awq, skipped=("visual",))),
    "gptq": (_small("phi3"), partial(gptq, in_side_file=True, sym=True)),
    "gptq-v2": (
        _small(vocab_size=224, tie_word_embeddings=True),
        partial(gptq, checkpoint_format="gptq_v2", lm_head=True),
    ),
    "gptq-act-order": (_small("qwen3"), partial(gptq, desc_act=True)),
    "gptq-8-bit": (_small(), partial(gptq, bits=8, group_size=-1)),
    "ct-int4": (_small(), _preset("W4A16")),
    "ct-int4-zeros": (_small("qwen3"), _preset("W4A16_ASYM", group=32)),
    "ct-w8a8": (_small(), _preset("W8A8")),
    "ct-w8a16": (_small(), _preset("W8A16")),
    "ct-fp8-static": (_small(), _preset("FP8", cache="tensor")),
    "ct-fp8-channel": (_small("mistral"), _preset("FP8_DYNAMIC", cache="attn_head")),
    "ct-fp8-block": (_small("qwen3", intermediate_size=200), _preset("FP8_BLOCK")),
    "ct-nvfp4": (_small(), _preset("NVFP4")),
    "ct-mxfp4": (_small(), _preset("MXFP4A16")),
    "ct-mxfp8": (_small(), _preset("MXFP8")),
    "ct-mixed": (_small("qwen3", vocab_size=202), partial(compressed, presets=_MIXED, ignore=())),
    "modelopt-fp8": (_small(), partial(modelopt, recipe="FP8_DEFAULT_CFG", has_fp8_cache=True)),
    "modelopt-nvfp4": (_small("qwen3"), partial(modelopt, recipe="NVFP4_DEFAULT_CFG")),
}
_STACKED = {"num_key_value_heads": 2, "head_dim": 32, "num_local_experts": 6, "num_experts_per_tok": 2}
GPT_OSS = _STACKED | {"intermediate_size": 128}
LLAMA4 = _STACKED | {"intermediate_size": 64, "intermediate_size_mlp": 64}  # so gate_up_proj is square
_WIDE_EXPERTS = _small("qwen3_moe", head_dim=64, moe_intermediate_size=128)
# One layer's experts in two formats, whose gates are dense. The other's are all in a third.
_MIXED_EXPERTS = {
    "W4A16": [r"re:.*layers\.0\..*experts.*up_proj"],
    "NVFP4A16": [r"re:.*layers\.0\..*experts.*down_proj"],
    "FP8_DYNAMIC": [r"re:.*layers\.1\..*experts.*proj"],
}
EXPERTS = {
    "fp8-block-experts": (_apart(_WIDE_EXPERTS), fp8),
    "fp8-stacks": (_WIDE_EXPERTS, fp8_stacks),
    "fp8-transposed-stacks": (_small("llama4_text", **LLAMA4), fp8_stacks),
    "mxfp4-stacks": (_small("gpt_oss", **GPT_OSS), mxfp4_stacks),
    "awq-experts": (_apart(_small("mixtral", intermediate_size=128), "w1 w3 w2"), awq),
    "gptq-act-order-experts": (
        _apart(_small("glm4_moe", moe_intermediate_size=128)),
        partial(gptq, desc_act=True),
    ),
    "ct-mixed-experts": (_apart(_WIDE_EXPERTS), partial(compressed, presets=_MIXED_EXPERTS)),
    "ct-nvfp4-experts": (
        _apart(_WIDE_EXPERTS),
        partial(compressed, presets={"NVFP4": [r"re:.*experts.*proj"]}),
    ),
}
_LATENT = partial(_small, q_lora_rank=64, kv_lora_rank=64, qk_rope_head_dim=32, first_k_dense_replace=2)
LATENT = {
    "awq-latent": (_LATENT("deepseek_v3"), awq),
    "ct-fp8-latent": (_LATENT("deepseek_v32"), _preset("FP8_BLOCK", ignore=("lm_head", "re:.*weights_proj"))),
}
LARGE = {
    "smollm2-int4": (_smollm2, _preset("W4A16_ASYM", group=32)),
    "smollm2-fp8": (_smollm2, _preset("FP8_BLOCK")),
}


def written(names: Iterable[str]) -> Path:
    """The folder of these checkpoints. They are kept for as long as this file and the packages stay."""
    sources = (Path(__file__), Path(__file__).with_name("models.py"), PACKAGES / "installed")
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    folder = Path(os.environ.get("SMF_BUILD_DIR", ROOT / "build")) / "test-checkpoints" / digest
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [name for name in names if not (folder / name / DEQUANTISED).exists()]:
            subprocess.run([sys.executable, __file__, folder, *missing], check=True)
    return folder


def stored_tensors(folder: Path) -> dict[str, Tensor]:
    return {name: x for file in folder.glob("*.safetensors") for name, x in load_file(file).items()}


def changed_copy(source: Path, folder: Path, changes: dict[str, Tensor | None]) -> Path:
    """The checkpoint with some tensors replaced, or with None left out."""
    folder.mkdir()
    for file in source.glob("*config.json"):
        (folder / file.name).write_bytes(file.read_bytes())
    tensors = {name: x for name, x in (stored_tensors(source) | changes).items() if x is not None}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


if __name__ == "__main__":
    sys.path.append(str(PACKAGES))
    sys.modules["vllm"] = None  # ModelOpt would take long to import it, for a plug-in
    torch.set_grad_enabled(False)
    for wanted in sys.argv[2:]:
        make_model, write = (SMALL | EXPERTS | LATENT | LARGE)[wanted]
        place = Path(sys.argv[1]) / wanted
        dequantised = write(make_model(), place)
        torch.save({} if wanted in LARGE else dequantised, place / DEQUANTISED)
