"""Tensors from libraries other than NumPy. For those on a GPU, the simulator stands in as the driver."""

import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest
from layer import K, N, assert_close, product, values

import smforge

CPU, CUDA = 1, 2
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class TensorStart(ctypes.Structure):
    _fields_ = [("data", ctypes.c_uint64), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32)]


class Legacy:
    """Knows DLPack as it was before versions. It has an array's shape and type, at any place."""

    def __init__(self, array, address=None, device=(CPU, 0)):
        self.array, self.address, self.device = array, address or array.ctypes.data, device
        self.streams = []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        start = TensorStart.from_address(capsule_pointer(capsule, b"dltensor"))
        start.data, (start.device_type, start.device_id) = self.address, self.device
        return capsule


class Gpu:
    """Device 1 of the driver."""

    def __init__(self, engine):
        self.driver = ctypes.CDLL(os.environ["SMFORGE_DRIVER"])
        self.context = engine.bind("cuda:1")
        primary, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        assert self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 1) == 0
        assert self.driver.cuCtxPushCurrent_v2(primary) == 0
        assert self.driver.cuStreamCreate(ctypes.byref(self.stream), 0) == 0

    def upload(self, array):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        assert self.driver.cuMemAlloc_v2(ctypes.byref(address), size) == 0
        assert self.driver.cuMemcpyHtoD_v2(address, array.ctypes, size) == 0
        return Legacy(array, address.value, (CUDA, 1))

    def download(self, tensor):
        size = ctypes.c_size_t(tensor.array.nbytes)
        assert self.driver.cuMemcpyDtoH_v2(tensor.array.ctypes, ctypes.c_uint64(tensor.address), size) == 0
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


def test_legacy_capsules_and_read_only_arrays(context):
    x, w = values(2, K), np.frombuffer(values(N, K).tobytes(), np.float16).reshape(N, K)
    assert_close(context.gemm("linear", Legacy(x), w), product(x, w))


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
    call["out"].device = (CUDA, 0)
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
    call["workspace"].address += 16
    with pytest.raises(smforge.ArgumentError, match="aligned to 256 bytes"):
        gpu.context.gemm("deep", **call)
