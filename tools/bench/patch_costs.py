#!/usr/bin/env python3
"""Measures a patched transformers model beside the stock one: patching, prefill and decode.

Needs smforge[transformers]. Exits with 1 if a target is missed.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import smforge.transformers

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
SMOLLM2, GRANITE = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"
USUAL_PREFILL_TARGET, DECODE_TARGET, PATCH_SECONDS = 0.8, 1.0, 2.0
PREFILL_TARGETS = {GRANITE: 1.0}
DECODE_CONTEXT = 128


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def prefill(ids: Any, model: Any) -> float:
    return float(ids.numel() / timed(lambda: model(ids, logits_to_keep=1)))


def decode(ids: Any, steps: int, model: Any) -> float:
    cache = model(ids[:, :DECODE_CONTEXT], logits_to_keep=1).cache
    return steps / timed(lambda: [model(ids[:, :1], cache=cache) for _ in range(steps)])


def measure(name: str, args: argparse.Namespace) -> bool:
    """Gives False if the model misses a target."""
    stock = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[args.dtype])
    patched = copy.deepcopy(stock.to(args.device))
    seconds = timed(lambda: smforge.transformers.patch(patched))
    print(f"{name} in {args.dtype} on {args.device}, with {torch.get_num_threads()} threads")
    print(f"patch took {seconds:.2f} s; with a warm cache, the target is {PATCH_SECONDS:.0f} s")

    lengths, steps, rounds = ((8,), 2, 1) if args.quick else ((128, 512), 32, 7)
    ids = torch.randint(1000, (1, max(lengths)), device=args.device)
    cases = {
        f"Prefill of {length}": (
            partial(prefill, ids[:, :length]),
            PREFILL_TARGETS.get(name, USUAL_PREFILL_TARGET),
        )
        for length in lengths
    }
    cases["Decode"] = (partial(decode, ids, steps), DECODE_TARGET)
    meets_targets = seconds < PATCH_SECONDS
    print(f"  {'tokens/s':16}{'stock':>9}{'patched':>9}{'ratio':>7}{'target':>8}")
    for case, (speed_of, target) in cases.items():
        with torch.inference_mode():  # the two take turns and keep their best, so other load spares neither
            speeds = [(speed_of(stock), speed_of(patched)) for _ in range(rounds)]
        theirs, ours = map(max, zip(*speeds, strict=True))
        print(f"  {case:16}{theirs:9.1f}{ours:9.1f}{ours / theirs:7.2f}{target:8.1f}")
        meets_targets &= ours >= target * theirs
    return meets_targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", help="by default SmolLM2 and, unless --quick is given, Granite with experts"
    )
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda:0")
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--quick", action="store_true", help="run a few tokens once, and fail on no cost")
    args = parser.parse_args()
    names = [args.model] if args.model else [SMOLLM2] if args.quick else [SMOLLM2, GRANITE]
    results = [measure(name, args) for name in names]
    return 0 if all(results) or args.quick else 1


if __name__ == "__main__":
    sys.exit(main())
