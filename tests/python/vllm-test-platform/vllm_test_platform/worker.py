"""vLLM's CPU worker, with Python in place of the C++ that keeps its batches.

It has no speculative decoding and no logit bias.
"""

from contextlib import nullcontext
from itertools import pairwise

import torch
from vllm import _cpu_ops
from vllm.v1.worker.cpu_worker import CPUWorker

torch.accelerator.empty_host_cache = lambda: None  # vLLM calls it at shutdown, and it needs a GPU


class Worker(CPUWorker):
    def __init__(self, *args, **kwargs):
        super(CPUWorker, self).__init__(*args, **kwargs)  # skips binding memory to a NUMA node
        self.parallel_config.disable_custom_all_reduce = True

    def _maybe_get_memory_pool_context(self, tag):
        return nullcontext()


def replaces(function):
    assert hasattr(_cpu_ops, function.__name__), f"this vLLM has no {function.__name__}"
    setattr(_cpu_ops, function.__name__, function)


def spans(requests, starts):
    """Each request's place in the runner's tables, and its first and end row in the batch."""
    return [(r, a, b) for r, (a, b) in zip(requests.tolist(), pairwise(starts.tolist()), strict=False)]


@replaces
def gather_block_table_cpu(table, out, requests, blocks, padded_requests):
    for row, r in enumerate(requests.tolist()):
        out[row, : blocks[r]] = table[r, : blocks[r]]


@replaces
def compute_slot_mapping_cpu(table, slots, requests, starts, positions, page, enabled, unused):
    slots.fill_(unused)
    for r, a, b in spans(requests, starts) if enabled else ():
        slots[a:b] = table[r, positions[a:b] // page].long() * page + positions[a:b] % page


@replaces
def prepare_prefill_inputs_cpu(ids, following, requests, starts, tokens, prompt_lengths, computed):
    for r, a, b in spans(requests, starts):
        if computed[r] < prompt_lengths[r]:
            end = int(computed[r]) + b - a
            ids[a:b] = tokens[r, computed[r] : end]
            following[0, r] = tokens[r, end] if end < prompt_lengths[r] else 0


@replaces
def prepare_pos_seq_lens_cpu(requests, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (r, a, b) in enumerate(spans(requests, starts)):
        lengths[row] = computed[r] + b - a
        positions[a:b] = computed[r] + torch.arange(b - a)


@replaces
def prepare_mrope_positions_cpu(positions, in_prompts, deltas, requests, starts, prompt_lengths, computed):
    axes = len(positions)
    for r, a, b in spans(requests, starts):
        own = computed[r] + torch.arange(b - a)
        is_prompt = computed[r] < prompt_lengths[r]
        positions[:, a:b] = in_prompts[axes * r : axes * (r + 1), own] if is_prompt else own + deltas[r]


@replaces
def combine_sampled_and_draft_tokens_cpu(ids, requests, last, starts, lengths, prompt_lengths, *_):
    for row, (r, _, b) in enumerate(spans(requests, starts)):
        if lengths[row] > prompt_lengths[r]:
            ids[b - 1] = last[r, 0]
    return starts[1 : len(requests) + 1].long() - 1


@replaces
def post_update_cpu(requests, computed, last, counts, sampled, how_many, rejected, starts, tokens, totals):
    for row, r in enumerate(requests.tolist()):
        if r < 0:
            continue
        for token in sampled[row, : how_many[row]].tolist():
            last[r] = tokens[r, totals[r]] = token
            totals[r] += 1
            if counts is not None:
                counts[r, token] += 1
        computed[r] += (0 if starts is None else starts[row + 1] - starts[row]) - rejected[row]


@replaces
def get_prompt_logprobs_token_ids_cpu(count, starts, requests, computed, tokens):
    targets = torch.zeros(count, dtype=torch.int64)
    for r, a, b in spans(requests, starts):
        following = tokens[r, computed[r] + 1 :][: b - a]
        targets[a : a + len(following)] = following
    return targets


@replaces
def gumbel_sample_cpu(logits, requests, temperatures, seeds, positions, apply_temperature, *_):
    """The noise follows from the seed and the position alone, but is not the noise that a GPU draws."""
    picks = []
    for row, r, position in zip(logits.double(), requests.tolist(), positions.tolist(), strict=False):
        if temperatures[r] > 0:
            generator = torch.Generator().manual_seed(hash((int(seeds[r]), position)) % 2**63)
            noise = -torch.empty_like(row).exponential_(generator=generator).log()
            row = (row / temperatures[r] if apply_temperature else row) + noise
        picks.append(int(row.argmax()))
    return torch.tensor(picks)
