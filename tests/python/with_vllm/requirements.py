"""Prints those requirements of the installed vLLM that a machine without a GPU needs."""

import importlib.metadata
import re

FOR_GPUS = re.compile(
    "torch|triton|nvidia|pynv|flashinfer|apache-tvm|tilelang|fastsafetensors|instanttensor|quack|tokenspeed"
    "|humming",
    re.IGNORECASE,
)

if __name__ == "__main__":
    for requirement in importlib.metadata.requires("vllm"):
        if "extra ==" not in requirement and not FOR_GPUS.match(requirement):
            print(requirement)
