"""Tokens that see each other: an image's in Gemma 3 and 4, and the prefix in PaliGemma.

transformers would fold them into its masks. Here they go to each layer's attention beside the layout, which
takes no memory that is quadratic in the tokens, and lets such sequences be packed.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import masking_utils

from .._models.changes import Changes, code_of
from ._layout import checked, require

KEYWORD = "smforge_spans"

_CUT = (
    "this call holds only a part of an image or a prefix, whose tokens must see each other; give all of "
    "them in one call"
)
_OWN_TYPES = "the tokens' types count from the first token in the cache; give those of the whole sequence"
_LATE_PREFIX = "tokens of type 0 follow the suffix; give a sequence its prefix first"


class Rule(NamedTuple):
    keyword: str  # of the model's argument that gives the tokens' types
    types: tuple[int, ...]  # each run of these is a span
    only_in_windows: bool = False  # the other layers stay causal
    is_prefix: bool = False  # a sequence has one span, at its start, and no window applies within it


class Spans(NamedTuple):
    members: Tensor  # [batch, queries]
    only_in_windows: bool
    is_prefix: bool


_RULES = {
    "Gemma3Model.forward": Rule("token_type_ids", (1,)),
    "Gemma4Model.forward": Rule("mm_token_type_ids", (1, 2), only_in_windows=True),
    "PaliGemmaModel.forward": Rule("token_type_ids", (0,), is_prefix=True),
}


def rule_of(model: nn.Module) -> Rule | None:
    rule = _RULES.get(code_of(model))
    if rule and rule.only_in_windows and model.config.text_config.use_bidirectional_attention != "vision":
        return None
    return rule


def serve_spans(model: nn.Module, decoder: nn.Module, changes: Changes) -> dict[str, int]:
    """Gives the argument and the type by which a token is in a span, or nothing if the model has none."""
    rule = next(filter(None, map(rule_of, model.modules())), None)
    if rule is None:
        return {}
    for module in model.modules():
        if hasattr(module, "create_masks_for_generate"):  # for a static cache
            changes.set(module, "create_masks_for_generate", masking_utils.create_masks_for_generate)
    for module in decoder.modules():
        if rule.is_prefix and hasattr(module, "is_causal"):  # PaliGemma's layers deny it, but its mask is
            changes.set(module, "is_causal", True)
    return {rule.keyword: rule.types[0]}


def take_spans(rule: Rule, inputs: dict[str, Any], cache: Any) -> None:
    """Replaces the tokens' types. As in transformers, they count from the first token in the cache."""
    types = inputs.pop(rule.keyword, None)
    tokens = inputs.get("inputs_embeds") if inputs.get("input_ids") is None else inputs["input_ids"]
    if types is None or tokens is None:
        return
    earlier, queries = 0 if cache is None else cache.get_seq_length(), tokens.shape[1]
    if queries == 1 and types.shape[1] == 1:
        return
    is_member = torch.stack([types == each for each in rule.types]).any(0).to(tokens.device)
    if rule.is_prefix and inputs.get("pixel_values") is None:
        is_member = is_member & (earlier == 0)
    if types.shape[1] == queries and cache is not None:
        is_member = checked(is_member, ~(is_member.any() & (earlier != 0)), _OWN_TYPES)
    # The queries, with the token before them and the one after.
    places = torch.arange(queries + 2, device=tokens.device) + earlier
    around = functional.pad(is_member, (1, 1))[:, places.clamp(max=types.shape[1] + 1)]
    is_cut = (around[:, 0] & around[:, 1]) | (around[:, -2] & around[:, -1])
    members = checked(around[:, 1:-1], ~is_cut.any(), _CUT).expand(tokens.shape[:2])
    if queries > 1:
        inputs[KEYWORD] = Spans(members, rule.only_in_windows, rule.is_prefix)


def span_ends(members: Tensor, positions: Tensor) -> Tensor:
    """What attention takes, from positions that are negative for padding and restart with each sequence."""
    indices = torch.arange(members.shape[1], device=members.device)
    goes_on = functional.pad((members & (positions != 0))[:, 1:], (0, 1))
    last = torch.where(goes_on, len(indices), indices).flip(1).cummin(1).values.flip(1)
    last_real = torch.where(positions >= 0, indices, 0).cummax(1).values.gather(1, last)
    return torch.where(members & (positions >= 0), positions.gather(1, last_real) + 1, 0)


def require_prefixes(ends: Tensor, positions: Tensor) -> None:
    continues = functional.pad(ends[:, :-1], (1, 0)) == ends
    require(((ends == 0) | (positions == 0) | continues).all(), _LATE_PREFIX)
