#!/usr/bin/env python3
"""Measures what the Python package costs: one call beside torch.mm, and generate.py beside transformers.

Needs the package, PyTorch and transformers. Exits with 1 if a call misses its target.
"""

import argparse
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import smforge

TOKENS = 32
PROMPT = "Explain in a few sentences why the sky is blue."


def fastest(work: dict[str, Callable[[], object]], calls: int, rounds: int) -> dict[str, float]:
    """Seconds for a call. Contestants take turns and keep their best, so that other load spares none."""
    times = [[timeit.timeit(each, number=calls) / calls for each in work.values()] for _ in range(rounds)]
    return dict(zip(work, map(min, zip(*times, strict=True)), strict=True))


def measure_calls(device: str) -> bool:
    """With 0 rows the C library returns at once, so such a call takes what Python adds."""
    op = {"name": "y", "gemm": {"n": 1, "k": 1}}
    engine = smforge.build(ops=[op], targets="sm_86" if device == "cpu" else "current", dtype="f32")
    context = engine.bind(device, cpu_threads=1)
    x, w, y = (torch.ones(1, 1, device=device) for _ in range(3))

    def gemm(x: Any, w: Any, y: Any) -> Callable[[], object]:
        return lambda: context.gemm("y", x, w, out=y)

    cases: dict[str, tuple[Any, Any, Any]] = {"PyTorch, out=": (x, w, y), "PyTorch": (x, w, None)}
    if device == "cpu":
        cases |= {"NumPy, out=": (x.numpy(), w.numpy(), y.numpy()), "NumPy": (x.numpy(), w.numpy(), None)}
    work: dict[str, Callable[[], object]] = {"torch.mm": lambda: torch.mm(x, w)}
    for name, (a, b, c) in cases.items():
        work |= {name: gemm(a, b, c), f"{name} added": gemm(a[:0], b, c if c is None else c[:0])}
    seconds = fastest(work, calls=100, rounds=200)
    ratios = {name: each / seconds["torch.mm"] for name, each in seconds.items()}
    print(
        f"torch.mm on 1x1 tensors: {seconds['torch.mm'] * 1e9:.0f} ns ({device}, PyTorch {torch.__version__})"
    )
    print(f"  {'gemm / torch.mm':20}{'Python adds':>12}{'whole call':>12}")
    for name in cases:
        print(f"  {name:20}{ratios[f'{name} added']:12.2f}{ratios[name]:12.2f}")
    return all(ratios[f"{name} added"] <= 1 for name in cases if name.endswith("out="))


def measure_generation(device: str, tokens: int) -> None:
    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    import generate
    import transformers

    dtype = "f32" if device == "cpu" else "bf16"
    source = generate.read_model(generate.DEFAULT_MODEL, dtype)
    prompt = generate.encode(transformers.AutoTokenizer.from_pretrained(generate.DEFAULT_MODEL), PROMPT)
    model = generate.Model(source, device, cache_tokens=len(prompt) + tokens)
    source, given = source.to(device), torch.tensor([prompt], device=device)
    length = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    work: dict[str, Callable[[], object]] = {
        "generate.py": lambda: list(model.generate(prompt, tokens)),
        "transformers": lambda: source.generate(given, do_sample=False, **length).tolist(),
    }
    start, used = time.perf_counter(), time.process_time()
    seconds = fastest(work, calls=1, rounds=3)
    cores = (time.process_time() - used) / (time.perf_counter() - start)
    print(f"{tokens} greedy tokens after {len(prompt)}, in {dtype}; the process got {cores:.1f} cores")
    for name, each in seconds.items():
        print(f"  {name:30}{tokens / each:7.1f} tokens/s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["calls", "generation"])
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda:0")
    parser.add_argument("--quick", action="store_true", help="generate two tokens, and fail on no cost")
    args = parser.parse_args()
    warnings.simplefilter("ignore", smforge.EngineWarning)
    meets_target = args.only == "generation" or measure_calls(args.device)
    if args.only != "calls":
        measure_generation(args.device, 2 if args.quick else TOKENS)
    return 0 if meets_target or args.quick else 1


if __name__ == "__main__":
    sys.exit(main())
