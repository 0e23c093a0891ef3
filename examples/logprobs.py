#!/usr/bin/env python3
"""Prints a rollout's logprobs beside the trainer's, without smforge and with it.

The rollout samples token by token, and the trainer then scores the whole text at once. Reinforcement learning
takes the two for equal.
"""

import argparse
import os
import subprocess
import sys

import torch
import transformers

import smforge.torch
import smforge.transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Rollout = tuple[list[int], list[float]]


def logprobs_of(logits: torch.Tensor, tokens: list[int], uses_smforge: bool) -> list[float]:
    rows = smforge.torch.log_softmax(logits) if uses_smforge else logits.float().log_softmax(-1)
    return [float(row[token]) for row, token in zip(rows, tokens, strict=True)]


def roll_out_in_vllm(name: str, prompt: list[int], count: int, uses_smforge: bool) -> Rollout:
    os.environ["SMFORGE_VLLM"] = str(int(uses_smforge))
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    import vllm

    llm = vllm.LLM(name, max_model_len=len(prompt) + count, gpu_memory_utilization=0.4, enforce_eager=True)
    sampling = vllm.SamplingParams(max_tokens=count, logprobs=0, seed=0)
    answer = llm.generate([{"prompt_token_ids": prompt}], sampling, use_tqdm=False)[0].outputs[0]
    steps = zip(answer.token_ids, answer.logprobs, strict=True)
    return list(answer.token_ids), [step[token].logprob for token, step in steps]


def roll_out(
    model: transformers.PreTrainedModel, prompt: list[int], count: int, uses_smforge: bool
) -> Rollout:
    torch.manual_seed(0)
    options = {"do_sample": True, "output_logits": True, "return_dict_in_generate": True}
    result = model.generate(torch.tensor([prompt], device=DEVICE), max_new_tokens=count, **options)
    tokens = result.sequences[0, len(prompt) :].tolist()
    return tokens, logprobs_of(torch.cat(result.logits), tokens, uses_smforge)


def compare(args: argparse.Namespace, uses_smforge: bool) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model).to(DEVICE)
    if uses_smforge:
        smforge.transformers.patch(model)

    prompt = tokenizer.encode(args.prompt)
    if args.vllm:
        tokens, sampled = roll_out_in_vllm(args.model, prompt, args.tokens, uses_smforge)
    else:
        tokens, sampled = roll_out(model, prompt, args.tokens, uses_smforge)
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens[:-1]], device=DEVICE)).logits[0, -len(tokens) :]
    scored = logprobs_of(logits, tokens, uses_smforge)

    print(f"{'token':16}{'rollout':>14}{'trainer':>14}")
    for token, ours, theirs in zip(tokens, sampled, scored, strict=True):
        print(
            f"{tokenizer.decode(token)!r:16}{ours:14.8f}{theirs:14.8f}{'' if ours == theirs else '  differs'}"
        )
    equal = sum(ours == theirs for ours, theirs in zip(sampled, scored, strict=True))
    print(f"{'With' if uses_smforge else 'Without'} smforge, {equal} of {len(tokens)} are equal.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The sky is blue because")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=12, help="the most to sample (default: 12)")
    parser.add_argument("--vllm", action="store_true", help="sample with vLLM, and not with transformers")
    parser.add_argument("--only", choices=["without", "with"], help="run one half of the comparison")
    args = parser.parse_args()
    if args.tokens < 1 or not args.prompt:
        parser.error("give a prompt that is not empty, and --tokens of 1 or more")
    transformers.logging.disable_progress_bar()
    if args.only:
        compare(args, args.only == "with")
        return
    for half in ("without", "with"):  # vLLM reads its plug-ins once in a process
        if status := subprocess.call([sys.executable, sys.argv[0], "--only", half, *sys.argv[1:]]):
            sys.exit(status)


if __name__ == "__main__":
    main()
