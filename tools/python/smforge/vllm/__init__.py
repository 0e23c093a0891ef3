"""The plug-in for vLLM. With SMFORGE_VLLM=1, a token's logprobs have the same bits however it is served."""

from ._settings import switch

__all__ = ["register"]


def register() -> None:
    """vLLM calls this in each of its processes."""
    # vLLM would log a failed import of this package and go on without it, so the imports wait until here.
    if switch("SMFORGE_VLLM"):
        from ._hooks import install

        install()
