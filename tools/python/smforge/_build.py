"""From a profile, or from arguments alone, to an engine."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import comma_list, optional_count, optional_flag, optional_text
from ._documents import ProfileText, to_json
from ._engine import Engine, StrPath
from ._errors import ArgumentError, EngineWarning, Error
from ._tensors import dtype_text


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A build has finished one more kernel."""

    done: int
    total: int
    target: str
    kernel: str
    was_cached: bool


class _Listener:
    """Keeps what the compiler's threads cannot raise or warn of themselves."""

    def __init__(self, progress: Callable[[Progress], object] | None) -> None:
        self._progress = progress
        self.failure: BaseException | None = None
        self.warnings: list[str] = []

    def on_progress(self, done: int, total: int, target: str, kernel: str, was_cached: int) -> None:
        if self._progress is None or self.failure is not None:
            return
        try:
            self._progress(
                Progress(done=done, total=total, target=target, kernel=kernel, was_cached=bool(was_cached))
            )
        except BaseException as failure:
            self.failure = failure

    def on_warning(self, message: bytes) -> None:
        self.warnings.append(message.decode(errors="replace"))


def _log_note(message: bytes) -> None:
    """A note is no EngineWarning, which a caller may have made an error. This level is shown by default."""
    logging.getLogger("smforge").warning("note: %s", message.decode(errors="replace"))


def _profile_text(profile: StrPath | Mapping[str, Any] | None, **lists: object) -> ProfileText | None:
    """None for a file."""
    given = {key: value for key, value in lists.items() if value is not None}
    if profile is None or isinstance(profile, Mapping):
        return ProfileText({**(profile or {}), **given}) if profile or given else None
    if given:
        raise ArgumentError(
            f"give a profile's file or {' and '.join(given)}, not both; the file lists its own"
        )
    return None


def _packed_metadata(metadata: Mapping[str, str | int] | None) -> bytes:
    """Keys and values in turn, each ended by a zero byte."""
    if metadata is not None and not isinstance(metadata, Mapping):
        raise ArgumentError(
            f"metadata is {metadata!r}, and must be a mapping, such as {{'commit': '9f2c1e0'}}"
        )
    packed = b""
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str | int) or "\0" in f"{key}{value}":
            raise ArgumentError(
                f"the metadata {key!r} is {value!r}; give text without a zero byte, or a whole number"
            )
        text = str(value).lower() if isinstance(value, bool) else value
        packed += f"{key}\0{text}\0".encode(errors="surrogatepass")
    return packed


def _planner_warnings(engine: Engine) -> list[str]:
    plan = engine.plan
    targets = {each["target"]: each for each in plan["targets"]} or {"cpu": plan["cpu"]}
    return [f"{name}: {text}" for name, target in targets.items() for text in target["warnings"]]


def build(
    profile: StrPath | Mapping[str, Any] | None = None,
    *,
    model: StrPath | Mapping[str, Any] | None = None,
    ops: Sequence[Mapping[str, Any]] | None = None,
    kernels: Sequence[Mapping[str, Any]] | None = None,
    targets: str | Sequence[str] | None = None,
    dtype: object = None,
    kv_cache_dtype: object = None,
    prefix_continuation_bit_exact: bool | None = None,
    max_tokens: int | None = None,
    context: int | None = None,
    tensor_parallel: int | None = None,
    min_driver: str | int | None = None,
    metadata: Mapping[str, str | int] | None = None,
    jobs: int | None = None,
    nvrtc: StrPath | None = None,
    cache: StrPath | bool = True,
    progress: Callable[[Progress], object] | None = None,
) -> Engine:
    """Plans and compiles an engine. The arguments override the profile, or stand in for one.

    profile is a file or its contents, and model a Hugging Face config.json, its folder or its contents.
    ops and kernels are as a profile lists them. progress is called on any thread; build raises what it does.
    """
    text = _profile_text(profile, ops=ops, kernels=kernels)
    listener = _Listener(progress)
    try:
        handle = _native.build(
            profile_path=None if isinstance(profile, Mapping) else profile,
            profile_text=text.text if text else None,
            model_path=None if isinstance(model, Mapping) else model,
            model_text=to_json(model) if isinstance(model, Mapping) else None,
            targets=comma_list(targets),
            dtype=None if dtype is None else dtype_text(dtype),
            kv_cache_dtype=None if kv_cache_dtype is None else dtype_text(kv_cache_dtype),
            min_driver=optional_text(min_driver),
            max_tokens=optional_count("max_tokens", max_tokens),
            context=optional_count("context", context),
            tensor_parallel=optional_count("tensor_parallel", tensor_parallel),
            bit_exact=optional_flag("prefix_continuation_bit_exact", prefix_continuation_bit_exact),
            jobs=optional_count("jobs", jobs),
            nvrtc=nvrtc,
            cache_folder=None if isinstance(cache, bool) else cache,
            no_cache=cache is False,
            on_progress=listener.on_progress,
            on_warning=listener.on_warning,
            metadata=_packed_metadata(metadata),
            on_note=_log_note,
        )
    except Error as error:
        if text:
            error.args = (text.name_places(str(error)),)
        raise
    if listener.failure is not None:
        raise listener.failure
    engine = Engine(handle)
    for warning in _planner_warnings(engine) + listener.warnings:
        warnings.warn(text.name_places(warning) if text else warning, EngineWarning, stacklevel=2)
    return engine
