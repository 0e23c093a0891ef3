"""torch.ops.smforge and the functions of smforge.torch."""

import pytest
import torch
from layer import CONTEXT, HEAD_DIM, HEADS, KV_HEADS, K, N, batch
from models import Calls, assert_same_bits
from recurrent import convolved, recurred
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

import smforge
import smforge.torch as st
from smforge.torch._formulas import FORMULAS
from smforge.torch._kinds import KINDS

DEVICES = ["cpu", "sim:h100", pytest.param("cuda:0", marks=pytest.mark.cuda)]
FP8 = torch.float8_e4m3fn


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + len(shape)))


def heads(count):
    return random(2, 3, count, HEAD_DIM)


def paged():
    """Unused slots of its caches hold NaN."""
    q, k, v, *tables = map(torch.from_numpy, batch((5, 1, 0, 18), (5, 30, 0, 21)))
    return [q.float(), k.float(), v.float(), *(table.long() for table in tables)]


def written_caches(k, v, slots, k_cache, v_cache, device):
    caches = k_cache.clone(), v_cache.clone()
    st.cache_write(k, v, slots, *caches, device=device)
    return caches


def norm_of_sum(x, residual, weight, device):
    residual = residual.clone()
    return st.norm(x, weight, residual=residual, device=device), residual


def turned(x, positions, cos, sin, interleaved):
    """By complex numbers, which the operator's own backward does not use."""
    half = cos.shape[1]
    pairs = x[..., : 2 * half].unflatten(-1, (half, 2) if interleaved else (2, half))
    pairs = torch.view_as_complex((pairs if interleaved else pairs.mT).contiguous())
    result = torch.view_as_real(pairs * torch.complex(cos, sin)[positions][..., None, :])
    return torch.cat([(result if interleaved else result.mT).flatten(-2), x[..., 2 * half :]], -1)


def attended(q, k, v, table, starts, lengths, window=CONTEXT, softcap=None, causal=True):
    out = torch.zeros_like(q)
    for pages, start, end, length in zip(table, starts, starts[1:], lengths, strict=False):
        for row in range(start, end):
            last = length - (end - row) + 1 if causal else length
            seen = torch.arange(max(0, last - window), last)
            keys, values = (
                x[pages[seen // x.shape[1]], seen % x.shape[1]].repeat_interleave(HEADS // KV_HEADS, 1)
                for x in (k, v)
            )
            scores = torch.einsum("hd,shd->hs", q[row], keys) * HEAD_DIM**-0.5
            scores = softcap * torch.tanh(scores / softcap) if softcap else scores
            out[row] = torch.einsum("hs,shd->hd", scores.softmax(-1), values)
    return out


def paged_rows():
    q, k, _, *tables = paged()
    return [q, k[:, :, 0], *tables]


def seen_rows(cache, table, starts, lengths):
    """For each token, the cached rows up to its own."""
    for pages, start, end, length in zip(table, starts, starts[1:], lengths, strict=False):
        for last in range(length - (end - start), length):
            seen = torch.arange(last + 1)
            yield cache[pages[seen // cache.shape[1]], seen % cache.shape[1]]


def attended_latents(q, *batch, latent_dim, scale, indices=None):
    seen = list(seen_rows(*batch))
    if indices is not None:
        seen = [rows[listed[listed >= 0]] for rows, listed in zip(seen, indices, strict=True)]
    return torch.stack(
        [(x @ rows.T * scale).softmax(-1) @ rows[:, :latent_dim] for x, rows in zip(q, seen, strict=True)]
    )


def picked(q, weights, *batch, top_k):
    indices = torch.full((len(q), top_k), -1, dtype=torch.int32)
    for token, keys in enumerate(seen_rows(*batch)):
        scores = weights[token] @ (q[token] @ keys.T).relu()
        best = scores.argsort(descending=True, stable=True)[:top_k]
        indices[token, : len(best)] = best.sort().values
    return indices


def indexer_inputs():
    q, *batch = paged_rows()
    return [q, random(len(q), HEADS), *batch]


def stored(k, v, slots, k_cache, v_cache):
    kept = slots >= 0
    place = (slots[kept] // k_cache.shape[1], slots[kept] % k_cache.shape[1])
    return k_cache.index_put(place, k[kept]), v_cache.index_put(place, v[kept])


def quantised(x):
    scale = x.abs().amax(-1) / 448
    return x / scale[..., None], scale


def routed(logits, expert_scale):
    weights, ids = logits.softmax(-1).topk(3)
    return 2.5 * weights / weights.sum(-1, keepdim=True) * expert_scale[ids], ids.int()


def combined(x, weights, ids, shared, gate):
    return torch.einsum("...kw,...k->...w", x, weights * (ids >= 0)) + shared * gate.sigmoid()[..., None]


def with_options(function, reference, inputs, /, **options):
    return (
        (lambda *x, device: function(*x, **options, device=device)),
        (lambda *x: reference(*x, **options)),
        inputs,
    )


def rotary_case(interleaved):
    return with_options(
        st.rotary,
        lambda q, k, *tables, interleaved: tuple(turned(x, *tables, interleaved) for x in (q, k)),
        lambda: [
            heads(HEADS),
            heads(KV_HEADS),
            torch.tensor([7, 0, 3]),
            random(9, 8).cos(),
            random(9, 8).sin(),
        ],
        interleaved=interleaved,
    )


# Each has the call, the same in plain PyTorch, and its inputs.
CASES = {
    "gemm": with_options(st.gemm, functional.linear, lambda: [random(2, 3, K), random(N, K) / 8, random(N)]),
    "gemm of a vector": with_options(st.gemm, functional.linear, lambda: [random(K), random(K, N).T / 8]),
    "grouped_gemm": (
        lambda x, w, ids, bias, weights, device: st.grouped_gemm(
            x, w, ids, bias, input_weights=weights, device=device
        ),
        lambda x, w, ids, bias, weights: (
            (torch.einsum("...k,...jnk,...j->...jn", x, w[ids], weights) + bias[ids]) * (ids >= 0)[..., None]
        ),
        lambda: [
            random(2, 3, K),
            random(5, N, K) / 8,
            torch.arange(12).view(2, 3, 2) * 3 % 5 - 1,
            random(5, N),
            random(2, 3, 2),
        ],
    ),
    "grouped_gemm by head": with_options(
        st.grouped_gemm,
        lambda x, w: torch.einsum("...hk,hnk->...hn", x, w),
        lambda: [heads(HEADS), random(HEADS, 2 * N, HEAD_DIM)[:, N:] / 8],
    ),
    "attention": with_options(st.attention, attended, paged),
    "attention with a window and a cap": with_options(st.attention, attended, paged, window=7, softcap=2.0),
    "attention both ways": with_options(st.attention, attended, paged, causal=False),
    "latent_attention": with_options(
        st.latent_attention, attended_latents, paged_rows, latent_dim=16, scale=0.3
    ),
    "latent_attention over listed keys": (
        lambda *x, device: st.latent_attention(
            *x[:-1], indices=x[-1], latent_dim=16, scale=0.3, device=device
        ),
        lambda *x: attended_latents(*x[:-1], indices=x[-1], latent_dim=16, scale=0.3),
        lambda: [*paged_rows(), picked(*indexer_inputs(), top_k=7)],
    ),
    "indexer": with_options(st.indexer, picked, indexer_inputs, top_k=7),
    "layer norm": with_options(
        st.norm,
        lambda x, *affine, type: functional.layer_norm(x, [K], *affine),
        lambda: [random(2, 3, K), random(K), random(K) / 2],
        type="layer",
    ),
    "norm by head": with_options(
        st.norm,
        lambda x, weight, **_: functional.rms_norm(x, [HEAD_DIM], eps=0.1) * (1 + weight),
        lambda: [heads(HEADS), random(HEADS, HEAD_DIM)],
        weight_plus_one=True,
        epsilon=0.1,
    ),
    "norm with a residual": (
        norm_of_sum,
        lambda x, residual, weight: (functional.rms_norm(x + residual, [K], weight, 1e-5), x + residual),
        lambda: [random(2, 3, K), random(3, 2, K).transpose(0, 1), random(K)],
    ),
    "norm after a gate": (
        lambda x, z, weight, device: st.norm(x, weight, z=z, gate="before", device=device),
        lambda x, z, weight: functional.rms_norm(x * functional.silu(z), [HEAD_DIM], eps=1e-5) * weight,
        lambda: [heads(HEADS), heads(2 * HEADS)[:, :, HEADS:], random(HEADS, HEAD_DIM)],
    ),
    "norm before a gate": (
        lambda x, z, weight, device: st.norm(x, weight, z=z, gate="after", device=device),
        lambda x, z, weight: functional.rms_norm(x, [K], weight, 1e-5) * functional.silu(z),
        lambda: [random(3, K), random(3, 2 * K)[:, K:], random(K)],
    ),
    "convolution": with_options(
        st.convolution,
        lambda x, *filters: torch.stack([convolved(each, *filters, torch.zeros(3, 24))[0] for each in x]),
        lambda: [random(2, 5, 24), random(24, 4), random(24)],
    ),
    "recurrence": (
        lambda q, k, v, a, b, a_log, dt_bias, device: st.recurrence(
            q, k, v, a, b, rule="gated_delta", a_log=a_log, dt_bias=dt_bias, device=device
        ),
        lambda q, k, v, a, b, *rates: recurred(q, k, v, a, *rates, torch.zeros(4, 8, 16), "gated_delta", b)[
            0
        ],
        lambda: [*random(2, 5, 2, 16), random(5, 4, 8), *random(2, 5, 4), *random(2, 4)],
    ),
    "rotary": rotary_case(False),
    "interleaved rotary": rotary_case(True),
    "activation": with_options(
        st.activation, lambda x, function: functional.gelu(x), lambda: [random(2, 3, K)], function="gelu"
    ),
    "activation of two tensors": with_options(
        st.activation,
        lambda x, up, function: functional.silu(x) * up,
        lambda: [random(3, K), random(3, 2 * K)[:, K:]],
        function="silu",
    ),
    "activation of two halves": with_options(
        st.activation,
        lambda x, **_: functional.gelu(x[..., :K], approximate="tanh") * x[..., K:],
        lambda: [random(2, 3, 2 * K)],
        function="gelu_tanh",
        gated=True,
    ),
    "activation of clamped pairs": with_options(
        st.activation,
        lambda x, **_: (
            (gate := x[..., ::2].clamp(max=1)) * torch.sigmoid(1.702 * gate) * (x[..., 1::2].clamp(-1, 1) + 1)
        ),
        lambda: [random(2, 3, 2 * K)],
        function="swiglu_oai",
        limit=1.0,
        interleaved=True,
    ),
    "cache_write": (
        written_caches,
        stored,
        lambda: [
            heads(2),
            heads(2) * 2,
            torch.tensor([[9, -1, 0], [4, 15, 2]]).int(),
            random(2, 8, 2, HEAD_DIM),
            random(2, 8, 2, HEAD_DIM),
        ],
    ),
    "cache_write of keys alone": (
        lambda k, slots, cache, device: (
            st.cache_write(k, None, slots, new := cache.clone(), None, device=device) or new
        ),
        lambda k, slots, cache: stored(k, k, slots, cache, cache)[0],
        lambda: [heads(1), torch.tensor([[9, -1, 0], [4, 15, 2]]), random(2, 8, 1, HEAD_DIM)],
    ),
    "quantize": with_options(
        st.quantize, lambda x, out_dtype: quantised(x), lambda: [random(2, 3, K)], out_dtype=torch.float32
    ),
    "routing": (
        lambda logits, expert_scale, device: st.routing(
            logits, top_k=3, normalize=True, scale=2.5, expert_scale=expert_scale, device=device
        ),
        routed,
        lambda: [random(2, 3, 40), random(40)],
    ),
    "combine": (
        lambda x, weights, ids, shared, gate, device: st.combine(
            x, weights, expert_ids=ids, shared=shared, shared_gate=gate, device=device
        ),
        combined,
        lambda: [random(5, 3, K), random(5, 3), torch.arange(15).view(5, 3) % 4 - 1, random(5, K), random(5)],
    ),
    "log_softmax": with_options(st.log_softmax, lambda x: x.log_softmax(-1), lambda: [random(2, 3, 301)]),
}

every_case = pytest.mark.parametrize("case", CASES)


def trainable(inputs):
    return tree_map_only(torch.Tensor, lambda x: x.requires_grad_(x.is_floating_point()), inputs)


def results_and_gradients(function, inputs):
    results = tree_leaves(function(*trainable(inputs)))
    loss = sum((y * random(*y.shape).to(y.device)).sum() for y in results)
    has_gradients = any(y.is_floating_point() for y in results)
    gradients = torch.autograd.grad(loss, [x for x in inputs if x.requires_grad]) if has_gradients else []
    return [[x.cpu() for x in group] for group in (results, gradients)]


def placed(inputs, device):
    return [x.to(device) if device.startswith("cuda") else x for x in inputs]


def at_an_odd_address(tensor):
    memory = bytearray(tensor.numel() * tensor.element_size() + 1)
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape).copy_(tensor)


def test_every_kind_has_operators_a_function_a_gradient_and_a_case():
    called = set()
    for call, _, inputs in CASES.values():
        with Calls() as calls:
            call(*inputs(), device=None)
        called |= {operator.overloadpacket.__name__ for operator, _ in calls.seen}
    assert (
        set(KINDS)
        == {*FORMULAS, "indexer"}  # whose positions have no gradient
        == set(st.__all__) - {"Runner", "pack", "pack_experts", "PackedWeight", "PackedExperts"}
        == called - {"norm_into"}
    )


@every_case
@pytest.mark.parametrize("device", DEVICES)
def test_results_and_gradients_agree_with_pytorch(case, device):
    call, reference, inputs = CASES[case]
    actual = results_and_gradients(lambda *x: call(*x, device=device), placed(inputs(), device))
    torch.testing.assert_close(actual, results_and_gradients(reference, inputs()), atol=2e-4, rtol=2e-4)


@every_case
def test_opcheck_passes(case):
    call, _, inputs = CASES[case]
    for given in (inputs(), trainable(inputs())):
        with Calls() as calls:
            call(*given, device=None)
        ((operator, arguments),) = calls.seen
        arguments = tree_map_only(torch.Tensor, torch.nan_to_num, arguments)
        is_trained = given[0].requires_grad
        torch.library.opcheck(operator, trainable(arguments) if is_trained else arguments)


@pytest.mark.parametrize(
    "case", ["gemm", "attention", "layer norm", "rotary", "activation", "quantize", "log_softmax"]
)
def test_the_operator_that_writes_into_tensors_agrees(case):
    call, _, inputs = CASES[case]
    with Calls() as calls:
        expected = tree_leaves(call(*inputs(), device=None))
    ((operator, values),) = calls.seen
    into = getattr(torch.ops.smforge, f"{operator.overloadpacket.__name__}_into").default
    given = {each.name: value for each, value in zip(operator._schema.arguments, values, strict=False)}
    names = [each.name for each in into._schema.arguments]
    outputs = [
        each.name for each in into._schema.arguments if each.is_write and each.name not in ("lse", "residual")
    ]
    for is_trained in (False, True):
        transposed = [torch.zeros(y.shape[::-1]).permute(*reversed(range(y.dim()))) for y in expected]
        given |= dict(zip(outputs, transposed, strict=True))
        given[names[0]].requires_grad_(is_trained)
        into(*map(given.get, names))
        for name, y in zip(outputs, expected, strict=True):
            assert_same_bits(given[name], y)
            assert given[name]._version > 0
        assert given[outputs[0]].requires_grad == is_trained
    torch.library.opcheck(
        into, tree_map_only(torch.Tensor, lambda x: x.detach().nan_to_num(), tuple(map(given.get, names)))
    )


def test_compiling_keeps_the_bits():
    def run_all(inputs):
        return [call(*inputs[case], device=None) for case, (call, _, _) in CASES.items()]

    inputs = {case: make() for case, (_, _, make) in CASES.items()}
    compiled = torch.compile(run_all, fullgraph=True)(inputs)
    for actual, expected in zip(tree_leaves(compiled), tree_leaves(run_all(inputs)), strict=True):
        assert_same_bits(actual, expected)


@every_case
@pytest.mark.cuda
def test_a_cuda_graph_keeps_the_bits(case):
    call, _, make = CASES[case]
    inputs, graph = placed(make(), "cuda:0"), torch.cuda.CUDAGraph()
    call(*inputs, device=None)
    with torch.cuda.graph(graph):
        captured = call(*inputs, device=None)
    inputs[0].mul_(0.5)
    graph.replay()
    for actual, expected in zip(tree_leaves(captured), tree_leaves(call(*inputs, device=None)), strict=True):
        assert_same_bits(actual, expected)


@every_case
@pytest.mark.parametrize("device", ["cpu", "sim:h100"])
def test_odd_addresses_and_a_small_engine_change_no_bit(case, device):
    call, _, make = CASES[case]
    inputs = [x.bfloat16() if x.is_floating_point() else x for x in make()]
    with smforge.torch._launch.dry_run() as needs, Calls():
        call(*inputs, device=device)
    ops = smforge.torch._runner.profile_ops(operation for _, operation in needs)
    small = st.Runner(device, smforge.build(ops=ops, targets="h100", max_tokens=2))
    expected = tree_leaves(call(*inputs, device=device))
    for results in (call(*map(at_an_odd_address, inputs), device=device), call(*inputs, device=small)):
        for actual, wanted in zip(tree_leaves(results), expected, strict=True):
            assert_same_bits(actual, wanted)
    assert {bound.max_tokens for bound in small._bound.values()} == {2}


@pytest.mark.parametrize("device", DEVICES)
def test_log_softmax_gives_16_bit_logits_the_bits_of_their_f32_copy(device):
    (logits,) = placed([(4 * random(32, 8192)).bfloat16()], device)
    logits[0, 5] = -torch.inf
    result = st.log_softmax(logits, device)
    assert result.dtype == torch.float32 and torch.equal(result, st.log_softmax(logits.float(), device))
    torch.testing.assert_close(result, logits.float().log_softmax(-1))


def test_a_call_without_rows_gives_none():
    assert st.gemm(random(2, 0, K), random(N, K)).shape == (2, 0, N)


def test_autocast_applies_to_gemm():
    x, w = random(3, K), random(N, K).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        y = st.gemm(x, w)
    assert_same_bits(y, st.gemm(x.bfloat16(), w.bfloat16()))
    y.sum().backward()
    assert w.grad.dtype == torch.float32


def test_a_gradient_can_be_differentiated_again():
    def curvature(norm):
        x = random(3, K).requires_grad_()
        (slope,) = torch.autograd.grad(norm(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    torch.testing.assert_close(curvature(st.norm), curvature(lambda x: functional.rms_norm(x, [K], eps=1e-5)))


def test_an_fp8_gemm_runs_and_refuses_a_gradient_in_fp8():
    x, w = random(2, 3, K).requires_grad_(), random(N, K)
    (x8, x_scale), (w8, w_scale) = st.quantize(x), st.quantize(w)
    y = st.gemm(x8, w8, x_scale=x_scale, w_scale=w_scale)
    assert (x8.dtype, y.dtype) == (FP8, torch.bfloat16)
    torch.testing.assert_close(y.float(), x @ w.T, atol=1.5, rtol=0)
    with pytest.raises(smforge.UnsupportedError, match="gradient in fp8"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.gemm(random(3, K).double(), random(N, K).double()), "no kernel takes torch.float64"),
        (lambda: st.gemm(random(3, K), random(N, K).half()), "w .*f16"),
        (lambda: st.gemm(random(3, K), random(K, N)), r"w has shape \[64, 48\]"),
        (lambda: st.gemm(random(3, K), random(K)), r"w has shape \[64\], and must have \[n, k\]"),
        (lambda: st.activation(random(2, 3, K), random(3, 2, K), function="silu"), "up has the leading axes"),
        (
            lambda: st.rotary(heads(2), heads(2), torch.tensor(1 << 32), random(9, 8), random(9, 8)),
            "positions",
        ),
        (lambda: st.log_softmax(random(K), "cuda:1"), "the tensors are on cpu"),
        (lambda: st.log_softmax(random(K), "gpu"), "'gpu' is no device"),
        (lambda: st.log_softmax(random(K), "sim"), "which card"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(smforge.ArgumentError, match=message):
        call()


def test_the_bits_ignore_pytorchs_threads_and_flushing():
    x, w = random(70, 300) * 1e-20, random(200, 300) * 1e-20
    expected = st.gemm(x, w, device=st.Runner(cpu_threads=1))
    assert 0 < expected.abs().max() < torch.finfo().tiny
    torch.set_flush_denormal(True)
    try:
        results = [st.gemm(x, w, device=st.Runner(cpu_threads=count)) for count in (None, 5)]
    finally:
        torch.set_flush_denormal(False)
    for result in results:
        assert_same_bits(result, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("overwritten", ["out", "residual", "q", "k_cache"])
def test_a_plain_launch_that_overwrites_a_saved_tensor_makes_backward_fail(bind, device, overwritten):
    context = bind(device)
    shapes = {
        "out": (3, N),
        "residual": (3, K),
        "q": (3, HEADS, HEAD_DIM),
        "k_cache": (1, 4, KV_HEADS, HEAD_DIM),
    }
    leaf, x, w, k, cos, slots = placed(
        [
            random(*shapes[overwritten]).half(),
            random(3, K).half(),
            random(N, K).half(),
            heads(KV_HEADS)[0].half(),
            random(3, HEAD_DIM // 2),
            torch.arange(3),
        ],
        device,
    )
    saved = leaf.requires_grad_().tanh()
    launches = {
        "out": lambda: context.gemm("linear", x, w, out=saved),
        "residual": lambda: context.norm("norm", x, residual=saved),
        "q": lambda: context.rotary("rotary", saved, k, slots.int(), cos, cos),
        "k_cache": lambda: context.cache_write("store", k, k, slots, saved, saved.detach().clone()),
    }
    versions = x._version, w._version
    launches[overwritten]()
    assert (x._version, w._version) == versions
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_a_users_kernel_on_the_simulator_bumps_only_what_it_stores():
    context = smforge.build("configs/custom-kernels.yaml", targets="sm_86").bind("sim")
    logits, picked = random(2, 3), torch.empty(2, dtype=torch.int32)
    context.launch("argmax", logits, (3).to_bytes(4, "little"), picked, grid=2, block=128)
    assert (logits._version, picked._version) == (0, 1)
