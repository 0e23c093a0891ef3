"""From a profile, or from arguments alone, to an engine."""

import json
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._engine import Engine, StrPath
from ._errors import ArgumentError, EngineWarning
from ._tensors import dtype_text


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's scalars as Python's."""
    if not hasattr(value, "item"):
        raise ArgumentError(f"{value!r} is no number, text, list or mapping; give one of those")
    return value.item()


def _write_json(path: Path, document: Mapping[str, Any]) -> Path:
    path.write_text(json.dumps(dict(document), indent=1, default=_plain))
    return path


def build(
    profile: StrPath | None = None,
    *,
    model: StrPath | Mapping[str, Any] | None = None,
    ops: Sequence[Mapping[str, Any]] | None = None,
    targets: str | Sequence[str] | None = None,
    dtype: object = None,
    prefix_continuation_bit_exact: bool | None = None,
    max_tokens: int | None = None,
    context: int | None = None,
    jobs: int = 0,
    nvrtc: StrPath | None = None,
    cache: StrPath | bool = True,
    progress: Callable[[int, int, str], object] | None = None,
) -> Engine:
    """Plans and compiles an engine. The arguments override the profile, or stand in for one.

    model is a Hugging Face config.json, its folder, or its contents. ops are as a profile lists them.
    progress gets the kernels done, their total and the last one's name, on any thread.
    """
    if profile is not None and ops is not None:
        raise ArgumentError("give a profile or ops, not both; a profile lists its own")
    messages: list[bytes] = []
    with tempfile.TemporaryDirectory(prefix="smforge-") as folder:
        handle = _native.build(
            profile if ops is None else _write_json(Path(folder, "ops"), {"ops": list(ops)}),
            _write_json(Path(folder, "model"), model) if isinstance(model, Mapping) else model,
            targets if targets is None or isinstance(targets, str) else ",".join(map(str, targets)),
            None if dtype is None else dtype_text(dtype),
            max_tokens or 0,
            context or 0,
            -1 if prefix_continuation_bit_exact is None else bool(prefix_continuation_bit_exact),
            jobs,
            nvrtc,
            None if isinstance(cache, bool) else cache,
            cache is False,
            progress,
            messages.append,
        )
    engine = Engine(handle)
    planned = [f"{each['target']}: {text}" for each in engine.plan["targets"] for text in each["warnings"]]
    for text in planned + [message.decode(errors="replace") for message in messages]:
        warnings.warn(text, EngineWarning, stacklevel=2)
    return engine
