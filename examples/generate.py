#!/usr/bin/env python3
"""Generates text with a Llama-style model whose every operation runs through an smforge engine.

transformers reads the weights, the rotary table and the tokenizer; PyTorch only holds memory.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
import transformers

import smforge

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
PAGE_SIZE = 16


@dataclass
class Sequence:
    """One text's share of the KV cache."""

    pages: list[int] = field(default_factory=list)
    length: int = 0


class Model:
    def __init__(self, source: Any, device: str, *, cache_tokens: int = 2048, bit_exact: bool = True) -> None:
        config = source.config
        if config.model_type != "llama" or config.attention_bias or config.mlp_bias:
            raise ValueError(f"this example runs llama models without biases, not this {config.model_type}")
        # Every engine holds a plan for the CPU too, so there any target will do.
        target = "current" if device.startswith("cuda") else device.partition(":")[2] or "sm_86"
        self.memory = torch.device(device if device.startswith("cuda") else "cpu")
        if self.memory.index is not None:
            torch.cuda.set_device(self.memory)
        engine = smforge.build(
            model=config.to_dict(),
            targets=target,
            dtype=source.dtype,
            max_tokens=cache_tokens,
            context=cache_tokens,
            prefix_continuation_bit_exact=bit_exact,
        )
        self.context = engine.bind(device)

        def fuse(*modules: Any) -> torch.Tensor:
            return torch.cat([module.weight.detach() for module in modules]).to(self.memory)

        self.layers = [
            {
                "attention_norm": fuse(layer.input_layernorm),
                "qkv": fuse(layer.self_attn.q_proj, layer.self_attn.k_proj, layer.self_attn.v_proj),
                "attn_out": fuse(layer.self_attn.o_proj),
                "mlp_norm": fuse(layer.post_attention_layernorm),
                "mlp_up": fuse(layer.mlp.gate_proj, layer.mlp.up_proj),
                "mlp_down": fuse(layer.mlp.down_proj),
            }
            for layer in source.model.layers
        ]
        self.embedding = fuse(source.model.embed_tokens)
        self.final_norm = fuse(source.model.norm)
        self.lm_head = self.embedding if config.tie_word_embeddings else fuse(source.lm_head)
        tables = source.model.rotary_emb(torch.empty(0), torch.arange(cache_tokens)[None])
        self.cos, self.sin = (table[0, :, : config.head_dim // 2].to(self.memory) for table in tables)

        self.heads = [config.num_attention_heads, config.num_key_value_heads, config.num_key_value_heads]
        self.free_pages = list(range(-(-cache_tokens // PAGE_SIZE)))
        self.cache = self.embedding.new_empty(
            len(self.layers), 2, len(self.free_pages), PAGE_SIZE, config.num_key_value_heads, config.head_dim
        )

    def extend(self, sequence: Sequence, count: int) -> range:
        """Makes room for more tokens, and gives their positions."""
        while len(sequence.pages) * PAGE_SIZE < sequence.length + count:
            if not self.free_pages:
                raise MemoryError("the KV cache is full; raise cache_tokens")
            sequence.pages.append(self.free_pages.pop())
        sequence.length += count
        return range(sequence.length - count, sequence.length)

    def forward(self, batch: list[tuple[Sequence, list[int]]]) -> torch.Tensor:
        """Appends tokens to each sequence, and gives the f32 logits of each one's last."""

        def tensor(values: list[Any], dtype: torch.dtype = torch.int32) -> torch.Tensor:
            return torch.tensor(values, dtype=dtype, device=self.memory)

        places = [(s, position) for s, tokens in batch for position in self.extend(s, len(tokens))]
        positions = tensor([position for _, position in places])
        slots = tensor([s.pages[p // PAGE_SIZE] * PAGE_SIZE + p % PAGE_SIZE for s, p in places], torch.int64)
        width = max(len(s.pages) for s, _ in batch)
        table = tensor([s.pages + [-1] * (width - len(s.pages)) for s, _ in batch])
        starts = tensor([0, *accumulate(len(tokens) for _, tokens in batch)])
        lengths = tensor([s.length for s, _ in batch])
        longest = max(len(tokens) for _, tokens in batch)

        run = self.context
        x = self.embedding[tensor([token for _, tokens in batch for token in tokens])]
        residual = torch.zeros_like(x)  # each norm first adds x to it
        for weights, (keys, values) in zip(self.layers, self.cache, strict=True):
            x = run.norm("norm", x, weights["attention_norm"], residual=residual)
            q, k, v = (
                run.gemm("qkv", x, weights["qkv"]).view(len(x), sum(self.heads), -1).split(self.heads, 1)
            )
            run.rotary("rotary", q, k, positions, self.cos, self.sin)
            run.cache_write("cache_write", k, v, slots, keys, values)
            x = run.attention("attention", q, keys, values, table, starts, lengths, max_query_len=longest)
            x = run.gemm("attn_out", x.flatten(1), weights["attn_out"])
            x = run.norm("norm", x, weights["mlp_norm"], residual=residual)
            x = run.activation("activation", run.gemm("mlp_up", x, weights["mlp_up"]))
            x = run.gemm("mlp_down", x, weights["mlp_down"])
        x = run.norm("norm", x, self.final_norm, residual=residual)
        return run.gemm("lm_head", x[starts[1:] - 1], self.lm_head, out_dtype="f32")

    def prefill(self, sequence: Sequence, prompt: list[int]) -> torch.Tensor:
        """The prompt's logits, with the bits that a later step from its cached prefix will give."""
        rows = self.context.prefill_rows(len(prompt))
        return [self.forward([(sequence, part)]) for part in (prompt[:rows], prompt[rows:]) if part][-1][0]

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Greedy tokens."""
        sequence = Sequence()
        try:
            token = int(self.prefill(sequence, prompt).argmax())
            for _ in range(count - 1):
                yield token
                token = int(self.forward([(sequence, [token])]).argmax())
            yield token
        finally:
            self.free_pages += sequence.pages


def read_model(name: str, dtype: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[dtype])


def encode(tokenizer: Any, text: str) -> list[int]:
    if not tokenizer.chat_template:
        return list(tokenizer.encode(text))
    chat = [{"role": "user", "content": text}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="What is the capital of France?")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:0, or sim:rtx-3090")
    parser.add_argument("--dtype", choices=DTYPES, help="default: f32 on the CPU, else bf16")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate (default: 32)")
    args = parser.parse_args()
    if args.tokens < 1 or not args.prompt:
        parser.error("give a prompt that is not empty, and --tokens of 1 or more")
    if args.device == "cpu":  # the warnings are about GPU kernels
        warnings.simplefilter("ignore", smforge.EngineWarning)

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        prompt = encode(tokenizer, args.prompt)
        source = read_model(args.model, args.dtype or ("f32" if args.device == "cpu" else "bf16"))
        model = Model(source, args.device, cache_tokens=len(prompt) + args.tokens)
    except (smforge.Error, OSError, ValueError) as error:
        sys.exit(f"generate.py: {error}")

    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    start, count = time.perf_counter(), 0
    for token in model.generate(prompt, args.tokens):
        count += 1
        streamer.put(torch.tensor([token]))
        if token == tokenizer.eos_token_id:
            break
    streamer.end()
    print(f"{count} tokens in {time.perf_counter() - start:.2f} s on {args.device}", file=sys.stderr)


if __name__ == "__main__":
    main()
