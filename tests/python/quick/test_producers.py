"""GPU tensors of libraries other than PyTorch, with the simulator as the driver."""

import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest
from layer import HEAD_DIM, KV_HEADS, K, N, assert_close, product, values
from producer import CUDA, IS_COPIED, MANAGED, Legacy, Tensor, with_table

import smforge


class Gpu:
    """Device 1 of the driver."""

    def __init__(self, engine):
        self.driver = ctypes.CDLL(os.environ["SMFORGE_DRIVER"])
        self.context = engine.bind("cuda:1")
        self.checked = engine.bind("cuda:1", check_pointers=True)
        primary, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        assert self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 1) == 0
        assert self.driver.cuCtxPushCurrent_v2(primary) == 0
        assert self.driver.cuStreamCreate(ctypes.byref(self.stream), 0) == 0
        self.current = engine.bind("cuda")

    def upload(self, array, kind=Legacy):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        assert self.driver.cuMemAlloc_v2(ctypes.byref(address), size) == 0
        assert self.driver.cuMemcpyHtoD_v2(address, array.ctypes, size) == 0
        return kind(array, data=address.value, device_type=CUDA, device_id=1)

    def download(self, tensor):
        size = ctypes.c_size_t(tensor.array.nbytes)
        assert self.driver.cuMemcpyDtoH_v2(tensor.array.ctypes, ctypes.c_uint64(tensor.view.data), size) == 0
        return tensor.array


@pytest.fixture(scope="module")
def gpu(split_engine, simulator_as_driver):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in simulator_as_driver.items():
            patch.setenv(name, value)
        made = Gpu(split_engine)
    yield made
    made.driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


@pytest.fixture
def call(gpu):
    arrays = {
        "x": values(1, 8192),
        "w": values(16, 8192),
        "out": np.zeros((1, 16), np.float16),
        "workspace": np.zeros(gpu.context.workspace_bytes("deep"), np.uint8),
    }
    return {name: gpu.upload(array) for name, array in arrays.items()}


@pytest.fixture
def with_a_bad_slot(gpu, engine, simulator_as_driver, monkeypatch):
    """Makes a context that has launched a cache write past the end."""
    for name, value in simulator_as_driver.items():
        monkeypatch.setenv(name, value)

    def make():
        context = engine.bind("cuda:1")
        token, cache = values(1, KV_HEADS, HEAD_DIM), values(1, 8, KV_HEADS, HEAD_DIM)
        context.cache_write("store", *map(gpu.upload, (token, token, np.int64([8]), cache, cache)))
        return context

    return make


@pytest.mark.parametrize("method", ["synchronize", "check_indices", "close"])
def test_a_bad_index_on_a_gpu_is_raised_later_and_once(with_a_bad_slot, method):
    context = with_a_bad_slot()
    with pytest.raises(smforge.ArgumentError, match=r"slots\[0\] was 8"):
        getattr(context, method)()
    context.close()


def test_a_bad_index_that_cannot_be_raised_is_a_warning(with_a_bad_slot):
    with pytest.warns(RuntimeWarning, match="slots"):
        with_a_bad_slot()
    with pytest.warns(RuntimeWarning, match="slots"), pytest.raises(KeyError), with_a_bad_slot():
        raise KeyError


def test_cuda_alone_is_the_current_device(gpu):
    assert gpu.current.properties.ordinal == 1 and gpu.current.simulated


def test_device_memory_on_the_default_stream(gpu, call):
    assert gpu.context.gemm("deep", **call) is call["out"]
    gpu.context.synchronize()
    assert_close(gpu.download(call["out"]), product(call["x"].array, call["w"].array))
    assert call["w"].streams == [1]


@pytest.mark.parametrize(
    "wrap",
    [
        int,
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(ptr=handle),
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ],
)
def test_a_launch_goes_to_the_named_stream(gpu, call, wrap):
    graph = ctypes.c_void_p()
    assert gpu.driver.cuStreamBeginCapture_v2(gpu.stream, 0) == 0
    gpu.context.gemm("deep", **call, stream=wrap(gpu.stream.value))
    assert gpu.driver.cuStreamEndCapture(gpu.stream, ctypes.byref(graph)) == 0
    assert not gpu.download(call["out"]).any(), "it ran instead of being captured"
    assert call["x"].streams == [gpu.stream.value]


def test_wrong_devices(gpu, call, cpu):
    with pytest.raises(smforge.ArgumentError, match="w is on the host, and must be on cuda:1"):
        gpu.context.gemm("deep", **call | {"w": call["w"].array})
    call["out"].view.device_id = 0
    with pytest.raises(smforge.ArgumentError, match="out is on cuda:0, and must be on cuda:1"):
        gpu.context.gemm("deep", **call)
    with pytest.raises(smforge.ArgumentError, match="x is on cuda:1, and must be on the host"):
        cpu.gemm("linear", gpu.upload(values(1, K)), values(N, K))


def test_what_a_gpu_call_must_bring(gpu, call):
    for name in ("out", "workspace"):
        with pytest.raises(smforge.ArgumentError, match=f"pass {name}="):
            gpu.context.gemm("deep", **call | {name: None})
    with pytest.raises(TypeError, match="stream must be a CUDA stream"):
        gpu.context.gemm("deep", **call, stream="default")
    call["workspace"].view.data += 16
    with pytest.raises(smforge.ArgumentError, match="aligned to 256 bytes"):
        gpu.context.gemm("deep", **call)


def test_a_table_serves_only_on_its_librarys_current_stream(gpu, call):
    on_side_stream = with_table(gpu.stream.value)
    x, out = (gpu.upload(call[name].array, on_side_stream) for name in ("x", "out"))
    w = gpu.upload(call["w"].array, with_table())
    gpu.context.gemm("deep", x, w, out=out, workspace=call["workspace"])
    assert (x.streams, out.streams, w.streams) == ([], [], [gpu.stream.value])
    gpu.context.gemm("deep", x, w, out=out, workspace=call["workspace"], stream=0)
    assert (x.streams, w.streams) == ([1], [gpu.stream.value])


def test_managed_memory_suits_any_gpu_and_a_temporary_copy_none(gpu, call):
    w = gpu.upload(call["w"].array, Tensor)
    w.view.device_type, w.view.device_id = MANAGED, 0
    gpu.context.gemm("deep", **call | {"w": w}, stream=2)
    assert w.streams == [2]
    w.flags = IS_COPIED
    with pytest.raises(smforge.ArgumentError, match="only a temporary copy"):
        gpu.context.gemm("deep", **call | {"w": w})


def test_check_pointers_asks_the_driver(gpu, call):
    gpu.checked.gemm("deep", **call)
    call["w"].view.data = call["w"].array.ctypes.data // 16 * 16
    with pytest.raises(smforge.ArgumentError, match="w is at 0x.*in host memory"):
        gpu.checked.gemm("deep", **call)
