"""Context.close and `with`."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layer import K, N, assert_close, batch, product, values
from producer import Tensor

import smforge

X, W = values(3, K), values(N, K)


@pytest.fixture(params=["cpu", "sim"])
def fresh(request, engine):
    return engine.bind(request.param)


class Interrupting(Tensor):
    """Runs a function in the middle of a call."""

    def __init__(self, array, interruption):
        super().__init__(array)
        self.interruption = interruption

    def __dlpack__(self, **options):
        self.interruption()
        return super().__dlpack__(**options)


def test_with_closes_also_after_an_exception(fresh):
    with pytest.raises(KeyError), fresh as entered:
        assert entered is fresh
        assert not fresh.closed
        raise KeyError
    assert fresh.closed
    assert repr(fresh) == "<smforge.Context, closed>"
    fresh.close()


def test_every_later_use_is_refused(fresh):
    uses = [
        *(
            lambda name=name: getattr(fresh, name)
            for name in ("target", "via", "simulated", "properties", "ops", "kernels")
        ),
        lambda: fresh.gemm("linear", X, W),
        lambda: fresh.attention("attend", *batch()),
        lambda: fresh.quantize("quantize", X),
        lambda: fresh.workspace_bytes("linear"),
        lambda: fresh.route("linear", 1),
        lambda: fresh.prefill_rows(4),
        fresh.synchronize,
        fresh.__enter__,
    ]
    for use in uses:
        use()
    fresh.close()
    launches = (fresh.norm, fresh.rotary, fresh.activation, fresh.cache_write)
    for use in (*uses, *launches, lambda: fresh.launch("any", grid=1, block=1)):
        with pytest.raises(smforge.ArgumentError, match="the context is closed"):
            use()


def test_it_frees_at_once_and_leaves_the_engine_usable(engine):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with engine.bind("sim") as context:
        assert len(os.listdir("/proc/self/fd")) == before + 1
    assert context.closed
    assert len(os.listdir("/proc/self/fd")) == before
    assert_close(engine.bind("sim").gemm("linear", X, W), product(X, W))


def test_it_waits_for_a_call_on_another_thread(fresh):
    has_started, may_go_on, out = threading.Event(), threading.Event(), np.zeros((3, N), np.float16)
    x = Interrupting(X, lambda: (has_started.set(), may_go_on.wait()))

    def close_and_look():
        fresh.close()
        return out.copy()

    with ThreadPoolExecutor(3) as pool:
        call = pool.submit(fresh.gemm, "linear", x, W, out=out)
        has_started.wait()
        closers = [pool.submit(close_and_look) for _ in range(2)]
        while not fresh.closed:
            os.sched_yield()
        may_go_on.set()
    assert call.result() is out
    for closer in closers:
        assert_close(closer.result(), product(X, W))


def test_a_call_may_close_its_own_context(fresh):
    assert_close(fresh.gemm("linear", Interrupting(X, fresh.close), W), product(X, W))
    assert fresh.closed
    fresh.close()


def test_it_raises_a_fault_of_the_driver_once(engine, monkeypatch):
    monkeypatch.setenv("SMFORGE_SIM_FAIL", "cuCtxSynchronize=700")
    with pytest.raises(smforge.DriverError), engine.bind("sim") as context:
        pass
    assert context.closed
    with engine.bind("sim") as context, pytest.raises(smforge.DriverError):
        context.synchronize()
