"""The convolution and the recurrence on ragged batches with saved states."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from models import assert_same_bits
from recurrent import convolved, recurred

import smforge
import smforge.torch as st

DEVICES = ["cpu", "sim:h100"]
TOKENS, SLOTS = 112, 6
# Row 0 and the last two are padding. The sequences are fresh, in place, empty, moved, and not kept.
STARTS, READS, WRITES = [1, 3, 73, 73, 74, 110], [-1, 1, 99, 2, 2], [0, 1, 99, 4, -1]


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + len(shape)))


def by_heads(**more):
    tokens = {"q": random(TOKENS, 2, 16), "k": random(TOKENS, 2, 24)[..., 8:], "v": random(TOKENS, 4, 8)}
    return tokens | {"a": random(TOKENS, 4), "a_log": random(4) - 1, "dt_bias": random(5)[1:], **more}


# Each has the function, the same for one sequence token by token, its inputs, and the shape of a state.
CASES = {
    "convolution": (
        st.convolution,
        convolved,
        lambda: {"x": random(TOKENS, 24), "weight": random(24, 4), "bias": random(24)},
        (3, 24),
    ),
    "gated_delta": (
        st.recurrence,
        recurred,
        lambda: by_heads(b=random(TOKENS, 7)[:, 3:], rule="gated_delta"),
        (4, 8, 16),
    ),
    "mamba2": (
        st.recurrence,
        recurred,
        lambda: by_heads(d=random(6)[2:], rule="mamba2", step_min=0.2, step_max=1.5),
        (4, 8, 16),
    ),
}

every_case = pytest.mark.parametrize("case", CASES)


def pool(case):
    state = random(SLOTS, *CASES[case][3])
    state[0] = torch.nan
    return state


def run(case, state, inputs=None, starts=STARTS, reads=READS, writes=WRITES, **options):
    tables = {"query_starts": starts, "read_slots": reads, "write_slots": writes}
    tables = {name: torch.as_tensor(x, dtype=torch.int32) for name, x in tables.items()}
    return CASES[case][0](**(inputs or CASES[case][2]()), **tables, state=state, **options)


def expected(case, state, inputs):
    rows, after = [], state.clone()
    for (first, end), read, write in zip(itertools.pairwise(STARTS), READS, WRITES, strict=True):
        if first == end:
            continue
        own = {name: x[first:end] if name in list("xqkvab") else x for name, x in inputs.items()}
        y, last = CASES[case][1](**own, state=state[read] if read >= 0 else torch.zeros_like(state[0]))
        rows.append(y)
        if write >= 0:
            after[write] = last
    return torch.cat([torch.zeros_like(y[:1]), *rows, torch.zeros_like(y[:2])]), after


def in_place(case, state, inputs, **options):
    state = state.clone()
    return run(case, state, inputs, **options), state


def results_and_gradients(function, case):
    state, inputs = pool(case), CASES[case][2]()
    leaves = [x.requires_grad_() for x in (state, *inputs.values()) if isinstance(x, torch.Tensor)]
    results = function(case, state, inputs)
    return results, torch.autograd.grad(sum((y * random(*y.shape)).sum() for y in results), leaves)


@every_case
def test_results_states_and_gradients_agree_with_a_loop_over_tokens(case):
    wanted = results_and_gradients(expected, case)
    torch.testing.assert_close(results_and_gradients(in_place, case), wanted, atol=3e-4, rtol=3e-4)
    torch.testing.assert_close(
        in_place(case, pool(case), None, device="sim:h100"), wanted[0], atol=1e-4, rtol=1e-4
    )


@every_case
def test_a_compiled_call_has_the_same_bits_and_gradients(case):
    compiled = torch.compile(in_place, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        results_and_gradients(compiled, case), results_and_gradients(in_place, case), atol=0, rtol=0
    )


def test_backward_keeps_a_state_for_each_chunk_and_not_for_each_token():
    from smforge.torch._formulas import FORMULAS

    tokens, size, saved = 2048, 64, {}
    q = random(tokens, 1, size).requires_grad_()
    call = (
        dict.fromkeys("qkv", q)
        | dict.fromkeys("ab", q[:, :, 0])
        | dict.fromkeys(("d", "step_min", "step_max"))
    )
    call |= {
        "a_log": random(1),
        "dt_bias": random(1),
        "state": random(1, 1, size, size),
        "rule": "gated_delta",
    }
    call |= {"query_starts": torch.tensor([0, tokens]), "read_slots": torch.tensor([0])}

    def note(x):
        saved[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        FORMULAS["recurrence"](call | {"write_slots": torch.tensor([0])})
    assert sum(saved.values()) < 25 * q.nbytes  # token by token, the states alone would be 64 times q


@every_case
def test_a_call_past_the_engines_limit_is_cut_with_the_same_bits(case):
    shape = {"convolution": {"width": 24, "taps": 4}}
    if case != "convolution":
        bounds = {"step_min": 0.2, "step_max": 1.5} if case == "mamba2" else {}
        shape = {
            "recurrence": {"rule": case, "heads": 4, "kv_heads": 2, "head_dim": 16, "value_dim": 8} | bounds
        }
    runner = st.Runner(
        engine=smforge.build(ops=[{"name": "a", **shape}], targets="cpu", dtype="f32", max_tokens=38)
    )
    for cut, whole in zip(
        in_place(case, pool(case), None, device=runner), in_place(case, pool(case), None), strict=True
    ):
        assert_same_bits(cut, whole)
    with pytest.raises(smforge.ArgumentError, match="two sequences use a slot"):
        run(case, pool(case), writes=[0, 1, 99, 4, 0], device=runner)


def test_a_wrong_max_query_len_changes_no_bit():
    results = [
        in_place("gated_delta", pool("gated_delta"), None, max_query_len=x, device="sim:h100")
        for x in (1, None)
    ]
    for hinted, plain in zip(*results, strict=True):
        assert_same_bits(hinted, plain)


# Each has the tables, the rows and the written slot of the sequences at fault, and a part of the report.
FAULTS = {
    "a write past the pool": ({"writes": [0, SLOTS, 99, 4, -1]}, range(3, 73), [1], "past the state"),
    "a read past the pool": ({"reads": [-1, 1, 99, 2**31 - 1, 2]}, range(73, 74), [4], "past the state"),
    "two writers": ({"writes": [4, 1, 99, 4, -1]}, [1, 2, 73], [0, 4], "a slot of its own"),
    "a reader of a written slot": ({"reads": [-1, 1, 99, 2, 1]}, range(74, 110), [], "a slot of its own"),
    "starts that fall": ({"starts": [1, 3, 73, 73, 74, 70]}, [0, *range(74, TOKENS)], [], "query_starts"),
    "starts past the rows": (
        {"starts": [1, 3, 73, 73, 74, 999]},
        [0, *range(74, TOKENS)],
        [],
        "query_starts",
    ),
    "sequences that overlap": (
        {"starts": [1, 3, 73, 73, 30, 110]},
        [0, *range(3, TOKENS)],
        [1, 4],
        "query_starts",
    ),
}


@pytest.mark.parametrize("case", ["convolution", "gated_delta"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_table_is_reported_and_harms_no_other_sequence(case, fault, monkeypatch):
    tables, bad_rows, unwritten, report = FAULTS[fault]
    state = pool(case)
    with pytest.raises(smforge.ArgumentError, match=report):
        run(case, state, **tables)
    torch.testing.assert_close(state, pool(case), atol=0, rtol=0, equal_nan=True)

    y, after = in_place(case, pool(case), None, device="sim:h100")
    y[list(bad_rows)], after[unwritten] = torch.nan, state[unwritten]
    out = torch.zeros_like(y)
    monkeypatch.setattr(torch.Tensor, "new_zeros", lambda *_, **__: out)
    with pytest.raises(smforge.ArgumentError, match=report):
        run(case, state, **tables, device="sim:h100")
    torch.testing.assert_close((out, state), (y, after), atol=0, rtol=0, equal_nan=True)


def test_slots_without_a_state_are_refused():
    with pytest.raises(smforge.ArgumentError, match="give state with both"):
        run("convolution", None)


@pytest.mark.parametrize("is_delta", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_chunked_form_that_bench_compares_with_passes_its_own_check(is_delta, dtype):
    peer = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "tools/bench/pytorch_peer.py"))
    torch.manual_seed(0)
    inputs = peer.recurrence_inputs(torch, peer.Recurrence(is_delta, 2, 133, 4, 2, 32, 16, 1), dtype, "cpu")
    result = peer.in_plain_chunks(torch, is_delta, inputs)[-1, -1, -1]
    peer.require_close(result, peer.last_result(is_delta, inputs))
    with pytest.raises(RuntimeError, match="relative error"):
        peer.require_close(result, peer.last_result(not is_delta, inputs))
