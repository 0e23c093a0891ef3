"""Builds, verifies and patches with an installed package. It runs outside the checkout."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import torch
import transformers

import smforge.transformers
import smforge.vllm

assert Path(smforge.__file__).is_relative_to(sys.prefix)
(plugin,) = metadata.entry_points(group="vllm.general_plugins", name="smforge")
assert plugin.load() is smforge.vllm.register

sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
config = transformers.LlamaConfig(vocab_size=64, max_position_embeddings=64, **sizes)
smforge.build(model=config.to_dict(), targets="sm_86", dtype="bf16").save("first.engine")
subprocess.run([Path(sys.executable).with_name("smforge"), "verify", "first.engine", "--quiet"], check=True)

model, ids = transformers.LlamaForCausalLM(config).bfloat16(), torch.arange(9)[None]
for device in ("cpu", "sim:rtx-3090"):
    assert not smforge.transformers.patch(model, device).missed
    assert torch.equal(
        model(ids[:, -1:], cache=model(ids[:, :-1]).cache).logits[0, 0], model(ids).logits[0, -1]
    )
