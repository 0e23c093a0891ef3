"""Runs real vLLM on some jobs, and compares its answers with the patched transformers model's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from models import tokens

import smforge.torch
from smforge.transformers import from_pretrained

PROMPT = tokens(80).tolist()
COMPILED = {
    "enforce_eager": False,
    "compilation_config": {"mode": 3, "backend": "inductor", "compile_sizes": []},
}


def environment(folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SMFORGE_VLLM")}
    platform = Path(__file__).parents[1] / "vllm-test-platform"  # the installed copy may be older
    return inherited | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(platform), inherited.get("PYTHONPATH")])),
        "SMFORGE_VLLM": "1",
        "VLLM_TEST_PLATFORM": "1",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        # With these, vLLM stays on the loopback interface and out of the home folder.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_CACHE_ROOT": str(folder / "cache"),
        "VLLM_CONFIG_ROOT": str(folder / "config"),
        **variables,
    }


def run_vllm(folder, jobs, **variables):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [
        sys.executable,
        Path(__file__).with_name("rollouts.py"),
        folder / "jobs.json",
        folder / "results.json",
    ]
    process = subprocess.run(
        command,
        env=environment(folder, **variables),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=900,
        check=False,
    )
    print(process.stdout)
    assert process.returncode == 0
    return {
        name: result | jobs[name] | {"log": process.stdout}
        for name, result in json.loads((folder / "results.json").read_text()).items()
    }


@torch.no_grad()
def trainers_logprobs(place, steps, device, **options):
    model = from_pretrained(place, device, **options)
    answer = [token for token, _ in steps]
    logits = model(torch.tensor([PROMPT + answer[:-1]]), logits_to_keep=len(answer)).logits[0]
    logprobs = smforge.torch.log_softmax(logits, device)
    return [[token, row[token].item()] for token, row in zip(answer, logprobs, strict=True)]


def assert_equals_the_trainer(result, device=None, **options):
    assert "refusal" not in result, result["refusal"]
    for stage, place in (("first", result["model"]), ("reloaded", result.get("reload"))):
        if place:
            expected = trainers_logprobs(place, result[stage]["alone"], device, **options)
            assert result[stage] == dict.fromkeys(result[stage], expected)
    assert result["first"] != result.get("reloaded")
