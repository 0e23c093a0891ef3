"""On sim:, host arrays behave as device memory: under threads, in overlapping views, and when read-only."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layer import HEAD_DIM, KV_HEADS, PAGE_SIZE, K, N, assert_close, product, values
from producer import Tensor, with_table

import smforge

SOURCE = """
extern "C" __global__ void copy(const int *from, int from_step, int *to, int to_step) {
    to[threadIdx.x * to_step] = from[threadIdx.x * from_step];
}
extern "C" __global__ void count(int *total) { atomicAdd(total, 1); }
"""
THREADS = 4
DLPACK_READ_ONLY = 1


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernels") / "sharing.cu"
    source.write_text(SOURCE)
    return smforge.build(
        kernels=[{"name": name, "source": source} for name in ("copy", "count")], targets="sm_86"
    )


@pytest.fixture
def gpu(own):
    with own.bind("sim") as context:
        yield context


def copy(gpu, source, target, count=4, steps=(1, 1)):
    gpu.launch("copy", source, np.int32(steps[0]), target, np.int32(steps[1]), grid=1, block=count)


def in_threads(work, count=64):
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(count)))


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("contexts", [1, THREADS])
def test_threads_write_their_own_slots_of_one_cache(engine, contexts):
    bound = [engine.bind("sim") for _ in range(contexts)]
    k, v = (values(64, KV_HEADS, HEAD_DIM, seed=seed) for seed in (1, 2))
    cache = np.zeros((64 // PAGE_SIZE, 2, PAGE_SIZE, KV_HEADS, HEAD_DIM), np.float16)

    def write(slot):
        rows = slice(slot, slot + 1)
        bound[slot % contexts].cache_write(
            "store", k[rows], v[rows], np.int64([slot]), cache[:, 0], cache[:, 1]
        )

    in_threads(write)
    np.testing.assert_array_equal(cache[:, 0].reshape(k.shape), k)
    np.testing.assert_array_equal(cache[:, 1].reshape(v.shape), v)


def test_threads_update_one_residual_in_turn(context):
    ones, residual = np.ones((2, K), np.float16), np.zeros((2, K), np.float16)
    in_threads(lambda _: context.norm("norm", ones, np.ones(K, np.float16), residual=residual))
    assert (residual == 64).all()


def test_threads_write_their_own_columns(gpu):
    source = np.arange(1, 257, dtype=np.int32).reshape(4, 64)
    target = np.zeros_like(source)
    in_threads(lambda column: copy(gpu, source[:, column], target[:, column], steps=(64, 64)))
    np.testing.assert_array_equal(target, source)


def test_atomics_of_several_threads_all_count(gpu):
    total = np.zeros(1, np.int32)
    in_threads(lambda _: gpu.launch("count", total, grid=2, block=32))
    assert total[0] == 64 * 2 * 32


def test_what_the_host_writes_during_a_launch_stays(gpu):
    both = np.zeros(2, np.int32)
    with ThreadPoolExecutor(1) as pool:
        launches = pool.submit(lambda: [gpu.launch("count", both, grid=64, block=32) for _ in range(20)])
        steps = 0
        while not launches.done():
            both[1] += 1
            steps += 1
            time.sleep(1e-4)
        launches.result()
    assert both.tolist() == [20 * 64 * 32, steps]


def test_scattered_stores_all_come_back(gpu):
    source, target = np.arange(1, 101, dtype=np.int32), np.zeros((100, 683), np.int32)
    copy(gpu, source, target, count=100, steps=(1, 683))
    np.testing.assert_array_equal(target[:, 0], source)
    assert not target[:, 1:].any()


@pytest.mark.parametrize(
    "lend",
    [
        read_only,
        *(lambda array, kind=kind: kind(array, flags=DLPACK_READ_ONLY) for kind in (Tensor, with_table())),
    ],
)
def test_a_store_to_a_read_only_argument_is_an_error(gpu, lend):
    source, target = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    with pytest.raises(smforge.ArgumentError, match="kernel copy: argument 3 is read-only"):
        copy(gpu, source, lend(target))
    with pytest.raises(smforge.ArgumentError, match="kernel count: argument 1 is read-only"):
        gpu.launch("count", lend(target), grid=1, block=1)
    assert not target.any()
    copy(gpu, lend(source), target)
    np.testing.assert_array_equal(target, source)


def test_storing_the_value_that_is_there_is_a_store_too(gpu):
    with pytest.raises(smforge.ArgumentError, match="argument 3 is read-only"):
        copy(gpu, np.zeros(4, np.int32), np.frombuffer(bytes(16), np.int32))


def test_read_only_views_that_interleave_with_writable_ones(gpu):
    pairs = np.int32([[1, 0], [2, 0], [3, 0], [4, 0]])
    with pytest.raises(smforge.ArgumentError, match="argument 3 is read-only"):
        copy(gpu, pairs[:, 0], read_only(pairs[:, 1]), count=3, steps=(2, 2))
    assert not pairs[:, 1].any()
    copy(gpu, read_only(pairs[:, 0]), pairs[:, 1], steps=(2, 2))
    np.testing.assert_array_equal(pairs[:, 1], pairs[:, 0])


def test_a_store_between_a_read_only_views_elements_is_not_dropped(gpu):
    target = np.zeros(8, np.int32)
    with pytest.raises(smforge.ArgumentError, match="argument 3 is read-only"):
        copy(gpu, target[:1], read_only(target[::4]), count=2, steps=(0, 1))


def test_memory_that_is_also_passed_as_writable_may_be_written(gpu):
    numbers = np.arange(1, 9, dtype=np.int32)
    copy(gpu, read_only(numbers), numbers[4:])
    assert numbers.tolist() == [1, 2, 3, 4] * 2
    copy(gpu, np.broadcast_to(numbers[1], 4), numbers, steps=(0, 1))
    assert numbers.tolist() == [2, 2, 2, 2, 1, 2, 3, 4]


def test_an_input_inside_the_output_is_refused(context):
    x = values(8, K)
    before = x.copy()
    for weight in (x[0], x[3]):
        with pytest.raises(smforge.ArgumentError, match="overlaps weight"):
            context.norm("norm", x, weight, out=x)
    np.testing.assert_array_equal(x, before)


def test_interleaved_views_give_the_bits_of_separate_arrays(context):
    both, w = values(5, K + N), values(N, K)
    expected = context.gemm("linear", both[:, :K].copy(), w)
    np.testing.assert_array_equal(context.gemm("linear", both[:, :K], w, out=both[:, K:]), expected)


def test_a_workspace_may_lie_between_rows_but_not_on_them(split_engine):
    context, w = split_engine.bind("sim"), values(16, 8192)
    spare = context.workspace_bytes("deep", 2) // 2
    rows = values(2, 8192 + 8 + spare)
    x = rows[:, :8192]
    assert_close(context.gemm("deep", x, w, workspace=rows[0, -spare:]), product(x, w))
    with pytest.raises(smforge.ArgumentError, match="workspace overlaps x"):
        context.gemm("deep", x, w, workspace=rows[0, 8:])
