"""A wrong call raises, names its cause, and writes nothing."""

import re
import sys

import numpy as np
import pytest
from layer import CONTEXT, HEAD_DIM, HEADS, KV_HEADS, MAX_TOKENS, K, N, assert_close, batch, product, values

import smforge


def refused(text):
    return pytest.raises(smforge.ArgumentError, match=re.escape(text))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"op": "linaer"}, "did you mean 'linear'"),
        ({"op": 3}, "the name of an operation"),
        ({"op": "attend"}, "attend: it is no gemm operation; call context.attention"),
        ({"x": values(2, K + 8)}, "linear: x has shape [2, 72], and must have [any, 64]"),
        ({"x": values(K)}, "x has shape [64]"),
        ({"x": values(1, 1, 1, 2, K)}, "x has shape [1, 1, 1, 2, 64]"),
        ({"x": values(2, K).astype(np.float64)}, "x is f64, and must be f16"),
        ({"x": values(2, K).view(np.uint16)}, "x is uint16, and must be f16"),
        ({"x": values(2, K).astype(">f2")}, "x cannot be shared through DLPack"),
        ({"x": values(2, K)[::-1]}, "x has stride -64 on axis 0"),
        ({"x": np.broadcast_to(values(K), (2, K))}, "x has stride 0 on axis 0"),
        ({"x": np.lib.stride_tricks.as_strided(values(K), (2, K), (2**61, 2))}, "which no memory holds"),
        ({"w": values(K, N).T}, "w has stride 48 on axis 1, and must have 1"),
        ({"w": values(N - 1, K)}, "w has shape [47, 64], and must have [48, 64]"),
        ({"bias": values(N + 1)}, "bias has shape [49]"),
        ({"x_scale": np.ones(2, np.float32)}, "takes no scales"),
        ({"out": values(3, N)}, "out has shape [3, 48], and must have [2, 48]"),
        ({"out": np.zeros((2, N), np.int32)}, "out is int32, and must be f16 or f32"),
        ({"out": read_only(values(2, N))}, "out is read-only"),
        ({"out_dtype": "f32"}, "out is f16, and must be f32"),
        ({"out_dtype": "bf16", "out": None}, "out_dtype is bf16"),
        ({"x": values(MAX_TOKENS + 1, K), "out": None}, "tokens.max"),
        ({"workspace": np.zeros((2, 2))}, "workspace has shape [2, 2]"),
    ],
)
def test_gemm(context, wrong, message):
    out = np.zeros((2, N), np.float16)
    with refused(message):
        context.gemm(**{"op": "linear", "x": values(2, K), "w": values(N, K), "out": out} | wrong)
    assert not out.any()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"q": values(24, HEADS * HEAD_DIM)}, "q has shape [24, 128], and must have [any, 4, 32]"),
        ({"v": batch().v[1:]}, "v has shape [15, 8, 2, 32], and must have [16, 8, 2, 32]"),
        ({"block_table": batch().block_table.astype(np.int64)}, "block_table is int64, and must be int32"),
        ({"query_starts": batch().query_starts[1:]}, "query_starts has shape [4], and must have [5]"),
        ({"kv_lengths": np.zeros(8, np.int32)[::2]}, "kv_lengths has stride 2"),
        ({"lse": np.zeros((24, 2 * HEADS), np.float32)[:, :HEADS]}, "lse must be contiguous"),
        ({"max_kv_len": CONTEXT + 1}, "raise context"),
        ({"max_query_len": -1}, "may not be negative"),
    ],
)
def test_attention(context, wrong, message):
    with refused(message):
        context.attention("attend", **batch()._asdict() | wrong)


def test_lengths_past_a_sliced_table(cpu):
    call = batch()
    with refused("kv_lengths"):
        cpu.attention("attend", *call._replace(block_table=call.block_table[:, :3]))


def test_row_operations(context):
    q, k, table = values(1, HEADS, HEAD_DIM), values(1, KV_HEADS, HEAD_DIM), np.ones((2, 32), np.float32)
    position, cache = np.zeros(1, np.int32), batch().k
    with refused("cos and sin must have the same row stride"):
        context.rotary("rotary", q, k, position, table[:, :16], table[:, :16].copy())
    with refused("a result in f32 cannot replace q"):
        context.rotary("rotary", q, k, position, table[:, :16], table[:, 16:], out_dtype="f32")
    with refused("give both q_out and k_out"):
        context.rotary("rotary", q, k, position, table[:, :16], table[:, 16:], k_out=k.copy())
    with refused("q is read-only"):
        context.rotary("rotary", read_only(q), k, position, table[:, :16], table[:, 16:])
    with refused("x and up must have the same row stride"):
        context.activation("gate", values(2, K), values(2, 2 * K)[:, K:])
    with refused("x has shape [2, 64], and must have [any, 128]"):
        context.activation("gate", values(2, K))
    with refused("residual has shape [1, 64], and must have [2, 64]"):
        context.norm("norm", values(2, K), residual=values(1, K))
    with refused("slots is int32, and must be int64"):
        context.cache_write("store", k, k, position, cache, cache.copy())
    with refused("k_cache and v_cache are the same memory"):
        context.cache_write("store", k, k, np.zeros(1, np.int64), cache, cache)
    with refused('pass smforge.from_f32(out, "fp8")'):
        context.quantize("quantize", values(2, K), out=values(2, K))


def test_an_output_shares_no_byte_with_another_tensor(context):
    both, w = values(3, K + N), values(N, K)
    x = both[:, :K]
    for out in (x[:, :N], both[:, K - 1 : -1]):
        with refused("linear: out overlaps x"):
            context.gemm("linear", x, w, out=out)
    assert_close(context.gemm("linear", x, w, out=both[:, K:]), product(x, w))
    with refused("out overlaps x"):
        context.norm("norm", x[:2], out=x[1:])
    with refused("residual overlaps weight"):
        context.norm("norm", values(3, K), x[1], residual=x)


def test_the_simulator_wants_a_gpus_alignment(sim):
    with refused("must be aligned to 16 bytes"):
        sim.gemm("linear", values(K + 1)[None, 1:], values(N, K))
    with refused("a multiple of 8 elements"):
        sim.gemm("linear", values(2, K + 1)[:, :K], values(N, K))


def test_workspace(split_engine):
    context = split_engine.bind("sim:")
    x, w = values(1, 8192), values(16, 8192)
    needed = context.workspace_bytes("deep", 1)
    assert 0 == context.workspace_bytes("deep", 0) < needed <= context.workspace_bytes("deep")
    with refused("needs a workspace of"):
        context.gemm("deep", x, w, workspace=np.empty(8, np.uint8))
    y = context.gemm("deep", x, w, workspace=np.empty(needed // 4, np.float32))
    assert_close(y, product(x, w))
    np.testing.assert_array_equal(y, context.gemm("deep", x, w))


@pytest.mark.parametrize("device", ["cpu", "sim:rtx-3090"])
def test_wrong_lengths_and_pages_are_refused_where_they_can_be_read(engine, device):
    context, call = engine.bind(device), batch()
    with refused("but the cache has 16 pages"):
        context.attention("attend", *call._replace(block_table=call.block_table + 99))
    with refused("must include the 18 new tokens"):
        context.attention("attend", *batch(lengths=(5, 30, 0, 3)))
    with refused("exceed max_query_len"):
        context.attention("attend", *call, max_query_len=1)
    assert np.isfinite(context.attention("attend", *call)).all()


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ([values(1, K)], {}, "needs the argument 'w'"),
        ([values(1, K), None], {}, "needs the argument 'w'"),
        ([values(1, K), [[1.0]]], {}, "w must be a tensor with __dlpack__, not list"),
        ([values(1, K)] * 3, {}, "at most 3 positional"),
        ([values(1, K)] * 2, {"x": 1}, "multiple values for argument 'x'"),
        ([values(1, K)] * 2, {"outs": 1}, "unexpected keyword argument 'outs'"),
        ([values(1, K)] * 2, {"stream": True}, "stream must be a CUDA stream"),
    ],
)
def test_calling_convention(cpu, args, keywords, message):
    with pytest.raises(TypeError, match=message):
        cpu.gemm("linear", *args, **keywords)


def test_no_call_keeps_a_reference(context):
    x, w = values(1, K), values(N, K)
    before = [sys.getrefcount(x), sys.getrefcount(w)]
    results = [context.gemm("linear", x, w), np.empty(1)]
    with refused("bias"):
        context.gemm("linear", x, w, bias=x)
    assert [sys.getrefcount(x), sys.getrefcount(w)] == before
    assert len(set(map(sys.getrefcount, results))) == 1


def test_a_bad_slot_is_raised_by_its_call_where_that_has_finished(context):
    token, cache = values(1, KV_HEADS, HEAD_DIM), values(1, 8, KV_HEADS, HEAD_DIM)
    with refused("slots[0]"):
        context.cache_write("store", token, token, np.int64([8]), cache, cache.copy())
    context.cache_write("store", token, token, np.int64([-1]), cache, cache.copy())
    context.synchronize()
