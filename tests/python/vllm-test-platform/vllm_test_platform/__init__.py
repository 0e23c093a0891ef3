"""For tests only: a platform on which vLLM's CUDA wheel runs with neither a GPU nor Triton."""

import os


def register() -> str | None:
    if os.environ.get("VLLM_TEST_PLATFORM") != "1":
        return None
    # Left alone, vLLM posts usage statistics, and it and Gloo look for the machine's outward address.
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    return "vllm_test_platform.platform.TestPlatform"
