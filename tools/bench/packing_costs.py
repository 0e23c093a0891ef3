#!/usr/bin/env python3
"""Measures how fast each convention's tensors are packed, for the CPU's layout and for a card's.

Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from typing import Any

import numpy as np

import smforge

GIGABYTES_PER_SECOND = 1.0
GROUP = 128


def conventions(n: int, k: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """The operation's keys, and a layer. No byte has its fourth bit, so none is a NaN in fp8."""
    rng = np.random.default_rng(0)

    def codes(rows: int, columns: int, dtype: type = np.uint8) -> Any:
        return (rng.integers(0, 256, (rows, columns * np.dtype(dtype).itemsize), np.uint8) & 0xF7).view(dtype)

    int4, groups = {"weight_format": "int4", "group_size": GROUP, "zero_points": True}, k // GROUP
    transposed = {"qzeros": codes(groups, n // 8, np.int32), "scales": np.ones((groups, n), np.float16)}
    gptq, g_idx = transposed | {"qweight": codes(k // 8, n, np.int32)}, np.arange(k, dtype=np.int32) // GROUP
    words = {
        "weight_packed": codes(n, k // 8, np.int32),
        "weight_zero_point": codes(n // 8, groups, np.int32),
        "weight_scale": np.ones((n, groups), np.float16),
    }
    fp4, fp8 = {"weight": codes(n, k // 2)}, {"weight": codes(n, k)}
    mx_scales = {"weight_scale": np.full((n, k // 32), 127, np.uint8)}
    return {
        "awq": (int4, transposed | {"qweight": codes(k, n // 8, np.int32)}),
        "gptq": (int4, gptq | {"g_idx": g_idx}),
        "gptq_act_order": (int4 | {"act_order": True}, gptq | {"g_idx": rng.permutation(g_idx)}),
        "int4_words": (int4, words),
        "int4_words_act_order": (
            int4 | {"act_order": True},
            words | {"weight_g_idx": rng.permutation(g_idx)},
        ),
        "int8": (
            {"weight_format": "int8"},
            {"weight": codes(n, k, np.int8), "weight_scale": np.ones((n, 1), np.float32)},
        ),
        "fp8": ({"weight_format": "fp8"}, fp8 | {"weight_scale": np.float32(1)}),
        "fp8_block": (
            {"weight_format": "fp8_block", "activation_scales": "block"},
            fp8 | {"weight_scale_inv": np.ones((n // GROUP, groups), np.float32)},
        ),
        "nvfp4": (
            {"weight_format": "nvfp4"},
            fp4 | {"weight_scale": codes(n, k // 16), "weight_scale_2": np.float32(1)},
        ),
        "mxfp4": ({"weight_format": "mxfp4"}, fp4 | mx_scales),
        "mxfp8": ({"weight_format": "mxfp8"}, fp8 | mx_scales),
    }


def best_seconds(context: smforge.Context, op: str, layer: dict[str, Any], rounds: int) -> float:
    """Includes touching the result's new pages, as loading a model does."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        context.pack(op, layer)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="pack small layers once, and fail on no cost")
    args = parser.parse_args()
    n, k, rounds = (128, 256, 1) if args.quick else (14336, 4096, 5)
    cases = conventions(n, k)
    ops = [{"name": name, "gemm": {"n": n, "k": k, **keys}} for name, (keys, _) in cases.items()]
    engine = smforge.build(ops=ops, targets="l4", dtype="bf16", max_tokens=1)
    contexts = [engine.bind("cpu"), engine.bind("sim:l4")]
    print(f"GB/s of the checkpoint, for n = {n} and k = {k}; the target is {GIGABYTES_PER_SECOND}")
    print(f"  {'':22}{'for the CPU':>12}{'for sm_89':>12}")
    slowest = float("inf")
    for name, (_, layer) in cases.items():
        gigabytes = sum(tensor.nbytes for tensor in layer.values()) / 1e9
        speeds = [gigabytes / best_seconds(context, name, layer, rounds) for context in contexts]
        print(f"  {name:22}" + "".join(f"{speed:12.2f}" for speed in speeds))
        slowest = min(slowest, *speeds)
    return 0 if slowest >= GIGABYTES_PER_SECOND or args.quick else 1


if __name__ == "__main__":
    sys.exit(main())
