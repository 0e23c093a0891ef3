"""Watches a model run, to find arithmetic of PyTorch's whose bits may depend on the batch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._errors import UnsupportedError
from ..torch._launch import dry_run
from ..torch._runner import profile_ops

_MOVING = """
    _assert_async _local_scalar_dense _to_copy _unsafe_view cat clone constant_pad_nd copy embedding
    empty_like fill flip full_like gather index index_copy index_put index_select lift_fresh masked_fill
    masked_scatter masked_select new_empty new_full new_ones new_zeros ones_like repeat repeat_interleave roll
    scatter split_with_sizes_copy stack tril triu unsafe_split vocab_parallel_embedding where zero zeros_like
"""
_COMPARING = """
    abs all amax amin any argmax clamp clamp_max clamp_min eq ge gt isinf isnan le lt max maximum min minimum
    ne relu
"""
_ROUNDING_ONCE = "add div floor mul neg reciprocal rsub sub"
# PyTorch gives every element of a tensor the same code for these, unlike for sigmoid, SiLU or GELU.
_UNIFORM = "cos log sin tanh"
_RANDOM = "bernoulli native_dropout rand_like"
_HARMLESS = frozenset(f"{_MOVING} {_COMPARING} {_ROUNDING_ONCE} {_UNIFORM} {_RANDOM}".split())
_HARMLESS_NAMESPACES = ("c10d", "_c10d_functional", "fsdp", "prim", "profiler")
# vLLM's attention is served by its backend. Its only sum across ranks adds zeros to an embedding.
_HARMLESS_IN_VLLM: tuple[str, ...] = (
    "unified_attention",
    "unified_mla_attention",
    "unified_kv_cache_update",
    "all_gather",
    "all_reduce",
)
# So are its recurrent layers, behind these. One that is not served is refused before the dry run.
_HARMLESS_IN_VLLM += ("mamba_mixer2", "qwen_gdn_attention_core")

_MOST_SHOWN = 8

_is_watching = ContextVar("is_watching", default=True)


def _has_floats(arguments: object) -> bool:
    return any(isinstance(x, Tensor) and x.is_floating_point() for x in tree_leaves(arguments))


def _has_complex(arguments: object) -> bool:
    return any(isinstance(x, Tensor) and x.is_complex() for x in tree_leaves(arguments))


def _is_harmless(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    name = operator.overloadpacket.__name__.removesuffix("_")
    # With alpha, PyTorch's vector loop rounds once, and its scalar tail twice.
    is_scaled = name in ("add", "sub", "rsub") and (args[2:] or [kwargs.get("alpha", 1)])[0] not in (1, -1)
    # So it is with the sums inside a complex product.
    if name in ("mul", "div") and _has_complex(args):
        return False
    return (
        (name in _HARMLESS and not is_scaled)
        or operator.is_view
        or torch.Tag.inplace_view in operator.tags
        or operator.namespace in _HARMLESS_NAMESPACES
        or (operator.namespace == "vllm" and name.startswith(_HARMLESS_IN_VLLM))
        or not (_has_floats((args, kwargs)) or _has_complex(args))
    )


@contextmanager
def unwatched() -> Iterator[None]:
    """For a caller that keeps PyTorch's kernels from depending on the batch."""
    token = _is_watching.set(False)
    try:
        yield
    finally:
        _is_watching.reset(token)


def is_watching() -> bool:
    return _is_watching.get()


class Watch(TorchDispatchMode):
    """Reports the name of each operator that may lose the bits, and None for each of smforge's."""

    def __init__(self, report: Callable[[str | None], object]) -> None:
        super().__init__()
        self._report = report

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "smforge":
            if _has_floats(args):
                self._report(None)
        elif is_watching() and not _is_harmless(func, args, kwargs):
            with self:  # in inference mode, even such operators as dropout arrive whole
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
            self._report(func.overloadpacket.__name__)
        return func(*args, **kwargs)


@dataclass(kw_only=True)
class Coverage:
    """Which of a model's modules run on smforge."""

    served: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    ops: list[dict[str, Any]] = field(default_factory=list)
    """Every operation that the model needs, as the `ops` of a profile or of smforge.build."""


@dataclass
class Audit:
    """What a dry run showed. The modules are known by their names."""

    served: dict[str, None] = field(default_factory=dict)
    missed: dict[str, str] = field(default_factory=dict)  # what is wrong with each
    reached: set[nn.Module] = field(default_factory=set)
    needs: dict[torch.device, list[str]] = field(default_factory=dict)

    def coverage(self) -> Coverage:
        operations = dict.fromkeys(operation for each in self.needs.values() for operation in each)
        served = [name for name in self.served if name not in self.missed]
        return Coverage(served=served, missed=list(self.missed), ops=profile_ops(operations))

    def refuse_misses(self, cure: str) -> None:
        lines = [f"\n  {name}: {cause}" for name, cause in self.missed.items()]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"\n  and {len(lines) - _MOST_SHOWN} more"]
        if lines:
            raise UnsupportedError(
                "smforge cannot serve these modules, so a token's bits would depend on its batch; "
                f"{cure}:{''.join(lines)}"
            )


@contextmanager
def auditing(model: nn.Module) -> Iterator[Audit]:
    """Call the model inside this. smforge's operators only note what they need, so it takes no kernel."""
    audit = Audit()
    names = {module: name or type(module).__name__ for name, module in model.named_modules()}
    running = [model]

    def enter(module: nn.Module, _arguments: object) -> None:
        running.append(module)
        audit.reached.add(module)

    def leave(*_: object) -> None:
        running.pop()

    def report(operator: str | None) -> None:
        module = running[-1]
        if operator is None:
            audit.served[names[module]] = None
        else:
            audit.missed.setdefault(names[module], f"{type(module).__name__} runs PyTorch's {operator}")

    with ExitStack() as stack:
        for module in names:
            stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            stack.enter_context(module.register_forward_hook(leave))
            stack.callback(vars(module).__setitem__, "training", module.training)
            module.training = False  # dropout would draw from the caller's random numbers
        with torch.no_grad(), torch.compiler.set_stance("force_eager"), dry_run() as needs, Watch(report):
            yield audit
    for device, operation in needs:
        audit.needs.setdefault(device, []).append(operation)
