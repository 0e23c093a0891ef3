"""A small engine with one operation of each kind, and inputs and float64 references for it."""

from typing import NamedTuple

import numpy as np

N, K = 48, 64
HEADS, KV_HEADS, HEAD_DIM = 4, 2, 32
MAX_TOKENS, CONTEXT = 64, 256
PAGE_SIZE = 8

SHAPE = {"kv_heads": KV_HEADS, "head_dim": HEAD_DIM}
OPS = [
    {"name": "linear", "gemm": {"n": N, "k": K}},
    {"name": "attend", "attention": {"heads": HEADS, **SHAPE}},
    {"name": "norm", "norm": {"width": K, "type": "layer"}},
    {"name": "head_norm", "norm": {"width": HEAD_DIM, "heads": HEADS}},
    {"name": "rotary", "rotary": {"heads": HEADS, **SHAPE}},
    {"name": "gate", "activation": {"width": K, "function": "silu", "gated": True}},
    {"name": "store", "cache_write": SHAPE},
    {"name": "quantize", "quantize": {"width": K}},
]
LIMITS = {"max_tokens": MAX_TOKENS, "context": CONTEXT}


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float16)


def assert_close(actual, expected, tolerance=4e-3):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def product(x, w):
    return x.astype(np.float64) @ w.astype(np.float64).T


class Batch(NamedTuple):
    """The arguments of an attention call."""

    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    block_table: np.ndarray
    query_starts: np.ndarray
    kv_lengths: np.ndarray


def batch(queries=(5, 1, 0, 18), lengths=(5, 30, 0, 21), width=4):
    pages = len(queries) * width
    return Batch(
        values(sum(queries), HEADS, HEAD_DIM),
        values(pages, PAGE_SIZE, KV_HEADS, HEAD_DIM, seed=1),
        values(pages, PAGE_SIZE, KV_HEADS, HEAD_DIM, seed=2),
        np.random.default_rng(0).permutation(pages).astype(np.int32).reshape(-1, width),
        np.cumsum([0, *queries], dtype=np.int32),
        np.array(lengths, np.int32),
    )


def attend(call):
    """The output and the log-sum-exp."""
    out, lse = np.zeros(call.q.shape), np.zeros(call.q.shape[:2])
    for index, pages in enumerate(call.block_table):
        first, end = call.query_starts[index : index + 2]
        k, v = (
            cache[pages].reshape(-1, KV_HEADS, HEAD_DIM).repeat(HEADS // KV_HEADS, 1).astype(np.float64)
            for cache in (call.k, call.v)
        )
        for token in range(first, end):
            seen = call.kv_lengths[index] - (end - 1 - token)
            weights = np.exp(np.einsum("hd,thd->ht", call.q[token], k[:seen]) / np.sqrt(HEAD_DIM))
            out[token] = np.einsum("ht,thd->hd", weights / weights.sum(1, keepdims=True), v[:seen])
            lse[token] = np.log(weights.sum(1))
    return out, lse
