from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, TypeAlias, TypeVar

from ._tensors import Tensor

_Path: TypeAlias = str | PathLike[str]
# Results are tensors of the same library as the first argument.
_T = TypeVar("_T", bound=Tensor)

version: str

def build(
    *,
    profile_path: _Path | None,
    profile_text: str | None,
    model_path: _Path | None,
    model_text: str | None,
    targets: str | None,
    dtype: str | None,
    kv_cache_dtype: str | None,
    min_driver: str | None,
    max_tokens: int,
    context: int,
    tensor_parallel: int,
    bit_exact: int,
    jobs: int,
    nvrtc: _Path | None,
    cache_folder: _Path | None,
    no_cache: bool,
    on_progress: Callable[[int, int, str, str, int], object],
    on_warning: Callable[[bytes], object],
    metadata: bytes,
    on_note: Callable[[bytes], object],
) -> object: ...

# config is the path of a config.json or its folder, or its JSON as bytes. A module is its name and its
# class's. The result has formats (for each module, None or the keys of a profile's gemm), method (None if the
# weights are not quantised), checkpoint_format (GPTQ's, or None) and fp8_cache.
def module_formats(config: _Path | bytes, modules: Iterable[tuple[str, str]], /) -> dict[str, Any]: ...
def quantisation_files() -> tuple[str, ...]: ...
def tables_json() -> str: ...
def probe_json() -> str: ...
def open_engine(path: _Path, /) -> object: ...
def from_bytes(data: bytes, /) -> object: ...
def save(engine: object, path: _Path, /) -> None: ...
def to_bytes(engine: object, /) -> bytes: ...
def plan_json(engine: object, /) -> str: ...
def check_json(
    engine: object, devices: str | None, driver_version: str | None, fleet: _Path | None, /
) -> str: ...
def diff_json(
    before: object, after: object, devices: str | None, driver_version: str | None, fleet: _Path | None, /
) -> str: ...
def convert(dtype: str, widen: bool, narrow_address: int, wide_address: int, count: int, /) -> None: ...
def dtype_name(spelling: str, /) -> str: ...

class Context:
    @property
    def closed(self) -> bool: ...
    # tools/regenerate writes these methods from the kinds' tables.
    def gemm(
        self,
        op: str,
        x: _T,
        w: Tensor | tuple[Tensor, int],
        *,
        bias: Tensor | None = None,
        x_scale: Tensor | None = None,
        w_scale: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        workspace: Tensor | None = None,
        stream: object = None,
    ) -> _T: ...
    def attention(
        self,
        op: str,
        q: _T,
        k: Tensor,
        v: Tensor,
        block_table: Tensor,
        query_starts: Tensor,
        kv_lengths: Tensor,
        *,
        max_query_len: int | None = None,
        max_kv_len: int | None = None,
        k_scale: Tensor | None = None,
        v_scale: Tensor | None = None,
        sink_logits: Tensor | None = None,
        span_ends: Tensor | None = None,
        lse: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        workspace: Tensor | None = None,
        stream: object = None,
    ) -> _T: ...
    def norm(
        self,
        op: str,
        x: _T,
        weight: Tensor | None = None,
        *,
        bias: Tensor | None = None,
        z: Tensor | None = None,
        residual: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def rotary(
        self,
        op: str,
        q: _T,
        k: Tensor,
        positions: Tensor,
        cos: Tensor,
        sin: Tensor,
        *,
        out_dtype: object = None,
        q_out: _T | None = None,
        k_out: _T | None = None,
        stream: object = None,
    ) -> tuple[_T, _T]: ...
    def activation(
        self,
        op: str,
        x: _T,
        up: Tensor | None = None,
        *,
        out_dtype: object = None,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def cache_write(
        self,
        op: str,
        k: Tensor,
        v: Tensor | None,
        slots: Tensor,
        k_cache: Tensor,
        v_cache: Tensor | None,
        *,
        k_scale: Tensor | None = None,
        v_scale: Tensor | None = None,
        stream: object = None,
    ) -> None: ...
    def quantize(
        self,
        op: str,
        x: _T,
        *,
        out_dtype: object = None,
        out: _T | None = None,
        scale: _T | None = None,
        stream: object = None,
    ) -> tuple[_T, _T]: ...
    def log_softmax(
        self,
        op: str,
        x: _T,
        *,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def routing(
        self,
        op: str,
        logits: _T,
        *,
        bias: Tensor | None = None,
        expert_scale: Tensor | None = None,
        weights: _T | None = None,
        expert_ids: _T | None = None,
        stream: object = None,
    ) -> tuple[_T, _T]: ...
    def combine(
        self,
        op: str,
        x: _T,
        weights: Tensor | None = None,
        *,
        expert_ids: Tensor | None = None,
        shared: Tensor | None = None,
        shared_gate: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def grouped_gemm(
        self,
        op: str,
        x: _T,
        w: Tensor | tuple[Tensor, int],
        expert_ids: Tensor | None = None,
        *,
        bias: Tensor | None = None,
        input_weights: Tensor | None = None,
        x_scale: Tensor | None = None,
        w_scale: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        workspace: Tensor | None = None,
        stream: object = None,
    ) -> _T: ...
    def convolution(
        self,
        op: str,
        x: _T,
        weight: Tensor,
        read_slots: Tensor,
        write_slots: Tensor,
        query_starts: Tensor,
        state: Tensor,
        *,
        bias: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def recurrence(
        self,
        op: str,
        q: _T,
        k: Tensor,
        v: Tensor,
        a: Tensor,
        a_log: Tensor,
        dt_bias: Tensor,
        read_slots: Tensor,
        write_slots: Tensor,
        query_starts: Tensor,
        state: Tensor,
        *,
        max_query_len: int | None = None,
        b: Tensor | None = None,
        d: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        stream: object = None,
    ) -> _T: ...
    def latent_attention(
        self,
        op: str,
        q: _T,
        cache: Tensor,
        block_table: Tensor,
        query_starts: Tensor,
        kv_lengths: Tensor,
        *,
        max_query_len: int | None = None,
        max_kv_len: int | None = None,
        cache_scale: Tensor | None = None,
        indices: Tensor | None = None,
        out_dtype: object = None,
        out: _T | None = None,
        workspace: Tensor | None = None,
        stream: object = None,
    ) -> _T: ...
    def indexer(
        self,
        op: str,
        q: _T,
        weights: Tensor,
        cache: Tensor,
        block_table: Tensor,
        query_starts: Tensor,
        kv_lengths: Tensor,
        *,
        max_query_len: int | None = None,
        max_kv_len: int | None = None,
        cache_scale: Tensor | None = None,
        scores: Tensor | None = None,
        indices: _T | None = None,
        workspace: Tensor | None = None,
        stream: object = None,
    ) -> _T: ...
    # End of the generated methods.
    def synchronize(self) -> None: ...
    def check_indices(self) -> None: ...
    def prefill_rows(self, prompt_length: int, /) -> int: ...
    def _close(self) -> None: ...
    def _workspace_bytes(self, op: str, *sizes: int) -> int: ...
    def _route(self, op: str, *sizes: int) -> tuple[str, str, bool]: ...
    def _packed_bytes(self, op: str, /) -> int: ...
    def _pack(
        self,
        op: str,
        layers: list[list[tuple[str, str, int, int, int]]],
        checkpoint_format: str | None,
        address: int,
        size: int,
        /,
    ) -> int: ...
    def _kernel_names(self) -> list[str]: ...
    def _describe_kernel(self, name: str, /) -> tuple[str, int, list[str], list[int], int]: ...
    def _launch_kernel(self, name: str, values: tuple[object, ...], *how: object) -> None: ...
    def _borrow_threads(self, team_address: int, threads: int, /) -> None: ...
    def _take_leading_axes(self) -> None: ...
    def _probe_json(self) -> str: ...
    def _binding(self) -> tuple[str, str, str, bool]: ...
