"""The plug-in's environment variables."""

import os

from .._errors import ArgumentError

_VALUES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("", "0", "false", "no", "off"), False
)


def switch(name: str) -> bool:
    text = os.environ.get(name, "")
    if (value := _VALUES.get(text.strip().lower())) is None:
        raise ArgumentError(f"{name} is '{text}'; set it to 1 or 0")
    return value


def device() -> str | None:
    return os.environ.get("SMFORGE_VLLM_DEVICE") or None


def keeps_all_reduce() -> bool:
    return switch("SMFORGE_VLLM_ALL_REDUCE")
