"""Routing and combining on NumPy's arrays."""

import numpy as np
import pytest

import smforge

OPS = [
    {"name": "route", "routing": {"experts": 4, "top_k": 2, "scoring": "top_softmax"}},
    {"name": "join", "combine": {"width": 3, "top_k": 2}},
]


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_the_weights_and_indices_are_allocated_and_combine_takes_them(device):
    context = smforge.build(ops=OPS, targets="sm_86", dtype="f32").bind(device)
    weights, ids = context.routing("route", np.float32([[0, 5, 1, 5]]))
    assert (ids.dtype, ids.tolist(), weights.tolist()) == (np.int32, [[1, 3]], [[0.5, 0.5]])
    x = np.float32([[[2, 4, 6], [20, 40, 60]]])
    assert context.combine("join", x, weights, expert_ids=ids, shared=x[:, 0]).tolist() == [[13, 26, 39]]
