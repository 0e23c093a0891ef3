"""The operations of a recurrent layer for one sequence, token by token. Each gives y and the last state."""

import torch
from torch.nn import functional


def convolved(x, weight, bias, state):
    rows = torch.cat([state, x])
    y = functional.conv1d(rows.T, weight[:, None], bias, groups=len(weight)).T
    return functional.silu(y), rows[-len(state) :]


def recurred(q, k, v, a, a_log, dt_bias, state, rule, b=None, d=0, step_min=0, step_max=torch.inf):
    steps = functional.softplus(a + dt_bias).clamp(step_min, step_max)
    if rule == "gated_delta":
        q, k = (x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt() for x in (q, k))
        q = q / q.shape[-1] ** 0.5
    q, k = (x.repeat_interleave(v.shape[1] // x.shape[1], 1) for x in (q, k))
    rows = []
    for t, step in enumerate(steps):
        state = state * (-a_log.exp() * step).exp()[:, None, None]
        if rule == "gated_delta":
            write = b[t].sigmoid()[:, None] * (v[t] - torch.einsum("hvk,hk->hv", state, k[t]))
        else:
            write = step[:, None] * v[t]
        state = state + write[:, :, None] * k[t][:, None]
        rows.append(torch.einsum("hvk,hk->hv", state, q[t]) + (d * v[t].T).T)
    return torch.stack(rows), state
