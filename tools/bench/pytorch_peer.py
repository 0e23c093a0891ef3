"""Times PyTorch's attention, int4 and grouped GEMM, or a chunked recurrence. `smforge bench` carries a copy.

usage: python3 pytorch_peer.py [GPU ordinal]

It greets with its version, then answers each line of standard input with "ok TEXT" or "no REASON":

    prepare DTYPE SEQUENCES QUERY_LEN KV_LEN HEADS KV_HEADS HEAD_DIM CAUSAL COPIES    the fastest backend
        [VALUE_DIM]
    int4 M N K GROUP_SIZE COPIES                                                      the kernel's name
    grouped TOKENS TOP_K EXPERTS N K COPIES                                           the kernel's name
    recurrence DTYPE IS_DELTA SEQUENCES TOKENS HEADS KV_HEADS HEAD_DIM VALUE_DIM COPIES   the fastest form
    time                                                                              seconds for one call

The method is that of race.c: check first, rotate through copies of the inputs, replay a CUDA graph.
"""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

ROUND_SECONDS = 0.5e-3
LONG_ROUND_SECONDS = 5e-3
TOLERANCE = 2e-2
CHECKED_ROWS = 64
INNER_K_TILES = 8
CHUNK, MAMBA_CHUNK = 64, 256
DECAY_RATE = 1 / 16
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
BACKENDS = {"CUDNN_ATTENTION": "cuDNN", "FLASH_ATTENTION": "flash", "EFFICIENT_ATTENTION": "efficient"}

Tensor = Any


class Shape(NamedTuple):
    sequences: int
    query_len: int
    kv_len: int
    heads: int
    kv_heads: int
    head_dim: int
    causal: int
    copies: int
    value_dim: int = 0  # if it is not head_dim


class Recurrence(NamedTuple):
    is_delta: int
    sequences: int
    tokens: int
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    copies: int


class Contender(NamedTuple):
    name: str
    graph: Any
    calls: int
    is_long: bool


def require_close(result: Tensor, expected: Tensor) -> None:
    error = float((result.float() - expected).norm() / expected.norm())
    if not error < TOLERANCE:
        raise RuntimeError(f"a relative error of {error:.2g}")


def recurrence_inputs(torch: Any, shape: Recurrence, dtype: Any, device: str) -> list[Tensor]:
    """q, k, v, the decay's logarithm and the write's strength. smforge's time includes making these."""
    size, normalize = (shape.sequences, shape.tokens), torch.nn.functional.normalize
    q, k = (
        normalize(torch.randn(*size, shape.kv_heads, shape.head_dim, device=device), dim=-1) for _ in "qk"
    )
    if shape.is_delta:  # its libraries take no groups
        q, k = (x.repeat_interleave(shape.heads // shape.kv_heads, 2) for x in (q, k))
    v = torch.randn(*size, shape.heads, shape.value_dim, device=device)
    strength = torch.rand(*size, shape.heads, device=device).to(dtype)
    return [q.to(dtype), k.to(dtype), v.to(dtype), -DECAY_RATE * strength.float(), strength]


def last_result(is_delta: bool, inputs: list[Tensor]) -> Tensor:
    """Of the last sequence's last head, token by token."""
    q, k, v, log_decay, strength = (x[-1, :, -1].float() for x in inputs)
    state = v.new_zeros(v.shape[1], k.shape[1])
    for token, key in enumerate(k):
        state = log_decay[token].exp() * state
        state = state + strength[token] * (v[token] - state @ key if is_delta else v[token]).outer(key)
    return state @ q[-1]


def in_plain_chunks(torch: Any, is_delta: bool, inputs: list[Tensor]) -> Tensor:
    """All chunks at once, in the inputs' type; only the state goes from one to the next."""
    (_, tokens, heads, _), dtype = inputs[2].shape, inputs[2].dtype

    def chunked(x: Tensor) -> Tensor:
        x = x.view(*x.shape[:3], -1).repeat_interleave(heads // x.shape[2], 2).transpose(1, 2)
        return torch.nn.functional.pad(x, (0, 0, 0, -tokens % CHUNK)).unflatten(2, (-1, CHUNK))

    q, k, v, log_decay, strength = map(chunked, inputs)
    totals = log_decay.cumsum(3)
    since_start, between = totals.exp(), (totals - totals.mT).tril().exp().tril()
    writes = strength * v
    if is_delta:
        identity = torch.eye(CHUNK, device=v.device)
        overlaps = strength * between * (k @ k.mT)
        inverse = torch.linalg.solve_triangular(overlaps, identity, upper=False, unitriangular=True).to(dtype)
        writes, recalls = inverse @ writes, inverse @ (strength * since_start * k).to(dtype)
    keys_at_end = (k * between[..., -1:, :].mT).to(dtype).mT
    state, states = totals.new_zeros(len(v), heads, k.shape[-1], v.shape[-1]), []
    for chunk in range(v.shape[2]):
        states.append(state.to(dtype))
        if is_delta:
            writes[:, :, chunk] -= recalls[:, :, chunk] @ states[-1]
        state = (keys_at_end[:, :, chunk] @ writes[:, :, chunk]).addcmul(since_start[:, :, chunk, -1:], state)
    y = since_start.to(dtype) * (q @ torch.stack(states, 2)) + (between * (q @ k.mT)).to(dtype) @ writes
    return y.flatten(2, 3)[:, :, :tokens].transpose(1, 2)


def in_fused_chunks(is_delta: bool, inputs: list[Tensor]) -> Tensor:
    q, k, v, log_decay, strength = inputs
    if is_delta:
        rule = importlib.import_module("fla.ops.gated_delta_rule").chunk_gated_delta_rule
        return rule(q, k, v, g=log_decay, beta=strength, scale=1.0, output_final_state=True)[0]
    scan = importlib.import_module("mamba_ssm.ops.triton.ssd_combined").mamba_chunk_scan_combined
    rates = log_decay.new_full(log_decay.shape[-1:], -DECAY_RATE)
    return scan(v, strength, rates, k, q, chunk_size=MAMBA_CHUNK, return_final_states=True)[0]


class Peer:
    def __init__(self, ordinal: int) -> None:
        self.torch = importlib.import_module("torch")
        self.attention = importlib.import_module("torch.nn.attention")
        self.torch.cuda.set_device(ordinal)
        self.torch.set_grad_enabled(False)
        self.stream = self.torch.cuda.Stream()
        self.torch.cuda.set_stream(self.stream)
        self.inputs: list[list[Tensor]] = []
        self.fastest: Contender | None = None

    def version(self) -> str:
        return f"PyTorch {self.torch.__version__} with cuDNN {self.torch.backends.cudnn.version()}"

    def attend(self, shape: Shape, copy: int) -> Tensor:
        return self.torch.nn.functional.scaled_dot_product_attention(
            *self.inputs[copy], is_causal=bool(shape.causal), enable_gqa=shape.heads != shape.kv_heads
        )

    def check(self, shape: Shape) -> None:
        """Compares the last head of the last token, which sees every position."""
        q, k, v = (tensor[-1, -1].float() for tensor in self.inputs[0])
        weights = ((k * q[-1]).sum(1) / math.sqrt(shape.head_dim)).softmax(0)
        expected = (weights[:, None] * v).sum(0)
        require_close(self.attend(shape, 0)[-1, -1, -1], expected)

    def capture(self, name: str, launch: Callable[[int], Tensor], calls: int, is_long: bool) -> Contender:
        graph, copies = self.torch.cuda.CUDAGraph(), len(self.inputs)
        outputs = [None] * copies  # kept for a whole turn, so that they rotate too
        graph.capture_begin()
        try:
            for call in range(calls):
                outputs[call % copies] = launch(call % copies)
        finally:
            graph.capture_end()
        return Contender(name, graph, calls, is_long)

    def time(self, contender: Contender) -> float:
        start, stop = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        if not contender.is_long:
            contender.graph.replay()
        start.record()
        contender.graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3 / contender.calls

    def capture_round(self, name: str, launch: Callable[[int], Tensor]) -> Contender:
        copies = len(self.inputs)
        turn = self.time(self.capture(name, launch, copies, False)) * copies
        return self.capture(name, launch, copies * math.ceil(ROUND_SECONDS / turn), turn > LONG_ROUND_SECONDS)

    def enter(self, backend: str, shape: Shape) -> Contender:
        with self.attention.sdpa_kernel(getattr(self.attention.SDPBackend, backend)):
            self.check(shape)
            return self.capture_round(f"PyTorch {BACKENDS[backend]}", partial(self.attend, shape))

    def prepare_int4(self, m: int, n: int, k: int, group_size: int, copies: int) -> str:
        """Its weights are (code - 8) * scale + offset, with the even k in a byte's upper half."""
        torch = self.torch
        self.fastest, self.inputs = None, []
        torch.cuda.empty_cache()
        codes = torch.randint(256, (n, k // 2), dtype=torch.uint8, device="cuda")
        x = torch.randn((m, k), dtype=torch.bfloat16, device="cuda")
        scales = torch.rand((k // group_size, n, 2), dtype=torch.bfloat16, device="cuda")
        packed = torch._convert_weight_to_int4pack(codes, INNER_K_TILES)
        self.inputs = [[x.clone(), packed.clone(), group_size, scales.clone()] for _ in range(copies)]

        def multiply(copy: int) -> Tensor:
            return torch._weight_int4pack_mm(*self.inputs[copy])

        last = torch.stack([codes[-CHECKED_ROWS:] >> 4, codes[-CHECKED_ROWS:] & 15], -1).flatten(1).float()
        scale, offset = scales[:, -CHECKED_ROWS:].float().repeat_interleave(group_size, 0).permute(2, 1, 0)
        require_close(multiply(0)[-1, -CHECKED_ROWS:], ((last - 8) * scale + offset) @ x[-1].float())
        self.fastest = self.capture_round("PyTorch int4", multiply)
        return self.fastest.name

    def prepare_grouped(self, tokens: int, top_k: int, experts: int, n: int, k: int, copies: int) -> str:
        """It gets the pairs sorted and their rows gathered, which smforge's time includes."""
        torch = self.torch
        self.fastest, self.inputs = None, []
        torch.cuda.empty_cache()
        ids = torch.rand((tokens, experts), device="cuda").topk(top_k).indices.flatten()
        ends = torch.bincount(ids, minlength=experts).cumsum(0).int()
        sizes = (tokens * top_k, k), (experts, n, k)
        self.inputs = [
            [torch.randn(size, dtype=torch.bfloat16, device="cuda") for size in sizes] for _ in range(copies)
        ]

        def multiply(copy: int) -> Tensor:
            x, w = self.inputs[copy]
            return torch._grouped_mm(x, w.mT, offs=ends)

        x, w = self.inputs[0]
        require_close(multiply(0)[-1], w[ids.max()].float() @ x[-1].float())
        self.fastest = self.capture_round("PyTorch grouped", multiply)
        return self.fastest.name

    def enter_form(self, name: str, form: Callable[[list[Tensor]], Tensor], expected: Tensor) -> Contender:
        require_close(form(self.inputs[0])[-1, -1, -1], expected)
        return self.capture_round(name, lambda copy: form(self.inputs[copy]))

    def prepare_recurrence(self, dtype: str, shape: Recurrence) -> str:
        torch, is_delta = self.torch, bool(shape.is_delta)
        self.fastest, self.inputs = None, []
        torch.cuda.empty_cache()
        self.inputs = [
            recurrence_inputs(torch, shape, getattr(torch, DTYPES[dtype]), "cuda")
            for _ in range(shape.copies)
        ]
        expected = last_result(is_delta, self.inputs[0])
        contenders = [self.enter_form("PyTorch chunks", partial(in_plain_chunks, torch, is_delta), expected)]
        with contextlib.suppress(ImportError):
            library = "flash-linear-attention" if is_delta else "mamba_ssm"
            contenders.append(self.enter_form(library, partial(in_fused_chunks, is_delta), expected))
        return self.keep_fastest(contenders)

    def keep_fastest(self, contenders: list[Contender]) -> str:
        self.fastest = min(contenders, key=lambda contender: min(self.time(contender) for _ in range(2)))
        return self.fastest.name

    def prepare(self, dtype: str, shape: Shape) -> str:
        self.fastest, self.inputs = None, []
        self.torch.cuda.empty_cache()
        options = {"device": "cuda", "dtype": getattr(self.torch, DTYPES[dtype])}
        q = (shape.sequences, shape.heads, shape.query_len, shape.head_dim)
        kv = (shape.sequences, shape.kv_heads, shape.kv_len, shape.head_dim)
        v = (*kv[:-1], shape.value_dim or shape.head_dim)
        self.inputs = [
            [self.torch.randn(size, **options) for size in (q, kv, v)] for _ in range(shape.copies)
        ]
        contenders, reasons = [], []
        for backend, name in BACKENDS.items():
            try:
                contenders.append(self.enter(backend, shape))
            except (RuntimeError, AttributeError) as error:
                reasons.append(f"{name}: {error}")
        if not contenders:
            raise RuntimeError("; ".join(reasons))
        return self.keep_fastest(contenders)

    def answer(self, words: list[str]) -> str:
        if words[:1] == ["prepare"]:
            return self.prepare(words[1], Shape(*map(int, words[2:])))
        if words[:1] == ["int4"]:
            return self.prepare_int4(*map(int, words[1:]))
        if words[:1] == ["grouped"]:
            return self.prepare_grouped(*map(int, words[1:]))
        if words[:1] == ["recurrence"]:
            return self.prepare_recurrence(words[1], Recurrence(*map(int, words[2:])))
        if words == ["time"] and self.fastest:
            return repr(self.time(self.fastest))
        raise ValueError("expected prepare, int4, grouped or recurrence, and then time")


def say(verdict: str, text: object) -> None:
    print(verdict, *str(text).split(), flush=True)


def main() -> int:
    warnings.simplefilter("ignore")  # each backend that declines a shape warns
    try:
        peer = Peer(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    except Exception as error:
        say("no", f"{error}; name an interpreter that has PyTorch for CUDA with --python")
        return 1
    say("ok", peer.version())
    for line in sys.stdin:
        try:
            say("ok", peer.answer(line.split()))
        except Exception as error:
            say("no", f"{type(error).__name__}: {error}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
