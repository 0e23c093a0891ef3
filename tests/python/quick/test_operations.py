"""Every operation against float64, on the CPU and on a simulated GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layer import HEAD_DIM, HEADS, KV_HEADS, PAGE_SIZE, K, N, assert_close, attend, batch, product, values

import smforge


@pytest.mark.parametrize("rows", [0, 1, 19])
def test_gemm(context, rows):
    x, w, bias = values(rows, K), values(N, K), values(N)
    y = context.gemm("linear", x, w, bias=bias)
    assert (type(y), y.dtype, y.shape) == (np.ndarray, np.float16, (rows, N))
    assert_close(y, product(x, w) + bias)


@pytest.mark.parametrize("spelling", ["f32", "float32", np.float32, np.dtype("float32")])
def test_out_dtype(cpu, spelling):
    x, w = values(3, K), values(N, K)
    y = cpu.gemm("linear", x, w, out_dtype=spelling)
    assert y.dtype == np.float32
    assert_close(y, product(x, w), 1e-5)


def test_strided_gemm_writes_only_its_own_elements(context):
    x, w = values(10, 2 * K)[::2, K:], values(N, K + 8)[:, :K]
    whole = np.full((5, N + 16), 7, np.float32)
    out = whole[:, 8:-8]
    assert context.gemm("linear", x=x, w=w, out=out, bias=None) is out
    assert_close(out, product(x, w), 1e-4)
    assert (whole[:, :8] == 7).all() and (whole[:, -8:] == 7).all()


def test_the_stride_of_a_single_row_does_not_matter(context):
    x, w = values(K)[None], values(N, K)
    assert x.strides[0] == 0
    assert_close(context.gemm("linear", x, w), product(x, w))


def test_attention(context):
    call = batch()
    expected, expected_lse = attend(call)
    lse = np.empty(expected_lse.shape, np.float32)
    assert_close(context.attention("attend", *call, lse=lse, out_dtype="f32"), expected)
    assert_close(lse, expected_lse)


@pytest.mark.parametrize("sequences", [0, 2])
def test_padding_rows_are_zero_in_a_new_result_and_untouched_in_a_given_one(context, sequences):
    whole = batch()
    call = whole._replace(
        block_table=whole.block_table[:sequences],
        query_starts=whole.query_starts[: sequences + 1],
        kv_lengths=whole.kv_lengths[:sequences],
    )
    live = call.query_starts[-1]
    given = np.full_like(call.q, 7)
    context.attention("attend", *call, out=given)
    assert (given[live:] == 7).all()
    for _ in range(3):
        np.full_like(call.q, 7)  # freed at once, for the allocator to hand out again
        result = context.attention("attend", *call)
        np.testing.assert_array_equal(result[:live], given[:live])
        assert not result[live:].any()


def test_attention_layouts_and_bounds_change_no_bit(context):
    call = batch()
    heads_first = {name: getattr(call, name).swapaxes(1, 2).copy().swapaxes(1, 2) for name in "kv"}
    other = call._replace(block_table=np.tile(call.block_table, 3)[:, :4], **heads_first)
    np.testing.assert_array_equal(
        context.attention("attend", *other, max_query_len=18, max_kv_len=np.int32(30), out_dtype="f32"),
        context.attention("attend", *call, out_dtype="f32"),
    )


def test_norm_updates_the_residual(context):
    x, residual, weight, bias = values(5, K), values(5, K, seed=1), values(K), values(K, seed=1)
    total = x + residual
    y = context.norm("norm", x, weight, bias=bias, residual=residual)
    np.testing.assert_array_equal(residual, total)
    centred = total - total.mean(1, np.float64, keepdims=True)
    assert_close(y, centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * weight + bias)
    assert context.norm("norm", x[:, None]).shape == (5, 1, K)


def test_norm_of_each_head_in_place(context):
    fused = values(3, HEADS + 2, HEAD_DIM)
    expected = fused.astype(np.float64)
    expected[:, :HEADS] /= np.sqrt((expected[:, :HEADS] ** 2).mean(2, keepdims=True) + 1e-5)
    context.norm("head_norm", fused[:, :HEADS], out=fused[:, :HEADS])
    assert_close(fused, expected)


def test_rotary_turns_slices_of_one_buffer(context):
    fused = values(4, HEADS + 2 * KV_HEADS, HEAD_DIM)
    angles = values(9, HEAD_DIM // 2).astype(np.float32)
    positions = np.array([8, 0, 3, 3], np.int32)
    tables = (positions, np.cos(angles), np.sin(angles))
    first, second = np.split(fused[:, :-KV_HEADS].astype(np.float64), 2, 2)
    turned = (first + 1j * second) * np.exp(1j * angles[positions, None])
    expected = np.concatenate([np.concatenate([turned.real, turned.imag], 2), fused[:, -KV_HEADS:]], 1)
    q, k, _ = np.split(fused, [HEADS, HEADS + KV_HEADS], 1)

    apart = context.rotary("rotary", q, k, *tables, q_out=q.astype(np.float32), k_out=k.astype(np.float32))
    assert_close(np.concatenate(apart, 1), expected[:, :-KV_HEADS], 1e-5)
    assert context.rotary("rotary", q, k, *tables, out_dtype="f16")[1] is k
    assert_close(fused, expected)


def test_activation(context):
    fused = values(3, 2 * K)
    gate, up = np.split(fused, 2, 1)
    expected = gate / (1 + np.exp(-gate.astype(np.float64))) * up
    assert_close(context.activation("gate", fused), expected)
    assert_close(context.activation("gate", gate.copy(), up.copy()), expected)
    for half in (slice(K), slice(K, None)):
        reused = fused.copy()
        context.activation("gate", reused, out=reused[:, half])
        assert_close(reused[:, half], expected)


def test_cache_write_into_interleaved_pages(context):
    k, v = values(3, KV_HEADS, HEAD_DIM), values(3, KV_HEADS, HEAD_DIM, seed=1)
    cache = np.zeros((3, 2, PAGE_SIZE, KV_HEADS, HEAD_DIM), np.float16)
    expected = cache.copy()
    expected[2, :, 1], expected[0, :, 0] = (k[0], v[0]), (k[2], v[2])
    context.cache_write("store", k, v, np.array([2 * PAGE_SIZE + 1, -1, 0]), cache[:, 0], cache[:, 1])
    np.testing.assert_array_equal(cache, expected)


def test_quantize(context):
    x = values(3, K)
    y, scale = context.quantize("quantize", x)
    assert_close(scale * 448, abs(x).max(1), 1e-6)
    np.testing.assert_array_equal(y, smforge.from_f32(x * (1 / scale[:, None]), "fp8"))


@pytest.mark.parametrize("device", ["cpu", "sim:l4"])
def test_numpy_holds_fp8_and_bf16_as_bits(device):
    engine = smforge.build(
        ops=[{"name": "y", "gemm": {"n": N, "k": K}}], targets="l4", dtype="fp8", max_tokens=4
    )
    x, w = smforge.from_f32(values(2, K), "fp8"), smforge.from_f32(values(N, K), "fp8")
    scales = {"x_scale": np.float32([1, 2]), "w_scale": np.full(N, 0.25, np.float32)}
    with pytest.raises(smforge.ArgumentError, match="give x_scale and w_scale"):
        engine.bind(device).gemm("y", x, w)
    y = engine.bind(device).gemm("y", x, w, **scales)
    expected = product(smforge.to_f32(x, "fp8"), smforge.to_f32(w, "fp8")) * [[0.25], [0.5]]
    assert_close(smforge.to_f32(y, "bf16"), expected, 1e-2)


def test_conversions():
    assert smforge.from_f32([1, 1 + 2**-8, 1 + 3 * 2**-8], "bfloat16").tolist() == [0x3F80, 0x3F80, 0x3F82]
    assert smforge.to_f32(smforge.from_f32([[1e6, 0], [-0.5, 0]], "fp8")[:, 0], "fp8").tolist() == [448, -0.5]
    with pytest.raises(smforge.ArgumentError, match="must be uint16"):
        smforge.to_f32(np.zeros(4, np.uint8), "bf16")


def test_threads_share_a_context(context):
    w = values(N, K)
    inputs = [values(rows, K) for rows in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: context.gemm("linear", x, w), inputs))
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(y, context.gemm("linear", x, w))


def test_other_threads_run_during_a_call(cpu, patient_interpreter):
    call = batch(queries=[64], lengths=[256], width=32)
    out, may_run, ran = np.empty_like(call.q), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(may_run.wait()))
    other.start()
    may_run.set()
    for _ in range(5000):
        if not ran:
            cpu.attention("attend", *call, out=out)
    ran_meanwhile = bool(ran)
    other.join()
    assert ran_meanwhile
