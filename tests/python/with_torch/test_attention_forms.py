"""smforge.torch.attention with sinks, chunks, spans and a window on both sides."""

import pytest
import torch
from models import assert_same_bits

import smforge
import smforge.torch

LENGTHS, HEADS, WIDTH = (23, 1, 30, 9), 4, 16
FORMS = {
    "sinks": {"window": 7, "softcap": 3.0},
    "chunks": {"chunk": 8},
    "both sides": {"window": 5, "causal": False},
    "spans": {"window": 4},
}


def span_ends(length):
    positions = torch.arange(length)
    return torch.where(positions // 6 % 2 == 1, (positions // 6 * 6 + 6).clamp(max=length), 0)


def call_of(form):
    """Each sequence has one page."""
    torch.manual_seed(0)
    lengths = torch.tensor(LENGTHS)
    call = FORMS[form] | {
        "q": torch.randn(sum(LENGTHS), HEADS, WIDTH, requires_grad=True),
        "k": torch.randn(len(LENGTHS), 32, 2, WIDTH, requires_grad=True),
        "v": torch.randn(len(LENGTHS), 32, 2, WIDTH, requires_grad=True),
        "block_table": torch.arange(len(LENGTHS))[:, None],
        "query_starts": torch.cat([lengths[:1] * 0, lengths.cumsum(0)]),
        "kv_lengths": lengths,
    }
    if form == "sinks":
        call["sink_logits"] = torch.randn(HEADS, requires_grad=True)
    if form == "spans":
        call["span_ends"] = torch.cat([span_ends(length) for length in LENGTHS])
    return call


def token_by_token(call):
    rows = []
    for page, length in enumerate(LENGTHS):
        for position in range(length):
            first = max(position + 1 - call["window"], 0) if "window" in call else position // 8 * 8
            end = position + 1 if call.get("causal", True) else min(position + call["window"], length)
            end = max(end, span_ends(length)[position]) if "span_ends" in call else end
            k, v = (call[name][page, first:end].repeat_interleave(2, 1) for name in "kv")
            scores = (call["q"][len(rows)] * k).sum(-1) / WIDTH**0.5
            weights = (3 * (scores / 3).tanh() if "softcap" in call else scores).exp()
            total = weights.sum(0) + (call["sink_logits"].exp() if "sink_logits" in call else 0)
            rows.append(((weights / total)[..., None] * v).sum(0))
    return torch.stack(rows)


@pytest.mark.parametrize("form", FORMS)
def test_values_and_gradients(form):
    call = call_of(form)
    inputs = [x for x in call.values() if getattr(x, "requires_grad", False)]
    results = smforge.torch.attention(**call), token_by_token(call)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(out.sin().sum(), inputs) for out in results))
    compiled = torch.compile(smforge.torch.attention, fullgraph=True, backend="aot_eager")
    assert_same_bits(compiled(**call).detach(), results[0].detach())


@pytest.mark.parametrize("form", ["both sides", "spans"])
@torch.no_grad()
def test_a_call_past_the_engines_tokens_is_cut_between_sequences(form):
    call = call_of(form)
    fields = FORMS[form] | {"heads": HEADS, "kv_heads": 2, "head_dim": WIDTH, "spans": form == "spans"}
    engine = smforge.build(
        ops=[{"name": "a", "attention": fields}], targets="cpu", dtype="f32", max_tokens=36
    )
    runner = smforge.torch.Runner("cpu", engine)
    assert_same_bits(
        smforge.torch.attention(**call, max_query_len=30, device=runner), smforge.torch.attention(**call)
    )
    with pytest.raises(smforge.UnsupportedError, match="max_query_len"):
        smforge.torch.attention(**call, device=runner)


@pytest.mark.parametrize(
    ("token", "end", "message"), [(18, 24, "at most kv_lengths"), (8, 0, "the next token")]
)
def test_a_bad_span_is_refused(token, end, message):
    call = call_of("spans")
    call["span_ends"][token] = end
    with pytest.raises(smforge.ArgumentError, match=message):
        smforge.torch.attention(**call)
