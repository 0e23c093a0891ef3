import functools

import pytest
import torch
from layer import LIMITS, OPS

import smforge


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def bind():
    """Binds the engine of layer.py, built once for each device."""

    @functools.cache
    def bound(device):
        target = "current" if device.startswith("cuda") else "sm_86"
        return smforge.build(ops=OPS, targets=target, dtype=torch.float16, **LIMITS).bind(device)

    return bound
