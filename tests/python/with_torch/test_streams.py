"""Streams and CUDA graphs, which need a GPU."""

import pytest
import torch
from layer import CONTEXT, K, N, assert_close, attend, batch, product, values

import smforge

pytestmark = pytest.mark.cuda
BUSY_CYCLES = 200_000_000


def on_gpu(*arrays):
    return [torch.from_numpy(array).cuda() for array in arrays]


@pytest.mark.parametrize("how", ["current", "object", "handle"])
def test_a_launch_waits_its_turn_on_a_side_stream(bind, how):
    context, side = bind("cuda:0"), torch.cuda.Stream()
    source, w = on_gpu(values(5, K), values(N, K))
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(BUSY_CYCLES)  # on any other stream, the launch would see zeros
        x.copy_(source)
        y = context.gemm("linear", x, w) if how == "current" else None
    if y is None:
        y = context.gemm("linear", x, w, stream=side if how == "object" else side.cuda_stream)
    context.synchronize()
    assert_close(y.cpu(), product(values(5, K), values(N, K)))


@pytest.mark.parametrize("own_workspace", [False, True])
def test_a_graph_replays_with_other_lengths(bind, own_workspace):
    context = bind("cuda:0")
    shapes = [
        ((5, 1, 0, 18), (5, 30, 0, 21)),
        ((1, 1, 1, 1), (256, 1, 77, 129)),
        ((0, 24, 0, 0), (0, 200, 9, 0)),
    ]
    calls = [batch(queries, lengths, width=32) for queries, lengths in shapes]
    tensors = on_gpu(*calls[0])
    size = context.workspace_bytes("attend", page_size=calls[0].k.shape[1])
    workspace = torch.empty(size, dtype=torch.uint8, device="cuda") if own_workspace else None
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = context.attention("attend", *tensors, max_kv_len=CONTEXT, workspace=workspace, out_dtype="f32")
    for call in calls:
        tensors[0].fill_(float("nan"))
        for tensor, new in zip(tensors, on_gpu(*call), strict=True):
            tensor[: len(new)] = new
        graph.replay()
        live = out[: len(call.q)]
        assert_close(live.cpu(), attend(call)[0])
        assert torch.equal(live, context.attention("attend", *on_gpu(*call), out_dtype="f32"))


def test_a_replay_reports_a_bad_page_once_and_spares_the_other_sequences(bind):
    context, call = bind("cuda:0"), batch()
    tensors = type(call)(*on_gpu(*call))
    expected = context.attention("attend", *tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = context.attention("attend", *tensors)
    tensors.block_table[0, 0] = len(call.k)
    graph.replay()
    with pytest.raises(smforge.ArgumentError, match="gave sequence 0 the page"):
        context.synchronize()
    context.synchronize()
    bad_rows = call.query_starts[1]
    assert out[:bad_rows].isnan().all()
    assert torch.equal(out[bad_rows:], expected[bad_rows:])


def test_tensors_on_the_wrong_side(bind):
    x, w = on_gpu(values(5, K), values(N, K))
    with pytest.raises(smforge.ArgumentError, match="w is on the host, and must be on cuda:0"):
        bind("cuda:0").gemm("linear", x, w.cpu())
    with pytest.raises(smforge.ArgumentError, match="x is on cuda:0, and must be on the host"):
        bind("cpu").gemm("linear", x, w)
